//! The memory of a task, worked out from the deck alone.

use std::collections::HashMap;
use std::ops::{Add, Sub};

use super::definitions::{Definitions, Member};
pub(crate) use crate::action::memory::{COLOUR_VECTOR, LINKS, MATRIX, SPINOR, TANGENT};
use crate::dirac::{Compression, SPINOR_REALS};
use crate::lattice::{Block, Domain, Geometry};
use crate::quarks::Quark;
use crate::solver::{Method, OperatorSizes, multigrid};

// Bytes on a site.
/// The sixteen complex numbers that a contraction leaves.
pub(crate) const DENSITIES: usize = 16 * 16;
pub(crate) const PROPAGATOR: usize = crate::measure::COLUMNS * SPINOR;

/// The bytes of some fields for each site, by the depth of their halo: none, 1 or 2.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bytes(pub(crate) [usize; 3]);

impl Bytes {
    /// Of fields without a halo.
    pub fn on_sites(bytes: usize) -> Self {
        Self([bytes, 0, 0])
    }

    /// Of fields with a halo one site deep.
    pub fn with_halo(bytes: usize) -> Self {
        Self([0, bytes, 0])
    }

    /// Of fields with a halo two sites deep.
    pub fn with_deep_halo(bytes: usize) -> Self {
        Self([0, 0, bytes])
    }
}

impl Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|depth| self.0[depth] + other.0[depth]))
    }
}

impl Sub for Bytes {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|depth| self.0[depth] - other.0[depth]))
    }
}

/// The memory of a task, beside that of its inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// The most that it has at once, its product included.
    pub peak: Bytes,
    /// Its product.
    pub kept: Bytes,
    /// What its largest kernel needs on the device at once, inputs included.
    pub operands: Bytes,
    /// The fields that it opens on the host, inputs included. A GPU's host has a copy of them.
    pub mirrored: Bytes,
    /// What else it takes on the host.
    pub heap: Bytes,
    /// The exact sums of that kernel.
    pub sums: usize,
    /// Whether its product takes the place of its first input, where that has no later use.
    pub works_in_place: bool,
}

impl Footprint {
    /// Of a task that needs these fields meanwhile, and keeps none.
    pub fn of_work(fields: Bytes) -> Self {
        Self { peak: fields, operands: fields, ..Self::default() }
    }
}

/// What a footprint depends on, beyond the deck.
pub struct Sizing {
    /// Whether the device is a GPU.
    pub on_gpu: bool,
    /// The lattice's extents, and those of one rank's box.
    pub(crate) size: [usize; 4],
    pub(crate) local: [usize; 4],
    /// The most columns that are solved together.
    pub(crate) columns: usize,
    /// Of the operator's own links, and of the flow's.
    pub(crate) compression: Compression,
    /// The quarks that are solved by multigrid, with its memory.
    pub(crate) multigrids: HashMap<String, multigrid::Bytes>,
}

impl Sizing {
    /// With multigrid for the quarks that ask for it, and `with_auto` for those that may get it.
    /// Links that may miss SU(3) are used `whole`.
    pub(crate) fn new(
        definitions: &Definitions,
        geometry: &Geometry,
        on_gpu: bool,
        with_auto: bool,
        whole: bool,
    ) -> Self {
        let multigrid = |name: &String| {
            let quark = &definitions.quarks[name];
            definitions.usage.propagators.get(name)?;
            let plan = quark.multigrid_on(geometry);
            let plan = plan.filter(|_| with_auto || quark.solver.method != Method::Auto)?;
            let smoother = quark.solver.settings().precision_of(Method::Multigrid, on_gpu);
            let sizes = quark.action().sizes(true);
            Some((name.clone(), multigrid::Bytes::of(&plan, geometry, smoother, on_gpu, sizes)))
        };
        Self {
            on_gpu,
            size: geometry.size(),
            local: geometry.local(),
            columns: crate::measure::COLUMNS,
            compression: if whole { Compression::None } else { Compression::TwoRows },
            multigrids: definitions.usage.quarks.iter().filter_map(multigrid).collect(),
        }
    }

    /// Those of a quark's operator.
    pub(crate) fn of_operator(&self, quark: &Quark) -> OperatorSizes {
        quark.action().sizes(self.compression != Compression::None)
    }

    pub(crate) fn volume(&self) -> usize {
        self.size.iter().product()
    }

    /// The bytes on each site of a rank that come to this many in all.
    pub(crate) fn in_all(&self, bytes: usize) -> Bytes {
        Bytes::on_sites(bytes.div_ceil(self.local.iter().product()))
    }

    /// The scratch of a block of this many spinors, and all that one of its kernels needs.
    pub(crate) fn of_spinors(&self, columns: usize) -> [Bytes; 2] {
        let scratch = self.in_all(Block::scratch_bytes(
            columns,
            [2, SPINOR_REALS],
            Domain::Lattice,
            self.local,
            self.on_gpu,
        ));
        [scratch, scratch + Bytes::on_sites(Block::OPERANDS.min(2 * columns) * SPINOR / 2)]
    }

    /// The same for colour vectors.
    pub(crate) fn of_colour_vectors(&self, columns: usize, domain: Domain) -> [Bytes; 2] {
        let scratch = self.in_all(Block::scratch_bytes(
            columns,
            [1, COLOUR_VECTOR / 8],
            domain,
            self.local,
            self.on_gpu,
        ));
        [scratch, scratch + Bytes::with_halo(Block::OPERANDS.min(2 * columns) * COLOUR_VECTOR)]
    }
}

/// The bytes on a site of a quark's propagator, or of one block of a doublet's.
pub(super) fn propagator_bytes(quark: &Quark) -> usize {
    quark.columns() * quark.action().sizes(true).column_bytes / quark.flavours()
}

/// The memory of making a source's field from the configuration's own links.
pub(super) fn source_bytes(definitions: &Definitions, source: &Member) -> Bytes {
    let work = match definitions.sources[&source.name].smear {
        None => 0,
        Some(smear) => 2 * SPINOR + smear.links.map_or(0, |_| 2 * LINKS),
    };
    Bytes::on_sites(SPINOR) + Bytes::with_halo(work)
}
