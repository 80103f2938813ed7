//! One flavour: |det D̂| as 1 / det R(Q²), with Q = γ₅D̂ and a rational R(x) ∝ 1/√x.
//!
//! A factor has some of R's poles and zeros, and S = φ† Π (Q² + ν²) / (Q² + μ²) φ. The heatbath
//! φ = Π (Q + iμ) / (Q + iν) η is exact for it (Lüscher and Schaefer, 2013), so the accuracy of R is
//! the only approximation.

use std::slice::from_ref;

use num_complex::Complex64;

use super::HmcError;
use super::ledger::Ledger;
use super::operators::Operators;
use super::sea::Factor;
use crate::dirac::fused::{Fused, add};
use crate::dirac::{Derivative, gamma5};
use crate::lattice::Field;
use crate::math::rational::{Rational, residues};
use crate::solver::Settings;

pub struct Poles(pub Rational);

fn squares(roots: &[f64]) -> Vec<f64> {
    roots.iter().map(|root| root * root).collect()
}

/// (Q² + s²)⁻¹ b for each s of `roots`.
fn solve(
    on: &Operators,
    settings: Settings,
    (roots, b): (&[f64], &Field),
    ledger: &mut Ledger,
) -> Result<Vec<Field>, HmcError> {
    let solver = on.multi_shift(settings, ledger)?;
    let (solutions, report) =
        ledger.solve(&on.quark.name, |progress| solver.solve(&squares(roots), b, progress))?;
    ledger.count(report);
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
        &self,
        on: &Operators,
        eta: &Field,
        ledger: &mut Ledger,
    ) -> Result<Field, HmcError> {
        // φ = η + Σ σ (ν + iQ) (Q² + ν²)⁻¹ η.
        let Rational { mu, nu } = &self.0;
        let solutions = solve(on, on.quark.solver, (nu, eta), ledger)?;
        let (mut phi, mut sum) = (eta.zeros_like(), eta.zeros_like());
        for ((x, sigma), nu) in solutions.iter().zip(residues(mu, nu)).zip(nu) {
            add(&mut phi, sigma * nu, x)?;
            add(&mut sum, sigma, x)?;
        }
        add(&mut phi, Complex64::I, &gamma5(&on.dirac(0, ledger)?.schur(&sum)?)?)?;
        add(&mut phi, 1.0, eta)?;
        Ok(phi)
    }

    fn action(&self, on: &Operators, phi: &Field, ledger: &mut Ledger) -> Result<f64, HmcError> {
        let solutions = solve(on, on.quark.solver, (&self.0.mu, phi), ledger)?;
        let mut action = 0.0;
        for (x, residue) in solutions.iter().zip(self.residues()).chain([(phi, 1.0)]) {
            let mut pass = Fused::new(1);
            let (phi, x) = (pass.read(from_ref(phi)), pass.read(from_ref(x)));
            let overlap = pass.dot(phi, x);
            action += residue * pass.run()?.dot(overlap, 0).re;
        }
        Ok(action)
    }

    fn vary(
        &self,
        on: &Operators,
        phi: &Field,
        sum: &mut Derivative,
        ledger: &mut Ledger,
    ) -> Result<(), HmcError> {
        // δS = −2 Σ r Re (Qx)† δQ x, with x = (Q² + μ²)⁻¹ φ.
        let solutions = solve(on, on.quark.force_solver(), (&self.0.mu, phi), ledger)?;
        let dirac = on.dirac(0, ledger)?;
        for (x, residue) in solutions.into_iter().zip(self.residues()) {
            let z = gamma5(&dirac.schur(&x)?)?;
            sum.add(-2.0 * residue, [&z, &dirac.odd_part(&z)?], [&x, &dirac.odd_part(&x)?])?;
        }
        Ok(())
    }
}
