//! `[[eigenvalues]]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::definitions::Definitions;
use super::footprint::{Bytes, Footprint, SPINOR, Sizing};
use super::links::SmearLinks;
use super::measurement::Measurement;
use super::operator::{operator_bytes, operator_of};
use super::rows::{RowId, Section};
use super::store::Store;
use super::task::{Task, Tasks};
use crate::dirac::{MODES_OF_SIGN, Modes, SPINOR_REALS, dimension, spinors_needed};
use crate::error::Result;
use crate::measure::COLUMNS;
use crate::params::{As, Checked, Count, Each, Fraction, Name, keep_distinct};
use crate::progress::timed;
use crate::quarks::spectrum;
use crate::solver::eigen::MAX_EIGENPAIRS;

const SPECTRA: Section =
    Section { name: "eigenvalues", labels: &["quark", "count", "tolerance", "with_sign"] };

/// The eigenvalues of gamma_5 D that lie nearest to zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Eigenvalues {
    /// The name of a quark, or a list.
    #[serde(with = "As::<Each<Name>>")]
    quark: Vec<String>,
    /// How many.
    #[serde(with = "As::<Count<1, MAX_EIGENPAIRS>>")]
    count: usize,
    /// On the residual of each normalised eigenvector.
    #[serde(default = "default_tolerance", with = "As::<Fraction>")]
    tolerance: f64,
    /// Also finds the sign of det D.
    #[serde(default)]
    sign: bool,
}

pub fn default_tolerance() -> f64 {
    1e-10
}

impl Measurement for Eigenvalues {
    const TABLE: &str = "eigenvalues";
    const IS_ARRAY: bool = true;
    const IS_GAUGE_INVARIANT: bool = true;

    fn tasks(&self, _: &Definitions) -> Tasks {
        let Self { count, tolerance, sign, .. } = *self;
        let task = |quark: &String| {
            Box::new(Spectrum { quark: quark.clone(), count, tolerance, with_sign: sign }) as _
        };
        self.quark.iter().map(task).collect()
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        keep_distinct(&mut self.quark);
        for name in &self.quark {
            definitions.require_operator(name).map_err(|f| f.within("quark"))?;
            spectrum::check_quark(&definitions.quarks[name]).map_err(|f| f.within("quark"))?;
            if self.sign {
                spectrum::check_sign(&definitions.quarks[name]).map_err(|f| f.within("sign"))?;
            }
        }
        Ok(())
    }

    fn fits_with(&self, definitions: &Definitions, size: [usize; 4]) -> Checked<()> {
        let mut quarks = self.quark.iter().map(|name| &definitions.quarks[name]);
        quarks.try_for_each(|quark| {
            spectrum::check_count(self.count, quark, size, definitions.is_open)
        })
    }

    fn task_count(&self, _: &Definitions) -> usize {
        self.quark.len()
    }

    fn numbers(&self, _: &Definitions, _: usize) -> usize {
        2 * self.count * self.quark.len()
    }
}

#[derive(Debug, Serialize)]
struct Spectrum {
    quark: String,
    count: usize,
    tolerance: f64,
    with_sign: bool,
}

/// A row of `eigenvalues`.
#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    labels: &'a Spectrum,
    values: Vec<f64>,
    residuals: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sign: Option<i8>,
}

impl Task for Spectrum {
    fn stage(&self) -> Option<String> {
        let sign = if self.with_sign { " and the determinant's sign" } else { "" };
        Some(format!("finding {} eigenvalue(s){sign} of {}", self.count, self.quark))
    }

    fn quarks(&self, _: &Definitions) -> Vec<(String, usize)> {
        vec![(self.quark.clone(), 0)]
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        SmearLinks::inputs_for(definitions.quarks[&self.quark].links)
    }

    fn rows(&self) -> Vec<RowId> {
        vec![SPECTRA.row((&self.quark, self.count, self.tolerance, self.with_sign))]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let quark = &store.definitions.quarks[&self.quark];
        let poll = store.context.poll;
        let operator = operator_of(quark, store)?;
        let Modes { values, residuals, .. } =
            spectrum::lowest_modes(&operator, self.count, self.tolerance, poll)?;
        let device = store.links().lattice().device();
        let stage = "following the spectrum's flow";
        let follow = || timed(device, stage, || spectrum::determinant_sign(&operator, quark, poll));
        let sign = self.with_sign.then(follow).transpose()?.map(|(sign, _)| sign);
        store.summarise(SPECTRA, || {
            let sign = sign
                .map(|sign| format!("; the determinant's sign is {sign:+}"))
                .unwrap_or_default();
            format!(
                "eigenvalues of {}: from {:.6e} to {:.6e}{sign}",
                self.quark,
                values[0],
                values[self.count - 1]
            )
        });
        store.record(SPECTRA, &Row { labels: self, values, residuals, sign })
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        footprint(&self.quark, self.count, self.with_sign, definitions, sizing)
    }
}

/// That of finding `count` eigenvalues of a quark, and its sign if asked.
pub(super) fn footprint(
    name: &str,
    count: usize,
    with_sign: bool,
    definitions: &Definitions,
    sizing: &Sizing,
) -> Footprint {
    let quark = &definitions.quarks[name];
    let count = if with_sign { count.max(MODES_OF_SIGN) } else { count };
    let flavours = quark.flavours();
    let reals = quark.flavours() * quark.reals();
    let vectors = spinors_needed(count, dimension(sizing.size, definitions.is_open, reals));
    let spinors = (vectors * reals).div_ceil(SPINOR_REALS);
    let heavier = if with_sign { quark.action().heavier_bytes() } else { 0 };
    // The operator has a copy in single precision.
    let operator = operator_bytes(name, definitions, sizing);
    let [_, operands] = sizing.of_spinors(spinors / 2);
    // A rotation of the whole basis finds the operator's blocks of columns gone.
    let [scratch, _] = sizing.of_spinors(flavours * COLUMNS);
    Footprint {
        peak: Bytes::on_sites(operator * 3 / 2 + heavier + spinors * SPINOR)
            + scratch
            + Bytes::with_halo(quark.action().building_bytes()),
        operands: operands + Bytes::on_sites(operator / 2),
        ..Footprint::default()
    }
}
