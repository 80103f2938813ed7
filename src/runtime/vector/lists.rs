//! Operations on lists of vectors.
//!
//! Fused, a kernel takes a group of the list, so that a shared vector is read once for the group
//! and one exchange serves all reductions. Unfused, each vector has its own kernel and exchange.
//! The arithmetic is the same.

use super::launch::Launch;
use super::reductions::squares;
use super::{Input, Vector, require};
use crate::runtime::{Result, Totals};

/// The vectors of a list that one kernel takes. More would spill its registers, and in the end
/// pass the 4 KiB of a kernel's arguments.
const GROUP: usize = 8;

/// Refuses lists of unequal lengths and vectors that do not fit together. Returns the size of a
/// kernel's group.
fn check<'a>(lengths: &[usize], vectors: impl IntoIterator<Item = &'a Vector>) -> Result<usize> {
    require(lengths.iter().all(|&length| length == lengths[0]), || {
        format!("the lists of one operation must be equally long, but hold {lengths:?} entries")
    })?;
    let mut vectors = vectors.into_iter();
    let Some(first) = vectors.next() else { return Ok(1) };
    first.space.check(vectors)?;
    Ok(if first.space.options().fused { GROUP } else { 1 })
}

fn column(lists: &[Vec<Vector>], j: usize) -> Vec<&Vector> {
    lists.iter().map(|list| &list[j]).collect()
}

/// z = Σ cⱼxⱼ, from the left.
fn combine(z: &Vector, c: &[f64], x: &[&Vector], group: usize) -> Result<()> {
    for (number, (c, x)) in c.chunks(group).zip(x.chunks(group)).enumerate() {
        let carried = usize::from(number > 0);
        let (c, x) = ([&[1.0][..carried], c].concat(), [&[z][..carried], x].concat());
        Launch::map("linear_combination", &c, &x, &[z])
            .run(|c, x| vec![(1..x.len()).fold(c[0] * x[0], |sum, j| sum + c[j] * x[j])])?;
    }
    Ok(())
}

/// zⱼ = cⱼx + yⱼ.
fn scale_add(z: &[&Vector], c: &[f64], x: &Vector, y: &[&Vector], group: usize) -> Result<()> {
    for ((z, c), y) in z.chunks(group).zip(c.chunks(group)).zip(y.chunks(group)) {
        Launch::map("scale_add", c, &[&[x], y].concat(), z)
            .run(|c, x| c.iter().zip(&x[1..]).map(|(&c, &y)| c * x[0] + y).collect())?;
    }
    Ok(())
}

/// One sum for each item, exchanged over the ranks of `x`, if any.
fn sums<T>(
    items: &[T],
    group: usize,
    x: Option<&Vector>,
    reduce: impl Fn(&[T]) -> Result<Totals>,
) -> Result<Vec<f64>> {
    let mut sums = Vec::new();
    for exchanged in items.chunks(if group > 1 { usize::MAX } else { 1 }) {
        let mut totals = Totals::new(0, false);
        for items in exchanged.chunks(group) {
            totals.sums.extend(reduce(items)?.sums);
        }
        if let Some(x) = x {
            totals = x.space.over_ranks(totals);
        }
        sums.extend((0..exchanged.len()).map(|slot| totals.sum(slot)));
    }
    Ok(sums)
}

impl Vector {
    /// z = Σ cⱼxⱼ, where x₀ is `first`, which alone may be z, and the others are `rest`.
    pub fn linear_combination<'a>(
        &mut self,
        c: &[f64],
        first: impl Into<Input<'a>>,
        rest: &[Self],
    ) -> Result<()> {
        let x: Vec<&Self> = [first.into().or(self)].into_iter().chain(rest).collect();
        let group = check(&[c.len(), x.len()], [&*self].into_iter().chain(x.clone()))?;
        combine(self, c, &x, group)
    }

    /// Σ xyⱼ for each j, where x is `self`.
    pub fn dots(&self, y: &[Self]) -> Result<Vec<f64>> {
        self.dots_over(y, Some(self))
    }

    /// [`Vector::dots`] of this rank's part.
    pub fn local_dots(&self, y: &[Self]) -> Result<Vec<f64>> {
        self.dots_over(y, None)
    }

    fn dots_over(&self, y: &[Self], ranks: Option<&Self>) -> Result<Vec<f64>> {
        let group = check(&[], [self].into_iter().chain(y))?;
        sums(&Vec::from_iter(y), group, ranks, |y| self.products(y))
    }

    /// [`Vector::weighted_rms_norm`] of each xⱼ with its wⱼ, under one mask.
    pub fn weighted_rms_norms(x: &[Self], w: &[Self], mask: Option<&Self>) -> Result<Vec<f64>> {
        let group = check(&[x.len(), w.len()], x.iter().chain(w).chain(mask))?;
        let pairs: Vec<[&Self; 2]> = x.iter().zip(w).map(Into::into).collect();
        let sums = sums(&pairs, group, x.first(), |pairs| squares(pairs, mask))?;
        Ok(x.iter().zip(sums).map(|(x, sum)| x.root_mean(sum)).collect())
    }

    /// zⱼ = c.
    pub fn fill_each(z: &mut [Self], c: f64) -> Result<()> {
        for z in z.chunks(check(&[], &*z)?) {
            Launch::map("fill", &[c], &[], &Vec::from_iter(z)).run(|c, _| vec![c[0]; z.len()])?;
        }
        Ok(())
    }

    /// zⱼ = cⱼxⱼ.
    pub fn scale_each<'a>(
        z: &mut [Self],
        c: &[f64],
        x: impl Into<Input<'a, [Self]>>,
    ) -> Result<()> {
        let x = x.into().or(z);
        let group = check(&[z.len(), c.len(), x.len()], z.iter().chain(x))?;
        for ((z, c), x) in z.chunks(group).zip(c.chunks(group)).zip(x.chunks(group)) {
            Launch::map("scale", c, &Vec::from_iter(x), &Vec::from_iter(z))
                .run(|c, x| c.iter().zip(x).map(|(&c, &x)| c * x).collect())?;
        }
        Ok(())
    }

    /// zⱼ = axⱼ + byⱼ.
    pub fn linear_sum_each<'a>(
        z: &mut [Self],
        a: f64,
        x: impl Into<Input<'a, [Self]>>,
        b: f64,
        y: impl Into<Input<'a, [Self]>>,
    ) -> Result<()> {
        let (x, y) = (x.into().or(z), y.into().or(z));
        let group = check(&[z.len(), x.len(), y.len()], z.iter().chain(x).chain(y))?;
        for ((z, x), y) in z.chunks(group).zip(x.chunks(group)).zip(y.chunks(group)) {
            let inputs = Vec::from_iter(x.iter().chain(y));
            let n = z.len();
            Launch::map("linear_sum", &[a, b], &inputs, &Vec::from_iter(z))
                .run(|c, x| (0..n).map(|j| c[0] * x[j] + c[1] * x[n + j]).collect())?;
        }
        Ok(())
    }

    /// zⱼ = cⱼx + yⱼ.
    pub fn scale_add_each<'a>(
        z: &mut [Self],
        c: &[f64],
        x: &Self,
        y: impl Into<Input<'a, [Self]>>,
    ) -> Result<()> {
        let y = y.into().or(z);
        let group = check(&[z.len(), c.len(), y.len()], z.iter().chain([x]).chain(y))?;
        scale_add(&Vec::from_iter(&*z), c, x, &Vec::from_iter(y), group)
    }

    /// zₖⱼ = cₖxⱼ + yₖⱼ.
    pub fn scale_add_lists<'a>(
        z: &mut [Vec<Self>],
        c: &[f64],
        x: &[Self],
        y: impl Into<Input<'a, [Vec<Self>]>>,
    ) -> Result<()> {
        let y = y.into().or(z);
        let lengths: Vec<usize> = z.iter().chain(y).map(Vec::len).chain([x.len()]).collect();
        check(&[z.len(), c.len(), y.len()], [])?;
        let group = check(&lengths, z.iter().chain(y).flatten().chain(x))?;
        (0..x.len()).try_for_each(|j| scale_add(&column(z, j), c, &x[j], &column(y, j), group))
    }

    /// zⱼ = Σ cₖxₖⱼ, where x₀ is `first`, which alone may be z, and the others are `rest`.
    pub fn linear_combination_each<'a>(
        z: &mut [Self],
        c: &[f64],
        first: impl Into<Input<'a, [Self]>>,
        rest: &[Vec<Self>],
    ) -> Result<()> {
        let first = first.into().or(z);
        let lengths: Vec<usize> = rest.iter().map(Vec::len).chain([first.len(), z.len()]).collect();
        check(&[c.len(), 1 + rest.len()], [])?;
        let group = check(&lengths, z.iter().chain(first).chain(rest.iter().flatten()))?;
        let x = |j: usize| [vec![&first[j]], column(rest, j)].concat();
        (0..z.len()).try_for_each(|j| combine(&z[j], c, &x(j), group))
    }
}
