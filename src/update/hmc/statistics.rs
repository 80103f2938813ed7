//! What a trajectory records as it goes: forces, iterations and time.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::HmcError;
use crate::gauge::ForceSize;
use crate::lattice::Lattice;
use crate::runtime::driver::Stamp;
use crate::solver::{Progress, SolveError};

/// The iterations of a solver between two polls, each of which all ranks wait for.
const POLL_INTERVAL: usize = 16;

/// Says on all ranks alike whether to go on.
pub type Poll<'a> = &'a dyn Fn() -> ControlFlow<()>;

/// One monomial in one trajectory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TermRecord {
    /// The root of the force's mean square over the links and the trajectory.
    pub force: f64,
    /// Its largest value on any link.
    pub max_force: f64,
    /// Of all its solves together.
    pub iterations: usize,
    /// Their cost in iterations of a Krylov method, which is more where they take multigrid.
    #[serde(default)]
    pub cost: usize,
}

/// Where the time of trajectories went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Seconds {
    /// Solves, and the set-up of multigrids.
    pub solvers: f64,
    /// Smeared links, clover terms, and the operators' copies in each precision.
    pub operators: f64,
    /// From the solutions to the forces on the links.
    pub quark_forces: f64,
    /// The gauge force and the moves of the links, with the little that remains.
    pub gauge: f64,
}

impl std::ops::AddAssign for Seconds {
    fn add_assign(&mut self, other: Self) {
        self.solvers += other.solvers;
        self.operators += other.operators;
        self.quark_forces += other.quark_forces;
        self.gauge += other.gauge;
    }
}

/// One of the times in [`Seconds`].
#[derive(Clone, Copy)]
pub enum Activity {
    Solvers,
    Operators,
    QuarkForces,
    Gauge,
}

/// What has been recorded of one monomial so far.
#[derive(Clone, Copy, Default)]
struct Tally {
    /// The forces that were measured, and the sum of their mean squares.
    forces: usize,
    mean_squares: f64,
    max_force: f64,
    iterations: usize,
    cost: usize,
}

/// The forces, the iterations and the time of a trajectory. Since every solve passes through it, it
/// also holds the poll that may break the trajectory off.
pub struct Statistics<'a> {
    lattice: Lattice,
    poll: Poll<'a>,
    tallies: Vec<Tally>,
    /// The number of the monomial that is at work.
    pub monomial: usize,
    /// What the time has been spent on, from each moment. The device notes those, so that the host
    /// need not wait for it.
    activities: Vec<(Activity, Stamp)>,
}

impl<'a> Statistics<'a> {
    pub fn new(lattice: &Lattice, monomials: usize, poll: Poll<'a>) -> Result<Self, HmcError> {
        Ok(Self {
            lattice: lattice.clone(),
            poll,
            tallies: vec![Tally::default(); monomials],
            monomial: 0,
            activities: vec![(Activity::Gauge, Stamp::new(lattice.stream())?)],
        })
    }

    pub fn poll(&self) -> Result<(), HmcError> {
        (self.poll)().continue_value().ok_or(HmcError::Interrupted)
    }

    /// Counts the time of `work` towards an activity, except for what `work` counts itself.
    pub fn timed<T>(
        &mut self,
        activity: Activity,
        work: impl FnOnce(&mut Self) -> Result<T, HmcError>,
    ) -> Result<T, HmcError> {
        let outer = self.switch_to(activity)?;
        let value = work(self)?;
        self.switch_to(outer)?;
        Ok(value)
    }

    /// Runs a solve of the `quark` of this name.
    pub fn solve<T>(
        &mut self,
        quark: &str,
        solve: impl FnOnce(Progress) -> Result<T, SolveError>,
    ) -> Result<T, HmcError> {
        self.timed(Activity::Solvers, |statistics| {
            let mut progress = |iteration: usize, _| match iteration % POLL_INTERVAL {
                0 => (statistics.poll)(),
                _ => ControlFlow::Continue(()),
            };
            solve(&mut progress).map_err(|error| match error {
                SolveError::Runtime(error) => HmcError::Runtime(error),
                SolveError::Interrupted => HmcError::Interrupted,
                SolveError::NotFinite => HmcError::NotFinite,
                error => HmcError::Quark { quark: quark.into(), cause: error.to_string() },
            })
        })
    }

    pub fn record_solve(&mut self, iterations: usize, cost: usize) {
        self.tallies[self.monomial].iterations += iterations;
        self.tallies[self.monomial].cost += cost;
    }

    /// It is an error if the force is not finite.
    pub fn record_force(&mut self, size: ForceSize) -> Result<(), HmcError> {
        let tally = &mut self.tallies[self.monomial];
        let mean_squares = tally.mean_squares + size.rms * size.rms;
        if !mean_squares.is_finite() || !size.max.is_finite() {
            return Err(HmcError::NotFinite);
        }
        tally.forces += 1;
        tally.mean_squares = mean_squares;
        tally.max_force = tally.max_force.max(size.max);
        Ok(())
    }

    /// The record of each monomial, and the times.
    pub fn finish(mut self) -> Result<(Vec<TermRecord>, Seconds), HmcError> {
        self.switch_to(Activity::Gauge)?;
        let record = |tally: &Tally| TermRecord {
            force: (tally.mean_squares / tally.forces.max(1) as f64).sqrt(),
            max_force: tally.max_force,
            iterations: tally.iterations,
            cost: tally.cost,
        };
        let mut seconds = Seconds::default();
        for ((activity, start), (_, end)) in self.activities.iter().zip(&self.activities[1..]) {
            let total = match activity {
                Activity::Solvers => &mut seconds.solvers,
                Activity::Operators => &mut seconds.operators,
                Activity::QuarkForces => &mut seconds.quark_forces,
                Activity::Gauge => &mut seconds.gauge,
            };
            *total += end.seconds_since(start)?;
        }
        Ok((self.tallies.iter().map(record).collect(), seconds))
    }

    /// Starts the clock of another activity, and returns the one before.
    fn switch_to(&mut self, activity: Activity) -> Result<Activity, HmcError> {
        let (before, _) = self.activities[self.activities.len() - 1];
        self.activities.push((activity, Stamp::new(self.lattice.stream())?));
        Ok(before)
    }
}
