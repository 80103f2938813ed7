//! `[quark.NAME]`: a Dirac operator and its solver.

mod checks;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::solver_options::SolverOptions;
use crate::action::Action;
use crate::dirac::{self, SPINOR_REALS};
use crate::domain_wall;
use crate::gauge::LinkSmearing;
use crate::lattice::Geometry;
use crate::params::{As, Checked, Fault, OneOrMore, Positive, Real, keywords, number_rule};
use crate::solver::multigrid::Plan;
use crate::solver::{Method, considers_multigrid};
use crate::staggered::{self, COLOUR_REALS, Scheme};

pub(crate) const ANTIPERIODIC_TIME: [i8; 4] = [1, 1, 1, -1];

number_rule! {
    Slices: integer usize = "an even number from 2 to 128", |n| n.is_multiple_of(2) && (2..=128).contains(&n),
    {"type": "integer", "minimum": 2, "maximum": 128, "multipleOf": 2}
}
number_rule! {
    Tadpole: real f64 = "a number from 0.1 to 2", |x| (0.1..=2.0).contains(&x),
    {"type": "number", "minimum": 0.1, "maximum": 2}
}
number_rule! {
    NaikEpsilon: real f64 = "a number from -2 to 2", |x| (-2.0..=2.0).contains(&x),
    {"type": "number", "minimum": -2, "maximum": 2}
}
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
        /// Naive staggered quarks, on plain or smeared links.
        Staggered,
        /// Staggered quarks on fat and long links.
        Asqtad,
        /// Highly improved staggered quarks.
        Hisq,
        /// Shamir's or Moebius domain-wall quarks.
        DomainWall,
    }
}

impl QuarkAction {
    pub(crate) fn is_staggered(self) -> bool {
        matches!(self, Self::Staggered | Self::Asqtad | Self::Hisq)
    }

    /// With or without a twisted mass.
    pub(crate) fn is_wilson(self) -> bool {
        matches!(self, Self::Wilson | Self::TwistedMass)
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

/// A quark of any action. It needs a `mass`, for which Wilson and twisted-mass quarks may give `kappa`.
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
    /// The tadpole factor of asqtad; without it, 1.
    #[serde(with = "As::<Option<Tadpole>>", skip_serializing_if = "Option::is_none")]
    pub u0: Option<f64>,
    /// The correction to HISQ's long links for a heavy quark; without it, 0.
    #[serde(with = "As::<Option<NaikEpsilon>>", skip_serializing_if = "Option::is_none")]
    pub naik_epsilon: Option<f64>,
    /// The height of the domain wall.
    #[serde(with = "As::<Option<Positive>>", skip_serializing_if = "Option::is_none")]
    pub m5: Option<f64>,
    /// The slices of its fifth dimension.
    #[serde(with = "As::<Option<Slices>>", skip_serializing_if = "Option::is_none")]
    pub ls: Option<usize>,
    /// Its first Moebius coefficient, or one for each slice; without it, 1.
    #[serde(with = "As::<Option<OneOrMore<Real>>>", skip_serializing_if = "Option::is_none")]
    pub b: Option<Vec<f64>>,
    /// The second; without it, 0.
    #[serde(with = "As::<Option<OneOrMore<Real>>>", skip_serializing_if = "Option::is_none")]
    pub c: Option<Vec<f64>>,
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
            u0: None,
            naik_epsilon: None,
            m5: None,
            ls: None,
            b: None,
            c: None,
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

    /// Whether its fields have three colours on a site, and no spin.
    pub fn is_staggered(&self) -> bool {
        self.action.is_staggered()
    }

    pub(crate) fn is_domain_wall(&self) -> bool {
        self.action == QuarkAction::DomainWall
    }

    pub(crate) fn is_wilson(&self) -> bool {
        self.action.is_wilson()
    }

    /// Those on a site of a source, or of a column of its propagator.
    pub(crate) fn reals(&self) -> usize {
        if self.is_staggered() { COLOUR_REALS } else { SPINOR_REALS }
    }

    /// Those of its propagator.
    pub(crate) fn columns(&self) -> usize {
        self.reals() / 2
    }

    /// Refuses `what` unless the quark has spin.
    pub(crate) fn require_spin(&self, what: &str) -> Checked<()> {
        let refusal = || {
            Fault::new(format!("{} quarks have no {what}, since they have no spin", self.action))
        };
        (!self.is_staggered()).then_some(()).ok_or_else(refusal)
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

    /// A text that is the same for quarks whose operators differ only in their masses.
    pub(crate) fn family(&self) -> String {
        format!("{:?}", (self.action().massless(), self.links))
    }

    /// That of a settled quark.
    pub(crate) fn action(&self) -> Action {
        let Self { csw, twist, cf, epsilon, anisotropy: Anisotropy { xi0, nu, csw_t }, .. } = *self;
        let (mass, boundary) = (self.m0(), self.boundary.map(f64::from));
        let wilson = dirac::Action {
            mass,
            csw,
            csw_t: csw_t.unwrap_or(csw),
            xi0,
            nu,
            boundary,
            twist,
            cf,
            is_exponential: self.clover == CloverTerm::Exponential,
            mu: self.mu.unwrap_or(0.0),
            epsilon,
        };
        let scheme = match self.action {
            QuarkAction::Wilson | QuarkAction::TwistedMass => return Action::Wilson(wilson),
            QuarkAction::DomainWall => {
                let kernel = dirac::Action { mass: -self.m5.unwrap_or(f64::NAN), ..wilson };
                let each = |list: &Vec<f64>| {
                    list.iter().copied().cycle().take(self.ls.unwrap_or(0)).collect()
                };
                let [b, c] =
                    [&self.b, &self.c].map(|list| list.as_ref().map(each).unwrap_or_default());
                return Action::DomainWall(domain_wall::Action { kernel, mass, b, c });
            }
            QuarkAction::Staggered => Scheme::Naive,
            QuarkAction::Asqtad => Scheme::Asqtad { u0: self.u0.unwrap_or(1.0) },
            QuarkAction::Hisq => Scheme::Hisq { naik_epsilon: self.naik_epsilon.unwrap_or(0.0) },
        };
        Action::Staggered(staggered::Action { mass, scheme, boundary, twist })
    }

    /// The multigrid that its propagators will have on a lattice of this size, which it
    /// [fits](Self::fits), or under `auto` may have.
    pub(crate) fn multigrid_of(&self, size: [usize; 4]) -> Option<Plan> {
        let method = self.solver.method;
        let may =
            method == Method::Multigrid || method == Method::Auto && considers_multigrid(size);
        (may && self.is_wilson() && !self.is_doublet())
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
