//! The order of a configuration's measurements.
//!
//! Every set of smeared links, operator and propagator is made once, just before its first use, and
//! freed right after its last. The entries of one source are taken together, so that its
//! propagators never outlive it.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};

use super::measure::lightest_of;
use crate::deck::{Deck, LinkSmearing, Smear};

/// Smeared links, known by how they are made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recipe(pub LinkSmearing);

/// A deck holds no NaN.
impl Eq for Recipe {}

impl Hash for Recipe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.steps, self.0.spatial).hash(state);
    }
}

/// A propagator, by the deck's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Propagator<'a> {
    pub quark: &'a str,
    pub source: &'a str,
    /// A sink that smears; without one, the solution itself.
    pub sink: Option<&'a str>,
}

impl Propagator<'_> {
    pub fn unsmeared(self) -> Self {
        Self { sink: None, ..self }
    }

    /// The smearing of its sink.
    pub fn smear(self, deck: &Deck) -> Option<Smear> {
        deck.sink(self.sink?).smear
    }
}

/// An entry of `[[mesons]]`, which has two quarks, or of `[[baryons]]`, which has three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry<'a> {
    /// Its place in that list.
    pub number: usize,
    pub quarks: &'a [String],
    pub source: &'a str,
    pub sink: &'a str,
}

impl<'a> Entry<'a> {
    /// The mesons and then the baryons, in the order of the deck.
    pub fn all(deck: &'a Deck) -> Vec<Self> {
        let numbers = (0..deck.mesons.len()).chain(0..deck.baryons.len());
        let all = numbers.zip(deck.contractions());
        all.map(|(number, (quarks, source, sink))| Self { number, quarks, source, sink }).collect()
    }

    pub fn is_baryon(self) -> bool {
        self.quarks.len() == 3
    }

    /// The propagator of each of its quarks.
    pub fn propagators(self, deck: &Deck) -> Vec<Propagator<'a>> {
        let (source, sink) = (self.source, deck.sink(self.sink).smear.map(|_| self.sink));
        self.quarks.iter().map(|quark| Propagator { quark, source, sink }).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step<'a> {
    Flow,
    WilsonLoops,
    SmearLinks(Recipe),
    /// Builds this quark's operator.
    Build(&'a str),
    Solve(Propagator<'a>),
    /// Makes this propagator from a copy of the unsmeared one.
    Smear(Propagator<'a>),
    /// Makes it from the unsmeared one itself, which has no other use left.
    SmearInPlace(Propagator<'a>),
    Contract(Entry<'a>),
    FreeLinks(Recipe),
    FreeOperator(&'a str),
    /// Frees this quark's near-null vectors, if any were found.
    FreeSubspaces(&'a str),
    FreePropagator(Propagator<'a>),
}

impl Step<'_> {
    /// Whether it does more than free memory.
    pub fn is_work(self) -> bool {
        !matches!(
            self,
            Self::FreeLinks(_)
                | Self::FreeOperator(_)
                | Self::FreeSubspaces(_)
                | Self::FreePropagator(_)
        )
    }
}

/// The name of the step in a plan and in the log.
impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Flow => write!(f, "flowing the links"),
            Self::WilsonLoops => write!(f, "measuring Wilson loops"),
            Self::SmearLinks(Recipe(links)) => {
                write!(f, "smearing links in {} step(s)", links.steps)
            }
            Self::Build(quark) => write!(f, "setting up the operator of {quark}"),
            Self::Solve(p) => write!(f, "solving {} from {}", p.quark, p.source),
            Self::Smear(p) | Self::SmearInPlace(p) => {
                let sink = p.sink.unwrap_or_default();
                write!(f, "smearing {} from {} for the sink {sink}", p.quark, p.source)
            }
            Self::Contract(Entry { quarks, source, sink, .. }) => {
                write!(f, "contracting {} from {source} to {sink}", quarks.join("-"))
            }
            Self::FreeLinks(_) => write!(f, "freeing smeared links"),
            Self::FreeOperator(quark) => write!(f, "freeing the operator of {quark}"),
            Self::FreeSubspaces(quark) => write!(f, "freeing the near-null vectors of {quark}"),
            Self::FreePropagator(p) => write!(f, "freeing {} from {}", p.quark, p.source),
        }
    }
}

pub fn steps(deck: &Deck) -> Vec<Step<'_>> {
    // Each step, with the steps that would free its inputs.
    let mut work = Vec::new();
    let mut add = |step, links: &[Option<LinkSmearing>], frees: &[_]| {
        let recipes = links.iter().flatten().copied().map(Recipe);
        work.extend(recipes.clone().map(|recipe| (Step::SmearLinks(recipe), Vec::new())));
        work.push((step, frees.iter().copied().chain(recipes.map(Step::FreeLinks)).collect()));
    };
    if deck.flow.is_some() {
        add(Step::Flow, &[], &[]);
    }
    if let Some(loops) = deck.wilson_loops {
        add(Step::WilsonLoops, &[loops.links], &[]);
    }
    let lightest = lightest_of(deck);
    let (mut entries, mut firsts) = (Entry::all(deck), HashMap::new());
    entries.iter().enumerate().for_each(|(n, entry)| _ = firsts.entry(entry.source).or_insert(n));
    entries.sort_by_key(|entry| firsts[entry.source]);
    for entry in entries {
        let propagators = entry.propagators(deck);
        let of_source = deck.sources[entry.source].smear.and_then(|smear| smear.links);
        for solution in propagators.iter().map(|propagator| propagator.unsmeared()) {
            let (quark, of_quark) = (solution.quark, deck.quarks[solution.quark].links);
            add(Step::Build(quark), &[of_quark], &[]);
            let frees = [Step::FreeOperator(quark), Step::FreeSubspaces(lightest[quark])];
            add(Step::Solve(solution), &[of_quark, of_source], &frees);
        }
        for &smeared in &propagators {
            let Some(Smear { links, .. }) = smeared.smear(deck) else { continue };
            add(Step::Smear(smeared), &[links], &[Step::FreePropagator(smeared.unsmeared())]);
        }
        let frees: Vec<_> = propagators.into_iter().map(Step::FreePropagator).collect();
        add(Step::Contract(entry), &[], &frees);
    }

    // Of the steps that make a thing the first stays, and of those that free it the last.
    let mut seen = HashSet::new();
    work.retain(|&(step, _)| seen.insert(step));
    let all = work.into_iter().flat_map(|(step, frees)| [step].into_iter().chain(frees));
    let mut seen = HashSet::new();
    let mut steps: Vec<_> = all.rev().filter(|&step| seen.insert(step)).collect();
    steps.reverse();
    steps.dedup_by(|next, step| match (*step, *next) {
        (Step::Smear(smeared), Step::FreePropagator(_)) => {
            *step = Step::SmearInPlace(smeared);
            true
        }
        _ => false,
    });
    steps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// A deck with an entry for each source, sink and two or three quarks. Quarks, sources and
    /// sinks share their smeared links.
    fn deck(entries: &[Vec<usize>]) -> Deck {
        let mut text = "gauge.file = 'links'\n".to_owned();
        for i in 0..3 {
            let links = [
                "",
                ", links = { type = 'stout', rho = 0.1 }",
                ", links = { type = 'stout', rho = 0.2 }",
            ][i];
            let smear = format!("smear = {{ width = 1, steps = 1{links} }}");
            text += &format!("quark.q{i} = {{ kappa = 0.1{links} }}\n");
            text += &format!("source.s{i}.{smear}\nsink.k{i}.{smear}\n");
        }
        for entry in entries {
            let (source, sink) = (entry[0], ["point", "k1", "k2"][entry[1]]);
            let quarks: Vec<_> = entry[2..].iter().map(|n| format!("q{n}")).collect();
            text += if quarks.len() == 2 { "[[mesons]]\n" } else { "[[baryons]]\n" };
            text += &format!("quarks = {quarks:?}\nsource = 's{source}'\nsink = '{sink}'\n");
        }
        Deck::parse(&text, "deck", &[]).unwrap()
    }

    #[test]
    fn sources_are_taken_in_turn_and_the_last_sink_needs_no_copy() {
        let deck = deck(&[vec![0, 0, 0, 0], vec![1, 1, 0, 0], vec![0, 0, 0, 0, 0]]);
        let [a, b] = ["s0", "s1"].map(|source| Propagator { quark: "q0", source, sink: None });
        let (c, entries) = (Propagator { sink: Some("k1"), ..b }, Entry::all(&deck));
        let links = Recipe(deck.quarks["q1"].links.unwrap());
        use Step::*;
        let expected = [
            &[Build("q0"), Solve(a), Contract(entries[0]), Contract(entries[2]), FreePropagator(a)]
                [..],
            &[SmearLinks(links), Solve(b), FreeOperator("q0"), FreeSubspaces("q0")],
            &[SmearInPlace(c), FreeLinks(links), Contract(entries[1]), FreePropagator(c)],
        ];
        assert_eq!(steps(&deck), expected.concat());
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn everything_is_made_once_and_is_there_when_needed(
            entries in prop::collection::vec(prop::collection::vec(0..3usize, 4..6), 1..8)
        ) {
            let deck = deck(&entries);
            let (mut operators, mut propagators, mut done) = <(HashSet<_>, HashSet<_>, HashSet<_>)>::default();
            let mut links = HashSet::new();
            for step in steps(&deck) {
                let has = |wanted: Option<LinkSmearing>| wanted.is_none_or(|wanted| links.contains(&Recipe(wanted)));
                let smears = |smear: Option<Smear>| has(smear.unwrap().links);
                let possible = match step {
                    Step::Flow | Step::WilsonLoops => false,
                    Step::SmearLinks(recipe) => links.insert(recipe),
                    Step::Build(quark) => has(deck.quarks[quark].links) && operators.insert(quark),
                    Step::Solve(p) => {
                        operators.contains(p.quark) && smears(deck.sources[p.source].smear) && propagators.insert(p)
                    }
                    Step::Smear(p) => smears(p.smear(&deck)) && propagators.contains(&p.unsmeared()) && propagators.insert(p),
                    Step::SmearInPlace(p) => smears(p.smear(&deck)) && propagators.remove(&p.unsmeared()) && propagators.insert(p),
                    Step::Contract(entry) => entry.propagators(&deck).iter().all(|p| propagators.contains(p)),
                    Step::FreeLinks(recipe) => links.remove(&recipe),
                    Step::FreeOperator(quark) => operators.remove(quark),
                    Step::FreeSubspaces(quark) => done.contains(&Step::FreeOperator(quark)),
                    Step::FreePropagator(p) => propagators.remove(&p),
                };
                prop_assert!(possible && done.insert(step), "{step:?}");
            }
            prop_assert!(operators.is_empty() && propagators.is_empty() && links.is_empty());
            prop_assert_eq!(done.iter().filter(|step| matches!(step, Step::Contract(_))).count(), entries.len());
        }
    }
}
