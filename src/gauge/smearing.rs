//! Link smearing: stout (Morningstar and Peardon, 2004), APE (Albanese et al., 1987) and HYP
//! (Hasenfratz and Knechtli, 2001). `docs/gauge.md` has the formulas.
//!
//! Beside an open boundary the staple that would cross it is left out, and absent links stay zero.

use super::algebra::Algebra;
use super::links::Rows;
use super::smearing_table::{LinkSmearing, Scheme};
use super::staples::{Line, PLAQUETTES, other_direction};
use super::su3::Matrix;
use super::{Gauge, Links, Projection};
use crate::lattice::{Field, Site};
use crate::runtime::trace::{Int, Real, Value, repeat};
use crate::runtime::{Error, Result};

impl Gauge {
    /// A smeared copy, with the same boundaries. `poll` is called after each step, and may end the
    /// work. Collective.
    ///
    /// Besides the copy, a site needs 18 doubles for each smeared direction meanwhile, and HYP
    /// another 288, or 72 in three dimensions.
    pub(crate) fn smeared<E: From<Error>>(
        &self,
        smearing: &LinkSmearing,
        poll: &dyn Fn() -> Result<(), E>,
    ) -> Result<Self, E> {
        let directions = if smearing.spatial { 3 } else { 4 };
        let fields = |rows: Rows, count: u32| -> Vec<Field> {
            (0..count).map(|_| rows.field(self.lattice())).collect()
        };
        let mut gauge = self.duplicate()?;
        let mut next = fields(Rows::Three, directions);
        // Fields take no memory unless HYP uses them.
        let mut decorated = [(); 2].map(|()| fields(Rows::Two, directions * (directions - 1)));
        for _ in 0..smearing.steps {
            let step = Step { gauge: &gauge, directions };
            match smearing.scheme() {
                Scheme::Stout { rho } => step.stout(rho, &mut next),
                Scheme::Ape { alpha, projection } => step.ape(alpha, projection, &mut next),
                Scheme::Hyp { alphas, projection } => {
                    step.hyp(alphas, projection, &mut decorated, &mut next)
                }
            }?;
            gauge.links[..next.len()].swap_with_slice(&mut next);
            poll()?;
        }
        Ok(gauge)
    }
}

/// One step from these links, in the first three or four directions.
struct Step<'a> {
    gauge: &'a Gauge,
    directions: u32,
}

/// A direction ν, and the places of the fields A and B of the staples St_μν[A, B].
type Staples = (Int, [Int; 2]);

/// One round of U ← Proj[(1 − α) U + α × the mean of some staples].
struct Level<'a> {
    name: &'static str,
    alpha: f64,
    projection: Projection,
    /// The links of the staples, if they are not the gauge field's.
    decorated: Option<&'a [Field]>,
    /// The planes in the mean.
    planes: u32,
    /// For the link along μ, decorated by another direction if the level makes such links, the
    /// staples of a plane.
    staples: &'a dyn Fn([Int; 2], Int) -> Staples,
}

impl Step<'_> {
    fn stout(&self, rho: f64, to: &mut [Field]) -> Result<()> {
        let mut kernel = self.gauge.lattice().kernel("stout");
        let (links, next) = (self.gauge.read(&mut kernel), kernel.overwrite_each(&mut *to));
        kernel.run_on_links(self.directions, |x, mu| {
            let (generator, link) = stout_generator(links, x, mu, self.directions, rho);
            next.at(mu).store(x, generator.rotate(link));
        })?;
        to.iter_mut().try_for_each(Field::exchange)
    }

    fn ape(&self, alpha: f64, projection: Projection, to: &mut [Field]) -> Result<()> {
        let (planes, staples) =
            (self.directions - 1, &|[mu, _]: [Int; 2], i| thin(mu, i, self.directions));
        self.project(Level { name: "ape", alpha, projection, decorated: None, planes, staples }, to)
    }

    fn hyp(
        &self,
        [outer, middle, inner]: [f64; 3],
        projection: Projection,
        [first, second]: &mut [Vec<Field>; 2],
        to: &mut [Field],
    ) -> Result<()> {
        let level = |alpha, decorated, planes, staples| Level {
            name: "hyp",
            alpha,
            projection,
            decorated,
            planes,
            staples,
        };
        let single = |[mu, eta]: [Int; 2], _| (eta, [mu, eta]);
        self.project(level(inner, None, 1, &single), first)?;
        // The planes μρ of the cube without ν, with links that are decorated by its third direction.
        let in_cube = |mu: Int, nu: Int, rho: Int| {
            // The four directions add up to 6.
            let eta = Int::from(6) - mu - nu - rho;
            (rho, [self.place(mu, eta), self.place(rho, eta)])
        };
        if self.directions == 3 {
            let in_space = |[mu, _]: [Int; 2], i| in_cube(mu, 3.into(), other_direction(mu, i, 3));
            return self.project(level(middle, Some(&first[..]), 2, &in_space), to);
        }
        // μ ^ ν is 1, 2 or 3, and the two others lead from μ to the rest of the cube.
        let without = |[mu, nu]: [Int; 2], i: Int| in_cube(mu, nu, mu ^ (((mu ^ nu) + i) % 3 + 1));
        self.project(level(middle, Some(&first[..]), 2, &without), second)?;
        let all = |[mu, _]: [Int; 2], i| {
            let nu = other_direction(mu, i, 4);
            (nu, [self.place(mu, nu), self.place(nu, mu)])
        };
        self.project(level(outer, Some(&second[..]), 3, &all), to)
    }

    /// Fills `to`, which has a field for each direction or for each pair of them.
    fn project(&self, level: Level, to: &mut [Field]) -> Result<()> {
        let Level { name, alpha, projection, decorated, planes, staples } = level;
        let versions = to.len() as u32 / self.directions;
        let rows = if versions == 1 { Rows::Three } else { Rows::Two };
        let mut kernel = self.gauge.lattice().kernel(name);
        let (links, next) = (self.gauge.read(&mut kernel), kernel.overwrite_each(&mut *to));
        let sides = decorated.map_or(links, |fields| Rows::Two.read(&mut kernel, fields));
        kernel.run_on_links(self.directions, |x, mu| {
            repeat(versions, (), |version, ()| {
                // The other directions in their order, the inverse of `place`.
                let nu = version + !version.less(mu);
                let sum = sum_staples(sides, x, mu, planes, |i| staples([mu, nu], i));
                let [own, each] = [1.0 - alpha, alpha / f64::from(2 * planes)].map(Real::parameter);
                let link = links.at(x, mu);
                let projected = projection.of((link * own).plus_multiple(each, sum), link);
                rows.store(next.at(mu * versions + version), x, projected);
            });
        })?;
        to.iter_mut().try_for_each(Field::exchange)
    }

    /// Where the links along μ that are decorated by ν stand among their fields.
    fn place(&self, mu: Int, nu: Int) -> Int {
        mu * (self.directions - 1) + nu - mu.less(nu)
    }
}

/// The Z of a stout step U ← exp(Z) U in this many directions, and U.
pub(super) fn stout_generator(
    links: Links,
    x: Site,
    mu: Int,
    directions: u32,
    rho: f64,
) -> (Algebra, Matrix) {
    let sum = sum_staples(links, x, mu, directions - 1, |i| thin(mu, i, directions));
    let link = links.at(x, mu);
    (Algebra::part_of(sum * link.dagger(), Real::parameter(rho)), link)
}

/// The staples of the gauge field in the `i`th plane of μ.
fn thin(mu: Int, i: Int, directions: u32) -> Staples {
    let nu = other_direction(mu, i, directions);
    (nu, [mu, nu])
}

fn sum_staples(
    links: Links,
    x: Site,
    mu: Int,
    planes: u32,
    staples: impl FnOnce(Int) -> Staples,
) -> Matrix {
    let line = Line::new(x, mu);
    repeat(planes, Matrix::zero(), |i, sum| {
        let (nu, places) = staples(i);
        links.plane(line, nu, places).add(sum, 1.0.into(), &PLAQUETTES)
    })
}
