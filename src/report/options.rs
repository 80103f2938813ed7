//! What the user may choose of an analysis.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fit::Choice;
use super::key::Key;
use crate::deck::{Deck, Numbering};
use crate::params::{
    As, Checked, Count, DeckError, Document, Fault, FilePath, OneOrMore, Plain, Positive, Real,
    keep_distinct,
};

/// The keys of a report's TOML file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReportOptions {
    /// The configurations to leave out at the start of each chain.
    #[serde(with = "As::<Count<0>>")]
    pub skip: usize,
    /// Where the names of the configurations count, if that is ambiguous.
    pub(crate) numbering: Option<Numbering>,
    /// The names of further configurations to leave out, or patterns with * and ?.
    #[serde(with = "As::<Option<OneOrMore<Plain<String>>>>")]
    pub exclude: Option<Vec<String>>,
    /// openQCD's files of weights, in place of those that the results have.
    #[serde(with = "As::<Option<OneOrMore<FilePath>>>", skip_serializing_if = "Option::is_none")]
    pub weight_files: Option<Vec<PathBuf>>,
    /// Averages without weights, even where the ensemble needs them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unweighted: bool,
    /// The only channels to analyse.
    #[serde(with = "As::<Option<OneOrMore<Plain<String>>>>")]
    pub channels: Option<Vec<String>>,
    /// The only separations of three-point functions to analyse.
    #[serde(with = "As::<Option<OneOrMore<Count<1>>>>")]
    pub separations: Option<Vec<usize>>,
    /// The improvement coefficient of the axial current.
    #[serde(with = "As::<Option<Real>>")]
    pub c_a: Option<f64>,
    /// The factor that renormalises the axial current.
    #[serde(with = "As::<Option<Positive>>")]
    pub z_a: Option<f64>,
    /// That of the local vector current.
    #[serde(with = "As::<Option<Positive>>")]
    pub z_v: Option<f64>,
    /// The root of t0 in fm, which sets the physical units.
    #[serde(with = "As::<Option<Positive>>")]
    pub sqrt_t0_fm: Option<f64>,
    /// Windows in place of the automatic ones. The last that matches a correlator holds.
    pub(crate) fit: Vec<FitOptions>,
    pub(crate) gevp: GevpOptions,
    pub(crate) potential: PotentialOptions,
    pub(crate) critical_kappa: CriticalOptions,
}

/// A window for the correlators that have the labels that are given.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FitOptions {
    channel: Option<String>,
    quarks: Option<Vec<String>>,
    source: Option<String>,
    sink: Option<String>,
    momentum: Option<[i32; 3]>,
    /// The first and the last time slice.
    #[serde(with = "As::<[Count<1>; 2]>")]
    window: [usize; 2],
    #[serde(default = "crate::params::count::<1>", with = "As::<Count<1, 2>>")]
    states: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GevpOptions {
    /// The slice of the metric.
    #[serde(with = "As::<Option<Count<1>>>")]
    pub t0: Option<usize>,
    /// The slice at which the vectors are found; without it, the next.
    #[serde(with = "As::<Option<Count<2>>>")]
    pub t: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PotentialOptions {
    /// The least and the greatest t of the loops that give each V(r).
    #[serde(with = "As::<Option<[Count<1>; 2]>>")]
    pub window: Option<[usize; 2]>,
    /// The least and the greatest r of the fit that gives r0.
    #[serde(with = "As::<Option<[Count<1>; 2]>>")]
    pub range: Option<[usize; 2]>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CriticalOptions {
    /// Those that enter; without them, the three lightest.
    pub quarks: Option<Vec<String>>,
}

impl ReportOptions {
    /// Those of a TOML `file`, if there is one, with overrides of the form `KEY=VALUE`.
    pub(crate) fn read(file: Option<&Path>, overrides: &[String]) -> Result<Self, DeckError> {
        let text = file.map(Deck::read_text).transpose()?.unwrap_or_default();
        let name = file.map(|path| path.display().to_string()).unwrap_or_default();
        Document::parse(&text, &name, overrides, &["fit"])?.whole(Self::settle)
    }

    pub(crate) fn settle(&mut self) -> Checked<()> {
        let spans = |key: &str, ends: Option<[usize; 2]>, least: usize| match ends {
            Some([first, last]) if last + 1 < first + least => Err(Fault::at(
                key,
                format!(
                    "the fit needs {least} points or more, which {first} to {last} do not give"
                ),
            )),
            _ => Ok(()),
        };
        for (number, fit) in self.fit.iter().enumerate() {
            spans("window", Some(fit.window), 1 + 2 * fit.states)
                .map_err(|f| f.within(number).within("fit"))?;
        }
        if self.unweighted && self.weight_files.is_some() {
            return Err(Fault::at("unweighted", "the weight_files would have no effect")
                .help("remove one of the two keys"));
        }
        spans("potential.window", self.potential.window, 3)?;
        spans("potential.range", self.potential.range, 3)?;
        if self.gevp.t.is_some_and(|t| self.gevp.t0.is_none_or(|t0| t <= t0)) {
            return Err(Fault::at("gevp.t", "this needs a smaller gevp.t0"));
        }
        self.critical_kappa.quarks.iter_mut().for_each(keep_distinct);
        if self.critical_kappa.quarks.as_ref().is_some_and(|quarks| quarks.len() < 2) {
            return Err(Fault::at(
                "critical_kappa.quarks",
                "a straight line needs two quarks or more",
            ));
        }
        Ok(())
    }

    /// The window that the user has chosen for a correlator, or for a mean over these `members`.
    pub(super) fn choice(&self, key: &Key, members: &[Key]) -> Option<Choice> {
        let fit = self.fit.iter().rev().find(|fit| fit.covers(key, members))?;
        Some(Choice { window: fit.window, states: fit.states })
    }
}

impl FitOptions {
    pub(super) fn covers(&self, key: &Key, members: &[Key]) -> bool {
        let matches = |key: &Key| {
            self.channel.as_ref().is_none_or(|channel| key.has_channel(channel))
                && self.quarks.as_ref().is_none_or(|quarks| *quarks == key.quarks)
                && self.source.as_ref().is_none_or(|source| *source == key.source)
                && self.sink.as_ref().is_none_or(|sink| *sink == key.sink)
                && self.momentum.is_none_or(|momentum| momentum == key.momentum)
        };
        matches(key) || members.iter().any(matches)
    }
}
