//! The clover term A = 1 − Σ_{μ<ν} c_μν γ_μ γ_ν F_μν, and its inverse.
//!
//! A site holds two chiral Hermitian 6 × 6 blocks with the index 3 · spin + colour. Each is packed as
//! its six diagonal entries, then the fifteen complex ones below the diagonal, column by column.

use std::array::from_fn;
use std::sync::Arc;

use super::DiracError;
use crate::gauge::Gauge;
use crate::gauge::su3::Matrix;
use crate::lattice::{Field, Lattice, Parity, Site, Sites};
use crate::math::gamma::gamma_entry;
use crate::runtime::trace::{Complex, Flag, Int, Real, Value, repeat};
use crate::runtime::{Precision, Result};

pub const CLOVER_REALS: usize = 72;

/// An inverse with entries above this has lost most of its digits.
const LARGEST_INVERSE: f64 = 1e12;

pub(super) const PLANES: [(usize, usize); 6] = [(0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3)];

pub(super) type Packed = [Real; 36];

/// A field of blocks on each parity.
pub type Term = [Arc<Field>; 2];

/// The term of which `part` makes each parity.
pub fn on_both<E>(part: impl Fn(Parity) -> Result<Field, E>) -> Result<Term, E> {
    Ok([part(Parity::Even)?.into(), part(Parity::Odd)?.into()])
}

/// `function` of each block of a field, with its site and its γ₅, by the kernel of this `name`. Only
/// these `numbers` may change what that does.
pub(super) fn map_blocks(
    (name, numbers): (&'static str, &[f64]),
    blocks: &Field,
    function: impl FnOnce(Site, Real, Packed) -> Packed,
) -> Result<Field> {
    let mut mapped = blocks.zeros_like();
    let mut kernel = blocks.lattice().kernel(name);
    let (from, to) = (kernel.read(blocks), kernel.overwrite(&mut mapped));
    kernel.fixed(numbers.iter().map(|x| x.to_bits())).run_on(parity_of(blocks), |x| {
        // Two turns do both blocks with one copy of the code.
        let turn = |n: Int, [first, second]: [Packed; 2]| {
            [second, function(x, 1.0 - n.to_real() * 2.0, first)]
        };
        to.store(x, repeat(2, from.load(x), turn));
    })?;
    Ok(mapped)
}

pub(super) fn parity_of(blocks: &Field) -> Parity {
    blocks.parity().expect("blocks are kept by parity")
}

/// Σ a b over pairs of blocks, for a sum that is Hermitian.
pub(super) fn products(pairs: &[[Packed; 2]]) -> Packed {
    pack(|i, j| {
        let terms =
            |&[a, b]: &[Packed; 2]| (0..6).map(move |k| (unpack(&a, i, k), unpack(&b, k, j)));
        Complex::dot(pairs.iter().flat_map(terms))
    })
}

/// `factor` times a block, plus `shift` times the unit matrix.
pub(super) fn affine(factor: Real, block: Packed, shift: Real) -> Packed {
    from_fn(|i| if i < 6 { block[i].mul_add(factor, shift) } else { block[i] * factor })
}

/// The term with the coefficient `spatial` in the planes xy, xz and yz.
pub fn clover_term(gauge: &Gauge, spatial: f64, temporal: f64) -> Result<Term> {
    let lattice = gauge.lattice();
    on_both(|parity| {
        let mut term = Field::new(lattice, Sites::Only(parity), CLOVER_REALS);
        let strength = field_strength(gauge, parity)?;
        let mut kernel = lattice.kernel("clover");
        let (f, to) = (kernel.read_each(&strength), kernel.overwrite(&mut term));
        kernel.fixed([spatial, temporal].map(f64::to_bits)).run_on(parity, |x| {
            let f: [Matrix; 6] = from_fn(|plane| {
                let coefficient = if PLANES[plane].1 == 3 { temporal } else { spatial };
                f.at(plane as u32).load::<Matrix>(x) * Real::parameter(-coefficient)
            });
            to.store(x, [0, 6].map(|first| pack(|i, j| entry(&f, first + i, first + j))));
        })?;
        Ok(term)
    })
}

/// 1 + `ratio` (A − 1): the term once the mass has made κ this many times as large.
pub fn rescaled(term: &Term, ratio: f64) -> Result<Term> {
    on_both(|parity| {
        let mut rescaled = term[parity as usize].zeros_like();
        let mut kernel = term[0].lattice().kernel("rescale_clover");
        let (from, to) = (kernel.read(&term[parity as usize]), kernel.overwrite(&mut rescaled));
        kernel.fixed([ratio.to_bits()]).run_on(parity, |x| {
            let ratio = Real::parameter(ratio);
            let scaled = |block: Packed| -> Packed {
                from_fn(
                    |i| if i < 6 { (block[i] - 1.0).mul_add(ratio, 1.0) } else { block[i] * ratio },
                )
            };
            to.store(x, from.load::<[Packed; 2]>(x).map(scaled));
        })?;
        Ok(rescaled)
    })
}

/// Whether x lies this many slices from an open boundary.
pub(super) fn is_at_depth(depth: u32, x: Site, lattice: &Lattice) -> Flag {
    let (t, last) = (x.coordinates()[3], lattice.geometry().size()[3] as u32 - 1);
    t.equals(depth) | t.equals(Int::parameter(last - depth))
}

/// Makes the term `factor` A + `shift` on the two slices next to open boundaries. On the boundaries, where
/// quarks vanish, it becomes 1, so that it cannot be singular there.
pub fn open_boundaries(term: &mut Term, factor: f64, shift: f64) -> Result<()> {
    let lattice = term[0].lattice().clone();
    for (parity, blocks) in Parity::BOTH.into_iter().zip(term) {
        let mut kernel = lattice.kernel("open_clover");
        let blocks = kernel.update(Arc::get_mut(blocks).expect("the term is new"));
        kernel.run_on(parity, |x| {
            let [factor, shift] = is_at_depth(1, x, &lattice)
                .select([factor, shift].map(Real::parameter), [1.0, 0.0].map(Real::from));
            let unit: Packed = from_fn(|i| f64::from(i < 6).into());
            let changed = blocks.load::<[Packed; 2]>(x).map(|block| affine(factor, block, shift));
            blocks.store(x, is_at_depth(0, x, &lattice).select([unit; 2], changed));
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

/// The inverse and the determinant, by Gauss–Jordan elimination. It pivots, because on a rough field
/// a block need not be positive.
pub(super) fn invert(entry: impl Fn(usize, usize) -> Complex) -> ([[Complex; 6]; 6], Complex) {
    let mut determinant = Complex::new(1.0, 0.0);
    let mut rows: [[Complex; 12]; 6] = from_fn(|i| {
        from_fn(|j| if j < 6 { entry(i, j) } else { Complex::new(f64::from(j == i + 6), 0.0) })
    });
    for k in 0..6 {
        for i in k + 1..6 {
            let larger = rows[k][k].norm2().less(rows[i][k].norm2());
            [rows[k], rows[i]] = larger.select([rows[i], rows[k]], [rows[k], rows[i]]);
            determinant = larger.select(-determinant, determinant);
        }
        let inverse = rows[k][k].conj() * (1.0 / rows[k][k].norm2());
        determinant = determinant * rows[k][k];
        rows[k] = rows[k].map(|z| z * inverse);
        for i in (0..6).filter(|&i| i != k) {
            rows[i] = from_fn(|j| rows[i][j].plus_dot([(-rows[i][k], rows[k][j])]));
        }
    }
    (rows.map(|row| from_fn(|j| row[6 + j])), determinant)
}

/// Σ ln |det| over the blocks of a field, and how many of the determinants are negative. Collective.
pub fn log_determinant(blocks: &Field) -> Result<(f64, usize)> {
    let mut kernel = blocks.lattice().kernel("clover_determinant");
    let (from, sums) = (kernel.read(blocks), kernel.reductions(2));
    let totals = kernel.run_on(parity_of(blocks), |x| {
        repeat(2, from.load(x), |_, [first, second]: [Packed; 2]| {
            let (_, determinant) = invert(|i, j| unpack(&first, i, j));
            sums.add(0, determinant.norm2().ln() * 0.5);
            sums.add(1, Int::from(determinant.re.less(0.0)).to_real());
            [second, first]
        });
    })?;
    Ok((totals.sum(0), totals.sum(1) as usize))
}

/// The inverse of each block of a field. Collective.
pub fn inverse(blocks: &Field) -> Result<Field, DiracError> {
    let mut inverse = blocks.zeros_like();
    let mut kernel = blocks.lattice().kernel("clover_inverse");
    let (from, to, sizes) =
        (kernel.read(blocks), kernel.overwrite(&mut inverse), kernel.reductions(1));
    let totals = kernel.fixed([]).run_on(parity_of(blocks), |x| {
        let blocks = repeat(2, from.load(x), |_, [first, second]: [Packed; 2]| {
            let (inverse, _) = invert(|i, j| unpack(&first, i, j));
            [second, pack(|i, j| inverse[i][j])]
        });
        let magnitudes = blocks.reals().into_iter().map(Real::abs);
        sizes.raise(0, magnitudes.fold(Real::from(0.0), |sum, x| sum + x));
        to.store(x, blocks);
    })?;
    let size = totals.maximum(0);
    if size.is_nan() || size > LARGEST_INVERSE {
        return Err(DiracError::SingularClover { size });
    }
    Ok(inverse)
}

/// A term or its inverse in another precision.
pub fn rounded(term: &Term, precision: Precision) -> Result<Term> {
    on_both(|parity| {
        let mut rounded = term[parity as usize].zeros_in(precision);
        let mut kernel = term[0].lattice().kernel("round_clover");
        let (from, to) = (kernel.read(&term[parity as usize]), kernel.overwrite(&mut rounded));
        kernel.fixed([]).run_on(parity, |x| to.store(x, from.load::<[Packed; 2]>(x)))?;
        Ok(rounded)
    })
}
