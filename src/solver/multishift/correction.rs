//! Plain CG on A†A + σ, for the shifts whose true residuals miss the tolerance.

use super::Budget;
use crate::lattice::Field;
use crate::runtime::Result;
use crate::runtime::fused::{Fused, convert};
use crate::solver::{Linear, SolveError, Workspace};

/// A†A, with the fields that applying it takes.
pub struct Normal<'a> {
    operator: &'a dyn Linear,
    /// A x, and A†A x.
    half: Vec<Field>,
    pub product: Vec<Field>,
    work: Workspace,
}

/// What [`Normal::descend`] starts from in one column.
#[derive(Clone, Copy)]
struct Start {
    shift: f64,
    /// |r|².
    rr: f64,
}

/// What it finds there.
#[derive(Clone, Copy)]
struct Descent {
    alpha: f64,
    /// The new |r|².
    rr: f64,
}

impl<'a> Normal<'a> {
    /// The fields of a column: the two products, and the operator's own.
    pub const FIELDS: usize = 3;

    /// For up to as many columns as `like` has.
    pub fn new(operator: &'a dyn Linear, like: &[Field]) -> Self {
        let half = like.iter().map(|x| operator.zero_image(x)).collect();
        let product = like.iter().map(Field::zeros_like).collect();
        Self { operator, half, product, work: Workspace::default() }
    }

    /// Leaves A†A x in the first columns of `product`.
    pub fn apply(&mut self, x: &[Field]) -> Result<()> {
        let half = &mut self.half[..x.len()];
        self.operator.apply(half, x, false, &mut self.work)?;
        self.operator.apply(&mut self.product[..x.len()], half, true, &mut self.work)
    }

    /// The first half of an iteration of CG on each column: r ← r − α (A†A + σ) p.
    fn descend(&mut self, r: &mut [Field], p: &[Field], starts: &[Start]) -> Result<Vec<Descent>> {
        let columns = r.len();
        self.apply(p)?;
        let squares = |fields: &[Field]| -> Result<Vec<f64>> {
            let mut pass = Fused::new(columns);
            let x = pass.read(fields);
            let square = pass.norm2(x);
            let sums = pass.run()?;
            Ok((0..columns).map(|c| sums.norm2(square, c)).collect())
        };
        let (w_w, p_p) = (squares(&self.half[..columns])?, squares(p)?);
        let alpha = |c: usize| starts[c].rr / (w_w[c] + starts[c].shift * p_p[c]);

        let mut pass = Fused::new(columns);
        let sum = pass.read(&self.product[..columns]);
        let direction = pass.read(p);
        let r = pass.update(r);
        pass.real_axpy(sum, |c| starts[c].shift, direction, sum);
        pass.real_axpy(r, |c| -alpha(c), sum, r);
        let r_r = pass.norm2(r);
        let sums = pass.run()?;
        Ok((0..columns).map(|c| Descent { alpha: alpha(c), rr: sums.norm2(r_r, c) }).collect())
    }
}

/// A solution that is being corrected.
pub struct Inexact<'x> {
    pub shift: f64,
    /// |r|², and what it is to reach.
    pub rr: f64,
    pub target: f64,
    pub x: &'x mut Field,
}

/// The fields of a column of [`add_corrections`], beside those of [`Normal`]: its residual, its
/// direction and its correction.
pub const CORRECTION_FIELDS: usize = 3;

/// Adds to each solution what CG makes of its residual in `r`.
pub fn add_corrections(
    operator: &dyn Linear,
    mut columns: Vec<Inexact>,
    mut r: Vec<Field>,
    budget: &mut Budget,
) -> Result<(), SolveError> {
    let [mut gains, mut p] = [(); 2].map(|()| r.iter().map(Field::zeros_like).collect::<Vec<_>>());
    let mut normal = Normal::new(operator, &r);
    convert(&mut p, &r)?;
    while !columns.is_empty() {
        let goes_on = budget.take(f64::NAN)?;
        if goes_on {
            let starts: Vec<_> =
                columns.iter().map(|&Inexact { shift, rr, .. }| Start { shift, rr }).collect();
            let descents = normal.descend(&mut r, &p, &starts)?;
            let mut pass = Fused::new(columns.len());
            let r = pass.read(&r);
            let [x, p] = [&mut gains, &mut p].map(|fields| pass.update(fields));
            pass.real_axpy(x, |c| descents[c].alpha, p, x); // x ← x + αp
            pass.real_axpy(p, |c| descents[c].rr / starts[c].rr, p, r); // p ← r + βp
            pass.run()?;
            columns.iter_mut().zip(descents).for_each(|(column, descent)| column.rr = descent.rr);
        }
        for c in (0..columns.len()).rev() {
            if goes_on && columns[c].rr > columns[c].target {
                continue;
            }
            p.remove(c);
            r.remove(c);
            columns.remove(c).x.add_multiple(1.0, &gains.remove(c))?;
        }
    }
    Ok(())
}
