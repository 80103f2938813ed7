//! Operations that set each element of `self`, z, from the same element of their inputs.

use super::launch::{Launch, Reduce};
use super::{Input, Vector};
use crate::runtime::trace::{Flag, Real};
use crate::runtime::{Result, Totals};

/// 1 or 0.
pub(super) fn indicator(flag: Flag) -> Real {
    flag.select(1.0.into(), 0.0.into())
}

/// Whether no element has raised its indicator.
fn none_raised(totals: Totals) -> bool {
    totals.maximum(0) < 1.0
}

impl Vector {
    /// z = c.
    pub fn fill(&mut self, c: f64) -> Result<()> {
        self.assign("fill", [c], [], |[c], []| c)
    }

    /// z = x + b.
    pub fn add_constant<'a>(&mut self, x: impl Into<Input<'a>>, b: f64) -> Result<()> {
        self.assign("add_constant", [b], [x.into()], |[b], [x]| x + b)
    }

    /// z = cx.
    pub fn scale<'a>(&mut self, c: f64, x: impl Into<Input<'a>>) -> Result<()> {
        self.assign("scale", [c], [x.into()], |[c], [x]| c * x)
    }

    /// z = ax + by. A coefficient of zero does not hide a NaN or an infinity.
    pub fn linear_sum<'a>(
        &mut self,
        a: f64,
        x: impl Into<Input<'a>>,
        b: f64,
        y: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.assign("linear_sum", [a, b], [x.into(), y.into()], |[a, b], [x, y]| a * x + b * y)
    }

    /// z = xy.
    pub fn product<'a>(&mut self, x: impl Into<Input<'a>>, y: impl Into<Input<'a>>) -> Result<()> {
        self.assign("product", [], [x.into(), y.into()], |[], [x, y]| x * y)
    }

    /// z = x / y, whether or not y is zero.
    pub fn quotient<'a>(&mut self, x: impl Into<Input<'a>>, y: impl Into<Input<'a>>) -> Result<()> {
        self.assign("quotient", [], [x.into(), y.into()], |[], [x, y]| x / y)
    }

    /// z = |x|.
    pub fn abs<'a>(&mut self, x: impl Into<Input<'a>>) -> Result<()> {
        self.assign("abs", [], [x.into()], |[], [x]| x.abs())
    }

    /// z = 1 / x, whether or not x is zero.
    pub fn inverse<'a>(&mut self, x: impl Into<Input<'a>>) -> Result<()> {
        self.assign("inverse", [], [x.into()], |[], [x]| 1.0 / x)
    }

    /// z = 1 where |x| ≥ c, else 0.
    pub fn mark_at_least<'a>(&mut self, c: f64, x: impl Into<Input<'a>>) -> Result<()> {
        self.assign("mark_at_least", [c], [x.into()], |[c], [x]| {
            indicator(c.less_or_equal(x.abs()))
        })
    }

    /// z = 1 / x, except that z stays where x is zero. Returns whether no x is.
    pub fn checked_inverse<'a>(&mut self, x: impl Into<Input<'a>>) -> Result<bool> {
        self.zeros_met(x.into()).map(|totals| none_raised(self.space.over_ranks(totals)))
    }

    /// [`Vector::checked_inverse`], with the verdict of this rank.
    pub fn local_checked_inverse<'a>(&mut self, x: impl Into<Input<'a>>) -> Result<bool> {
        self.zeros_met(x.into()).map(none_raised)
    }

    /// z = 1 where x violates its constraint c, else 0. Returns whether none does.
    ///
    /// c = 2 asks for x > 0, 1 for x ≥ 0, 0 for nothing, −1 for x ≤ 0 and −2 for x < 0. A NaN
    /// violates all but 0.
    pub fn mark_violations<'a>(
        &mut self,
        c: impl Into<Input<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<bool> {
        self.violations(c.into(), x.into()).map(|totals| none_raised(self.space.over_ranks(totals)))
    }

    /// [`Vector::mark_violations`], with the verdict of this rank.
    pub fn local_mark_violations<'a>(
        &mut self,
        c: impl Into<Input<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<bool> {
        self.violations(c.into(), x.into()).map(none_raised)
    }

    fn zeros_met(&mut self, x: Input) -> Result<Totals> {
        self.assign_and_test("checked_inverse", [x, Input::Itself], |x, z| {
            let is_zero = x.equals(0.0);
            (is_zero.select(z, 1.0 / x), is_zero)
        })
    }

    fn violations(&mut self, c: Input, x: Input) -> Result<Totals> {
        self.assign_and_test("mark_violations", [c, x], |c, x| {
            let signed = c.less(0.0).select(-x, x);
            let zero = Real::from(0.0);
            let holds = c.abs().less(1.5).select(zero.less_or_equal(signed), zero.less(signed));
            let violated = !(c.abs().less(0.5) | holds);
            (indicator(violated), violated)
        })
    }

    /// The maximum is 1 if `formula` sets its flag for any element.
    fn assign_and_test(
        &mut self,
        name: &'static str,
        inputs: [Input; 2],
        formula: impl Fn(Real, Real) -> (Real, Flag),
    ) -> Result<Totals> {
        let (inputs, outputs) = (inputs.map(|input| input.or(self)), [&*self]);
        let map = Launch::map(name, &[], &inputs, &outputs);
        Launch { reduce: Reduce::Maxima(1), ..map }.run(|_, x| {
            let (z, flag) = formula(x[0], x[1]);
            vec![z, indicator(flag)]
        })
    }
}
