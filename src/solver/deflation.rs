//! Deflation for CG: the lowest modes of M†M, or of a positive M, are solved for exactly, and the iteration has the rest.
//!
//! Rounding brings these modes back. So CG pauses whenever its residual has fallen by
//! [`Deflation::REDUCTION`], and they are taken out again. That is also why they need not be very accurate.

use std::cell::RefCell;

use super::eigen::{Hermitian, Sizes, lowest};
use super::{Fermion, Linear, OperatorSizes, Progress, SolveError, Workspace};
use crate::lattice::{Block, Domain, Field, Parity};
use crate::math::dense::Dense;
use crate::math::random::Key;
use crate::runtime::{Precision, Result};

/// The residual of a mode, over the highest eigenvalue.
const ACCURACY: f64 = 1e-5;

/// The lowest eigenpairs of the operator that CG works on.
pub struct Deflation {
    values: Vec<f64>,
    /// In single precision.
    vectors: Block,
}

impl Deflation {
    /// The fall of the residual after which the modes are taken out again.
    pub(super) const REDUCTION: f64 = 1e-4;

    /// Finds `count` modes, at most as many as a field of one parity has complex numbers. Collective.
    pub fn new(
        fermion: &dyn Fermion,
        count: usize,
        progress: Progress,
    ) -> Result<Self, SolveError> {
        let [double, single] =
            [Precision::Double, Precision::Single].map(|p| fermion.preconditioned(p));
        let normal = Normal { fermion, double: double?, single: single?, work: RefCell::default() };
        let mut found = lowest(&normal, count, &|highest| ACCURACY * highest, progress)?;
        Ok(Self {
            values: found.values.remove(0),
            vectors: found.vectors.into_precision(Precision::Single)?,
        })
    }

    /// The bytes on each site of `count` modes, and those at the peak of their search.
    pub fn bytes_per_site(count: usize, sizes: OperatorSizes, volume: usize) -> [usize; 2] {
        let search = Sizes::of(count, sizes.even_dimension(volume)).vectors();
        let peak =
            search * sizes.half_field(Precision::Double) + sizes.preconditioned(Precision::Single);
        [count * sizes.half_field(Precision::Single), peak]
    }

    /// The part of M⁻¹ r that lies in the modes, for up to twelve residuals r. Collective.
    pub(super) fn solve(&self, fermion: &dyn Fermion, residuals: Vec<Field>) -> Result<Vec<Field>> {
        let mut z = Block(vec![residuals]);
        if !fermion.is_positive() {
            let mut products = z.zeros(z.len(), Precision::Double);
            let m = fermion.preconditioned(Precision::Double)?;
            m.apply(&mut products.0[0], &z.0[0], true, &mut Workspace::default())?;
            z = products;
        }
        let overlaps = self.vectors.gram(&z, Domain::Lattice)?.remove(0);
        let factor = |i: usize, j: usize| {
            self.values.get(i).map_or(0.0.into(), |value| overlaps[(i, j)] / value)
        };
        let factors = Dense::from_fn(self.values.len() + z.len(), z.len(), factor);
        z.mix(Some(&self.vectors), &[factors], Domain::Lattice)?;
        Ok(z.0.remove(0))
    }
}

/// The operator that CG works on: M†M, or M itself if that is positive.
struct Normal<'a> {
    fermion: &'a dyn Fermion,
    double: Box<dyn Linear + 'a>,
    single: Box<dyn Linear + 'a>,
    work: RefCell<Workspace>,
}

impl Hermitian for Normal<'_> {
    fn dimension(&self) -> usize {
        self.fermion.sizes().even_dimension(self.fermion.lattice().geometry().volume())
    }

    fn noise(&self, key: Key, number: u32) -> Result<Block> {
        let sizes = self.fermion.sizes();
        let lattice = self.fermion.lattice();
        let mut field = sizes.field(lattice, Parity::Even, Precision::Double);
        field.fill_with_noise(key, number).map(|()| Block::of([[field]]))
    }

    fn apply(&self, out: &mut Block, x: &mut Block, between: &mut Block) -> Result<()> {
        let m = if x.precision() == Precision::Double { &self.double } else { &self.single };
        let work = &mut self.work.borrow_mut();
        if self.fermion.is_positive() {
            return m.apply(&mut out.0[0], &x.0[0], false, work);
        }
        m.apply(&mut between.0[0], &x.0[0], false, work)?;
        m.apply(&mut out.0[0], &between.0[0], true, work)
    }
}
