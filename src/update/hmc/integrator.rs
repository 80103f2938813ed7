//! Nested symplectic integrators (Sexton and Weingarten, 1992).
//!
//! A step of a level alternates kicks by that level's forces with drifts. A drift is the steps of
//! the next level, and on the innermost one a move of the links.

/// The schemes of least error norm are those of Omelyan, Mryglod and Folk (2003).
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Integrator {
    /// Second order, with one force for each step.
    Leapfrog,
    /// Second order, with two.
    Omf2,
    /// Fourth order, with five.
    Omf4,
}

impl Integrator {
    /// The forces that a step computes, once its kicks are merged with its neighbours'.
    pub fn forces_per_step(self) -> usize {
        self.first_half().len() - 1
    }

    /// The power of the step with which ΔH falls.
    pub fn order(self) -> i32 {
        if self == Self::Omf4 { 4 } else { 2 }
    }

    /// The shares of a step, kick and drift in turn, from the first kick to the middle.
    fn first_half(self) -> &'static [f64] {
        const LAMBDA: f64 = 0.193_183_327_503_783_6;
        const KICKS: [f64; 2] = [0.083_983_152_628_766_93, 0.682_236_533_571_909];
        const DRIFTS: [f64; 2] = [0.253_978_510_841_059_5, -0.032_302_867_652_699_67];
        match self {
            Self::Leapfrog => &[0.5, 1.0],
            Self::Omf2 => &[LAMBDA, 0.5, 1.0 - 2.0 * LAMBDA],
            Self::Omf4 => &[
                KICKS[0],
                DRIFTS[0],
                KICKS[1],
                DRIFTS[1],
                0.5 - KICKS[0] - KICKS[1],
                1.0 - 2.0 * (DRIFTS[0] + DRIFTS[1]),
            ],
        }
    }
}

/// One of the nested levels of the integration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Level {
    /// The scheme of its steps.
    pub integrator: Integrator,
    /// In a trajectory, or in each drift of the level outside.
    pub steps: usize,
}

impl Level {
    /// How often the forces of each of these nested `levels` are computed in a trajectory.
    pub fn evaluations(levels: &[Self]) -> Vec<f64> {
        let mut count = 1.0;
        let next = |level: &Self| {
            count *= (level.steps * level.integrator.forces_per_step()) as f64;
            count
        };
        levels.iter().map(next).collect()
    }
}

/// What is integrated.
pub trait Dynamics {
    type Error;

    /// Lets the forces of each level that has a time act for that long.
    fn kick(&mut self, times: &[Option<f64>]) -> Result<(), Self::Error>;

    fn drift(&mut self, time: f64) -> Result<(), Self::Error>;
}

/// Integrates over `length` with these levels, the outermost first. Kicks that no drift separates
/// are merged.
pub fn integrate<D: Dynamics>(
    system: &mut D,
    levels: &[Level],
    length: f64,
) -> Result<(), D::Error> {
    let mut due = vec![None; levels.len()];
    descend(system, levels, length, &mut due)?;
    system.kick(&due)
}

fn descend<D: Dynamics>(
    system: &mut D,
    levels: &[Level],
    length: f64,
    due: &mut [Option<f64>],
) -> Result<(), D::Error> {
    let Some((level, inner)) = levels.split_first() else {
        system.kick(due)?;
        due.fill(None);
        return system.drift(length);
    };
    let half = level.integrator.first_half();
    let step = length / level.steps as f64;
    for _ in 0..level.steps {
        for (place, share) in half.iter().chain(half.iter().rev().skip(1)).enumerate() {
            if place % 2 == 0 {
                *due[due.len() - levels.len()].get_or_insert(0.0) += share * step;
            } else {
                descend(system, inner, share * step, due)?;
            }
        }
    }
    Ok(())
}
