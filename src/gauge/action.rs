//! The gauge actions S = β Σ w c (1 − Re tr U_C / 3), summed over plaquettes with c = 1 − 8c₁ and
//! over 1 × 2 rectangles with c = c₁. The weight w is ½ for a loop that lies within an open
//! boundary, and else 1.

use super::Links;
use super::open::Time;
use super::staples::{Line, PLAQUETTES, Plane, RECTANGLES, other_direction};
use super::su3::Matrix;
use crate::lattice::Site;
use crate::params::keywords;
use crate::runtime::trace::{Int, Real, Value, repeat};

keywords! {
    /// The loops of a gauge action.
    GaugeAction {
        /// Plaquettes alone.
        Wilson,
        /// With rectangles, improved at tree level.
        Symanzik,
        /// With Iwasaki's coefficient of the rectangles.
        Iwasaki,
    }
}

impl GaugeAction {
    /// The coefficient c₁ of the rectangles.
    pub fn c1(self) -> f64 {
        match self {
            Self::Wilson => 0.0,
            Self::Symanzik => -1.0 / 12.0,
            Self::Iwasaki => -0.331,
        }
    }

    /// The least that each global extent must be. Around an extent of 2, a rectangle would hold a
    /// link twice, and the action would not be linear in it.
    pub fn smallest_extent(self) -> usize {
        if self == Self::Wilson { 2 } else { 4 }
    }

    /// The C of [`GaugeAction::staples`] for an action with rectangles, in fewer products, and for
    /// links that need not be in SU(3).
    pub(super) fn shared_staples(self, time: Time, links: Links, (x, mu): (Site, Int)) -> Matrix {
        let line = Line::new(x, mu);
        repeat(3, Matrix::zero(), |i, sum| {
            let nu = other_direction(mu, i, 4);
            let (plane, weight) = (links.plane(line, nu, [mu, nu]), time.loop_weight(x, mu, nu));
            let coefficients =
                [1.0 - 8.0 * self.c1(), self.c1()].map(|c| weight * Real::parameter(c));
            plane.add_with_rectangles(sum, coefficients)
        })
    }

    /// The C for which the action depends on U = U_μ(x) as −β Re tr UC† / 3. `plane` gives the
    /// `i`th other direction and its plane with the line through the link.
    pub(super) fn staples(
        self,
        time: Time,
        (x, mu): (Site, Int),
        plane: impl FnOnce(Line, Int) -> (Int, Plane),
    ) -> Matrix {
        let line = Line::new(x, mu);
        repeat(3, Matrix::zero(), |i, sum| {
            let (nu, plane) = plane(line, i);
            let weight = time.loop_weight(x, mu, nu);
            match (self, time) {
                // Users' chains depend on how exactly this sum is rounded.
                (Self::Wilson, Time::Periodic) => PLAQUETTES.iter().fold(sum, |sum, path| {
                    let links = plane.factors(path);
                    sum.plus_product(links[0] * links[1], links[2])
                }),
                (Self::Wilson, _) => plane.add(sum, weight, &PLAQUETTES),
                _ => {
                    let [c0, c1] = [1.0 - 8.0 * self.c1(), self.c1()].map(Real::parameter);
                    plane.add(plane.add(sum, weight * c0, &PLAQUETTES), weight * c1, &RECTANGLES)
                }
            }
        })
    }
}
