//! Effective masses, and the stretch of them that can be fitted.

use super::plateau::{LEAST_CONFIGURATIONS, NoPlateau, Plateau, plateau};
use super::series::{Curve, Series};

/// A correlator is fitted only where it lies this many errors from zero.
const SIGNAL: f64 = 3.0;
/// Near that limit, a correlator that fluctuates upwards gets both a longer window and a lower mass.
/// So the end of a window must have this signal, as long as more than `AMPLE_POINTS` remain.
const CLEAR_SIGNAL: f64 = 8.0;
const AMPLE_POINTS: usize = 8;

/// How one state depends on the distance t from the source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// cosh m(`middle` − t).
    Even { middle: f64 },
    /// sinh m(`middle` − t).
    Odd { middle: f64 },
    /// exp(−mt), until what comes back from t = `mirror` matters: a boundary's reflection, or a
    /// baryon's parity partner.
    Forward { mirror: f64 },
}

impl Shape {
    /// ln C(t)/C(t + 1) for the mass m.
    fn fall(self, m: f64, t: f64) -> f64 {
        let (middle, sign) = match self {
            Self::Even { middle } => (middle, 1.0),
            Self::Odd { middle } => (middle, -1.0),
            Self::Forward { .. } => return m,
        };
        let image = |t: f64| (sign * (-2.0 * m * (middle - t)).exp()).ln_1p();
        m + image(t) - image(t + 1.0)
    }

    /// The mass of that fall, and its derivative. The fall grows with the mass.
    fn mass(self, fall: f64, t: f64) -> Option<(f64, f64)> {
        if let Self::Forward { .. } = self {
            return Some((fall, 1.0));
        }
        let (mut low, mut high) = (1e-4, fall + 1.0);
        if self.fall(low, t) >= fall {
            return None;
        }
        for _ in 0..60 {
            let m = (low + high) / 2.0;
            *(if self.fall(m, t) < fall { &mut low } else { &mut high }) = m;
        }
        let h = 1e-4 * low;
        Some((low, 2.0 * h / (self.fall(low + h, t) - self.fall(low - h, t))))
    }
}

/// Values at consecutive times from `first` on, where they exist.
pub struct Effective {
    first: usize,
    pub points: Vec<Option<Series>>,
    /// The least signal of the slices that a point reads; 0 if it is unfit for another reason.
    signal: Vec<f64>,
    /// How many slices beyond its own time a point reads.
    reach: usize,
}

impl Effective {
    /// The mass that gives C(t)/C(t + 1), for t from 1.
    pub fn mass(correlator: &[Series], shape: Shape) -> Self {
        let point = |t: usize| {
            let (here, next) = (&correlator[t], &correlator[t + 1]);
            let fall = Some((here.value / next.value).ln()).filter(|fall| fall.is_finite())?;
            let (m, slope) = shape.mass(fall, t as f64)?;
            Some(Series::derived(m, [(slope / here.value, here), (-slope / next.value, next)]))
        };
        let points: Vec<_> = (1..correlator.len().saturating_sub(1)).map(point).collect();
        let slices: Vec<_> = correlator.iter().map(Series::signal).collect();
        let least = |i: usize| points[i].as_ref().map_or(0.0, |_| slices[i + 1].min(slices[i + 2]));
        let mut signal: Vec<_> = (0..points.len()).map(least).collect();

        if let Shape::Forward { mirror } = shape {
            // An image as strong as the state itself shifts the mass by 2m exp(−2m · distance).
            // Excited states raise the first points, and that image the last ones.
            let sound_points = points.iter().zip(&signal).filter(|(_, signal)| **signal > SIGNAL);
            let mut masses: Vec<_> = sound_points.flat_map(|(m, _)| m).map(|m| m.value).collect();
            masses.sort_by(f64::total_cmp);
            let m = masses.get(masses.len() / 4).copied().unwrap_or(0.0);
            let mut clear = true;
            for (i, point) in points.iter().enumerate() {
                if let Some(point) = point.as_ref().filter(|_| signal[i] > SIGNAL) {
                    let error = point.estimate().error.unwrap_or(0.0);
                    let image = 2.0 * m * (-2.0 * m * (mirror - i as f64 - 1.5)).exp();
                    clear &= error == 0.0 || image < error / 3.0;
                }
                if !clear {
                    signal[i] = 0.0;
                }
            }
        }
        Self { first: 1, points, signal, reach: 1 }
    }

    /// [A(t + 1) − A(t − 1)] / 4P(t), for t from 2, so that no slice touches the source.
    pub fn pcac(axial: &[Series], pion: &[Series]) -> Self {
        let point = |t: usize| {
            let (before, after, p) = (&axial[t - 1], &axial[t + 1], &pion[t]);
            let (m, slope) = ((after.value - before.value) / (4.0 * p.value), 0.25 / p.value);
            let slopes = [(slope, after), (-slope, before), (-m / p.value, p)];
            m.is_finite().then(|| Series::derived(m, slopes))
        };
        let points: Vec<_> =
            (2..axial.len().min(pion.len()).saturating_sub(1)).map(point).collect();
        let signal = |i: usize| points[i].as_ref().map_or(0.0, |_| pion[i + 2].signal());
        Self { first: 2, signal: (0..points.len()).map(signal).collect(), points, reach: 0 }
    }

    pub fn curve(&self) -> Curve {
        let points = (self.first..).zip(&self.points);
        Curve::of(points.filter_map(|(t, point)| Some((t as f64, point.as_ref()?))))
    }

    /// Fits the longest run of points with a signal. Also returns the first and last time of the window.
    pub fn fit(&self) -> Result<(Plateau, [usize; 2]), NoPlateau> {
        if self.points.iter().flatten().any(|point| point.len() < LEAST_CONFIGURATIONS) {
            return Err(NoPlateau::Configurations);
        }
        let (mut run, mut start) = (0..0, 0);
        for (i, &signal) in self.signal.iter().enumerate() {
            if signal <= SIGNAL {
                start = i + 1;
            } else if i + 1 - start > run.len() {
                run = start..i + 1;
            }
        }
        while run.len() > AMPLE_POINTS && self.signal[run.end - 1] < CLEAR_SIGNAL {
            run.end -= 1;
        }
        let points: Vec<_> = self.points[run.clone()].iter().flatten().cloned().collect();
        let (found, offset) = (plateau(&points)?, self.first + run.start);
        let window = [offset + found.window.start, offset + found.window.end - 1 + self.reach];
        Ok((found, window))
    }
}
