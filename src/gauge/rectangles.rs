//! The force of an action with rectangles, in half the products that the staples of each link take.
//!
//! A rectangle is a plaquette with one link replaced by the staple of the plaquette next to it. So one
//! kernel stores each plaquette's four staples, and a second finds what the plaquette and its four
//! rectangles do to its links. The links are in SU(3), or zero.
//!
//! ```text
//!            top
//!        ┌────▸────┐ far corner
//!   left ▴         ▴ right           lower = bottom · right
//!      x └────▸────┘                 upper = left · top
//!          bottom
//! ```

use std::array::from_fn;

use super::algebra::Algebra;
use super::links::Rows;
use super::su3::Matrix;
use super::{Gauge, GaugeCoefficients, Links, Tangent};
use crate::lattice::{Field, Site, Sites};
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real, Value};

const PLANES: [[usize; 2]; 6] = [[0, 1], [0, 2], [1, 2], [0, 3], [1, 3], [2, 3]];

/// The reals of a staple, which is stored as two rows.
const STAPLE: usize = Rows::Two.reals();

/// The reals of a plaquette's four staples, and of the force on its two far links.
const STAPLES: usize = 4 * STAPLE;
const FAR_FORCES: usize = 2 * Algebra::REALS;

/// The bytes that the force takes meanwhile, on each site and on a halo of depth 1.
pub const WORK_BYTES: usize = size_of::<f64>() * (STAPLES + PLANES.len() * FAR_FORCES);

/// The links of the plaquette at x, each along its axis.
struct Plaquette {
    bottom: Matrix,
    right: Matrix,
    top: Matrix,
    left: Matrix,
}

impl Plaquette {
    fn at(links: Links, x: Site, [mu, nu]: [Int; 2]) -> Self {
        Self {
            bottom: links.at(x, mu),
            right: links.at(x.forward(mu), nu),
            top: links.at(x.forward(nu), mu),
            left: links.at(x, nu),
        }
    }

    /// The lower and the upper path from x to the far corner.
    fn paths(&self) -> [Matrix; 2] {
        [product(self.bottom, self.right), product(self.left, self.top)]
    }
}

fn product(a: Matrix, b: Matrix) -> Matrix {
    Rows::Two.complete(a * b)
}

/// `factor` TA(UC†), where C has the plaquettes and the rectangles of the `action`. Collective.
pub(super) fn force(gauge: &Gauge, action: GaugeCoefficients, factor: f64) -> Result<Tangent> {
    let field = |reals| Field::new(gauge.lattice(), Sites::All { halo: 1 }, reals);
    let mut force = Tangent::zero(gauge.lattice());
    let mut staples = field(STAPLES);
    let mut far: [Field; 6] = from_fn(|_| field(FAR_FORCES));
    for (plane, far) in PLANES.into_iter().zip(&mut far) {
        store_staples(gauge, plane, &mut staples)?;
        add_plane(gauge, plane, &staples, action, factor, &mut force, far)?;
    }
    add_far_links(gauge, &far, &mut force)?;
    Ok(force)
}

fn axes(plane: [usize; 2]) -> [Int; 2] {
    plane.map(|mu| Int::parameter(mu as u32))
}

/// For the bottom, right, top and left link in turn, the other three as a path between its ends.
fn store_staples(gauge: &Gauge, plane: [usize; 2], staples: &mut Field) -> Result<()> {
    let mut kernel = gauge.lattice().kernel("plaquette_staples");
    let (links, to) = (gauge.read(&mut kernel), kernel.overwrite(staples));
    kernel.run_on_links(1, |x, _| {
        let plaquette = Plaquette::at(links, x, axes(plane));
        let [lower, upper] = plaquette.paths();
        let Plaquette { bottom, right, top, left } = plaquette;
        let factors = [
            (upper, right.dagger()),
            (bottom.dagger(), upper),
            (left.dagger(), lower),
            (lower, top.dagger()),
        ];
        for (side, (a, b)) in factors.into_iter().enumerate() {
            to.store_from(x, side * STAPLE, &(a * b).reals()[..STAPLE]);
        }
    })?;
    staples.exchange()
}

/// Adds to `force` that on each plaquette's bottom and left link. That on its top and right link goes
/// to `far`, from loops that start at the far corner.
fn add_plane(
    gauge: &Gauge,
    plane: [usize; 2],
    staples: &Field,
    action: GaugeCoefficients,
    factor: f64,
    force: &mut Tangent,
    far: &mut Field,
) -> Result<()> {
    // A plaquette weighs this many times a rectangle.
    let ratio = action.c0() / action.c1;
    let mut kernel = gauge.lattice().kernel("rectangle_force");
    let (links, staples) = (gauge.read(&mut kernel), kernel.read(staples));
    let near = kernel.update_each(force.0.get_disjoint_mut(plane).expect("a plane has two axes"));
    let to_far = kernel.overwrite(&mut *far);
    kernel.run_on_links(1, |x, _| {
        let [mu, nu] = axes(plane);
        let plaquette = Plaquette::at(links, x, [mu, nu]);
        let [lower, upper] = plaquette.paths();
        let Plaquette { bottom, right, top, left } = plaquette;
        let staple = |y: Site, side: usize| {
            let [a, b] = staples.load_from(y, side * STAPLE);
            Matrix::from_rows(a, b)
        };
        let factor = action.weight(gauge.time(), x, mu, nu) * Real::parameter(action.c1 * factor);
        // Each path with a detour around one link. Those that come back are reversed.
        let no_bottom = product(staple(x.backward(nu), 2), right);
        let no_right = product(bottom, staple(x.forward(mu), 3));
        let no_top = product(left, staple(x.forward(nu), 0)).dagger();
        let no_left = product(staple(x.backward(mu), 1), top).dagger();
        let with_plaquette = |path: Matrix| path.plus_multiple(Real::parameter(ratio), lower);
        let upper = upper.dagger();

        // The loops run against the left and the top link.
        let both = (with_plaquette(no_right) * upper).plus_product(lower, no_top);
        let of_links = [
            (both.plus_product(lower, no_left), factor),
            (both.plus_product(no_bottom, upper), -factor),
        ];
        for (place, (loops, factor)) in (0u32..).zip(of_links) {
            let sum: Algebra = near.at(place).load(x);
            near.at(place).store(x, sum.plus_multiple(factor, Algebra::part_of(loops, 1.0.into())));
        }
        let both = (upper * with_plaquette(no_bottom)).plus_product(no_left, lower);
        let of_links = [
            (both.plus_product(upper, no_right), -factor),
            (both.plus_product(no_top, lower), factor),
        ];
        to_far.store(x, of_links.map(|(loops, factor)| Algebra::part_of(loops, factor)));
    })?;
    far.exchange()
}

/// Adds the force on each link as the top or the right one of three plaquettes.
fn add_far_links(gauge: &Gauge, far: &[Field; 6], force: &mut Tangent) -> Result<()> {
    let mut kernel = gauge.lattice().kernel("far_rectangle_force");
    let (links, far) = (gauge.read(&mut kernel), kernel.read_each(far));
    let force = kernel.update_each(&mut force.0);
    kernel.run(|x| {
        for mu in 0..4 {
            let parts = (0u32..).zip(PLANES).filter_map(|(number, plane)| {
                let place = plane.iter().position(|&axis| axis == mu)?;
                let corner = x.backward(plane[1 - place] as u32);
                Some(far.at(number).load_from::<Algebra>(corner, place * Algebra::REALS))
            });
            let sum = parts.reduce(|a, b| a.plus_multiple(1.0.into(), b)).expect("three planes");
            let (link, force) = (links.at(x, mu as u32), force.at(mu as u32));
            let moved = Algebra::part_of(link * sum.matrix() * link.dagger(), 1.0.into());
            force.store(x, force.load::<Algebra>(x).plus_multiple(1.0.into(), moved));
        }
    })?;
    Ok(())
}
