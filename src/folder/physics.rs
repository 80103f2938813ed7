//! The keys of a deck that its results depend on, and how two decks differ in them.
//!
//! A key counts unless it is known to be harmless, so a new one is safe by default. Each comparison
//! fails with words that follow the name of the earlier deck's file.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Map, Value, json};

use crate::deck::{Deck, Links, Start};
use crate::quarks::{Factor, SourceKind};

/// Keys that change no number. Files are known by their links.
const HARMLESS_STARTS: [&str; 8] = [
    "run.",
    "lattice.ranks",
    "lattice.force_halos",
    "gauge.file",
    "gauge.format",
    "gauge.numbering",
    "generate.configurations",
    "generate.save",
];

/// A sea quark's is part of its chain, but not of the ensemble.
const TOLERANCE: &str = ".solver.tolerance";

/// The range of a rational approximation changes a chain's bits, but not its weight. A chain that has
/// left its range goes on with a wider one. With given poles, the range is part of [`WEIGHTS`].
const RANGE: &str = ".range";

/// The flavours of each sea quark, as one value however the deck lists them.
const SEA: &str = "generate.hmc.sea";

/// The regulators and the rational functions that weights correct, likewise.
const WEIGHTS: &str = "generate.hmc.sea's weights";

const SEED: &str = "run.seed";

/// What a deck says of the links and of what is measured on them.
pub struct Physics {
    deck: Deck,
    /// Values by their keys, as `--set` spells them, in the order of the deck.
    keys: Map<String, Value>,
    /// The starts of the keys that define each thing that is measured, as `quark.light.` or `flow.`.
    measured: HashSet<String>,
    /// The same for the sea quarks.
    sea: HashSet<String>,
    /// The measurements and sources that depend on the gauge, each with whether it does so only through its
    /// noise.
    gauge_dependent: BTreeMap<String, bool>,
}

impl Physics {
    pub fn of(deck: &Deck, size: [usize; 4]) -> Self {
        let usage = &deck.usage;
        let used = [("quark", &usage.quarks), ("source", &usage.sources), ("sink", &usage.sinks)];
        let mut measured = HashSet::new();
        for (table, names) in used {
            measured.extend(names.iter().map(|name| format!("{table}.{name}.")));
        }
        let mut tables = deck.tables();
        tables["lattice"]["size"] = json!(size);
        // The other keys of a solver say how it gets there.
        for (name, quark) in deck.quarks.iter() {
            tables["quark"][name]["solver"] = json!({"tolerance": quark.solver.tolerance});
        }
        for kind in deck.asked_kinds() {
            if kind.is_array {
                tables.remove(kind.table);
            } else if let Value::Object(table) = &mut tables[kind.table] {
                table.retain(|key, _| !kind.extent.contains(&key.as_str()));
                measured.insert(format!("{}.", kind.table));
            }
        }
        let sea = deck.sea().into_keys().map(|quark| format!("quark.{quark}.")).collect();

        let kinds = deck.asked_kinds().filter(|kind| !kind.is_gauge_invariant);
        let mut gauge_dependent = BTreeMap::from_iter(
            kinds.map(|kind| (kind.table.to_owned(), kind.has_gauge_invariant_mean)),
        );
        for name in &usage.sources {
            let kind = deck.sources[name].kind;
            if kind != SourceKind::Point {
                gauge_dependent.insert(format!("source.{name}"), kind == SourceKind::Z2);
            }
        }

        let mut keys = Map::new();
        tables.into_iter().for_each(|(table, value)| flatten(table, value, &mut keys));
        keys.retain(|key, _| {
            let is_harmless = HARMLESS_STARTS.iter().any(|start| key.starts_with(start))
                || (key.starts_with(SEA) && (key.ends_with(RANGE) || key.ends_with(".sign")))
                || (key.starts_with("source.") && key.ends_with(".count"))
                || (key == "gauge.reunitarise" && matches!(deck.links(), Some(Links::Start(_))));
            !is_harmless
        });
        for (key, value) in deck.defining_keys() {
            measured.extend(key.rsplit_once('.').map(|(table, _)| format!("{table}.")));
            flatten(key, value, &mut keys);
        }
        keys.insert(SEED.into(), deck.run.seed.into());
        if deck.generate.is_some() {
            keys.insert(SEA.into(), json!(deck.sea()));
            let factors = deck.factors().into_iter().filter(|&(_, factor)| factor != Factor::Sign);
            let factors =
                BTreeSet::from_iter(factors.map(|(quark, factor)| format!("{quark}: {factor}")));
            keys.extend((!factors.is_empty()).then(|| (WEIGHTS.into(), json!(factors))));
        }
        Self { deck: deck.clone(), keys, measured, sea, gauge_dependent }
    }

    pub fn deck(&self) -> &Deck {
        &self.deck
    }

    /// Both decks make the same chain.
    pub fn is_the_chain_of(&self, earlier: &Self) -> Result<(), String> {
        let tables = ["lattice.", "gauge.", "generate.", SEED];
        self.agrees(earlier, |key| {
            tables.iter().any(|table| key.starts_with(table)) || is_of(key, &self.sea)
        })
    }

    /// The links of both decks may be of one ensemble. Only a chain says what action they have.
    pub fn shares_the_ensemble_of(&self, earlier: &Self) -> Result<(), String> {
        let are_chains = self.deck.generate.is_some() && earlier.deck.generate.is_some();
        self.agrees(earlier, |key| {
            let is_action =
                ["generate.action", "generate.c1", "generate.cg", "generate.beta", SEA, WEIGHTS]
                    .contains(&key)
                    || (is_of(key, &self.sea) && !key.ends_with(TOLERANCE));
            key.starts_with("lattice.") || (are_chains && is_action)
        })
    }

    /// What both decks use under one name, they define alike. So their results can be averaged.
    pub fn defines_things_as(&self, earlier: &Self) -> Result<(), String> {
        let read_files = self.deck.generate.is_none() && earlier.deck.generate.is_none();
        self.agrees(earlier, |key| {
            let both = [self, earlier];
            if key == "gauge.reunitarise" {
                return read_files && both.iter().all(|deck| deck.keys.contains_key(key));
            }
            key.starts_with("lattice.")
                || both.iter().all(|deck| {
                    is_of(key, &deck.measured)
                        || (is_of(key, &deck.sea) && !key.ends_with(TOLERANCE))
                })
        })?;
        let mut shared = self.gauge_dependent.keys();
        let shared = shared.find(|&name| earlier.gauge_dependent.contains_key(name));
        shared.map_or(Ok(()), |name| self.has_the_gauge_of(earlier, name))
    }

    /// This deck's rows may stand beside those of the `earlier` deck in the result of one
    /// configuration, and may be left out where that has them.
    pub fn can_add_to(&self, earlier: &Self) -> Result<(), String> {
        self.defines_things_as(earlier)?;
        let (now, before) = (&self.deck, &earlier.deck);
        let is_hot = now.generate.is_none() && now.links() == Some(Links::Start(Start::Hot));
        let mut sources = now.usage.sources.intersection(&before.usage.sources);
        let mut random = now.asked_kinds().filter(|kind| kind.is_random);
        if is_hot
            || sources.any(|name| now.sources[name].is_random())
            || random.any(|kind| before.asked_kinds().any(|other| other.table == kind.table))
        {
            self.agrees(earlier, |key| key == SEED)?;
        }
        // The result would name a gauge that its new rows are not in. Noise has the same mean in any.
        let mut dependent = self.gauge_dependent.iter().filter(|&(_, is_noise)| !is_noise);
        if let (Some((name, _)), Some(_)) = (dependent.next(), before.gauge()) {
            self.has_the_gauge_of(earlier, name)?;
        }
        for quark in now.usage.quarks.intersection(&before.usage.quarks) {
            let [wanted, had] = [now, before].map(|d| d.quarks[quark].solver.time_slice_tolerance);
            if wanted.is_some_and(|wanted| had.is_none_or(|had| had > wanted)) {
                let key = format!("quark.{quark}.solver.time_slice_tolerance");
                return Err(difference(&key, had.map(Value::from).as_ref(), Some(&json!(wanted))));
            }
        }
        Ok(())
    }

    /// [`Physics::can_add_to`] for a `deck` and the text of an `earlier` one, on a lattice of this size.
    pub fn agree(deck: &Deck, earlier: &str, size: [usize; 4]) -> Result<(), String> {
        let earlier =
            Deck::stored(&deck.kinds(), earlier).ok_or("has a deck that cannot be read")?;
        Self::of(deck, size).can_add_to(&Self::of(&earlier, size))
    }

    /// The error names the table that is `dependent` on it.
    fn has_the_gauge_of(&self, earlier: &Self, dependent: &str) -> Result<(), String> {
        self.agrees(earlier, |key| key.starts_with("gauge_fixing.")).map_err(|how| {
            format!("{how}, which matters as long as it measures with `{dependent}`")
        })
    }

    /// Fails with the first key that `counts` and differs.
    fn agrees(&self, earlier: &Self, counts: impl Fn(&str) -> bool) -> Result<(), String> {
        // A value that has changed says more than a key that has gone or come because of it.
        let shared = earlier.keys.keys().filter(|key| self.keys.contains_key(*key));
        for key in shared.chain(earlier.keys.keys()).chain(self.keys.keys()) {
            let (now, before) = (self.keys.get(key), earlier.keys.get(key));
            if now != before && counts(key) {
                return Err(difference(key, before, now));
            }
        }
        Ok(())
    }
}

fn difference(key: &str, before: Option<&Value>, now: Option<&Value>) -> String {
    let had = before.map_or(format!("without {key}"), |value| format!("with {key} = {value}"));
    let has = now.map_or("none".into(), Value::to_string);
    format!("was computed {had}, but this deck has {has}")
}

/// Whether a key begins with one of these `starts`, which end in a dot.
fn is_of(key: &str, starts: &HashSet<String>) -> bool {
    key.match_indices('.').any(|(dot, _)| starts.contains(&key[..=dot]))
}

fn flatten(key: String, value: Value, keys: &mut Map<String, Value>) {
    let members: Vec<_> = match value {
        Value::Null => return,
        Value::Object(table) => table.into_iter().collect(),
        Value::Array(tables) if tables.iter().any(Value::is_object) => {
            (0..).map(|number: usize| number.to_string()).zip(tables).collect()
        }
        value => return drop(keys.insert(key, value)),
    };
    members.into_iter().for_each(|(name, value)| flatten(format!("{key}.{name}"), value, keys));
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEASUREMENTS: &str = "
        lattice.size = [4, 4, 4, 8]
        quark.light.kappa = 0.12
        quark.strange.kappa = 0.11
        source.origin.position = [0, 0, 0, 2]
        sink.wide.smear = { width = 1, steps = 2 }
        mesons = [{ quarks = ['light', 'light'], source = 'origin', sink = 'wide' }]
        baryons = [{ quarks = ['light', 'light', 'strange'], source = 'origin' }]
        flow.time = 1
    ";
    const CHAIN: &str = "
        gauge.start = 'cold'
        generate = { beta = 6, thermalize = 10, separation = 2, configurations = 3 }";
    const FILES: &str = "gauge.files = 'cfg.*'";

    fn physics(links: &str, settings: &[&str]) -> Physics {
        let settings: Vec<_> = settings.iter().map(ToString::to_string).collect();
        let deck = Deck::parse(&[MEASUREMENTS, links].concat(), "", &settings).unwrap();
        Physics::of(&deck, deck.lattice.size.unwrap())
    }

    /// After this change, whether the deck still has the same chain, has the same ensemble, defines
    /// things alike, and can add to the results.
    fn verdicts(links: &str, setting: &str) -> [bool; 4] {
        let (now, earlier) = (physics(links, &[setting]), physics(links, &[]));
        let key = setting.split('=').next().unwrap();
        [
            now.is_the_chain_of(&earlier),
            now.shares_the_ensemble_of(&earlier),
            now.defines_things_as(&earlier),
            now.can_add_to(&earlier),
        ]
        .map(|verdict| {
            let names_it = |text: &String| text.contains(key);
            verdict.inspect_err(|text| assert!(names_it(text), "{setting}: {text}")).is_ok()
        })
    }

    #[test]
    fn each_key_counts_for_what_it_can_change() {
        let harmless = [
            "run.threads=3",
            "run.gpu_memory=1GiB",
            "run.wall_time=1h",
            "run.formats=['hdf5']",
            "lattice.ranks=[1,1,1,2]",
            "lattice.force_halos=['t']",
            "gauge.reunitarise=false",
            "generate.configurations=9",
            "generate.save=none",
            "quark.light.solver.columns=1",
            "quark.light.solver.max_iterations=5",
            "quark.light.solver.method=cg",
            "quark.light.solver.precision=double",
            "quark.light.solver.multigrid.blocks=[[2,2,2,2]]",
            "quark.unused.kappa=0.1",
            "source.unused.type=z2",
            "fill_test.n=2",
        ];
        let replica =
            ["run.seed=2", "gauge.start=hot", "generate.thermalize=11", "generate.separation=3"];
        let lattice = ["lattice.size=[4,4,4,4]", "lattice.time_boundary=open"];
        let action = ["generate.beta=6.1", "generate.action=iwasaki"];
        let redefined = [
            "quark.light.kappa=0.121",
            "quark.strange.links={type='stout',rho=0.1}",
            "quark.light.solver.tolerance=1e-12",
            "source.origin.position=[0,0,0,1]",
            "sink.wide.smear.steps=3",
            "flow.step=0.02",
            "flow.action=zeuthen",
        ];
        let more = [
            "mesons.0.quarks=['strange','strange']",
            "mesons.0.momenta=[1,0,0]",
            "baryons.0.channels=['delta']",
            "wilson_loops.max=[2,2]",
            "flow.time=2",
        ];
        let finer = ["quark.light.solver.time_slice_tolerance=1e-9"];
        for (settings, expected) in [
            (&harmless[..], [true, true, true, true]),
            (&replica, [false, true, true, true]),
            (&lattice, [false, false, false, false]),
            (&action, [false, false, true, true]),
            (&redefined, [true, true, false, false]),
            (&more, [true, true, true, true]),
            (&finer, [true, true, true, false]),
        ] {
            for setting in settings {
                assert_eq!(verdicts(CHAIN, setting), expected, "{setting}");
            }
        }
    }

    #[test]
    fn sea_quarks_belong_to_the_links_and_their_tuning_to_the_chain() {
        let sea = "[{ quark = 'light', flavours = 2 }, { quark = 'charm', flavours = 1 }]";
        let hmc = CHAIN.replace("beta", &format!("algorithm = 'hmc', hmc.sea = {sea}, beta"))
            + "\nquark.charm.kappa = 0.1";
        for (setting, expected) in [
            ("generate.hmc.sea.1.range=[0.1,9]", [true, true, true, true]),
            ("quark.charm.solver.precision=single", [true, true, true, true]),
            ("generate.hmc.steps=11", [false, true, true, true]),
            ("generate.hmc.sea.0.hasenbusch=[0.1]", [false, true, true, true]),
            ("quark.charm.solver.tolerance=1e-11", [false, true, true, true]),
            ("quark.light.solver.tolerance=1e-11", [false, true, false, false]),
            ("quark.light.csw=1", [false, false, false, false]),
            ("quark.charm.kappa=0.09", [false, false, false, false]),
            ("quark.strange.kappa=0.1", [true, true, false, false]),
        ] {
            assert_eq!(verdicts(&hmc, setting), expected, "{setting}");
        }
        for other in [physics(CHAIN, &[]), physics(&hmc, &["generate.hmc.sea.1.flavours=2"])] {
            assert!(physics(&hmc, &[]).shares_the_ensemble_of(&other).unwrap_err().contains(SEA));
        }
    }

    #[test]
    fn a_gauge_may_be_added_unless_something_that_both_decks_measure_shows_it() {
        let landau = "gauge_fixing.gauge=landau";
        assert!(verdicts(FILES, landau)[3]);
        let saving = "\npropagators = [{ quark = 'light', source = 'origin', save = 'scidac' }]";
        for dependent in ["\nsource.origin.type = 'wall'", saving] {
            assert!(!verdicts(&[FILES, dependent].concat(), landau)[2]);
        }
        let fixed = [FILES, "\ngauge_fixing.gauge = 'coulomb'"].concat();
        assert!(
            !verdicts(&fixed, landau)[2] && verdicts(&fixed, "gauge_fixing.max_iterations=9")[3]
        );
    }

    #[test]
    fn files_may_move_and_their_seed_counts_only_for_random_sources() {
        for harmless in ["gauge.files=['a','b']", "gauge.format=nersc", "run.seed=2"] {
            assert!(verdicts(FILES, harmless)[3], "{harmless}");
        }
        assert!(!verdicts(FILES, "gauge.reunitarise=false")[2]);
        for random in ["source.origin.type=z2", "source.origin.position=random"] {
            let [a, b] = ["run.seed=1", "run.seed=2"].map(|seed| physics(FILES, &[random, seed]));
            let expected = "was computed with run.seed = 1, but this deck has 2";
            assert_eq!(b.can_add_to(&a).unwrap_err(), expected);
        }
    }
}
