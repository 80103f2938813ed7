//! Checks of the operations on single vectors. On constant data x = −2 and y = ½.

use super::checker::{Checker, compensated, smaller};
use crate::runtime::Input::{self, Itself, Other};
use crate::runtime::{Result, Vector};
use crate::selftest::larger;

type Operation<'a> = &'a dyn Fn(&mut Vector, Input, Input) -> Result<()>;

/// a, b, and ax + by on constant data.
pub const COEFFICIENTS: [[f64; 3]; 11] = [
    [1.0, 1.0, -1.5],
    [1.0, -1.0, -2.5],
    [-1.0, 1.0, 2.5],
    [-1.0, -1.0, 1.5],
    [1.0, 3.0, -0.5],
    [3.0, -1.0, -6.5],
    [0.7, 0.7, -1.05],
    [0.7, -0.7, -1.75],
    [0.3, -1.7, -1.45],
    [0.0, 2.0, 1.0],
    [2.0, 0.0, -4.0],
];

pub fn elementwise(c: &mut Checker) -> Result<()> {
    let (x, xs) = c.sample(-2.0)?;
    let (y, ys) = c.sample(0.5)?;
    let mut z = Vector::new(&c.space);
    let stale = vec![77.0; xs.len()];
    // Each runs into another vector, into x and into y.
    let mut check = |name, operation: Operation, plain: &dyn Fn(f64, f64) -> f64, closed| {
        let (x, y) = (Other(&x), Other(&y));
        [(&stale, x, y), (&xs, Itself, y), (&ys, x, Itself)].into_iter().try_for_each(
            |(old, x, y)| {
                z.host_overwrite()?.copy_from_slice(old);
                operation(&mut z, x, y)?;
                c.elements(name, &z, |i| plain(xs[i], ys[i]), closed)
            },
        )
    };
    check("fill", &|z, _, _| z.fill(1.25), &|_, _| 1.25, 1.25)?;
    check("add_constant", &|z, x, _| z.add_constant(x, 0.3), &|x, _| x + 0.3, -1.7)?;
    for [a, closed] in [[1.0, -2.0], [-1.0, 2.0], [0.3, -0.6]] {
        check("scale", &|z, x, _| z.scale(a, x), &|x, _| a * x, closed)?;
    }
    for [a, b, closed] in COEFFICIENTS {
        check("linear_sum", &|z, x, y| z.linear_sum(a, x, b, y), &|x, y| a * x + b * y, closed)?;
    }
    check("product", &|z, x, y| z.product(x, y), &|x, y| x * y, -1.0)?;
    check("quotient", &|z, x, y| z.quotient(x, y), &|x, y| x / y, -4.0)?;
    check("abs", &|z, x, _| z.abs(x), &|x, _| x.abs(), 2.0)?;
    check("inverse", &|z, x, _| z.inverse(x), &|x, _| 1.0 / x, -0.5)?;
    for [bound, closed] in [[0.5, 1.0], [2.0, 1.0], [2.5, 0.0]] {
        let plain = |x: f64, _| f64::from(x.abs() >= bound);
        check("mark_at_least", &|z, x, _| z.mark_at_least(bound, x), &plain, closed)?;
    }
    Ok(())
}

/// The operations that write a vector and return a verdict.
pub fn verdicts(c: &mut Checker) -> Result<()> {
    let (x, xs) = c.sample(-2.0)?;
    let (mut z, old) = c.sample(7.0)?;
    let everywhere = |c: &Checker, holds: bool| !c.gathered(&[holds.into()]).contains(&0.0);

    let inverse = |i: usize| if xs[i] == 0.0 { old[i] } else { 1.0 / xs[i] };
    let found = z.checked_inverse(&x)?;
    let no_zero = !xs.contains(&0.0);
    c.global("checked_inverse", found.into(), everywhere(c, no_zero).into(), 1.0);
    c.elements("checked_inverse", &z, inverse, -0.5)?;
    z.host_overwrite()?.copy_from_slice(&old);
    c.holds("local_checked_inverse", z.local_checked_inverse(&x)? == no_zero);
    c.elements("local_checked_inverse", &z, inverse, -0.5)?;

    for [label, closed] in [[2.0, 1.0], [1.0, 1.0], [0.0, 0.0], [-1.0, 0.0], [-2.25, 0.0]] {
        let (limits, kinds) = c.sample_as(label, |x| x.round().clamp(-2.0, 2.0))?;
        let holds = |i: usize| match kinds[i] {
            2.0 => xs[i] > 0.0,
            1.0 => xs[i] >= 0.0,
            -1.0 => xs[i] <= 0.0,
            -2.0 => xs[i] < 0.0,
            _ => true,
        };
        let found = z.mark_violations(&limits, &x)?;
        let all_hold = (0..xs.len()).all(holds);
        c.global("mark_violations", found.into(), everywhere(c, all_hold).into(), 1.0 - closed);
        c.elements("mark_violations", &z, |i| f64::from(!holds(i)), closed)?;
        z.host_overwrite()?.copy_from_slice(&xs);
        c.holds("local_mark_violations", z.local_mark_violations(&limits, Itself)? == all_hold);
        c.elements("local_mark_violations", &z, |i| f64::from(!holds(i)), closed)?;
    }
    Ok(())
}

pub fn reductions(c: &mut Checker) -> Result<()> {
    let (x, xs) = c.sample(-2.0)?;
    let (y, ys) = c.sample(0.5)?;
    let n = c.n();
    let pairs = || xs.iter().zip(&ys);

    let products = compensated(pairs().map(|(x, y)| x * y));
    c.compare("local_dot", x.local_dot(&y)?, products.iter().sum());
    c.global("dot", x.dot(&y)?, c.total(products), -n);

    let magnitudes = compensated(xs.iter().map(|x| x.abs()));
    c.compare("local_l1_norm", x.local_l1_norm()?, magnitudes.iter().sum());
    c.global("l1_norm", x.l1_norm()?, c.total(magnitudes), 2.0 * n);

    let largest = xs.iter().map(|x| x.abs()).fold(0.0, larger);
    c.compare("local_max_norm", x.local_max_norm()?, largest);
    c.global("max_norm", x.max_norm()?, c.gathered(&[largest]).into_iter().fold(0.0, larger), 2.0);

    let least = xs.iter().copied().fold(f64::INFINITY, smaller);
    c.compare("local_min", x.local_min()?, least);
    c.global("min", x.min()?, c.gathered(&[least]).into_iter().fold(least, smaller), -2.0);

    let least = pairs().filter(|(_, y)| **y != 0.0).map(|(x, y)| x / y).reduce(smaller);
    c.compare("local_min_quotient", x.local_min_quotient(&y)?, least.unwrap_or(f64::MAX));
    let least = c.gathered(least.as_slice()).into_iter().reduce(smaller);
    c.global("min_quotient", x.min_quotient(&y)?, least.unwrap_or(f64::MAX), -4.0);

    let square = |i: usize| (xs[i] * ys[i]).powi(2);
    let squares = compensated((0..xs.len()).map(square));
    c.compare("local_weighted_squares", x.local_weighted_squares(&y, None)?, squares.iter().sum());
    let total = c.total(squares);
    c.global("weighted_l2_norm", x.weighted_l2_norm(&y)?, total.sqrt(), n.sqrt());
    c.global("weighted_rms_norm", x.weighted_rms_norm(&y, None)?, (total / n).sqrt(), 1.0);

    for [label, closed] in [[1.0, 1.0], [0.0, 0.0], [-1.0, 0.0]] {
        let (mask, marks) = c.sample(label)?;
        let squares = compensated((0..xs.len()).filter(|&i| marks[i] > 0.0).map(square));
        let local = x.local_weighted_squares(&y, Some(&mask))?;
        c.compare("local_weighted_squares", local, squares.iter().sum());
        let found = x.weighted_rms_norm(&y, Some(&mask))?;
        c.global("weighted_rms_norm", found, (c.total(squares) / n).sqrt(), closed);
    }
    Ok(())
}
