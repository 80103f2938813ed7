//! The exponential and the projections onto SU(3), on ordinary and on degenerate matrices.

use num_complex::Complex64;

use super::plain::{
    self, Plain, PlainGauge, dagger, determinant, diagonal, product, reals, scaled, ta, trace, unit,
};
use super::{assert_close, on_cpu, whole};
use crate::gauge::algebra::Algebra;
use crate::gauge::su3::Matrix;
use crate::gauge::{Gauge, Projection};
use crate::runtime::trace::Value;
use crate::testing::noise;

const SIZE: [usize; 4] = [4; 4];

/// Applies a traced function to each of up to 1024 matrices.
fn map(matrices: &[Plain], function: impl Fn(Matrix) -> Matrix + Sync) -> Vec<Plain> {
    let mut numbers = reals(matrices);
    numbers.resize(18 * 1024, 0.0);
    let numbers = on_cpu(SIZE, |lattice| {
        let mut gauge = Gauge::import(lattice, &numbers).unwrap();
        gauge.replace("map", &function).unwrap();
        gauge.export().unwrap()
    });
    PlainGauge::new(SIZE, false, &numbers).links[..matrices.len()].to_vec()
}

fn random_matrices() -> Vec<Plain> {
    PlainGauge::new(SIZE, false, &noise(&whole(SIZE), 72, 1)).links
}

/// Pairs of matrices in SU(3), of which the first are unit matrices.
fn frames() -> Vec<[Plain; 2]> {
    [&[[unit(); 2]], &PlainGauge::rough(SIZE, 5.0, false).links.as_chunks().0[..7]].concat()
}

#[track_caller]
fn assert_in_su3(w: Plain) {
    assert_close(&reals(&[product([w, dagger(w)])]), &reals(&[unit()]), 1e-14);
    assert!((determinant(w) - 1.0).norm() < 1e-14);
}

#[test]
fn the_exponential_is_right_for_equal_and_unequal_eigenvalues() {
    let (mut generators, mut exponentials) = (Vec::new(), Vec::new());
    for size in [0.0, 1e-200, 1e-9, 0.06, 0.125, 0.25, 1.0, 3.0, 8.0] {
        for angles in [[1.0, -1.0, 0.0], [0.5, 0.5, -1.0], [-0.5, 1.0, -0.5], [0.3, 0.7, -1.0]] {
            for [frame, _] in frames() {
                let rotated = |elements| product([frame, diagonal(elements), dagger(frame)]);
                generators.push(rotated(angles.map(|angle| Complex64::new(0.0, angle * size))));
                exponentials
                    .push((rotated(angles.map(|angle| Complex64::cis(angle * size))), size));
            }
        }
    }
    let found = map(&generators, |x| Algebra::part_of(x, 1.0.into()).rotate(Matrix::identity()));
    for (found, (expected, size)) in found.into_iter().zip(exponentials) {
        // The generator itself is rounded in proportion to its size.
        assert_close(&reals(&[found]), &reals(&[expected]), 2e-15 * f64::max(size, 1.0));
    }
}

#[test]
fn projections_agree_with_plain_iterations_on_random_matrices() {
    let matrices = random_matrices();
    let [max, polar] = [Projection::Max, Projection::Polar]
        .map(|projection| map(&matrices, |m| projection.of(m, Matrix::zero())));
    for ((m, max), polar) in matrices.into_iter().zip(max).zip(polar) {
        [max, polar].into_iter().for_each(assert_in_su3);
        // Rounding grows with the condition number, which stays below 1000 here.
        assert_close(&reals(&[polar]), &reals(&[plain::project(m, Projection::Polar)]), 1e-12);
        let overlap = |w| trace(product([dagger(w), m])).re;
        assert!(overlap(max) > overlap(plain::project(m, Projection::Max)) - 1e-13);
        assert_close(&reals(&[ta(product([dagger(max), m]))]), &[0.0; 18], 1e-14);
    }
}

#[test]
fn the_maximum_is_found_where_singular_values_meet_or_vanish() {
    let mut cases = Vec::new();
    for sigma in [[1.0; 3], [2.0, 1.0, 1.0], [1.0, 2.0, 2.0], [1.0, 0.0, 1.0], [1e-9, 1.0, 1e-9]] {
        for phi in [0.0, 1e-9, 1.0, -2.5, std::f64::consts::PI] {
            // The best way to share out φ among the singular values, on a grid of 1°.
            let angles = || (-180..180).map(|n| f64::from(n).to_radians());
            let overlap = |a: f64, b: f64| {
                sigma[0] * a.cos() + sigma[1] * b.cos() + sigma[2] * (phi - a - b).cos()
            };
            let best =
                angles().flat_map(|a| angles().map(move |b| overlap(a, b))).fold(0.0, f64::max);
            let core = scaled(Complex64::cis(phi / 3.0), diagonal(sigma.map(Complex64::from)));
            cases
                .extend(frames().iter().map(|&[left, right]| (product([left, core, right]), best)));
        }
    }
    let matrices: Vec<Plain> = cases.iter().map(|case| case.0).collect();
    for (w, (m, best)) in
        map(&matrices, |m| Projection::Max.of(m, Matrix::zero())).into_iter().zip(cases)
    {
        assert_in_su3(w);
        assert!(trace(product([dagger(w), m])).re > best - 1e-13);
    }
}

#[test]
fn a_matrix_of_rank_below_two_has_no_projection() {
    let matrices = [Plain::default(), diagonal([0.0, 2.0, 0.0].map(Complex64::from))];
    for projection in [Projection::Max, Projection::Polar] {
        assert_eq!(map(&matrices, |m| projection.of(m, Matrix::identity())), [unit(); 2]);
    }
}
