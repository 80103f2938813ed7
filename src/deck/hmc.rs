//! `[generate.hmc]`: the trajectories and the sea quarks.

use std::collections::BTreeMap;

use serde::Serialize;

use super::error::Checked;
use super::limits::{
    MAX_HMC_LEVELS, MAX_HMC_STEPS, MAX_SEA_ENTRIES, MAX_SHIFTS, MAX_SINGULAR_VALUE,
    RATIONAL_ACCURACY,
};
use super::measure::reference;
use super::read::{
    Table, any, fraction, integer, keywords, positive, real_where, some, tables, vector,
};
use super::tree::Node;
use super::{LinkScheme, Named, Quark};
use crate::math::rational::WIDEST;

keywords! {
    /// The scheme of one level.
    Integrator { Leapfrog = "leapfrog", Omf2 = "omf2", Omf4 = "omf4" }
}

/// A level of the integrator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Level {
    pub integrator: Integrator,
    pub steps: usize,
}

impl Level {
    fn read_keys(t: &mut Table, steps: usize) -> Checked<Self> {
        Ok(Self {
            integrator: t.get("integrator", Integrator::read)?.unwrap_or(Integrator::Omf4),
            steps: t.get("steps", integer(1..=MAX_HMC_STEPS))?.unwrap_or(steps),
        })
    }

    fn read(node: &Node) -> Checked<Self> {
        let mut t = Table::open(node)?;
        let level = Self::read_keys(&mut t, 1)?;
        t.finish().map(|()| level)
    }
}

/// `[generate.hmc]`. Its quarks are defined and have forces, and its levels exist.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hmc {
    pub length: f64,
    #[serde(flatten)]
    outermost: Level,
    inner: Option<Vec<Level>>,
    pub force_tolerance: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sea: Vec<Sea>,
}

impl Hmc {
    /// The outermost first. Unless the deck says otherwise, sea quarks leave the gauge force a level
    /// of its own.
    pub fn levels(&self) -> Vec<Level> {
        let gauge = Level { integrator: Integrator::Omf4, steps: 1 };
        let default = || Vec::from_iter((!self.sea.is_empty()).then_some(gauge));
        [vec![self.outermost], self.inner.clone().unwrap_or_else(default)].concat()
    }

    /// The flavours of each quark in the sea, however the entries share them.
    pub fn flavours(&self) -> BTreeMap<&str, usize> {
        let mut flavours = BTreeMap::new();
        for entry in &self.sea {
            *flavours.entry(&*entry.quark).or_default() += entry.flavours;
        }
        flavours
    }

    pub(super) fn read(node: &Node, quarks: &Named<Quark>) -> Checked<Self> {
        let length = |node: &Node| {
            real_where(node, "a number above 0, up to 100", |x| 0.0 < x && x <= 100.0)
        };
        let mut t = Table::open(node)?;
        let hmc = Self {
            length: t.get("length", length)?.unwrap_or(1.0),
            outermost: Level::read_keys(&mut t, 10)?,
            inner: t.get("inner", tables(Level::read))?,
            force_tolerance: t.get("force_tolerance", fraction)?.unwrap_or(1e-8),
            sea: t.get("sea", tables(|node: &Node| Sea::read(node, quarks)))?.unwrap_or_default(),
        };
        t.finish()?;
        let levels = hmc.levels().len();
        if levels > MAX_HMC_LEVELS {
            return Err(t.problem("inner", format!("there may be {MAX_HMC_LEVELS} levels in all")));
        }
        if hmc.sea.len() > MAX_SEA_ENTRIES {
            return Err(t.problem("sea", format!("there may be {MAX_SEA_ENTRIES} entries")));
        }
        if let Some(entry) = hmc.sea.iter().position(|sea| sea.levels.iter().any(|&l| l >= levels))
        {
            let message = format!("the integrator has the levels 0 to {}", levels - 1);
            return Err(t
                .problem(&format!("sea.{entry}.levels"), message)
                .help("add a level to generate.hmc.inner"));
        }
        Ok(hmc)
    }
}

/// An entry of `sea`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sea {
    pub quark: String,
    /// 1 or 2.
    pub flavours: usize,
    /// Positive and rising.
    pub hasenbusch: Vec<f64>,
    /// One for each factor, of which there is one more than shifts.
    pub levels: Vec<usize>,
    range: Option<[f64; 2]>,
    accuracy: Option<f64>,
}

impl Sea {
    /// The singular values that one flavour's approximation covers. The default reaches twice as
    /// high as a bound for the Wilson operator, and down to those of nearly physical light quarks.
    pub fn range(&self, quark: &Quark) -> [f64; 2] {
        let hops = 1.0 + 3.0 * quark.anisotropy.nu / quark.anisotropy.xi0;
        let diagonal = hops + quark.m0();
        let high = (2.0 * (diagonal + hops * hops / diagonal)).round();
        self.range.unwrap_or([high / 1e4, high])
    }

    /// The relative error of that approximation.
    pub fn accuracy(&self) -> f64 {
        self.accuracy.unwrap_or(1e-8)
    }

    fn read(node: &Node, quarks: &Named<Quark>) -> Checked<Self> {
        let within = |[least, most]: [f64; 2]| {
            let what = format!("a number from {least:e} to {most:e}");
            move |node: &Node| real_where(node, &what, |x| (least..=most).contains(&x))
        };
        let mut t = Table::open(node)?;
        let quark = t.get("quark", reference("quark", &quarks.names()))?;
        let flavours = t.get("flavours", integer(1..=2)).map_err(|problem| {
            problem.help("an entry has 1 or 2 flavours; for more, name the quark in several")
        })?;
        let hasenbusch = t.get("hasenbusch", any(positive))?.unwrap_or_default();
        let levels = t.get("levels", some(integer(0..=MAX_HMC_LEVELS - 1)))?.unwrap_or(vec![0]);
        let range: Option<[f64; 2]> = t.get("range", vector(within(WIDEST)))?;
        let accuracy = t.get("accuracy", within(RATIONAL_ACCURACY))?;
        t.finish()?;
        let (quark, flavours) = (t.need("quark", quark)?, t.need("flavours", flavours)?);

        let factors = hasenbusch.len() + 1;
        if hasenbusch.len() > MAX_SHIFTS || !hasenbusch.is_sorted_by(|a, b| a < b) {
            let message = format!("the shifts must rise, and there may be {MAX_SHIFTS}");
            return Err(t.problem("hasenbusch", message).help("each counts from the quark's mass"));
        }
        let levels = if let [all] = levels[..] { vec![all; factors] } else { levels };
        if levels.len() != factors {
            let message = format!("the determinant has {factors} factor(s), one more than shifts");
            return Err(t
                .problem("levels", message)
                .help("give one level for each, or one for all"));
        }
        if range.is_some_and(|[low, high]| low >= high) {
            return Err(t.problem("range", "the lower bound must come first, and be the smaller"));
        }
        for (key, is_given) in [("range", range.is_some()), ("accuracy", accuracy.is_some())] {
            if is_given && flavours == 2 {
                return Err(t.problem(key, "only flavours = 1 has a rational approximation"));
            }
        }
        if quarks[&quark].links.is_some_and(|l| !matches!(l.scheme, LinkScheme::Stout { .. })) {
            let message = format!(
                "the APE or HYP links of {quark} have no force, so it can only be a valence quark"
            );
            return Err(t.problem("quark", message).help("give a sea quark stout links"));
        }
        let sea = Self { quark, flavours, hasenbusch, levels, range, accuracy };
        if flavours == 1 && sea.range(&quarks[&sea.quark])[1] > MAX_SINGULAR_VALUE {
            let message = format!(
                "the singular values of {} may pass {MAX_SINGULAR_VALUE:e}, which is the limit for \
                 one flavour",
                sea.quark
            );
            return Err(t.problem("quark", message).help("check its mass and its anisotropy"));
        }
        Ok(sea)
    }
}
