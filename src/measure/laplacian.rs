//! The covariant Laplacian of space, Σ_k (2 − T_k − T_k†), on the colour vectors of all time slices.

use std::array::from_fn;

use super::wave::colour_field;
use crate::gauge::Gauge;
use crate::gauge::su3::{ColourVector, Matrix};
use crate::lattice::{Block, Domain, Field};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Value, repeat};
use crate::solver::eigen::Hermitian;

/// The columns that share a pass over the links.
const TOGETHER: usize = 6;

pub struct Laplacian<'a>(pub &'a Gauge);

impl Hermitian for Laplacian<'_> {
    fn domain(&self) -> Domain {
        Domain::Slice
    }

    fn dimension(&self) -> usize {
        3 * self.0.lattice().geometry().size()[..3].iter().product::<usize>()
    }

    fn noise(&self, key: Key, number: u32) -> Result<Block> {
        let mut field = colour_field(self.0.lattice(), 1);
        field.fill_with_noise(key, number).map(|()| Block::of([[field]]))
    }

    fn apply(&self, out: &mut Block, x: &mut Block, _: &mut Block) -> Result<()> {
        x.0[0].iter_mut().try_for_each(Field::exchange)?;
        for (out, x) in out.0[0].chunks_mut(TOGETHER).zip(x.0[0].chunks(TOGETHER)) {
            let count = x.len();
            let mut kernel = self.0.lattice().kernel("laplacian");
            let (links, from, to) =
                (self.0.read(&mut kernel), kernel.read_each(x), kernel.overwrite_each(out));
            kernel.fixed([]).run(|x| {
                let at = |n: usize, y| {
                    if n < count { from.at(n as u32).load(y) } else { ColourVector::zero() }
                };
                let own: [ColourVector; TOGETHER] = from_fn(|n| at(n, x).map(|z| z * 6.0));
                let products = repeat(3, own, |k, sums| {
                    let (ahead, behind) = (x.forward(k), x.backward(k));
                    let less = |sums: [ColourVector; TOGETHER], Matrix(u): Matrix, y| {
                        from_fn(|n| {
                            let v = at(n, y);
                            if n < count {
                                from_fn(|i| sums[n][i].plus_dot((0..3).map(|j| (-u[i][j], v[j]))))
                            } else {
                                v
                            }
                        })
                    };
                    less(less(sums, links.at(x, k), ahead), links.at(behind, k).dagger(), behind)
                });
                (0..count).for_each(|n| to.at(n as u32).store(x, products[n]));
            })?;
        }
        Ok(())
    }
}
