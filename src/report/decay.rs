//! How one state of a correlator depends on the distance t from the source.

use super::bisection::bisect;

/// The least mass that is sought for a cosh or a sinh.
const LEAST_MASS: f64 = 1e-4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decay {
    /// cosh m(`middle` − t).
    Even { middle: f64 },
    /// sinh m(`middle` − t).
    Odd { middle: f64 },
    /// exp(−mt), until what comes back from t = `mirror` matters: a boundary's reflection, or a
    /// baryon's parity partner.
    Forward { mirror: f64 },
}

impl Decay {
    /// ln |C(t)| of a state of mass m, up to a constant, and its derivative by m.
    pub fn log(self, m: f64, t: f64) -> (f64, f64) {
        let (middle, sign) = match self {
            Self::Even { middle } => (middle, 1.0),
            Self::Odd { middle } => (middle, -1.0),
            Self::Forward { .. } => return (-m * t, -t),
        };
        let detour = 2.0 * (middle - t);
        let image = sign * (-m * detour).exp();
        ((1.0 + image).abs().ln() - m * t, -detour * image / (1.0 + image) - t)
    }

    /// ln C(t)/C(t + `step`) for the mass m, and its derivative by m.
    fn fall(self, m: f64, [t, step]: [f64; 2]) -> (f64, f64) {
        let (here, next) = (self.log(m, t), self.log(m, t + step));
        (here.0 - next.0, here.1 - next.1)
    }

    /// The mass that gives ln C(t)/C(t + step) = `fall` on this `span`, and its derivative by that.
    pub fn mass(self, fall: f64, span @ [_, step]: [f64; 2]) -> Option<(f64, f64)> {
        if let Self::Forward { .. } = self {
            return Some((fall / step, 1.0 / step));
        }
        // The fall grows with the mass, so bisection finds it.
        if self.fall(LEAST_MASS, span).0 >= fall {
            return None;
        }
        let [mass, _] = bisect([LEAST_MASS, fall + 1.0], |m| self.fall(m, span).0 < fall);
        Some((mass, self.fall(mass, span).1.recip()))
    }
}
