//! `[[three_point]]`

mod insert;

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::insert::Insert;
pub use self::insert::ThreePointRow;
use super::contraction::{Lists, point_sink};
use super::definitions::Definitions;
use super::measurement::Measurement;
use super::momenta::{Momenta, at_rest};
use super::solve::Solve;
use super::task::Tasks;
use crate::gauge::LinkSmearing;
use crate::lattice::MAX_EXTENT;
use crate::measure::{Diquark, Insertion};
use crate::params::{
    As, Checked, Count, Each, Fault, Name, OneOrMore, Plain, QuarkName, keep_distinct,
};
use crate::quarks::{Operator, Operators, Position, Sequence};

/// Three-point functions of mesons and nucleons. Each combination of a source, a sink, a separation, a
/// momentum, a channel and an insertion takes a solve, which serves all operators and transfers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ThreePoint {
    /// Two names for a meson, or three for a nucleon.
    #[serde(with = "As::<OneOrMore<QuarkName>>")]
    quarks: Vec<String>,
    /// The name of a source, or a list.
    #[serde(with = "As::<Each<Name>>")]
    source: Vec<String>,
    /// The time slices from the source to the sink.
    #[serde(with = "As::<OneOrMore<Count<0, MAX_EXTENT>>>")]
    separations: Vec<usize>,
    /// The name of a sink, or a list.
    #[serde(default = "point_sink", with = "As::<Each<Name>>")]
    sink: Vec<String>,
    /// At the sink, in units of 2 pi / L; or a list.
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    momentum: Vec<[i32; 3]>,
    /// What the operator adds to the source's momentum: a list, or { max_squared = N }.
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    transfers: Vec<[i32; 3]>,
    /// Those of mesons, or "nucleon", "nucleon_up" and "nucleon_x" to "nucleon_z"; without them, the pion or the nucleon.
    #[serde(default, with = "As::<Option<OneOrMore<Plain<String>>>>")]
    channels: Option<Vec<String>>,
    /// The lines that take the operators; without them, both.
    #[serde(default, with = "As::<Option<OneOrMore<Plain<Insertion>>>>")]
    insertions: Option<Vec<Insertion>>,
    /// Of a nucleon; without it, "full".
    diquark: Option<Diquark>,
    /// Another quark for the line between the operator and the sink.
    #[serde(default, with = "As::<Option<QuarkName>>")]
    to: Option<String>,
    /// Such as "local" for all sixteen, "gzg5", "conserved", "gt D_x" or "gt W_z-4..4".
    #[serde(default = "Operator::local", with = "As::<Operators>")]
    operators: Vec<Operator>,
    /// Smears the links of derivatives and Wilson lines.
    links: Option<LinkSmearing>,
}

impl ThreePoint {
    /// For each quark, the number of the first of its name.
    fn flavours(&self) -> Vec<usize> {
        let first = |name: &String| self.quarks.iter().position(|other| other == name);
        self.quarks.iter().filter_map(first).collect()
    }

    fn sequences(&self) -> Vec<Sequence> {
        let mut all = Vec::new();
        for &separation in &self.separations {
            for &momentum in &self.momentum {
                for channel in self.channels.iter().flatten() {
                    all.extend(self.insertions.iter().flatten().map(|&insertion| Sequence {
                        channel: channel.clone(),
                        diquark: self.diquark,
                        insertion,
                        separation,
                        momentum,
                    }));
                }
            }
        }
        all
    }

    /// Those of its two-point functions at these `momenta`.
    fn lists<'a>(&'a self, momenta: &'a [[i32; 3]]) -> Lists<'a> {
        Lists { quarks: vec![&self.quarks[..]], sources: &self.source, sinks: &self.sink, momenta }
    }

    /// The names of the quarks whose lines take the operators.
    fn inserted_quarks(&self) -> impl Iterator<Item = &String> {
        let insertions = self.insertions.iter().flatten();
        let lines = insertions.flat_map(|insertion| insertion.lines(&self.flavours()));
        lines.map(|line| &self.quarks[line.quark])
    }

    fn settle_hadron(&mut self) -> Checked<()> {
        let quarks = self.quarks.len();
        if !(2..=3).contains(&quarks) {
            return Err(Fault::at(
                "quarks",
                format!("expected 2 quarks for a meson or 3 for a nucleon, found {quarks}"),
            ));
        }
        self.diquark = Sequence::diquark(self.diquark, quarks)?;
        let channels =
            self.channels.get_or_insert_with(|| vec![Sequence::default_channel(quarks).into()]);
        for (n, channel) in channels.iter().enumerate() {
            Sequence::check_channel(channel, quarks).map_err(|f| f.within(n).within("channels"))?;
        }
        keep_distinct(channels);
        let insertions = self.insertions.get_or_insert_with(|| Sequence::insertions(quarks).into());
        keep_distinct(insertions);
        let mut insertions = insertions.iter();
        insertions
            .try_for_each(|&insertion| Sequence::check_insertion(insertion, quarks))
            .map_err(|f| f.within("insertions"))
    }

    fn check_change(&self, to: &str, definitions: &Definitions) -> Checked<()> {
        definitions.require_quark(to)?;
        let quarks = definitions.quarks;
        self.inserted_quarks().try_for_each(|from| {
            Sequence::check_change(&quarks[from], &quarks[to], &self.operators)
        })
    }
}

impl Measurement for ThreePoint {
    const TABLE: &str = "three_point";
    const IS_ARRAY: bool = true;
    const IS_GAUGE_INVARIANT: bool = true;

    fn tasks(&self, definitions: &Definitions) -> Tasks {
        let (table, mut tasks) = (Rc::new(self.clone()), Tasks::new());
        for source in self.source.iter().flat_map(|name| definitions.members(name)) {
            for sink in &self.sink {
                let propagators = Solve::of_hadron(definitions, &self.quarks, &source, sink);
                for sequence in self.sequences() {
                    tasks.push(Box::new(Insert {
                        table: table.clone(),
                        propagators: propagators.clone(),
                        sequence,
                    }));
                }
            }
        }
        tasks
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        keep_distinct(&mut self.source);
        keep_distinct(&mut self.sink);
        keep_distinct(&mut self.separations);
        LinkSmearing::settle(&mut self.links)?;
        self.settle_hadron()?;
        for name in &self.quarks {
            definitions
                .require_spin(name, "three-point functions")
                .map_err(|f| f.within("quarks"))?;
        }
        self.lists(&[]).check(definitions)?;
        for name in self.inserted_quarks() {
            let quark = &definitions.quarks[name];
            Operator::suit(&self.operators, quark).map_err(|f| f.within("operators"))?;
        }
        self.to
            .iter()
            .try_for_each(|to| self.check_change(to, definitions))
            .map_err(|f| f.within("to"))
    }

    fn fits_with(&self, definitions: &Definitions, size: [usize; 4]) -> Checked<()> {
        let latest_slice = |name: &String| match definitions.placer(name).1.position {
            Position::At([.., Some(t)]) => t,
            _ => size[3].saturating_sub(1 + usize::from(definitions.is_open)),
        };
        let is_dirichlet = self.quarks.iter().any(|name| definitions.quarks[name].boundary[3] == 0);
        let start = self.source.iter().map(latest_slice).max().unwrap_or(0);
        for (n, &separation) in self.separations.iter().enumerate() {
            Sequence::check_separation(
                separation,
                start,
                size[3],
                definitions.is_open,
                is_dirichlet,
            )
            .map_err(|f| f.within(n).within("separations"))?;
        }
        Operator::fit(&self.operators, size)
    }

    fn warnings(&self, definitions: &Definitions) -> Vec<String> {
        let at_source = |p: &[i32; 3]| {
            Vec::from_iter(self.transfers.iter().map(|q| [0, 1, 2].map(|k| p[k] - q[k])))
        };
        let momenta = Vec::from_iter(self.momentum.iter().flat_map(at_source));
        let mut warnings = self.lists(&momenta).vanishing(definitions);
        warnings.extend(Operator::unused_links(&self.operators, self.links, Self::TABLE));
        warnings
    }

    fn task_count(&self, definitions: &Definitions) -> usize {
        let sources = self.source.iter().map(|name| definitions.count(name)).sum();
        let lists =
            [self.channels.iter().flatten().count(), self.insertions.iter().flatten().count()];
        [self.sink.len(), self.separations.len(), self.momentum.len()]
            .into_iter()
            .chain(lists)
            .fold(sources, usize::saturating_mul)
    }

    fn numbers(&self, definitions: &Definitions, slices: usize) -> usize {
        // A row's labels take the room of about twenty numbers.
        let factors = [2 * slices + 20, self.operators.len(), self.transfers.len()];
        factors.into_iter().fold(self.task_count(definitions), usize::saturating_mul)
    }
}
