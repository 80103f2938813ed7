//! Twisted masses and the exponentiated clover term against the plain reference.

use std::sync::Arc;

use proptest::prelude::*;

use super::plain::PlainOperator;
use super::{Form, apply, assert_close, complex};
use crate::dirac::{Action, Dirac};
use crate::gauge::Gauge;
use crate::lattice::{Lattice, Parity};
use crate::math::simd::Level;
use crate::runtime::Precision;
use crate::testing::*;

const PRECISIONS: [Precision; 3] = [Precision::Double, Precision::Single, Precision::Half];

fn action(csw: f64, mu: f64, is_exponential: bool) -> Action {
    let twist = [0.3, 0.0, 0.0, 0.1];
    Action { mass: -0.3, csw, csw_t: 0.8 * csw, mu, is_exponential, twist, ..Action::WILSON }
}

/// The results of all forms for this many `columns`, having checked them. With `is_conjugate` the operator is
/// made with the opposite twisted mass, and conjugated.
fn check(
    lattice: &Lattice,
    action: &Action,
    precision: Precision,
    is_conjugate: bool,
    columns: u64,
) -> Vec<Vec<f64>> {
    let (geometry, what) = (lattice.geometry(), &format!("{action:?} in {precision:?}"));
    let links = rough_links(geometry, 9.0, 1);
    let gauge = Arc::new(Gauge::import(lattice, &links).unwrap());
    let dirac = match is_conjugate {
        true => Dirac::new(gauge, &Action { mu: -action.mu, ..*action }).unwrap().conjugate(),
        false => Dirac::new(gauge, action).unwrap(),
    };
    let (operator, plain) =
        (dirac.rounded_whole(precision).unwrap(), PlainOperator::new(lattice, &links, action));
    let (tolerance, unit) = ([2e-13, 2e-5, 3e-3][precision as usize], 2.0 * operator.kappa);
    let is_even =
        Vec::from_iter(global_sites(geometry).iter().map(|x| x.iter().sum::<usize>() % 2 == 0));
    let on = |even: bool, psi: &[f64]| {
        Vec::from_iter(
            psi.iter().enumerate().map(|(n, x)| if is_even[n / 24] == even { *x } else { 0.0 }),
        )
    };
    let sources = Vec::from_iter((0..columns).map(|seed| noise(geometry, 24, seed)));
    let mut results = Vec::new();
    for dagger in [false, true] {
        let times = |psi: &[f64]| {
            Vec::from_iter(plain.times(psi, action.mu, dagger).iter().map(|x| unit * x))
        };
        let [full, hopped, preconditioned] = [Form::Full, Form::Dslash, Form::Preconditioned]
            .map(|form| apply(&operator, form, Parity::Even, dagger, &sources));
        for (n, source) in sources.iter().enumerate() {
            assert_close(&full[n], &times(source), tolerance, what);
            // κ B⁻¹ H ψ completes the odd part of ψ to a field whose image vanishes on the even sites.
            let completed = on(false, source)
                .into_iter()
                .zip(&hopped[n])
                .map(|(odd, even)| odd + operator.kappa * even);
            assert_close(
                &on(true, &times(&Vec::from_iter(completed))),
                &vec![0.0; source.len()],
                tolerance,
                what,
            );
        }
        results.extend([full, hopped, preconditioned].concat());
    }
    if geometry.local() == geometry.size() {
        let dot = |a: &[f64], b: &[f64]| {
            complex(a)
                .iter()
                .zip(complex(b))
                .map(|(a, b)| a.conj() * b)
                .sum::<num_complex::Complex64>()
        };
        let (last, psi) = (results.len() - 1, &sources[sources.len() - 1]);
        let (left, right) = (dot(psi, &results[last / 2]), dot(&results[last], psi));
        assert!(
            (left - right).norm() < tolerance * (psi.len() as f64).sqrt(),
            "M† of {what}: {left} for {right}"
        );
    }
    results
}

proptest! {
    #![proptest_config(seeded(36))]

    #[test]
    fn twisted_and_exponentiated_operators_agree_with_the_reference(
        csw in prop::sample::select(vec![0.0, 1.0, 1.9]),
        mu in prop::sample::select(vec![0.0, 1e-9, -0.003, 0.2, -4.0]),
        is_exponential: bool,
        is_conjugate: bool,
        precision in prop::sample::select(PRECISIONS.to_vec()),
        level in prop::sample::select(Level::available()),
        columns in 1..4u64,
    ) {
        on_lattice(Backend::Cpu(level), [4, 6, 2, 4], Split::ranks([1; 4]), |lattice| {
            check(lattice, &action(csw, mu, is_exponential), precision, is_conjugate, columns);
        });
    }
}

#[test]
fn twisted_inverses_hold_where_the_clover_term_is_not_positive() {
    on_lattice(Backend::under_test(), [4; 4], Split::ranks([1; 4]), |lattice| {
        check(lattice, &action(9.0, 0.5, false), Precision::Double, false, 1);
    });
}

#[test]
fn twisted_operators_have_the_cpus_bits_on_the_gpu() {
    let cases =
        [(1.5, Precision::Double, 1), (1.5, Precision::Half, 3), (0.0, Precision::Single, 2)];
    std::thread::scope(|scope| {
        for (csw, precision, columns) in cases {
            scope.spawn(move || {
                let split =
                    Split { forced: [false, false, false, columns > 1], ..Split::ranks([1; 4]) };
                let work = |lattice: &Lattice| {
                    check(lattice, &action(csw, 0.1, columns == 1), precision, false, columns)
                };
                let [gpu, cpu] = [Backend::Gpu, Backend::Cpu(Level::best())]
                    .map(|backend| on_lattice(backend, [8, 4, 4, 4], split, work));
                assert!(gpu == cpu, "{csw} in {precision:?}");
            });
        }
    });
}
