//! The linear algebra of up to twelve columns, each with its own scalars.

use num_complex::Complex64;

use crate::dirac::MAX_COLUMNS;
use crate::dirac::fused::{Fused, MAX_SLOTS};
use crate::lattice::Field;
use crate::runtime::Result;

/// A number for each column.
pub type Scalars = [Complex64; MAX_COLUMNS];

/// The same number for every column.
pub fn all(x: f64) -> Scalars {
    [x.into(); MAX_COLUMNS]
}

/// Columns of one shape.
pub trait Columns: Sized {
    fn count(&self) -> usize;

    fn zeros_like(&self) -> Self;

    /// x† y for each pair [x, y]. Collective.
    fn dots(pairs: &[[&Self; 2]]) -> Result<Vec<Scalars>>;

    /// Sets the columns to the sum of the terms, plus themselves if it `keeps` them. If not, the
    /// first factors are real.
    fn combine(&mut self, keeps: bool, terms: &[(Scalars, &Self)]) -> Result<()>;

    fn add(&mut self, terms: &[(Scalars, &Self)]) -> Result<()> {
        self.combine(true, terms)
    }

    /// Overwrites the columns with the sum of the terms.
    fn set(mut self, terms: &[(Scalars, &Self)]) -> Result<Self> {
        self.combine(false, terms).map(|()| self)
    }

    /// A number for each of these columns, and zeros after them.
    fn each(&self, scalar: impl Fn(usize) -> Complex64) -> Scalars {
        std::array::from_fn(|c| if c < self.count() { scalar(c) } else { Complex64::ZERO })
    }
}

/// Spinors of one parity. Operands may differ in precision.
impl Columns for Vec<Field> {
    fn count(&self) -> usize {
        self.len()
    }

    fn zeros_like(&self) -> Self {
        self.iter().map(Field::zeros_like).collect()
    }

    fn dots(mut pairs: &[[&Self; 2]]) -> Result<Vec<Scalars>> {
        let mut dots = Vec::new();
        while let Some(&[_, model]) = pairs.first() {
            // A pass reads each operand once, and takes as many pairs as it has room for.
            let (mut pass, mut operands, mut taken) =
                (Fused::new(model.len()), Vec::new(), Vec::new());
            let known = |operands: &[(&Self, _)], x: &Self| {
                operands.iter().find(|(known, _)| std::ptr::eq(*known, x)).map(|&(_, slot)| slot)
            };
            for pair in pairs {
                let new = pair.iter().filter(|x| known(&operands, x).is_none()).count();
                if operands.len() + new > MAX_SLOTS {
                    break;
                }
                let [x, y] = pair.map(|x| {
                    known(&operands, x).unwrap_or_else(|| {
                        let slot = pass.read(x);
                        operands.push((x, slot));
                        slot
                    })
                });
                taken.push(pass.dot(x, y));
            }
            let sums = pass.run()?;
            dots.extend(taken.iter().map(|&dot| model.each(|c| sums.dot(dot, c))));
            pairs = &pairs[taken.len()..];
        }
        Ok(dots)
    }

    fn combine(&mut self, mut keeps: bool, terms: &[(Scalars, &Self)]) -> Result<()> {
        for terms in terms.chunks(MAX_SLOTS - 1) {
            let mut pass = Fused::new(self.len());
            let operands: Vec<_> = terms.iter().map(|(_, x)| pass.read(x)).collect();
            let sum = if keeps { pass.update(self) } else { pass.overwrite(self) };
            for ((factors, _), x) in terms.iter().zip(operands) {
                match std::mem::replace(&mut keeps, true) {
                    true => pass.axpy(sum, |c| factors[c], x, sum),
                    false => pass.scale(sum, |c| factors[c].re, x),
                }
            }
            pass.run()?;
        }
        Ok(())
    }
}
