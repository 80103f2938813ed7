//! A product on SIMD registers, whose lanes run over the rows of the matrices.

use std::ops::Range;

use num_complex::Complex32;

use super::{Dimensions, Launch, Packing};
use crate::math::simd::{Lanes, Simd, Vectorised, each, prefetch, unroll};
use crate::solver::multigrid::panel::TILE;
use crate::solver::multigrid::panel::lanes::Interleaved;

/// Stores one group of rows, column by column.
///
/// # Safety
/// The buffers are open and fit the shape, and no other thread has this group.
pub(super) unsafe fn pack(packing: &Packing, shape: Dimensions, group: usize) {
    let Dimensions { rows, depth, terms, tiles } = shape;
    let height = tiles * TILE;
    let width = packing.terms * depth;
    let top = group % shape.groups() * height;
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        let from = (packing.from as *const Complex32).add(group / shape.groups() * rows * width);
        let start = (group * terms + packing.first_term) * depth * height;
        let to = (packing.matrices as *mut Complex32).add(start);
        for k in 0..width {
            for i in 0..height {
                *to.add(k * height + i) = match packing.adjoint {
                    0 => *from.add(k * rows + top + i),
                    _ => (*from.add((top + i) * width + k)).conj(),
                };
            }
        }
    }
}

/// One thread's groups of rows.
pub(super) struct Part<'a> {
    pub launch: &'a Launch,
    pub shape: Dimensions,
    pub groups: Range<usize>,
}

impl Vectorised for Part<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self) {
        // A tile of sums, with a column of the matrix and a number of the input, fills the registers.
        // SAFETY: `multiply` made the launch.
        unsafe {
            match (self.shape.tiles, S::F32::REGISTERS) {
                (3, 32) => self.sweep::<S::F32, 3, 4>(),
                (2, 32) => self.sweep::<S::F32, 2, 6>(),
                (3, _) => self.sweep::<S::F32, 3, 2>(),
                (2, _) => self.sweep::<S::F32, 2, 3>(),
                _ => self.sweep::<S::F32, 1, 6>(),
            }
        }
    }
}

impl Part<'_> {
    /// Takes `R` registers of rows and `C` columns at a time.
    #[inline(always)]
    unsafe fn sweep<V: Lanes<Scalar = f32>, const R: usize, const C: usize>(self) {
        let Dimensions { rows, depth, terms, .. } = self.shape;
        let columns = self.launch.columns;
        let height = R * TILE;
        let complex = Interleaved::<V>::new();
        let factor = V::splat(self.launch.factor.into());
        let added_factor = V::splat(self.launch.added_factor.into());
        for group in self.groups.clone() {
            let (item, top) = (group / (rows / height), group % (rows / height) * height);
            for first in (0..columns).step_by(C) {
                for row in (0..height).step_by(R * V::WIDTH / 2) {
                    // SAFETY: the caller vouches for the launch.
                    unsafe {
                        let matrix = (self.launch.matrices as *const f32)
                            .add(2 * (group * terms * depth * height + row));
                        let sums = self.tile::<V, R, C>(item, matrix, first);
                        let at = 2 * ((item * columns + first) * rows + top + row);
                        each!(COLUMN in [0, 1, 2, 3, 4, 5] {
                            if const { COLUMN < C } && first + COLUMN < columns {
                                for r in 0..R {
                                    let [re, im] = sums[COLUMN][r];
                                    let sum = factor * (re + complex.times_i(im));
                                    self.store(at + 2 * COLUMN * rows + r * V::WIDTH, sum, added_factor);
                                }
                            }
                        });
                    }
                }
            }
        }
    }

    /// Sets the register of the result at the real `at` to `sum`, plus the multiple of what is added.
    #[inline(always)]
    unsafe fn store<V: Lanes<Scalar = f32>>(&self, at: usize, mut sum: V, added_factor: V) {
        // SAFETY: the caller vouches for the launch and the place.
        unsafe {
            if self.launch.added != 0 {
                let added = V::load((self.launch.added as *const f32).add(at));
                sum = added_factor.mul_add(added, sum);
            }
            sum.store((self.launch.out as *mut f32).add(at));
        }
    }

    /// The rows at `matrix` times the real and the imaginary parts of the columns from `first` on.
    /// The last column stands in for those beyond it.
    #[inline(always)]
    unsafe fn tile<V: Lanes<Scalar = f32>, const R: usize, const C: usize>(
        &self,
        item: usize,
        matrix: *const f32,
        first: usize,
    ) -> [[[V; 2]; R]; C] {
        let Dimensions { depth, terms, .. } = self.shape;
        let &Launch { columns, own, .. } = self.launch;
        let mut sums = [[[V::splat(0.0); 2]; R]; C];
        // Each pass over a group fetches its share of the next.
        let ahead = 2 * TILE * (terms * depth * R + first / C % R);
        // SAFETY: the caller vouches for the launch.
        unsafe {
            for term in self.launch.first_term..self.launch.end_term {
                let source = match self.launch.sources {
                    0 => item / terms * terms + term,
                    table => *(table as *const u32).add(item * terms + term) as usize,
                };
                let (panel, source) = if source < own {
                    (self.launch.input, source)
                } else {
                    (self.launch.halo, source - own)
                };
                let mut input = [panel as *const f32; C];
                for c in 0..C {
                    input[c] =
                        input[c].add(2 * depth * (source * columns + (first + c).min(columns - 1)));
                }
                for k in 0..depth {
                    let at = matrix.add(2 * (term * depth + k) * R * TILE);
                    let mut a = [V::splat(0.0); R];
                    prefetch(at.wrapping_add(ahead).cast());
                    for r in 0..R {
                        a[r] = V::load(at.add(r * V::WIDTH));
                    }
                    // With indices that are constants, the sums stay in registers.
                    each!(COLUMN in [0, 1, 2, 3, 4, 5] {
                        if const { COLUMN < C } {
                            unroll!(part in [0, 1] {
                                let b = V::splat((*input[COLUMN].add(2 * k + part)).into());
                                each!(ROW in [0, 1, 2] {
                                    if const { ROW < R } {
                                        sums[COLUMN][ROW][part] = a[ROW].mul_add(b, sums[COLUMN][ROW][part]);
                                    }
                                });
                            });
                        }
                    });
                }
            }
        }
        sums
    }
}
