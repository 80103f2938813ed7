//! Matrices and whole gauge fields in plain scalar code, which shares nothing with the kernels.

use std::array::from_fn;

use num_complex::Complex64;

use super::{shifted, whole};
use crate::gauge::{Gauge, Projection};
use crate::lattice::{Lattice, coordinates, natural};
use crate::testing::{global_sites, rough_links};

pub type Plain = [[Complex64; 3]; 3];

pub fn link(links: &[f64], site: usize, mu: usize) -> Plain {
    let reals = &links[72 * site + 18 * mu..];
    from_fn(|i| from_fn(|j| Complex64::new(reals[6 * i + 2 * j], reals[6 * i + 2 * j + 1])))
}

pub fn reals(matrices: &[Plain]) -> Vec<f64> {
    matrices.as_flattened().as_flattened().iter().flat_map(|z| [z.re, z.im]).collect()
}

pub fn diagonal(elements: [Complex64; 3]) -> Plain {
    from_fn(|i| from_fn(|j| elements[i] * f64::from(i == j)))
}

pub fn unit() -> Plain {
    diagonal([Complex64::ONE; 3])
}

pub fn dagger(u: Plain) -> Plain {
    from_fn(|i| from_fn(|j| u[j][i].conj()))
}

pub fn scaled(factor: impl Into<Complex64> + Copy, u: Plain) -> Plain {
    u.map(|row| row.map(|z| z * factor.into()))
}

pub fn sum(terms: impl IntoIterator<Item = Plain>) -> Plain {
    terms.into_iter().fold(Plain::default(), |a, b| from_fn(|i| from_fn(|j| a[i][j] + b[i][j])))
}

pub fn product(factors: impl IntoIterator<Item = Plain>) -> Plain {
    let times =
        |a: Plain, b: Plain| from_fn(|i| from_fn(|j| (0..3).map(|k| a[i][k] * b[k][j]).sum()));
    factors.into_iter().reduce(times).unwrap()
}

pub fn trace(u: Plain) -> Complex64 {
    u[0][0] + u[1][1] + u[2][2]
}

/// The traceless anti-Hermitian part.
pub fn ta(m: Plain) -> Plain {
    let odd = scaled(0.5, sum([m, scaled(-1.0, dagger(m))]));
    sum([odd, scaled(-trace(odd) / 3.0, unit())])
}

/// By Taylor's series, for elements up to about 1.
pub fn exp(x: Plain) -> Plain {
    let next = |tail, n| sum([unit(), scaled(1.0 / f64::from(n), product([x, tail]))]);
    (1..30).rev().fold(unit(), next)
}

fn cofactors(m: Plain) -> Plain {
    let at = |i: usize, j: usize| m[i % 3][j % 3];
    from_fn(|i| {
        from_fn(|j| at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1))
    })
}

pub fn determinant(m: Plain) -> Complex64 {
    (0..3).map(|j| m[0][j] * cofactors(m)[0][j]).sum()
}

/// The polar factor by Heron's iteration, and the maximum from there in SU(2) subgroups.
pub fn project(m: Plain, projection: Projection) -> Plain {
    let heron = |w: Plain, _| {
        let inverse_dagger =
            scaled(determinant(w).inv(), cofactors(w)).map(|r| r.map(|z| z.conj()));
        scaled(0.5, sum([w, inverse_dagger]))
    };
    let w = (0..12).fold(m, heron);
    let mut w = scaled(Complex64::cis(-determinant(w).arg() / 3.0), w);
    let mut rounds = 0..if projection == Projection::Max { 2000 } else { 0 };
    let mut is_moving = true;
    while is_moving && rounds.next().is_some() {
        is_moving = false;
        for (i, j) in [(0, 1), (1, 2), (0, 2)] {
            let k = product([m, dagger(w)]);
            let mut rotation = unit();
            let (a, b) = (k[i][i] + k[j][j].conj(), k[i][j] - k[j][i].conj());
            let [a, b] = [a, b].map(|z| z / a.norm().hypot(b.norm()));
            [rotation[i][i], rotation[i][j]] = [a, b];
            [rotation[j][i], rotation[j][j]] = [-b.conj(), a.conj()];
            is_moving |= a.im.hypot(b.norm()) > 1e-14;
            w = product([rotation, w]);
        }
    }
    w
}

/// A direction, and whether it is taken forward.
pub type Step = (usize, bool);

/// The number 4x + μ of a link, and whether it is taken forward.
pub type Edge = (usize, bool);

/// The sides of the rectangle that goes `a` along `mu` and then `b` along `nu`.
pub fn rectangle((mu, a): (usize, usize), (nu, b): (usize, usize)) -> Vec<Step> {
    let side = |step, length| vec![step; length];
    [side((mu, true), a), side((nu, true), b), side((mu, false), a), side((nu, false), b)].concat()
}

pub fn planes() -> impl Iterator<Item = (usize, usize)> {
    (0..4).flat_map(|mu| (mu + 1..4).map(move |nu| (mu, nu)))
}

/// The links of a whole lattice.
#[derive(Clone)]
pub struct PlainGauge {
    pub size: [usize; 4],
    pub is_open: bool,
    /// U_μ(x) at 4x + μ.
    pub links: Vec<Plain>,
}

impl PlainGauge {
    pub fn new(size: [usize; 4], is_open: bool, numbers: &[f64]) -> Self {
        let links = (0..numbers.len() / 18).map(|n| link(numbers, n / 4, n % 4)).collect();
        Self { size, is_open, links }
    }

    pub fn rough(size: [usize; 4], amplitude: f64, is_open: bool) -> Self {
        let all = Self::new(size, is_open, &rough_links(&whole(size), amplitude, 1));
        all.map(|x, mu| if all.is_absent(x, mu) { Plain::default() } else { all.at(x, mu) })
    }

    /// This rank's part.
    pub fn on(&self, lattice: &Lattice) -> Gauge {
        let sites = global_sites(lattice.geometry()).into_iter().map(|x| natural(x, self.size));
        let numbers: Vec<f64> = sites.flat_map(|x| reals(&self.links[4 * x..][..4])).collect();
        let gauge = Gauge::import(lattice, &numbers).unwrap();
        if self.is_open { gauge.opened().unwrap() } else { gauge }
    }

    pub fn numbers(&self) -> Vec<f64> {
        reals(&self.links)
    }

    pub fn map(&self, new: impl Fn(usize, usize) -> Plain) -> Self {
        Self { links: (0..self.links.len()).map(|n| new(n / 4, n % 4)).collect(), ..*self }
    }

    pub fn at(&self, x: usize, mu: usize) -> Plain {
        self.links[4 * x + mu]
    }

    pub fn sites(&self) -> std::ops::Range<usize> {
        0..self.links.len() / 4
    }

    pub fn slice(&self, x: usize) -> usize {
        coordinates(x, self.size)[3]
    }

    pub fn is_absent(&self, x: usize, mu: usize) -> bool {
        self.is_open && mu == 3 && self.slice(x) == self.size[3] - 1
    }

    pub fn is_on_boundary(&self, x: usize) -> bool {
        self.is_open && [0, self.size[3] - 1].contains(&self.slice(x))
    }

    pub fn assert_absent_links_are_zero(&self) {
        let mut absent = self.sites().filter(|&x| self.is_absent(x, 3));
        assert!(absent.all(|x| self.at(x, 3) == Plain::default()));
    }

    /// The links along a path from x.
    pub fn edges(&self, mut x: usize, steps: &[Step]) -> Vec<Edge> {
        let edge = |&(mu, forward): &Step| {
            let from = x;
            x = shifted(x, mu, if forward { 1 } else { self.size[mu] - 1 }, self.size);
            (4 * if forward { from } else { x } + mu, forward)
        };
        steps.iter().map(edge).collect()
    }

    pub fn factor(&self, (n, forward): Edge) -> Plain {
        if forward { self.links[n] } else { dagger(self.links[n]) }
    }

    pub fn path(&self, x: usize, steps: &[Step]) -> Plain {
        product(self.edges(x, steps).into_iter().map(|edge| self.factor(edge)))
    }

    /// The two staples in the plane μν, of these μ-links and the ν-links of `sides`.
    pub fn staples(&self, sides: &Self, x: usize, mu: usize, nu: usize) -> Plain {
        sum([true, false].map(|up| {
            let edges = self.edges(x, &[(nu, up), (mu, true), (nu, !up)]);
            product([sides.factor(edges[0]), self.factor(edges[1]), sides.factor(edges[2])])
        }))
    }

    /// The four plaquettes that start and end at x.
    pub fn leaves(&self, x: usize, mu: usize, nu: usize) -> Plain {
        let square = rectangle((mu, 1), (nu, 1));
        sum((0..4).map(|first| self.path(x, &[&square[first..], &square[..first]].concat())))
    }
}
