//! Ratios of three-point to two-point functions, which tend to matrix elements.
//!
//! Where the hadron is the same before and after the operator, R(T, τ) = C₃(T, τ) / C(T). Otherwise, with C′
//! for the final and C for the initial hadron,
//!
//! R = C₃(T, τ) / C′(T) × √[C(T − τ) C′(τ) C′(T) / (C′(T − τ) C(τ) C(T))].

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::Analysis;
use crate::report::chains::Table;
use crate::report::insertions::{Columns, Label};
use crate::report::quantity::{Quantity, Regression};
use crate::report::series::{Curve, Estimate};

/// One real ratio at one separation T.
#[derive(Clone)]
pub struct Profile {
    /// For τ from 0 to T. It is absent where noise makes a root negative.
    pub inside: Vec<Option<Quantity>>,
    /// Of a forward hadron: half way round the other side of the lattice.
    pub outside: Option<Quantity>,
}

/// By separation.
pub type Profiles = BTreeMap<usize, Profile>;

/// The real and the imaginary part of each three-point function's ratios.
pub type Ratios<'a> = IndexMap<&'a Label, [Profiles; 2]>;

impl Profile {
    fn sum(&self, taus: std::ops::RangeInclusive<usize>, weight: f64) -> Option<Quantity> {
        let terms: Vec<_> =
            taus.map(|tau| Some((weight, self.inside[tau].as_ref()?))).collect::<Option<_>>()?;
        (!terms.is_empty()).then(|| Quantity::sum(&terms))
    }

    /// The mean over the middle third of the slices between source and sink.
    pub fn plateau(&self) -> Option<Quantity> {
        let separation = self.inside.len() - 1;
        let taus = separation.div_ceil(3).max(1)..=2 * separation / 3;
        self.sum(taus.clone(), 1.0 / taus.count() as f64)
    }

    /// The sum over all slices between them.
    fn summed(&self) -> Option<Quantity> {
        self.sum(1..=self.inside.len().checked_sub(2)?, 1.0)
    }
}

/// A sum of multiples of ratios, at the separations that all have.
pub fn combined(terms: &[(f64, &Profiles)]) -> Profiles {
    let profile = |&separation: &usize| {
        let profiles: Vec<_> = terms
            .iter()
            .map(|&(factor, all)| Some((factor, all.get(&separation)?)))
            .collect::<Option<_>>()?;
        let sum = |part: &dyn Fn(&Profile) -> &Option<Quantity>| {
            let terms =
                profiles.iter().map(|&(factor, profile)| Some((factor, part(profile).as_ref()?)));
            Some(Quantity::sum(&terms.collect::<Option<Vec<_>>>()?))
        };
        let inside = (0..=separation).map(|tau| sum(&|profile| &profile.inside[tau])).collect();
        Some((separation, Profile { inside, outside: sum(&|profile| &profile.outside) }))
    };
    terms.iter().take(1).flat_map(|(_, first)| first.keys()).filter_map(profile).collect()
}

/// A number for each separation at which it exists.
pub fn by_separation(
    profiles: &Profiles,
    number: impl Fn(usize, &Profile) -> Option<Quantity>,
) -> Curve {
    Curve::of_estimates(
        profiles
            .iter()
            .filter_map(|(&t, profile)| Some((t as f64, number(t, profile)?.estimate()))),
    )
}

/// What the report shows of one real ratio.
#[derive(Serialize)]
pub struct Extraction {
    pub separations: Vec<usize>,
    /// Against τ, for each separation.
    pub ratios: Vec<Curve>,
    /// Against the separation, as is the next.
    pub plateaus: Curve,
    pub summed: Curve,
    /// The slope of a straight line through the summed ratios, and its value at T = 0.
    pub summation: Option<Estimate>,
    pub intercept: Option<Estimate>,
}

impl Extraction {
    pub fn of(profiles: &Profiles) -> Self {
        let against_tau = |profile: &Profile| {
            let points = profile.inside.iter().zip(0..);
            Curve::of_estimates(
                points
                    .filter_map(|(ratio, tau)| Some((f64::from(tau), ratio.as_ref()?.estimate()))),
            )
        };
        let sums =
            profiles.iter().filter_map(|(&t, profile)| Some(([1.0, t as f64], profile.summed()?)));
        let line = Regression::of(&Vec::from_iter(sums))
            .map(|line| line.coefficients.map(|c| c.estimate()));
        Self {
            separations: profiles.keys().copied().collect(),
            ratios: profiles.values().map(against_tau).collect(),
            plateaus: by_separation(profiles, |_, profile| profile.plateau()),
            summed: by_separation(profiles, |_, profile| profile.summed()),
            summation: line.map(|[_, slope]| slope),
            intercept: line.map(|[intercept, _]| intercept),
        }
    }
}

#[derive(Serialize)]
pub struct Ratio {
    #[serde(flatten)]
    pub label: Label,
    pub re: Extraction,
    pub im: Extraction,
}

impl Ratio {
    pub fn of(label: &Label, [re, im]: &[Profiles; 2]) -> Self {
        Self { label: label.clone(), re: Extraction::of(re), im: Extraction::of(im) }
    }
}

pub fn of<'a>(analysis: &Analysis<'a>, notes: &mut Vec<String>) -> Ratios<'a> {
    let insertions = &analysis.ensemble.insertions;
    notes.extend(
        insertions
            .incomplete
            .iter()
            .map(|(label, why)| format!("the operator {label} has no ratio: {why}")),
    );
    let is_chosen = |separation: &usize| {
        analysis.options.separations.as_ref().is_none_or(|all| all.contains(separation))
    };
    let parts = |tables: Vec<(usize, Table)>| -> [Profiles; 2] {
        let [mut real, mut imaginary] = [Profiles::new(), Profiles::new()];
        for (separation, table) in tables.iter().filter(|(separation, _)| is_chosen(separation)) {
            let Some([re, im]) = profiles(analysis, *separation, table) else { continue };
            real.insert(*separation, re);
            imaginary.insert(*separation, im);
        }
        [real, imaginary]
    };
    let ratios = insertions.tables().map(|(label, tables)| (label, parts(tables)));
    let ratios: Ratios = ratios.filter(|(_, [re, _])| !re.is_empty()).collect();
    notes.extend(note_on_wrapping(analysis, &ratios));
    ratios
}

/// A meson comes round the lattice as easily as it goes straight; a nucleon does so as its heavier partner.
fn note_on_wrapping(analysis: &Analysis, ratios: &Ratios) -> Option<String> {
    let slices = analysis.ensemble.lattice[3];
    let too_far = |(label, [re, _]): (&&Label, &[Profiles; 2])| {
        let most = slices / if label.hadron.diquark.is_some() { 2 } else { 3 };
        let (&separation, _) = re.last_key_value().filter(|&(&last, _)| last > most)?;
        Some(format!(
            "at the separation {separation} of {slices} slices, what runs round the lattice may distort the ratios and \
             the summation of {}; the option `separations` chooses others",
            label.hadron
        ))
    };
    ratios.iter().find_map(too_far).filter(|_| !analysis.ensemble.open)
}

fn profiles(analysis: &Analysis, separation: usize, table: &Table) -> Option<[Profile; 2]> {
    let chains = analysis.chains;
    let places = Columns(separation);
    let means = Vec::from_iter(
        chains.columns(table).into_iter().map(|mean| chains.spread(table, mean.into())),
    );
    let at_sink = means.get(places.two_point(0, 0))?;
    let is_forward = means.len() == places.two_point(0, 0) + 1;
    let ratio = |part: usize, tau: usize| {
        let three_point = &means[places.three_point(part, tau)];
        if is_forward {
            return Quantity::of([three_point, at_sink], |[c3, c2]| c3 / c2);
        }
        let times = [separation, tau, separation.checked_sub(tau)?];
        // C′ and then C, each at T, τ and T − τ.
        let [[a, b, c], [d, e, f]] =
            [0, 1].map(|state| times.map(|t| &means[places.two_point(state, t)]));
        Quantity::of([three_point, a, b, c, d, e, f], |[c3, a, b, c, d, e, f]| {
            c3 / a * (f / c * (b / e) * (a / d)).sqrt()
        })
    };
    Some([0, 1].map(|part| Profile {
        inside: (0..=separation).map(|tau| ratio(part, tau)).collect(),
        outside: ratio(part, separation + 1),
    }))
}
