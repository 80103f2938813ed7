//! The Symanzik flow, whose force has the rectangles of the tree-level improved action, and the
//! Zeuthen flow (Ramos and Sint, 2016), which adds a twelfth of that force's second difference along
//! its own link.

use std::array::from_fn;

use super::algebra::Algebra;
use super::links::Rows;
use super::open::Time;
use super::{GaugeAction, GaugeCoefficients, Links};
use crate::lattice::{Field, FieldRefs, Site, Sites};
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real, Value};

/// Z = TA(CU†) of the Symanzik action, with a fresh halo. Collective.
pub(super) fn symanzik_force(links: &[Field; 4], time: Time) -> Result<[Field; 4]> {
    let lattice = links[0].lattice();
    let mut force = from_fn(|_| Field::new(lattice, Sites::All { halo: 1 }, Algebra::REALS));
    let mut kernel = lattice.kernel("symanzik_flow_force");
    let (links, to) = (Rows::Three.read(&mut kernel, links), kernel.overwrite_each(&mut force));
    kernel.run_on_links(4, |x, mu| {
        let staples =
            GaugeCoefficients::from(GaugeAction::Symanzik).shared_staples(time, links, x, mu);
        // The links within an open boundary have half the metric.
        let metric = mu.less(3).select(time.on_boundary(x, 2.0), 1.0.into());
        to.at(mu).store(x, Algebra::part_of(staples * links.at(x, mu).dagger(), metric));
    })?;
    force.iter_mut().try_for_each(Field::exchange)?;
    Ok(force)
}

/// The Zeuthen flow's force on U_μ(x), from that of the Symanzik flow. A time link that touches an
/// open boundary has no second difference, and keeps the latter.
pub(super) fn zeuthen_force(
    links: Links,
    force: FieldRefs,
    time: Time,
    x: Site,
    mu: Int,
) -> Algebra {
    let at = |x: Site| force.at(mu).load::<Algebra>(x);
    let (ahead, behind) = (x.forward(mu), x.backward(mu));
    let (link, before) = (links.at(x, mu), links.at(behind, mu));
    let neighbours =
        link * at(ahead).matrix() * link.dagger() + before.dagger() * at(behind).matrix() * before;
    let improved = Algebra::part_of(neighbours, Real::from(1.0 / 12.0))
        .plus_multiple(Real::from(1.0 - 2.0 / 12.0), at(x));
    [ahead, x, behind].into_iter().fold(improved, |z, y| time.unless_absent(y, mu, z, at(x)))
}
