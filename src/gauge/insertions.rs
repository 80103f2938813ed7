//! The force of plaquettes with matrices inserted at their corners.
//!
//! The clover term and a stout step both vary as a sum over plaquettes and their corners of
//! Re tr(I δP), where P starts and ends at the corner, and I is anti-Hermitian.

use super::Links;
use super::algebra::Algebra;
use super::staples::other_direction;
use super::su3::Matrix;
use crate::lattice::{FieldRefs, Site};
use crate::runtime::trace::{Int, Value, repeat};

/// One of the two plaquettes of the link U_μ(x) in the plane μν.
#[derive(Clone, Copy)]
pub struct Side {
    pub mu: Int,
    pub nu: Int,
    /// Whether it lies towards +ν.
    pub is_above: bool,
    /// In the order of the path x, x + μ, x + μ ± ν, x ± ν.
    pub corners: [Site; 4],
}

impl Links {
    /// Adds to `force`, on the link U_μ(x), that of its plaquettes within the first three or four
    /// `directions`. `inserted` gives a side's I at each corner, for P along the side's path.
    pub(crate) fn add_plaquette_force(
        self,
        force: FieldRefs,
        (x, mu): (Site, Int),
        directions: u32,
        inserted: impl Fn(Side, usize) -> Option<Matrix>,
    ) {
        let ahead = x.forward(mu);
        let staples = repeat(directions - 1, Matrix::zero(), |i, sum| {
            let nu = other_direction(mu, i, directions);
            [true, false].into_iter().fold(sum, |sum, is_above| {
                let step = |y: Site| if is_above { y.forward(nu) } else { y.backward(nu) };
                let side = Side { mu, nu, is_above, corners: [x, ahead, step(ahead), step(x)] };
                sum + self.staple_with(side, &|corner| inserted(side, corner))
            })
        });
        let own = Algebra::part_of(self.at(x, mu) * staples, 1.0.into());
        let force = force.at(mu);
        force.store(x, force.load::<Algebra>(x).plus_multiple((-1.0).into(), own));
    }

    /// The sum over the corners of the path from x + μ back to x, with that corner's insertion.
    fn staple_with(self, side: Side, inserted: &dyn Fn(usize) -> Option<Matrix>) -> Matrix {
        let Side { mu, nu, is_above, corners } = side;
        let link = |to: usize| match (to, is_above) {
            (2, true) => self.at(corners[1], nu),
            (2, false) => self.at(corners[2], nu).dagger(),
            (3, _) => self.at(corners[3], mu).dagger(),
            (_, true) => self.at(corners[0], nu).dagger(),
            (_, false) => self.at(corners[3], nu),
        };
        // The path so far without an insertion, and the sum of those with one.
        let (mut plain, mut sum) = (None::<Matrix>, inserted(1));
        for corner in [2, 3, 0] {
            let link = link(corner);
            let path = plain.map_or(link, |plain| plain * link);
            sum = match (sum.map(|sum| sum * link), inserted(corner)) {
                (Some(sum), Some(matrix)) => Some(sum.plus_product(path, matrix)),
                (sum, matrix) => sum.or(matrix.map(|matrix| path * matrix)),
            };
            plain = Some(path);
        }
        sum.expect("some corner has an insertion")
    }
}
