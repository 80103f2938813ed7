//! The finest level: the Dirac operator itself, as 2κD = A − κH.

use std::ops::Range;

use super::level::{Arrangement, Level};
use super::panel::{Panel, Window};
use crate::dirac::{Dirac, Operator, Precision};
use crate::lattice::{Field, Lattice, Parity};
use crate::math::random::Key;
use crate::runtime::{Access, Result};

pub struct Fine {
    /// In the precision of the outer iteration, which is never 16 bits: the solution is mostly low
    /// modes, whose rounding errors would swamp its product with M.
    pub outer: Operator,
    /// In 16 bits, if the smoother works in them.
    half: Option<Operator>,
}

impl Fine {
    pub fn new(dirac: &Dirac, smoother: Precision) -> Result<Self> {
        let half = (smoother == Precision::Half).then(|| dirac.rounded(smoother)).transpose()?;
        Ok(Self { outer: dirac.rounded_whole(smoother.at_least_single())?, half })
    }
}

impl Level for Fine {
    type Columns = Vec<Field>;

    fn lattice(&self) -> &Lattice {
        self.outer.lattice()
    }

    fn arrangement(&self) -> Arrangement {
        Arrangement { block: [1; 4], rows: 6, colours: 2 }
    }

    fn positions(&self, parity: Parity) -> impl Iterator<Item = [usize; 4]> {
        let map = self.lattice().map();
        let indices = (parity as usize * map.parity_stride()..).take(self.lattice().half_volume());
        indices.map(|index| map.position(index).expect("a parity has no gaps").map(|x| x as usize))
    }

    fn zero(&self, parity: Parity, columns: usize) -> Vec<Field> {
        self.outer.columns(parity, columns)
    }

    fn zero_to_smooth(&self, columns: usize) -> Vec<Field> {
        self.half.as_ref().unwrap_or(&self.outer).columns(Parity::Even, columns)
    }

    fn noise(&self, numbers: Range<usize>) -> Result<Vec<Field>> {
        let mut columns = self.zero(Parity::Even, numbers.len());
        for (number, column) in numbers.zip(&mut columns) {
            column.fill_with_noise(Key::new(0, "multigrid", ""), number as u32)?;
        }
        Ok(columns)
    }

    fn hop(
        &self,
        parity: Parity,
        factor: f64,
        psi: &Vec<Field>,
        added: Option<(f64, &Vec<Field>)>,
    ) -> Result<Vec<Field>> {
        let is_half = Precision::of(psi[0].encoding()) == Precision::Half;
        let operator = self.half.as_ref().filter(|_| is_half).unwrap_or(&self.outer);
        let mut out = operator.columns(parity, psi.len());
        let added = added.map(|(factor, y)| (factor, &y[..]));
        operator.dslash_plus(&mut out, (factor * operator.kappa, psi), added, false).map(|()| out)
    }

    fn one_hop(&self, parity: Parity, hop: usize, psi: &Vec<Field>) -> Result<Vec<Field>> {
        let mut out = self.zero(parity, psi.len());
        self.outer.hopping.apply_one(&mut out, hop, self.outer.kappa, psi).map(|()| out)
    }

    fn diagonal(&self, parity: Parity, psi: &Vec<Field>) -> Result<Option<Vec<Field>>> {
        let Some(_) = self.outer.clover else { return Ok(None) };
        let mut out = self.zero(parity, psi.len());
        self.outer.diagonal(&mut out, psi).map(|()| Some(out))
    }

    fn put(to: &mut Panel, access: Access, window: Window, psi: &Vec<Field>) -> Result<()> {
        to.put_spinors(access, window, psi)
    }

    fn take(psi: &mut Vec<Field>, from: &Panel, window: Window) -> Result<()> {
        from.copy_to_spinors(window, psi)
    }
}
