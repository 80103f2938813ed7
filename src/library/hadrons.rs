//! Contractions of several channels at once, with the keys of `[[mesons]]` and `[[baryons]]`.

use serde::{Deserialize, Serialize};

use crate::error::{JobError, Result, interruptible};
use crate::measure::{Baryon, Correlators};
use crate::params::{As, OneOrMore, Plain, checked, keep_distinct};
use crate::quarks::{Channel, Channels, Propagator, Quark, contract_baryons, contract_mesons};
use crate::tasks::{Content, Momenta, at_rest};

/// The `channels` and the `momenta` of mesons. It is made by [`params::parse`](crate::params::parse).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct MesonOptions {
    #[serde(with = "As::<Channels>")]
    channels: Vec<Channel>,
    #[serde(with = "As::<Momenta>")]
    momenta: Vec<[i32; 3]>,
}

/// The same for baryons.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct BaryonOptions {
    #[serde(with = "As::<OneOrMore<Plain<Baryon>>>")]
    channels: Vec<Baryon>,
    #[serde(with = "As::<Momenta>")]
    momenta: Vec<[i32; 3]>,
}

/// The correlators of some channels.
#[derive(Clone, Debug)]
pub struct Hadrons {
    /// In the order of each channel's correlators.
    pub momenta: Vec<[i32; 3]>,
    /// By their names.
    pub channels: Vec<(String, Correlators)>,
}

impl Default for MesonOptions {
    fn default() -> Self {
        Self { channels: Channel::pion(), momenta: at_rest() }
    }
}

impl Default for BaryonOptions {
    fn default() -> Self {
        Self { channels: vec![Baryon::Nucleon], momenta: at_rest() }
    }
}

impl MesonOptions {
    /// As [`mesons`](crate::mesons), with the passes over the propagators shared. Collective.
    pub fn contract(&self, quarks: [&Propagator; 2]) -> Result<Hadrons> {
        let found = contract_mesons(
            quarks,
            &self.channels,
            &self.momenta,
            &interruptible(quarks[0].lattice()),
        )?;
        let names = self.channels.iter().map(|channel| channel.name.clone());
        Ok(Hadrons { momenta: self.momenta.clone(), channels: names.zip(found).collect() })
    }
}

impl BaryonOptions {
    /// As [`baryons`](crate::baryons), likewise. Collective.
    pub fn contract(&self, quarks: [&Propagator; 3]) -> Result<Hadrons> {
        let Self { channels, momenta } = checked(self, |options| {
            keep_distinct(&mut options.channels);
            Ok(())
        })?;
        channels.iter().try_for_each(|&channel| require_content(channel, quarks))?;
        let found =
            contract_baryons(quarks, &channels, &momenta, &interruptible(quarks[0].lattice()))?;
        Ok(Hadrons {
            momenta,
            channels: channels.iter().map(Baryon::to_string).zip(found).collect(),
        })
    }
}

/// For each quark, the number of the first that is the same propagator.
pub(super) fn flavours(quarks: &[&Propagator]) -> Vec<usize> {
    let first = |quark| quarks.iter().position(|&other| std::ptr::eq(quark, other));
    quarks.iter().filter_map(|&quark| first(quark)).collect()
}

/// Refuses a hyperon of quarks that are known not to make it. Three of one flavour make any.
fn require_content(channel: Baryon, quarks: [&Propagator; 3]) -> Result<()> {
    let [Some(a), Some(b), Some(c)] = quarks.map(|quark| quark.quark().map(Quark::heaviness))
    else {
        return Ok(());
    };
    let flavours: [usize; 3] = flavours(&quarks).try_into().expect("there are three quarks");
    let content = Content::of(&flavours, |&flavour| [a, b, c][flavour]);
    match Content::of_hyperon(channel) {
        Some((needed, words)) if ![needed, Content::OneFlavour].contains(&content) => {
            Err(JobError::Input(format!(
                "channels: these quarks do not make the {channel}, which needs {words}"
            )))
        }
        _ => Ok(()),
    }
}
