//! A real matrix for each chirality times the layers of each site, with an axpy fused in.
//!
//! The matrices are dense, so one kernel serves B, its inverse, sources and sinks, for any coefficients. A row
//! adds its terms in the order of the layers.

use std::ops::Range;

use super::action::Chiral;
use crate::dirac::SPINOR_REALS;
use crate::lattice::stencil::{
    Operands, Product, Shape, Tiling, TunedKernel, Typed, dispatch, push_columns,
};
use crate::lattice::{Field, Lattice};
use crate::math::largest_divisor;
use crate::math::simd::{Element, Lanes, prefetch_bytes, unroll};
use crate::runtime::cuda::{Gpu, Kept};
use crate::runtime::driver::Address;
use crate::runtime::fused::Epilogue;
use crate::runtime::precision::Block;
use crate::runtime::{Buffer, MAX_COLUMNS, Precision, Result};

const MIXING: &str = include_str!("../../kernels/mixing.cu");

/// Such matrices on a device, for fields in one precision.
pub struct Mixing {
    lattice: Lattice,
    precision: Precision,
    /// The layers of the result, and of what is multiplied.
    rows: usize,
    inputs: usize,
    /// `[row][input][chirality]` in the precision of the arithmetic, for an even number of rows.
    numbers: Buffer,
}

/// An application with its fields open on the device. Its lists have the address of every layer.
struct Launch<'a> {
    mixing: &'a Mixing,
    numbers: Address,
    out: Vec<Address>,
    input: Vec<Address>,
    /// Empty without an added part.
    added: Vec<Address>,
    /// Of the product, and of the added part.
    factors: [f64; 2],
}

impl Mixing {
    pub fn new(lattice: &Lattice, matrices: &Chiral, precision: Precision) -> Result<Self> {
        let (rows, inputs) = matrices[0].shape();
        let entry =
            |n: usize| matrices[n % 2].get((n / 2 / inputs, n / 2 % inputs)).map_or(0.0, |&x| x);
        let numbers = (0..2 * rows.next_multiple_of(2) * inputs).map(entry);
        let numbers = match precision {
            Precision::Double => Buffer::with(lattice.device(), &Vec::from_iter(numbers)),
            _ => Buffer::with(lattice.device(), &Vec::from_iter(numbers.map(|x| x as f32))),
        }?;
        Ok(Self { lattice: lattice.clone(), precision, rows, inputs, numbers })
    }

    /// The matrices times one field.
    pub fn times(&self, psi: &Field) -> Result<Field> {
        let mut out = [psi.zeros_like().with_layers(self.rows)];
        self.make(Product::Fields(&mut out), (1.0, std::slice::from_ref(psi)), None)?;
        let [out] = out;
        Ok(out)
    }

    /// Makes a factor times the matrices times up to twelve fields, plus a multiple of others.
    pub fn make(
        &self,
        mut product: Product,
        (factor, psi): (f64, &[Field]),
        added: Option<(f64, &[Field])>,
    ) -> Result<()> {
        let fit = |fields: &[Field], layers| {
            let kind = (psi[0].parity(), SPINOR_REALS, layers, self.precision.into());
            let fits = |x: &Field| (x.parity(), x.components(), x.layers(), x.encoding()) == kind;
            fields.len() == psi.len()
                && fields.iter().all(|x| x.lattice().is(&self.lattice) && fits(x))
        };
        assert!(
            psi.len() <= MAX_COLUMNS
                && psi[0].parity().is_some()
                && fit(psi, self.inputs)
                && fit(product.fields(), self.rows)
                && added.is_none_or(|(_, fields)| fit(fields, self.rows)),
            "the fields do not fit the matrices"
        );
        let (added_factor, added) = added.unwrap_or_default();
        product.make(&mut |out, epilogue| {
            let mut operands = Operands::new(&self.lattice);
            let launch = &Launch {
                mixing: self,
                numbers: operands.buffer(&self.numbers)?,
                out,
                input: operands.columns(psi)?,
                added: operands.columns(added)?,
                factors: [factor, added_factor],
            };
            let device = self.lattice.device();
            if let Some(gpu) = device.cuda() {
                // SAFETY: the fields fit the matrices, and are open.
                return unsafe { launch.on_gpu(gpu, epilogue) };
            }
            let lanes = device.level().bytes() / self.precision.at_least_single().bytes();
            let (groups, grain) =
                (self.lattice.half_volume().div_ceil(lanes), 128 / launch.out.len());
            device.workers().split(groups, grain, &|groups| {
                dispatch(&self.lattice, self.precision, Part { launch, groups });
            });
            Ok(())
        })
    }
}

impl Launch<'_> {
    /// # Safety
    /// The fields fit the matrices, and are open.
    unsafe fn on_gpu(&self, gpu: &Gpu, epilogue: Option<Epilogue>) -> Result<()> {
        let &Mixing { ref lattice, precision, rows, inputs, .. } = self.mixing;
        // A thread takes some rows, so that it decodes each layer once for all of them. A block has all
        // rows of its sites, as far as it has room, and finds their layers in the first-level cache.
        let most = if precision == Precision::Double { 3 } else { 4 };
        let columns = largest_divisor(rows, most);
        let column_threads = largest_divisor(rows / columns, 8);
        let shape =
            Shape { columns, ..Shape::runs(32 * (4 / column_threads).max(1), column_threads) };
        let kept = Kept::of(self.out.len() * lattice.half_volume());
        let tiling = Tiling::new(lattice, precision, rows, kept);
        let adds = !self.added.is_empty();

        let epilogue = epilogue.as_ref();
        let added = epilogue.and_then(|pass| pass.slot_of(&self.added, rows));
        let source = &|shape, pass: &str| {
            let constants =
                format!("constexpr unsigned INPUTS = {inputs};\nconstexpr bool ADDS = {adds};");
            format!("{}{pass}{constants}\n{MIXING}", tiling.source(shape))
        };
        let variant = (tiling, inputs, adds);
        let shapes = &[shape];
        let kernel = TunedKernel {
            name: "mixing",
            variant,
            tuned_as: variant,
            shapes,
            source,
            epilogue,
            added,
        };
        let mut arguments = Vec::with_capacity(64);
        for (fields, layers) in [(&self.out, rows), (&self.input, inputs), (&self.added, rows)] {
            push_columns(&mut arguments, fields, layers);
        }
        arguments.extend([self.numbers as u64, self.out.len() as u64]);
        arguments.extend(self.factors.map(|x| precision.cuda_word(x)));
        // SAFETY: these are the `Arguments` of `mixing.cu`, and the caller vouches for the fields.
        unsafe {
            kernel.launch(gpu, lattice.stream(), lattice.half_volume(), self.out.len(), arguments)
        }
    }
}

/// One thread's share of the registers of sites on a CPU.
struct Part<'a> {
    launch: &'a Launch<'a>,
    groups: Range<usize>,
}

type Spinors<T> = Block<T, SPINOR_REALS>;

impl Typed for Part<'_> {
    #[inline(always)]
    fn run<V: Lanes, T: Element>(self) {
        let Launch { mixing, out, input, added, .. } = self.launch;
        let Mixing { rows, inputs, precision, .. } = **mixing;
        let (zero, bytes) = (V::splat(0.0), V::WIDTH * precision.site_bytes(SPINOR_REALS));
        let [factor, added_factor] =
            [V::splat(self.launch.factors[0]), V::splat(self.launch.factors[1])];
        // The layers lie a power of two apart, and would not stay in the cache together.
        let (mut psi, mut other) = (vec![[zero; SPINOR_REALS]; inputs], [zero; SPINOR_REALS]);
        for field in 0..out.len() / rows {
            let input = &input[field * inputs..][..inputs];
            for group in self.groups.clone() {
                // SAFETY: `make` has matched the open fields to the matrices, and groups lie within them.
                unsafe {
                    for (psi, &layer) in psi.iter_mut().zip(input) {
                        Spinors::<T>::new(layer, V::WIDTH, group, 0).load(psi);
                    }
                    for first in (0..rows).step_by(2) {
                        for layer in input.iter().skip(first).take(2) {
                            prefetch_bytes(layer + (group + 1) * bytes, bytes);
                        }
                        let numbers =
                            (self.launch.numbers as *const V::Scalar).add(2 * first * inputs);
                        let mut pair = two_rows(numbers, &psi);
                        for (column, sum) in
                            (field * rows + first..(field + 1) * rows).zip(&mut pair)
                        {
                            if let Some(&added) = added.get(column) {
                                Spinors::<T>::new(added, V::WIDTH, group, 0).load(&mut other);
                                prefetch_bytes(added + (group + 1) * bytes, bytes);
                            }
                            for i in 0..SPINOR_REALS {
                                sum[i] = factor.mul_add(sum[i], added_factor * other[i]);
                            }
                            Spinors::<T>::new(out[column], V::WIDTH, group, 0).store(sum, false);
                        }
                    }
                }
            }
        }
    }
}

/// Two rows times the layers `psi`, a spin at a time, so that twelve sums are under way.
///
/// # Safety
/// The `numbers` are valid for both rows.
#[inline(always)]
unsafe fn two_rows<V: Lanes>(
    numbers: *const V::Scalar,
    psi: &[[V; SPINOR_REALS]],
) -> [[V; SPINOR_REALS]; 2] {
    let mut rows = [[V::splat(0.0); SPINOR_REALS]; 2];
    for spin in 0..4 {
        let mut sums = [[V::splat(0.0); 6]; 2];
        for (layer, spinor) in psi.iter().enumerate() {
            let at = numbers.wrapping_add(2 * layer + spin / 2);
            // SAFETY: the caller vouches for the numbers.
            let [a, b] =
                unsafe { [V::splat(at.read().to()), V::splat(at.add(2 * psi.len()).read().to())] };
            unroll!(i in [0, 1, 2, 3, 4, 5] {
                sums[0][i] = a.mul_add(spinor[6 * spin + i], sums[0][i]);
                sums[1][i] = b.mul_add(spinor[6 * spin + i], sums[1][i]);
            });
        }
        unroll!(i in [0, 1, 2, 3, 4, 5] { [rows[0][6 * spin + i], rows[1][6 * spin + i]] = [sums[0][i], sums[1][i]] });
    }
    rows
}
