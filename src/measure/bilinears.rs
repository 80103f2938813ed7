//! Operators ψ̄ K ψ between two sets of columns, summed over each time slice at given momenta.
//!
//! With ψ̄ = L†γ₅ and ψ = R, every operator is a sum of terms L′†γ₅ Γ R′, in which one of L′ and R′ may
//! have been moved along an axis. One pass over the columns gives the terms of all sixteen Γ.

use std::collections::BTreeMap;

use num_complex::Complex64;

use super::mesons::local_bilinears;
use super::projection::{Correlators, Projection};
use super::transport::Transport;
use crate::dirac::Spinor;
use crate::math::gamma::GammaProduct;
use crate::runtime::{Error, Result};

/// K, along the axis `mu` if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bilinear {
    /// Γ.
    Local(GammaProduct),
    /// The point-split current of the hopping term, on the link from x to x + μ.
    Conserved { mu: usize },
    /// Γ times half the difference of the symmetric derivatives to the right and to the left.
    Derivative { gamma: GammaProduct, mu: usize },
    /// Γ times a straight line of links, backwards if its length is negative.
    Line { gamma: GammaProduct, mu: usize, length: i32 },
}

/// How the columns of a term have been moved. Longer moves of one kind follow the shorter.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Move {
    is_of_left: bool,
    /// Whether it takes the links of the hopping term.
    is_a_hop: bool,
    mu: usize,
    /// 1 for T, −1 for T†, and 0 for (T − T†)/2.
    way: i32,
    steps: u32,
}

impl Bilinear {
    pub fn is_local(self) -> bool {
        self.terms().iter().all(|(moved, ..)| moved.steps == 0)
    }

    fn terms(self) -> Vec<(Move, GammaProduct, f64)> {
        let still = Move::default();
        match self {
            Self::Local(gamma) | Self::Line { gamma, length: 0, .. } => vec![(still, gamma, 1.0)],
            Self::Line { gamma, mu, length } => {
                vec![(
                    Move { mu, way: length.signum(), steps: length.unsigned_abs(), ..still },
                    gamma,
                    1.0,
                )]
            }
            Self::Derivative { gamma, mu } => {
                let right = Move { mu, steps: 1, ..still };
                vec![(right, gamma, 0.5), (Move { is_of_left: true, ..right }, gamma, -0.5)]
            }
            Self::Conserved { mu } => {
                let right = Move { is_a_hop: true, mu, way: 1, steps: 1, ..still };
                let left = Move { is_of_left: true, ..right };
                let (unit, gamma) = (GammaProduct::new(0), GammaProduct::new(1 << mu));
                vec![
                    (left, unit, 0.5),
                    (left, gamma, 0.5),
                    (right, unit, -0.5),
                    (right, gamma, 0.5),
                ]
            }
        }
    }
}

/// The links of the operators.
#[derive(Clone, Copy)]
pub struct OperatorLinks<'a> {
    pub of_currents: Transport<'a>,
    /// Of derivatives and Wilson lines.
    pub of_others: Transport<'a>,
}

/// For each operator, the projection of Σₙ Lₙ†γ₅ K Rₙ. Unless all are local, that takes a copy of the
/// columns. `poll` is called between the passes, and may end the work. Collective.
pub fn bilinears<E: From<Error>>(
    [left, right]: [&[Spinor]; 2],
    operators: &[Bilinear],
    links: OperatorLinks,
    projection: &mut Projection,
    poll: &dyn Fn() -> Result<(), E>,
) -> Result<Vec<Correlators>, E> {
    let mut passes: BTreeMap<Move, Vec<_>> = BTreeMap::new();
    for (n, operator) in operators.iter().enumerate() {
        for (moved, gamma, weight) in operator.terms() {
            passes.entry(moved).or_default().push((n, gamma, weight));
        }
    }
    let mut sums = vec![projection.zeros(); operators.len()];
    let (mut copy, mut done) = (Vec::new(), Move::default());
    for (wanted, terms) in passes {
        if done.steps == 0 || (Move { steps: wanted.steps, ..done }) != wanted {
            copy.clear();
            done = Move { steps: 0, ..wanted };
        }
        while done.steps < wanted.steps {
            if copy.is_empty() {
                let columns = if wanted.is_of_left { left } else { right };
                copy = columns.iter().map(Spinor::duplicate).collect::<Result<_>>()?;
            }
            let transport = if wanted.is_a_hop { links.of_currents } else { links.of_others };
            let weights = [[0.0, 1.0], [0.5, -0.5], [1.0, 0.0]][(wanted.way + 1) as usize];
            transport.apply(&mut copy, wanted.mu, weights)?;
            done.steps += 1;
            poll()?;
        }
        let sides = match wanted {
            Move { steps: 0, .. } => [left, right],
            Move { is_of_left: true, .. } => [&copy, right],
            _ => [left, &copy],
        };
        let gammas = Vec::from_iter(terms.iter().map(|&(_, gamma, _)| gamma));
        for ((n, _, weight), found) in
            terms.into_iter().zip(local_bilinears(sides, &gammas, projection)?)
        {
            add_multiple(&mut sums[n], weight, &found);
        }
        poll()?;
    }
    Ok(sums)
}

pub fn add_multiple(sums: &mut Correlators, factor: f64, terms: &Correlators) {
    let add = |(sum, term): (&mut Complex64, &Complex64)| *sum += factor * term;
    sums.iter_mut().flatten().zip(terms.iter().flatten()).for_each(add);
}
