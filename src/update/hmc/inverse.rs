//! The solves of two flavours, and how they adapt within a trajectory.
//!
//! What is learnt only makes the same solutions cheaper, and is forgotten when the trajectory ends.
//! So neither reversibility nor the bits of a continued chain depend on it.

use super::HmcError;
use super::ledger::{Ledger, OPERATORS};
use super::operators::Operators;
use crate::dirac::{Dirac, Spinor};
use crate::lattice::{Field, Parity};
use crate::solver::multigrid::{Multigrid, Plan, Subspaces};
use crate::solver::{Method, Report, Settings, Solver};

/// Finding near-null vectors costs about so many solves with them.
const SET_UP: usize = 10;

/// What the solves of one term have learnt.
#[derive(Default)]
pub struct Experience {
    /// Past the critical mass, as after a cold start, every other method would stall every time.
    needs_cg: bool,
    near_null: Option<NearNull>,
}

/// Near-null vectors, which serve worse as the links move on.
struct NearNull {
    subspaces: Subspaces,
    /// The iterations of their first solve, and those that later ones took beyond that.
    fresh: Option<usize>,
    excess: usize,
}

impl Experience {
    fn learn(&mut self, report: Report) {
        self.needs_cg |= report.method == Method::Cg;
        self.near_null.take_if(|vectors| {
            let fresh = *vectors.fresh.get_or_insert(report.iterations);
            vectors.excess += report.iterations.saturating_sub(fresh);
            report.method != Method::Multigrid || vectors.excess > SET_UP * fresh
        });
    }
}

/// D⁻¹ for one mass. Methods are collective.
pub struct Inverse<'a> {
    quark: &'a str,
    solver: Solver<'a>,
}

impl Inverse<'_> {
    /// Does `work` with the inverse for this `mass`. Only the lightest has the quark's multigrid.
    pub fn with<T>(
        (on, mass): (&Operators, usize),
        mut settings: Settings,
        ledger: &mut Ledger,
        work: impl FnOnce(&Inverse, &mut Ledger) -> Result<T, HmcError>,
    ) -> Result<T, HmcError> {
        let (quark, dirac) = (&*on.quark.name, on.dirac(mass, ledger)?);
        // A chain must outlive vectors that have gone stale.
        if matches!(settings.method, Method::Auto | Method::Multigrid) {
            settings.method = if ledger.experience().needs_cg { Method::Cg } else { Method::Auto };
        }
        let plan =
            on.quark.multigrid.as_ref().filter(|_| mass == 0 && settings.method == Method::Auto);
        let multigrid =
            plan.map(|plan| multigrid(quark, dirac, plan, &settings, ledger)).transpose()?;
        let solver =
            ledger.timed(OPERATORS, |_| Ok(Solver::new(dirac, settings, multigrid.as_ref())?))?;
        work(&Inverse { quark, solver }, ledger)
    }

    /// D⁻¹ (b, 0), whose even part is D̂⁻¹ b.
    pub fn of(&self, b: Field, ledger: &mut Ledger) -> Result<[Field; 2], HmcError> {
        let mut source = Spinor::zero(b.lattice());
        *source.on_mut(Parity::Even) = b;
        let (mut solutions, report) =
            ledger.solve(self.quark, |progress| self.solver.solve(vec![source], progress))?;
        ledger.count(report);
        ledger.experience().learn(report);
        Ok(solutions.remove(0).0)
    }
}

/// The multigrid on the term's near-null vectors, or on new ones if it has none.
fn multigrid(
    quark: &str,
    dirac: &Dirac,
    plan: &Plan,
    settings: &Settings,
    ledger: &mut Ledger,
) -> Result<Multigrid, HmcError> {
    let known = ledger.experience().near_null.as_ref().map(|vectors| vectors.subspaces.clone());
    let multigrid = ledger
        .solve(quark, |progress| Multigrid::new(dirac, plan, known.as_ref(), settings, progress))?;
    let found = || NearNull { subspaces: multigrid.subspaces(), fresh: None, excess: 0 };
    ledger.experience().near_null.get_or_insert_with(found);
    Ok(multigrid)
}
