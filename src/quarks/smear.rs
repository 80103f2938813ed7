//! `[sink.NAME]`, and the `smear` of sources and sinks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::dirac::Spinor;
use crate::error::{Poll, Result};
use crate::gauge::{Gauge, LinkSmearing, MAX_SMEARING_STEPS};
use crate::measure::Smearing;
use crate::params::{As, Checked, Count, Positive, Real};

/// How the end of a propagator is treated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sink {
    /// Gaussian smearing.
    pub smear: Option<Smear>,
}

/// Gaussian smearing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Smear {
    /// In lattice spacings.
    #[serde(with = "As::<Positive>")]
    pub width: f64,
    /// At least 1.5 width^2 keep it stable.
    #[serde(with = "As::<Count<1, MAX_SMEARING_STEPS>>")]
    pub steps: usize,
    /// Smears the links that it uses, starting from the configuration's own.
    pub links: Option<LinkSmearing>,
    /// Favours quarks of this momentum, in units of 2 pi / L. A meson's second quark gets the opposite.
    #[serde(default, with = "As::<Option<[Real; 3]>>", skip_serializing_if = "Option::is_none")]
    pub momentum: Option<[f64; 3]>,
}

impl Smear {
    /// The same with the opposite momentum, if it is for an antiquark.
    pub(crate) fn reversed_if(self, is_antiquark: bool) -> Self {
        Self {
            momentum: self.momentum.map(|k| if is_antiquark { k.map(|n| 0.0 - n) } else { k }),
            ..self
        }
    }

    pub(crate) fn smearing(self) -> Smearing {
        Smearing { width: self.width, steps: self.steps, momentum: self.momentum }
    }

    /// Checks the `smear` of a table, if it has one, and completes it.
    pub(crate) fn settle(smear: &mut Option<Self>) -> Checked<()> {
        let Some(smear) = smear else { return Ok(()) };
        smear.complete().map_err(|fault| fault.within("smear"))
    }

    pub(super) fn complete(&mut self) -> Checked<()> {
        self.momentum.take_if(|momentum| *momentum == [0.0; 3]);
        LinkSmearing::settle(&mut self.links)
    }

    /// Smears these columns, which may vanish off one `slice`, on `links` that are smeared already. Collective.
    pub(crate) fn apply(
        self,
        links: &Gauge,
        columns: &mut [Spinor],
        slice: Option<usize>,
        poll: Poll,
    ) -> Result<()> {
        let Self { width, steps, .. } = self;
        // A step multiplies the shortest wave by 1 − 3 width² / steps.
        let needed = (1.5 * width * width).ceil();
        if (steps as f64) < needed {
            warn!(
                "the smearing can amplify short waves: a width of {width} needs {needed} steps, not \
                 {steps}"
            );
        }
        self.smearing().apply(links, columns, slice, poll)
    }
}
