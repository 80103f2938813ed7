//! Sums and extremes over the elements of `self`, x. A NaN among the terms gives NaN.

use super::Vector;
use super::elementwise::indicator;
use super::launch::{Launch, Reduce};
use crate::runtime::trace::Real;
use crate::runtime::{Result, Totals};

impl Vector {
    /// Σ xy.
    pub fn dot(&self, y: &Self) -> Result<f64> {
        Ok(self.space.over_ranks(self.products(&[y])?).sum(0))
    }

    /// [`Vector::dot`] of this rank's part.
    pub fn local_dot(&self, y: &Self) -> Result<f64> {
        Ok(self.products(&[y])?.sum(0))
    }

    /// max |x|, or 0 without elements.
    pub fn max_norm(&self) -> Result<f64> {
        Ok(largest(self.space.over_ranks(self.magnitudes(Reduce::Maxima(1))?)))
    }

    /// [`Vector::max_norm`] of this rank's part.
    pub fn local_max_norm(&self) -> Result<f64> {
        self.magnitudes(Reduce::Maxima(1)).map(largest)
    }

    /// Σ |x|.
    pub fn l1_norm(&self) -> Result<f64> {
        Ok(self.space.over_ranks(self.magnitudes(Reduce::Sums(1))?).sum(0))
    }

    /// [`Vector::l1_norm`] of this rank's part.
    pub fn local_l1_norm(&self) -> Result<f64> {
        Ok(self.magnitudes(Reduce::Sums(1))?.sum(0))
    }

    /// min x, or +∞ without elements.
    pub fn min(&self) -> Result<f64> {
        Ok(-self.space.over_ranks(self.negatives()?).maximum(0))
    }

    /// [`Vector::min`] of this rank's part.
    pub fn local_min(&self) -> Result<f64> {
        Ok(-self.negatives()?.maximum(0))
    }

    /// min x / y where y ≠ 0, or [`f64::MAX`] if that is nowhere.
    pub fn min_quotient(&self, y: &Self) -> Result<f64> {
        Ok(least_quotient(self.space.over_ranks(self.quotients(y)?)))
    }

    /// [`Vector::min_quotient`] of this rank's part.
    pub fn local_min_quotient(&self, y: &Self) -> Result<f64> {
        self.quotients(y).map(least_quotient)
    }

    /// √Σ (xw)².
    pub fn weighted_l2_norm(&self, w: &Self) -> Result<f64> {
        Ok(self.space.over_ranks(squares(&[[self, w]], None)?).sum(0).sqrt())
    }

    /// √(Σ (xw)² / n). A mask limits the sum to where it is positive; n is still the whole length.
    pub fn weighted_rms_norm(&self, w: &Self, mask: Option<&Self>) -> Result<f64> {
        Ok(self.root_mean(self.space.over_ranks(squares(&[[self, w]], mask)?).sum(0)))
    }

    /// Σ (xw)² of this rank's part, where the mask, if any, is positive.
    pub fn local_weighted_squares(&self, w: &Self, mask: Option<&Self>) -> Result<f64> {
        Ok(squares(&[[self, w]], mask)?.sum(0))
    }

    pub(super) fn root_mean(&self, sum: f64) -> f64 {
        (sum / self.space.length() as f64).sqrt()
    }

    /// Σ xy for each y.
    pub(super) fn products(&self, ys: &[&Self]) -> Result<Totals> {
        let inputs = [&[self], ys].concat();
        Launch::reduction("dot", &inputs, Reduce::Sums(ys.len()))
            .run(|_, x| x[1..].iter().map(|&y| x[0] * y).collect())
    }

    fn magnitudes(&self, reduce: Reduce) -> Result<Totals> {
        Launch::reduction("norm", &[self], reduce).run(|_, x| vec![x[0].abs()])
    }

    fn negatives(&self) -> Result<Totals> {
        Launch::reduction("min", &[self], Reduce::Maxima(1)).run(|_, x| vec![-x[0]])
    }

    /// The largest −x / y, and 1 if there is any.
    fn quotients(&self, y: &Self) -> Result<Totals> {
        Launch::reduction("min_quotient", &[self, y], Reduce::Maxima(2)).run(|_, x| {
            let skipped = x[1].equals(0.0);
            vec![skipped.select(f64::NEG_INFINITY.into(), -(x[0] / x[1])), indicator(!skipped)]
        })
    }
}

/// Σ (xw)² for each pair.
pub(super) fn squares(pairs: &[[&Vector; 2]], mask: Option<&Vector>) -> Result<Totals> {
    let inputs = [pairs.as_flattened(), mask.as_slice()].concat();
    Launch::reduction("weighted_squares", &inputs, Reduce::Sums(pairs.len())).run(|_, x| {
        let (pairs, mask) = x.as_chunks();
        let zero = Real::from(0.0);
        let square = |&[x, w]: &[Real; 2]| {
            let product = x * w;
            let square = product * product;
            mask.first().map_or(square, |&mask| zero.less(mask).select(square, zero))
        };
        pairs.iter().map(square).collect()
    })
}

fn largest(magnitudes: Totals) -> f64 {
    let maximum = magnitudes.maximum(0);
    if maximum == f64::NEG_INFINITY { 0.0 } else { maximum }
}

fn least_quotient(quotients: Totals) -> f64 {
    if quotients.maximum(1) > 0.0 { -quotients.maximum(0) } else { f64::MAX }
}
