//! The chain rule of a stout step V = exp(Z) U, with Z = TA(ρ C U†).
//!
//! If F is the force on V, then U → exp(X) U changes the action by −tr(X e^−Z F e^Z) − tr(δZ Λ),
//! where Λ = ∫₀¹ e^−sZ F e^sZ ds. The first force is F − [Z, Λ], and the second is that of
//! plaquettes with ρΛ inserted where each of their links starts.

use std::array::from_fn;

use super::algebra::Algebra;
use super::smearing::stout_generator;
use super::{Gauge, Side, Tangent};
use crate::lattice::{Field, Sites};
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real, Value, repeat, repeat_until};

/// Enough terms of Λ for ρ = 1 on any links. At ρ = 0.1 about fifteen are taken.
const TERMS: u32 = 100;

impl Gauge {
    /// Turns a force on the links that one stout step makes of these into that on these. Collective.
    pub(crate) fn unsmear(&self, force: &mut Tangent, rho: f64, spatial: bool) -> Result<()> {
        let lattice = self.lattice();
        let directions = if spatial { 3 } else { 4 };
        let mut lambda: [Field; 4] =
            from_fn(|_| Field::new(lattice, Sites::All { halo: 1 }, Algebra::REALS));
        let lambda = &mut lambda[..directions as usize];

        let mut kernel = lattice.kernel("stout_lambda");
        let (links, to) = (self.read(&mut kernel), kernel.overwrite_each(&mut *lambda));
        let forces = kernel.update_each(&mut force.0);
        kernel.run_on_links(directions, |x, mu| {
            let (z, _) = stout_generator(links, x, mu, directions, rho);
            let f: Algebra = forces.at(mu).load(x);
            let negligible = f.dot(f) * 1e-34;
            // Λ = Σ (−ad Z)ⁿ F / (n + 1)!, which has no special cases where eigenvalues meet.
            let [_, sum] = repeat_until(TERMS, [f, f], |n, [term, sum]| {
                let term = term.commutator(z, 1.0 / (n + 2).to_real());
                ([term, sum.plus_multiple(1.0.into(), term)], !negligible.less(term.dot(term)))
            });
            forces.at(mu).store(x, f.plus_multiple(1.0.into(), sum.commutator(z, 1.0.into())));
            to.at(mu).store(x, sum.times(Real::parameter(rho)));
        })?;
        lambda.iter_mut().try_for_each(Field::exchange)?;

        let mut kernel = lattice.kernel("stout_force");
        let (links, lambda) = (self.read(&mut kernel), kernel.read_each(&*lambda));
        let forces = kernel.update_each(&mut force.0);
        // A link adds its Λ if the path follows it, and subtracts it otherwise.
        let inserted = |Side { mu, nu, is_above, corners }: Side, corner: usize| {
            let of = |direction: Int| lambda.at(direction).load::<Algebra>(corners[corner]);
            let less = |a: Algebra, b: Algebra| a.plus_multiple((-1.0).into(), b);
            let sum = match (corner, is_above) {
                (0, true) => less(of(mu), of(nu)),
                (0, false) => of(mu),
                (1, true) => of(nu),
                (2, false) => less(Algebra::zero(), of(nu)),
                (3, true) => less(Algebra::zero(), of(mu)),
                (3, false) => less(of(nu), of(mu)),
                _ => return None,
            };
            Some(sum.matrix())
        };
        kernel.run(|x| {
            repeat(directions, (), |mu, ()| {
                links.add_plaquette_force(forces, (x, mu), directions, inserted)
            })
        })?;
        Ok(())
    }
}
