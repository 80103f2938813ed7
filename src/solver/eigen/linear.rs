//! The eigensolver for a [`Linear`] of the caller's own.

use std::cell::RefCell;
use std::ops::ControlFlow;

use super::{Hermitian, MAX_EIGENPAIRS, Spectrum, lowest};
use crate::lattice::{Block, Field};
use crate::math::random::Key;
use crate::runtime::{Precision, Result};
use crate::solver::{Linear, SolveError, Workspace};

/// Eigenvalues, and for each its normalised vector v and the norm of A v − λ v.
pub struct Eigenpairs<V> {
    /// λ.
    pub values: Vec<f64>,
    /// Computed anew from the vectors.
    pub residuals: Vec<f64>,
    /// Orthogonal to each other.
    pub vectors: Vec<V>,
}

/// The `count` lowest eigenpairs of A = A†, in rising order and with residuals of at most `tolerance`.
/// Collective.
///
/// Its vectors are of the kind of `like`, in double precision. If that has a halo, the fields that A is
/// applied to have theirs exchanged.
pub fn eigenpairs(
    a: &dyn Linear,
    like: &Field,
    count: usize,
    tolerance: f64,
) -> Result<Eigenpairs<Field>, SolveError> {
    let operator = OnFields { a, like, work: RefCell::default() };
    let most = operator.dimension().min(MAX_EIGENPAIRS);
    if !like.components().is_multiple_of(2) {
        return Err(SolveError::NotComplex);
    } else if !(1..=most).contains(&count) {
        return Err(SolveError::EigenpairCount { count, most });
    }
    let go_on = &mut |_, _| ControlFlow::Continue(());
    let Spectrum { mut values, mut residuals, mut vectors } =
        lowest(&operator, count, &|_| tolerance, go_on)?;
    Ok(Eigenpairs {
        values: values.remove(0),
        residuals: residuals.remove(0),
        vectors: vectors.0.remove(0),
    })
}

/// A [`Linear`] on fields of the kind of `like`.
struct OnFields<'a> {
    a: &'a dyn Linear,
    like: &'a Field,
    work: RefCell<Workspace>,
}

impl Hermitian for OnFields<'_> {
    fn dimension(&self) -> usize {
        self.like.dimension()
    }

    fn noise(&self, key: Key, number: u32) -> Result<Block> {
        let mut field = self.like.zeros_in(Precision::Double);
        field.fill_with_noise(key, number).map(|()| Block::of([[field]]))
    }

    fn has_single_precision(&self) -> bool {
        false
    }

    fn apply(&self, out: &mut Block, x: &mut Block, _: &mut Block) -> Result<()> {
        x.0[0].iter_mut().try_for_each(Field::exchange)?;
        self.a.apply(&mut out.0[0], &x.0[0], false, &mut self.work.borrow_mut())
    }
}
