//! The staples and colours of the gauge actions, against a plain list of their loops.

use super::plain::{
    Edge, Plain, PlainGauge, dagger, planes, product, rectangle, scaled, sum, trace,
};
use super::{assert_close, on_cpu};
use crate::gauge::GaugeAction::{Dbw2, Iwasaki, Symanzik, Wilson};
use crate::gauge::GaugeCoefficients;
use crate::gauge::sweep::colour;
use crate::lattice::coordinates;

/// Every loop of an action, with its coefficient.
pub struct Loops(Vec<(f64, Vec<Edge>)>);

impl Loops {
    pub fn new(action: impl Into<GaugeCoefficients>, u: &PlainGauge) -> Self {
        let GaugeCoefficients { c1, cg } = action.into();
        let shapes = [(1.0 - 8.0 * c1, 1, 1), (c1, 2, 1), (c1, 1, 2)];
        let shapes = &shapes[..if c1 == 0.0 { 1 } else { 3 }];
        let mut loops = Vec::new();
        for (x, (mu, nu)) in u.sites().flat_map(|x| planes().map(move |plane| (x, plane))) {
            let weight = if nu < 3 && u.is_on_boundary(x) { 0.5 * cg } else { 1.0 };
            let shape = |&(c, a, b)| (weight * c, u.edges(x, &rectangle((mu, a), (nu, b))));
            loops.extend(shapes.iter().map(shape));
        }
        loops.retain(|(_, edges)| edges.iter().all(|&(n, _)| !u.is_absent(n / 4, n % 4)));
        Self(loops)
    }

    /// S / β.
    pub fn action(&self, u: &PlainGauge) -> f64 {
        let matrix = |edges: &[Edge]| product(edges.iter().map(|&edge| u.factor(edge)));
        self.0.iter().map(|(c, edges)| c * (1.0 - trace(matrix(edges)).re / 3.0)).sum()
    }

    /// For each link, the weighted sum of the loops that start with it.
    pub fn through_each_link(&self, u: &PlainGauge) -> Vec<Plain> {
        let mut sums = vec![Plain::default(); u.links.len()];
        for (c, edges) in &self.0 {
            let mut around = scaled(*c, product(edges.iter().map(|&edge| u.factor(edge))));
            for &(n, forward) in edges {
                let before = around;
                around = product([u.factor((n, !forward)), before, u.factor((n, forward))]);
                sums[n] = sum([sums[n], if forward { before } else { dagger(around) }]);
            }
        }
        sums
    }
}

#[test]
fn staples_give_the_change_of_the_action_under_any_change_of_a_link() {
    let size = [4, 6, 4, 4];
    let plaquettes = [Wilson, Symanzik, Iwasaki, Dbw2].map(|action| 1.0 - 8.0 * action.c1());
    assert_close(&plaquettes, &[1.0, 5.0 / 3.0, 3.648, 12.2704], 1e-14);
    let general = GaugeCoefficients { c1: -0.6, cg: 1.2 };
    for (action, is_open) in
        [(Wilson.into(), true), (Symanzik.into(), true), (Iwasaki.into(), false), (general, true)]
    {
        let u = PlainGauge::rough(size, 0.8, is_open);
        let staples = on_cpu(size, |lattice| {
            let gauge = u.on(lattice);
            let mut staples = u.on(lattice);
            let mut kernel = lattice.kernel("staples");
            let (links, to) = (gauge.read(&mut kernel), kernel.overwrite_each(&mut staples.links));
            let store = kernel.run_on_links(4, |x, mu| {
                let sum = action.staples(gauge.time(), x, mu, |line, i| {
                    let nu = (mu + i + 1) & 3;
                    (nu, links.plane(line, nu, [mu, nu]))
                });
                to.at(mu).store(x, sum);
            });
            store.unwrap();
            PlainGauge::new(size, is_open, &staples.export().unwrap())
        });
        let loops = Loops::new(action, &u);
        let before = loops.action(&u);
        // A link along each axis on each slice. The action is linear in it.
        for n in (0..16).map(|i| 4 * (96 * (i / 4) + 5 * i) + i % 4) {
            let mut changed = u.clone();
            let change = u.links[1];
            changed.links[n] = sum([u.links[n], change]);
            let expected = -trace(product([change, dagger(staples.links[n])])).re / 3.0;
            let expected = if u.is_absent(n / 4, n % 4) { 0.0 } else { expected };
            // The plain action, about 2000, rounds at each of its 7000 terms.
            assert_close(&[loops.action(&changed) - before], &[expected], 1e-10);
        }
    }
}

#[test]
fn no_loop_holds_two_links_of_one_direction_and_colour() {
    for size in [[4; 4], [6, 4, 10, 4], [4, 14, 6, 6], [8, 6, 4, 10]] {
        let u = PlainGauge::rough(size, 0.0, false);
        for (_, edges) in Loops::new(Iwasaki, &u).0 {
            let class = |&(n, _): &Edge| (n % 4, colour(coordinates(n / 4, size), n % 4, size));
            let mut classes: Vec<_> = edges.iter().map(class).collect();
            classes.sort();
            assert!(classes.windows(2).all(|pair| pair[0] != pair[1]), "{size:?} {edges:?}");
            assert!(classes.iter().all(|&(_, colour)| colour < 8));
        }
    }
}
