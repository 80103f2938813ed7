//! Propagator files, in the layouts of Chroma and of USQCD.

mod read;
mod write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::read::{OpenFile, Stated};
use super::quark::Quark;
use crate::params::{As, Checked, Fault, keywords, number_rule};

/// How the description of our own files begins.
const SIGNATURE: &str = "written by latqcd";

keywords! {
    /// The layout of a propagator file.
    PropagatorFormat {
        /// One record with all twelve columns of each site, as Chroma writes it.
        Scidac,
        /// A record for each column, behind one for its source, as MILC writes them.
        Usqcd,
    }
}

keywords! {
    /// What the numbers of a propagator file are.
    Convention {
        /// The propagator S.
        Chroma,
        /// γ₅ S γ₅ / 2κ.
        Milc,
    }
}

number_rule! {
    Bits: integer usize = "32 or 64", |bits| bits == 32 || bits == 64, {"enum": [32, 64]}
}

/// How a propagator is written.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PropagatorFile {
    /// The layout.
    pub format: PropagatorFormat,
    /// The bits of a real.
    #[serde(with = "As::<Bits>")]
    pub precision: usize,
    /// What the numbers are.
    pub convention: Convention,
}

impl Default for PropagatorFile {
    fn default() -> Self {
        Self { format: PropagatorFormat::Scidac, precision: 64, convention: Convention::Chroma }
    }
}

impl Convention {
    /// Refuses a `quark` that has no files in it.
    pub(crate) fn suits(self, quark: &Quark) -> Checked<()> {
        quark.require_spin("propagator files")?;
        if quark.is_domain_wall() && self != Self::Chroma {
            return Err(Fault::new(format!(
                "the convention {self} needs a kappa, which domain_wall quarks lack"
            ))
            .help("take convention = \"chroma\""));
        }
        Ok(())
    }

    /// The file's number over ours, by the spins of sink and source, for a quark of the bare mass `m0`.
    fn factors(self, m0: f64) -> [[f64; 4]; 4] {
        let sign = |sink: usize, source: usize| if sink / 2 == source / 2 { 1.0 } else { -1.0 };
        let factor = |sink, source| match self {
            Self::Chroma => 1.0,
            Self::Milc => sign(sink, source) * (m0 + 4.0),
        };
        std::array::from_fn(|sink| std::array::from_fn(|source| factor(sink, source)))
    }

    pub(super) fn other(self) -> Self {
        if self == Self::Chroma { Self::Milc } else { Self::Chroma }
    }
}

/// The factor of a real on a site of the layout `scidac`.
fn factor_of(factors: &[[f64; 4]; 4], real: usize) -> f64 {
    factors[real / 72][real / 18 % 4]
}

fn checksum_text([a, b]: [u32; 2]) -> String {
    format!("{a:08x} {b:08x}")
}
