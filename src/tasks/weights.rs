//! `[[weights]]`

use serde::{Deserialize, Serialize};

use super::definitions::Definitions;
use super::eigenvalues;
use super::footprint::{Bytes, Footprint, PROPAGATOR, SPINOR, Sizing};
use super::links::SmearLinks;
use super::measurement::Measurement;
use super::operator::{
    BuildOperator, nearby_multigrid_bytes, operator_bytes, operator_of, solver_bytes,
};
use super::rows::{RowId, Section};
use super::store::Store;
use super::task::{Task, Tasks};
use crate::dirac::CLOVER_REALS;
use crate::error::Result;
use crate::params::{Checked, Fault};
use crate::quarks::{Factor, Weight, WeightOptions, weights};
use crate::solver::multishift::MultiShift;

const WEIGHTS: Section = Section {
    name: "weights",
    labels: &["quark", "factor", "regulator", "poles", "range", "splits", "noise"],
};

/// The poles with which 1/√x is exact for a light quark.
const EXACT_POLES: usize = 36;

/// A row of `weights`.
#[derive(Clone, Serialize, Deserialize)]
pub struct WeightRow {
    pub quark: String,
    #[serde(flatten)]
    pub factor: Factor,
    pub splits: Vec<f64>,
    pub noise: usize,
    #[serde(flatten)]
    pub weight: Weight,
}

impl WeightRow {
    pub fn is_whole(&self) -> bool {
        let parts = if self.factor == Factor::Sign { 0 } else { self.splits.len() + 1 };
        let fits = |lists: &[Vec<f64>]| {
            lists.len() == parts && lists.iter().all(|list| list.len() == self.noise)
        };
        self.weight.sign.abs() == 1 && fits(&self.weight.samples) && fits(&self.weight.norms)
    }

    /// Those of all its parts.
    pub fn samples(&self) -> usize {
        self.noise * (self.splits.len() + 1)
    }

    /// Of the rows that estimate one factor of one quark, that with the most samples.
    pub fn best_of<'a>(rows: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut best: Vec<&Self> = Vec::new();
        for row in rows {
            match best
                .iter_mut()
                .find(|other| (&other.quark, other.factor) == (&row.quark, row.factor))
            {
                Some(other) if row.samples() > other.samples() => *other = row,
                Some(_) => {}
                None => best.push(row),
            }
        }
        best
    }
}

impl WeightOptions {
    /// That of its quark, once it is settled.
    pub(crate) fn name(&self) -> &str {
        self.quark.as_deref().unwrap_or_default()
    }

    /// The task of a factor that a chain's sea calls for, and that no table asks for.
    pub(crate) fn implied_task(&self) -> Box<dyn Task> {
        Box::new(Weigh { table: self.clone(), is_implied: true })
    }
}

impl Measurement for WeightOptions {
    const TABLE: &str = "weights";
    const IS_ARRAY: bool = true;
    const IS_GAUGE_INVARIANT: bool = true;

    fn tasks(&self, _: &Definitions) -> Tasks {
        vec![Box::new(Weigh { table: self.clone(), is_implied: false })]
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        let name = self.quark.as_ref().ok_or_else(|| Fault::new("the key `quark` is missing"))?;
        definitions.require_operator(name).map_err(|fault| fault.within("quark"))?;
        self.check(&definitions.quarks[name])
    }

    fn numbers(&self, _: &Definitions, _: usize) -> usize {
        2 * self.samples() * (self.splits.len() + 1)
    }
}

#[derive(Debug)]
struct Weigh {
    table: WeightOptions,
    is_implied: bool,
}

impl Task for Weigh {
    fn stage(&self) -> Option<String> {
        let name = self.table.name();
        Some(match self.table.factor() {
            Factor::TwistedMass { .. } => format!("weighing the twisted mass of {name}"),
            Factor::Rational { .. } => format!("weighing the rational function of {name}"),
            Factor::Sign => format!("finding the determinant's sign of {name}"),
        })
    }

    fn quarks(&self, _: &Definitions) -> Vec<(String, usize)> {
        let WeightOptions { regulator, splits, .. } = &self.table;
        let columns = regulator.map_or(0, |r| r.kind * (splits.len() + 1) * self.table.samples());
        // A sea quark's definition belongs to its chain already.
        Vec::from_iter(
            (columns > 0 || !self.is_implied).then(|| (self.table.name().into(), columns)),
        )
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        match self.table.regulator {
            Some(_) => BuildOperator::inputs_for(self.table.name(), definitions),
            None => SmearLinks::inputs_for(definitions.quarks[self.table.name()].links),
        }
    }

    fn rows(&self) -> Vec<RowId> {
        let WeightOptions { quark, regulator, poles, range, splits, .. } = &self.table;
        vec![WEIGHTS.row((
            quark,
            self.table.factor().name(),
            regulator,
            poles,
            range,
            splits,
            self.table.samples(),
        ))]
    }

    fn reopens_results(&self) -> bool {
        // A stored result of release 0.1.0 has no sign, and its links may be gone.
        !(self.is_implied && self.table.sign)
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let name = self.table.name();
        let factor = self.table.factor();
        let noise = self.table.samples();
        let (quark, poll) = (&store.definitions.quarks[name], store.context.poll);
        let key = store.key(&format!("noise of the {} weight of {name}", factor.name()));
        let operator = || operator_of(quark, store);
        let weight = match factor {
            Factor::TwistedMass { regulator } => {
                let inverter = BuildOperator::inverter(name, store);
                weights::of_regulator(&inverter, regulator, &self.table.splits, noise, key, poll)
            }
            Factor::Rational { poles, range } => {
                weights::of_rational(&operator()?, quark, poles, range, noise, key, poll)
            }
            Factor::Sign => weights::of_sign(&operator()?, quark, poll),
        }?;
        store.summarise(WEIGHTS, || {
            format!("{} weight of {name}: {:.6}", factor.name(), weight.value())
        });
        let splits = self.table.splits.clone();
        store.record(WEIGHTS, &WeightRow { quark: name.into(), factor, splits, noise, weight })
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let name = self.table.name();
        let quark = &definitions.quarks[self.table.name()];
        let peak = match self.table.factor() {
            Factor::TwistedMass { .. } => {
                let twisted = 4 * CLOVER_REALS + nearby_multigrid_bytes(name, sizing);
                solver_bytes(name, definitions, sizing) + twisted + PROPAGATOR
            }
            Factor::Rational { poles, .. } => {
                let settings = quark.solver.settings();
                let sizes = sizing.of_operator(quark);
                let solver = MultiShift::bytes_per_site(
                    &settings,
                    sizing.on_gpu,
                    sizes,
                    poles.max(EXACT_POLES),
                );
                operator_bytes(name, definitions, sizing) + solver + 3 * SPINOR
            }
            Factor::Sign => return eigenvalues::footprint(name, 0, true, definitions, sizing),
        };
        Footprint { peak: Bytes::on_sites(peak), ..Footprint::default() }
    }
}
