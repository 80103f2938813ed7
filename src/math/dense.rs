//! Small complex matrices on the host.

use nalgebra::{DMatrix, SymmetricEigen};
use num_complex::Complex64;

/// A matrix of any size, stored by columns.
pub type Dense = DMatrix<Complex64>;

/// a b, by four real products, for which the library has fast kernels.
pub fn product(a: &Dense, b: &Dense) -> Dense {
    let [(a_re, a_im), (b_re, b_im)] = [a, b].map(|m| (m.map(|z| z.re), m.map(|z| z.im)));
    let re = &a_re * &b_re - &a_im * &b_im;
    let im = &a_re * &b_im + &a_im * &b_re;
    re.zip_map(&im, Complex64::new)
}

/// The matrix with these numbers on its diagonal.
pub fn diagonal(values: &[f64]) -> Dense {
    Dense::from_fn(values.len(), values.len(), |i, j| if i == j { values[i] } else { 0.0 }.into())
}

pub fn is_finite(matrix: &Dense) -> bool {
    matrix.iter().all(|z| z.is_finite())
}

/// The eigenvalues of a finite matrix's Hermitian part in rising order, and its eigenvectors as columns.
pub fn hermitian_eigen(matrix: &Dense) -> (Vec<f64>, Dense) {
    let SymmetricEigen { eigenvalues, eigenvectors } = matrix.hermitian_part().symmetric_eigen();
    let mut order = Vec::from_iter(0..matrix.nrows());
    order.sort_by(|&i, &j| eigenvalues[i].total_cmp(&eigenvalues[j]));
    (order.iter().map(|&i| eigenvalues[i]).collect(), eigenvectors.select_columns(&order))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(40))]

        /// An eigensolver's last matrices are diagonal but for tiny elements, and have clusters.
        #[test]
        fn nearly_diagonal_matrices_are_diagonalised_to_rounding(
            levels in prop::collection::vec(0..4u8, 2..12),
            noise in prop::collection::vec(-1.0..1.0f64, 288),
            digits in 0..16,
        ) {
            let n = levels.len();
            let entry = |i: usize, j: usize| Complex64::new(noise[24 * i + j], noise[24 * i + j + 12]);
            let small = Dense::from_fn(n, n, entry).hermitian_part().unscale(10f64.powi(digits));
            let matrix = diagonal(&Vec::from_iter(levels.iter().map(|&x| f64::from(x)))) + small;
            let (values, vectors) = hermitian_eigen(&matrix);
            prop_assert!(values.is_sorted());
            prop_assert!((product(&matrix, &vectors) - &vectors * diagonal(&values)).norm() < 1e-13);
            prop_assert!((vectors.ad_mul(&vectors) - Dense::identity(n, n)).norm() < 1e-13);
        }
    }
}
