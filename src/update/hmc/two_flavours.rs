//! Two flavours: |det D̂|², split into ratios between heavier masses (Hasenbusch, 2001).
//!
//! With D̂′ of the next mass, or 1 for the last factor, S = |D̂⁻¹ D̂′ φ|². If x = D̂⁻¹ D̂′ φ and
//! z = D̂⁻¹ γ₅ x, then δS = 2 Re z†γ₅ (δD̂′ φ − δD̂ x). The two masses are close, so x is
//! solved for from φ. No solve starts from an earlier one, so a force depends on nothing but the links
//! and φ, as reversibility needs.

use std::slice::from_ref;

use super::HmcError;
use super::inverse::SolverHistory;
use super::operators::Operators;
use super::pseudofermion::Factor;
use super::statistics::Statistics;
use crate::dirac::{Derivative, Term, gamma5};
use crate::lattice::Field;

/// A factor, by the numbers of its masses.
pub struct Masses {
    pub light: usize,
    pub heavy: Option<usize>,
    pub history: SolverHistory,
}

impl Masses {
    /// What x is solved for from.
    fn guess<'f>(&self, phi: &'f Field) -> Option<&'f Field> {
        self.heavy.map(|_| phi)
    }

    /// D̂′ φ.
    fn source(
        &self,
        on: &Operators,
        phi: &Field,
        statistics: &mut Statistics,
    ) -> Result<Field, HmcError> {
        match self.heavy {
            Some(heavy) => Ok(on.dirac(heavy, statistics)?.schur(phi)?),
            None => Ok(phi.duplicate()?),
        }
    }
}

impl Factor for Masses {
    fn heatbath(
        &mut self,
        on: &Operators,
        eta: &Field,
        statistics: &mut Statistics,
    ) -> Result<Field, HmcError> {
        let product = on.dirac(self.light, statistics)?.schur(eta)?;
        let Some(heavy) = self.heavy else { return Ok(product) };
        let [phi, _] = self.history.with_inverse(
            on,
            heavy,
            on.quark.solver,
            statistics,
            |inverse, statistics| inverse.of(product, Some(eta), statistics),
        )?;
        Ok(phi)
    }

    fn action(
        &mut self,
        on: &Operators,
        phi: &Field,
        statistics: &mut Statistics,
    ) -> Result<f64, HmcError> {
        let (source, guess) = (self.source(on, phi, statistics)?, self.guess(phi));
        let [x, _] = self.history.with_inverse(
            on,
            self.light,
            on.quark.solver,
            statistics,
            |inverse, statistics| inverse.of(source, guess, statistics),
        )?;
        Ok(x.norm2()?)
    }

    fn vary(
        &mut self,
        on: &Operators,
        phi: &Field,
        sum: &mut Derivative,
        statistics: &mut Statistics,
    ) -> Result<(), HmcError> {
        let (source, guess) = (self.source(on, phi, statistics)?, self.guess(phi));
        let settings = on.quark.force_solver();
        let (z, x) = self.history.with_inverse(
            on,
            self.light,
            settings,
            statistics,
            |inverse, statistics| {
                let x = inverse.of(source, guess, statistics)?;
                Ok((inverse.of(gamma5(&x[0])?, None, statistics)?, x))
            },
        )?;
        let of_light = Term { weight: -2.0, z: z.each_ref(), x: x.each_ref() };
        let Some(heavy) = self.heavy else { return Ok(sum.add(&[of_light])?) };
        let heavy = on.dirac(heavy, statistics)?;
        let (z_odd, phi_odd) = (heavy.odd_parts(from_ref(&z[0]))?, heavy.odd_parts(from_ref(phi))?);
        Ok(sum
            .add(&[of_light, Term { weight: 2.0, z: [&z[0], &z_odd[0]], x: [phi, &phi_odd[0]] }])?)
    }
}
