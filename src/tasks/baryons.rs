//! `[[baryons]]`

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::contraction::{Hadrons, LABELS, Lists, point_sink};
use super::definitions::Definitions;
use super::measurement::Measurement;
use super::momenta::{Momenta, at_rest};
use super::rows::Section;
use super::task::Tasks;
use crate::error::{Poll, Result};
use crate::measure::{Baryon, Correlators};
use crate::params::{As, Checked, Each, Fault, Name, OneOrMore, Plain, QuarkName, keep_distinct};
use crate::quarks::{Propagator, check_baryon, contract_baryons};

/// Baryon correlators. Lists give every combination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Baryons {
    /// Three names, or a list of such triples.
    #[serde(with = "As::<Each<[QuarkName; 3]>>")]
    pub quarks: Vec<[String; 3]>,
    /// The name of a source, or a list.
    #[serde(with = "As::<Each<Name>>")]
    pub source: Vec<String>,
    /// The name of a sink, or a list.
    #[serde(default = "point_sink", with = "As::<Each<Name>>")]
    pub sink: Vec<String>,
    /// Interpolators and spin projectors.
    #[serde(default = "nucleon", with = "As::<OneOrMore<Plain<Baryon>>>")]
    pub channels: Vec<Baryon>,
    /// In units of 2 pi / L: a list, or { max_squared = N }.
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    pub momenta: Vec<[i32; 3]>,
}

/// How the flavours of a baryon's quarks compare.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    OneFlavour,
    /// The quark that occurs once, or the last of three, is not lighter than the others.
    OneHeavy,
    /// The quark that occurs once is the lighter.
    TwoHeavy,
    Other,
}

impl Content {
    /// What a hyperon needs, also in words. Any quarks make a nucleon and a delta.
    pub fn of_hyperon(channel: Baryon) -> Option<(Self, &'static str)> {
        match channel.positive() {
            Baryon::Lambda | Baryon::Sigma => Some((
                Self::OneHeavy,
                "two light quarks and a heavier one, which comes last if all three differ",
            )),
            Baryon::Xi => {
                Some((Self::TwoHeavy, "a light quark and two heavier ones of one flavour"))
            }
            Baryon::Omega => Some((Self::OneFlavour, "three quarks of one flavour")),
            _ => None,
        }
    }

    pub fn of<F: PartialEq>([a, b, c]: &[F; 3], mass: impl Fn(&F) -> f64) -> Self {
        let (single, other) = match () {
            () if a == b && b == c => return Self::OneFlavour,
            () if b == c => (a, b),
            () if a == c => (b, a),
            () if a == b => (c, a),
            () if mass(c) >= mass(a).max(mass(b)) => return Self::OneHeavy,
            () => return Self::Other,
        };
        if mass(single) < mass(other) { Self::TwoHeavy } else { Self::OneHeavy }
    }
}

fn nucleon() -> Vec<Baryon> {
    vec![Baryon::Nucleon]
}

impl Baryons {
    fn channels_of(&self, quarks: &[String; 3], definitions: &Definitions) -> Vec<Baryon> {
        let channels = self.channels.iter().copied();
        channels.filter(|&channel| self.has_content(channel, quarks, definitions)).collect()
    }

    /// Whether these quarks make this baryon.
    fn has_content(
        &self,
        channel: Baryon,
        quarks: &[String; 3],
        definitions: &Definitions,
    ) -> bool {
        let mass = |name: &String| definitions.quarks[name].heaviness();
        let content = Content::of(quarks, mass);
        match channel.positive() {
            // Of several such triples, the lightest is the delta.
            Baryon::Omega => {
                let others = self.quarks.iter().filter(|other| *other != quarks);
                let mut others = others
                    .filter(|other| Content::of(other, mass) == Content::OneFlavour)
                    .peekable();
                content == Content::OneFlavour
                    && (others.peek().is_none()
                        || others.any(|other| mass(&other[0]) <= mass(&quarks[0])))
            }
            _ => Content::of_hyperon(channel).is_none_or(|(needed, _)| content == needed),
        }
    }

    pub fn lists(&self) -> Lists<'_> {
        let Self { quarks, source, sink, momenta, .. } = self;
        let quarks = quarks.iter().map(|names| &names[..]).collect();
        Lists { quarks, sources: source, sinks: sink, momenta }
    }
}

impl Measurement for Baryons {
    const TABLE: &str = "baryons";
    const IS_ARRAY: bool = true;
    const IS_GAUGE_INVARIANT: bool = true;

    fn tasks(&self, definitions: &Definitions) -> Tasks {
        let of_triple = |quarks: &[String; 3]| {
            let channels = self.channels_of(quarks, definitions);
            let lists = Lists { quarks: vec![&quarks[..]], ..self.lists() };
            (!channels.is_empty()).then(|| lists.tasks(definitions, Rc::new(channels)))
        };
        self.quarks.iter().filter_map(of_triple).flatten().collect()
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        keep_distinct(&mut self.quarks);
        keep_distinct(&mut self.source);
        keep_distinct(&mut self.sink);
        keep_distinct(&mut self.channels);
        self.lists().check(definitions)?;
        for &channel in &self.channels {
            for [a, b, c] in
                self.quarks.iter().filter(|[name, ..]| definitions.quarks[name].is_staggered())
            {
                let key = if channel == Baryon::Nucleon { "quarks" } else { "channels" };
                check_baryon(channel, a == b && b == c).map_err(|fault| fault.within(key))?;
            }
            if !self.quarks.iter().any(|quarks| self.has_content(channel, quarks, definitions)) {
                let (_, content) =
                    Content::of_hyperon(channel).expect("any quarks make the others");
                return Err(Fault::at(
                    "channels",
                    format!("no triple of `quarks` makes the {channel}"),
                )
                .help(format!("it needs {content}")));
            }
        }
        Ok(())
    }

    fn warnings(&self, definitions: &Definitions) -> Vec<String> {
        self.lists().vanishing(definitions)
    }

    fn task_count(&self, definitions: &Definitions) -> usize {
        self.lists().task_count(definitions)
    }

    fn numbers(&self, definitions: &Definitions, slices: usize) -> usize {
        self.lists().numbers(definitions, self.channels.len(), slices)
    }
}

impl Hadrons for Vec<Baryon> {
    fn section(&self) -> Section {
        Section { name: "baryons", labels: LABELS }
    }

    fn names(&self) -> Vec<String> {
        self.iter().map(ToString::to_string).collect()
    }

    fn densities(&self) -> usize {
        4
    }

    fn contract(
        &self,
        quarks: &[&Propagator],
        momenta: &[[i32; 3]],
        poll: Poll,
    ) -> Result<Vec<Correlators>> {
        contract_baryons([quarks[0], quarks[1], quarks[2]], self, momenta, poll)
    }
}
