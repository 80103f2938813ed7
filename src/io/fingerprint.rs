//! A name for a set of links, to tell whether a stored result belongs to them.
//!
//! Each link is hashed with NH (Black et al., 1999), which takes one multiplication for two numbers
//! and so keeps up with memory. That is mixed with the link's place, and the links are added. It
//! tells apart links that differ by accident; it is no cryptographic hash. Stored results rely on
//! every detail.

use super::Encoding;
use crate::comm::Communicator;
use crate::gauge::Gauge;
use crate::lattice::natural;
use crate::math::simd::{Words, unroll};
use crate::runtime::Result;

/// SplitMix64's output function.
#[inline(always)]
fn mix<W: Words>(z: W) -> W {
    let z = z.xor(z.down(30)).times(W::splat(0xbf58_476d_1ce4_e5b9));
    let z = z.xor(z.down(27)).times(W::splat(0x94d0_49bb_1331_11eb));
    z.xor(z.down(31))
}

/// The number of U_μ(x), at the global coordinates `x`.
#[inline(always)]
pub(super) fn number(size: [usize; 4], x: [usize; 4], mu: usize) -> u64 {
    (4 * natural(x, size) + mu) as u64
}

/// The fingerprint of links that come a register at a time.
///
/// Registers multiply only 32 bits, so sums of 128 are kept as two digits of 32 and one of 64.
pub(super) struct Hasher<W> {
    shape: u64,
    digits: [W; 3],
}

const DIGIT: u64 = u32::MAX as u64;

impl<W: Words> Hasher<W> {
    #[inline(always)]
    pub fn new(size: [usize; 4]) -> Self {
        let shape = mix((size[0] << 48 | size[1] << 32 | size[2] << 16 | size[3]) as u64);
        Self { shape, digits: [W::splat(0); 3] }
    }

    /// Adds the links with these bits and [`number`]s, in the lanes where `mask` is all ones. A
    /// hasher takes fewer than 2³² registers.
    #[inline(always)]
    pub fn add(&mut self, link: &[W; 18], numbers: W, mask: W) {
        let digit = W::splat(DIGIT);
        let [mut first, mut second, mut rest] = [W::splat(0); 3];
        unroll!(i in [0, 2, 4, 6, 8, 10, 12, 14, 16] {
            let a = link[i].plus(W::splat(mix(i as u64 + 1)));
            let b = link[i + 1].plus(W::splat(mix(i as u64 + 2)));
            let (a_high, b_high, low) = (a.down(32), b.down(32), a.low_product(b));
            let one = a_high.low_product(b).plus(low.down(32));
            let other = a.low_product(b_high).plus(one.and(digit));
            first = first.plus(low.and(digit));
            second = second.plus(other.and(digit));
            rest = rest.plus(a_high.low_product(b_high).plus(one.down(32)).plus(other.down(32)));
        });
        let second = second.plus(first.down(32));
        let place = mix(numbers.xor(W::splat(self.shape)));
        let low = mix(second.up(32).xor(first.and(digit)).xor(place));
        let high = mix(rest.plus(second.down(32)).xor(low));
        unroll!(i in [0, 1, 2] {
            self.digits[i] = self.digits[i].plus([low.and(digit), low.down(32), high][i].and(mask));
        });
    }

    /// The fingerprint of all that were added.
    #[inline(always)]
    pub fn finish(self) -> Partial {
        let lanes = |i: usize| self.digits[i].as_slice().iter();
        (0..3).flat_map(|i| lanes(i).map(move |&x| Partial(u128::from(x) << (32 * i)))).sum()
    }
}

/// The fingerprint of some links.
#[derive(Clone, Copy, Default)]
pub(super) struct Partial(u128);

impl Partial {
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
        let mut hasher = Hasher::new(size);
        hasher.add(&link.map(f64::to_bits), number(size, x, mu), u64::MAX);
        hasher.finish()
    });
    Ok(part.finish(gauge.lattice().comm()))
}
