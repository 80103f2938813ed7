//! What the operators and forces of each action take, beyond their [sizes](Action::sizes).

use super::Action;
use crate::dirac::{self, Dirac, SPINOR_REALS};
use crate::staggered::{self, COLOUR_REALS};

// Bytes on a site.
pub const MATRIX: usize = 8 * 18;
pub const LINKS: usize = 4 * MATRIX;
/// Momenta, a force, or the flow's exponents.
pub const TANGENT: usize = 4 * 8 * 8;
pub const COLOUR_VECTOR: usize = 8 * COLOUR_REALS;
pub const SPINOR: usize = 8 * SPINOR_REALS;

/// The bytes on each site of a sum of variations, by the depth of the fields' halo: none, 1 or 2.
pub struct VariationBytes {
    pub fields: [usize; 3],
    /// Those of its two largest kernels.
    pub operands: [[usize; 3]; 2],
}

impl Action {
    /// The bytes on each site, halo included, that making its operator takes for a while.
    pub fn building_bytes(&self) -> usize {
        match self {
            Self::Staggered(action) => staggered::Derivative::matrices(action.scheme)[0] * MATRIX,
            Self::Wilson(_) | Self::DomainWall(_) => 0,
        }
    }

    /// The bytes on each site that its operator with a [shifted](super::Shift) mass adds.
    pub fn heavier_bytes(&self) -> usize {
        Dirac::heavier_bytes_per_site(self.wilson().is_some_and(dirac::Action::has_clover))
    }

    /// The bytes on each site into which a force parts the flavours of its fields.
    pub fn parting_bytes(&self) -> usize {
        (self.flavours_of_field() - 1) * 3 * dirac::Derivative::MAX_TERMS * SPINOR
    }

    /// Those of its [variation](Self::variation), if that is given this many `columns` at once.
    pub fn variation_bytes(&self, columns: usize) -> VariationBytes {
        match self {
            Self::Wilson(action) => of_spinors(action, self.flavours_of_field() * columns, 1),
            Self::DomainWall(action) => {
                of_spinors(&action.kernel, action.slices(), action.slices())
            }
            Self::Staggered(action) => of_colour_vectors(action, columns),
        }
    }
}

/// For a Wilson `kernel` and this many `terms`, which come from fields of this many `layers`.
fn of_spinors(kernel: &dirac::Action, terms: usize, layers: usize) -> VariationBytes {
    let terms = terms.min(dirac::Derivative::MAX_TERMS);
    let [own, with_halo] = dirac::Derivative::bytes_per_site(kernel.has_clover(), terms);
    // These forces make the clover term again, with its field strength or its square.
    let is_made_again = kernel.has_clover() && (kernel.is_exponential || kernel.mu != 0.0);
    let again = if is_made_again { 2 * LINKS } else { 0 };
    let clover = if kernel.has_clover() { LINKS } else { 0 };
    let pairs = terms * 2 * SPINOR;
    VariationBytes {
        fields: [own + again, with_halo, 0],
        operands: [[terms.max(layers) * SPINOR + clover, pairs, 0], [TANGENT, pairs + LINKS, 0]],
    }
}

fn of_colour_vectors(action: &staggered::Action, terms: usize) -> VariationBytes {
    let pairs = terms.min(staggered::Derivative::MAX_TERMS) * 2 * COLOUR_VECTOR;
    let [_, matrices] = staggered::Derivative::matrices(action.scheme);
    VariationBytes {
        fields: [0, matrices * MATRIX, pairs],
        operands: [[action.sizes(true).exact_bytes, 0, 2 * LINKS], [0, 0, pairs + 2 * MATRIX]],
    }
}
