//! The values of a batch of threads, and the steps that need the processor's registers most.

use std::cell::UnsafeCell;
use std::marker::PhantomData;

use crate::math::simd::{Lanes, Simd, Vectorised};
use crate::runtime::trace::program::{Id, Kind};

/// The threads that run side by side.
pub const BATCH: usize = 32;

/// A real for each thread or, in its first half, an integer.
#[repr(C, align(64))]
pub struct Register(UnsafeCell<[f64; BATCH]>);

impl Default for Register {
    fn default() -> Self {
        Self([0.0; BATCH].into())
    }
}

/// The registers of one schedule, which alone names them.
#[derive(Clone, Copy)]
pub struct Registers<'a>(pub &'a [Register]);

/// Reads a register as vectors, with the sign that its name carries.
#[derive(Clone, Copy)]
pub struct Reader<'a, V> {
    register: &'a Register,
    sign: V,
}

impl<V: Lanes<Scalar = f64>> Reader<'_, V> {
    #[inline(always)]
    pub fn get(self, k: usize) -> V {
        assert!(k < BATCH / V::WIDTH);
        // SAFETY: the vector lies within the register, to which no reference exists.
        unsafe { self.register.0.get().cast::<V>().add(k).read() }.xor(self.sign)
    }
}

/// Writes a register as vectors.
#[derive(Clone, Copy)]
pub struct Writer<'a, V>(&'a Register, PhantomData<V>);

impl<V: Lanes<Scalar = f64>> Writer<'_, V> {
    #[inline(always)]
    pub fn set(self, k: usize, value: V) {
        assert!(k < BATCH / V::WIDTH);
        // SAFETY: the vector lies within the register, to which no reference exists.
        unsafe { self.0.0.get().cast::<V>().add(k).write(value) }
    }
}

impl Registers<'_> {
    #[inline(always)]
    fn get(&self, id: Id) -> &Register {
        debug_assert!(id.index() < self.0.len());
        // SAFETY: a schedule names no register past its count.
        unsafe { self.0.get_unchecked(id.index()) }
    }

    pub fn fill(&self, register: usize, kind: Kind, bits: u64) {
        match kind {
            Kind::Real => self.set_reals(Id::new(register), [f64::from_bits(bits); BATCH]),
            Kind::Int => self.set_ints(Id::new(register), [bits as u32; BATCH]),
        }
    }

    #[inline(always)]
    pub fn reader<V: Lanes<Scalar = f64>>(&self, id: Id) -> Reader<'_, V> {
        let sign = V::splat(f64::from_bits(u64::from(id.is_negated()) << 63));
        Reader { register: self.get(id), sign }
    }

    #[inline(always)]
    pub fn writer<V: Lanes<Scalar = f64>>(&self, id: Id) -> Writer<'_, V> {
        Writer(self.get(id), PhantomData)
    }

    /// The register's reals, without the sign of its name.
    #[inline(always)]
    pub fn address(&self, id: Id) -> *mut f64 {
        self.get(id).0.get().cast()
    }

    #[inline(always)]
    pub fn reals<V: Lanes<Scalar = f64>>(&self, id: Id) -> [f64; BATCH] {
        let reader = self.reader::<V>(id);
        let mut reals = [0.0; BATCH];
        for k in 0..BATCH / V::WIDTH {
            // SAFETY: the vector lies within `reals`.
            unsafe { reals.as_mut_ptr().cast::<V>().add(k).write_unaligned(reader.get(k)) };
        }
        reals
    }

    #[inline(always)]
    pub fn ints(&self, id: Id) -> [u32; BATCH] {
        // SAFETY: the integers fill half of the register, to which no reference exists.
        unsafe { self.address(id).cast::<[u32; BATCH]>().read() }
    }

    #[inline(always)]
    pub fn set_reals(&self, id: Id, reals: [f64; BATCH]) {
        // SAFETY: no reference to the register exists.
        unsafe { self.address(id).cast::<[f64; BATCH]>().write(reals) }
    }

    #[inline(always)]
    pub fn set_ints(&self, id: Id, ints: [u32; BATCH]) {
        // SAFETY: the integers fill half of the register, to which no reference exists.
        unsafe { self.address(id).cast::<[u32; BATCH]>().write(ints) }
    }

    #[inline(always)]
    pub fn select<V: Lanes<Scalar = f64>>(&self, flag: Id, yes: Id, no: Id, out: Id) {
        let flags = self.ints(flag);
        let mut marks = [0.0; BATCH];
        for lane in 0..BATCH {
            marks[lane] = f64::from(flags[lane] as i32);
        }
        let (yes, no, out) = (self.reader::<V>(yes), self.reader::<V>(no), self.writer(out));
        for k in 0..BATCH / V::WIDTH {
            // SAFETY: the vector lies within `marks`.
            let mark = unsafe { marks.as_ptr().cast::<V>().add(k).read_unaligned() };
            out.set(k, V::splat(0.0).if_less(mark, yes.get(k), no.get(k)));
        }
    }

    #[inline(always)]
    fn complex_dot<V: Lanes<Scalar = f64>>(&self, inputs: &[Id], outputs: &[Id]) {
        /// Two sums for each of four vectors keep the multiply-add units busy, and fit any level.
        const VECTORS: usize = 4;
        let (start, terms) = inputs.split_at(inputs.len() % 4);
        for first in (0..BATCH / V::WIDTH).step_by(VECTORS) {
            // Adding to −0 changes nothing, not even the sign of a zero.
            let (mut re, mut im) = ([V::splat(-0.0); VECTORS], [V::splat(-0.0); VECTORS]);
            if let &[start_re, start_im] = start {
                for k in 0..VECTORS {
                    re[k] = self.reader::<V>(start_re).get(first + k);
                    im[k] = self.reader::<V>(start_im).get(first + k);
                }
            }
            for &[ar, ai, br, bi] in terms.as_chunks().0 {
                // The sign of `br` moves to both parts of `a` and to `bi`, which saves its flip.
                let flip = br.0 & 1;
                let (ar, ai) =
                    (self.reader::<V>(Id(ar.0 ^ flip)), self.reader::<V>(Id(ai.0 ^ flip)));
                let (br, bi) = (self.address(br).cast::<V>(), self.reader::<V>(Id(bi.0 ^ flip)));
                for k in 0..VECTORS {
                    let (ar, ai, bi) = (ar.get(first + k), ai.get(first + k), bi.get(first + k));
                    // SAFETY: the vector lies within the register, as `get` has just checked.
                    let br = unsafe { br.add(first + k).read() };
                    re[k] = (-ai).mul_add(bi, ar.mul_add(br, re[k]));
                    im[k] = ai.mul_add(br, ar.mul_add(bi, im[k]));
                }
            }
            for k in 0..VECTORS {
                self.writer(outputs[0]).set(first + k, re[k]);
                self.writer(outputs[1]).set(first + k, im[k]);
            }
        }
    }

    /// Philox4x32-10 (Salmon et al., 2011), with the rounds outermost so that lanes vectorise.
    #[inline(always)]
    fn philox(&self, inputs: &[Id], outputs: &[Id]) {
        let mut words = [[0; BATCH]; 6];
        for i in 0..6 {
            words[i] = self.ints(inputs[i]);
        }
        let [c0, c1, c2, c3, k0, k1] = &mut words;
        for _ in 0..10 {
            for lane in 0..BATCH {
                let p0 = 0xD251_1F53 * u64::from(c0[lane]);
                let p1 = 0xCD9E_8D57 * u64::from(c2[lane]);
                c0[lane] = (p1 >> 32) as u32 ^ c1[lane] ^ k0[lane];
                c2[lane] = (p0 >> 32) as u32 ^ c3[lane] ^ k1[lane];
                (c1[lane], c3[lane]) = (p1 as u32, p0 as u32);
                k0[lane] = k0[lane].wrapping_add(0x9E37_79B9);
                k1[lane] = k1[lane].wrapping_add(0xBB67_AE85);
            }
        }
        for i in 0..4 {
            self.set_ints(outputs[i], words[i]);
        }
    }
}

/// The step of that name, on its inputs and then its outputs.
pub struct ComplexDot<'a>(pub Registers<'a>, pub &'a [Id]);

impl Vectorised for ComplexDot<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self) {
        let (inputs, outputs) = self.1.split_at(self.1.len() - 2);
        self.0.complex_dot::<S::F64>(inputs, outputs);
    }
}

/// The step of that name, on its inputs and then its outputs.
pub struct Philox<'a>(pub Registers<'a>, pub &'a [Id]);

impl Vectorised for Philox<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self) {
        self.0.philox(&self.1[..6], &self.1[6..]);
    }
}
