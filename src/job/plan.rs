//! The order of a configuration's measurements.
//!
//! Every operator and propagator is made once, just before its first use, and freed right after its
//! last. The entries of one source are taken together, so that its propagators never outlive it.

use std::collections::HashSet;

use crate::deck::{Deck, Mesons};

/// A propagator, by the deck's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Propagator<'a> {
    pub quark: &'a str,
    pub source: &'a str,
    /// A sink that smears; without one, the solution itself.
    pub sink: Option<&'a str>,
}

impl<'a> Propagator<'a> {
    /// The two that an entry contracts.
    pub fn of(entry: &'a Mesons, deck: &Deck) -> [Self; 2] {
        let sink = deck.sink(&entry.sink).smear.map(|_| entry.sink.as_str());
        entry.quarks.each_ref().map(|quark| Self { quark, source: &entry.source, sink })
    }

    pub fn unsmeared(self) -> Self {
        Self { sink: None, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step<'a> {
    /// Builds this quark's operator.
    Build(&'a str),
    Solve(Propagator<'a>),
    /// Makes this propagator from a copy of the unsmeared one.
    Smear(Propagator<'a>),
    /// Measures this entry of `[[mesons]]`.
    Contract(usize),
    FreeOperator(&'a str),
    FreePropagator(Propagator<'a>),
}

pub fn steps(deck: &Deck) -> Vec<Step<'_>> {
    let first_of_source =
        |entry: &Mesons| deck.mesons.iter().position(|m| m.source == entry.source);
    let mut entries: Vec<_> = deck.mesons.iter().enumerate().collect();
    entries.sort_by_cached_key(|(_, entry)| first_of_source(entry));

    // Each step, with the steps that would free its inputs.
    let mut work = Vec::new();
    for (number, entry) in entries {
        let pair = Propagator::of(entry, deck);
        for solution in pair.map(Propagator::unsmeared) {
            work.push((Step::Build(solution.quark), vec![]));
            work.push((Step::Solve(solution), vec![Step::FreeOperator(solution.quark)]));
        }
        for smeared in pair.into_iter().filter(|propagator| propagator.sink.is_some()) {
            work.push((Step::Smear(smeared), vec![Step::FreePropagator(smeared.unsmeared())]));
        }
        work.push((Step::Contract(number), pair.map(Step::FreePropagator).to_vec()));
    }

    // Of the steps that make a thing the first stays, and of those that free it the last.
    let mut seen = HashSet::new();
    work.retain(|&(step, _)| seen.insert(step));
    let all = work.into_iter().flat_map(|(step, frees)| [step].into_iter().chain(frees));
    let mut seen = HashSet::new();
    let mut steps: Vec<_> = all.rev().filter(|&step| seen.insert(step)).collect();
    steps.reverse();
    steps
}

/// The most propagators that exist at one time.
pub fn most_propagators(steps: &[Step]) -> usize {
    let alive = steps.iter().scan(0, |alive, step| {
        match step {
            Step::Solve(_) | Step::Smear(_) => *alive += 1,
            Step::FreePropagator(_) => *alive -= 1,
            _ => {}
        }
        Some(*alive)
    });
    alive.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// A deck with an entry for each first quark, second quark, source and sink.
    fn deck(entries: &[[usize; 4]]) -> Deck {
        let mut text = "gauge.file = 'links'\n".to_owned();
        for i in 0..3 {
            text += &format!("quark.q{i}.kappa = 0.1\nsource.s{i}.type = 'point'\n");
            text += &format!("sink.k{i}.smear = {{ width = 1, steps = 1 }}\n");
        }
        for [first, second, source, sink] in entries {
            let sink = if *sink == 0 { "point".into() } else { format!("k{sink}") };
            text += &format!("[[mesons]]\nquarks = ['q{first}', 'q{second}']\n");
            text += &format!("source = 's{source}'\nsink = '{sink}'\n");
        }
        Deck::parse(&text, "deck", &[]).unwrap()
    }

    #[test]
    fn sources_are_taken_in_turn_and_the_operator_goes_before_the_last_contraction() {
        let deck = deck(&[[0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]);
        let [a, b] = ["s0", "s1"].map(|source| Propagator { quark: "q0", source, sink: None });
        use Step::*;
        let first = [Build("q0"), Solve(a), Contract(0), Contract(2), FreePropagator(a)];
        let second = [Solve(b), FreeOperator("q0"), Contract(1), FreePropagator(b)];
        assert_eq!(steps(&deck), [&first[..], &second].concat());
        assert_eq!(most_propagators(&steps(&deck)), 1);
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn everything_is_made_once_and_is_there_when_needed(
            entries in prop::collection::vec(prop::array::uniform4(0..3usize), 1..8)
        ) {
            let deck = deck(&entries);
            let (mut operators, mut propagators, mut done) = <(HashSet<_>, HashSet<_>, HashSet<_>)>::default();
            for step in steps(&deck) {
                let possible = match step {
                    Step::Build(quark) => operators.insert(quark),
                    Step::Solve(p) => operators.contains(p.quark) && propagators.insert(p),
                    Step::Smear(p) => propagators.contains(&p.unsmeared()) && propagators.insert(p),
                    Step::Contract(entry) => {
                        let pair = Propagator::of(&deck.mesons[entry], &deck);
                        pair.iter().all(|p| propagators.contains(p))
                    }
                    Step::FreeOperator(quark) => operators.remove(quark),
                    Step::FreePropagator(p) => propagators.remove(&p),
                };
                prop_assert!(possible && done.insert(step), "{step:?}");
            }
            prop_assert!(operators.is_empty() && propagators.is_empty());
            prop_assert!((0..entries.len()).all(|entry| done.contains(&Step::Contract(entry))));
        }
    }
}
