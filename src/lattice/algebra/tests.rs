//! Fused passes against plain arithmetic.

use super::*;
use crate::lattice::{Lattice, Parity};
use crate::runtime::fused::{Row, Scalars};
use crate::testing::{Split, global_sites, noise, on_lattices};

const PRECISIONS: [(Precision, f64); 3] =
    [(Precision::Double, 1e-15), (Precision::Single, 3e-7), (Precision::Half, 1e-4)];

/// A field of noise, and its numbers in natural order, which are zero on the sites that it lacks.
fn sample(lattice: &Lattice, sites: Sites, reals: usize, seed: u64) -> (Field, Vec<f64>) {
    let mut numbers = noise(lattice.geometry(), reals, seed);
    let mut field = Field::new(lattice, sites, reals);
    field.import(|site, to| to.copy_from_slice(&numbers[site * reals..][..reals])).unwrap();
    for (x, site) in global_sites(lattice.geometry()).iter().zip(numbers.chunks_mut(reals)) {
        if field.parity() == Some(Parity::BOTH[x.iter().sum::<usize>() % 2].other()) {
            site.fill(0.0);
        }
    }
    (field, numbers)
}

/// Pairs of reals as complex numbers, unless a site has an odd number of them.
fn numbers(reals: &[f64], per_site: usize) -> Vec<Complex64> {
    match per_site % 2 {
        0 => reals.chunks(2).map(|z| Complex64::new(z[0], z[1])).collect(),
        _ => reals.iter().map(Complex64::from).collect(),
    }
}

/// Checks y ← a x + y on two columns that share x. Returns each column's x†y and y†y.
fn check_pass(
    lattice: &Lattice,
    sites: Sites,
    reals: usize,
    (precision, tolerance): (Precision, f64),
) -> [(Complex64, f64); 2] {
    let samples = [1, 2, 3].map(|seed| sample(lattice, sites, reals, seed));
    let mut fields = samples.each_ref().map(|(field, _)| field.converted(precision).unwrap());
    let (x, y) = fields.split_at_mut(1);
    let imaginary = if reals.is_multiple_of(2) { -0.2 } else { 0.0 };
    let a = |column: usize| Complex64::new(0.3, imaginary * column as f64);
    let mut pass = Fused::new(2);
    let shared = pass.read(x);
    let own = pass.update(y);
    pass.axpy(own, a, shared, own);
    let dot = pass.dot(shared, own);
    let norm = pass.norm2(own);
    let sums = pass.run().unwrap();

    let mut found = vec![0.0; samples[2].1.len()];
    y[1].converted(Precision::Double).unwrap().export(&mut found, 0).unwrap();
    let [x, _, y] = samples.map(|(_, plain)| numbers(&plain, reals));
    let y: Vec<_> = x.iter().zip(y).map(|(x, y)| a(1) * x + y).collect();
    let what = format!("{reals} reals in {precision:?} on {}", lattice.device().name());
    for (found, expected) in numbers(&found, reals).iter().zip(&y) {
        let error = found - expected;
        assert!(error.re.abs() <= tolerance && error.im.abs() <= tolerance, "{error} for {what}");
    }
    if lattice.comm().size() == 1 {
        let plain =
            |x: &[Complex64]| x.iter().zip(&y).map(|(x, y)| x.conj() * y).sum::<Complex64>();
        assert!((sums.dot(dot, 1) - plain(&x)).norm() < tolerance * y.len() as f64, "{what}");
        assert!((sums.norm2(norm, 1) - plain(&y)).norm() < tolerance * y.len() as f64, "{what}");
    }
    [0, 1].map(|column| (sums.dot(dot, column), sums.norm2(norm, column)))
}

fn check_everywhere(sites: Sites, reals: usize) {
    for precision in PRECISIONS {
        let sums = [[1; 4], [1, 3, 1, 1]].map(|grid| {
            let check = |lattice: &Lattice| check_pass(lattice, sites, reals, precision);
            on_lattices([2, 6, 2, 10], Split::ranks(grid), check)
        });
        assert!(sums.concat().iter().all(|other| *other == sums[0][0]), "{reals}: {sums:?}");
    }
}

#[test]
fn passes_on_spinors_agree_with_plain_arithmetic_and_with_each_other() {
    check_everywhere(Sites::Only(Parity::Odd), 24);
}

/// On a GPU these sites fill 16 bytes in no precision, only in double, and in all.
#[test]
fn so_do_passes_on_sites_of_any_size_and_on_both_parities() {
    check_everywhere(Sites::Only(Parity::Even), 3);
    check_everywhere(Sites::All { halo: 1 }, 6);
    check_everywhere(Sites::All { halo: 0 }, 40);
}

/// The sums that stay on the device, of terms that span from a few bits to most of a float's range.
#[test]
fn a_recurrence_gets_the_exact_sums_of_every_column_rounded_once() {
    let sum_up = |lattice: &Lattice, precision, decades: f64, poison: f64| {
        let sites = Sites::Only(Parity::Even);
        let scales = noise(lattice.geometry(), 1, 9);
        let field = |seed| {
            let numbers = noise(lattice.geometry(), 2, seed);
            let mut field = Field::new(lattice, sites, 2);
            let is_poisoned = |site| seed == 3 && site == 0 && lattice.comm().rank() == 0;
            let scale =
                |site| if is_poisoned(site) { poison } else { 10f64.powf(decades * scales[site]) };
            field
                .import(|site, to| {
                    to.copy_from_slice(&[0, 1].map(|k| numbers[2 * site + k] * scale(site)))
                })
                .unwrap();
            field.converted(precision).unwrap()
        };
        let (x, y) = ([field(1)], [field(2), field(3)]);
        let mut scalars = Scalars::new(&y).unwrap();
        // A second round shows that the first has cleared the accumulators.
        for _ in 0..2 {
            let mut pass = Fused::with(&mut scalars);
            let [shared, own] = [&x[..], &y].map(|fields| pass.read(fields));
            let (dot, norm) = (pass.dot(shared, own), pass.norm2(own));
            pass.run().unwrap();
            let report =
                |row: &Row| row.report(&[row.dot(dot).re, row.dot(dot).im, row.norm2(norm)]);
            scalars.advance(lattice.comm(), "test", report).unwrap();
            scalars.post().unwrap();
        }
        let rounds = [(); 2].map(|()| scalars.receive().unwrap());
        let on_host = y.each_ref().map(|y| (x[0].dot(y).unwrap(), y.norm2().unwrap()));
        let expected = format!("{:?}", on_host.map(|(dot, norm)| [dot.re, dot.im, norm]));
        for reports in rounds {
            assert_eq!(
                format!("{:?}", reports.iter().map(|report| &report[..3]).collect::<Vec<_>>()),
                expected
            );
        }
        expected
    };
    let all = [[1; 4], [1, 3, 1, 1]].map(|grid| {
        on_lattices([4, 6, 4, 10], Split::ranks(grid), |lattice| {
            let cases =
                [(0.0, 1.0), (3.0, 1.0), (17.0, 1e-21), (1.0, f64::INFINITY), (1.0, f64::NAN)];
            [Precision::Single, Precision::Double].map(|precision| {
                cases.map(|(decades, poison)| sum_up(lattice, precision, decades, poison))
            })
        })
    });
    assert!(all.concat().iter().all(|sums| *sums == all[0][0]), "{all:?}");
}
