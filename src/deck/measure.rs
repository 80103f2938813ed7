//! `[quark.NAME]`, `[source.NAME]`, `[sink.NAME]` and `[[mesons]]`: what is measured.

use std::collections::HashSet;

use serde::Serialize;

use super::channel::{self, Channel};
use super::error::{Checked, quote};
use super::limits::MAX_COUNT;
use super::read::{
    Named, Reader, Table, integer, integer_where, keywords, positive, real, real_where,
    some_vectors, text, vector,
};
use super::tree::Node;
use crate::lattice::MAX_EXTENT;

/// The quark's mass, in the form in which the deck gave it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Mass {
    #[serde(rename = "kappa")]
    Kappa(f64),
    #[serde(rename = "mass")]
    Bare(f64),
}

/// `[quark.NAME]`. Its diagonal 1 + 3ν/ξ₀ + m₀ is finite and positive.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Quark {
    #[serde(flatten)]
    pub mass: Mass,
    pub csw: f64,
    /// 1 periodic, -1 antiperiodic, 0 Dirichlet.
    pub boundary: [i8; 4],
    /// In units of π.
    pub twist: [f64; 4],
    pub anisotropy: Anisotropy,
    pub solver: Solver,
}

pub(super) const ANTIPERIODIC_TIME: [i8; 4] = [1, 1, 1, -1];

pub(super) fn boundary(node: &Node) -> Checked<[i8; 4]> {
    let what = "1 (periodic), -1 (antiperiodic) or 0 (Dirichlet)";
    vector(|node: &Node| integer_where(node, what, |sign| (-1..=1).contains(sign)))(node)
}

impl Quark {
    /// The bare mass m₀ = 1/(2κ) − 4.
    pub fn m0(&self) -> f64 {
        match self.mass {
            Mass::Kappa(kappa) => 1.0 / (2.0 * kappa) - 4.0,
            Mass::Bare(m0) => m0,
        }
    }

    pub(super) fn read(node: &Node) -> Checked<Self> {
        let mut t = Table::open(node)?;
        let kappa = t.get("kappa", positive)?.map(Mass::Kappa);
        let bare = t.get("mass", real)?.map(Mass::Bare);
        let csw = t.get("csw", real)?.unwrap_or(0.0);
        let boundary = t.get("boundary", boundary)?.unwrap_or(ANTIPERIODIC_TIME);
        let twist = t.get("twist", vector(real))?.unwrap_or([0.0; 4]);
        let anisotropy = t.section("anisotropy", |node: &Node| Anisotropy::read(node, csw))?;
        let solver = t.section("solver", Solver::read)?;
        t.finish()?;
        let mass = t.either(["kappa", "mass"], [kappa, bare])?;
        let quark = Self { mass, csw, boundary, twist, anisotropy, solver };

        // A diagonal that is only the rounding error of its terms counts as zero.
        let (hops, m0) = (1.0 + 3.0 * anisotropy.nu / anisotropy.xi0, quark.m0());
        let diagonal = hops + m0;
        if !diagonal.is_finite() || diagonal <= 8.0 * f64::EPSILON * hops {
            let message = format!(
                "the operator's diagonal 1 + 3 nu/xi0 + m0 = {hops:?} + {m0:?} must be finite and \
                 above 0"
            );
            return Err(t.problem(if kappa.is_some() { "kappa" } else { "mass" }, message));
        }
        Ok(quark)
    }
}

/// The isotropic operator has ξ₀ = ν = 1 and `csw_t` = `csw`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Anisotropy {
    pub xi0: f64,
    pub nu: f64,
    pub csw_t: f64,
}

impl Anisotropy {
    fn read(node: &Node, csw: f64) -> Checked<Self> {
        let mut t = Table::open(node)?;
        let anisotropy = Self {
            xi0: t.get("xi0", positive)?.unwrap_or(1.0),
            nu: t.get("nu", positive)?.unwrap_or(1.0),
            csw_t: t.get("csw_t", real)?.unwrap_or(csw),
        };
        t.finish().map(|()| anisotropy)
    }
}

keywords! {
    /// The Krylov method.
    Method { Auto = "auto", Bicgstab = "bicgstab", Cg = "cg" }
}
keywords! {
    /// The precision of a solver's inner iterations.
    InnerPrecision { Auto = "auto", Double = "double", Single = "single", Half = "half" }
}

/// `[quark.NAME.solver]`
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Solver {
    pub method: Method,
    pub tolerance: f64,
    pub max_iterations: usize,
    pub precision: InnerPrecision,
    pub columns: usize,
}

impl Solver {
    fn read(node: &Node) -> Checked<Self> {
        let fraction =
            |node: &Node| real_where(node, "a number above 0 and below 1", |x| 0.0 < x && x < 1.0);
        let mut t = Table::open(node)?;
        let solver = Self {
            method: t.get("method", Method::read)?.unwrap_or(Method::Auto),
            tolerance: t.get("tolerance", fraction)?.unwrap_or(1e-10),
            max_iterations: t.get("max_iterations", integer(1..=MAX_COUNT))?.unwrap_or(20_000),
            precision: t.get("precision", InnerPrecision::read)?.unwrap_or(InnerPrecision::Auto),
            columns: t.get("columns", integer(1..=12))?.unwrap_or(12),
        };
        t.finish().map(|()| solver)
    }
}

/// Gaussian smearing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Smear {
    pub width: f64,
    pub steps: usize,
}

impl Smear {
    fn read(node: &Node) -> Checked<Self> {
        let mut t = Table::open(node)?;
        let width = t.get("width", positive)?;
        let steps = t.get("steps", integer(1..=100_000))?;
        t.finish()?;
        Ok(Self { width: t.need("width", width)?, steps: t.need("steps", steps)? })
    }
}

keywords! {
    /// The shape of a source before smearing.
    SourceKind { Point = "point" }
}

/// `[source.NAME]`
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Source {
    #[serde(rename = "type")]
    pub kind: SourceKind,
    /// Inside the lattice once `Deck::check_against` has passed.
    pub position: [usize; 4],
    pub smear: Option<Smear>,
}

impl Source {
    pub(super) fn read(node: &Node) -> Checked<Self> {
        let mut t = Table::open(node)?;
        let source = Self {
            kind: t.get("type", SourceKind::read)?.unwrap_or(SourceKind::Point),
            position: t.get("position", vector(integer(0..=MAX_EXTENT - 1)))?.unwrap_or([0; 4]),
            smear: t.get("smear", Smear::read)?,
        };
        t.finish().map(|()| source)
    }
}

/// The name of the sink that always exists.
pub(super) const POINT_SINK: &str = "point";

/// `[sink.NAME]`
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sink {
    pub smear: Option<Smear>,
}

impl Sink {
    pub(super) fn read_all(node: &Node) -> Checked<Named<Self>> {
        if let Some(smear) = node.find(&[POINT_SINK, "smear"]) {
            let problem = smear.problem("the sink `point` always exists, and is never smeared");
            return Err(problem.help("give this sink another name"));
        }
        Named::reader(Self::read)(node)
    }

    fn read(node: &Node) -> Checked<Self> {
        let mut t = Table::open(node)?;
        let sink = Self { smear: t.get("smear", Smear::read)? };
        t.finish().map(|()| sink)
    }
}

/// The names that a measurement may refer to.
pub(super) struct Defined<'a> {
    pub quarks: Vec<&'a str>,
    pub sources: Vec<&'a str>,
    pub sinks: Vec<&'a str>,
}

fn reference(kind: &str, defined: &[&str]) -> impl Reader<String> {
    move |node: &Node| {
        let name = text(node)?;
        if defined.contains(&name.as_str()) {
            return Ok(name);
        }
        let problem = node.problem(format!("no {kind} is called {}", quote(&name)));
        Err(problem.help(format!("define it in [{kind}.NAME]")).suggest(&name, defined))
    }
}

/// One entry of `[[mesons]]`. Its names are defined, and no channel or momentum is repeated.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mesons {
    /// The second is the conjugated propagator.
    pub quarks: [String; 2],
    pub source: String,
    pub sink: String,
    #[serde(serialize_with = "channel::names")]
    pub channels: Vec<Channel>,
    /// In units of 2π/L.
    pub momenta: Vec<[i32; 3]>,
}

impl Mesons {
    pub(super) fn read(node: &Node, defined: &Defined) -> Checked<Self> {
        let momentum = vector(integer(-(MAX_EXTENT as i32)..=MAX_EXTENT as i32));
        let mut t = Table::open(node)?;
        let quarks = t.get("quarks", vector(reference("quark", &defined.quarks)))?;
        let source = t.get("source", reference("source", &defined.sources))?;
        let sink = t.get("sink", reference("sink", &defined.sinks))?.unwrap_or(POINT_SINK.into());
        let channels = t.get("channels", channel::read)?.unwrap_or_else(channel::default);
        let mut momenta = t.get("momenta", some_vectors(momentum))?.unwrap_or(vec![[0; 3]]);
        t.finish()?;
        let mut seen = HashSet::new();
        momenta.retain(|&momentum| seen.insert(momentum));
        let (quarks, source) = (t.need("quarks", quarks)?, t.need("source", source)?);
        Ok(Self { quarks, source, sink, channels, momenta })
    }
}
