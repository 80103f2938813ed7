//! Three-point functions, with the keys of their table. Everything here is collective.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::hadrons::flavours;
use crate::error::{JobError, Result, interruptible};
use crate::gauge::LinkSmearing;
use crate::lattice::MAX_EXTENT;
use crate::measure::{Diquark, Insertion};
use crate::params::{As, Checked, Count, Fault, checked};
use crate::quarks::{
    Ingredients, Inverter, Operator, Operators, Propagator, Sequence, Sink, Smear,
    ThreePointFunctions, require_one_source,
};
use crate::tasks::{Component, Momenta, at_rest};

/// The keys of `[[three_point]]` for one sequential solve: `separation` and `insertion`, and if you like
/// `channel`, `momentum`, `diquark`, `sink`, `operators`, `transfers` and `links`. It is made by
/// [`params::parse`](crate::params::parse).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreePointOptions {
    #[serde(with = "As::<Count<0, MAX_EXTENT>>")]
    separation: usize,
    insertion: Insertion,
    channel: Option<String>,
    #[serde(default, with = "As::<[Component; 3]>")]
    momentum: [i32; 3],
    diquark: Option<Diquark>,
    #[serde(default)]
    sink: Sink,
    #[serde(default = "Operator::local", with = "As::<Operators>")]
    operators: Vec<Operator>,
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    transfers: Vec<[i32; 3]>,
    links: Option<LinkSmearing>,
}

impl ThreePointOptions {
    /// Checks it against the `quarks` of a hadron and the `inverter`'s, and completes it.
    fn settle(&mut self, quarks: &[&Propagator], inverter: &Inverter) -> Checked<()> {
        inverter.quark().require_spin("three-point functions")?;
        Operator::suit(&self.operators, inverter.quark()).map_err(|f| f.within("operators"))?;
        let count = quarks.len();
        let size = inverter.links().lattice().geometry().size();
        self.diquark = Sequence::diquark(self.diquark, count)?;
        let channel = self.channel.get_or_insert_with(|| Sequence::default_channel(count).into());
        Sequence::check_channel(channel, count).map_err(|f| f.within("channel"))?;
        Sequence::check_insertion(self.insertion, count).map_err(|f| f.within("insertion"))?;
        let start = quarks[0].position()[3];
        let is_open = inverter.links().is_open();
        let mut known = quarks.iter().filter_map(|quark| quark.quark()).chain([inverter.quark()]);
        let is_dirichlet = known.any(|quark| quark.boundary[3] == 0);
        Sequence::check_separation(self.separation, start, size[3], is_open, is_dirichlet)
            .map_err(|f| f.within("separation"))?;
        let [line] = &self.insertion.lines(&flavours(quarks))[..] else {
            return Err(Fault::at(
                "insertion",
                "the two u quarks of a nucleon must be one propagator",
            ));
        };
        let mut own = quarks[line.quark].quark().into_iter();
        own.try_for_each(|own| Sequence::check_change(own, inverter.quark(), &self.operators))
            .map_err(|f| f.within("insertion"))?;
        Smear::settle(&mut self.sink.smear).map_err(|f| f.within("sink"))?;
        LinkSmearing::settle(&mut self.links)?;
        Operator::fit(&self.operators, size)
    }
}

impl Inverter {
    /// The three-point functions of a meson or a nucleon, given the propagators of its two or three `quarks`
    /// to a point. This inverter's quark runs from the operator to the sink.
    pub fn three_point(
        &self,
        quarks: &[&Propagator],
        options: &ThreePointOptions,
    ) -> Result<ThreePointFunctions> {
        let (links, poll) = (self.links(), &interruptible(self.links().lattice()));
        if !(2..=3).contains(&quarks.len()) || quarks.iter().any(|quark| quark.is_sink_smeared()) {
            let why = "a three-point function needs two or three propagators whose sinks are not smeared; its `sink` does that";
            return Err(JobError::Input(why.into()));
        }
        quarks[0].require_lattice(links.lattice()).and_then(|()| require_one_source(quarks))?;
        quarks
            .iter()
            .try_for_each(|quark| self.require_links_of("a propagator", quark.link_trace()))?;
        let options = checked(options, |options| options.settle(quarks, self))?;
        let ThreePointOptions { separation, insertion, momentum, diquark, .. } = options;
        let smear = options.sink.smear;
        let sequence = Sequence {
            channel: options.channel.unwrap_or_default(),
            diquark,
            insertion,
            separation,
            momentum,
        };

        let smeared = |smearing: Option<LinkSmearing>| {
            smearing.map(|smearing| links.smeared(&smearing, poll)).transpose()
        };
        let of_sink = smeared(smear.and_then(|smear| smear.links))?;
        let of_operators = smeared(options.links)?;
        let of_sink = of_sink.as_ref().unwrap_or(links);
        let flavours = flavours(quarks);
        let mut at_sink = HashMap::new();
        for quark in insertion.lines(&flavours)[0].spectators() {
            if let Some(smear) = smear.filter(|_| !at_sink.contains_key(&quark)) {
                let smear = smear.reversed_if(insertion == Insertion::Quark);
                at_sink.insert(quark, quarks[quark].duplicate()?.smeared_on(of_sink, smear, poll)?);
            }
        }
        let with = Ingredients {
            to_point: &|quark| quarks[quark],
            to_sink: &|quark| at_sink.get(&quark).unwrap_or(quarks[quark]),
            inverter: &|_| self,
            smear: smear.map(|smear| (smear, of_sink)),
            links: of_operators.as_ref().unwrap_or(links),
        };
        sequence.measure(
            &flavours,
            &with,
            &options.operators,
            &options.transfers,
            "the hadron",
            poll,
        )
    }
}
