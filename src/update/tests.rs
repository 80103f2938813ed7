//! The heatbath against integrals, expansions in the coupling and the known plaquette.

use std::f64::consts::PI;

use super::Heatbath;
use super::heatbath::overrelax;
use super::su2::{SWITCH, Su2};
use crate::gauge::Gauge;
use crate::gauge::tests::{on_cpu, same_field};
use crate::lattice::Lattice;
use crate::math::random::Key;
use crate::runtime::trace::{Int, Real};
use crate::testing::rough_links;

fn chain(beta: f64, overrelaxation: usize) -> Heatbath {
    Heatbath { beta, overrelaxation, key: Key::new(1, "heatbath", "test") }
}

/// The mean plaquette of `measured` updates, after `skipped` ones from a cold start.
fn mean_plaquette(size: [usize; 4], chain: Heatbath, skipped: u32, measured: u32) -> f64 {
    on_cpu(size, |lattice| {
        let mut gauge = Gauge::cold(lattice).unwrap();
        let plaquettes = (0..skipped + measured).map(|number| {
            chain.update(&mut gauge, number).unwrap();
            gauge.plaquette().unwrap().total
        });
        plaquettes.skip(skipped as usize).sum::<f64>() / f64::from(measured)
    })
}

#[test]
fn su2_samples_have_the_moments_of_their_distribution() {
    on_cpu([16; 4], |lattice| {
        let couplings = [0.0, 1e-17, 0.3, SWITCH - 1e-9, SWITCH, 4.0, 16.0, 1e3, 1e9];
        for (number, alpha) in (0..).zip(couplings) {
            let mut kernel = lattice.kernel("su2_moments");
            let sums = kernel.reductions(18);
            let totals = kernel.run(|x| {
                let number = Int::parameter(number);
                let uniform = |draw| x.uniform(Key::new(1, "su2", ""), number, draw);
                let Su2 { a, b } = Su2::sample(Real::parameter(alpha), Su2::identity(), uniform);
                let (d, [i, j, k]) = (1.0 - a.re, [a.im, b.re, b.im]);
                let terms = [d, d * d, i * i, j * j, k * k, i, j, k, i * j + j * k + k * i];
                for (slot, term) in (0..).zip(terms) {
                    sums.add(2 * slot, term);
                    sums.add(2 * slot + 1, term * term);
                }
                sums.raise(0, (a.norm2() + b.norm2() - 1.0).abs());
            });
            let totals = totals.unwrap();
            assert!(totals.maximum(0) < 1e-15);

            // The midpoint rule in the angle θ, with d = 1 − cos θ, over all that has any weight.
            let end = PI.min(12.0 / alpha.sqrt());
            let integral = |power: i32| -> f64 {
                let angles = (0..1000).map(|n| (f64::from(n) + 0.5) * end / 1000.0);
                let points = angles.map(|angle| 2.0 * (angle / 2.0).sin().powi(2));
                points.map(|d| d.powi(power) * d * (2.0 - d) * (-alpha * d).exp()).sum()
            };
            let [d, d2] = [1, 2].map(|power| integral(power) / integral(0));
            let across = (2.0 * d - d2) / 3.0;
            for (slot, exact) in [d, d2, across, across, across, 0., 0., 0., 0.].iter().enumerate()
            {
                let [mean, square] = [0, 1].map(|i| totals.sum(2 * slot + i) / 65536.0);
                let sigma = ((square - mean * mean) / 65536.0).sqrt();
                assert!((mean - exact).abs() < 4.0 * sigma, "{alpha}, {slot}: {mean} for {exact}");
            }
        }
    });
}

#[test]
fn overrelaxation_moves_the_links_but_keeps_the_action_and_the_group() {
    // An extent of 2 makes the forward and the backward neighbour one site.
    for size in [[2, 4, 6, 2], [2; 4]] {
        on_cpu(size, |lattice| {
            let links = rough_links(lattice.geometry(), 0.6, 1);
            let mut gauge = Gauge::import(lattice, &links).unwrap();
            let before = gauge.plaquette().unwrap().total;
            overrelax(&mut gauge).unwrap();
            let moved = gauge.export().unwrap();
            let distance: f64 = links.iter().zip(moved).map(|(a, b)| (a - b).abs()).sum();
            assert!(distance > 0.1 * links.len() as f64);
            (0..100).for_each(|_| overrelax(&mut gauge).unwrap());
            assert!((gauge.plaquette().unwrap().total - before).abs() < 1e-14);
            assert!(gauge.unitarity_error().unwrap() < 2e-15);
        });
    }
}

#[test]
fn a_vanishing_staple_gives_a_link_of_su3() {
    on_cpu([2; 4], |lattice| {
        // The x links are updated first, and without the other links their staples vanish.
        let mut links = rough_links(lattice.geometry(), 0.6, 1);
        links.chunks_mut(72).for_each(|site| site[18..].fill(0.0));
        let mut gauge = Gauge::import(lattice, &links).unwrap();
        chain(6.0, 0).update(&mut gauge, 0).unwrap();
        for site in gauge.export().unwrap().chunks(72) {
            assert!((site[..18].iter().map(|x| x * x).sum::<f64>() - 3.0).abs() < 1e-14);
        }
    });
}

#[test]
fn the_plaquette_follows_the_strong_coupling_expansion() {
    for beta in [0.0, 0.9] {
        let found = mean_plaquette([8; 4], chain(beta, 0), 5, 40);
        // A plaquette has the variance 1/18. The next term, −5β⁴/93312, is a seventh of sigma.
        let sigma = (18.0f64 * 6.0 * 4096.0 * 40.0).powf(-0.5);
        assert!((found - (beta / 18.0 + beta * beta / 216.0)).abs() < 4.0 * sigma, "{found}");
    }
}

#[test]
fn the_plaquette_follows_the_weak_coupling_expansion() {
    for beta in [1e4, 1e10] {
        let found = beta * (1.0 - mean_plaquette([6; 4], chain(beta, 1), 20, 30));
        // Equipartition over 24 modes a site gives 2, with a relative variance of 2 / modes in each
        // configuration. Successive ones are correlated, which at most doubles it.
        let sigma = 2.0 * (4.0f64 / (24.0 * 1296.0 * 30.0)).sqrt();
        assert!((found - 2.0).abs() < 4.0 * sigma, "{found}");
    }
}

#[test]
fn the_plaquette_at_beta_5_7_is_the_known_one() {
    // One configuration of 8⁴ scatters by 0.002, and these hold about five independent ones.
    let found = mean_plaquette([8; 4], chain(5.7, 2), 40, 50);
    assert!((found - 0.549).abs() < 0.003, "{found}");
}

#[test]
fn a_chain_has_the_same_bits_on_every_split_and_back_end() {
    let run = |lattice: &Lattice, numbers: [u32; 2]| {
        let mut gauge = Gauge::import(lattice, &rough_links(lattice.geometry(), 2.0, 1)).unwrap();
        // At this coupling, links fall on both sides of the sampler's switch.
        numbers.iter().for_each(|&number| chain(2.0, 1).update(&mut gauge, number).unwrap());
        gauge.export().unwrap()
    };
    let size = [6, 2, 8, 12];
    let links = same_field(size, |lattice| run(lattice, [0, 1]));
    assert!(on_cpu(size, |lattice| run(lattice, [0, 2])) != links);
}
