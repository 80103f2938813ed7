//! Baryons against Wick's theorem, applied term by term to their interpolators.

use std::array::from_fn;

use num_complex::Complex64;

use super::{complex, plain_sums, propagator};
use crate::gauge::tests::{on_cpu, setups, whole};
use crate::lattice::Lattice;
use crate::math::gamma::GammaProduct;
use crate::math::gamma::tests::{Dense, dense, times};
use crate::measure::{Baryon, Correlators, Projection, baryons};
use crate::testing::{go_on, noise, on_lattice};

const CHANNELS: [Baryon; 9] = [
    Baryon::Delta,
    Baryon::Nucleon,
    Baryon::NucleonUp,
    Baryon::Lambda,
    Baryon::Sigma,
    Baryon::Omega,
    Baryon::XiNegative,
    Baryon::LambdaNegative,
    Baryon::DeltaNegative,
];
const POSITION: [usize; 4] = [1, 0, 3, 1];
const MOMENTA: [[i32; 3]; 2] = [[0; 3], [1, 0, -1]];

/// The orders of three things, with their signs.
const PERMUTATIONS: [([usize; 3], f64); 6] = [
    ([0, 1, 2], 1.0),
    ([1, 2, 0], 1.0),
    ([2, 0, 1], 1.0),
    ([0, 2, 1], -1.0),
    ([1, 0, 2], -1.0),
    ([2, 1, 0], -1.0),
];

/// The entries of a matrix that are not zero.
fn entries(matrix: Dense<4>) -> impl Iterator<Item = (usize, usize, Complex64)> {
    (0..16).map(move |n| (n / 4, n % 4, matrix[n / 4][n % 4])).filter(|e| e.2 != Complex64::ZERO)
}

/// The terms of ε_abc (qᵃᵀ Γ qᵇ) qᶜ with this free spin: the three fields' indices, and a factor.
fn terms(gamma: Dense<4>, spin: usize) -> Vec<([usize; 3], Complex64)> {
    let coloured = |(i, j, z): (usize, usize, Complex64)| {
        PERMUTATIONS.map(|([a, b, c], sign)| ([3 * i + a, 3 * j + b, 3 * spin + c], z * sign))
    };
    entries(gamma).flat_map(coloured).collect()
}

/// tr T⟨O Ō⟩ on a site. O is the normalised sum of interpolators with these orders of flavours and these
/// coefficients.
fn wick(
    quarks: &[Dense<12>; 3],
    orders: &[([usize; 3], f64)],
    gamma: Dense<4>,
    t: Dense<4>,
) -> Complex64 {
    let time = dense(GammaProduct::new(8));
    // The transpose of γ_t Γ† γ_t, since the conjugate has its fields in the opposite order.
    let conjugate = times(times(time, gamma.map(|row| row.map(|z| z.conj()))), time);
    let mut sum = Complex64::ZERO;
    for ((sink, of_sink), (source, of_source)) in
        orders.iter().flat_map(|sink| orders.iter().map(move |source| (sink, source)))
    {
        let keeps_flavours = |(to, _): &([usize; 3], f64)| (0..3).all(|n| sink[n] == source[to[n]]);
        for (to, sign) in PERMUTATIONS.into_iter().filter(keeps_flavours) {
            for (beta, alpha, weight) in entries(t) {
                let (fields, conjugates) = (terms(gamma, alpha), terms(conjugate, beta));
                for (rows, left) in &fields {
                    for (columns, right) in &conjugates {
                        let line = |n: usize| quarks[sink[n]][rows[n]][columns[to[n]]];
                        let factor = of_sink * of_source * sign * weight;
                        sum += factor * left * right * line(0) * line(1) * line(2);
                    }
                }
            }
        }
    }
    sum / orders.iter().map(|(_, coefficient)| coefficient * coefficient).sum::<f64>()
}

fn contract(lattice: &Lattice, quarks: [usize; 3]) -> Vec<Correlators> {
    let propagators = [0, 1, 2].map(|quark| propagator(lattice, quark));
    let projection = &mut Projection::new(lattice, POSITION, &MOMENTA).unwrap();
    baryons(quarks.map(|n| &propagators[n][..]), &CHANNELS, projection, &go_on).unwrap()
}

#[test]
fn baryons_are_the_sum_of_all_wick_contractions() {
    let size = [2, 2, 4, 2];
    let columns: Vec<_> = (0..36).map(|seed| complex(&noise(&whole(size), 24, seed))).collect();
    let gamma = |n: u8| dense(GammaProduct::new(n));
    let one_plus = |factor: Complex64, matrix: Dense<4>| -> Dense<4> {
        from_fn(|i| from_fn(|j| f64::from(i == j) + factor * matrix[i][j]))
    };
    let [parity, negative] =
        [1.0, -1.0].map(|sign| one_plus(sign.into(), gamma(8)).map(|row| row.map(|z| z / 2.0)));
    let spin_up = times(parity, one_plus(-Complex64::I, gamma(3)));
    let all_orders = PERMUTATIONS.map(|(order, _)| order);

    // The deck's quarks; the propagators of the octet's flavours, and its orders; the decuplet's.
    type Orders<'a> = &'a [[usize; 3]];
    let cases: [([usize; 3], [usize; 3], Orders, Orders); 5] = [
        ([0, 0, 0], [0, 0, 0], &[[1, 0, 0]], &[[0, 0, 0]]),
        ([0, 0, 1], [0, 1, 2], &[[1, 0, 0]], &[[0, 0, 1], [0, 1, 0], [1, 0, 0]]),
        ([0, 1, 0], [0, 1, 2], &[[1, 0, 0]], &[[0, 0, 1], [0, 1, 0], [1, 0, 0]]),
        ([0, 1, 1], [0, 1, 2], &[[0, 1, 1]], &[[0, 1, 1], [1, 0, 1], [1, 1, 0]]),
        ([0, 1, 2], [0, 1, 2], &[[2, 0, 1], [2, 1, 0]], &all_orders),
    ];
    // The propagators of the u, the d and the s of a Λ in these cases.
    let lambdas = [[0, 0, 0], [0, 0, 1], [0, 0, 1], [1, 1, 0], [0, 1, 2]];
    let lambda = [([0, 1, 2], 2.0), ([0, 2, 1], 1.0), ([1, 2, 0], -1.0)];
    for ((quarks, flavours, octet, decuplet), uds) in cases.into_iter().zip(lambdas) {
        let [octet, decuplet] = [octet, decuplet]
            .map(|orders| Vec::from_iter(orders.iter().map(|&order| (order, 1.0))));
        let found = on_cpu(size, |lattice| contract(lattice, quarks));
        for (channel, found) in CHANNELS.into_iter().zip(found) {
            let density = |site: usize| {
                let matrix =
                    |n: usize| from_fn(|i| from_fn(|j| columns[12 * n + j][12 * site + i]));
                let s = flavours.map(matrix);
                let t = match channel {
                    Baryon::NucleonUp => spin_up,
                    _ if channel.to_string().ends_with("negative") => negative,
                    _ => parity,
                };
                let delta = |k: u8| wick(&s, &decuplet, times(gamma(10), gamma(1 << k)), t);
                match channel {
                    Baryon::Delta | Baryon::Omega | Baryon::DeltaNegative => {
                        (delta(0) + delta(1) + delta(2)) / 3.0
                    }
                    Baryon::Lambda | Baryon::LambdaNegative => {
                        wick(&uds.map(matrix), &lambda, gamma(5), t)
                    }
                    _ => wick(&s, &octet, gamma(5), t),
                }
            };
            let expected = plain_sums(size, POSITION, &MOMENTA, density);
            for (found, expected) in found.concat().into_iter().zip(expected.concat()) {
                // The plain sums have up to 10⁵ terms on a site, and reach some hundreds.
                assert!(
                    (found - expected).norm() < 1e-11,
                    "{channel:?} of {quarks:?}: {found} for {expected}"
                );
            }
        }
    }
}

#[test]
fn no_split_and_no_back_end_changes_a_bit_of_a_baryon() {
    let size = [6, 2, 4, 8];
    let found = setups(size).into_iter().flat_map(|(backend, split)| {
        on_lattice(backend, size, split, |lattice| contract(lattice, [0, 0, 1]))
    });
    let found: Vec<_> = found.collect();
    assert!(found.iter().all(|other| *other == found[0]));
}
