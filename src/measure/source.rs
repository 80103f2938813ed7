//! Point sources.

use super::{COLUMNS, assert_inside};
use crate::dirac::{SPINOR_REALS, Spinor};
use crate::lattice::{Lattice, Parity};
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real};

/// The spinor that is 1 in the component `column` = 3·spin + colour at `position`, and else 0.
pub fn point_source(lattice: &Lattice, position: [usize; 4], column: usize) -> Result<Spinor> {
    assert_inside(position, lattice.geometry().size());
    assert!(column < COLUMNS, "a propagator has no column {column}");
    let mut source = Spinor::zero(lattice);
    let parity = Parity::BOTH[position.iter().sum::<usize>() % 2];
    let mut kernel = lattice.kernel("point_source");
    let to = kernel.overwrite(source.on_mut(parity));
    kernel.run_on(parity, |x| {
        let x_mu = x.coordinates();
        let matches = |mu: usize| x_mu[mu].equals(Int::parameter(position[mu] as u32));
        let here = matches(0) & matches(1) & matches(2) & matches(3);
        let chosen = Int::parameter(2 * column as u32);
        let real = |i: usize| Int::from(here & chosen.equals(i as u32)).to_real();
        to.store(x, std::array::from_fn::<Real, SPINOR_REALS, _>(real));
    })?;
    Ok(source)
}
