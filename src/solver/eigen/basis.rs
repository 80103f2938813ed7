//! Orthonormal columns, and an operator within their span. Everything here is collective.

use super::Hermitian;
use crate::lattice::{Block, Domain};
use crate::math::dense::{Dense, diagonal, hermitian_eigen, is_finite, product};
use crate::runtime::{MAX_COLUMNS, Precision};
use crate::solver::SolveError;

/// Added to the diagonal of the products of normalised columns, so that rounding cannot make that matrix
/// indefinite.
const SHIFT: f64 = 1e-12;

/// Columns whose products miss those of an orthonormal set by less than this need only one more pass.
const NEARLY_ORTHONORMAL: f64 = 0.5;

/// A pass raises the smallest singular value by a factor 10⁶.
const MOST_PASSES: usize = 8;

/// Makes the columns orthonormal, and orthogonal to a `basis` that is so, by shifted Cholesky QR (Fukaya
/// and others, 2020). Where they are dependent, their rounding errors take their place.
pub fn orthonormalise(
    columns: &mut Block,
    basis: Option<&Block>,
    domain: Domain,
) -> Result<(), SolveError> {
    let lattice = columns.lattice().clone();
    let count = columns.len();
    for _ in 0..MOST_PASSES {
        let own = columns.gram(columns, domain)?;
        let overlaps = match basis {
            Some(basis) => basis.gram(columns, domain)?,
            None => vec![Dense::zeros(0, count); own.len()],
        };
        let miss = |d: usize| (&own[d] - Dense::identity(count, count)).norm() + overlaps[d].norm();
        let is_last = (0..own.len()).all(|d| miss(d) < NEARLY_ORTHONORMAL);
        let shift = if is_last { 0.0 } else { SHIFT };
        let factors = domain.each(&lattice, |d| factors(&own[d], &overlaps[d], shift));
        if !factors.iter().all(is_finite) {
            break;
        }
        columns.mix(basis, &factors, domain)?;
        if is_last {
            return Ok(());
        }
    }
    Err(SolveError::NotFiniteOperator)
}

/// The C for which (V W) C is orthonormal, given W†W and V†W. It is NaN if there is none.
fn factors(own: &Dense, overlaps: &Dense, shift: f64) -> Dense {
    let (others, count) = overlaps.shape();
    let units =
        diagonal(&Vec::from_iter(own.diagonal().iter().map(|square| 1.0 / square.re.sqrt())));
    let remainder = own - product(&overlaps.adjoint(), overlaps);
    let normalised = product(&units, &product(&remainder, &units)) + diagonal(&vec![shift; count]);
    let inverse =
        normalised.cholesky().and_then(|cholesky| cholesky.l().solve_lower_triangular(&units));
    let Some(inverse) = inverse.map(|inverse| inverse.adjoint()) else {
        return Dense::from_element(others + count, count, f64::NAN.into());
    };
    let mut factors = (-product(overlaps, &inverse)).resize_vertically(others + count, 0.0.into());
    factors.rows_mut(others, count).copy_from(&inverse);
    factors
}

/// V† A W on each domain, where W are the columns of V from `first` on.
pub fn projection(
    a: &dyn Hermitian,
    basis: &mut Block,
    first: usize,
) -> Result<Vec<Dense>, SolveError> {
    let size = basis.len();
    let domain = a.domain();
    let mut matrices = vec![Dense::zeros(size, size - first); domain.count(basis.lattice())];
    for columns in Vec::from_iter(first..size).chunks(MAX_COLUMNS) {
        let products = a.times(&mut basis.copied(columns, Precision::Double)?)?;
        for (matrix, part) in matrices.iter_mut().zip(basis.gram(&products, domain)?) {
            matrix.columns_mut(columns[0] - first, columns.len()).copy_from(&part);
        }
    }
    matrices.iter().all(is_finite).then_some(matrices).ok_or(SolveError::NotFiniteOperator)
}

/// Replaces a basis by its lowest Ritz vectors, at most `kept`, given the `projected` operator on each
/// domain. Returns their values.
pub fn rayleigh_ritz(
    basis: &mut Block,
    projected: &(dyn Fn(usize) -> Dense + Sync),
    kept: usize,
    domain: Domain,
) -> Result<Vec<Vec<f64>>, SolveError> {
    let size = basis.len();
    let kept = kept.min(basis.len());
    // The values travel between the ranks as a last row of the vectors.
    let diagonalise = |d| {
        let (values, vectors) = hermitian_eigen(&projected(d));
        let entry = |i: usize, j: usize| if i < size { vectors[(i, j)] } else { values[j].into() };
        Dense::from_fn(size + 1, kept, entry)
    };
    let found = domain.each(basis.lattice(), diagonalise);
    let rotations = Vec::from_iter(found.iter().map(|matrix| matrix.rows(0, size).into_owned()));
    basis.rotate(&rotations, domain)?;
    Ok(found.iter().map(|matrix| matrix.row(size).iter().map(|z| z.re).collect()).collect())
}
