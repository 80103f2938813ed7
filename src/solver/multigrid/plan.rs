//! The blocks and the numbers of vectors, which follow from the deck and the global lattice alone,
//! unless the ranks cut the blocks of the first coarse level.

use std::array::from_fn;

use crate::lattice::{AXES, Geometry};
use crate::math::largest_divisor;

/// The most coarse levels.
pub const MAX_COARSENINGS: usize = 2;

/// The most near-null vectors of a level.
pub const MAX_VECTORS: usize = 64;

/// A lattice of this many sites gets two coarse levels. Near the critical mass, the second halves the
/// time of a solve on 16⁴.
const LARGE: usize = 1 << 16;

/// The complex numbers of one chirality that a plan counts on, on each site of the finest level.
const FINE_ROWS: usize = 6;

/// How one level is made from the one above it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coarsening {
    pub block: [usize; 4],
    pub vectors: usize,
}

/// The coarse levels, from the top down.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan(pub Vec<Coarsening>);

/// Why a deck's multigrid does not fit its lattice.
#[derive(Debug, thiserror::Error, PartialEq)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum PlanError {
    #[error(
        "a block of {block} does not divide the {extent} sites that its level has along {}; \
         blocks that do are {:?}", AXES[*.mu], divisors(*.extent)
    )]
    Block { mu: usize, block: usize, extent: usize },
    #[error(
        "a block of {block:?} has room for {room} independent vectors, not {vectors}; take larger \
         blocks or fewer vectors"
    )]
    Vectors { block: [usize; 4], vectors: usize, room: usize },
}

impl Plan {
    /// The plan for a global lattice. Whatever `blocks` and `vectors` leave out is chosen.
    pub fn new(
        size: [usize; 4],
        blocks: &[[usize; 4]],
        vectors: &[usize],
    ) -> Result<Self, PlanError> {
        let count = match blocks.len().max(vectors.len()) {
            0 => 1 + usize::from(size.iter().product::<usize>() >= LARGE),
            given => given,
        };
        Self::with_levels(size, count, blocks, vectors)
    }

    /// As [`Plan::new`], but with the nearest first blocks that the ranks leave whole. The rest of
    /// `blocks` and `vectors` is kept if it suits those.
    pub fn fitting(
        geometry: &Geometry,
        blocks: &[[usize; 4]],
        vectors: &[usize],
    ) -> Result<Self, PlanError> {
        let wanted = Self::new(geometry.size(), blocks, vectors)?;
        let first = from_fn(|mu| nearest_divisor(geometry.local()[mu], wanted.first_block()[mu]));
        let blocks: Vec<_> = [first].into_iter().chain(blocks.iter().skip(1).copied()).collect();
        let with =
            |blocks, vectors| Self::with_levels(geometry.size(), wanted.0.len(), blocks, vectors);
        with(&blocks, vectors)
            .or_else(|_| with(&blocks[..1], vectors))
            .or_else(|_| with(&blocks[..1], &[]))
    }

    fn with_levels(
        mut size: [usize; 4],
        count: usize,
        blocks: &[[usize; 4]],
        vectors: &[usize],
    ) -> Result<Self, PlanError> {
        let mut levels = Vec::new();
        let mut rows = FINE_ROWS;
        for level in 0..count {
            let block = blocks.get(level).copied().unwrap_or(usual_block(size, level));
            if let Some(mu) = (0..4).find(|&mu| !size[mu].is_multiple_of(block[mu])) {
                return Err(PlanError::Block { mu, block: block[mu], extent: size[mu] });
            }
            let room = rows * block.iter().product::<usize>();
            let vectors = vectors.get(level).copied().unwrap_or(usual_vectors(level, room));
            if vectors > room {
                return Err(PlanError::Vectors { block, vectors, room });
            }
            levels.push(Coarsening { block, vectors });
            size = from_fn(|mu| size[mu] / block[mu]);
            rows = vectors;
        }
        Ok(Self(levels))
    }

    /// The sites of the lattice in one of the first coarse level, which no rank's face may cut.
    pub fn first_block(&self) -> [usize; 4] {
        self.0[0].block
    }

    /// The same for the coarsest level, which is gathered if a face cuts it.
    pub fn unit(&self) -> [usize; 4] {
        from_fn(|mu| self.0.iter().map(|level| level.block[mu]).product())
    }

    /// An axis along which the ranks cut the first blocks, if they do.
    pub fn cut_axis(&self, geometry: &Geometry) -> Option<usize> {
        (0..4).find(|&mu| !geometry.local()[mu].is_multiple_of(self.first_block()[mu]))
    }
}

/// The block that divides an even `extent` and is nearest to the `wanted` one: the largest below it,
/// or the next above if that is nearer.
fn nearest_divisor(extent: usize, wanted: usize) -> usize {
    let below = largest_divisor(extent, wanted);
    if below + 1 < wanted && extent.is_multiple_of(wanted + 1) { wanted + 1 } else { below }
}

impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (blocks, vectors): (Vec<_>, Vec<_>) =
            self.0.iter().map(|level| (level.block, level.vectors)).unzip();
        write!(f, "blocks = {blocks:?}, vectors = {vectors:?}")
    }
}

/// The block of a level whose sites have these extents.
fn usual_block(size: [usize; 4], level: usize) -> [usize; 4] {
    from_fn(|mu| {
        let leaves_even = |least: usize| {
            move |&block: &usize| size[mu].is_multiple_of(2 * block) && size[mu] >= least * block
        };
        match (level, mu) {
            // No rank grid cuts blocks of 2.
            (0, _) => [4, 3, 5].into_iter().find(leaves_even(4)).unwrap_or(2),
            // Space keeps its factors of 2 for the ranks, and time its odd ones.
            (_, 3) => [2, 3, 5].into_iter().find(leaves_even(2)).unwrap_or(1),
            _ => [3, 5, 2].into_iter().find(leaves_even(2)).unwrap_or(1),
        }
    })
}

/// The vectors of a level whose blocks have `room` for this many. Small first blocks get fewer.
fn usual_vectors(level: usize, room: usize) -> usize {
    const SMALL_BLOCK: usize = 64;
    let usual = match level {
        0 if room < FINE_ROWS * SMALL_BLOCK => 16,
        0 => 24,
        _ => 32,
    };
    usual.min(room / 2).max(1)
}

fn divisors(extent: usize) -> Vec<usize> {
    (1..=extent).filter(|&n| extent.is_multiple_of(n)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::lattice::least_halo;
    use crate::testing::seeded;

    #[test]
    fn usual_lattices_get_the_usual_blocks() {
        let plan = |size| Plan::new(size, &[], &[]).unwrap().to_string();
        assert_eq!(plan([8; 4]), "blocks = [[2, 2, 2, 2]], vectors = [16]");
        assert_eq!(plan([12, 12, 12, 24]), "blocks = [[3, 3, 3, 4]], vectors = [24]");
        assert_eq!(
            plan([32, 32, 32, 64]),
            "blocks = [[4, 4, 4, 4], [2, 2, 2, 2]], vectors = [24, 32]"
        );
        assert_eq!(
            plan([48, 48, 48, 96]),
            "blocks = [[4, 4, 4, 4], [3, 3, 3, 2]], vectors = [24, 32]"
        );
    }

    #[test]
    fn what_does_not_fit_is_refused_with_what_does() {
        let error = |blocks: &[_], vectors: &[_]| {
            Plan::new([8, 8, 12, 16], blocks, vectors).unwrap_err().to_string()
        };
        assert!(
            error(&[[4; 4], [2; 4]], &[])
                .ends_with("3 sites that its level has along z; blocks that do are [1, 3]")
        );
        assert!(error(&[[1, 1, 1, 2]], &[13]).contains("room for 12 independent vectors, not 13"));
    }

    #[test]
    fn blocks_that_the_ranks_cut_give_way_to_the_nearest_that_fit() {
        let fitting = |size, grid: [usize; 4], blocks: &[_], vectors: &[_]| {
            let geometry = Geometry::new(size, Some(grid), 0, grid.iter().product()).unwrap();
            Plan::fitting(&geometry, blocks, vectors).unwrap().to_string()
        };
        assert_eq!(
            fitting([48, 48, 48, 96], [4, 4, 4, 16], &[], &[]),
            "blocks = [[4, 4, 4, 3], [3, 3, 3, 2]], vectors = [24, 32]"
        );
        assert_eq!(
            fitting([40, 8, 8, 8], [4, 4, 1, 1], &[[4; 4]], &[12]),
            "blocks = [[5, 2, 4, 4]], vectors = [12]"
        );
    }

    #[test]
    fn the_usual_numbers_of_ranks_have_a_grid_that_spares_the_default() {
        for size in [[24, 24, 24, 48], [48, 48, 48, 96]] {
            let unit = Plan::new(size, &[], &[]).unwrap().unit();
            assert!(
                [2, 3, 4, 6, 8, 12, 16, 48]
                    .iter()
                    .all(|&ranks| least_halo(size, ranks, unit).is_some())
            );
        }
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn every_rank_grid_has_a_plan_which_is_the_default_if_that_fits(
            halves in prop::array::uniform4(1..14usize),
            grid in prop::array::uniform4(1..5usize),
        ) {
            let size = from_fn(|mu| 2 * halves[mu] * grid[mu]);
            let geometry = Geometry::new(size, Some(grid), 0, grid.iter().product()).unwrap();
            let usual = Plan::new(size, &[], &[]).unwrap();
            let fitting = Plan::fitting(&geometry, &[], &[]).unwrap();
            prop_assert_eq!(fitting.cut_axis(&geometry), None);
            prop_assert_eq!(fitting == usual, usual.cut_axis(&geometry).is_none());
        }

        #[test]
        fn the_default_fits_every_lattice(halves in prop::array::uniform4(1..70usize), levels in 0..3usize) {
            let size = halves.map(|half| 2 * half);
            let unit = Plan::new(size, &[], &[8, 8][..levels]).unwrap().unit();
            prop_assert!((0..4).all(|mu| size[mu].is_multiple_of(unit[mu])));
        }
    }
}
