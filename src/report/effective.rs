//! Effective masses, and the stretch of them that can be fitted.

use std::ops::Range;

use super::decay::Decay;
use super::fit::{self, Choice, Data, Fit, LEAST_CONFIGURATIONS, Model, NoFit, Tower};
use super::series::{Curve, Estimate, Series};

/// A slice has a signal if it lies this many errors from zero, ...
const SIGNAL: f64 = 3.0;
/// ... or has one sign on this share of the configurations. A heavy quark's correlator varies by
/// large factors, which cancel in the ratio of two slices.
const SAME_SIGN: f64 = 0.95;
/// A mass lies at least this many errors above zero. Less is no evidence of a decay.
const SIGNIFICANCE: f64 = 4.0;

/// Values at consecutive times from `first` on, where they exist.
#[derive(Clone)]
pub struct Effective<'a> {
    first: usize,
    model: Model,
    pub points: Vec<Option<Series>>,
    /// What `model` describes at those times, where the slices are fit for it.
    data: Vec<Option<Series>>,
    /// The correlator, for its amplitude. Empty for a constant.
    slices: &'a [Series],
    configurations: usize,
    choice: Option<Choice>,
}

impl<'a> Effective<'a> {
    /// The mass that gives C(t)/C(t + 1), for t from 1.
    pub fn mass(correlator: &'a [Series], decay: Decay, choice: Option<Choice>) -> Self {
        Self::of_correlator(correlator, decay, None, choice)
    }

    /// Those of a staggered correlator's state of one sign, and of its partner, whose sign alternates. The points
    /// of both are the mass that gives C(t)/C(t + 2), which tends to the stronger.
    pub fn oscillating(
        correlator: &'a [Series],
        decay: Decay,
        choice: Option<Choice>,
    ) -> [Self; 2] {
        let alternates = |t: usize| correlator[t].value * correlator[t + 1].value < 0.0;
        let mut stronger = Self::of_correlator(correlator, decay, Some(Tower::Stronger), choice);
        let last = choice.map_or(stronger.longest_run().end, |choice| choice.window[1] - 1);
        let is_partner_stronger = last + 1 < correlator.len() && alternates(last);
        // Nearer to the source the other state may outweigh it.
        for (t, datum) in (1..).zip(&mut stronger.data) {
            if alternates(t) != is_partner_stronger {
                *datum = None;
            }
        }
        let model = Model::Oscillating { decay, wanted: Tower::Weaker };
        let weaker = Self { model, slices: &[], ..stronger.clone() };
        if is_partner_stronger {
            [weaker, Self { slices: &[], ..stronger }]
        } else {
            [stronger, weaker]
        }
    }

    fn of_correlator(
        correlator: &'a [Series],
        decay: Decay,
        tower: Option<Tower>,
        choice: Option<Choice>,
    ) -> Self {
        let step = if tower.is_some() { 2 } else { 1 };
        let point = |t: usize| {
            let (here, next) = (&correlator[t], correlator.get(t + step)?);
            let fall = Some((here.value / next.value).ln()).filter(|fall| fall.is_finite())?;
            let (m, slope) = decay.mass(fall, [t as f64, step as f64])?;
            Some(Series::derived(m, [(slope / here.value, here), (-slope / next.value, next)]))
        };
        let mut is_clear: Vec<_> =
            correlator.iter().map(|slice| choice.is_some() || has_signal(slice)).collect();
        // sinh vanishes in the middle, whatever the noise there.
        if let (Decay::Odd { middle }, Some(last)) = (decay, is_clear.last_mut()) {
            *last &= (correlator.len() - 1) as f64 != middle;
        }
        let fall = |t: usize| {
            let slices = [&correlator[t], &correlator[t + 1]];
            let sign =
                if tower.is_some() { (slices[0].value * slices[1].value).signum() } else { 1.0 };
            (is_clear[t] && is_clear[t + 1])
                .then(|| Series::jackknife(slices, |[here, next]| (sign * here / next).ln()))?
        };
        let times = 1..correlator.len().saturating_sub(1);
        let mut effective = Self {
            first: times.start,
            model: tower
                .map_or(Model::Correlator(decay), |wanted| Model::Oscillating { decay, wanted }),
            points: times.clone().map(point).collect(),
            data: times.map(fall).collect(),
            slices: correlator,
            configurations: correlator.first().map_or(0, Series::len),
            choice,
        };
        if let (Decay::Forward { mirror }, None) = (decay, choice) {
            effective.stop_before_the_image(mirror, step);
        }
        effective
    }

    /// Ends the data where an image as strong as the state itself, which shifts the mass by
    /// 2m exp(−2m · distance), would do so by a third of the error. A mass shows over `step` slices.
    fn stop_before_the_image(&mut self, mirror: f64, step: usize) {
        // Excited states raise the first points, and the image the last ones.
        let mean = |falls: &[Option<Series>]| {
            falls.iter().map(|fall| Some(fall.as_ref()?.value / step as f64)).sum()
        };
        let mut masses: Vec<f64> = self.data.windows(step).filter_map(mean).collect();
        masses.sort_by(f64::total_cmp);
        let m = masses.get(masses.len() / 4).copied().unwrap_or(0.0);
        let is_spoilt = |(t, fall): (usize, &Option<Series>)| {
            let error = fall.as_ref().and_then(|fall| fall.estimate().error).unwrap_or(0.0);
            let image = 2.0 * m * (-2.0 * m * (mirror - t as f64 - 0.5)).exp();
            error > 0.0 && image > error / 3.0
        };
        if let Some(end) = (self.first..).zip(&self.data).position(is_spoilt) {
            self.data.truncate(end);
        }
    }

    /// [∂A(t) + c_A ∂*∂P(t)] / 2P(t) with symmetric differences, for t from 2, so that no slice touches
    /// the source.
    pub fn pcac(axial: &[Series], pion: &[Series], c_a: f64, choice: Option<Choice>) -> Self {
        let divergence = |t: usize| {
            let terms = [
                (0.25, &axial[t + 1]),
                (-0.25, &axial[t - 1]),
                (0.5 * c_a, &pion[t + 1]),
                (-c_a, &pion[t]),
                (0.5 * c_a, &pion[t - 1]),
            ];
            Series::derived(terms.iter().map(|(weight, slice)| weight * slice.value).sum(), terms)
        };
        let times = 2..axial.len().min(pion.len()).saturating_sub(1);
        Self::constant(times, divergence, pion, choice)
    }

    /// The ratio of two correlators, for t from 1.
    pub fn ratio(numerator: &[Series], denominator: &[Series], choice: Option<Choice>) -> Self {
        let times = 1..numerator.len().min(denominator.len());
        Self::constant(times, |t| numerator[t].clone(), denominator, choice)
    }

    /// The difference of two effective masses on the same configurations. Most of their noise, and of
    /// their excited states, cancels in it.
    pub fn less(&self, other: &Self) -> Effective<'static> {
        let difference = |(a, b): (&Option<Series>, &Option<Series>)| {
            let (a, b) = (a.as_ref()?, b.as_ref()?);
            Some(Series::derived(a.value - b.value, [(1.0, a), (-1.0, b)]))
        };
        let points: Vec<_> = self.points.iter().zip(&other.points).map(difference).collect();
        let are_clear = self.data.iter().zip(&other.data).map(|(a, b)| a.is_some() && b.is_some());
        let data = points
            .iter()
            .zip(are_clear)
            .map(|(point, is_clear)| point.clone().filter(|_| is_clear));
        Effective { model: Model::Constant, data: data.collect(), points, slices: &[], ..*self }
    }

    fn constant(
        times: Range<usize>,
        numerator: impl Fn(usize) -> Series,
        denominator: &[Series],
        choice: Option<Choice>,
    ) -> Self {
        let both = |t: usize| {
            let (above, below) = (&numerator(t), &denominator[t]);
            let ratio = above.value / below.value;
            let slopes = [(1.0 / below.value, above), (-ratio / below.value, below)];
            let datum = (choice.is_some() || has_signal(below))
                .then(|| Series::jackknife([above, below], |[a, b]| a / b));
            (ratio.is_finite().then(|| Series::derived(ratio, slopes)), datum.flatten())
        };
        let (points, data) = times.clone().map(both).unzip();
        let configurations = denominator.first().map_or(0, Series::len);
        Self {
            first: times.start,
            model: Model::Constant,
            points,
            data,
            slices: &[],
            configurations,
            choice,
        }
    }

    /// Whether it is of the weaker of a staggered correlator's two states.
    pub fn is_weaker(&self) -> bool {
        matches!(self.model, Model::Oscillating { wanted: Tower::Weaker, .. })
    }

    pub fn curve(&self) -> Curve {
        let points = (self.first..).zip(&self.points);
        Curve::of(points.filter_map(|(t, point)| Some((t as f64, point.as_ref()?))))
    }

    /// Fits the chosen window, or else the longest run of data.
    pub fn fit(&self) -> Result<Fit, NoFit> {
        if self.configurations < LEAST_CONFIGURATIONS {
            return Err(NoFit::Configurations);
        }
        if let Some(choice) = self.choice {
            return self.fit_chosen(choice);
        }
        let run = self.longest_run();
        let data: Vec<_> = self.data[run.clone()].iter().flatten().cloned().collect();
        let fit = fit::average(Data {
            model: self.model,
            first: self.first + run.start,
            points: &data,
            slices: self.slices,
        });
        let is_significant = |mass: Estimate| mass.value > SIGNIFICANCE * mass.error.unwrap_or(0.0);
        let failure = match fit {
            _ if self.model == Model::Constant => return fit,
            Err(NoFit::Points | NoFit::Identical) => return fit,
            Ok(fit) if is_significant(fit.estimate) => return Ok(fit),
            _ if self.is_weaker() => return Err(NoFit::Unresolved),
            Ok(fit) => NoFit::Undetermined(fit.estimate),
            Err(failure) => failure,
        };
        let evidence = data.iter().chain(self.points[run].iter().flatten());
        let mut clear = evidence.filter(|fall| fall.signal() > SIGNIFICANCE).peekable();
        Err(if clear.peek().is_none() {
            NoFit::Flat(SIGNIFICANCE)
        } else if clear.all(|fall| fall.value < 0.0) {
            NoFit::Rising
        } else {
            failure
        })
    }

    fn fit_chosen(&self, Choice { window: [first, last], states }: Choice) -> Result<Fit, NoFit> {
        let reach = self.model.reach();
        let end = self.data.iter().rposition(Option::is_some).map_or(0, |point| point + 1);
        let outside = NoFit::Outside(self.first, self.first + end + reach - 1);
        let run = first
            .checked_sub(self.first)
            .and_then(|start| self.data[..end].get(start..last + 1 - reach - self.first));
        let points: Vec<_> =
            run.ok_or(outside)?.iter().cloned().collect::<Option<_>>().ok_or(NoFit::Chosen)?;
        fit::single(Data { model: self.model, first, points: &points, slices: self.slices }, states)
    }

    fn longest_run(&self) -> Range<usize> {
        let mut longest = 0..0;
        let mut start = 0;
        for (i, datum) in self.data.iter().enumerate() {
            if datum.is_none() {
                start = i + 1;
            } else if i + 1 - start > longest.len() {
                longest = start..i + 1;
            }
        }
        longest
    }
}

pub fn has_signal(slice: &Series) -> bool {
    let alike = slice.samples().filter(|sample| sample.signum() == slice.value.signum()).count();
    slice.signal() > SIGNAL || alike as f64 >= SAME_SIGN * slice.len() as f64
}
