//! A mass for each correlator, or the reason why it has none.

use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

use super::chains::{Chains, History, Table};
use super::decay::Decay;
use super::doubts::{Exceptional, exceptional};
use super::effective::{Effective, has_signal};
use super::fit::{Choice, Fit, LARGEST_CHI2_PER_DOF, NoFit};
use super::key::{IMPROVED_PCAC, Key, PCAC, RESIDUAL};
use super::nature::{NEGATIVE, Nature};
use super::options::ReportOptions;
use super::quark_mass::quark_masses;
use super::series::{Curve, Estimate, Series};
use super::tracks::Track;

/// Follows the title of an entry.
pub const PARTNER: &str = ", oscillating partner";

/// Why a correlator has no [`Decay`].
pub const PHASES: &str = "the quarks' boundary factors in time do not cancel";

#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub key: Key,
    /// Those that it is the mean of.
    #[serde(rename = "averaged", skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Key>,
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mev: Option<Estimate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partner: Option<Partner>,
    pub configurations: usize,
    pub correlator: Curve,
    pub effective: Curve,
    /// What each configuration contributes to the mass or, without a fit, to `history_slice`.
    pub history: History,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_slice: Option<usize>,
    /// The observables whose autocorrelation is tested: the mass, and a slice in mid-decay.
    #[serde(skip)]
    pub watched: Vec<Series>,
    #[serde(skip)]
    pub exceptional: Option<Exceptional>,
    #[serde(skip)]
    pub nature: Nature,
    /// A row for each configuration that entered.
    #[serde(skip)]
    pub table: Table,
    /// None for a quark mass, and where no decay is to be seen.
    #[serde(skip)]
    pub decay: Option<Decay>,
    #[serde(skip)]
    pub choice: Option<Choice>,
}

/// The state of a staggered correlator whose sign alternates with the time.
#[derive(Serialize)]
pub struct Partner {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// If so, the effective mass tends to it.
    pub is_stronger: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Fitted(Box<Fit>),
    Unfitted { reason: String },
}

impl Outcome {
    pub fn fit(&self) -> Option<&Fit> {
        match self {
            Self::Fitted(fit) => Some(fit),
            Self::Unfitted { .. } => None,
        }
    }

    /// Why there is no fit.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Fitted(_) => None,
            Self::Unfitted { reason } => Some(reason),
        }
    }
}

impl From<Result<Fit, String>> for Outcome {
    fn from(fit: Result<Fit, String>) -> Self {
        fit.map_or_else(|reason| Self::Unfitted { reason }, |fit| Self::Fitted(fit.into()))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fitted(fit) => {
                write!(f, "{:11} from t = {} to {}", fit.estimate, fit.window[0], fit.window[1])
            }
            Self::Unfitted { reason } => write!(f, "no fit: {reason}"),
        }
    }
}

/// An entry before its fit.
pub struct Subject {
    pub key: Key,
    pub members: Vec<Key>,
    pub nature: Nature,
    pub table: Table,
    pub decay: Option<Decay>,
    pub choice: Option<Choice>,
}

impl Subject {
    /// `columns` are the slices of its table.
    pub fn entry(
        self,
        columns: &[Series],
        chains: &Chains,
        effective: Option<Effective>,
        fit: Result<Fit, String>,
    ) -> Entry {
        let Self { key, members, nature, table, decay, choice } = self;
        let with_signal = columns.iter().skip(1).take_while(|slice| has_signal(slice)).count();
        let slice = (columns.len() > 1).then_some(with_signal.div_ceil(2).max(1));
        let masses = fit.iter().map(|fit| &fit.series);
        let watched: Vec<_> = masses.chain(slice.map(|t| &columns[t])).cloned().collect();
        Entry {
            key,
            members,
            mev: None,
            partner: None,
            configurations: chains.measured(&table).count(),
            correlator: Curve::of((0..).map(f64::from).zip(columns)),
            effective: effective.map(|effective| effective.curve()).unwrap_or_default(),
            history: chains.history(&table, watched.first()),
            history_slice: slice.filter(|_| fit.is_err()),
            watched,
            exceptional: exceptional(columns, chains.measured(&table)),
            outcome: fit.into(),
            nature,
            table,
            decay,
            choice,
        }
    }
}

impl Entry {
    pub fn fit(&self) -> Option<&Fit> {
        self.outcome.fit()
    }

    /// Its key, marked if it is a mean that has the key of one of its members, and with the baryon that
    /// its quarks make if the channel names another.
    pub fn title(&self) -> String {
        let mut title = self.key.to_string();
        if self.members.contains(&self.key) {
            title += &format!(", mean of {}", self.members.len());
        }
        if self.nature.is_moved_by_boundaries() {
            title += ", moved by its boundaries";
        }
        let baryon = self.nature.hadron.as_deref().filter(|_| self.key.quarks.len() == 3);
        let baryon = baryon.map(|name| name.trim_end_matches(NEGATIVE));
        if let Some(name) = baryon.filter(|name| !self.key.channel.starts_with(name)) {
            title += &format!(" ({name})");
        }
        title
    }

    /// Whether the user's window has given it no fit, or one that the automatic choice would reject.
    pub fn has_a_bad_window(&self) -> bool {
        self.choice.is_some()
            && self.fit().is_none_or(|fit| fit.chi2_per_dof > LARGEST_CHI2_PER_DOF)
    }

    pub fn is_quark_mass(&self) -> bool {
        [PCAC, IMPROVED_PCAC, RESIDUAL].contains(&self.key.channel.as_str())
    }

    /// Whether it is of a meson on a lattice without boundaries in time.
    pub fn is_periodic(&self) -> bool {
        matches!(self.decay, Some(Decay::Even { .. } | Decay::Odd { .. }))
    }

    /// The entry of another correlator of the same hadron, which decays as this one.
    pub fn like(&self, key: Key, table: Table, chains: &Chains, options: &ReportOptions) -> Self {
        let columns = chains.columns(&table);
        let choice = options.choice(&key, &[]);
        let effective = self.decay.map(|decay| Effective::mass(&columns, decay, choice));
        let fit = effective
            .as_ref()
            .map_or(Err(PHASES.into()), |e| e.fit().map_err(|why| why.to_string()));
        let nature = self.nature.clone();
        let subject =
            Subject { key, members: Vec::new(), nature, table, decay: self.decay, choice };
        subject.entry(&columns, chains, effective, fit)
    }
}

/// An entry for each track that these chains have, and after them those of the quark masses.
pub fn spectrum(tracks: &[Track], chains: &Chains, options: &ReportOptions) -> Vec<Entry> {
    let mut entries: Vec<_> = tracks.par_iter().map(|track| mass(track, chains, options)).collect();
    entries.extend(quark_masses(tracks, chains, options));
    entries.retain(|entry| entry.configurations > 0);
    entries
}

fn mass(track: &Track, chains: &Chains, options: &ReportOptions) -> Entry {
    let table = track.table();
    let choice = options.choice(&track.key, &track.members);
    let mut columns = chains.columns(&table);
    let decay = track.decay(columns.len());
    let is_cut = track.resolved < columns.len();
    columns.truncate(track.resolved);
    let (effective, partner) = match decay {
        Some(decay) if track.nature.oscillates() => {
            let [own, partner] = Effective::oscillating(&columns, decay, choice);
            (Some(own), Some(partner).filter(|_| track.vanishes.is_none()))
        }
        _ => (decay.map(|decay| Effective::mass(&columns, decay, choice)), None),
    };
    let fit = |effective: &Option<Effective>| match (track.vanishes, effective) {
        (Some(reason), _) => Err(reason.into()),
        (None, None) => Err(PHASES.into()),
        (None, Some(effective)) => effective.fit().map_err(|failure| match failure {
            NoFit::Points | NoFit::Rejected | NoFit::Unsettled if is_cut => {
                format!("{failure}; the solves resolved only {} slices", track.resolved)
            }
            _ => failure.to_string(),
        }),
    };
    let own = fit(&effective);
    let is_stronger = effective.as_ref().is_some_and(Effective::is_weaker);
    let partner = partner.is_some().then(|| Partner { outcome: fit(&partner).into(), is_stronger });
    let subject = Subject {
        key: track.key.clone(),
        members: track.members.clone(),
        nature: track.nature.clone(),
        table,
        decay: decay.filter(|_| track.vanishes.is_none()),
        choice,
    };
    Entry { partner, ..subject.entry(&columns, chains, effective, own) }
}
