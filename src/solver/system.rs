//! One column of D x = b as a linear system on the even sites.
//!
//! With 2κD = A − κH, the odd part of the solution follows from the even one, and that solves
//! M x = A⁻¹ (2κ b + κ H A⁻¹ 2κ b) with the preconditioned operator M.

use std::rc::Rc;
use std::slice::{from_mut, from_ref};

use crate::dirac::fused::{Fused, norm2};
use crate::dirac::{Operator, Spinor};
use crate::lattice::{Field, Parity};
use crate::runtime::Result;

/// Every method is collective and works in double precision.
pub struct EvenOdd<'a> {
    operator: &'a Operator,
    source: Rc<Spinor>,
    /// |2κ b|, which every residual is measured against.
    pub norm: f64,
}

impl<'a> EvenOdd<'a> {
    pub fn new(operator: &'a Operator, source: Rc<Spinor>) -> Result<Self> {
        let square = norm2(&source.0[0])? + norm2(&source.0[1])?;
        Ok(Self { operator, source, norm: (2.0 * operator.kappa).abs() * square.sqrt() })
    }

    /// A zero guess.
    pub fn zero(&self) -> Field {
        self.source.on(Parity::Even).zeros_like()
    }

    /// x plus its residual: the right-hand side, plus (1 − M) x.
    pub fn image(&self, x: &Field) -> Result<Field> {
        self.part(Parity::Even, &self.part(Parity::Odd, x)?)
    }

    /// The solution on `parity`, given that on the other.
    pub fn part(&self, parity: Parity, other: &Field) -> Result<Field> {
        let (b, factor) = (self.source.on(parity), 2.0 * self.operator.kappa);
        let mut x = b.zeros_like();
        self.operator.back_substitute(from_mut(&mut x), factor, from_ref(b), from_ref(other))?;
        Ok(x)
    }

    /// |b − D x| / |b| of the full operator, for the solution whose even part is `even`.
    pub fn true_residual(&self, even: &Field) -> Result<f64> {
        let (odd, mut norm2) = (self.part(Parity::Odd, even)?, 0.0);
        for (b, same, other) in [(&self.source.0[0], even, &odd), (&self.source.0[1], &odd, even)] {
            let mut product = b.zeros_like();
            self.operator.full(from_mut(&mut product), from_ref(same), from_ref(other), false)?;
            let mut pass = Fused::new(1);
            let (b, r) = (pass.read(from_ref(b)), pass.read(from_ref(&product)));
            pass.axpy(r, |_| -2.0 * self.operator.kappa, b, r);
            let norm = pass.norm2(r);
            norm2 += pass.run()?.norm2(norm, 0);
        }
        Ok(norm2.sqrt() / self.norm)
    }
}
