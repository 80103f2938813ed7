//! What is learnt of the links while they are read or written.

use super::checksum::{Kind, Words};
use crate::comm::Communicator;

/// The checksum of some sites, and the first of them that is not finite.
#[derive(Clone, Copy)]
pub struct Tally {
    kind: Option<Kind>,
    pub words: Words,
    /// A global site number, or `u64::MAX`.
    first_not_finite: u64,
}

impl Tally {
    /// The tally of no sites.
    pub fn new(kind: Option<Kind>) -> Self {
        Self { kind, words: [0; 2], first_not_finite: u64::MAX }
    }

    /// Counts the site with this global number and these bytes in the file.
    pub fn add(&mut self, site: u64, bytes: &[u8], finite: bool) {
        let words = self.kind.map_or([0; 2], |kind| kind.of_site(site, bytes));
        let first_not_finite = if finite { u64::MAX } else { site };
        *self = self.merge(Self { words, first_not_finite, ..*self });
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            kind: self.kind,
            words: self.kind.map_or([0; 2], |kind| kind.combine(self.words, other.words)),
            first_not_finite: self.first_not_finite.min(other.first_not_finite),
        }
    }

    /// The tally of all ranks' sites. Collective.
    pub fn over_ranks(self, comm: &dyn Communicator) -> Self {
        let mine = [bytemuck::cast(self.words), self.first_not_finite];
        let parts = comm.all_gather(bytemuck::bytes_of(&mine));
        parts.iter().fold(Self::new(self.kind), |all, part| {
            let [words, first_not_finite]: [u64; 2] = bytemuck::pod_read_unaligned(part);
            all.merge(Self { words: bytemuck::cast(words), first_not_finite, ..self })
        })
    }

    /// The global coordinates of the first site that is not finite.
    pub fn not_finite(&self, size: [usize; 4]) -> Option<[usize; 4]> {
        let site = self.first_not_finite;
        (site != u64::MAX).then(|| crate::lattice::coordinates(site as usize, size))
    }
}
