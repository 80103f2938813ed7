//! The parameters of a domain-wall quark, and its matrices in the fifth dimension.

use nalgebra::{DMatrix, DVector};

use crate::dirac::{self, Compression, SPINOR_REALS};
use crate::solver::OperatorSizes;

/// A real matrix in s for each chirality: that of P₊, which has the upper spins, and that of P₋.
pub type Chiral = [DMatrix<f64>; 2];

/// The parameters of a domain-wall operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    /// D_W, whose mass is −m₅.
    pub kernel: dirac::Action,
    pub mass: f64,
    /// For each of the slices, which are even in number.
    pub b: Vec<f64>,
    pub c: Vec<f64>,
}

impl Action {
    pub fn slices(&self) -> usize {
        self.b.len()
    }

    /// Whether its coefficients are the same from either wall.
    pub fn is_symmetric(&self) -> bool {
        [&self.b, &self.c].into_iter().all(|list| list.iter().eq(list.iter().rev()))
    }

    /// The diagonal d of D_W.
    fn diagonal(&self) -> f64 {
        self.kernel.hops() + self.kernel.mass
    }

    /// T, which moves P₊ up a slice and P₋ down, and joins the walls by the mass.
    fn shift(&self) -> Chiral {
        let last = self.slices() - 1;
        let up = DMatrix::from_fn(last + 1, last + 1, |to, from| match (to, from) {
            _ if to == from + 1 => 1.0,
            (0, from) if from == last => -self.mass,
            _ => 0.0,
        });
        [up.clone(), up.transpose()]
    }

    /// X⁻¹, or NaN where there is none.
    fn to_psi(&self) -> Chiral {
        let [b, c] =
            [&self.b, &self.c].map(|x| DMatrix::from_diagonal(&DVector::from_column_slice(x)));
        self.shift().map(|shift| inverse(&b + &c * shift))
    }

    /// B.
    pub(super) fn term(&self) -> Chiral {
        let one = DMatrix::identity(self.slices(), self.slices());
        let shifts = self.shift();
        let to_psi = self.to_psi();
        [0, 1].map(|h| &one * self.diagonal() + (&one - &shifts[h]) * &to_psi[h])
    }

    /// Whether X and B are no further from singular than this `condition` number.
    pub fn is_regular(&self, condition: f64) -> bool {
        let [term, inverse] = self.norms();
        let largest = |list: &[f64]| list.iter().fold(0.0, |largest, x| x.abs().max(largest));
        let of_x = (largest(&self.b) + largest(&self.c))
            * self.to_psi()[0].amax().max(self.to_psi()[1].amax());
        of_x <= condition && term.max(self.kernel.hops()) * inverse <= condition
    }

    /// The norms of B and of its inverse. They are not finite if the coefficients make either singular.
    fn norms(&self) -> [f64; 2] {
        let term = self.term();
        if !term.iter().flatten().all(|x| x.is_finite()) {
            return [f64::INFINITY; 2];
        }
        let values = term.map(|matrix| matrix.singular_values());
        [values[0].max().max(values[1].max()), 1.0 / values[0].min().min(values[1].min())]
    }

    /// The most that a singular value of D̂ = B − H B⁻¹ H / 4 can be.
    pub fn bound(&self) -> f64 {
        let [term, inverse] = self.norms();
        term + self.kernel.hops().powi(2) * inverse
    }

    /// What puts a spinor on the walls for a source: the part that stays on its site, and that which hops.
    pub(super) fn walls(&self) -> [Chiral; 2] {
        let (slices, d) = (self.slices(), self.diagonal());
        let on_walls = |factor: &dyn Fn(f64) -> f64| {
            [0, slices - 1].map(|wall| {
                DMatrix::from_fn(slices, 1, |s, _| f64::from(s == wall) * factor(self.c[s]))
            })
        };
        [on_walls(&|c| 1.0 - c * d), on_walls(&|c| 0.5 * c)]
    }

    /// What takes the quark out of a solution, and what takes its value between the walls.
    pub(super) fn sinks(&self) -> [Chiral; 2] {
        let (slices, [plus, minus]) = (self.slices(), self.to_psi());
        [[slices - 1, 0], [slices / 2 - 1, slices / 2]]
            .map(|[a, b]| [plus.rows(a, 1).into_owned(), minus.rows(b, 1).into_owned()])
    }

    /// Those of its operator, whose links have this `compression`.
    pub fn sizes(&self, compression: Compression) -> OperatorSizes {
        // A solved column has the quark, and its value between the walls.
        let (layers, column_bytes) = (self.slices(), 2 * 8 * SPINOR_REALS);
        OperatorSizes { layers, work_fields: 3, column_bytes, ..self.kernel.sizes(compression) }
    }
}

pub(super) fn inverse(matrix: DMatrix<f64>) -> DMatrix<f64> {
    let size = matrix.nrows();
    matrix.lu().try_inverse().unwrap_or_else(|| DMatrix::from_element(size, size, f64::NAN))
}
