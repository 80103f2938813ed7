//! The energy densities and the topological charge, on each time slice.

use std::f64::consts::PI;

use super::algebra::Algebra;
use super::links::Rows;
use super::open::Time;
use crate::lattice::Field;
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real, Value, repeat};

/// What is measured along the flow.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowObservables {
    /// The mean over all sites of the energy density from plaquettes.
    pub e_plaquette: f64,
    /// The same from the clover field strength.
    pub e_clover: f64,
    /// The topological charge.
    pub q: f64,
    /// The first density's sum over each time slice.
    pub e_plaquette_slices: Vec<f64>,
    /// The same for the second.
    pub e_clover_slices: Vec<f64>,
    /// The charge on each time slice.
    pub q_slices: Vec<f64>,
}

impl FlowObservables {
    /// Collective.
    pub(super) fn of(links: &[Field; 4], rows: Rows, time: Time) -> Result<Self> {
        let lattice = links[0].lattice();
        let slices = lattice.geometry().size()[3];
        let mut kernel = lattice.kernel("flow_observables");
        let links = rows.read(&mut kernel, links);
        let sums = kernel.reductions(3 * slices);
        // A thread takes the plane kt and its dual.
        let totals = kernel.run_on_links(3, |x, k| {
            let (whole, share) = (Real::from(1.0), time.on_boundary(x, 0.5));
            let start = (<[Real; 3]>::zero(), Algebra::zero());
            let (terms, _) = repeat(2, start, |round, ([plaquette, clover, charge], dual)| {
                let spatial = round.equals(0);
                let (mu, nu) = spatial.select(((k + 1) % 3, (k + 2) % 3), (k, 3.into()));
                let leaves = links.clover_leaves(x, mu, nu);
                // Each of the four leaves has a quarter of a plaquette's energy. On an open boundary
                // two of the temporal ones are missing, and the spatial ones count half.
                let (present, weight) = spatial.select((whole, share), (share, whole));
                let plaquette =
                    (12.0 * present - leaves.trace().re).mul_add(weight * 0.5, plaquette);
                let strength = Algebra::part_of(leaves, 0.25.into());
                let terms =
                    [plaquette, clover + strength.dot(strength), charge + strength.dot(dual)];
                (terms, strength)
            });
            let inside = time.on_boundary(x, 0.0);
            let factors = [whole, inside, inside * (0.25 / (PI * PI))];
            let first: Int = x.coordinates()[3] * 3;
            (0..3).for_each(|i| sums.add(first + i as u32, terms[i] * factors[i]));
        })?;
        let [e_plaquette_slices, e_clover_slices, q_slices] =
            [0, 1, 2].map(|i| (0..slices).map(|t| totals.sum(3 * t + i)).collect::<Vec<_>>());
        let volume = lattice.geometry().volume() as f64;
        Ok(Self {
            e_plaquette: e_plaquette_slices.iter().sum::<f64>() / volume,
            e_clover: e_clover_slices.iter().sum::<f64>() / volume,
            q: q_slices.iter().sum(),
            e_plaquette_slices,
            e_clover_slices,
            q_slices,
        })
    }
}
