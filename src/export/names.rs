//! What the names of an ensemble's configurations say: the replica of each, and its number there.
//!
//! A name alone cannot tell, since `conf.0004_r1` and `H101r001n4` count in different places. So
//! names that differ only in their digits are read together.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::deck::Numbering;

/// Follows the folder in the name of a file that shares its own name with one in another folder.
pub const FOLDER_MARK: char = '@';

/// Digits after one of these words name a replica.
const REPLICA_WORDS: [&str; 8] = ["r", "s", "rep", "repl", "replica", "stream", "run", "chain"];

/// Digits after one of these words count configurations.
const COUNTER_WORDS: [&str; 7] = ["n", "cfg", "cnfg", "conf", "config", "lat", "traj"];

/// More files than this are not taken for this many replicas of one configuration each.
const MOST_LONE_REPLICAS: usize = 8;

/// A configuration's name, and what is known of how to read it.
pub struct Name<'a> {
    pub text: &'a str,
    /// Whether `[generate]` gave it, as `CHAIN.NUMBER`.
    pub is_generated: bool,
    /// The user's patterns. The first that matches the name serves.
    pub patterns: Vec<&'a Numbering>,
}

/// Where a configuration stands in its ensemble.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// What the names of one replica share. It is never empty, and can be part of a file's name.
    pub replica: String,
    /// Absent if the name has no digits, or too many.
    pub number: Option<u64>,
}

/// The replica of all names that resemble no other. To take each for a replica of its own would
/// call them independent, and could understate errors.
pub const UNRELATED: &str = "others";

/// The place of each of these distinct names. The error names two readings that are equally good.
pub fn places(names: &[Name]) -> Result<Vec<Place>, String> {
    let mut places = vec![None; names.len()];
    let generated = names.iter().filter(|name| name.is_generated);
    let chains: BTreeSet<_> = generated.filter_map(|n| Some(n.text.rsplit_once('.')?.0)).collect();
    let mut families: BTreeMap<_, Vec<(usize, Parts)>> = BTreeMap::new();
    for (index, (name, (folder, file))) in names.iter().zip(folders_and_files(names)).enumerate() {
        places[index] = stated_place(name, folder, file, &chains);
        if places[index].is_none() {
            let parts = Parts::of(file);
            families.entry((folder, parts.words.clone())).or_default().push((index, parts));
        }
    }
    for ((folder, _), family) in families {
        let (indices, family): (Vec<_>, Vec<_>) = family.into_iter().unzip();
        let reading = Reading::of(&family)?;
        for (index, parts) in indices.into_iter().zip(&family) {
            let is_alone = family.len() == 1 && folder.is_empty();
            let replica = if is_alone { UNRELATED.into() } else { reading.replica(parts) };
            let number = reading.counter.and_then(|field| parts.digits[field].parse().ok());
            places[index] = Some(Place { replica: label(folder, &replica), number });
        }
    }
    Ok(places.into_iter().flatten().collect())
}

/// Each name cut at its [`FOLDER_MARK`]. Where each configuration has a folder to itself, as in
/// `100/conf.lime`, the folders count, so those names stay whole.
fn folders_and_files<'a>(names: &[Name<'a>]) -> Vec<(&'a str, &'a str)> {
    let cut = |name: &Name<'a>| name.text.rsplit_once(FOLDER_MARK).unwrap_or(("", name.text));
    let mut files_in: BTreeMap<_, usize> = BTreeMap::new();
    names.iter().for_each(|name| *files_in.entry(cut(name).0).or_default() += 1);
    let lone = files_in.values().filter(|&&files| files == 1).count();
    let place = |name: &Name<'a>| {
        let (folder, file) = cut(name);
        let has_no_number = !file.contains(|c: char| c.is_ascii_digit());
        let counts = files_in[folder] == 1 && (has_no_number || lone > MOST_LONE_REPLICAS);
        if counts { ("", name.text) } else { (folder, file) }
    };
    names.iter().map(place).collect()
}

/// The place of a name that needs no guessing: it is of one of these `chains`, or a pattern matches.
fn stated_place(name: &Name, folder: &str, file: &str, chains: &BTreeSet<&str>) -> Option<Place> {
    if let Some((chain, number)) = name.text.rsplit_once('.')
        && chains.contains(chain)
        && let Ok(number) = number.parse()
    {
        return Some(Place { replica: chain.into(), number: Some(number) });
    }
    let (replica, number) = name.patterns.iter().find_map(|pattern| pattern.read(file))?;
    Some(Place { replica: label(folder, &replica), number: Some(number) })
}

fn label(folder: &str, replica: &str) -> String {
    match (folder, replica.trim_matches(['.', '_', '-', ' ', FOLDER_MARK])) {
        ("", "") => UNRELATED.into(),
        ("", alone) | (alone, "") => alone.into(),
        (folder, replica) => format!("{folder}{FOLDER_MARK}{replica}"),
    }
}

/// A name cut into its runs of digits, the *fields*, and the words around them.
struct Parts<'a> {
    name: &'a str,
    /// One before each field and one after the last; they may be empty.
    words: Vec<&'a str>,
    digits: Vec<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(name: &'a str) -> Self {
        let mut parts = Self { name, words: Vec::new(), digits: Vec::new() };
        let mut rest = name;
        while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
            let after = rest[start..].trim_start_matches(|c: char| c.is_ascii_digit());
            parts.words.push(&rest[..start]);
            parts.digits.push(&rest[start..rest.len() - after.len()]);
            rest = after;
        }
        parts.words.push(rest);
        parts
    }

    /// A field without the zeros that pad it.
    fn value(&self, field: usize) -> &'a str {
        self.digits[field].trim_start_matches('0')
    }

    /// Whether the word before a field is one of these.
    fn follows(&self, field: usize, words: &[&str]) -> bool {
        let before = self.words[field].trim_end_matches(['.', '_', '-']);
        let last = before.rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        words.iter().any(|word| word.eq_ignore_ascii_case(last))
    }
}

/// The meaning of the fields in names that have the same words.
struct Reading {
    counter: Option<usize>,
    /// The fields that change from name to name, and name neither the number nor the replica, as
    /// the date or the job that made a file.
    meaningless: Vec<usize>,
}

impl Reading {
    fn of(family: &[Parts]) -> Result<Self, String> {
        let first = &family[0];
        let fields = 0..first.digits.len();
        let varying: Vec<_> = fields.clone().filter(|&f| distinct(family, &[f]) > 1).collect();
        let (mut replicas, mut candidates): (Vec<_>, Vec<_>) =
            varying.iter().partition(|&&field| first.follows(field, &REPLICA_WORDS));
        if candidates.is_empty() {
            // Each replica has one configuration so far, or else `run1`, `run2` count after all.
            let is_counter = |&field: &usize| first.follows(field, &COUNTER_WORDS);
            let constant = fields.clone().rfind(is_counter);
            let constant = constant.filter(|_| family.len() <= MOST_LONE_REPLICAS);
            candidates.extend(constant.or_else(|| replicas.pop()));
        }
        let counter = match candidates[..] {
            [] => fields.clone().rfind(|&f| !first.follows(f, &REPLICA_WORDS)).or(fields.last()),
            [only] => Some(only),
            _ => Some(best_counter(family, &candidates, &replicas)?),
        };
        // A field of few values before the counter is a coupling, an ensemble or a stream.
        let few = (family.len() / 10).max(2);
        let is_ensemble = |field| Some(field) < counter && distinct(family, &[field]) <= few;
        candidates.retain(|&field| Some(field) != counter && !is_ensemble(field));
        let meaningless = needless(family, varying, candidates);
        // Streams take turns along the numbers, and so do the jobs of an array.
        let takes_turns = |&&field: &&usize| {
            let runs = counter.map_or(0, |counter| runs_along(family, counter, field));
            distinct(family, &[field]) <= few && runs > 2 * few
        };
        if let Some(&field) = meaningless.iter().find(takes_turns) {
            let name = first.name;
            let digits = first.digits[field];
            return Err(format!(
                "in names such as {name}, {digits} may name a replica or mean nothing"
            ));
        }
        Ok(Self { counter, meaningless })
    }

    /// The name without its number and its meaningless digits.
    fn replica(&self, parts: &Parts) -> String {
        let mut replica = parts.words[0].to_owned();
        for (field, (digits, word)) in parts.digits.iter().zip(&parts.words[1..]).enumerate() {
            if Some(field) != self.counter && !self.meaningless.contains(&field) {
                replica += digits;
            }
            replica += word;
        }
        replica
    }
}

/// Those `candidates` among the `varying` fields without which no two configurations are alike. Those
/// with the most values go first, since they would part the ensemble into the most chains.
fn needless(family: &[Parts], mut varying: Vec<usize>, mut candidates: Vec<usize>) -> Vec<usize> {
    candidates.sort_by_key(|&field| std::cmp::Reverse(distinct(family, &[field])));
    let told_apart = distinct(family, &varying);
    candidates.retain(|&field| {
        let without: Vec<_> = varying.iter().copied().filter(|&other| other != field).collect();
        let is_needless = distinct(family, &without) == told_apart;
        if is_needless {
            varying = without;
        }
        is_needless
    });
    candidates
}

/// In how many runs of equal values a `field` falls, in the order of the `counter`.
fn runs_along(family: &[Parts], counter: usize, field: usize) -> usize {
    let mut sorted: Vec<_> = family.iter().collect();
    sorted.sort_by_key(|parts| (parts.value(counter).len(), parts.value(counter)));
    sorted.chunk_by(|a, b| a.value(field) == b.value(field)).count()
}

/// How many different values these fields take together.
fn distinct(family: &[Parts], fields: &[usize]) -> usize {
    let values = |parts: &Parts<'_>| -> Vec<String> {
        fields.iter().map(|&field| parts.value(field).to_owned()).collect()
    };
    family.iter().map(values).collect::<BTreeSet<_>>().len()
}

/// The field that counts the configurations, of several that change. `replicas` are the fields that
/// are known to name the replica.
fn best_counter(
    family: &[Parts],
    candidates: &[usize],
    replicas: &[usize],
) -> Result<usize, String> {
    let first = &family[0];
    let named: Vec<_> = candidates.iter().filter(|&&f| first.follows(f, &COUNTER_WORDS)).collect();
    let with_replicas = |field: usize| distinct(family, &[replicas, &[field]].concat());
    let mut ranked = candidates.to_vec();
    ranked.sort_by_key(|&field| (with_replicas(field), is_evenly_spaced(family, field), field));
    let [.., second, best] = ranked[..] else { unreachable!("there are several candidates") };
    let most = with_replicas(best);
    let next = with_replicas(second);
    // `conf.1.100`, `conf.2.100`, ... have the stream after that word.
    let is_outdone = |field| 2 * with_replicas(field) < most && is_evenly_spaced(family, best);
    let tells_all_apart = most == family.len();
    let is_last = Some(&best) == candidates.last();
    let leads_clearly = most > 2 * next || (most > next && is_last);
    match named[..] {
        [&field] if is_evenly_spaced(family, field) && !is_outdone(field) => Ok(field),
        _ if tells_all_apart || leads_clearly => Ok(best),
        _ => {
            let [a, b] = [second.min(best), second.max(best)].map(|field| first.digits[field]);
            Err(format!(
                "in names such as {}, either {a} or {b} may count the configurations",
                first.name
            ))
        }
    }
}

fn is_evenly_spaced(family: &[Parts], field: usize) -> bool {
    let numbers: BTreeSet<u64> =
        family.iter().filter_map(|parts| parts.digits[field].parse().ok()).collect();
    let steps: BTreeSet<_> =
        numbers.iter().zip(numbers.iter().skip(1)).map(|(a, b)| b - a).collect();
    steps.len() == 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(names: &[String], pattern: Option<&str>) -> Result<Vec<Place>, String> {
        let numbering = pattern.map(|pattern| pattern.parse::<Numbering>().unwrap());
        let patterns = || numbering.iter().collect();
        let names =
            names.iter().map(|text| Name { text, is_generated: false, patterns: patterns() });
        places(&names.collect::<Vec<_>>())
    }

    /// Each place as `REPLICA#NUMBER`.
    fn shown(names: &str, pattern: Option<&str>) -> String {
        let names: Vec<_> = names.split(' ').map(String::from).collect();
        let show = |Place { replica, number }| format!("{replica}#{}", number.unwrap_or(0));
        read(&names, pattern).unwrap().into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_number_is_the_digits_that_count() {
        for (names, expected) in [
            ("c9.b64 c10.b64", "c.b64#9 c.b64#10"),
            ("cfg.100.lime", "others#100"),
            ("conf.0004_r1 cold", "others#4 others#0"),
            ("conf.4_r0 conf.4_r1", "conf._r0#4 conf._r1#4"),
            ("run1 run2", "run#1 run#2"),
            ("H101r000n1 H101r000n2 H101r001n3", "H101r000n#1 H101r000n#2 H101r001n#3"),
            ("a@cfg.1 a@cfg.2 b@cfg.1", "a@cfg#1 a@cfg#2 b@cfg#1"),
            ("c.9.a c.9.b c.10.a c.10.b", "c..a#9 c..b#9 c..a#10 c..b#10"),
            ("b5_cfg.1 b5_cfg.2 b8_cfg.3", "b5_cfg#1 b5_cfg#2 b8_cfg#3"),
            ("H101r000n1 H101r000n2 H102r000n3", "H101r000n#1 H101r000n#2 H102r000n#3"),
            ("c.4_s0 c.6_s1 c.8_s0 c.10_s1", "c._s0#4 c._s1#6 c._s0#8 c._s1#10"),
            ("100@conf.lime 110@conf.lime", "conf.lime#100 conf.lime#110"),
            ("u10_j8812 u20_j8840 u30_j9107", "u_j#10 u_j#20 u_j#30"),
            ("u10_j88 u20_j88 u30_j91 u40_j91", "u_j#10 u_j#20 u_j#30 u_j#40"),
        ] {
            assert_eq!(shown(names, None), expected);
        }
    }

    #[test]
    fn a_configuration_that_has_lost_its_history_stays_in_its_chain() {
        let name = |text, is_generated| Name { text, is_generated, patterns: Vec::new() };
        let found = places(&[name("cfg.1", true), name("cfg.2", false)]).unwrap();
        assert_eq!(found[1], Place { replica: "cfg".into(), number: Some(2) });
    }

    #[test]
    fn a_pattern_settles_what_is_ambiguous() {
        let names = "e_1_1 e_1_2 e_2_1 e_2_2";
        let refusal = read(&names.split(' ').map(String::from).collect::<Vec<_>>(), None);
        assert!(refusal.unwrap_err().contains("e_1_1"));
        assert_eq!(shown(names, Some("e_{number}_{replica}")), "e__1#1 e__2#1 e__1#2 e__2#2");
        let in_turns = (0..20).map(|n| format!("c.{n}_{}", n % 2));
        assert!(read(&Vec::from_iter(in_turns), None).unwrap_err().contains("may name a replica"));
        assert_eq!(shown("c7.a3f c8.9bc", Some("c{number}.*")), "c#7 c#8");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn replicas_and_numbers_are_found_wherever_they_stand(
            style in 0..5usize, replicas in 1..4u64, count in 7..40u64, first in 0..500u64,
            step in 1..20u64,
        ) {
            let name = |replica: u64, number: u64| match style {
                0 => format!("conf.{number:04}_r{replica}"),
                1 => format!("H101r{replica:03}n{number}"),
                2 => format!("l2464f21b676m005m050.{replica}.{number}.ildg"),
                3 => format!("b5.7_{number}_{replica}.v2"),
                _ => format!("s{replica}_cfg_{number}_job{}", (number * 31 + replica * 7919) % 9973 + 100),
            };
            let truth: Vec<_> =
                (0..replicas).flat_map(|r| (0..count).map(move |k| (r, first + k * step))).collect();
            let names: Vec<_> = truth.iter().map(|&(r, n)| name(r, n)).collect();
            let found = read(&names, None).unwrap();
            for (place, (replica, number)) in found.iter().zip(&truth) {
                prop_assert_eq!(place.number, Some(*number));
                prop_assert_eq!(place.replica == found[0].replica, *replica == 0);
            }
            let labels: BTreeSet<_> = found.iter().map(|place| &place.replica).collect();
            prop_assert_eq!(labels.len() as u64, replicas);
        }
    }
}
