//! A name for a set of links, to tell whether a stored result belongs to them.
//!
//! Each link is hashed with NH (Black et al., 1999), which takes one multiplication for two numbers
//! and so keeps up with memory. That is mixed with the link's place, and the links are added. It
//! tells apart links that differ by accident; it is no cryptographic hash. Stored results rely on
//! every detail.

use super::Encoding;
use crate::comm::Communicator;
use crate::gauge::{Gauge, Link};
use crate::lattice::natural;
use crate::runtime::Result;

/// SplitMix64's output function.
#[inline(always)]
const fn mix(z: u64) -> u64 {
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

const KEYS: [u64; 18] = {
    let (mut keys, mut i) = ([0; 18], 0);
    while i < 18 {
        keys[i] = mix(i as u64 + 1);
        i += 1;
    }
    keys
};

/// The number of U_μ(x), at the global coordinates `x`.
#[inline(always)]
pub(super) fn number(size: [usize; 4], x: [usize; 4], mu: usize) -> u64 {
    (4 * natural(x, size) + mu) as u64
}

/// The fingerprint of some links.
#[derive(Clone, Copy, Default)]
pub(super) struct Partial(u128);

impl Partial {
    /// The contribution of the first `count` links, which have these [`number`]s and are used up.
    /// Step by step for all of them, the long chains of multiplications overlap.
    #[inline(always)]
    pub fn of_links<const N: usize>(
        size: [usize; 4],
        count: usize,
        numbers: &[u64; N],
        links: &mut [Link; N],
    ) -> Self {
        let links: &mut [[u64; 18]] = bytemuck::cast_slice_mut(links);
        let (mut low, mut high) = ([0; N], [0; N]);
        // As one flat loop this vectorises without gathers.
        for (word, key) in
            links.as_flattened_mut().iter_mut().zip(const { &[KEYS; N] }.as_flattened())
        {
            *word = word.wrapping_add(*key);
        }
        for (n, words) in links[..count].iter().enumerate() {
            let mut hash = 0u128;
            for i in 0..9 {
                hash = hash.wrapping_add(u128::from(words[2 * i]) * u128::from(words[2 * i + 1]));
            }
            (low[n], high[n]) = (hash as u64, (hash >> 64) as u64);
        }
        let shape = mix((size[0] << 48 | size[1] << 32 | size[2] << 16 | size[3]) as u64);
        for n in 0..N {
            low[n] = mix(low[n] ^ mix(numbers[n] ^ shape));
            high[n] = mix(high[n] ^ low[n]);
        }
        (0..count).map(|n| Self(u128::from(high[n]) << 64 | u128::from(low[n]))).sum()
    }

    /// The fingerprint of all ranks' links. Collective.
    pub fn finish(self, comm: &dyn Communicator) -> String {
        let parts = comm.all_gather(&self.0.to_le_bytes());
        let all: Self = parts.iter().map(|p| Self(u128::from_le_bytes(p.as_chunks().0[0]))).sum();
        format!("nh-{:032x}", all.0)
    }
}

impl std::ops::Add for Partial {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl std::iter::Sum for Partial {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self(0), |sum, part| sum + part)
    }
}

/// Text that depends on the lattice and on every bit of the links, but not on the rank grid or the
/// device. Collective.
pub fn fingerprint(gauge: &Gauge) -> Result<String> {
    fingerprint_in(gauge, None)
}

/// The same, or that of what a file with this encoding would keep of the links. Collective.
pub(super) fn fingerprint_in(gauge: &Gauge, encoding: Option<Encoding>) -> Result<String> {
    let size = gauge.lattice().geometry().size();
    let part = gauge.on_host()?.sum(|x, mu, mut link| {
        encoding.inspect(|encoding| encoding.round(&mut link));
        Partial::of_links(size, 1, &[number(size, x, mu)], &mut [link])
    });
    Ok(part.finish(gauge.lattice().comm()))
}
