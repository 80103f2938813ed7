//! The three precisions of columns, and how the CPU's kernels load and store each.

use crate::math::simd::{Element, Lanes};

/// The largest magnitude of a 16-bit number.
pub const FIXED_ONE: f64 = 32767.0;

/// A 16-bit site whose largest number is below this is stored as zero, or its scale would underflow.
pub const SMALLEST_SCALED: f64 = 1e-30;

/// The `N` of a [`Block`] whose sites' size is known only when the program runs.
pub const ANY_SIZE: usize = 0;

/// How the numbers of a field are stored. `Half` computes in single precision.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// 64 bits.
    Double,
    /// 32 bits.
    Single,
    /// 16-bit fixed point, with a factor on each site for all but links.
    Half,
}

impl Precision {
    /// The precision of its arithmetic.
    pub fn at_least_single(self) -> Self {
        if self == Self::Half { Self::Single } else { self }
    }

    /// The bytes of a stored number.
    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Self::Double => 8,
            Self::Single => 4,
            Self::Half => 2,
        }
    }

    /// The bytes of a site with `reals` numbers, and in 16 bits their factor.
    #[inline]
    pub fn site_bytes(self, reals: usize) -> usize {
        reals * self.bytes() + if self == Self::Half { 4 } else { 0 }
    }

    /// The name in `kernels/sites.cuh`.
    pub(crate) fn cuda_name(self) -> &'static str {
        ["DOUBLE", "SINGLE", "HALF"][self as usize]
    }

    /// A real as a word of a kernel's arguments, in the type that this precision computes in.
    pub(crate) fn cuda_word(self, x: f64) -> u64 {
        if self == Self::Double { x.to_bits() } else { (x as f32).to_bits().into() }
    }
}

/// Consecutive sites of a CPU field whose blocks have `lanes` sites of `N` numbers of type `T`.
#[derive(Clone, Copy)]
pub struct Block<T, const N: usize> {
    numbers: *mut T,
    factors: *mut f32,
    lanes: usize,
}

impl<T: Element, const N: usize> Block<T, N> {
    /// Whether the numbers are 16-bit integers.
    pub const SCALED: bool = size_of::<T>() == 2;

    /// The sites from `lane` on in block number `block` of the field at `field`.
    #[inline(always)]
    pub fn new(field: usize, lanes: usize, block: usize, lane: usize) -> Self {
        Self::of_size(N, field, lanes, block, lane)
    }

    /// The same for sites of `reals` numbers, which is `N` unless that is [`ANY_SIZE`].
    #[inline(always)]
    pub fn of_size(reals: usize, field: usize, lanes: usize, block: usize, lane: usize) -> Self {
        let numbers = reals * size_of::<T>() * lanes;
        let start = field + block * (numbers + if Self::SCALED { 4 * lanes } else { 0 });
        Self {
            numbers: (start + lane * size_of::<T>()) as *mut T,
            factors: (start + numbers + 4 * lane) as *mut f32,
            lanes,
        }
    }

    /// The numbers of a site, which has these registers.
    #[inline(always)]
    fn count<V>(registers: &[V]) -> usize {
        if const { N == ANY_SIZE } { registers.len() } else { N }
    }

    /// Where number `i` of the first site is.
    #[inline(always)]
    pub fn number(self, i: usize) -> *mut T {
        self.numbers.wrapping_add(i * self.lanes)
    }

    /// Where the factor of the first site is, if the numbers are scaled.
    #[inline(always)]
    pub fn factor(self) -> *mut f32 {
        self.factors
    }

    /// # Safety
    /// The block is valid for reading `V::WIDTH` sites.
    #[inline(always)]
    pub unsafe fn load<V: Lanes>(self, to: &mut [V]) {
        // SAFETY: the caller vouches for the block.
        unsafe {
            let factor = if Self::SCALED { V::load(self.factors) } else { V::splat(1.0) };
            for i in 0..Self::count(to) {
                let number = V::load(self.number(i));
                to[i] = if Self::SCALED { number * factor } else { number };
            }
        }
    }

    /// With `stream`, whole registers bypass the caches.
    ///
    /// # Safety
    /// The block is valid for writing `V::WIDTH` sites.
    #[inline(always)]
    pub unsafe fn store<V: Lanes>(self, from: &[V], stream: bool) {
        // SAFETY: the caller vouches for the block, whose registers are aligned.
        unsafe {
            if Self::SCALED {
                return self.store_scaled(from);
            }
            if stream && size_of::<T>() == size_of::<V::Scalar>() {
                for i in 0..Self::count(from) {
                    from[i].stream(self.number(i).cast());
                }
            } else {
                for i in 0..Self::count(from) {
                    from[i].store(self.number(i));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_scaled<V: Lanes>(self, from: &[V]) {
        let single = size_of::<V::Scalar>() == 4;
        let zero = V::splat(0.0);
        let smallest = V::splat(SMALLEST_SCALED);
        let mut partial = [zero; 4];
        for i in 0..Self::count(from) {
            partial[i % 4] = from[i].abs().max(partial[i % 4]);
        }
        let largest = partial[0].max(partial[1]).max(partial[2].max(partial[3]));
        // Veltkamp's split leaves the factor 22 bits, as on the GPU: by 2² + 1 of 24 bits, or 2³¹ + 1 of 53.
        let exact = largest * V::splat(1.0 / FIXED_ONE);
        let split = exact * V::splat(if single { 5.0 } else { 2_147_483_649.0 });
        let factor = split - (split - exact);
        let inverse = largest.if_less(smallest, zero, V::splat(1.0) / factor);
        // SAFETY: the caller vouches for the block.
        unsafe {
            largest.if_less(smallest, zero, factor).store(self.factors);
            for i in 0..Self::count(from) {
                from[i].store_rounded_product(inverse, self.number(i).cast());
            }
        }
    }
}
