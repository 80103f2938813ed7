//! The solves of two flavours, and how they adapt within a trajectory.
//!
//! What is learnt only makes the same solutions cheaper, and is forgotten when the trajectory ends.
//! So neither reversibility nor the bits of a continued chain depend on it.

use super::HmcError;
use super::operators::Operators;
use super::statistics::{Activity, Statistics};
use crate::dirac::Dirac;
use crate::lattice::Field;
use crate::solver::multigrid::{Multigrid, Subspaces};
use crate::solver::{Method, Report, Settings, Solver};

/// Finding near-null vectors costs about as much as this many solves with them.
const SET_UP: usize = 10;

/// What a monomial's earlier solves say about its next ones.
#[derive(Default)]
pub struct SolverHistory {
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

impl SolverHistory {
    fn record(&mut self, report: Report) {
        self.needs_cg |= report.method == Method::Cg;
        let Some(vectors) = &mut self.near_null else { return };
        let fresh = *vectors.fresh.get_or_insert(report.iterations);
        vectors.excess += report.iterations.saturating_sub(fresh);
        if report.method != Method::Multigrid || vectors.excess > SET_UP * fresh {
            self.near_null = None;
        }
    }

    /// Does `work` with the inverse for the quark's mass of this number. Only the lightest has the
    /// quark's multigrid. Collective.
    pub fn with_inverse<T>(
        &mut self,
        on: &Operators,
        mass: usize,
        mut settings: Settings,
        statistics: &mut Statistics,
        work: impl FnOnce(&mut Inverse, &mut Statistics) -> Result<T, HmcError>,
    ) -> Result<T, HmcError> {
        let dirac = on.dirac(mass, statistics)?;
        // A chain must outlive vectors that have gone stale.
        if matches!(settings.method, Method::Auto | Method::Multigrid) {
            settings.method = if self.needs_cg { Method::Cg } else { Method::Auto };
        }
        let mut multigrid = None;
        if mass == 0 && settings.method == Method::Auto {
            multigrid = self.multigrid(on, dirac, &settings, statistics)?;
        }
        let solver = statistics.timed(Activity::Operators, |_| {
            Ok(Solver::new(dirac, settings, multigrid.as_ref())?)
        })?;
        work(&mut Inverse { quark: &on.quark.name, solver, history: self }, statistics)
    }

    /// The quark's multigrid, if it has one: on the known near-null vectors, or else on new ones.
    fn multigrid(
        &mut self,
        on: &Operators,
        dirac: &Dirac,
        settings: &Settings,
        statistics: &mut Statistics,
    ) -> Result<Option<Multigrid>, HmcError> {
        let Some(plan) = &on.quark.multigrid else { return Ok(None) };
        let known = self.near_null.as_ref().map(|vectors| &vectors.subspaces);
        let multigrid = statistics.solve(&on.quark.name, |progress| {
            Multigrid::new(dirac, plan, known, settings, progress)
        })?;
        let found = || NearNull { subspaces: multigrid.subspaces(), fresh: None, excess: 0 };
        self.near_null.get_or_insert_with(found);
        Ok(Some(multigrid))
    }
}

/// D⁻¹ for one mass.
pub struct Inverse<'a> {
    quark: &'a str,
    solver: Solver<'a>,
    history: &'a mut SolverHistory,
}

impl Inverse<'_> {
    /// D⁻¹ (b, 0), whose even part is D̂⁻¹ b, from a `guess` of that or else from zero. Collective.
    pub fn of(
        &mut self,
        b: Field,
        guess: Option<&Field>,
        statistics: &mut Statistics,
    ) -> Result<[Field; 2], HmcError> {
        let guess = guess.map(Field::duplicate).transpose()?;
        let (solution, report) =
            statistics.solve(self.quark, |progress| self.solver.solve_even(b, guess, progress))?;
        statistics.record_solve(report);
        self.history.record(report);
        Ok(solution.0)
    }
}
