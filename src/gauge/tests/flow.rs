//! The Wilson flow and its observables against their formulas.

use std::f64::consts::PI;

use super::plain::{PlainGauge, dagger, exp, planes, product, rectangle, scaled, sum, ta, trace};
use super::{assert_close, on_cpu, same_result, setups_with_gpu, shifted};
use crate::gauge::{Flow, FlowAction, FlowObservables, Gauge};
use crate::math::random::Key;

const SIZE: [usize; 4] = [4, 4, 4, 6];
const EPSILON: f64 = 0.07;

fn plain_step(start: &PlainGauge) -> PlainGauge {
    let force = |u: &PlainGauge| {
        u.map(|x, mu| {
            let weight = |nu| if nu == 3 && u.is_on_boundary(x) { 2.0 } else { 1.0 };
            let others = (0..4).filter(|&nu| nu != mu);
            let staples = sum(others.map(|nu| scaled(weight(nu), u.staples(u, x, mu, nu))));
            scaled(EPSILON, ta(product([staples, dagger(u.at(x, mu))])))
        })
    };
    let stages: [&[f64]; 3] =
        [&[0.25], &[-17.0 / 36.0, 8.0 / 9.0], &[17.0 / 36.0, -8.0 / 9.0, 0.75]];
    let mut forces = Vec::new();
    stages.into_iter().fold(start.clone(), |w, coefficients| {
        forces.push(force(&w));
        w.map(|x, mu| {
            let terms = coefficients.iter().zip(&forces).map(|(&c, z)| scaled(c, z.at(x, mu)));
            product([exp(sum(terms)), w.at(x, mu)])
        })
    })
}

/// Compares each slice with the plain densities, and the totals with the slices.
fn check_observables(found: &FlowObservables, u: &PlainGauge) {
    let [mut plaquette, mut clover, mut charge] = [(); 3].map(|()| vec![0.0; u.size[3]]);
    for x in u.sites() {
        let t = u.slice(x);
        let inside = f64::from(!u.is_on_boundary(x));
        let strength = |mu, nu| {
            let q = u.leaves(x, mu, nu);
            ta(scaled(0.125, sum([q, scaled(-1.0, dagger(q))])))
        };
        for (mu, nu) in planes() {
            let energy = 2.0 * (3.0 - trace(u.path(x, &rectangle((mu, 1), (nu, 1)))).re);
            if nu < 3 {
                plaquette[t] += energy * (1.0 + inside) / 2.0;
            } else if !u.is_absent(x, 3) {
                plaquette[t] += energy / 2.0;
                plaquette[u.slice(shifted(x, 3, 1, u.size))] += energy / 2.0;
            }
            clover[t] -= inside * trace(product([strength(mu, nu); 2])).re;
        }
        let pair = |[a, b, c, d]: [usize; 4]| trace(product([strength(a, b), strength(c, d)])).re;
        let dual = pair([0, 1, 2, 3]) - pair([0, 2, 1, 3]) + pair([0, 3, 1, 2]);
        charge[t] -= inside * dual / (4.0 * PI * PI);
    }
    let volume = u.sites().len() as f64;
    for (slices, total, expected, sites) in [
        (&found.e_plaquette_slices, found.e_plaquette, plaquette, volume),
        (&found.e_clover_slices, found.e_clover, clover, volume),
        (&found.q_slices, found.q, charge, 1.0),
    ] {
        assert_close(slices, &expected, 1e-12 * sites / u.size[3] as f64);
        assert_close(&[total], &[expected.iter().sum::<f64>() / sites], 1e-12);
    }
}

/// Checks the start and two steps, in every setup.
fn check(start: PlainGauge, emulate: bool) {
    let found = same_result(setups_with_gpu(emulate), SIZE, |lattice| {
        let mut flow = Flow::new(&start.on(lattice), FlowAction::Wilson, EPSILON).unwrap();
        let before = flow.observables().unwrap();
        (0..2).for_each(|_| flow.step().unwrap());
        [before, flow.observables().unwrap()]
    });
    check_observables(&found[0], &start);
    check_observables(&found[1], &plain_step(&plain_step(&start)));
}

/// Links whose third row cannot be recomputed.
fn stretched(u: PlainGauge) -> PlainGauge {
    u.map(|x, mu| scaled(1.0 + 1e-6 * (x % 5) as f64, u.at(x, mu)))
}

#[test]
fn the_flow_follows_its_formula_on_every_split() {
    check(PlainGauge::rough(SIZE, 0.7, false), false);
    check(PlainGauge::rough(SIZE, 0.7, true), true);
}

#[test]
fn links_that_miss_su3_flow_as_they_are_stored() {
    check(stretched(PlainGauge::rough(SIZE, 0.7, true)), false);
}

#[test]
#[ignore = "it compiles many kernels"]
fn long_flow_has_the_same_bits_on_a_gpu() {
    check(PlainGauge::rough(SIZE, 0.7, false), true);
    check(stretched(PlainGauge::rough(SIZE, 0.7, false)), true);
}

#[test]
fn the_field_strength_of_hot_links_has_no_trace() {
    let (found, links) = on_cpu([4; 4], |lattice| {
        let gauge = Gauge::hot(lattice, Key::new(1, "hot", "")).unwrap();
        (
            Flow::new(&gauge, FlowAction::Wilson, EPSILON).unwrap().observables().unwrap(),
            gauge.export().unwrap(),
        )
    });
    check_observables(&found, &PlainGauge::new([4; 4], false, &links));
}

#[test]
fn the_action_keeps_falling_over_a_thousand_steps() {
    // Links that drifted from SU(3) would leave an energy behind, of either sign.
    let start = PlainGauge::rough([2; 4], 0.2, true);
    let energies: Vec<f64> = on_cpu([2; 4], |lattice| {
        let mut flow = Flow::new(&start.on(lattice), FlowAction::Wilson, 0.1).unwrap();
        let energy = |_| {
            (0..100).for_each(|_| flow.step().unwrap());
            flow.observables().unwrap().e_plaquette
        };
        (0..10).map(energy).collect()
    });
    assert!(energies.windows(2).all(|pair| pair[1] < pair[0] && pair[1] > 0.0), "{energies:?}");
}
