//! The labels of a correlator in the report.

use std::fmt;

use serde::Serialize;

/// The channels of the quark mass, without c_A and with it.
pub const PCAC: &str = "pcac";
pub const IMPROVED_PCAC: &str = "pcac_improved";

/// The channel of a domain wall's residual mass.
pub const RESIDUAL: &str = "m_res";

/// The square of a momentum in units of 2π/L.
pub fn squared(momentum: [i32; 3]) -> i64 {
    momentum.iter().map(|&p| i64::from(p).pow(2)).sum()
}

/// What tells one correlator from the others.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Key {
    pub quarks: Vec<String>,
    pub source: String,
    pub sink: String,
    pub channel: String,
    pub momentum: [i32; 3],
    /// Whether it is the half behind the source of a baryon of the other parity.
    #[serde(rename = "backward", skip_serializing_if = "std::ops::Not::not")]
    pub is_backward: bool,
}

impl Key {
    /// Whether this is its channel, or the name of that without its polarisation or improvement.
    pub fn has_channel(&self, name: &str) -> bool {
        self.channel == name
            || self.unpolarised() == Some(name)
            || (name == PCAC && self.channel.starts_with(name))
    }

    /// The channel of a mean over the three polarisations, if it is of a rho.
    pub fn unpolarised(&self) -> Option<&'static str> {
        self.channel
            .strip_prefix("rho_")
            .map(|axes| if axes.ends_with('t') { "rho_t" } else { "rho" })
    }

    /// Its momentum and its direction, where they are worth a word.
    pub fn remarks(&self) -> String {
        let momentum = if self.momentum == [0; 3] {
            String::new()
        } else {
            format!(", at {:?}", self.momentum)
        };
        momentum + if self.is_backward { ", backward" } else { "" }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { quarks, source, sink, channel, momentum, is_backward } = self;
        let direction = if *is_backward { " backward" } else { "" };
        write!(f, "{channel} {} {source} to {sink} {momentum:?}{direction}", quarks.join("-"))
    }
}
