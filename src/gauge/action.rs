//! The gauge actions S = β Σ w c (1 − Re tr U_C / 3), summed over plaquettes with c = 1 − 8c₁ and
//! over 1 × 2 rectangles with c = c₁. The weight w is c_G / 2 for a loop that lies within an open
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
        /// Another name of `symanzik`, the tree-level Lüscher–Weisz action.
        #[serde(alias = "luescher_weisz", alias = "lüscher_weisz", alias = "Lüscher–Weisz", alias = "Lüscher-Weisz")]
        LuscherWeisz,
        /// With the coefficient of two blocking steps from the Wilson action.
        Dbw2,
    }
}

impl GaugeAction {
    /// The coefficient c₁ of the rectangles.
    pub fn c1(self) -> f64 {
        match self {
            Self::Wilson => 0.0,
            Self::Symanzik | Self::LuscherWeisz => -1.0 / 12.0,
            Self::Iwasaki => -0.331,
            Self::Dbw2 => -1.4088,
        }
    }
}

/// Any gauge action of plaquettes and rectangles, but for its β.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GaugeCoefficients {
    /// That of the rectangles.
    pub c1: f64,
    /// That of the loops within an open boundary.
    pub cg: f64,
}

impl From<GaugeAction> for GaugeCoefficients {
    fn from(action: GaugeAction) -> Self {
        Self { c1: action.c1(), cg: 1.0 }
    }
}

impl GaugeCoefficients {
    /// That of the plaquettes, which keeps the normalisation of β.
    pub(super) fn c0(self) -> f64 {
        1.0 - 8.0 * self.c1
    }

    pub(crate) fn has_rectangles(self) -> bool {
        self.c1 != 0.0
    }

    /// The least that each global extent must be. Around an extent of 2, a rectangle would hold a
    /// link twice, and the action would not be linear in it.
    pub fn smallest_extent(self) -> usize {
        if self.has_rectangles() { 4 } else { 2 }
    }

    /// The w of a loop through x in the plane μν.
    pub(super) fn weight(self, time: Time, x: Site, mu: Int, nu: Int) -> Real {
        (mu.less(3) & nu.less(3)).select(time.on_boundary(x, 0.5 * self.cg), 1.0.into())
    }

    /// The C of [`Self::staples`] for an action with rectangles, in fewer products, and for
    /// links that need not be in SU(3).
    pub(super) fn shared_staples(self, time: Time, links: Links, x: Site, mu: Int) -> Matrix {
        let line = Line::new(x, mu);
        repeat(3, Matrix::zero(), |i, sum| {
            let nu = other_direction(mu, i, 4);
            let plane = links.plane(line, nu, [mu, nu]);
            let weight = self.weight(time, x, mu, nu);
            let coefficients = [self.c0(), self.c1].map(|c| weight * Real::parameter(c));
            plane.add_with_rectangles(sum, coefficients)
        })
    }

    /// The C for which the action depends on U = U_μ(x) as −β Re tr UC† / 3. `plane` gives the
    /// `i`th other direction and its plane with the line through the link.
    pub(super) fn staples(
        self,
        time: Time,
        x: Site,
        mu: Int,
        plane: impl FnOnce(Line, Int) -> (Int, Plane),
    ) -> Matrix {
        let line = Line::new(x, mu);
        repeat(3, Matrix::zero(), |i, sum| {
            let (nu, plane) = plane(line, i);
            let weight = self.weight(time, x, mu, nu);
            match (self.has_rectangles(), time) {
                // A stored chain continues with the same bits only if this sum keeps its rounding.
                (false, Time::Periodic) => PLAQUETTES.iter().fold(sum, |sum, path| {
                    let links = plane.factors(path);
                    sum.plus_product(links[0] * links[1], links[2])
                }),
                (false, _) => plane.add(sum, weight, &PLAQUETTES),
                _ => {
                    let [c0, c1] = [self.c0(), self.c1].map(Real::parameter);
                    plane.add(plane.add(sum, weight * c0, &PLAQUETTES), weight * c1, &RECTANGLES)
                }
            }
        })
    }
}
