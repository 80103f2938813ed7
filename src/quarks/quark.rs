//! `[quark.NAME]`: a Dirac operator and its solver.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dirac::{Action, dimension};
use crate::gauge::LinkSmearing;
use crate::lattice::{Geometry, MAX_EXTENT};
use crate::params::{
    As, Checked, Count, Fault, Fraction, OneOrMore, OrAuto, Positive, Real, keywords, number_rule,
    one_of,
};
use crate::runtime::Precision;
use crate::solver::eigen::MAX_EIGENPAIRS;
use crate::solver::multigrid::{MAX_COARSENINGS, MAX_VECTORS, Plan, PlanError};
use crate::solver::{Method, Settings, considers_multigrid};

pub(crate) const ANTIPERIODIC_TIME: [i8; 4] = [1, 1, 1, -1];

/// The largest μ and ε, in lattice units.
const MAX_TWIST: f64 = 1000.0;

number_rule! {
    BoundarySign: integer i8 = "1 (periodic), -1 (antiperiodic) or 0 (Dirichlet)",
    |sign| (-1..=1).contains(&sign), {"type": "integer", "minimum": -1, "maximum": 1}
}

keywords! {
    /// The discretisation of a quark.
    QuarkAction {
        /// With or without a clover term.
        Wilson,
        /// The same plus i mu gamma_5.
        TwistedMass,
    }
}

keywords! {
    /// The form of the clover term C beside the diagonal d.
    CloverTerm {
        /// d + C.
        Linear,
        /// d exp(C / d).
        Exponential,
    }
}

/// A Wilson, clover or twisted-mass quark. It needs one of `kappa` and `mass`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("oneOf" = [{"required": ["kappa"]}, {"required": ["mass"]}]))]
pub struct Quark {
    /// The discretisation.
    pub action: QuarkAction,
    /// The hopping parameter: mass = 1 / (2 kappa) - 4.
    #[serde(with = "As::<Option<Positive>>")]
    pub kappa: Option<f64>,
    /// The bare mass, in place of kappa.
    #[serde(with = "As::<Option<Real>>")]
    pub mass: Option<f64>,
    /// The twisted mass, with its sign.
    #[serde(with = "As::<Option<Real>>")]
    pub mu: Option<f64>,
    /// The splitting that makes a twisted-mass quark a doublet.
    #[serde(with = "As::<Option<Real>>")]
    pub epsilon: Option<f64>,
    /// The clover coefficient; 0 is the Wilson operator.
    pub csw: f64,
    /// The form of the clover term.
    pub clover: CloverTerm,
    /// For each axis: 1 periodic, -1 antiperiodic, 0 Dirichlet.
    #[serde(with = "As::<[BoundarySign; 4]>")]
    pub boundary: [i8; 4],
    /// Further angles, in units of pi.
    pub twist: [f64; 4],
    /// The coefficient at open boundaries.
    pub cf: f64,
    /// For lattices with a finer spacing in time.
    pub anisotropy: Anisotropy,
    /// Smears the links of the hopping and clover terms.
    pub links: Option<LinkSmearing>,
    /// How this quark's propagators are solved.
    pub solver: SolverOptions,
}

impl Default for Quark {
    fn default() -> Self {
        Self {
            action: QuarkAction::Wilson,
            kappa: None,
            mass: None,
            mu: None,
            epsilon: None,
            clover: CloverTerm::Linear,
            csw: 0.0,
            boundary: ANTIPERIODIC_TIME,
            twist: [0.0; 4],
            cf: 1.0,
            anisotropy: Anisotropy::default(),
            links: None,
            solver: SolverOptions::default(),
        }
    }
}

impl Quark {
    /// The bare mass m₀ = 1/(2κ) − 4.
    pub fn m0(&self) -> f64 {
        self.kappa.map(|kappa| 1.0 / (2.0 * kappa) - 4.0).or(self.mass).unwrap_or(f64::NAN)
    }

    /// Whether it has two flavours, and so propagators in four blocks.
    pub fn is_doublet(&self) -> bool {
        self.epsilon.is_some()
    }

    /// Those that each of its fields holds.
    pub(crate) fn flavours(&self) -> usize {
        1 + usize::from(self.is_doublet())
    }

    pub(crate) fn is_twisted(&self) -> bool {
        self.is_doublet() || self.mu.is_some_and(|mu| mu != 0.0)
    }

    /// A number that grows with its mass, among quarks that share m₀ or μ.
    pub(crate) fn heaviness(&self) -> f64 {
        self.m0() + self.mu.unwrap_or(0.0).abs()
    }

    pub(crate) fn action(&self) -> Action {
        let Self { csw, twist, cf, epsilon, anisotropy: Anisotropy { xi0, nu, csw_t }, .. } = *self;
        Action {
            mass: self.m0(),
            csw,
            csw_t: csw_t.unwrap_or(csw),
            xi0,
            nu,
            boundary: self.boundary.map(f64::from),
            twist,
            cf,
            is_exponential: self.clover == CloverTerm::Exponential,
            mu: self.mu.unwrap_or(0.0),
            epsilon,
        }
    }

    /// Refuses the keys of another action, and a doublet that cannot be solved.
    fn check_twist(&self, diagonal: f64) -> Checked<()> {
        let given = [("mu", self.mu), ("epsilon", self.epsilon)];
        if self.action == QuarkAction::Wilson {
            let Some((key, _)) = given.iter().find(|(_, value)| value.is_some()) else {
                return Ok(());
            };
            return Err(Fault::at(key, format!("only twisted-mass quarks have `{key}`"))
                .help("add action = \"twisted_mass\""));
        }
        let Some(mu) = self.mu else {
            return Err(Fault::at("action", "a twisted-mass quark needs `mu`")
                .help("add one, such as mu = 0.01"));
        };
        if let Some((key, _)) = given.iter().find(|(_, x)| x.is_some_and(|x| x.abs() > MAX_TWIST)) {
            return Err(Fault::at(key, format!("its size may be {MAX_TWIST} at most")));
        }
        if self.epsilon.is_some_and(|epsilon| epsilon.abs() >= diagonal.hypot(mu)) {
            let message = format!(
                "epsilon² must stay below mu² plus the square of the diagonal, {diagonal:?}"
            );
            return Err(Fault::at("epsilon", message));
        }
        if self.is_doublet() && self.solver.method == Method::Multigrid {
            return Err(Fault::at("solver.method", "a doublet has no multigrid")
                .help("take \"auto\" or \"cg\""));
        }
        Ok(())
    }

    /// Checks that its keys agree, and writes out the defaults that follow from others.
    pub(crate) fn settle(&mut self) -> Checked<()> {
        one_of(&[("kappa", self.kappa.is_some()), ("mass", self.mass.is_some())])?;
        LinkSmearing::settle(&mut self.links)?;
        self.solver
            .multigrid
            .check()
            .map_err(|fault| fault.within("multigrid").within("solver"))?;
        if self.solver.deflation.is_some() && self.solver.method != Method::Cg {
            return Err(Fault::at("solver.deflation", "only CG is deflated")
                .help("add method = \"cg\" to this solver"));
        }
        self.anisotropy.csw_t.get_or_insert(self.csw);

        // A diagonal that is only the rounding error of its terms counts as zero.
        let hops = 1.0 + 3.0 * self.anisotropy.nu / self.anisotropy.xi0;
        let m0 = self.m0();
        if !(hops + m0).is_finite() || hops + m0 <= 8.0 * f64::EPSILON * hops {
            let message = format!(
                "the operator's diagonal 1 + 3 nu/xi0 + m0 = {hops:?} + {m0:?} must be finite and \
                 above 0"
            );
            return Err(Fault::at(if self.kappa.is_some() { "kappa" } else { "mass" }, message));
        }
        self.check_twist(hops + m0)
    }

    /// Refuses what cannot be done on a lattice of this size and boundary.
    pub(crate) fn fits(&self, size: Option<[usize; 4]>, is_open: bool) -> Checked<()> {
        if !is_open && self.cf != 1.0 {
            return Err(Fault::at("cf", "this acts only at open boundaries")
                .help("set lattice.time_boundary = \"open\", or remove `cf`"));
        }
        let modes = size.map_or(usize::MAX, |size| dimension(size, false) / 2);
        if self.solver.deflation > Some(modes) {
            return Err(Fault::at(
                "solver.deflation",
                format!("the even sites have only {modes} modes"),
            ));
        }
        let Some(Err(error)) = size.map(|size| self.solver.plan(size)) else { return Ok(()) };
        let key = if matches!(error, PlanError::Block { .. }) { "blocks" } else { "vectors" };
        Err(Fault::at(&format!("solver.multigrid.{key}"), error.to_string()))
    }

    /// The multigrid that its propagators will have on a lattice of this size, which it
    /// [fits](Self::fits), or under `auto` may have.
    pub(crate) fn multigrid_of(&self, size: [usize; 4]) -> Option<Plan> {
        let method = self.solver.method;
        let may =
            method == Method::Multigrid || method == Method::Auto && considers_multigrid(size);
        (may && !self.is_doublet())
            .then(|| self.solver.plan(size).expect("the quark fits the lattice"))
    }

    /// The same on these ranks, with other blocks if they cut those of the first coarse level.
    pub(crate) fn multigrid_on(&self, geometry: &Geometry) -> Option<Plan> {
        self.multigrid_of(geometry.size())?;
        let (blocks, vectors) = self.solver.multigrid.lists();
        Some(Plan::fitting(geometry, blocks, vectors).expect("the quark fits the lattice"))
    }
}

/// The isotropic operator has xi0 = nu = 1 and csw_t = csw.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Anisotropy {
    /// The bare gauge anisotropy.
    #[serde(with = "As::<Positive>")]
    pub xi0: f64,
    /// The bare speed of light.
    #[serde(with = "As::<Positive>")]
    pub nu: f64,
    /// The clover coefficient of the temporal planes; without it, csw.
    pub csw_t: Option<f64>,
}

impl Default for Anisotropy {
    fn default() -> Self {
        Self { xi0: 1.0, nu: 1.0, csw_t: None }
    }
}

/// How a quark's propagators are solved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SolverOptions {
    /// "auto" takes multigrid where it pays.
    pub method: Method,
    /// On |b - D x| / |b|, in double precision.
    #[serde(with = "As::<Fraction>")]
    pub tolerance: f64,
    /// A solve that needs more fails.
    #[serde(with = "As::<Count<1>>")]
    pub max_iterations: usize,
    /// Of the inner iterations.
    #[serde(with = "As::<OrAuto<Precision>>")]
    pub precision: Option<Precision>,
    /// The relative accuracy of every time slice; without it, that follows from the tolerance.
    #[serde(with = "As::<Option<Fraction>>")]
    pub time_slice_tolerance: Option<f64>,
    /// The most columns that are solved together.
    #[serde(with = "As::<Count<1, 12>>")]
    pub columns: usize,
    /// The coarse levels; by default they follow from the lattice.
    #[serde(skip_serializing_if = "MultigridOptions::is_default")]
    pub multigrid: MultigridOptions,
    /// For method = "cg": the lowest modes that are found once, and taken out of every solve.
    #[serde(
        with = "As::<Option<Count<1, MAX_EIGENPAIRS>>>",
        skip_serializing_if = "Option::is_none"
    )]
    pub deflation: Option<usize>,
}

impl Default for SolverOptions {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            tolerance: 1e-10,
            max_iterations: 20_000,
            precision: None,
            time_slice_tolerance: None,
            columns: 12,
            multigrid: MultigridOptions::default(),
            deflation: None,
        }
    }
}

impl SolverOptions {
    /// All but the multigrid.
    pub(crate) fn settings(&self) -> Settings {
        let Self {
            method,
            tolerance,
            time_slice_tolerance,
            max_iterations,
            precision,
            columns,
            ..
        } = *self;
        Settings { method, tolerance, time_slice_tolerance, max_iterations, precision, columns }
    }

    fn plan(&self, size: [usize; 4]) -> Result<Plan, PlanError> {
        let (blocks, vectors) = self.multigrid.lists();
        Plan::new(size, blocks, vectors)
    }
}

/// The coarse levels of a multigrid. Each list has an entry for each level.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MultigridOptions {
    /// The extents of each level's blocks.
    #[serde(with = "As::<Option<OneOrMore<[Count<1, MAX_EXTENT>; 4]>>>")]
    pub blocks: Option<Vec<[usize; 4]>>,
    /// The near-null vectors of each level.
    #[serde(with = "As::<Option<OneOrMore<Count<1, MAX_VECTORS>>>>")]
    pub vectors: Option<Vec<usize>>,
}

impl MultigridOptions {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }

    fn lists(&self) -> (&[[usize; 4]], &[usize]) {
        (self.blocks.as_deref().unwrap_or_default(), self.vectors.as_deref().unwrap_or_default())
    }

    fn check(&self) -> Checked<()> {
        let (blocks, vectors) = self.lists();
        let (blocks, vectors) = (blocks.len(), vectors.len());
        for (key, length) in [("blocks", blocks), ("vectors", vectors)] {
            if length > MAX_COARSENINGS {
                let message =
                    format!("expected at most {MAX_COARSENINGS} coarse levels, found {length}");
                return Err(Fault::at(key, message));
            }
        }
        if blocks != vectors && blocks > 0 && vectors > 0 {
            let message =
                format!("there are {blocks} block(s), but {vectors} number(s) of vectors");
            return Err(Fault::at("vectors", message)
                .help("give one of each for every coarse level, or leave out one of the lists"));
        }
        Ok(())
    }
}
