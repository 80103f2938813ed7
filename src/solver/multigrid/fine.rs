//! The finest level: a quark action's own operator.

use std::ops::Range;

use super::level::{Arrangement, Level};
use super::panel::{Panel, Window};
use crate::lattice::{Field, Lattice, Parity, Sites};
use crate::math::random::Key;
use crate::runtime::{Access, Precision, Result};
use crate::solver::{Fermion, Linear, SolveError, Workspace};

/// An operator A (1 − T) that a multigrid can coarsen. As a [`Linear`], it is M = 1 − T T.
///
/// The first half of a site's reals has one chirality and the second half the other, and each is
/// a multiple of four. The hops A T are γ₅-Hermitian, and reach only nearest neighbours.
///
/// Every method that takes fields is collective, and takes up to twelve columns of one parity.
/// They are in the smoother's precision, but at least in single; only `hop` also gets 16 bits.
pub trait FineLevel: Linear + Send + Sync {
    /// out = `factor` · T ψ, plus a multiple of the columns that are `added`.
    fn hop(
        &self,
        out: &mut [Field],
        factor: f64,
        psi: &[Field],
        added: Option<(f64, &[Field])>,
    ) -> Result<()>;

    /// Sets `out` to the part of A T ψ that comes from one neighbour: forward along μ for `hop` 2μ,
    /// and backward for 2μ + 1.
    fn one_hop(&self, out: &mut [Field], hop: usize, psi: &[Field]) -> Result<()>;

    /// Whether A is anything but 1.
    fn has_diagonal(&self) -> bool;

    /// out = A ψ. It is called only if there is such an A.
    fn diagonal(&self, out: &mut [Field], psi: &[Field]) -> Result<()>;
}

pub struct Fine {
    pub operator: Box<dyn FineLevel>,
    lattice: Lattice,
    reals: usize,
    smoother: Precision,
}

impl Fine {
    /// Collective.
    pub fn new(fermion: &dyn Fermion, smoother: Precision) -> Result<Self, SolveError> {
        let operator =
            fermion.coarsenable().ok_or(SolveError::NoMultigrid)?.fine_level(smoother)?;
        let reals = fermion.sizes().field_reals;
        assert!(reals.is_multiple_of(8), "each chirality has whole pairs of complex numbers");
        Ok(Self { operator, lattice: fermion.lattice().clone(), reals, smoother })
    }

    /// The precision of the outer iteration, which is never 16 bits: the solution is mostly low
    /// modes, whose rounding errors would swamp its product with M.
    pub fn outer_precision(&self) -> Precision {
        self.smoother.at_least_single()
    }

    fn fields(&self, parity: Parity, precision: Precision, columns: usize) -> Vec<Field> {
        let field =
            || Field::in_precision(&self.lattice, Sites::Only(parity), self.reals, precision);
        (0..columns).map(|_| field()).collect()
    }
}

impl Level for Fine {
    type Columns = Vec<Field>;
    type Scratch = Workspace;

    fn lattice(&self) -> &Lattice {
        &self.lattice
    }

    fn arrangement(&self) -> Arrangement {
        Arrangement { block: [1; 4], rows: self.reals / 4, colours: 2 }
    }

    fn positions(&self, parity: Parity) -> impl Iterator<Item = [usize; 4]> {
        let map = self.lattice.map();
        let indices = (parity as usize * map.parity_stride()..).take(self.lattice.half_volume());
        indices.map(|index| map.position(index).expect("a parity has no gaps").map(|x| x as usize))
    }

    fn zero(&self, parity: Parity, columns: usize) -> Vec<Field> {
        self.fields(parity, self.outer_precision(), columns)
    }

    fn smooths_in_lower_precision(&self) -> bool {
        self.smoother != self.outer_precision()
    }

    fn zero_to_smooth(&self, columns: usize) -> Vec<Field> {
        self.fields(Parity::Even, self.smoother, columns)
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
        out: &mut Vec<Field>,
        _: Parity,
        factor: f64,
        psi: &Vec<Field>,
        added: Option<(f64, &Vec<Field>)>,
    ) -> Result<()> {
        self.operator.hop(out, factor, psi, added.map(|(factor, y)| (factor, &y[..])))
    }

    fn two_hops(
        &self,
        out: &mut Vec<Field>,
        a: f64,
        psi: &Vec<Field>,
        added: Option<(f64, &Vec<Field>)>,
        scratch: &mut Workspace,
    ) -> Result<()> {
        let odd = scratch.fields(&psi[0], Sites::Only(Parity::Odd), psi.len());
        self.operator.hop(odd, 1.0, psi, None)?;
        self.operator.hop(out, a, odd, added.map(|(factor, y)| (factor, &y[..])))
    }

    fn one_hop(&self, parity: Parity, hop: usize, psi: &Vec<Field>) -> Result<Vec<Field>> {
        let mut out = self.zero(parity, psi.len());
        self.operator.one_hop(&mut out, hop, psi)?;
        Ok(out)
    }

    fn has_diagonal(&self) -> bool {
        self.operator.has_diagonal()
    }

    fn diagonal(&self, out: &mut Vec<Field>, _: Parity, psi: &Vec<Field>) -> Result<()> {
        self.operator.diagonal(out, psi)
    }

    fn put(to: &mut Panel, access: Access, window: Window, psi: &Vec<Field>) -> Result<()> {
        to.put_fields(access, window, psi)
    }

    fn take(psi: &mut Vec<Field>, from: &Panel, window: Window) -> Result<()> {
        from.copy_to_fields(window, psi)
    }
}
