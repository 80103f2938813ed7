//! Which rank holds which sites of a coarse level.
//!
//! Where no rank's face cuts the level's blocks, each rank holds the sites of its own blocks. Otherwise
//! the level is *gathered*: along each axis it is cut into as many equal boxes as its extent allows,
//! which are then fewer than the ranks. Neighbouring ranks that are given the same box all work on it,
//! in place of waiting for one of them, so every rank takes the same steps. Only the first counts in
//! sums; the others are *replicas*.

use std::array::from_fn;

use crate::lattice::{Geometry, coordinates, natural};
use crate::math::largest_divisor;

#[derive(Clone, Copy)]
pub struct Sharing {
    /// The extents of the coarse lattice.
    pub size: [usize; 4],
    /// The ranks along each axis, and the boxes.
    ranks: [usize; 4],
    pub boxes: [usize; 4],
}

impl Sharing {
    /// For the level whose sites are blocks of these extents on the finest lattice.
    pub fn new(geometry: &Geometry, block: [usize; 4]) -> Self {
        let size: [usize; 4] = from_fn(|mu| geometry.size()[mu] / block[mu]);
        let ranks = geometry.grid();
        Self { size, ranks, boxes: from_fn(|mu| largest_divisor(size[mu], ranks[mu])) }
    }

    pub fn is_gathered(&self) -> bool {
        self.boxes != self.ranks
    }

    pub fn rank_count(&self) -> usize {
        self.ranks.iter().product()
    }

    /// The mean number of ranks that hold a site.
    pub fn copies(&self) -> f64 {
        self.rank_count() as f64 / self.boxes.iter().product::<usize>() as f64
    }

    /// The extents of a box.
    pub fn local(&self) -> [usize; 4] {
        from_fn(|mu| self.size[mu] / self.boxes[mu])
    }

    /// Where a rank's box starts.
    pub fn origin(&self, rank: usize) -> [usize; 4] {
        from_fn(|mu| self.box_of(rank)[mu] * self.local()[mu])
    }

    pub fn is_replica(&self, rank: usize) -> bool {
        let position = coordinates(rank, self.ranks);
        (0..4).any(|mu| self.holders(mu, self.box_along(mu, position[mu]))[0] != position[mu])
    }

    /// The rank from which `asker` gets the sites of the box that `rank` holds.
    pub fn server(&self, rank: usize, asker: usize) -> usize {
        self.server_of_box(self.box_of(rank), asker)
    }

    /// The rank from which `asker` gets the halo that this one of the eight hops reads.
    pub fn neighbour(&self, asker: usize, hop: usize) -> usize {
        let mut wanted = self.box_of(asker);
        let mu = hop / 2;
        let step = if hop.is_multiple_of(2) { 1 } else { self.boxes[mu] - 1 };
        wanted[mu] = (wanted[mu] + step) % self.boxes[mu];
        self.server_of_box(wanted, asker)
    }

    /// The asker itself along the axes where it can be; along the others the holders take turns.
    fn server_of_box(&self, wanted: [usize; 4], asker: usize) -> usize {
        let position = coordinates(asker, self.ranks);
        let along = |mu: usize| {
            if self.box_along(mu, position[mu]) == wanted[mu] {
                return position[mu];
            }
            let holders = self.holders(mu, wanted[mu]);
            holders[position[mu] % holders.len()]
        };
        natural(from_fn(along), self.ranks)
    }

    fn box_of(&self, rank: usize) -> [usize; 4] {
        let position = coordinates(rank, self.ranks);
        from_fn(|mu| self.box_along(mu, position[mu]))
    }

    /// The box in which the middle of the rank at this position lies.
    fn box_along(&self, mu: usize, position: usize) -> usize {
        (2 * position + 1) * self.boxes[mu] / (2 * self.ranks[mu])
    }

    /// The positions of the ranks that hold a box. There is at least one.
    fn holders(&self, mu: usize, wanted: usize) -> Vec<usize> {
        (0..self.ranks[mu]).filter(|&position| self.box_along(mu, position) == wanted).collect()
    }
}
