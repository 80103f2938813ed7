//! What the results of one configuration, from any folders, say of its weight.

use super::measured::Measured;
use crate::deck::NeededFactor;
use crate::quarks::Factor;
use crate::tasks::WeightRow;

/// The place in `known` of the factor at this `place` of a `list`. A deck may have two quarks that are alike, and
/// then the second stands for the second.
fn find<'a>(
    known: impl IntoIterator<Item = &'a NeededFactor>,
    list: &[NeededFactor],
    place: usize,
) -> Option<usize> {
    let earlier = list[..place].iter().filter(|other| other.is(&list[place])).count();
    let alike = known.into_iter().enumerate().filter(|(_, other)| other.is(&list[place]));
    alike.map(|(place, _)| place).nth(earlier)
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
pub enum Entry<'a> {
    Found(&'a WeightRow),
    Missing,
    /// Its own chain has no such factor.
    Needless,
}

#[derive(Default)]
pub struct Weighing {
    /// The factors that the chain which made the links calls for, if that is known.
    of_chain: Option<Vec<NeededFactor>>,
    /// Those that each deck has measured.
    of_decks: Vec<Vec<NeededFactor>>,
    /// The best estimate of each.
    rows: Vec<(NeededFactor, WeightRow)>,
    /// Whether a file of openQCD's holds it.
    is_from_openqcd: bool,
}

impl Weighing {
    pub fn add(&mut self, Measured { stored, decks, .. }: &Measured) {
        let chain = decks.generating().filter(|deck| deck.generate.is_some());
        let of_chain =
            chain.map(|deck| deck.needed_factors()).or(stored.run.needed_weights.clone());
        let of_decks = Vec::from_iter(decks.measuring.iter().map(|deck| deck.needed_factors()));
        let defined = |row: &WeightRow| {
            let mut all = of_decks.iter().flatten();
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
        self.of_chain = self.of_chain.take().or(of_chain);
        self.of_decks.extend(of_decks);
        self.is_from_openqcd |= stored.configuration.format.as_deref() == Some("openqcd");
    }

    /// Whether it is from openQCD, and no deck says what made it.
    pub fn is_foreign(&self) -> bool {
        self.is_from_openqcd && self.of_chain.is_none()
    }

    /// Those of its chain, or else all that are measured.
    pub fn needed(&self) -> Vec<NeededFactor> {
        let mut needed = Vec::new();
        match &self.of_chain {
            Some(of_chain) => merge(&mut needed, of_chain),
            None => self.of_decks.iter().for_each(|factors| merge(&mut needed, factors)),
        }
        needed
    }

    /// A factor that is measured although its chain has no such weight.
    pub fn stray(&self) -> Option<&NeededFactor> {
        let of_chain = self.of_chain.as_ref()?;
        self.of_decks.iter().flatten().find(|factor| !of_chain.iter().any(|own| own.is(factor)))
    }

    /// Without a chain to decide, one of two factors that correct the same thing. One deck may have both for two
    /// quarks.
    pub fn rival(&self) -> Option<&NeededFactor> {
        let has =
            |list: &[NeededFactor], factor: &NeededFactor| list.iter().any(|own| own.is(factor));
        let are_rivals = |a: &NeededFactor, b: &NeededFactor| {
            a.is_rival_of(b) && !self.of_decks.iter().any(|list| has(list, a) && has(list, b))
        };
        let all = || self.of_decks.iter().flatten();
        all().find(|a| self.of_chain.is_none() && all().any(|b| are_rivals(a, b)))
    }

    /// What it has for the factor at this `place` among those that the ensemble has `needed`.
    pub fn entry(&self, needed: &[NeededFactor], place: usize) -> Entry<'_> {
        if self.of_chain.as_ref().is_some_and(|own| find(own, needed, place).is_none()) {
            return Entry::Needless;
        }
        let found = find(self.rows.iter().map(|(factor, _)| factor), needed, place);
        found.map_or(Entry::Missing, |known| Entry::Found(&self.rows[known].1))
    }
}
