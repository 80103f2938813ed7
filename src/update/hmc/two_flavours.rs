//! Two flavours: |det D̂|², split into ratios between heavier masses (Hasenbusch, 2001).
//!
//! With D̂′ of the next mass, or 1 for the last factor, S = |D̂⁻¹ D̂′ φ|². If x = D̂⁻¹ D̂′ φ and
//! z = D̂⁻¹ γ₅ x, then δS = 2 Re z†γ₅ (δD̂′ φ − δD̂ x). Every solve starts from zero, so a force
//! depends on nothing but the links, as reversibility needs.

use super::HmcError;
use super::inverse::Inverse;
use super::ledger::Ledger;
use super::operators::Operators;
use super::sea::Factor;
use crate::dirac::fused::{copy, norm2};
use crate::dirac::{Derivative, gamma5};
use crate::lattice::Field;

/// A factor, by the numbers of its masses.
pub struct Masses {
    pub light: usize,
    pub heavy: Option<usize>,
}

impl Masses {
    /// D̂′ φ.
    fn source(&self, on: &Operators, phi: &Field, ledger: &mut Ledger) -> Result<Field, HmcError> {
        match self.heavy {
            Some(heavy) => Ok(on.dirac(heavy, ledger)?.schur(phi)?),
            None => Ok(copy(phi)?),
        }
    }
}

impl Factor for Masses {
    fn heatbath(
        &self,
        on: &Operators,
        eta: &Field,
        ledger: &mut Ledger,
    ) -> Result<Field, HmcError> {
        let product = on.dirac(self.light, ledger)?.schur(eta)?;
        let Some(heavy) = self.heavy else { return Ok(product) };
        let [phi, _] = Inverse::with((on, heavy), on.quark.solver, ledger, |inverse, ledger| {
            inverse.of(product, ledger)
        })?;
        Ok(phi)
    }

    fn action(&self, on: &Operators, phi: &Field, ledger: &mut Ledger) -> Result<f64, HmcError> {
        let source = self.source(on, phi, ledger)?;
        let [x, _] =
            Inverse::with((on, self.light), on.quark.solver, ledger, |inverse, ledger| {
                inverse.of(source, ledger)
            })?;
        Ok(norm2(&x)?)
    }

    fn vary(
        &self,
        on: &Operators,
        phi: &Field,
        sum: &mut Derivative,
        ledger: &mut Ledger,
    ) -> Result<(), HmcError> {
        let (source, settings) = (self.source(on, phi, ledger)?, on.quark.force_solver());
        let (z, x) = Inverse::with((on, self.light), settings, ledger, |inverse, ledger| {
            let x = inverse.of(source, ledger)?;
            Ok((inverse.of(gamma5(&x[0])?, ledger)?, x))
        })?;
        sum.add(-2.0, z.each_ref(), x.each_ref())?;
        if let Some(heavy) = self.heavy {
            let heavy = on.dirac(heavy, ledger)?;
            sum.add(2.0, [&z[0], &heavy.odd_part(&z[0])?], [phi, &heavy.odd_part(phi)?])?;
        }
        Ok(())
    }
}
