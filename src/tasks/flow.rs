//! `[flow]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::definitions::Definitions;
use super::footprint::{Bytes, Footprint, LINKS, Sizing, TANGENT};
use super::measurement::Measurement;
use super::rows::{RowId, Rows, Section};
use super::store::Store;
use super::task::{Task, Tasks};
use crate::dirac::Compression;
use crate::error::{JobError, Poll, Result};
use crate::gauge::{Flow, FlowAction, Gauge};
use crate::lattice::AXES;
use crate::params::{As, Checked, Count, Fault, MAX_COUNT, count, number_rule};
use crate::progress::Progress;

const FLOW: Section = Section { name: "flow", labels: &[] };

/// The most measurements along a flow, after the first.
const MAX_POINTS: usize = 100_000;

number_rule! {
    Step: real f64 = "a number above 0 and up to 0.15, for a stable flow", |x| 0.0 < x && x <= 0.15,
    {"type": "number", "exclusiveMinimum": 0, "maximum": 0.15}
}
number_rule! {
    Time: real f64 = "a finite number from 0 up", |x| x >= 0.0, {"type": "number", "minimum": 0}
}

/// The gradient flow, with energies and the topological charge.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlowTable {
    /// The kind of flow.
    #[serde(default = "wilson")]
    pub action: FlowAction,
    /// Of the integrator.
    #[serde(default = "hundredth", with = "As::<Step>")]
    pub step: f64,
    /// The flow time to reach.
    #[serde(with = "As::<Time>")]
    pub time: f64,
    /// Steps between measurements.
    #[serde(default = "count::<10>", with = "As::<Count<1>>")]
    pub every: usize,
}

fn wilson() -> FlowAction {
    FlowAction::Wilson
}

fn hundredth() -> f64 {
    0.01
}

/// `flow` in a result. Each list has an element for each flow time; in a file that was read, lists
/// other than `t` and `e_clover` may be empty instead.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs, reason = "they are those of `FlowObservables`, along the times `t`")]
pub struct FlowHistory {
    pub action: Option<FlowAction>,
    pub t: Vec<f64>,
    pub e_plaquette: Vec<f64>,
    pub e_clover: Vec<f64>,
    pub q: Vec<f64>,
    pub e_plaquette_slices: Vec<Vec<f64>>,
    pub e_clover_slices: Vec<Vec<f64>>,
    pub q_slices: Vec<Vec<f64>>,
}

impl FlowTable {
    pub(crate) fn check(&self) -> Checked<()> {
        self.check_step()?;
        if self.steps() > MAX_COUNT {
            return Err(Fault::at(
                "time",
                format!("the flow is past the limit of {MAX_COUNT} steps"),
            ));
        }
        if self.steps().div_ceil(self.every) > MAX_POINTS {
            let message = format!("the flow is past the limit of {MAX_POINTS} measurements");
            return Err(Fault::at("time", message).help("raise `every`"));
        }
        Ok(())
    }

    /// Flows the links, and measures on the way. Collective.
    pub(crate) fn follow(&self, links: &Gauge, poll: Poll) -> Result<(FlowHistory, Flow)> {
        let mut flow = Flow::new(links, self.action, self.step)?;
        let mut history = FlowHistory { action: Some(self.action), ..FlowHistory::default() };
        let mut progress = Progress::new("flowing".into(), self.steps());
        let mut done = 0;
        for steps in self.measured_steps() {
            for _ in done..steps {
                flow.step()?;
                poll()?;
            }
            done = steps;
            let t = steps as f64 * self.step;
            let found = flow.observables()?;
            if !(found.e_plaquette + found.e_clover + found.q).is_finite() {
                return Err(JobError::Failed(format!("the flow at t = {t} is not finite")));
            }
            let energy = t * t * found.e_clover;
            progress.report(done, format_args!("t²E = {energy:.4}"));
            history.t.push(t);
            history.e_plaquette.push(found.e_plaquette);
            history.e_clover.push(found.e_clover);
            history.q.push(found.q);
            history.e_plaquette_slices.push(found.e_plaquette_slices);
            history.e_clover_slices.push(found.e_clover_slices);
            history.q_slices.push(found.q_slices);
        }
        Ok((history, flow))
    }

    pub(crate) fn check_step(&self) -> Checked<()> {
        let (action, largest) = (self.action, self.action.largest_step());
        // Ten steps of 0.1, which other programs take, amplify the shortest waves by at most 11.
        let is_short = self.step <= 0.1 && self.steps() <= 10;
        if self.step > largest && !is_short {
            return Err(Fault::at("step", format!("the {action} flow is stable up to {largest}")));
        }
        Ok(())
    }

    /// The fewest steps that reach `time`, up to rounding.
    pub fn steps(&self) -> usize {
        (self.time / self.step * (1.0 - 1e-12)).ceil() as usize
    }

    /// After how many steps each measurement comes: 0, `every`, ..., and always the last.
    pub fn measured_steps(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.steps()).step_by(self.every).chain([self.steps()])
    }
}

impl Measurement for FlowTable {
    const TABLE: &str = "flow";
    const EXTENT: &[&str] = &["time"];
    const IS_GAUGE_INVARIANT: bool = true;

    fn tasks(&self, _: &Definitions) -> Tasks {
        vec![Box::new(*self)]
    }

    fn settle(&mut self, _: &Definitions) -> Checked<()> {
        self.check()
    }

    fn fits(&self, size: [usize; 4]) -> Checked<()> {
        let thin = size.iter().position(|&extent| extent == 2);
        let Some(mu) = thin.filter(|_| self.action != FlowAction::Wilson) else { return Ok(()) };
        let message = format!("its rectangles would wrap around the 2 sites along {}", AXES[mu]);
        Err(Fault::at("action", message).help("take extents of 4 or more, or the wilson flow"))
    }

    fn numbers(&self, _: &Definitions, slices: usize) -> usize {
        3 * slices * self.measured_steps().count()
    }
}

impl Task for FlowTable {
    fn stage(&self) -> Option<String> {
        Some("flowing the links".into())
    }

    fn rows(&self) -> Vec<RowId> {
        vec![FLOW.whole()]
    }

    /// Flowed links are not kept, so a longer flow starts again.
    fn is_done(&self, stored: &Rows) -> bool {
        #[derive(Deserialize)]
        struct Times {
            t: Vec<f64>,
        }
        let reached = stored.get::<Times>(&FLOW.whole()).and_then(|mut flow| flow.t.pop());
        reached.is_some_and(|t| t >= self.steps() as f64 * self.step)
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let (history, _) = self.follow(store.links(), store.context.poll)?;
        let last = history.t.len() - 1;
        let (t, q) = (history.t[last], history.q[last]);
        let energy = t * t * history.e_clover[last];
        store.summarise(FLOW, || format!("flow to t = {t:.4}: t^2 E = {energy:.6}, Q = {q:.4}"));
        store.record(FLOW, &history)
    }

    fn footprint(&self, _: &Definitions, sizing: &Sizing) -> Footprint {
        let exponents = Bytes::on_sites(TANGENT);
        if self.action != FlowAction::Wilson {
            let force = Bytes::with_halo(TANGENT);
            let links = Bytes::with_deep_halo(LINKS);
            return Footprint::of_work(exponents + force + links + links);
        }
        let fields = |rows: Compression| {
            let links = Bytes::with_halo(LINKS / 18 * rows as usize);
            exponents + links + links
        };
        Footprint {
            operands: fields(Compression::TwoRows),
            ..Footprint::of_work(fields(sizing.compression))
        }
    }
}
