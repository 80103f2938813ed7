//! What the tests of the tuned operator share: spinors as plain numbers, and products with them.

mod clover;
mod identities;
pub mod plain;
mod twisted;
mod variants;

use num_complex::Complex64;

use super::{Operator, SPINOR_REALS, Spinor};
use crate::lattice::{Lattice, Parity};
use crate::runtime::Result;
use crate::runtime::fused::convert;
use crate::solver::Workspace;

impl Spinor {
    /// The spinor of `numbers`: this rank's sites in natural order.
    pub fn import(lattice: &Lattice, numbers: &[f64]) -> Result<Self> {
        let mut spinor = Self::zero(lattice);
        for part in &mut spinor.0 {
            part.import(|site, to| {
                to.copy_from_slice(&numbers[SPINOR_REALS * site..][..SPINOR_REALS])
            })?;
        }
        Ok(spinor)
    }

    /// The inverse of [`Spinor::import`].
    pub fn export(&self) -> Result<Vec<f64>> {
        let mut numbers = vec![0.0; SPINOR_REALS * self.0[0].lattice().geometry().local_volume()];
        self.0.iter().try_for_each(|part| part.export(&mut numbers, 0))?;
        Ok(numbers)
    }
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Dslash,
    Preconditioned,
    Full,
}

fn apply(
    operator: &Operator,
    form: Form,
    parity: Parity,
    dagger: bool,
    sources: &[Vec<f64>],
) -> Vec<Vec<f64>> {
    let (lattice, count) = (operator.lattice(), sources.len());
    let mut psi = Parity::BOTH.map(|parity| operator.columns(parity, count));
    for (c, source) in sources.iter().enumerate() {
        for (columns, part) in psi.iter_mut().zip(Spinor::import(lattice, source).unwrap().0) {
            convert(&mut columns[c..=c], &[part]).unwrap();
        }
    }
    let mut results: Vec<_> = (0..count).map(|_| Spinor::zero(lattice)).collect();
    for p in Parity::BOTH.into_iter().filter(|&p| p == parity || matches!(form, Form::Full)) {
        let (mut out, same, other) =
            (operator.columns(p, count), &psi[p as usize], &psi[1 - p as usize]);
        match form {
            Form::Dslash => operator.dslash(&mut out, other, dagger),
            Form::Preconditioned => {
                operator.preconditioned(&mut out, same, dagger, &mut Workspace::default())
            }
            Form::Full => operator.full(&mut out, same, other, dagger),
        }
        .unwrap();
        for (result, out) in results.iter_mut().zip(out) {
            convert(std::slice::from_mut(result.on_mut(p)), &[out]).unwrap();
        }
    }
    results.iter().map(|result| result.export().unwrap()).collect()
}

fn assert_close(got: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(got.len(), expected.len());
    for (i, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!(
            (got - expected).abs() <= tolerance,
            "site {}: {got} for {expected} in {what}",
            i / 24
        );
    }
}

pub fn complex(reals: &[f64]) -> Vec<Complex64> {
    reals.chunks(2).map(|z| Complex64::new(z[0], z[1])).collect()
}

fn reals(numbers: &[Complex64]) -> Vec<f64> {
    numbers.iter().flat_map(|z| [z.re, z.im]).collect()
}
