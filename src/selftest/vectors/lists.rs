//! Checks of the operations on lists. On constant data xⱼ = j + 1 and yⱼ = −4(j + 1).

use super::checker::{Checker, compensated};
use super::single::COEFFICIENTS;
use crate::runtime::Input::{Itself, Other};
use crate::runtime::{Result, Vector};

/// Vectors, and this rank's elements of each.
type List = (Vec<Vector>, Vec<Vec<f64>>);

/// The samples `unit`, 2 `unit`, and so on.
fn list(c: &Checker, count: usize, unit: f64) -> Result<List> {
    (0..count).map(|j| c.sample(unit * number(j))).collect()
}

fn number(j: usize) -> f64 {
    (j + 1) as f64
}

/// cⱼ = (j + 1) / 2, and Σ cⱼ(j + 1).
fn coefficients(count: usize) -> (Vec<f64>, f64) {
    let m = count as f64;
    ((0..count).map(|j| 0.5 * number(j)).collect(), m * (m + 1.0) * (2.0 * m + 1.0) / 12.0)
}

fn reset(z: &mut [Vector], to: &[Vec<f64>]) -> Result<()> {
    z.iter_mut()
        .zip(to)
        .try_for_each(|(z, to)| z.host_overwrite().map(|mut z| z.copy_from_slice(to)))
}

fn each(
    c: &mut Checker,
    name: &'static str,
    z: &[Vector],
    plain: impl Fn(usize, usize) -> f64,
    closed: impl Fn(f64) -> f64,
) -> Result<()> {
    (0..z.len()).try_for_each(|j| c.elements(name, &z[j], |i| plain(j, i), closed(number(j))))
}

/// With one vector, two, and more than one kernel takes.
pub fn all(c: &mut Checker) -> Result<()> {
    for count in [1, 2, 10] {
        let (x, y) = (list(c, count, 1.0)?, list(c, count, -4.0)?);
        elementwise(c, &x, &y)?;
        reductions(c, &x, &y)?;
    }
    [(1, 1), (1, 3), (2, 2), (10, 1), (10, 2)].into_iter().try_for_each(|(k, j)| nested(c, k, j))
}

fn elementwise(c: &mut Checker, (x, xs): &List, (y, ys): &List) -> Result<()> {
    let mut z = c.space.vectors(x.len());
    let (factors, weighted) = coefficients(x.len());
    let (shared, shareds) = c.sample(-2.0)?;
    let (other_x, other_y) = (Other(&x[..]), Other(&y[..]));

    Vector::fill_each(&mut z, 1.25)?;
    each(c, "fill_each", &z, |_, _| 1.25, |_| 1.25)?;
    for (old, x) in [(ys, other_x), (xs, Itself)] {
        reset(&mut z, old)?;
        Vector::scale_each(&mut z, &factors, x)?;
        each(c, "scale_each", &z, |j, i| factors[j] * xs[j][i], |j| 0.5 * j * j)?;
    }
    for (old, y) in [(xs, other_y), (ys, Itself)] {
        reset(&mut z, old)?;
        Vector::scale_add_each(&mut z, &factors, &shared, y)?;
        each(c, "scale_add_each", &z, |j, i| factors[j] * shareds[i] + ys[j][i], |j| -5.0 * j)?;
    }
    let aliases = [(xs, other_x, other_y), (xs, Itself, other_y), (ys, other_x, Itself)];
    for ([a, b, _], (old, x, y)) in COEFFICIENTS.into_iter().zip(aliases.into_iter().cycle()) {
        reset(&mut z, old)?;
        Vector::linear_sum_each(&mut z, a, x, b, y)?;
        each(c, "linear_sum_each", &z, |j, i| a * xs[j][i] + b * ys[j][i], |j| (a - 4.0 * b) * j)?;
    }
    for (old, first) in [(ys, Other(&x[0])), (xs, Itself)] {
        reset(&mut z[..1], old)?;
        z[0].linear_combination(&factors, first, &x[1..])?;
        let plain = |i: usize| factors.iter().zip(xs).map(|(factor, x)| factor * x[i]).sum();
        c.elements("linear_combination", &z[0], plain, weighted)?;
    }
    Ok(())
}

fn reductions(c: &mut Checker, (x, xs): &List, (w, ws): &List) -> Result<()> {
    let (shared, shareds) = c.sample(-2.0)?;
    let (mask, marks) = c.sample(0.5)?;
    let n = c.n();
    let (dots, local_dots) = (shared.dots(x)?, shared.local_dots(x)?);
    c.holds("dots", dots.len() == x.len() && local_dots.len() == x.len());
    for (j, (dot, local_dot)) in dots.into_iter().zip(local_dots).enumerate() {
        let products = compensated(shareds.iter().zip(&xs[j]).map(|(x, y)| x * y));
        c.compare("local_dots", local_dot, products.iter().sum());
        c.global("dots", dot, c.total(products), -2.0 * n * number(j));
    }
    for mask in [None, Some(&mask)] {
        let norms = Vector::weighted_rms_norms(x, w, mask)?;
        c.holds("weighted_rms_norms", norms.len() == x.len());
        for (j, norm) in norms.into_iter().enumerate() {
            let chosen = (0..marks.len()).filter(|&i| mask.is_none() || marks[i] > 0.0);
            let total = c.total(compensated(chosen.map(|i| (xs[j][i] * ws[j][i]).powi(2))));
            c.global("weighted_rms_norms", norm, (total / n).sqrt(), 4.0 * number(j).powi(2));
        }
    }
    Ok(())
}

/// Operations on `lists` lists of `count` vectors. On constant data yₖⱼ = −4(k + 1)(j + 1).
fn nested(c: &mut Checker, lists: usize, count: usize) -> Result<()> {
    let (x, xs) = list(c, count, 1.0)?;
    let (factors, weighted) = coefficients(lists);
    let (y, ys): (Vec<_>, Vec<_>) =
        (0..lists).map(|k| list(c, count, -4.0 * number(k))).collect::<Result<_>>()?;
    let mut z: Vec<Vec<Vector>> = (0..lists).map(|_| c.space.vectors(count)).collect();

    for y in [Other(&y[..]), Itself] {
        Vector::scale_add_lists(&mut z, &factors, &x, y)?;
        for (k, z) in z.iter_mut().enumerate() {
            let plain = |j: usize, i: usize| factors[k] * xs[j][i] + ys[k][j][i];
            each(c, "scale_add_lists", z, plain, |j| -3.5 * number(k) * j)?;
            reset(z, &ys[k])?;
        }
    }
    for (old, first) in [(&xs, Other(&y[0][..])), (&ys[0], Itself)] {
        reset(&mut z[0], old)?;
        Vector::linear_combination_each(&mut z[0], &factors, first, &y[1..])?;
        let plain = |j: usize, i: usize| (0..lists).map(|k| factors[k] * ys[k][j][i]).sum();
        each(c, "linear_combination_each", &z[0], plain, |j| -4.0 * weighted * j)?;
    }
    Ok(())
}
