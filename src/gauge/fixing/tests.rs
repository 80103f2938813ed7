use num_complex::Complex64;

use super::*;
use crate::error::JobError;
use crate::lattice::{coordinates, natural};
use crate::testing::{Backend, Split, on_lattice, on_lattices, rough_links};

const SIZE: [usize; 4] = [4, 6, 4, 8];

fn fixed(links: &Gauge, gauge: GaugeCondition, tolerance: f64) -> (Gauge, Fixing) {
    links.in_gauge::<JobError>(gauge, tolerance, 2000, &mut |_, _| Ok(())).unwrap()
}

/// The same links in a random gauge.
fn scrambled(links: &Gauge) -> Gauge {
    let lattice = links.lattice();
    let (numbers, mut g) = (rough_links(lattice.geometry(), 5.0, 8), Rows::Two.field(lattice));
    g.import(|site, rows| rows.copy_from_slice(&numbers[72 * site..][..12])).unwrap();
    let mut copy = links.duplicate().unwrap();
    copy.rotate(&mut g, 4).map(|()| copy).unwrap()
}

/// The functional and θ of a whole lattice's links, by plain code.
fn plain(numbers: &[f64], directions: usize) -> [f64; 2] {
    let volume = numbers.len() / 72;
    let element = |site: usize, mu: usize, i: usize, j: usize| {
        let at = 72 * site + 18 * mu + 6 * i + 2 * j;
        Complex64::new(numbers[at], numbers[at + 1])
    };
    let (mut functional, mut theta) = (0.0, 0.0);
    for site in 0..volume {
        let mut a = [[Complex64::ZERO; 3]; 3];
        for mu in 0..directions {
            let mut behind = coordinates(site, SIZE);
            behind[mu] = (behind[mu] + SIZE[mu] - 1) % SIZE[mu];
            let difference =
                |i, j| element(site, mu, i, j) - element(natural(behind, SIZE), mu, i, j);
            for (i, j) in (0..9).map(|n| (n / 3, n % 3)) {
                a[i][j] += (difference(i, j) - difference(j, i).conj()) / 2.0;
            }
            functional += (0..3).map(|i| element(site, mu, i, i).re).sum::<f64>();
        }
        let mean = (a[0][0] + a[1][1] + a[2][2]) / 3.0;
        theta += (0..9)
            .map(|n| (a[n / 3][n % 3] - mean * f64::from(n % 4 == 0)).norm_sqr())
            .sum::<f64>();
    }
    [functional / (3 * directions * volume) as f64, theta / (3 * volume) as f64]
}

#[test]
fn fixed_links_meet_the_condition_and_keep_their_loops() {
    on_lattice(Backend::under_test(), SIZE, Split::ranks([1; 4]), |lattice| {
        let rough = Gauge::import(lattice, &rough_links(lattice.geometry(), 0.5, 3)).unwrap();
        for links in [scrambled(&rough), scrambled(&rough).opened().unwrap()] {
            for gauge in [GaugeCondition::Landau, GaugeCondition::Coulomb] {
                let (new, report) = fixed(&links, gauge, 1e-22);
                let [functional, theta] =
                    plain(&new.export().unwrap(), gauge.directions() as usize);
                assert!(theta <= 1.001e-22 && (theta / report.theta - 1.0).abs() < 1e-3);
                assert!(functional > 0.6 && (functional - report.functional).abs() < 1e-13);
                let [before, after] = [&links, &new].map(|links| links.plaquette().unwrap());
                assert!((before.total - after.total).abs() < 1e-14);
                assert!(new.unitarity_error().unwrap() <= Gauge::ROUNDING);
                assert_eq!(
                    (new.is_open(), fixed(&new, gauge, 1e-21).1.iterations),
                    (links.is_open(), 0)
                );
            }
        }
    });
}

#[test]
fn the_gauge_has_the_same_bits_on_every_device_and_split() {
    for gauge in [GaugeCondition::Landau, GaugeCondition::Coulomb] {
        let work = |lattice: &Lattice| {
            let links = Gauge::import(lattice, &rough_links(lattice.geometry(), 0.4, 5)).unwrap();
            let (new, report) = fixed(&links, gauge, 1e-6);
            (crate::io::fingerprint(&new).unwrap(), report)
        };
        let mut all = on_lattices(SIZE, Split::ranks([1; 4]), work);
        all.extend(on_lattice(Backend::under_test(), SIZE, Split::ranks([1, 3, 1, 2]), work));
        assert!(all[0].1.iterations > 3 && all.iter().all(|other| *other == all[0]));
    }
}

#[test]
fn too_few_iterations_and_too_fine_a_tolerance_are_errors() {
    on_lattice(Backend::under_test(), [4; 4], Split::ranks([1; 4]), |lattice| {
        let links = Gauge::import(lattice, &rough_links(lattice.geometry(), 0.3, 5)).unwrap();
        for ((tolerance, most), advice) in
            [((1e-14, 3), "raise max_iterations"), ((1e-40, 10_000), "no finer tolerance")]
        {
            let error = links
                .in_gauge::<JobError>(GaugeCondition::Landau, tolerance, most, &mut |_, _| Ok(()))
                .err()
                .unwrap();
            assert!(error.to_string().contains(advice), "{error}");
        }
    });
}
