//! `[[loops]]`

use num_complex::Complex64;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::definitions::Definitions;
use super::footprint::{Bytes, DENSITIES, Footprint, Sizing};
use super::links::SmearLinks;
use super::measurement::Measurement;
use super::momenta::{Momenta, at_rest};
use super::operator::{BuildOperator, solver_bytes};
use super::rows::{RowId, Section};
use super::store::Store;
use super::task::{Task, Tasks};
use crate::error::Result;
use crate::gauge::LinkSmearing;
use crate::lattice::MAX_EXTENT;
use crate::measure::COLUMNS;
use crate::params::{As, Checked, Count, Each, List, Plain, QuarkName, keep_distinct};
use crate::quarks::{Dilution, Estimator, Loop, Operator, Operators};

const LOOPS: Section = Section {
    name: "loops",
    labels: &["quark", "operator", "transfer", "noise", "dilution", "spacing", "links"],
};

/// Quark loops on each time slice, estimated with noise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loops {
    /// The name of a quark, or a list. All get the same noise.
    #[serde(with = "As::<Each<QuarkName>>")]
    quark: Vec<String>,
    /// The independent samples, each of which is then diluted.
    #[serde(with = "As::<Count<1>>")]
    noise: usize,
    /// Such as "local" for all sixteen, "g5", "conserved", "gt D_x" or "gt W_z-4..4".
    #[serde(default = "Operator::local", with = "As::<Operators>")]
    operators: Vec<Operator>,
    /// In units of 2 pi / L: a list, or { max_squared = N }.
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    transfers: Vec<[i32; 3]>,
    /// The indices of which each value gets a vector of its own.
    #[serde(default, with = "As::<List<Plain<Dilution>, 0>>")]
    dilution: Vec<Dilution>,
    /// Sites share a vector only if they are equal modulo this.
    #[serde(default = "no_spacing", with = "As::<[Count<1, MAX_EXTENT>; 4]>")]
    spacing: [usize; 4],
    /// Smears the links of derivatives and Wilson lines.
    links: Option<LinkSmearing>,
}

pub fn no_spacing() -> [usize; 4] {
    [1; 4]
}

/// A row of `loops`.
#[derive(Serialize)]
struct Row<'a> {
    quark: &'a str,
    operator: &'a str,
    transfer: [i32; 3],
    noise: usize,
    dilution: &'a [Dilution],
    spacing: [usize; 4],
    #[serde(skip_serializing_if = "Option::is_none")]
    links: Option<LinkSmearing>,
    re: Vec<f64>,
    im: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    re_error: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    im_error: Option<Vec<f64>>,
}

impl Loops {
    fn estimator(&self) -> Estimator {
        Estimator { noise: self.noise, dilution: self.dilution.clone(), spacing: self.spacing }
    }
}

impl Measurement for Loops {
    const TABLE: &str = "loops";
    const IS_ARRAY: bool = true;
    const HAS_GAUGE_INVARIANT_MEAN: bool = true;
    const IS_RANDOM: bool = true;

    fn tasks(&self, definitions: &Definitions) -> Tasks {
        let task = |quark: &String| {
            let operators = Operator::of_quark(&self.operators, &definitions.quarks[quark]).into();
            Box::new(Estimate { quark: quark.clone(), table: Self { operators, ..self.clone() } })
                as _
        };
        self.quark.iter().map(task).collect()
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        keep_distinct(&mut self.quark);
        self.dilution.sort();
        self.dilution.dedup();
        LinkSmearing::settle(&mut self.links)?;
        self.quark
            .iter()
            .try_for_each(|name| definitions.require_quark(name))
            .map_err(|f| f.within("quark"))?;
        self.quark
            .iter()
            .try_for_each(|name| self.estimator().suits(&self.operators, &definitions.quarks[name]))
    }

    fn fits(&self, size: [usize; 4]) -> Checked<()> {
        Operator::fit(&self.operators, size).and_then(|()| self.estimator().fits(size))
    }

    fn warnings(&self, _: &Definitions) -> Vec<String> {
        Vec::from_iter(Operator::unused_links(&self.operators, self.links, Self::TABLE))
    }

    fn task_count(&self, _: &Definitions) -> usize {
        self.quark.len()
    }

    fn numbers(&self, _: &Definitions, slices: usize) -> usize {
        [self.quark.len(), self.operators.len(), self.transfers.len()]
            .into_iter()
            .fold(4 * slices, usize::saturating_mul)
    }
}

/// The loops of one quark.
#[derive(Debug)]
struct Estimate {
    quark: String,
    table: Loops,
}

impl Task for Estimate {
    fn stage(&self) -> Option<String> {
        Some(format!("estimating the loops of {} from {} sample(s)", self.quark, self.table.noise))
    }

    /// Time slices are not counted, since the lattice may not be known yet.
    fn quarks(&self, _: &Definitions) -> Vec<(String, usize)> {
        vec![(self.quark.clone(), self.table.estimator().solves(COLUMNS).min(u32::MAX as usize))]
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        let mut inputs = BuildOperator::inputs_for(&self.quark, definitions);
        inputs.extend(SmearLinks::inputs_for(self.table.links));
        inputs
    }

    fn rows(&self) -> Vec<RowId> {
        let Loops { operators, transfers, noise, dilution, spacing, .. } = &self.table;
        let rows =
            |operator: &Operator| {
                let links = operator.smearing(self.table.links);
                Vec::from_iter(transfers.iter().map(|q| {
                    LOOPS.row((&self.quark, operator, q, noise, dilution, spacing, links))
                }))
            };
        operators.iter().flat_map(rows).collect()
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let Loops { operators, transfers, noise, dilution, spacing, links, .. } = &self.table;
        let operator = BuildOperator::inverter(&self.quark, store);
        let links = SmearLinks::links(*links, store);
        let (key, poll) = (store.key("loop noise"), store.context.poll);
        let found =
            self.table.estimator().measure(&operator, operators, transfers, &links, key, poll)?;
        let parts = |values: &Vec<Complex64>| {
            values.iter().map(|z| (z.re, z.im)).unzip::<_, _, Vec<_>, Vec<_>>()
        };
        for (operator, Loop { values, errors, .. }) in operators.iter().zip(found) {
            for (n, &transfer) in transfers.iter().enumerate() {
                let (re, im) = parts(&values[n]);
                let (re_error, im_error) = errors.as_ref().map(|errors| parts(&errors[n])).unzip();
                let (quark, name) = (&self.quark, &operator.name);
                store.summarise(LOOPS, || {
                    let sum: Complex64 = values[n].iter().sum();
                    format!("loop {name} of {quark} {transfer:?}, over all slices: {sum:.5e}")
                });
                let noise = *noise;
                let spacing = *spacing;
                let links = operator.smearing(self.table.links);
                let row = Row {
                    quark,
                    operator: name,
                    transfer,
                    noise,
                    dilution,
                    spacing,
                    links,
                    re,
                    im,
                    re_error,
                    im_error,
                };
                store.record(LOOPS, &row)?;
            }
        }
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let solving = solver_bytes(&self.quark, definitions, sizing);
        // The columns of one sample are contracted together, and may be moved.
        let together = self.table.estimator().solves(sizing.size[3]) / self.table.noise;
        let copies = if self.table.operators.iter().all(|operator| operator.bilinear.is_local()) {
            1
        } else {
            2
        };
        let column = 8 * definitions.quarks[&self.quark].reals();
        let contracting = (COLUMNS + copies * together.min(COLUMNS) + 1) * column + DENSITIES;
        Footprint {
            peak: Bytes::on_sites(solving.max(contracting)),
            operands: Bytes::on_sites(together.min(COLUMNS) * column + DENSITIES),
            ..Footprint::default()
        }
    }
}
