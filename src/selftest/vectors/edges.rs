//! Checks on data that is made to catch one mistake each.

use std::mem::discriminant;

use super::checker::Checker;
use crate::runtime::{Input, Result, Vector, VectorSpace};
use crate::selftest::noise;

/// One element decides, however many the same thread meets before or after it.
pub fn verdicts(c: &mut Checker) -> Result<()> {
    let space = c.space.clone();
    let length = c.space.length();
    let positive = Vector::from_fn(&space, |_| 2.0)?;
    let mut z = Vector::new(&space);
    for odd_one in [0, length - 1] {
        let is_odd = |i: usize| space.local().start + i == odd_one;
        let x = Vector::from_fn(&space, |i| if i == odd_one { 0.0 } else { 4.0 })?;
        c.exactly("mark_violations", z.mark_violations(&positive, &x)?.into(), 0.0);
        c.plain_elements("mark_violations", &z, |i| is_odd(i).into())?;
        c.exactly("checked_inverse", z.checked_inverse(&x)?.into(), 0.0);
        c.plain_elements("checked_inverse", &z, |i| if is_odd(i) { 1.0 } else { 0.25 })?;
        c.exactly("min", x.min()?, 0.0);
    }
    c.exactly("min", positive.min()?, 2.0);
    c.exactly("min_quotient", positive.min_quotient(&positive.zeros_like())?, f64::MAX);
    z.fill(f64::INFINITY)?;
    c.exactly("min_quotient", z.min_quotient(&positive)?, f64::INFINITY);
    c.exactly("weighted_rms_norm", z.weighted_rms_norm(&z, Some(&z.zeros_like()))?, 0.0);
    Ok(())
}

/// Packing, and vectors made from others.
pub fn storage(c: &mut Checker) -> Result<()> {
    let space = c.space.clone();
    let first = c.space.local().start;
    let mut x = Vector::from_fn(&space, |i| i as f64)?;
    x.scale(3.0, Input::Itself)?;
    let mut bytes = vec![0; x.local_bytes()];
    let mut y = x.zeros_like();
    x.pack(&mut bytes)?;
    let expected = space.local().flat_map(|i| (3.0 * i as f64).to_ne_bytes());
    c.holds("pack", expected.eq(bytes.iter().copied()));
    c.plain_elements("zeros_like", &y, |_| 0.0)?;
    y.unpack(&bytes)?;
    x.scale(-1.0, &y)?;
    c.plain_elements("unpack", &x, |i| -3.0 * (first + i) as f64)?;

    let kind = |space: &VectorSpace| {
        let options = space.options();
        (space.local(), options.policy, options.threads_per_block, discriminant(&options.memory))
    };
    c.holds("zeros_like", kind(y.space()) == kind(&space));
    c.exactly("length", c.total([y.space().local().len() as f64, 0.0]), c.n());
    Ok(())
}

/// Sums that must be right to the last bit.
pub fn exact_sums(c: &mut Checker) -> Result<()> {
    let space = c.space.clone();
    let length = c.space.length();
    let mut ones = Vector::new(&space);
    let n = length as u128;
    ones.fill(1.0)?;
    let ramp = Vector::from_fn(&space, |i| -((i + 1) as f64))?;
    c.exactly("l1_norm", ramp.l1_norm()?, (n * (n + 1) / 2) as f64);
    c.exactly("max_norm", ramp.max_norm()?, c.n());
    drop(ramp);

    // After the first element, each has its negative as far from the other end. Their sizes run
    // from 1 to 2¹⁰⁰, which is 10³⁰.
    let cancelling = Vector::from_fn(&space, |i| {
        let pair = i.min(length - i);
        let power = f64::from_bits((1023 + 100 - (pair.max(1) as u64 - 1) * 37 % 101) << 52);
        let size = power * (1.0 + noise::uniform(noise::bits(0, pair as u64)));
        if i == 0 { 0.1 } else { size * f64::from((2 * i).cmp(&length) as i8) }
    })?;
    c.exactly("dot", cancelling.dot(&ones)?, 0.1);
    Ok(())
}
