//! Each three-point function over all configurations, with the two-point functions that its ratio needs.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::chains::Table;
use super::measured::Decks;
use super::nature::is_moved_by_boundaries;
use super::sources::Sources;
use crate::export::stored::Stored;
use crate::measure::{Diquark, Insertion};
use crate::params::table_name;
use crate::quarks::Channel;
use crate::tasks::{Correlator, ThreePointRow};

/// A hadron's quarks and its two ends.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Ends {
    pub quarks: Vec<String>,
    pub source: String,
    pub sink: String,
    pub diquark: Option<Diquark>,
    /// Whether the quarks' twists or boundaries give it a momentum.
    #[serde(skip)]
    pub is_moved: bool,
    /// Whether all its quarks have one mass.
    #[serde(skip)]
    pub is_degenerate: bool,
    #[serde(skip)]
    pub is_twisted: bool,
}

/// The labels of a three-point function, but for its separation.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Label {
    #[serde(flatten)]
    pub hadron: Ends,
    pub to: Option<String>,
    pub channel: String,
    pub momentum: [i32; 3],
    pub insertion: Insertion,
    pub operator: String,
    pub links: Value,
    pub transfer: [i32; 3],
}

impl Label {
    fn of(c: &ThreePointRow, decks: &Decks) -> Self {
        let quark = |name: &String| {
            let mut decks = decks.measuring.iter();
            let deck = decks.find(|deck| deck.usage.quarks.contains(table_name(name)))?;
            deck.quarks.get(name).cloned()
        };
        let quarks = Vec::from_iter(c.quarks.iter().filter_map(quark));
        let hadron = Ends {
            is_moved: is_moved_by_boundaries(&quarks),
            is_degenerate: quarks.iter().all(|quark| quark.heaviness() == quarks[0].heaviness()),
            is_twisted: quarks.iter().any(|quark| quark.is_twisted()),
            quarks: c.quarks.clone(),
            source: c.source.clone(),
            sink: c.sink.clone(),
            diquark: c.diquark,
        };
        Self {
            hadron,
            to: c.to.clone(),
            channel: c.channel.clone(),
            momentum: c.momentum,
            insertion: c.insertion,
            operator: c.operator.clone(),
            links: json!(c.links),
            transfer: c.transfer,
        }
    }
}

impl fmt::Display for Ends {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let upper = if self.diquark == Some(Diquark::Upper) { ", upper diquark" } else { "" };
        write!(f, "{}, {} to {}{upper}", self.quarks.join("-"), self.source, self.sink)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { hadron, to, channel, momentum, insertion, operator, links, transfer } = self;
        let links = if links.is_null() { String::new() } else { format!(" on the links {links}") };
        let to = to.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
        write!(
            f,
            "{operator}{links} in {insertion}{to} of {channel} {hadron}, p = {momentum:?}, q = {transfer:?}"
        )
    }
}

/// The places in a row of a three-point function with this separation T.
#[derive(Clone, Copy)]
pub struct Columns(pub usize);

impl Columns {
    /// The real (0) or the imaginary (1) `part` at τ up to T. At T + 1 it is that half way round the other side.
    pub fn three_point(self, part: usize, tau: usize) -> usize {
        2 * tau + part
    }

    /// The two-point function at T of a forward hadron. Others have those of the final (0) and the initial
    /// (1) `state` at each t up to T.
    pub fn two_point(self, state: usize, t: usize) -> usize {
        2 * (self.0 + 2) + state * (self.0 + 1) + t
    }
}

#[derive(Default)]
pub struct Insertions {
    /// By separation, and by the index of the configuration.
    all: IndexMap<Label, BTreeMap<usize, BTreeMap<usize, Sources>>>,
    /// The first that lacks its two-point functions, and why.
    pub incomplete: Option<(Label, String)>,
}

impl Insertions {
    /// The sources of a set are averaged on each configuration.
    pub fn add(&mut self, index: usize, result: &Stored, decks: &Decks) {
        if result.three_point.is_empty() {
            return;
        }
        let hadrons = result.mesons.iter().chain(&result.baryons);
        let hadrons: HashMap<_, _> =
            hadrons.filter_map(|c| Some((State::of_two_point(c)?, c))).collect();
        for c in &result.three_point {
            let label = Label::of(c, decks);
            let two_points = match two_points(c, &hadrons) {
                Ok(two_points) => two_points,
                Err(why) => {
                    self.incomplete.get_or_insert((label, why));
                    continue;
                }
            };
            let separation = c.separation;
            let slices = c.re.len();
            let times = (0..=separation).chain([(separation + slices) / 2]);
            let row = times.flat_map(|tau| [c.re[tau], c.im[tau]]).chain(two_points).collect();
            let tables = self.all.entry(label).or_default();
            tables.entry(separation).or_default().entry(index).or_default().add(c.position, row);
        }
    }

    /// For each function, the table of each separation.
    pub fn tables(&self) -> impl Iterator<Item = (&Label, Vec<(usize, Table)>)> {
        let table = |rows: &BTreeMap<usize, Sources>| {
            rows.iter().map(|(&index, sources)| (index, sources.mean())).collect()
        };
        self.all.iter().map(move |(label, all)| {
            (label, all.iter().map(|(&separation, rows)| (separation, table(rows))).collect())
        })
    }
}

/// The [two-point columns](Columns::two_point) of a function's row, or why there are none.
fn two_points<'a>(
    c: &'a ThreePointRow,
    hadrons: &HashMap<State<'a>, &Correlator>,
) -> Result<Vec<f64>, String> {
    let Some([last, first]) = State::of_three_point(c) else {
        return Err("it changes one of two like quarks, which leaves no nucleon".into());
    };
    if last == first {
        return Ok(vec![c.unpolarised.unwrap_or(c.two_point)[0]]);
    }
    if c.diquark == Some(Diquark::Upper) {
        return Err("[[baryons]] have only the full diquark".into());
    }
    let mut values = Vec::new();
    for state in [last, first] {
        let hadron = hadrons.get(&state).ok_or_else(|| state.as_missing())?;
        values.extend_from_slice(&hadron.re[..=c.separation]);
    }
    Ok(values)
}

/// What tells the two-point functions of one result apart.
#[derive(Clone, PartialEq, Eq, Hash)]
struct State<'a> {
    quarks: Vec<&'a str>,
    source: (&'a str, Option<usize>),
    sink: &'a str,
    /// That of a meson at both ends; `None` for the nucleon.
    gamma: Option<u8>,
    momentum: [i32; 3],
}

impl<'a> State<'a> {
    fn as_missing(&self) -> String {
        let Self { quarks, source: (source, _), sink, momentum, .. } = self;
        let table = if quarks.len() == 2 { "mesons" } else { "baryons" };
        format!(
            "that needs [[{table}]] with the quarks {quarks:?}, from {source} to {sink}, at the momentum {momentum:?}"
        )
    }

    fn of_two_point(c: &'a Correlator) -> Option<Self> {
        let gamma = match Channel::named(&c.channel).filter(|_| c.quarks.len() == 2) {
            Some(channel) if channel.sink == channel.source => Some(channel.sink.index),
            None if c.channel == "nucleon" => None,
            _ => return None,
        };
        let quarks = c.quarks.iter().map(String::as_str).collect();
        Some(Self {
            quarks,
            source: (&c.source, c.source_index),
            sink: &c.sink,
            gamma,
            momentum: c.momentum,
        })
    }

    /// The final state and the initial one, unless the operator changes one of two like quarks.
    fn of_three_point(c: &'a ThreePointRow) -> Option<[Self; 2]> {
        let channel = Channel::named(&c.channel).filter(|_| c.quarks.len() == 2);
        let quarks = c.quarks.iter().map(String::as_str).collect();
        let first = Self {
            quarks,
            source: (&c.source, c.source_index),
            sink: &c.sink,
            gamma: channel.map(|channel| channel.source.index),
            momentum: [0, 1, 2].map(|k| c.momentum[k].wrapping_sub(c.transfer[k])),
        };
        let mut last = Self {
            gamma: channel.map(|channel| channel.sink.index),
            momentum: c.momentum,
            ..first.clone()
        };
        if let Some(to) = &c.to {
            let place = match (c.insertion, &last.quarks[..]) {
                (Insertion::Quark, [_, _]) => 0,
                (Insertion::Antiquark, [_, _]) => 1,
                (Insertion::D, [a, b, _]) if a == b => 2,
                (Insertion::D, [a, _, c]) if a == c => 1,
                (Insertion::D, [_, b, c]) if b == c => 0,
                _ => return None,
            };
            last.quarks[place] = to;
        }
        Some([last, first])
    }
}
