//! The correlators of staggered quarks, whose coordinates count from the source. Everything here is collective.

use std::array::from_fn;

use super::projection::{Correlators, Densities, Projection, WIDTH, densities};
use crate::gauge::su3::{Matrix, inner};
use crate::lattice::{Parity, Site};
use crate::runtime::Result;
use crate::runtime::trace::{Complex, Int, Value, number, repeat};
use crate::solver::QuarkField;

/// For each set of `axes`, as bits, those of c(x) = (−1)ⁿ tr S₁ S₂†, where n is the sum of these coordinates. The
/// trace is over any number of columns.
pub fn mesons(
    [first, second]: [&[QuarkField]; 2],
    axes: &[u8],
    source: [usize; 4],
    projection: &mut Projection,
) -> Result<Vec<Correlators>> {
    let (lattice, columns) = (first[0].lattice(), first.len() as u32);
    let (mut field, mut correlators) = (densities(lattice), Vec::new());
    for axes in axes.chunks(WIDTH) {
        for parity in Parity::BOTH {
            let mut kernel = lattice.kernel("staggered_mesons");
            let [first, second] =
                [first, second].map(|all| kernel.read_each(all.iter().map(|c| c.on(parity))));
            let to = kernel.update(&mut field);
            kernel.run_on(parity, |x| {
                let trace = repeat(columns, Complex::zero(), |n, sum| {
                    let (a, b) = (first.at(n).load(x), second.at(n).load(x));
                    // The rounding errors of Im a†a cancel in this difference, so equal quarks give a real number.
                    let (z, mirrored) = (inner(b, a), inner(a, b));
                    Complex::new(sum.re + z.re, (z.im - mirrored.im).mul_add(0.5, sum.im))
                });
                let densities: Densities = from_fn(|n| {
                    let bits =
                        odd_steps(x, source) & number(axes.get(n).map_or(0, |&axes| axes.into()));
                    let pairs = bits ^ bits >> 2;
                    ((pairs ^ pairs >> 1) & 1).equals(0).select(trace, -trace)
                });
                to.store(x, densities);
            })?;
        }
        correlators.extend(projection.of(&field)?.into_iter().take(axes.len()));
    }
    Ok(correlators)
}

/// Those of det S on the sites whose x, y and z are even.
pub fn nucleon(
    quark: &[QuarkField],
    source: [usize; 4],
    projection: &mut Projection,
) -> Result<Correlators> {
    let mut field = densities(quark[0].lattice());
    for parity in Parity::BOTH {
        let mut kernel = quark[0].lattice().kernel("staggered_nucleon");
        let columns = kernel.read_each(quark.iter().map(|c| c.on(parity)));
        let to = kernel.update(&mut field);
        kernel.run_on(parity, |x| {
            let determinant = Matrix(from_fn(|n| columns.at(n as u32).load(x))).determinant();
            let density = (odd_steps(x, source) & 7).equals(0).select(determinant, Complex::zero());
            to.store_from(x, 0, &density.reals());
        })?;
    }
    let [correlators, ..] = projection.of(&field)?;
    Ok(correlators)
}

/// A bit for each axis along which x is an odd number of steps from the source.
fn odd_steps(x: Site, source: [usize; 4]) -> Int {
    let bit = |mu: usize| ((x.coordinates()[mu] ^ number(source[mu])) & 1) << mu as u32;
    bit(0) | bit(1) | bit(2) | bit(3)
}
