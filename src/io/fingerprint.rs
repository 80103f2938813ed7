//! A name for a set of links, to tell whether a stored result belongs to them.
//!
//! Each link is hashed with NH (Black et al., 1999), which takes one multiplication for two numbers
//! and so keeps up with memory. That is mixed with the link's place, and the links are added. It
//! tells apart links that differ by accident; it is no cryptographic hash. Stored results rely on
//! every detail.

use std::hint::black_box;

use super::Encoding;
use crate::comm::Communicator;
use crate::gauge::Gauge;
use crate::lattice::natural;
use crate::math::simd::{Lanes, unroll};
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

/// Up to `N` links, with each of their reals side by side.
#[repr(C, align(64))]
struct Batch<const N: usize> {
    reals: [[f64; N]; 18],
    /// Each link's [`number`], or [`NO_LINK`].
    numbers: [u64; N],
}

const NO_LINK: u64 = u64::MAX;

/// The fingerprint of some links.
#[derive(Clone, Copy, Default)]
pub(super) struct Partial(u128);

impl Partial {
    /// The contribution of the first `count` links. Registers multiply only 32 bits, so numbers of
    /// 128 are summed as two digits of 32 and one of 64, and the loop vectorises.
    #[inline(always)]
    fn of_links<const N: usize>(size: [usize; 4], count: usize, links: &Batch<N>) -> Self {
        const DIGIT: u64 = u32::MAX as u64;
        let shape = mix((size[0] << 48 | size[1] << 32 | size[2] << 16 | size[3]) as u64);
        let mut sum = [0u64; 3];
        for n in 0..count.min(N) {
            let mut hash = [0u64; 3];
            unroll!(i in [0, 2, 4, 6, 8, 10, 12, 14, 16] {
                let a = links.reals[i][n].to_bits().wrapping_add(KEYS[i]);
                let b = links.reals[i + 1][n].to_bits().wrapping_add(KEYS[i + 1]);
                let low = (a & DIGIT) * (b & DIGIT);
                let one = (a >> 32) * (b & DIGIT) + (low >> 32);
                let other = (a & DIGIT) * (b >> 32) + (one & DIGIT);
                let high = (a >> 32) * (b >> 32) + (one >> 32) + (other >> 32);
                hash[0] += low & DIGIT;
                hash[1] += other & DIGIT;
                hash[2] = hash[2].wrapping_add(high);
            });
            let middle = hash[1] + (hash[0] >> 32);
            let low = mix((middle << 32 | hash[0] & DIGIT) ^ mix(links.numbers[n] ^ shape));
            let high = mix(hash[2].wrapping_add(middle >> 32) ^ low);
            let [low, high] = if links.numbers[n] == NO_LINK { [0; 2] } else { [low, high] };
            sum = [sum[0] + (low & DIGIT), sum[1] + (low >> 32), sum[2].wrapping_add(high)];
        }
        (0..3).map(|i| Self(u128::from(sum[i]) << (32 * i))).sum()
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

/// The fingerprint of links that come a register at a time.
pub(super) struct Hasher {
    size: [usize; 4],
    batch: Batch<64>,
    count: usize,
    sum: Partial,
}

impl Hasher {
    #[inline(always)]
    pub fn new(size: [usize; 4]) -> Self {
        let batch = Batch { reals: [[0.0; _]; 18], numbers: [NO_LINK; _] };
        Self { size, batch, count: 0, sum: Partial::default() }
    }

    /// Adds U_μ of the lanes that have a place, at sites whose first links have these [`number`]s.
    #[inline(always)]
    pub fn add<V: Lanes>(
        &mut self,
        places: &[Option<usize>],
        numbers: &[u64],
        mu: usize,
        links: &[V; 18],
    ) {
        let (batch, first) = (&mut self.batch, self.count);
        for i in 0..18 {
            // SAFETY: the slice has a number for each lane.
            unsafe { links[i].store(batch.reals[i][first..][..V::WIDTH].as_mut_ptr()) };
        }
        let (to, places, numbers) =
            (&mut batch.numbers[first..][..V::WIDTH], &places[..V::WIDTH], &numbers[..V::WIDTH]);
        for lane in 0..V::WIDTH {
            to[lane] = if places[lane].is_some() { numbers[lane] + mu as u64 } else { NO_LINK };
        }
        self.count += V::WIDTH;
        if self.count == batch.numbers.len() {
            self.finish();
        }
    }

    /// The fingerprint of all that were added.
    #[inline(always)]
    pub fn finish(&mut self) -> Partial {
        // A loop of known length would be unrolled, and not vectorised.
        let count = black_box(std::mem::take(&mut self.count));
        self.sum = self.sum + Partial::of_links(self.size, count, &self.batch);
        self.sum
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
        Partial::of_links(
            size,
            1,
            &Batch { reals: link.map(|x| [x]), numbers: [number(size, x, mu)] },
        )
    });
    Ok(part.finish(gauge.lattice().comm()))
}
