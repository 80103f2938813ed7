//! The tables `smear` and `links`: smearing of quark fields and of links.

use serde::Serialize;

use super::error::Checked;
use super::limits::MAX_SMEARING_STEPS;
use super::read::{Table, choice, flag, integer, keywords, positive, real_where, vector};
use super::tree::Node;

/// Gaussian smearing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Smear {
    pub width: f64,
    pub steps: usize,
    /// The smearing of the links that it uses. It starts from the original links.
    pub links: Option<LinkSmearing>,
}

impl Smear {
    pub(super) fn read(node: &Node) -> Checked<Self> {
        let mut t = Table::open(node)?;
        let width = t.get("width", positive)?;
        let steps = t.get("steps", integer(1..=MAX_SMEARING_STEPS))?;
        let links = t.get("links", LinkSmearing::read)?;
        t.finish()?;
        Ok(Self { width: t.need("width", width)?, steps: t.need("steps", steps)?, links })
    }
}

keywords! {
    /// How a sum of links is taken back to SU(3).
    Projection { Max = "max", Polar = "polar" }
}

/// One step of link smearing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum LinkScheme {
    Stout { rho: f64 },
    Ape { alpha: f64, projection: Projection },
    Hyp { alphas: [f64; 3], projection: Projection },
}

/// A `links` table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LinkSmearing {
    #[serde(flatten)]
    pub scheme: LinkScheme,
    pub steps: usize,
    /// Whether time links and temporal staples are left out.
    pub spatial: bool,
}

/// Each `type`, with the key of its weights.
pub(super) const SCHEMES: [(&str, &str); 3] =
    [("stout", "rho"), ("ape", "alpha"), ("hyp", "alphas")];

impl LinkSmearing {
    pub(super) fn read(node: &Node) -> Checked<Self> {
        let weight =
            |node: &Node| real_where(node, "a number from 0 to 1", |x| (0.0..=1.0).contains(&x));
        let mut t = Table::open(node)?;
        let kind = t.get("type", |node: &Node| choice(node, &SCHEMES.map(|(word, _)| word)))?;
        let rho = t.get("rho", weight)?;
        let alpha = t.get("alpha", weight)?;
        let alphas = t.get("alphas", vector(weight))?;
        let steps = t.get("steps", integer(1..=MAX_SMEARING_STEPS))?.unwrap_or(1);
        let spatial = t.get("spatial", flag)?.unwrap_or(false);
        // Stout links lie in SU(3), where both projections change nothing.
        let projection = t.get("projection", Projection::read)?.unwrap_or(Projection::Max);
        t.finish()?;

        let (word, key) = SCHEMES[t.need("type", kind)?];
        let foreign = |&(_, other): &(&str, &str)| other != key && node.find(&[other]).is_some();
        if let Some((owner, other)) = SCHEMES.into_iter().find(foreign) {
            let message = format!("`{other}` belongs to {owner} smearing, but the type is {word}");
            return Err(t.problem(other, message).help(format!("{word} smearing takes `{key}`")));
        }
        let scheme = (rho.map(|rho| LinkScheme::Stout { rho }))
            .or(alpha.map(|alpha| LinkScheme::Ape { alpha, projection }))
            .or(alphas.map(|alphas| LinkScheme::Hyp { alphas, projection }));
        Ok(Self { scheme: t.need(key, scheme)?, steps, spatial })
    }
}
