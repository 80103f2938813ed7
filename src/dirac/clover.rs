//! The clover term A = 1 − Σ_{μ<ν} c_μν γ_μ γ_ν F_μν, and its inverse.
//!
//! A site holds two chiral Hermitian 6 × 6 blocks with the index 3 · spin + colour. Each is packed as
//! its six diagonal entries, then the fifteen complex ones below the diagonal, column by column.

use std::array::from_fn;

use super::DiracError;
use crate::gauge::Gauge;
use crate::gauge::su3::Matrix;
use crate::lattice::{Field, Parity, Sites};
use crate::math::gamma::gamma_entry;
use crate::runtime::trace::{Complex, Int, Real, Value, repeat};
use crate::runtime::{Precision, Result};

pub const CLOVER_REALS: usize = 72;

/// An inverse with entries above this has lost most of its digits.
const LARGEST_INVERSE: f64 = 1e12;

pub(super) const PLANES: [(usize, usize); 6] = [(0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3)];

pub(super) type Packed = [Real; 36];

/// The term on each parity, with the coefficient `spatial` in the planes xy, xz and yz.
pub fn clover_term(gauge: &Gauge, spatial: f64, temporal: f64) -> Result<[Field; 2]> {
    let lattice = gauge.lattice();
    let mut terms =
        Parity::BOTH.map(|parity| Field::new(lattice, Sites::Only(parity), CLOVER_REALS));
    for (parity, term) in Parity::BOTH.into_iter().zip(&mut terms) {
        let strength = field_strength(gauge, parity)?;
        let mut kernel = lattice.kernel("clover");
        let (f, to) = (kernel.read_each(&strength), kernel.overwrite(term));
        kernel.fixed([spatial, temporal].map(f64::to_bits)).run_on(parity, |x| {
            let f: [Matrix; 6] = from_fn(|plane| {
                let coefficient = if PLANES[plane].1 == 3 { temporal } else { spatial };
                f.at(plane as u32).load::<Matrix>(x) * Real::parameter(-coefficient)
            });
            to.store(x, [0, 6].map(|first| pack(|i, j| entry(&f, first + i, first + j))));
        })?;
    }
    Ok(terms)
}

/// 1 + `ratio` (A − 1): the term for a κ that is this many times as large.
pub fn rescaled(terms: &[Field; 2], ratio: f64) -> Result<[Field; 2]> {
    let mut rescaled = terms.each_ref().map(Field::zeros_like);
    for (parity, field) in Parity::BOTH.into_iter().zip(&mut rescaled) {
        let mut kernel = terms[0].lattice().kernel("rescale_clover");
        let (from, to) = (kernel.read(&terms[parity as usize]), kernel.overwrite(field));
        kernel.fixed([ratio.to_bits()]).run_on(parity, |x| {
            let ratio = Real::parameter(ratio);
            let scaled = |block: Packed| -> Packed {
                from_fn(
                    |i| if i < 6 { (block[i] - 1.0).mul_add(ratio, 1.0) } else { block[i] * ratio },
                )
            };
            to.store(x, from.load::<[Packed; 2]>(x).map(scaled));
        })?;
    }
    Ok(rescaled)
}

/// Adds `shift` to the diagonal on the two slices next to open boundaries. On the boundaries, where
/// quarks vanish, the term becomes 1, so that it cannot be singular there.
pub fn open_boundaries(terms: &mut [Field; 2], shift: f64) -> Result<()> {
    let lattice = terms[0].lattice().clone();
    let last = lattice.geometry().size()[3] as u32 - 1;
    for (parity, term) in Parity::BOTH.into_iter().zip(terms) {
        let mut kernel = lattice.kernel("open_clover");
        let term = kernel.update(term);
        kernel.run_on(parity, |x| {
            let t = x.coordinates()[3];
            let at_depth = |depth: u32| t.equals(depth) | t.equals(Int::parameter(last - depth));
            let shift = at_depth(1).select(Real::parameter(shift), 0.0.into());
            let unit: Packed = from_fn(|i| f64::from(i < 6).into());
            let shifted =
                |block: Packed| from_fn(|i| if i < 6 { block[i] + shift } else { block[i] });
            term.store(x, at_depth(0).select([unit; 2], term.load::<[Packed; 2]>(x).map(shifted)));
        })?;
    }
    Ok(())
}

/// F_μν = (Q_μν − Q_μν†) / 8, with its trace, for each of [`PLANES`].
fn field_strength(gauge: &Gauge, parity: Parity) -> Result<[Field; 6]> {
    let mut fields = from_fn(|_| Field::new(gauge.lattice(), Sites::Only(parity), Matrix::REALS));
    let mut kernel = gauge.lattice().kernel("field_strength");
    let (u, to) = (gauge.read(&mut kernel), kernel.overwrite_each(&mut fields));
    kernel.fixed([gauge.is_open().into()]).run_on(parity, |x| {
        repeat(6, (), |plane, ()| {
            let digits = |axis: fn((usize, usize)) -> usize| {
                let table =
                    PLANES.iter().rev().fold(0, |table, &plane| 4 * table + axis(plane) as u32);
                Int::from(table) >> (plane * 2) & 3
            };
            let (mu, nu) = (digits(|plane| plane.0), digits(|plane| plane.1));
            let q = u.clover_leaves(x, mu, nu);
            to.at(plane).store(x, (q - q.dagger()) * Real::from(0.125));
        });
    })?;
    Ok(fields)
}

/// The entry of 1 + Σ γ_μ γ_ν f_μν in this row and column of spin and colour.
fn entry(f: &[Matrix; 6], row: usize, column: usize) -> Complex {
    let mut sum = (row == column).then(|| Complex::new(1.0, 0.0));
    for (&(mu, nu), f) in PLANES.iter().zip(f) {
        let (spin, term) = times_gammas((mu, nu), row / 3, f.0[row % 3][column % 3]);
        if spin == column / 3 {
            sum = Some(sum.map_or(term, |sum| sum + term));
        }
    }
    sum.expect("some plane connects any two spins of one chirality")
}

/// The column of the one entry in a row of γ_μ γ_ν, and `z` times that entry.
pub(super) fn times_gammas((mu, nu): (usize, usize), row: usize, z: Complex) -> (usize, Complex) {
    let (middle, left) = gamma_entry(mu, row);
    let (column, right) = gamma_entry(nu, middle);
    (column, (0..left + right).fold(z, |z, _| z.times_i()))
}

/// Where the real part of the entry in `row` > `column` is packed.
#[inline(always)]
pub(super) const fn packed_position(row: usize, column: usize) -> usize {
    6 + column * (11 - column) + 2 * (row - column - 1)
}

pub(super) fn pack(entry: impl Fn(usize, usize) -> Complex) -> Packed {
    let mut packed = Packed::zero();
    for row in 0..6 {
        packed[row] = entry(row, row).re;
        for column in 0..row {
            let (z, at) = (entry(row, column), packed_position(row, column));
            [packed[at], packed[at + 1]] = [z.re, z.im];
        }
    }
    packed
}

pub(super) fn unpack(packed: &Packed, row: usize, column: usize) -> Complex {
    if row == column {
        return Complex::new(packed[row], 0.0);
    }
    let at = packed_position(row.max(column), row.min(column));
    Complex::new(packed[at], if row > column { packed[at + 1] } else { -packed[at + 1] })
}

/// The inverse and the squared determinant, by Gauss–Jordan elimination. It pivots, because on a
/// rough field a block need not be positive.
fn invert(block: Packed) -> (Packed, Real) {
    let mut determinant2 = Real::from(1.0);
    let mut rows: [[Complex; 12]; 6] = from_fn(|i| {
        from_fn(
            |j| if j < 6 { unpack(&block, i, j) } else { Complex::new(f64::from(j == i + 6), 0.0) },
        )
    });
    for k in 0..6 {
        for i in k + 1..6 {
            let larger = rows[k][k].norm2().less(rows[i][k].norm2());
            [rows[k], rows[i]] = larger.select([rows[i], rows[k]], [rows[k], rows[i]]);
        }
        let pivot2 = rows[k][k].norm2();
        let inverse = rows[k][k].conj() * (1.0 / pivot2);
        determinant2 = determinant2 * pivot2;
        rows[k] = rows[k].map(|z| z * inverse);
        for i in (0..6).filter(|&i| i != k) {
            rows[i] = from_fn(|j| rows[i][j].plus_dot([(-rows[i][k], rows[k][j])]));
        }
    }
    (pack(|i, j| rows[i][6 + j]), determinant2)
}

/// Σ ln |det A| over the odd sites. Collective.
pub fn log_determinant([_, term]: &[Field; 2]) -> Result<f64> {
    let mut kernel = term.lattice().kernel("clover_determinant");
    let (from, sum) = (kernel.read(term), kernel.reductions(1));
    let totals = kernel.run_on(Parity::Odd, |x| {
        repeat(2, from.load(x), |_, [first, second]: [Packed; 2]| {
            sum.add(0, invert(first).1.ln() * 0.5);
            [second, first]
        });
    })?;
    Ok(totals.sum(0))
}

/// The inverse of a term on each parity. Collective.
pub fn clover_inverse(terms: &[Field; 2]) -> Result<[Field; 2], DiracError> {
    let mut inverses = terms.each_ref().map(Field::zeros_like);
    for (parity, inverse) in Parity::BOTH.into_iter().zip(&mut inverses) {
        let term = &terms[parity as usize];
        let mut kernel = term.lattice().kernel("clover_inverse");
        let (from, to, sizes) =
            (kernel.read(term), kernel.overwrite(inverse), kernel.reductions(1));
        let totals = kernel.fixed([]).run_on(parity, |x| {
            // Two turns invert both blocks with one copy of the code.
            let blocks = repeat(2, from.load(x), |_, [first, second]: [Packed; 2]| {
                [second, invert(first).0]
            });
            let magnitudes = blocks.reals().into_iter().map(Real::abs);
            sizes.raise(0, magnitudes.fold(Real::from(0.0), |sum, x| sum + x));
            to.store(x, blocks);
        })?;
        let size = totals.maximum(0);
        if size.is_nan() || size > LARGEST_INVERSE {
            return Err(DiracError::SingularClover { size });
        }
    }
    Ok(inverses)
}

/// A term or its inverse in another precision.
pub fn rounded(terms: &[Field; 2], precision: Precision) -> Result<[Field; 2]> {
    let lattice = terms[0].lattice();
    let field = |parity| Field::in_precision(lattice, Sites::Only(parity), CLOVER_REALS, precision);
    let mut rounded = Parity::BOTH.map(field);
    for (parity, field) in Parity::BOTH.into_iter().zip(&mut rounded) {
        let mut kernel = lattice.kernel("round_clover");
        let (from, to) = (kernel.read(&terms[parity as usize]), kernel.overwrite(field));
        kernel.fixed([]).run_on(parity, |x| to.store(x, from.load::<[Packed; 2]>(x)))?;
    }
    Ok(rounded)
}
