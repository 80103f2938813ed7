//! The linear algebra of up to twelve columns, each with its own scalars.

use num_complex::Complex64;

use crate::lattice::Field;
use crate::runtime::fused::{Fused, Slot};
use crate::runtime::{MAX_COLUMNS, Result};

/// The most operands of the passes here, all of which must fit on the device together.
pub const OPERANDS: usize = 6;

/// A number for each column.
pub type PerColumn = [Complex64; MAX_COLUMNS];

/// The same number for every column.
pub fn all(x: f64) -> PerColumn {
    [x.into(); MAX_COLUMNS]
}

/// Columns of one shape.
pub trait Columns: Sized {
    fn count(&self) -> usize;

    fn zeros_like(&self) -> Self;

    /// x† y for each pair [x, y]. Collective.
    fn dots(pairs: &[[&Self; 2]]) -> Result<Vec<PerColumn>>;

    /// Sets the columns to the sum of the terms, plus themselves if it `keeps` them. If not, the
    /// first factors are real.
    fn combine(&mut self, keeps: bool, terms: &[(PerColumn, &Self)]) -> Result<()>;

    fn add(&mut self, terms: &[(PerColumn, &Self)]) -> Result<()> {
        self.combine(true, terms)
    }

    /// Overwrites the columns with the sum of the terms.
    fn set(&mut self, terms: &[(PerColumn, &Self)]) -> Result<()> {
        self.combine(false, terms)
    }

    /// Sets the columns to zero, and gives up their memory until they are next used.
    fn release(&mut self);

    /// A number for each of these columns, and zeros after them.
    fn each(&self, scalar: impl Fn(usize) -> Complex64) -> PerColumn {
        std::array::from_fn(|c| if c < self.count() { scalar(c) } else { Complex64::ZERO })
    }
}

/// Operands may differ in precision.
impl Columns for Vec<Field> {
    fn count(&self) -> usize {
        self.len()
    }

    fn zeros_like(&self) -> Self {
        self.iter().map(Field::zeros_like).collect()
    }

    fn release(&mut self) {
        self.iter_mut().for_each(Field::clear);
    }

    fn dots(pairs: &[[&Self; 2]]) -> Result<Vec<PerColumn>> {
        let mut dots = Vec::new();
        while dots.len() < pairs.len() {
            dots.extend(dots_of_one_pass(&pairs[dots.len()..])?);
        }
        Ok(dots)
    }

    fn combine(&mut self, mut keeps: bool, terms: &[(PerColumn, &Self)]) -> Result<()> {
        for terms in terms.chunks(OPERANDS - 1) {
            let mut pass = Fused::new(self.len());
            let operands: Vec<_> = terms.iter().map(|(_, x)| pass.read(x)).collect();
            let sum = if keeps { pass.update(self) } else { pass.overwrite(self) };
            for ((factors, _), x) in terms.iter().zip(operands) {
                if keeps {
                    pass.axpy(sum, |c| factors[c], x, sum);
                } else {
                    pass.scale(sum, |c| factors[c].re, x);
                }
                keeps = true;
            }
            pass.run()?;
        }
        Ok(())
    }
}

/// The inner products of as many of the first pairs as a pass has room for. It reads each operand once.
fn dots_of_one_pass(pairs: &[[&Vec<Field>; 2]]) -> Result<Vec<PerColumn>> {
    let model = pairs[0][1];
    let mut pass = Fused::new(model.len());
    let mut operands: Vec<(&Vec<Field>, Slot)> = Vec::new();
    let slot_of = |operands: &[(&Vec<Field>, Slot)], x: &Vec<Field>| {
        operands.iter().find(|(known, _)| std::ptr::eq(*known, x)).map(|&(_, slot)| slot)
    };
    let mut dots = Vec::new();
    for pair in pairs {
        let new = pair.iter().filter(|x| slot_of(&operands, x).is_none()).count();
        if operands.len() + new > OPERANDS {
            break;
        }
        let [x, y] = pair.map(|x| {
            slot_of(&operands, x).unwrap_or_else(|| {
                let slot = pass.read(x);
                operands.push((x, slot));
                slot
            })
        });
        dots.push(pass.dot(x, y));
    }
    let sums = pass.run()?;
    Ok(dots.into_iter().map(|dot| model.each(|c| sums.dot(dot, c))).collect())
}
