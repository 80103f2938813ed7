//! The norms of a block's columns.

use super::{Block, Domain};
use crate::lattice::{Field, Site};
use crate::runtime::Result;
use crate::runtime::trace::{Real, Value, number, repeat};

/// The fields whose norms one launch takes.
const NORMS_AT_ONCE: usize = 6;

impl Block {
    /// The norm of each column on each domain, as `[domain][column]`. Collective.
    pub fn norms(&self, domain: Domain) -> Result<Vec<Vec<f64>>> {
        let mut squares = vec![vec![0.0; self.len()]; domain.count(self.lattice())];
        for part in &self.0 {
            for (n, fields) in part.chunks(NORMS_AT_ONCE).enumerate() {
                add_squares(&mut squares, n * NORMS_AT_ONCE, fields, domain)?;
            }
        }
        squares.iter_mut().flatten().for_each(|square| *square = square.sqrt());
        Ok(squares)
    }
}

/// Adds the squares of some fields on each domain to those of the columns from `first` on.
fn add_squares(
    squares: &mut [Vec<f64>],
    first: usize,
    fields: &[Field],
    domain: Domain,
) -> Result<()> {
    let mut kernel = fields[0].lattice().kernel("column_norms");
    let from = kernel.read_each(fields.iter().cycle().take(NORMS_AT_ONCE));
    let sums = kernel.reductions(squares.len() * NORMS_AT_ONCE);
    let body = |x: Site| {
        let slice = x.coordinates()[3] * number(usize::from(domain == Domain::Slice));
        repeat(NORMS_AT_ONCE as u32, (), |n, ()| {
            from.at(n).each_layer(|layer| {
                let reals = from.at(n).layer(layer).load_reals(x, 0..fields[0].components());
                let square = reals.into_iter().fold(Real::zero(), |sum, x| x.mul_add(x, sum));
                sums.add(slice * NORMS_AT_ONCE as u32 + n, square);
            });
        });
    };
    let totals = kernel.run_on_sites(fields[0].parity(), body)?;
    for (d, squares) in squares.iter_mut().enumerate() {
        (0..fields.len()).for_each(|n| squares[first + n] += totals.sum(d * NORMS_AT_ONCE + n));
    }
    Ok(())
}
