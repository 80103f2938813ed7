//! What `[[mesons]]` and `[[baryons]]` share: their lists, and the task that contracts one
//! combination of quarks, source and sink.

use std::collections::HashSet;
use std::fmt::Debug;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::definitions::{Definitions, Member, POINT_SINK};
use super::footprint::{Bytes, Footprint, Sizing};
use super::rows::{RowId, Section};
use super::solve::Solve;
use super::store::Store;
use super::task::{Product, Task, Tasks};
use crate::error::{JobError, Poll, Result};
use crate::measure::Correlators;
use crate::params::{Checked, Fault};
use crate::progress::timed;
use crate::quarks::{Propagator, Source, SourceKind};

/// The time slices of a correlator that the summary shows.
const SLICES_SHOWN: usize = 4;

/// The labels of a correlator.
pub const LABELS: &[&str] = &["quarks", "source", "source_index", "sink", "channel", "momentum"];

/// A row of `mesons` or `baryons`.
#[derive(Serialize, Deserialize)]
pub struct Correlator {
    pub quarks: Vec<String>,
    pub source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_index: Option<usize>,
    #[serde(default)]
    pub position: [usize; 4],
    pub sink: String,
    pub channel: String,
    pub momentum: [i32; 3],
    pub re: Vec<f64>,
    pub im: Vec<f64>,
}

impl Correlator {
    /// Its source within its set.
    pub fn member(&self) -> Member {
        Member { name: self.source.clone(), index: self.source_index.unwrap_or(0) }
    }

    fn summary(&self) -> String {
        let Self { quarks, sink, channel, momentum, re, .. } = self;
        let values: String = re.iter().take(SLICES_SHOWN).map(|x| format!(" {x:12.5e}")).collect();
        let more = if re.len() > SLICES_SHOWN { " ..." } else { "" };
        let (quarks, source) = (quarks.join("-"), self.member());
        format!("{channel:6} {quarks} {source} to {sink} {momentum:?}:{values}{more}")
    }
}

/// The channels of one table.
pub trait Hadrons: Debug {
    fn section(&self) -> Section;

    fn names(&self) -> Vec<String>;

    /// The complex numbers that a pass over the propagators leaves on a site.
    fn densities(&self) -> usize;

    /// The correlators of each channel. Collective.
    fn contract(
        &self,
        quarks: &[&Propagator],
        momenta: &[[i32; 3]],
        poll: Poll,
    ) -> Result<Vec<Correlators>>;
}

pub fn point_sink() -> Vec<String> {
    vec![POINT_SINK.into()]
}

/// Refuses a name that no source has, and a source that fills the lattice.
fn require_on_a_slice(name: &str, definitions: &Definitions) -> Checked<()> {
    definitions.require_source(name)?;
    if definitions.sources[name].kind == SourceKind::Momentum {
        return Err(Fault::new(format!("the momentum source {name} fills all time slices, so no hadron starts from it"))
            .help("such a source serves [[vertices]]; for a moving hadron, give a point source's `smear` a momentum"));
    }
    Ok(())
}

/// Refuses a hadron of quarks with spin and without.
fn require_one_kind(names: &[String], definitions: &Definitions) -> Checked<()> {
    let action = |name: &String| definitions.quarks[name].action;
    let first = &names[0];
    match names.iter().find(|name| action(name).is_staggered() != action(first).is_staggered()) {
        Some(other) => Err(Fault::new(format!(
            "staggered quarks make hadrons only with each other, but {first} is {} and {other} is {}",
            action(first),
            action(other)
        ))),
        None => Ok(()),
    }
}

/// The lists of a table of hadrons.
pub struct Lists<'a> {
    /// Two or three names for each hadron.
    pub quarks: Vec<&'a [String]>,
    pub sources: &'a [String],
    pub sinks: &'a [String],
    pub momenta: &'a [[i32; 3]],
}

impl Lists<'_> {
    /// Refuses a name that is not defined, and quarks that do not go with each other or with a source.
    pub fn check(&self, definitions: &Definitions) -> Checked<()> {
        for name in self.quarks.iter().copied().flatten() {
            definitions.require_quark(name).map_err(|f| f.within("quarks"))?;
        }
        for name in self.sources {
            require_on_a_slice(name, definitions).map_err(|f| f.within("source"))?;
        }
        for names in &self.quarks {
            require_one_kind(names, definitions).map_err(|f| f.within("quarks"))?;
            for source in self.sources {
                Source::suits(definitions.sources[source].kind, &definitions.quarks[&names[0]])
                    .map_err(|f| f.within("source"))?;
            }
        }
        let mut sinks = self.sinks.iter();
        sinks.try_for_each(|name| definitions.require_sink(name)).map_err(|f| f.within("sink"))
    }

    pub fn task_count(&self, definitions: &Definitions) -> usize {
        let sources: usize = self.sources.iter().map(|name| definitions.count(name)).sum();
        [self.quarks.len(), sources, self.sinks.len()].into_iter().fold(1, usize::saturating_mul)
    }

    /// The reals of its correlators, with this many channels and time slices.
    pub fn numbers(&self, definitions: &Definitions, channels: usize, slices: usize) -> usize {
        let factors = [2 * slices, channels, self.momenta.len()];
        factors.into_iter().fold(self.task_count(definitions), usize::saturating_mul)
    }

    /// A task for each combination, with the quarks varying slowest and the sinks fastest.
    pub fn tasks(&self, definitions: &Definitions, hadrons: Rc<dyn Hadrons>) -> Tasks {
        let momenta: Rc<[_]> = self.momenta.into();
        let mut tasks = Tasks::new();
        for quarks in &self.quarks {
            for source in self.sources.iter().flat_map(|name| definitions.members(name)) {
                for sink in self.sinks {
                    let propagators = Solve::of_hadron(definitions, quarks, &source, sink);
                    let (hadrons, momenta) = (hadrons.clone(), momenta.clone());
                    tasks.push(Box::new(Contract { propagators, hadrons, momenta }));
                }
            }
        }
        tasks
    }

    /// A warning for each source of correlators whose average is zero, so that they hold only noise.
    pub fn vanishing(&self, definitions: &Definitions) -> Vec<String> {
        // Momentum is not conserved between Dirichlet walls.
        let is_conserved = |mu: usize| {
            let is_free = |quark: &String| definitions.quarks[quark].boundary[mu] != 0;
            self.quarks.iter().any(|quarks| quarks.iter().all(is_free))
        };
        let conserved = [0, 1, 2].map(is_conserved);
        let moving = self.momenta.iter().find(|p| (0..3).any(|mu| p[mu] != 0 && conserved[mu]));
        let has_baryons = self.quarks.iter().any(|quarks| quarks.len() == 3);
        let warning = |source: &String| match (definitions.sources[source].kind, moving) {
            (SourceKind::Z2, _) if has_baryons => Some(format!(
                "baryons from the z2 source {source} vanish on average, since three factors of its \
                 noise average to zero; take a point or a wall source for them"
            )),
            (kind @ (SourceKind::Wall | SourceKind::CornerWall | SourceKind::Z2), Some(p)) => {
                Some(format!(
                    "the {kind} source {source} has no momentum, so its correlators at the momentum \
                 {p:?} vanish on average and hold only noise; take a point source for momenta other \
                 than zero"
                ))
            }
            _ => None,
        };
        self.sources.iter().filter_map(warning).collect()
    }
}

#[derive(Debug)]
struct Contract {
    /// Of each quark. They share their source and their sink.
    propagators: Vec<Solve>,
    hadrons: Rc<dyn Hadrons>,
    momenta: Rc<[[i32; 3]]>,
}

impl Contract {
    fn names(&self) -> Vec<String> {
        self.propagators.iter().map(|solve| solve.quark.clone()).collect()
    }

    fn contracting(&self) -> String {
        let Solve { source, sink, .. } = &self.propagators[0];
        format!("contracting {} from {source} to {sink}", self.names().join("-"))
    }

    /// Collective.
    fn correlators(&self, store: &Store) -> Result<Vec<Correlator>> {
        let Solve { source, sink, .. } = &self.propagators[0];
        let propagators: Vec<_> = self.propagators.iter().map(|solve| solve.get(store)).collect();
        let quarks: Vec<&Propagator> = propagators.iter().map(Rc::as_ref).collect();
        let found = self.hadrons.contract(&quarks, &self.momenta, store.context.poll)?;
        let mut rows = Vec::new();
        for (channel, correlators) in self.hadrons.names().into_iter().zip(found) {
            for (&momentum, correlator) in self.momenta.iter().zip(correlators) {
                if let Some(t) = correlator.iter().position(|value| !value.is_finite()) {
                    return Err(JobError::Failed(format!(
                        "the {channel} correlator is not finite at t = {t}; if it is smeared, take \
                         more steps or a smaller width"
                    )));
                }
                rows.push(Correlator {
                    quarks: self.names(),
                    source: source.name.clone(),
                    source_index: source.label(),
                    position: quarks[0].position(),
                    sink: sink.clone(),
                    channel: channel.clone(),
                    momentum,
                    re: correlator.iter().map(|value| value.re).collect(),
                    im: correlator.iter().map(|value| value.im).collect(),
                });
            }
        }
        Ok(rows)
    }
}

impl Task for Contract {
    fn stage(&self) -> Option<String> {
        Some(self.contracting())
    }

    fn source(&self) -> Option<&Member> {
        Some(&self.propagators[0].source)
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        self.propagators.iter().map(|solve| Box::new(solve.clone()) as Box<dyn Task>).collect()
    }

    fn rows(&self) -> Vec<RowId> {
        let Solve { source, sink, .. } = &self.propagators[0];
        let quarks = self.names();
        let mut rows = Vec::new();
        for channel in self.hadrons.names() {
            let labels =
                |momentum| (&quarks, &source.name, source.label(), sink, &channel, momentum);
            rows.extend(self.momenta.iter().map(|p| self.hadrons.section().row(labels(p))));
        }
        rows
    }

    /// Its time is the contraction's. Making the rows' text belongs to storing them.
    fn times_itself(&self) -> bool {
        true
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let (device, section) = (store.links().lattice().device(), self.hadrons.section());
        let (rows, _) = timed(device, &self.contracting(), || self.correlators(store))?;
        rows.iter().for_each(|row| store.summarise(section, || row.summary()));
        store.record_all(section, &rows)
    }

    fn footprint(&self, definitions: &Definitions, _: &Sizing) -> Footprint {
        let quark = &definitions.quarks[&self.propagators[0].quark];
        let densities = if quark.is_staggered() { 4 } else { self.hadrons.densities() };
        let columns = quark.columns();
        let densities = Bytes::on_sites(16 * densities);
        // A kernel reads one parity of each propagator.
        let distinct = HashSet::<_>::from_iter(self.propagators.iter().map(Task::identity)).len();
        let operands = densities + Bytes::on_sites(distinct * columns * 8 * quark.reals() / 2);
        Footprint { operands, ..Footprint::of_work(densities) }
    }
}
