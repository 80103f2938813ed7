//! The global lattice, its split over ranks, and one rank's box of it.
//!
//! Local extents are even, so every box starts on an even site and local parity is global parity.
//! *Natural order* numbers sites with x fastest and t slowest; ranks are numbered likewise.

/// The names of the directions 0 to 3.
pub const AXES: [char; 4] = ['x', 'y', 'z', 't'];

/// The largest global extent: a coordinate fits in 15 bits.
pub const MAX_EXTENT: usize = 1 << 15;

/// The most sites on one rank, halos included: eight neighbours of each are indexed in 32 bits.
const MAX_LOCAL_SITES: u64 = 1 << 28;

/// Why a lattice cannot be split as asked.
#[derive(Debug, thiserror::Error, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum GeometryError {
    #[error(
        "the lattice has {extent} sites along {axis}, but even-odd preconditioning needs an even \
         number from 2 to {MAX_EXTENT}"
    )]
    #[non_exhaustive]
    Extent { axis: char, extent: usize },
    #[error(
        "the rank grid {grid:?} does not hold the {ranks} rank(s) that the job was started with; \
         change lattice.ranks or the number of ranks"
    )]
    #[non_exhaustive]
    RankCount { grid: [usize; 4], ranks: usize },
    #[error(
        "{ranks} ranks cannot share the {extent} sites along {axis}; choose lattice.ranks that \
         divide {extent} into even parts"
    )]
    #[non_exhaustive]
    Indivisible { axis: char, extent: usize, ranks: usize },
    #[error(
        "each rank gets {local} site(s) along {axis}, but even-odd preconditioning needs an even \
         number; change lattice.ranks"
    )]
    #[non_exhaustive]
    OddExtent { axis: char, local: usize },
    #[error(
        "no rank grid splits the lattice {size:?} over {ranks} ranks with even local extents; \
         the next smaller number of ranks that fits is {fewer}"
    )]
    #[non_exhaustive]
    NoGrid { size: [usize; 4], ranks: usize, fewer: usize },
    #[error(
        "each rank would hold {sites} sites, past the limit of 2^28 with halos; use more ranks"
    )]
    #[non_exhaustive]
    TooLarge { sites: u64 },
}

/// One rank's view of the split lattice. Vectors are in the order x, y, z, t.
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    size: [usize; 4],
    grid: [usize; 4],
    position: [usize; 4],
    forced: [bool; 4],
}

impl Geometry {
    /// Splits `size` over `ranks` ranks by `grid`, or by the grid with the least halo.
    pub(crate) fn new(
        size: [usize; 4],
        grid: Option<[usize; 4]>,
        rank: usize,
        ranks: usize,
    ) -> Result<Self, GeometryError> {
        for (axis, extent) in AXES.into_iter().zip(size) {
            if !extent.is_multiple_of(2) || !(2..=MAX_EXTENT).contains(&extent) {
                return Err(GeometryError::Extent { axis, extent });
            }
        }
        let grid = match grid {
            Some(grid) => check_grid(size, grid, ranks)?,
            None => least_halo(size, ranks, [2; 4]).ok_or_else(|| {
                let fits = |&n: &usize| least_halo(size, n, [2; 4]).is_some();
                let fewer = (1..ranks).rev().find(fits).unwrap_or(1);
                GeometryError::NoGrid { size, ranks, fewer }
            })?,
        };
        let geometry = Self { size, grid, position: coordinates(rank, grid), forced: [false; 4] };
        // With the usual halo, of two sites, at both ends of every axis.
        let padded: u64 = geometry.local().iter().map(|&n| n as u64 + 4).product();
        if padded > MAX_LOCAL_SITES {
            return Err(GeometryError::TooLarge { sites: geometry.local_volume() as u64 });
        }
        Ok(geometry)
    }

    /// Exchanges halos along these axes even where a rank is its own neighbour.
    pub(crate) fn with_forced_halos(self, forced: [bool; 4]) -> Self {
        Self { forced, ..self }
    }

    /// The global extents.
    pub fn size(&self) -> [usize; 4] {
        self.size
    }

    /// The number of ranks along each axis.
    pub fn grid(&self) -> [usize; 4] {
        self.grid
    }

    /// The extents of this rank's box.
    pub fn local(&self) -> [usize; 4] {
        std::array::from_fn(|mu| self.size[mu] / self.grid[mu])
    }

    /// The global coordinates of this rank's first site.
    pub fn origin(&self) -> [usize; 4] {
        let local = self.local();
        std::array::from_fn(|mu| self.position[mu] * local[mu])
    }

    /// The number of sites on all ranks.
    pub fn volume(&self) -> usize {
        self.size.iter().product()
    }

    /// The number of sites on this rank.
    pub fn local_volume(&self) -> usize {
        self.local().iter().product()
    }

    /// Whether neighbours along `mu` come through halos.
    pub(crate) fn has_halo(&self, mu: usize) -> bool {
        self.grid[mu] > 1 || self.forced[mu]
    }

    pub(super) fn has_any_halo(&self) -> bool {
        (0..4).any(|mu| self.has_halo(mu))
    }

    /// Whether the box with a halo of this depth keeps within the limit of a rank's sites.
    pub(crate) fn has_room_for_halo(&self, depth: usize) -> bool {
        let margin = |mu| if self.has_halo(mu) { (depth as u64).saturating_mul(2) } else { 0 };
        let extents = (0..4).map(|mu| margin(mu).saturating_add(self.local()[mu] as u64));
        extents.fold(1, u64::saturating_mul) <= MAX_LOCAL_SITES
    }

    /// The rank one box forward or backward along `mu`.
    pub(crate) fn neighbour_rank(&self, mu: usize, forward: bool) -> usize {
        let mut position = self.position;
        let step = if forward { 1 } else { self.grid[mu] - 1 };
        position[mu] = (position[mu] + step) % self.grid[mu];
        natural(position, self.grid)
    }
}

/// The number of a point of a box in natural order.
#[inline]
pub fn natural(x: [usize; 4], extents: [usize; 4]) -> usize {
    x[0] + extents[0] * (x[1] + extents[1] * (x[2] + extents[2] * x[3]))
}

/// The point of a box that has this number in natural order.
#[inline]
pub fn coordinates(index: usize, [nx, ny, nz, nt]: [usize; 4]) -> [usize; 4] {
    let (row, plane) = (index / nx, index / nx / ny);
    [index % nx, row % ny, plane % nz, plane / nz % nt]
}

fn check_grid(
    size: [usize; 4],
    grid: [usize; 4],
    ranks: usize,
) -> Result<[usize; 4], GeometryError> {
    if grid.iter().try_fold(1usize, |all, &n| all.checked_mul(n)) != Some(ranks) {
        return Err(GeometryError::RankCount { grid, ranks });
    }
    for mu in 0..4 {
        let axis = AXES[mu];
        let extent = size[mu];
        let ranks = grid[mu];
        if !extent.is_multiple_of(ranks) {
            return Err(GeometryError::Indivisible { axis, extent, ranks });
        }
        if !(extent / ranks).is_multiple_of(2) {
            return Err(GeometryError::OddExtent { axis, local: extent / ranks });
        }
    }
    Ok(grid)
}

/// The grid with the fewest halo sites, of those whose boxes are even and hold whole `unit`s. Ties go
/// to the slower axes, whose faces are contiguous.
pub fn least_halo(size: [usize; 4], ranks: usize, unit: [usize; 4]) -> Option<[usize; 4]> {
    let fits =
        |mu: usize, n: usize| [2, unit[mu]].iter().all(|unit| size[mu].is_multiple_of(unit * n));
    let cuts = |mu: usize, left: usize| {
        (1..=left.min(size[mu] / 2)).filter(move |&n| left.is_multiple_of(n) && fits(mu, n))
    };
    let mut grids = Vec::new();
    for x in cuts(0, ranks) {
        for y in cuts(1, ranks / x) {
            for z in cuts(2, ranks / x / y) {
                let t = ranks / x / y / z;
                if fits(3, t) {
                    grids.push([x, y, z, t]);
                }
            }
        }
    }
    let halo = |grid: &[usize; 4]| -> usize {
        let local: [usize; 4] = std::array::from_fn(|mu| size[mu] / grid[mu]);
        let volume: usize = local.iter().product();
        (0..4).filter(|&mu| grid[mu] > 1).map(|mu| volume / local[mu]).sum()
    };
    grids.into_iter().min_by_key(halo)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_grid_has_the_least_halo() {
        let grid = |size, ranks| Geometry::new(size, None, 0, ranks).unwrap().grid();
        assert_eq!(grid([16, 16, 16, 64], 4), [1, 1, 1, 4]);
        assert_eq!(grid([32, 8, 8, 8], 2), [2, 1, 1, 1]);
        assert_eq!(grid([4, 6, 8, 8], 3), [1, 3, 1, 1]);
        assert_eq!(grid([4, 4, 4, 4], 16), [2, 2, 2, 2]);
    }

    #[test]
    fn grids_that_do_not_fit_are_refused_with_the_cause() {
        let error = |size, grid, ranks| Geometry::new(size, grid, 0, ranks).unwrap_err();
        let size = [8; 4];
        assert_eq!(error(size, None, 3), GeometryError::NoGrid { size, ranks: 3, fewer: 2 });
        let odd = GeometryError::OddExtent { axis: 'x', local: 3 };
        assert_eq!(error([6; 4], Some([2, 1, 1, 1]), 2), odd);
        assert!(matches!(error(size, Some([1, 1, 3, 1]), 3), GeometryError::Indivisible { .. }));
        assert!(matches!(error(size, Some([1, 1, 2, 2]), 2), GeometryError::RankCount { .. }));
        assert!(matches!(error([8, 8, 7, 8], None, 1), GeometryError::Extent { axis: 'z', .. }));
        assert!(matches!(error([256, 256, 256, 512], None, 1), GeometryError::TooLarge { .. }));
    }

    #[test]
    fn neighbouring_ranks_hold_neighbouring_boxes() {
        let (size, grid) = ([12, 4, 8, 16], [3, 1, 2, 4]);
        let at = |rank| Geometry::new(size, Some(grid), rank, 24).unwrap();
        for rank in 0..24 {
            for mu in 0..4 {
                let (here, next) = (at(rank), at(at(rank).neighbour_rank(mu, true)));
                let mut expected = here.origin();
                expected[mu] = (expected[mu] + here.local()[mu]) % size[mu];
                assert_eq!(next.origin(), expected);
                assert_eq!(next.neighbour_rank(mu, false), rank);
            }
        }
    }
}
