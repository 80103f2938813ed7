//! What the results of one configuration, from any folders, say of its weight.

use super::measured::{Factors, Measured};
use crate::deck::NeededFactor;
use crate::quarks::Factor;
use crate::tasks::WeightRow;

/// The place in `known` of the factor at this `place` of a `list`. A deck may have two quarks that
/// are alike, so the n-th of a kind in `list` is the n-th of that kind in `known`.
fn find<'a>(
    known: impl IntoIterator<Item = &'a NeededFactor>,
    list: &[NeededFactor],
    place: usize,
) -> Option<usize> {
    let earlier = list[..place].iter().filter(|other| other.is(&list[place])).count();
    let alike = known.into_iter().enumerate().filter(|(_, other)| other.is(&list[place]));
    alike.map(|(place, _)| place).nth(earlier)
}

fn has(list: &[NeededFactor], factor: &NeededFactor) -> bool {
    list.iter().any(|own| own.is(factor))
}

fn each_factor(lists: &[Factors]) -> impl Iterator<Item = &NeededFactor> {
    lists.iter().flat_map(|list| list.iter())
}

/// Adds the `new` factors that are not there yet.
pub fn merge(known: &mut Vec<NeededFactor>, new: &[NeededFactor]) {
    for (place, factor) in new.iter().enumerate() {
        if find(&*known, new, place).is_none() {
            known.push(factor.clone());
        }
    }
}

pub fn in_words(needed: &NeededFactor) -> String {
    let what = match needed.factor {
        Factor::TwistedMass { .. } => "twisted mass",
        Factor::Rational { .. } => "rational function",
        Factor::Sign => "sign",
    };
    format!("the {what} of {}", needed.quark)
}

/// What a configuration has for a factor of its ensemble.
pub enum Lookup<'a> {
    Found(&'a WeightRow),
    Missing,
    /// Its own chain has no such factor.
    Needless,
}

#[derive(Default)]
pub struct Weighing {
    /// The factors that the chain which made the links calls for, if that is known.
    of_chain: Option<Factors>,
    /// Those that each deck has measured.
    of_decks: Vec<Factors>,
    /// The best estimate of each.
    rows: Vec<(NeededFactor, WeightRow)>,
    /// Whether a file of openQCD's holds it.
    is_from_openqcd: bool,
}

impl Weighing {
    pub fn add(&mut self, Measured { stored, decks, .. }: &Measured) {
        let defined = |row: &WeightRow| {
            let mut all = each_factor(&decks.measured_factors);
            let factor = all.find(|own| (&own.quark, own.factor) == (&row.quark, row.factor))?;
            Some((factor.clone(), row.clone()))
        };
        let (factors, rows): (Vec<_>, Vec<_>) =
            WeightRow::best_of(&stored.weights).into_iter().filter_map(defined).unzip();
        for (place, row) in rows.into_iter().enumerate() {
            match find(self.rows.iter().map(|(factor, _)| factor), &factors, place) {
                Some(known) if row.samples() > self.rows[known].1.samples() => {
                    self.rows[known].1 = row
                }
                Some(_) => {}
                None => self.rows.push((factors[place].clone(), row)),
            }
        }
        if self.of_chain.is_none() {
            let of_file = || stored.run.needed_weights.as_deref().map(Factors::from);
            self.of_chain = decks.chain_factors.clone().or_else(of_file);
        }
        self.of_decks.extend_from_slice(&decks.measured_factors);
        self.is_from_openqcd |= stored.configuration.format.as_deref() == Some("openqcd");
    }

    /// Whether it is from openQCD, and no deck says what made it.
    pub fn is_foreign(&self) -> bool {
        self.is_from_openqcd && self.of_chain.is_none()
    }

    /// The factors of its chain, or else those of each deck that has measured it.
    pub fn needed(&self) -> &[Factors] {
        if self.of_chain.is_some() { self.of_chain.as_slice() } else { &self.of_decks }
    }

    /// A factor that is measured although its chain has no such weight.
    pub fn stray(&self) -> Option<&NeededFactor> {
        let of_chain = self.of_chain.as_ref()?;
        each_factor(&self.of_decks).find(|factor| !has(of_chain, factor))
    }

    /// Without a chain to decide, one of two factors that correct the same thing. One deck may have
    /// both, for two quarks.
    pub fn rival(&self) -> Option<&NeededFactor> {
        let are_rivals = |a: &NeededFactor, b: &NeededFactor| {
            a.is_rival_of(b) && !self.of_decks.iter().any(|list| has(list, a) && has(list, b))
        };
        let all = || each_factor(&self.of_decks);
        all().find(|a| self.of_chain.is_none() && all().any(|b| are_rivals(a, b)))
    }

    /// What it has for the factor at this `place` among those that the ensemble has `needed`.
    pub fn look_up(&self, needed: &[NeededFactor], place: usize) -> Lookup<'_> {
        if self.of_chain.as_deref().is_some_and(|own| find(own, needed, place).is_none()) {
            return Lookup::Needless;
        }
        let found = find(self.rows.iter().map(|(factor, _)| factor), needed, place);
        found.map_or(Lookup::Missing, |known| Lookup::Found(&self.rows[known].1))
    }
}
