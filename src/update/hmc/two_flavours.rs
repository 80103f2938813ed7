//! Two flavours: |det D̂|², split into ratios between heavier masses (Hasenbusch, 2001).
//!
//! With D̂′ of the next mass, or 1 for the last factor, S = |D̂⁻¹ D̂′ φ|². If x = D̂⁻¹ D̂′ φ and
//! z = D̂⁻¹ γ₅ x, then δS = 2 Re z†γ₅ (δD̂′ φ − δD̂ x). Every solve starts from zero, so a force
//! depends on nothing but the links, as reversibility needs.

use std::slice::{from_mut, from_ref};

use super::HmcError;
use super::ledger::{Ledger, OPERATORS};
use super::sea::{Factor, Operators};
use crate::dirac::fused::convert;
use crate::dirac::{Derivative, Spinor, gamma5};
use crate::lattice::{Field, Parity};
use crate::solver::multishift::norm2;
use crate::solver::{Method, Settings, Solver};

/// A factor, by the numbers of its masses.
pub struct Masses {
    pub light: usize,
    pub heavy: Option<usize>,
}

/// D⁻¹ for one mass.
struct Inverse<'a> {
    quark: &'a str,
    solver: Solver<'a>,
}

impl<'a> Inverse<'a> {
    fn new(
        on: &'a Operators,
        mass: usize,
        mut settings: Settings,
        ledger: &mut Ledger,
    ) -> Result<Self, HmcError> {
        // Past the critical mass, as after a cold start, BiCGStab would stall in every solve.
        if settings.method == Method::Auto && ledger.needs_cg() {
            settings.method = Method::Cg;
        }
        let dirac = on.dirac(mass, ledger)?;
        let solver = ledger.timed(OPERATORS, |_| Ok(Solver::new(dirac, settings)?))?;
        Ok(Self { quark: &on.quark.name, solver })
    }

    /// D⁻¹ (b, 0), whose even part is D̂⁻¹ b.
    fn of(&self, b: Field, ledger: &mut Ledger) -> Result<[Field; 2], HmcError> {
        let mut source = Spinor::zero(b.lattice());
        *source.on_mut(Parity::Even) = b;
        ledger.solve(self.quark, |progress| {
            let (mut solutions, report) = self.solver.solve(vec![source], progress)?;
            Ok((solutions.remove(0).0, Some(report)))
        })
    }
}

impl Masses {
    /// D̂′ φ.
    fn source(&self, on: &Operators, phi: &Field, ledger: &mut Ledger) -> Result<Field, HmcError> {
        if let Some(heavy) = self.heavy {
            return Ok(on.dirac(heavy, ledger)?.schur(phi)?);
        }
        let mut copy = phi.zeros_like();
        convert(from_mut(&mut copy), from_ref(phi))?;
        Ok(copy)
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
        let [phi, _] = Inverse::new(on, heavy, on.quark.solver, ledger)?.of(product, ledger)?;
        Ok(phi)
    }

    fn action(&self, on: &Operators, phi: &Field, ledger: &mut Ledger) -> Result<f64, HmcError> {
        let inverse = Inverse::new(on, self.light, on.quark.solver, ledger)?;
        let [x, _] = inverse.of(self.source(on, phi, ledger)?, ledger)?;
        Ok(norm2(&x)?)
    }

    fn vary(
        &self,
        on: &Operators,
        phi: &Field,
        sum: &mut Derivative,
        ledger: &mut Ledger,
    ) -> Result<(), HmcError> {
        let inverse = Inverse::new(on, self.light, on.quark.force_solver(), ledger)?;
        let x = inverse.of(self.source(on, phi, ledger)?, ledger)?;
        let z = inverse.of(gamma5(&x[0])?, ledger)?;
        drop(inverse);
        sum.add(-2.0, z.each_ref(), x.each_ref())?;
        if let Some(heavy) = self.heavy {
            let heavy = on.dirac(heavy, ledger)?;
            sum.add(2.0, [&z[0], &heavy.odd_part(&z[0])?], [phi, &heavy.odd_part(phi)?])?;
        }
        Ok(())
    }
}
