//! The heatbath against integrals, expansions in the coupling and the known plaquette.

use std::f64::consts::PI;

use super::Heatbath;
use super::heatbath::overrelax;
use super::su2::{SWITCH, Su2};
use crate::gauge::Gauge;
use crate::gauge::GaugeAction::{Iwasaki, Symanzik, Wilson};
use crate::gauge::tests::action::Loops;
use crate::gauge::tests::plain::{PlainGauge, product, ta, trace};
use crate::gauge::tests::{assert_close, on_cpu, same_field, same_field_in, setups_with_gpu};
use crate::lattice::Lattice;
use crate::math::random::Key;
use crate::runtime::trace::{Int, Real};
use crate::testing::rough_links;

fn chain(beta: f64, overrelaxation: usize) -> Heatbath {
    Heatbath { action: Wilson.into(), beta, overrelaxation, key: Key::new(1, "heatbath", "test") }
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
                let d = 1.0 - a.re;
                let [i, j, k] = [a.im, b.re, b.im];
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
            overrelax(&mut gauge, Wilson.into()).unwrap();
            let moved = gauge.export().unwrap();
            let distance: f64 = links.iter().zip(moved).map(|(a, b)| (a - b).abs()).sum();
            assert!(distance > 0.1 * links.len() as f64);
            (0..100).for_each(|_| overrelax(&mut gauge, Wilson.into()).unwrap());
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

#[test]
fn overrelaxation_keeps_an_action_with_rectangles_or_open_boundaries() {
    let size = [4, 6, 4, 6];
    for (action, is_open) in [(Wilson, true), (Symanzik, false), (Iwasaki, true)] {
        let before = PlainGauge::rough(size, 0.6, is_open);
        let after = on_cpu(size, |lattice| {
            let mut gauge = before.on(lattice);
            overrelax(&mut gauge, action.into()).unwrap();
            PlainGauge::new(size, is_open, &gauge.export().unwrap())
        });
        let has_moved = |n: usize| before.links[n] != after.links[n];
        assert!((0..after.links.len()).all(|n| has_moved(n) != before.is_absent(n / 4, n % 4)));
        let loops = Loops::new(action, &before);
        // The plain action, about 2000, rounds at each of its 10,000 terms.
        assert_close(&[loops.action(&after)], &[loops.action(&before)], 1e-10);
    }
}

#[test]
fn chains_obey_the_schwinger_dyson_identity_inside_and_on_open_boundaries() {
    // Integrating by parts over one link gives ⟨Re tr W⟩ = −(β/8) ⟨tr TA(W)²⟩ for the sum W of its
    // loops. The square has eight degrees of freedom, and so scatters by half its mean.
    const MEASURED: u32 = 30;
    let size = [4; 4];
    for (action, beta, is_open) in
        [(Wilson, 6.0, true), (Symanzik, 4.2, false), (Iwasaki, 2.4, true)]
    {
        let chain = Heatbath { action: action.into(), ..chain(beta, 0) };
        let start = PlainGauge::rough(size, 0.4, is_open);
        let loops = Loops::new(action, &start);
        // For links inside and within a boundary: their number, and the two sides.
        let mut sums = [[0.0; 3]; 2];
        let fields: Vec<Vec<f64>> = on_cpu(size, |lattice| {
            let mut gauge = start.on(lattice);
            let updated = |number| chain.update(&mut gauge, number).and_then(|()| gauge.export());
            (0..10 + MEASURED).map(updated).map(Result::unwrap).collect()
        });
        for numbers in &fields[10..] {
            let u = PlainGauge::new(size, is_open, numbers);
            for (n, w) in loops.through_each_link(&u).into_iter().enumerate() {
                let [count, left, right] =
                    &mut sums[usize::from(n % 4 < 3 && u.is_on_boundary(n / 4))];
                *count += f64::from(!u.is_absent(n / 4, n % 4));
                *left += trace(w).re;
                *right -= beta / 8.0 * trace(product([ta(w); 2])).re;
            }
        }
        for [count, left, right] in sums.into_iter().take(1 + usize::from(is_open)) {
            // Links share loops, which about doubles the variance.
            let sigma = 0.5 * (2.0 / count).sqrt();
            assert!((right / left - 1.0).abs() < 4.0 * sigma, "{action:?}: {}", right / left);
        }
    }
}

#[test]
fn chains_with_rectangles_or_open_boundaries_have_the_same_bits_on_every_split() {
    // Some ranks are two sites thick, and the extent 6 ends its colours in 012 012.
    let size = [4, 4, 4, 6];
    for (action, is_open) in [(Wilson, true), (Symanzik, false), (Iwasaki, true)] {
        let start = PlainGauge::rough(size, 1.0, is_open);
        let links = same_field_in(setups_with_gpu(action == Iwasaki), size, &|lattice| {
            let mut gauge = start.on(lattice);
            Heatbath { action: action.into(), ..chain(3.0, 0) }.update(&mut gauge, 0).unwrap();
            assert!(gauge.unitarity_error().unwrap() < 2e-15);
            gauge.export().unwrap()
        });
        PlainGauge::new(size, is_open, &links).assert_absent_links_are_zero();
    }
}

#[test]
fn a_wilson_chain_has_the_bits_that_earlier_releases_gave() {
    // A user's chain must go on after an upgrade as it would have without.
    let chain = Heatbath { key: Key::new(1, "heatbath", "cfg"), ..chain(5.9, 1) };
    let found = on_cpu([4; 4], |lattice| {
        let mut gauge = Gauge::cold(lattice).unwrap();
        (1..=5).for_each(|number| chain.update(&mut gauge, number).unwrap());
        (gauge.plaquette().unwrap().total, gauge.polyakov().unwrap())
    });
    assert_eq!(found, (0.585012521935454, [0.26520706785124476, -0.02869294918236212]));
}
