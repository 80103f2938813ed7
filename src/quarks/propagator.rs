//! The columns of a quark's propagator: twelve, or three for a staggered quark.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::placed::PlacedSource;
use super::quark::Quark;
use super::smear::Smear;
use crate::dirac::{SPINOR_REALS, Spinor};
use crate::error::{JobError, Poll, Result, interruptible};
use crate::gauge::Gauge;
use crate::lattice::{Field, Lattice, Packing};
use crate::measure::COLUMNS;
use crate::params::checked;
use crate::staggered::COLOUR_REALS;

/// The solution of D S = η for a source η.
pub struct Propagator {
    pub(super) columns: Vec<Spinor>,
    /// Those of a domain-wall quark between its walls, if it was solved for.
    pub(super) midpoint: Vec<Spinor>,
    pub(super) position: [usize; 4],
    /// The quark's boundary factor in time.
    pub(super) time_boundary: i8,
    pub(super) statistics: SolveStatistics,
    /// If it is known.
    pub(super) origin: Option<Arc<Origin>>,
    pub(super) is_sink_smeared: bool,
    /// Of the file that it was read from.
    pub(super) checksums: Vec<String>,
}

/// The quark and the source of a propagator.
pub(super) struct Origin {
    pub quark: Quark,
    pub source: PlacedSource,
    pub link_trace: Option<f64>,
}

/// A site as `[sink spin][source spin][sink colour][source colour]`, from both parities of each column.
pub(super) const PACKING: Packing = Packing {
    room: 144,
    place: |field, row| {
        let column = field / 2;
        (row / 3 * 4 + column / 3) * 9 + row % 3 * 3 + column % 3
    },
};

/// That for a propagator of this many `columns`. A site of a staggered one is `[sink colour][source colour]`.
pub fn packing(columns: usize) -> Packing {
    if columns == COLUMNS {
        PACKING
    } else {
        Packing { room: 9, place: |field, row| 3 * row + field / 2 }
    }
}

/// How a propagator was solved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SolveStatistics {
    /// The method that finished the solve.
    pub method: String,
    /// The columns of the propagator.
    pub columns: usize,
    /// Of the worst column.
    pub iterations: usize,
    /// |b − D x| / |b| of the worst column, in double precision.
    pub residual: f64,
    /// Solving.
    pub seconds: f64,
    /// Making the source, preparing the solver, and compiling its kernels.
    pub setup_seconds: f64,
    /// Counted from the source, the slices that are too small for double precision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unresolved_slices: Vec<usize>,
}

impl Propagator {
    /// That of the links that it was solved on, if it is known.
    pub(crate) fn link_trace(&self) -> Option<f64> {
        self.origin.as_ref()?.link_trace
    }

    /// Twelve spinors of your own, or three colour vectors, whose source lies at `position`. `time_boundary` is the quark's
    /// boundary factor in time, which baryons need.
    pub fn from_columns(
        columns: Vec<Spinor>,
        position: [usize; 4],
        time_boundary: i8,
    ) -> Result<Self> {
        let refuse = |why: String| Err(JobError::Input(why));
        if ![COLUMNS, COLOUR_REALS / 2].contains(&columns.len()) {
            return refuse(format!(
                "a propagator has {COLUMNS} columns, or 3 if it is staggered, not {}",
                columns.len()
            ));
        }
        let lattice = columns[0].lattice();
        columns.iter().try_for_each(|column| require_field(column, lattice, 2 * columns.len()))?;
        let size = lattice.geometry().size();
        if (0..4).any(|mu| position[mu] >= size[mu]) {
            return refuse(format!("the position {position:?} lies outside the lattice {size:?}"));
        }
        if !(-1..=1).contains(&time_boundary) {
            return refuse(format!("a boundary factor is 1, -1 or 0, not {time_boundary}"));
        }
        let (statistics, checksums) = Default::default();
        Ok(Self {
            columns,
            midpoint: Vec::new(),
            position,
            time_boundary,
            statistics,
            origin: None,
            is_sink_smeared: false,
            checksums,
        })
    }

    /// Its quark, if that is known.
    pub(crate) fn quark(&self) -> Option<&Quark> {
        Some(&self.origin.as_ref()?.quark)
    }

    pub(crate) fn is_sink_smeared(&self) -> bool {
        self.is_sink_smeared
    }

    /// Those of the records of the file that it was read from.
    pub fn checksums(&self) -> &[String] {
        &self.checksums
    }

    pub(crate) fn with_checksums(self, checksums: Vec<String>) -> Self {
        Self { checksums, ..self }
    }

    /// Both parities of each column.
    pub(crate) fn fields(&self) -> Vec<&Field> {
        self.columns.iter().flat_map(|column| &column.0).collect()
    }

    /// A column for each source index, 3·spin + colour, or for each colour.
    pub fn columns(&self) -> &[Spinor] {
        &self.columns
    }

    /// The lattice of its links.
    pub fn lattice(&self) -> &Lattice {
        self.columns[0].lattice()
    }

    /// Whether its columns have no spin.
    pub fn is_staggered(&self) -> bool {
        self.columns.len() != COLUMNS
    }

    pub(super) fn require_spin(&self) -> Result<()> {
        if self.is_staggered() {
            let why = "this needs quarks with spin, and a staggered propagator has none";
            return Err(JobError::Input(why.into()));
        }
        Ok(())
    }

    /// Refuses it unless it has spin, and is on this lattice.
    pub(crate) fn require_lattice(&self, lattice: &Lattice) -> Result<()> {
        self.require_spin()?;
        require_field(&self.columns[0], lattice, SPINOR_REALS)
    }

    /// Where its source lies.
    pub fn position(&self) -> [usize; 4] {
        self.position
    }

    /// How it was solved.
    pub fn statistics(&self) -> &SolveStatistics {
        &self.statistics
    }

    /// A copy.
    pub fn duplicate(&self) -> Result<Self> {
        let copy = |all: &[Spinor]| all.iter().map(Spinor::duplicate).collect::<Result<_, _>>();
        let (columns, midpoint) = (copy(&self.columns)?, copy(&self.midpoint)?);
        let (origin, checksums) = (self.origin.clone(), self.checksums.clone());
        Ok(Self {
            columns,
            midpoint,
            statistics: self.statistics.clone(),
            origin,
            checksums,
            ..*self
        })
    }

    /// The same, smeared at the sink on the configuration's `links`. Collective.
    pub fn smeared(self, links: &Gauge, smear: Smear) -> Result<Self> {
        self.with_sink(|columns| smear.columns(links, columns))
    }

    /// The same on `links` that are smeared already.
    pub(crate) fn smeared_on(self, links: &Gauge, smear: Smear, poll: Poll) -> Result<Self> {
        self.with_sink(|columns| smear.apply(links, columns, None, poll))
    }

    fn with_sink(mut self, smear: impl FnOnce(&mut [Spinor]) -> Result<()>) -> Result<Self> {
        let count = self.columns.len();
        self.columns.append(&mut self.midpoint);
        smear(&mut self.columns)?;
        Ok(Self { midpoint: self.columns.split_off(count), is_sink_smeared: true, ..self })
    }
}

impl Smear {
    /// Smears quark fields on the configuration's `links`. Collective.
    pub fn columns(self, links: &Gauge, columns: &mut [Spinor]) -> Result<()> {
        let has_spin =
            columns.first().is_none_or(|column| column.0[0].components() != COLOUR_REALS);
        let reals = if has_spin { SPINOR_REALS } else { COLOUR_REALS };
        columns.iter().try_for_each(|column| require_field(column, links.lattice(), reals))?;
        let smear = checked(&self, Smear::complete)?;
        let poll = &interruptible(links.lattice());
        let fat = smear.links.map(|smearing| links.smeared(&smearing, poll)).transpose()?;
        smear.apply(fat.as_ref().unwrap_or(links), columns, None, poll)
    }
}

/// Refuses a field that is unlike those of [`Spinor::new`] with these `reals` on this lattice.
pub(super) fn require_field(field: &Spinor, lattice: &Lattice, reals: usize) -> Result<()> {
    if !field.0.iter().all(|part| part.lattice().is(lattice)) {
        let [theirs, ours] = [field.lattice(), lattice].map(|lattice| lattice.geometry().size());
        return Err(JobError::Input(match theirs == ours {
            true => "these fields are on two lattices, as those of two calls of Gauge::load or of two machines are".into(),
            false => format!("these fields are on two lattices, {theirs:?} and {ours:?}"),
        }));
    }
    let shape = |part: &Field| (part.components(), part.layers(), part.sites(), part.precision());
    if field.0.each_ref().map(shape) == Spinor::new(lattice, reals).0.each_ref().map(shape) {
        return Ok(());
    }
    Err(JobError::Input(match reals {
        COLOUR_REALS => format!(
            "a staggered quark's fields have three colours and no spin: {reals} reals a site"
        ),
        _ => format!("this quark's fields have four spins and three colours: {reals} reals a site"),
    }))
}
