//! Whether the keys of a quark agree with each other, and with the lattice.

use super::{Anisotropy, CloverTerm, Quark, QuarkAction};
use crate::action::Action;
use crate::dirac;
use crate::gauge::LinkSmearing;
use crate::params::{Checked, Fault, one_of};
use crate::solver::Method;
use crate::solver::multigrid::PlanError;

/// The largest μ and ε, in lattice units.
const MAX_TWIST: f64 = 1000.0;

/// The masses of staggered and domain-wall quarks.
const MASSES: [f64; 2] = [1e-6, 1000.0];

/// The most that the matrices of the fifth dimension may be from singular.
const MAX_CONDITION: f64 = 1e6;

impl Quark {
    /// Refuses the keys of another action, unless they have their defaults.
    fn check_keys(&self) -> Checked<()> {
        use QuarkAction::{Asqtad, DomainWall, Hisq, TwistedMass, Wilson};
        let Anisotropy { xi0, nu, csw_t } = self.anisotropy;
        let keys: [(&str, bool, &[QuarkAction]); 14] = [
            ("mu", self.mu.is_some(), &[TwistedMass]),
            ("epsilon", self.epsilon.is_some(), &[TwistedMass]),
            ("u0", self.u0.is_some(), &[Asqtad]),
            ("naik_epsilon", self.naik_epsilon.is_some(), &[Hisq]),
            ("m5", self.m5.is_some(), &[DomainWall]),
            ("ls", self.ls.is_some(), &[DomainWall]),
            ("b", self.b.is_some(), &[DomainWall]),
            ("c", self.c.is_some(), &[DomainWall]),
            ("kappa", self.kappa.is_some(), &[Wilson, TwistedMass]),
            ("csw", self.csw != 0.0, &[Wilson, TwistedMass]),
            ("clover", self.clover != CloverTerm::Linear, &[Wilson, TwistedMass]),
            ("cf", self.cf != 1.0, &[Wilson, TwistedMass]),
            ("anisotropy.csw_t", csw_t.is_some_and(|csw| csw != 0.0), &[Wilson, TwistedMass]),
            ("anisotropy", [xi0, nu] != [1.0; 2], &[Wilson, TwistedMass, DomainWall]),
        ];
        let mut foreign =
            keys.into_iter().filter(|(_, is_given, of)| *is_given && !of.contains(&self.action));
        let Some((key, _, of)) = foreign.next() else { return Ok(()) };
        let help = match (key, self.action) {
            (_, Wilson) => format!("add action = \"{}\"", of[0]),
            ("epsilon", Hisq) => "did you mean `naik_epsilon`?".into(),
            ("kappa", _) => "give its `mass`".into(),
            _ => format!("remove `{key}`, or set action = \"{}\"", of[0]),
        };
        let names = Vec::from_iter(of.iter().map(QuarkAction::to_string)).join(", ");
        Err(Fault::at(
            key,
            format!("{} quarks have no `{key}`, which is a key of {names}", self.action),
        )
        .help(help))
    }

    /// Refuses a method that the action does not have.
    fn check_solver(&self) -> Checked<()> {
        let (method, action) = (self.solver.method, self.action);
        let has_it = match method {
            Method::Auto | Method::Cg => true,
            Method::MultiShift => self.is_staggered(),
            Method::Multigrid | Method::BiCgStab => self.is_wilson(),
        };
        if !has_it {
            let message = format!("{action} quarks are not solved by \"{}\"", method.name());
            return Err(Fault::at("solver.method", message).help("take \"auto\" or \"cg\""));
        }
        if !self.is_wilson() && self.solver.multigrid != Default::default() {
            return Err(Fault::at(
                "solver.multigrid",
                format!("{action} quarks have no multigrid"),
            ));
        }
        let is_cg = method == Method::Cg || method == Method::Auto && !self.is_wilson();
        if self.solver.deflation.is_some() && !is_cg {
            return Err(Fault::at("solver.deflation", "only CG is deflated")
                .help("add method = \"cg\" to this solver"));
        }
        self.solver.multigrid.check().map_err(|fault| fault.within("multigrid").within("solver"))
    }

    /// Checks and completes the fifth dimension.
    fn settle_walls(&mut self) -> Checked<()> {
        let (Some(_), Some(slices)) = (self.m5, self.ls) else {
            return Err(Fault::at("action", "a domain-wall quark needs `m5` and `ls`")
                .help("add them, such as m5 = 1.8 and ls = 16"));
        };
        for (key, list, default) in [("b", &mut self.b, 1.0), ("c", &mut self.c, 0.0)] {
            let list = list.get_or_insert_with(|| vec![default]);
            if ![1, slices].contains(&list.len()) {
                let message =
                    format!("expected one number or ls = {slices} of them, found {}", list.len());
                return Err(Fault::at(key, message));
            }
            if list.iter().all(|&x| x == list[0]) {
                list.truncate(1);
            }
        }
        let Action::DomainWall(action) = self.action() else { unreachable!("this is its action") };
        let message = if !action.is_regular(MAX_CONDITION) {
            "these `m5`, `b`, `c` and `mass` make the fifth dimension singular"
        } else if action.b.iter().zip(&action.c).any(|(b, c)| b + c <= 0.0) {
            "b + c must be above 0 on every slice"
        } else {
            return Ok(());
        };
        Err(Fault::at("action", message)
            .help("usual values are m5 from 1 to 1.8, b - c = 1 and b + c from 1 to 4"))
    }

    /// Checks the mass of a Wilson or twisted-mass quark, and refuses a doublet that cannot be solved.
    fn check_wilson(&self) -> Checked<()> {
        // A diagonal that is only the rounding error of its terms counts as zero.
        let hops = 1.0 + 3.0 * self.anisotropy.nu / self.anisotropy.xi0;
        let (m0, diagonal) = (self.m0(), hops + self.m0());
        if !diagonal.is_finite() || diagonal <= 8.0 * f64::EPSILON * hops {
            let message = format!(
                "the operator's diagonal 1 + 3 nu/xi0 + m0 = {hops:?} + {m0:?} must be finite and \
                 above 0"
            );
            return Err(Fault::at(if self.kappa.is_some() { "kappa" } else { "mass" }, message));
        }
        if self.action == QuarkAction::Wilson {
            return Ok(());
        }
        let given = [("mu", self.mu), ("epsilon", self.epsilon)];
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
        self.check_keys()?;
        if self.is_wilson() {
            one_of(&[("kappa", self.kappa.is_some()), ("mass", self.mass.is_some())])?;
        } else if !(MASSES[0]..=MASSES[1])
            .contains(&self.mass.ok_or_else(|| Fault::missing("mass"))?)
        {
            let message = format!(
                "that of {} quarks must be from {:e} to {}",
                self.action, MASSES[0], MASSES[1]
            );
            return Err(Fault::at("mass", message));
        }
        LinkSmearing::settle(&mut self.links)?;
        self.check_solver()?;
        self.anisotropy.csw_t.get_or_insert(self.csw);
        match self.action {
            QuarkAction::Wilson | QuarkAction::TwistedMass => return self.check_wilson(),
            QuarkAction::DomainWall => return self.settle_walls(),
            QuarkAction::Staggered => {}
            QuarkAction::Asqtad => self.u0 = self.u0.or(Some(1.0)),
            QuarkAction::Hisq => self.naik_epsilon = self.naik_epsilon.or(Some(0.0)),
        }
        Ok(())
    }

    /// Refuses what cannot be done on a lattice of this size and boundary.
    pub(crate) fn fits(&self, size: Option<[usize; 4]>, is_open: bool) -> Checked<()> {
        if !is_open && self.cf != 1.0 {
            return Err(Fault::at("cf", "this acts only at open boundaries")
                .help("set lattice.time_boundary = \"open\", or remove `cf`"));
        }
        if is_open && !self.is_wilson() {
            return Err(Fault::at(
                "action",
                format!("{} quarks cannot have open boundaries", self.action),
            ));
        }
        let reals = self.reals() * self.ls.unwrap_or(1);
        let modes = size.map_or(usize::MAX, |size| dirac::dimension(size, false, reals) / 2);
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
}
