//! Staples: the paths that close a loop with a link.

use std::ops::Mul;

use self::Step::{Down, Left, Right, Up};
use super::Links;
use super::links::Rows;
use super::su3::Matrix;
use crate::lattice::{FieldRef, Site};
use crate::runtime::trace::{Int, Real};

/// A step in the plane μν, in which μ points to the right and ν up.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Right,
    Left,
    Up,
    Down,
}

/// The paths from x to x + μ that close a plaquette with U_μ(x)†.
pub(super) const PLAQUETTES: [&[Step]; 2] = [&[Up, Right, Down], &[Down, Right, Up]];

/// Those that close a rectangle of two plaquettes. They need a halo of depth 2.
pub(super) const RECTANGLES: [&[Step]; 6] = [
    &[Up, Up, Right, Down, Down],
    &[Up, Right, Right, Down, Left],
    &[Left, Up, Right, Right, Down],
    &[Down, Down, Right, Up, Up],
    &[Down, Right, Right, Up, Left],
    &[Left, Down, Right, Right, Up],
];

/// The sites x − μ to x + 2μ. A kernel looks up only those that its paths reach.
#[derive(Clone, Copy)]
pub(super) struct Line([Site; 4]);

impl Line {
    pub fn new(x: Site, mu: Int) -> Self {
        let ahead = x.forward(mu);
        Self([x.backward(mu), x, ahead, ahead.forward(mu)])
    }

    /// The plane of this line and ν, with the links `along` μ and those `across`, along ν.
    pub fn plane(self, nu: Int, [along, across]: [FieldRef; 2], rows: Rows) -> Plane {
        let column = |x: Site| {
            let (below, above) = (x.backward(nu), x.forward(nu));
            [below.backward(nu), below, x, above, above.forward(nu)]
        };
        Plane { sites: self.0.map(column), along, across, rows }
    }
}

impl Links {
    /// The plane of `line` and ν, with the links of the fields at these two places.
    pub(super) fn plane(self, line: Line, nu: Int, places: [Int; 2]) -> Plane {
        line.plane(nu, places.map(|place| self.fields.at(place)), self.rows)
    }
}

/// The surroundings of a link in one plane.
pub(super) struct Plane {
    /// By column and then by row, with x at `[1][2]`.
    sites: [[Site; 5]; 4],
    along: FieldRef,
    across: FieldRef,
    rows: Rows,
}

impl Plane {
    /// The links of a path from x, as its product takes them.
    pub fn factors(&self, path: &[Step]) -> Vec<Matrix> {
        self.factors_from(2, path)
    }

    /// The same from the site above or below x that is in this `row`.
    fn factors_from(&self, mut row: usize, path: &[Step]) -> Vec<Matrix> {
        let mut column = 1;
        let mut load = |step: &Step| {
            let from = (column, row);
            match step {
                Right => column += 1,
                Left => column -= 1,
                Up => row += 1,
                Down => row -= 1,
            }
            let field = if matches!(step, Right | Left) { self.along } else { self.across };
            self.rows.load(field, self.sites[column.min(from.0)][row.min(from.1)])
        };
        // With all loads before any arithmetic, a GPU waits for memory once.
        let loaded: Vec<Matrix> = path.iter().map(&mut load).collect();
        let oriented = |(link, step): (Matrix, &Step)| match step {
            Right | Up => self.rows.complete(link),
            Left | Down => self.rows.complete(link).dagger(),
        };
        loaded.into_iter().zip(path).map(oriented).collect()
    }

    /// `sum` plus c₀ times [`PLAQUETTES`] and c₁ times [`RECTANGLES`], with the parts that these paths
    /// have in common multiplied once: 22 products in place of 28.
    pub fn add_with_rectangles(&self, sum: Matrix, [c0, c1]: [Real; 2]) -> Matrix {
        [(Up, Down, 3), (Down, Up, 1)].into_iter().fold(sum, |sum, (out, back, row)| {
            let product = |row: usize, path: &[Step]| {
                self.factors_from(row, path)
                    .into_iter()
                    .reduce(Mul::mul)
                    .expect("a path has a step")
            };
            let long =
                product(row, &[out, Right, back, back]) + product(row, &[Right, Right, back, Left]);
            let corner = product(row, &[Right, back]);
            let sum = sum.plus_product(product(2, &[out]), (long * c1).plus_multiple(c0, corner));
            sum.plus_multiple(c1, product(2, &[Left, out, Right]) * corner)
        })
    }

    /// `sum` plus `weight` times the product along each path. Links of two rows have a product of
    /// two rows, which spares a third of the multiplications.
    pub fn add(&self, sum: Matrix, weight: Real, paths: &[&[Step]]) -> Matrix {
        paths.iter().fold(sum, |sum, path| {
            let product = self.factors(path).into_iter().reduce(|left, right| left * right);
            sum.plus_multiple(weight, self.rows.complete(product.expect("a path has a step")))
        })
    }
}

/// The `i`th of the other directions than μ among the first three or four.
///
/// Among four, μ is the `i`th for that direction too: the threads of both work on their common
/// plane at the same time, and find its links in the cache.
pub(super) fn other_direction(mu: Int, i: Int, directions: u32) -> Int {
    if directions == 4 { mu ^ (i + 1) } else { (mu + i + 1) % directions }
}
