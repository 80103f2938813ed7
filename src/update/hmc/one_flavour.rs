//! One flavour or a doublet: |det D̂| as 1 / det R(Q²), with the Hermitian Q̂ and a rational R(x) ∝ 1/√x.
//!
//! A factor has some of R's poles and zeros, and S = φ† Π (Q² + ν²) / (Q² + μ²) φ. The heatbath
//! φ = Π (Q + iμ) / (Q + iν) η is exact for it (Lüscher and Schaefer, 2013), so the accuracy of R is
//! the only approximation.

use num_complex::Complex64;

use super::HmcError;
use super::operators::Operators;
use super::pseudofermion::Factor;
use super::statistics::Statistics;
use crate::dirac::Derivative;
use crate::lattice::Field;
use crate::math::rational::{Rational, residues, squares};
use crate::solver::Settings;

/// A factor, by its poles and zeros.
pub struct Poles(pub Rational);

/// (Q² + s²)⁻¹ b for each s of `roots`.
fn solve(
    on: &Operators,
    settings: Settings,
    roots: &[f64],
    b: &Field,
    statistics: &mut Statistics,
) -> Result<Vec<Field>, HmcError> {
    let solver = on.multi_shift(settings, statistics)?;
    let (solutions, report) =
        statistics.solve(&on.quark.name, |progress| solver.solve(&squares(roots), b, progress))?;
    statistics.record_solve(report.iterations, report.iterations);
    Ok(solutions)
}

impl Poles {
    /// The r of S = φ†φ + Σ r φ† (Q² + μ²)⁻¹ φ.
    fn residues(&self) -> Vec<f64> {
        residues(&squares(&self.0.nu), &squares(&self.0.mu))
    }
}

impl Factor for Poles {
    fn heatbath(
        &mut self,
        on: &Operators,
        eta: &Field,
        statistics: &mut Statistics,
    ) -> Result<Field, HmcError> {
        // φ = η + Σ σ (ν + iQ) (Q² + ν²)⁻¹ η.
        let Rational { mu, nu } = &self.0;
        let solutions = solve(on, on.quark.solver, nu, eta, statistics)?;
        let (mut phi, mut sum) = (eta.zeros_like(), eta.zeros_like());
        for ((x, sigma), nu) in solutions.iter().zip(residues(mu, nu)).zip(nu) {
            phi.add_multiple(sigma * nu, x)?;
            sum.add_multiple(sigma, x)?;
        }
        phi.add_multiple(Complex64::I, &on.whole(statistics)?.hermitian_schur(&sum)?)?;
        phi.add_multiple(1.0, eta)?;
        Ok(phi)
    }

    fn action(
        &mut self,
        on: &Operators,
        phi: &Field,
        statistics: &mut Statistics,
    ) -> Result<f64, HmcError> {
        let solutions = solve(on, on.quark.solver, &self.0.mu, phi, statistics)?;
        let mut action = 0.0;
        for (x, residue) in solutions.iter().zip(self.residues()).chain([(phi, 1.0)]) {
            action += residue * phi.dot(x)?.re;
        }
        Ok(action)
    }

    fn vary(
        &mut self,
        on: &Operators,
        phi: &Field,
        sum: &mut Derivative,
        statistics: &mut Statistics,
    ) -> Result<(), HmcError> {
        // δS = −2 Σ r Re (Qx)† δQ x, with x = (Q² + μ²)⁻¹ φ.
        let solutions = solve(on, on.quark.force_solver(), &self.0.mu, phi, statistics)?;
        let weights = Vec::from_iter(self.residues().iter().map(|residue| -2.0 * residue));
        Ok(on.whole(statistics)?.vary_squares(&solutions, &weights, sum)?)
    }
}
