//! Complex numbers side by side in SIMD registers: real part, imaginary part, real part, and so on.

use num_complex::Complex32;

use crate::math::simd::{Lanes, MAX_LANES, Permutation};

/// What it takes to multiply such a register by i.
#[derive(Clone, Copy)]
pub struct Interleaved<V> {
    swap: Permutation,
    signs: V,
}

impl<V: Lanes<Scalar = f32>> Interleaved<V> {
    /// The complex numbers in a register.
    pub const WIDTH: usize = V::WIDTH / 2;

    #[inline(always)]
    pub fn new() -> Self {
        let mut sources = [0; MAX_LANES];
        let mut signs = [0.0f32; MAX_LANES];
        for lane in 0..MAX_LANES {
            (sources[lane], signs[lane]) = (lane as u32 ^ 1, [-0.0, 0.0][lane % 2]);
        }
        // SAFETY: no register is wider than `signs`.
        let signs = unsafe { V::load(signs.as_ptr()) };
        Self { swap: Permutation::new(&sources[..V::WIDTH], 4), signs }
    }

    #[inline(always)]
    pub fn times_i(&self, z: V) -> V {
        z.permute(&self.swap).xor(self.signs)
    }

    /// x† y, over `rows` numbers.
    ///
    /// # Safety
    /// The rows fill whole registers, and are valid for reads.
    #[inline(always)]
    pub unsafe fn dot(&self, x: *const Complex32, y: *const Complex32, rows: usize) -> [V; 2] {
        let (mut re, mut im) = (V::splat(0.0), V::splat(0.0));
        for k in (0..rows).step_by(Self::WIDTH) {
            // SAFETY: the caller vouches for the rows.
            let (x, y) =
                unsafe { (V::load(x.add(k).cast::<f32>()), V::load(y.add(k).cast::<f32>())) };
            (re, im) = (x.mul_add(y, re), self.times_i(x).mul_add(y, im));
        }
        [re, im]
    }

    /// y ← a x + y, or y ← a x unless it `keeps` y.
    ///
    /// # Safety
    /// The rows fill whole registers, and are valid; x may be y.
    #[inline(always)]
    pub unsafe fn axpy(
        &self,
        a: Complex32,
        x: *const Complex32,
        y: *mut Complex32,
        rows: usize,
        keeps: bool,
    ) {
        let (re, im) = (V::splat(a.re.into()), V::splat(a.im.into()));
        for k in (0..rows).step_by(Self::WIDTH) {
            // SAFETY: the caller vouches for the rows.
            unsafe {
                let (x, y) = (V::load(x.add(k).cast::<f32>()), y.add(k).cast::<f32>());
                let old = if keeps { V::load(y) } else { V::splat(0.0) };
                im.mul_add(self.times_i(x), re.mul_add(x, old)).store(y);
            }
        }
    }
}

/// The sums of the lanes of a real and an imaginary part.
#[inline(always)]
pub fn total<V: Lanes<Scalar = f32>>([re, im]: [V; 2]) -> Complex32 {
    let (re, im) = (re.to_array(), im.to_array());
    let mut sum = [0.0; 2];
    for lane in 0..V::WIDTH {
        sum = [sum[0] + re[lane], sum[1] + im[lane]];
    }
    Complex32::new(sum[0] as f32, sum[1] as f32)
}
