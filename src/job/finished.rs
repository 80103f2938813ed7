//! Whether a stored result is the one that this deck would compute.
//!
//! A result holds the deck that made it and the fingerprint of its links. Only what can change the
//! physics is compared, so a job may be run again on other ranks, or for more configurations.

use serde::Deserialize;
use serde_json::{Value, json};

use super::chain;
use crate::deck::{Deck, Links, Mesons, Quark};

/// The part of a result file that says what it belongs to.
#[derive(Deserialize)]
struct Stored {
    run: StoredRun,
    configuration: StoredLinks,
}

#[derive(Deserialize)]
struct StoredRun {
    deck: String,
}

#[derive(Deserialize)]
struct StoredLinks {
    lattice: [usize; 4],
    fingerprint: String,
}

/// The result that a job wants.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub deck: &'a Deck,
    pub size: [usize; 4],
    /// The configuration's place in the chain; 1 without a chain.
    pub number: usize,
    /// Of the links, once they are known.
    pub fingerprint: Option<&'a str>,
}

impl Wanted<'_> {
    /// Says how the result file with these bytes differs, if it does.
    pub fn compare(&self, bytes: &[u8]) -> Result<(), String> {
        let unknown = || "is not a result that this version of latqcd can read".to_owned();
        let Stored { run, configuration } = serde_json::from_slice(bytes).map_err(|_| unknown())?;
        let earlier = Deck::parse(&run.deck, "", &[]).map_err(|_| unknown())?;
        if configuration.lattice != self.size {
            return Err(format!("belongs to the lattice {:?}", configuration.lattice));
        }
        let [now, before] = [self.deck, &earlier].map(|deck| physics(deck, self.number));
        if let Some(((what, _), _)) = now.iter().zip(&before).find(|(now, before)| now != before) {
            return Err(format!("was computed with {what}"));
        }
        match self.fingerprint {
            Some(links) if links != configuration.fingerprint => {
                Err("belongs to other links".into())
            }
            _ => Ok(()),
        }
    }
}

/// All that a result depends on, each part with the words for a change in it.
fn physics(deck: &Deck, number: usize) -> [(&'static str, Value); 6] {
    let chain = deck.generate.as_ref().map(|chain| {
        let updates = chain::updates(chain, number);
        json!([
            chain.algorithm,
            chain.action,
            chain.beta,
            chain.overrelaxation,
            updates,
            deck.run.seed
        ])
    });
    // A file may have moved: its links are known by their fingerprint.
    let start = deck.gauge.as_ref().map(|gauge| match gauge.links {
        Links::Start(start) => json!(start),
        Links::File(_) | Links::Files(_) => json!(gauge.reunitarise),
    });
    let quark = |name: &String| {
        let quark @ Quark { mass: _, csw, boundary, twist, anisotropy, solver, .. } =
            &deck.quarks[name];
        let solver = json!([solver.method, solver.tolerance, solver.precision]);
        json!([quark.m0(), csw, boundary, twist, anisotropy, solver])
    };
    let each = |part: &dyn Fn(&Mesons) -> Value| deck.mesons.iter().map(part).collect();
    [
        ("another [generate] or run.seed", json!(chain)),
        ("another [gauge]", json!(start)),
        ("other [[mesons]]", json!(deck.mesons)),
        ("other quarks or solvers", each(&|entry| json!(entry.quarks.each_ref().map(quark)))),
        ("another source", each(&|entry| json!(deck.sources[&entry.source]))),
        ("another sink", each(&|entry| json!(deck.sink(&entry.sink)))),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How the first result of the example deck differs from what it gives with `setting`.
    fn difference(setting: &str) -> Option<String> {
        let deck = |settings: &[String]| {
            Deck::parse(include_str!("../../input/pion.toml"), "", settings).unwrap()
        };
        let (before, now) = (deck(&[]), deck(&[setting.into()]));
        let stored = json!({
            "run": {"deck": before.as_run()},
            "configuration": {"lattice": before.lattice.size, "fingerprint": "0"},
        });
        let size = now.lattice.size.unwrap();
        let wanted = Wanted { deck: &now, size, number: 1, fingerprint: Some("0") };
        wanted.compare(stored.to_string().as_bytes()).err()
    }

    #[test]
    fn only_physics_makes_a_result_another() {
        for harmless in [
            "run.threads=3",
            "run.gpu_memory=1GiB",
            "run.transport=staged",
            "lattice.ranks=[1,1,1,2]",
            "generate.configurations=9",
            "generate.separation=3",
            "generate.save=none",
            "quark.light.solver.columns=1",
            "quark.unused.kappa=0.1",
        ] {
            assert_eq!(difference(harmless), None, "{harmless}");
        }
        for (setting, named) in [
            ("run.seed=2", "run.seed"),
            ("lattice.size.3=32", "lattice"),
            ("gauge.start=hot", "[gauge]"),
            ("generate.thermalize=51", "[generate]"),
            ("quark.light.kappa=0.131", "quarks"),
            ("quark.light.solver.tolerance=1e-12", "solvers"),
            ("source.origin.position=[0,0,0,1]", "source"),
            ("mesons.0.momenta=[1,0,0]", "[[mesons]]"),
        ] {
            assert!(difference(setting).is_some_and(|text| text.contains(named)), "{setting}");
        }
    }
}
