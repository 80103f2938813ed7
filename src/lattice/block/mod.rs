//! Many fields as the columns of one tall matrix, and its products with others.
//!
//! The columns may stand for one vector each, or for a vector on each time slice. Small matrices then
//! come one for each [`Domain`]. All results have the same bits on any ranks.

mod gram;
mod mixing;
mod norms;
#[cfg(test)]
mod tests;

use std::ops::Range;

use num_complex::Complex64;
use rayon::prelude::*;

use super::{Field, Lattice};
use crate::math::dense::Dense;
use crate::runtime::fused::{Fused, convert};
use crate::runtime::{MAX_COLUMNS, Precision, Result};

/// What a vector lives on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    Lattice,
    /// Each time slice has vectors of its own.
    Slice,
}

impl Domain {
    /// How many of them a lattice has.
    pub fn count(self, lattice: &Lattice) -> usize {
        if self == Self::Slice { lattice.geometry().size()[3] } else { 1 }
    }

    /// The domains on which this rank has sites.
    fn own(self, lattice: &Lattice) -> Range<usize> {
        let first = lattice.geometry().origin()[3];
        let slices = lattice.geometry().local()[3];
        if self == Self::Slice { first..first + slices } else { 0..1 }
    }

    /// The matrix that `make` gives for each. The ranks and their threads share the work. Collective.
    pub fn each(self, lattice: &Lattice, make: impl Fn(usize) -> Dense + Sync) -> Vec<Dense> {
        let comm = lattice.comm();
        let count = self.count(lattice);
        let numbers = Vec::from_iter((comm.rank()..count).step_by(comm.size()));
        let own: Vec<Dense> =
            lattice.device().install(|| numbers.par_iter().map(|&n| make(n)).collect());
        if comm.size() == 1 {
            return own;
        }
        let mut bytes = Vec::new();
        for matrix in own {
            let shape = [matrix.nrows() as f64, matrix.ncols() as f64];
            let reals = shape.into_iter().chain(matrix.iter().flat_map(|z| [z.re, z.im]));
            bytes.extend(reals.flat_map(f64::to_ne_bytes));
        }
        let all = comm.all_gather(&bytes);
        let mut ranks: Vec<_> = all.iter().map(|bytes| bytes.as_chunks().0.iter()).collect();
        let matrix = |n: usize| {
            let reals = &mut ranks[n % comm.size()];
            let mut next =
                || f64::from_ne_bytes(*reals.next().expect("a rank sends whole matrices"));
            let (rows, columns) = (next() as usize, next() as usize);
            let numbers = (0..rows * columns).map(|_| Complex64::new(next(), next()));
            Dense::from_iterator(rows, columns, numbers)
        };
        (0..count).map(matrix).collect()
    }
}

/// Columns of complex fields. A column may have several parts, such as its even and its odd sites, and
/// the fields are kept as `[part][column]`.
pub struct Block(pub Vec<Vec<Field>>);

impl Block {
    /// The most fields that one kernel reads.
    pub const OPERANDS: usize = 2 * gram::PANEL;

    /// From columns of `N` parts.
    pub fn of<const N: usize>(columns: impl IntoIterator<Item = [Field; N]>) -> Self {
        let mut parts = Vec::from_iter((0..N).map(|_| Vec::new()));
        for column in columns {
            parts.iter_mut().zip(column).for_each(|(part, field)| part.push(field));
        }
        Self(parts)
    }

    /// The inverse of [`Block::of`].
    pub fn into_columns<const N: usize>(self) -> Vec<[Field; N]> {
        let count = self.len();
        let mut parts = Vec::from_iter(self.0.into_iter().map(Vec::into_iter));
        let column =
            |_| std::array::from_fn(|part| parts[part].next().expect("all have the column"));
        (0..count).map(column).collect()
    }

    /// The scratch memory of the products and rotations of this many `columns` in a rank's box with these
    /// extents. A column has `parts` fields of this many `reals`.
    pub fn scratch_bytes(
        columns: usize,
        [parts, reals]: [usize; 2],
        domain: Domain,
        local: [usize; 4],
        on_gpu: bool,
    ) -> usize {
        let sites = local.iter().product();
        let domains = if domain == Domain::Slice { local[3] } else { 1 };
        let of_gram = gram::scratch_bytes(columns, sites, domains, on_gpu);
        of_gram.max(mixing::scratch_bytes(columns, sites / parts, reals))
    }

    pub fn len(&self) -> usize {
        self.0[0].len()
    }

    pub fn lattice(&self) -> &Lattice {
        self.0[0][0].lattice()
    }

    pub fn precision(&self) -> Precision {
        self.0[0][0].precision()
    }

    /// `count` zero columns like these, in this precision.
    pub fn zeros(&self, count: usize, precision: Precision) -> Self {
        let part = |part: &Vec<Field>| (0..count).map(|_| part[0].zeros_in(precision)).collect();
        Self(self.0.iter().map(part).collect())
    }

    /// A copy of these columns, in this precision.
    pub fn copied(&self, columns: &[usize], precision: Precision) -> Result<Self> {
        let part =
            |part: &Vec<Field>| columns.iter().map(|&n| part[n].converted(precision)).collect();
        self.0.iter().map(part).collect::<Result<_>>().map(Self)
    }

    /// The same in another precision, made a few columns at a time.
    pub fn into_precision(mut self, precision: Precision) -> Result<Self> {
        if self.precision() != precision {
            for fields in self.0.iter_mut().flat_map(|part| part.chunks_mut(MAX_COLUMNS)) {
                let mut copies =
                    Vec::from_iter(fields.iter().map(|field| field.zeros_in(precision)));
                convert(&mut copies, fields)?;
                fields.swap_with_slice(&mut copies);
            }
        }
        Ok(self)
    }

    pub fn append(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(part, more)| part.extend(more));
    }

    pub fn truncate(&mut self, count: usize) {
        self.0.iter_mut().for_each(|part| part.truncate(count));
    }

    /// Takes out up to `count` of the first columns.
    pub fn take_front(&mut self, count: usize) -> Self {
        let count = count.min(self.len());
        Self(self.0.iter_mut().map(|part| part.drain(..count).collect()).collect())
    }

    /// Adds a multiple of each of the up to twelve columns of `other` to the same of these.
    pub fn add_multiples(&mut self, factor: impl Fn(usize) -> f64, other: &Self) -> Result<()> {
        for (part, other) in self.0.iter_mut().zip(&other.0) {
            let mut pass = Fused::new(part.len());
            let (x, y) = (pass.read(other), pass.update(part));
            pass.real_axpy(y, &factor, x, y);
            pass.run()?;
        }
        Ok(())
    }
}
