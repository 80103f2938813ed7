//! The Wilson and clover operators in plain double precision, to judge the tuned kernels by.
//!
//! The code follows the formulas term by term, with explicit 4×4 gamma matrices in the
//! DeGrand–Rossi basis, and shares no arithmetic with the rest of the crate. Keep it that way: a
//! shared mistake would pass every comparison.
//!
//! A field is a flat array over this rank's sites of both parities in natural order, with complex
//! numbers as (re, im). A site holds:
//!
//! | Field | Reals | Order |
//! |---|---|---|
//! | links | 72 | directions x, y, z, t; each matrix row by row |
//! | spinor | 24 | colour inside spin |
//! | clover | 72 | two chiral Hermitian 6×6 blocks with index 3·spin + colour; each is 6 real diagonal entries, then the 15 entries below the diagonal, column by column |
//!
//! The Dirac operator is D = (A − κH) / 2κ, with the clover term A and the hopping term H. The
//! methods of [`Reference`] are collective, and their results do not depend on the rank grid.

mod algebra;
#[cfg(test)]
mod tests;

use std::f64::consts::PI;

use num_complex::Complex64;
use rayon::prelude::*;

use crate::comm::{Communicator, Incoming, Outgoing};
use crate::lattice::{Geometry, coordinates, natural};
use algebra::{Block, GAMMA, Link, Matrix, Spinor};

/// Reals in a colour matrix.
const LINK: usize = 18;
/// Reals in a spinor.
const SPINOR: usize = 24;
/// Reals in a chiral block of the clover term.
const BLOCK: usize = 36;

/// The operators on one gauge field. `dslash`, `matpc` and `mat` share one signature, so that a
/// caller can choose among them.
pub(crate) struct Reference<'a> {
    geometry: &'a Geometry,
    comm: &'a dyn Communicator,
    links: &'a [f64],
    boundary: [f64; 4],
    twist: [f64; 4],
    spatial_factor: f64,
    twisted_mass: f64,
}

impl<'a> Reference<'a> {
    /// In the hopping term only, `boundary[μ]` multiplies U_μ on the last global slice along μ,
    /// exp(iπ `twist[μ]` / L_μ) multiplies every U_μ, and `spatial_factor` the spatial hops.
    pub fn new(
        geometry: &'a Geometry,
        comm: &'a dyn Communicator,
        links: &'a [f64],
        boundary: [f64; 4],
        twist: [f64; 4],
        spatial_factor: f64,
    ) -> Self {
        assert_eq!(links.len(), 4 * LINK * geometry.local_volume());
        Self { geometry, comm, links, boundary, twist, spatial_factor, twisted_mass: 0.0 }
    }

    /// The same with A + iμγ₅ in the place of A, and A − iμγ₅ in the adjoints.
    pub fn with_twisted_mass(self, mu: f64) -> Self {
        Self { twisted_mass: mu, ..self }
    }

    /// Hψ(x) = Σ_μ c_μ [(1 − γ_μ) U_μ(x) ψ(x + μ) + (1 + γ_μ) U_μ(x − μ)† ψ(x − μ)], with c_μ the
    /// spatial factor or, in time, 1. The adjoint swaps the projectors.
    pub fn hop(&self, psi: &[f64], dagger: bool) -> Vec<f64> {
        self.field(self.hop_at(psi, dagger))
    }

    /// The same on the sites of `parity`, and zero on the others.
    fn hop_on(&self, parity: usize, psi: &[f64], dagger: bool) -> Vec<f64> {
        self.field_on(parity, self.hop_at(psi, dagger))
    }

    fn hop_at(&self, psi: &[f64], dagger: bool) -> impl Fn(usize) -> Spinor + Sync {
        assert_eq!(psi.len(), SPINOR * self.geometry.local_volume());
        let sign = Complex64::from(if dagger { -1.0 } else { 1.0 });
        let terms = [0, 1, 2, 3].map(|mu| {
            let c = Complex64::from(if mu < 3 { self.spatial_factor } else { 1.0 });
            let minus = (Matrix::identity() - GAMMA[mu] * sign) * c;
            let plus = (Matrix::identity() + GAMMA[mu] * sign) * c;
            let link = self.hopping_link(mu);
            let ahead = self.shift(move |site| Spinor::at(psi, site), mu, true);
            // The site x − μ holds both the link and the spinor, so it multiplies before the shift.
            let carried = move |site| Spinor::at(psi, site) * link(site).adjoint().transpose();
            let behind = self.shift(carried, mu, false);
            move |site| minus * (ahead(site) * link(site).transpose()) + plus * behind(site)
        });
        move |site| terms[0](site) + terms[1](site) + terms[2](site) + terms[3](site)
    }

    /// A = 1 − Σ_{μ<ν} c_μν γ_μ γ_ν F_μν, packed, with c_μν `spatial` or `temporal` by plane.
    /// On an isotropic lattice both are κ c_sw.
    pub fn clover(&self, spatial: f64, temporal: f64) -> Vec<f64> {
        let mut packed = vec![0.0; 2 * BLOCK * self.geometry.local_volume()];
        each_site(&mut packed, BLOCK, |_, block| Block::identity().pack(block));
        for nu in 0..4 {
            for mu in 0..nu {
                let c = Complex64::from(if nu < 3 { spatial } else { temporal });
                let spin = GAMMA[mu] * GAMMA[nu] * c;
                let leaves = self.leaves(mu, nu);
                each_site(&mut packed, BLOCK, |index, block| {
                    let (q, first) = (Link::at(&leaves, index / 2), 2 * (index % 2));
                    let f = (q - q.adjoint()) * Complex64::from(0.125);
                    let term = Block::from_fn(|i, j| {
                        spin.0[first + i / 3][first + j / 3] * f.0[i % 3][j % 3]
                    });
                    (Block::unpack(block) - term).pack(block);
                });
            }
        }
        packed
    }

    /// A⁻¹Hψ, or A⁻¹H†ψ, on the sites of `parity` (0 even, 1 odd), and zero on the others.
    /// Without a clover term A is 1.
    pub fn dslash(
        &self,
        psi: &[f64],
        clover: Option<&[f64]>,
        _kappa: f64,
        parity: usize,
        dagger: bool,
    ) -> Vec<f64> {
        self.solve_on(parity, clover, dagger, self.hop_on(parity, psi, dagger))
    }

    /// (1 − κ²A⁻¹HA⁻¹H)ψ, or its adjoint (1 − κ²H†A⁻¹H†A⁻¹)ψ, on the sites of `parity`, and zero
    /// on the others.
    pub fn matpc(
        &self,
        psi: &[f64],
        clover: Option<&[f64]>,
        kappa: f64,
        parity: usize,
        dagger: bool,
    ) -> Vec<f64> {
        let there_and_back = if dagger {
            let here = self.solve_on(parity, clover, true, psi.to_vec());
            self.hop_on(parity, &self.dslash(&here, clover, kappa, 1 - parity, true), true)
        } else {
            let there = self.dslash(psi, clover, kappa, 1 - parity, false);
            self.dslash(&there, clover, kappa, parity, false)
        };
        self.keep(parity, subtract(psi.to_vec(), kappa * kappa, &there_and_back))
    }

    /// (A − κH)ψ, or its adjoint, on all sites.
    pub fn mat(
        &self,
        psi: &[f64],
        clover: Option<&[f64]>,
        kappa: f64,
        _parity: usize,
        dagger: bool,
    ) -> Vec<f64> {
        let mut diagonal = psi.to_vec();
        each_site(&mut diagonal, SPINOR / 2, |half, psi| {
            (self.block(clover, half, dagger) * Matrix::<6, 1>::at(psi, 0)).store(psi);
        });
        subtract(diagonal, kappa, &self.hop(psi, dagger))
    }

    /// A⁻¹ψ on the sites of `parity`, and zero on the others. A singular block gives values that
    /// are not finite.
    fn solve_on(
        &self,
        parity: usize,
        clover: Option<&[f64]>,
        dagger: bool,
        psi: Vec<f64>,
    ) -> Vec<f64> {
        let mut psi = self.keep(parity, psi);
        each_site(&mut psi, SPINOR / 2, |half, psi| {
            if self.parity(half / 2) == parity {
                self.block(clover, half, dagger).solve(Matrix::at(psi, 0)).store(psi);
            }
        });
        psi
    }

    /// The chiral block with this number of A + iμγ₅, or of its adjoint.
    fn block(&self, clover: Option<&[f64]>, half: usize, dagger: bool) -> Block {
        let a =
            clover.map_or_else(Block::identity, |packed| Block::unpack(&packed[half * BLOCK..]));
        let sign = if half.is_multiple_of(2) == dagger { -1.0 } else { 1.0 };
        a + Block::identity() * Complex64::new(0.0, sign * self.twisted_mass)
    }

    /// ψ on the sites of `parity`, and zero on the others.
    fn keep(&self, parity: usize, mut psi: Vec<f64>) -> Vec<f64> {
        assert!(parity < 2);
        each_site(&mut psi, SPINOR, |site, psi| {
            if self.parity(site) != parity {
                psi.fill(0.0);
            }
        });
        psi
    }

    /// Q_μν(x), the sum of the four plaquettes that start and end at x.
    fn leaves(&self, mu: usize, nu: usize) -> Vec<f64> {
        let nu_ahead = self.shift(|site| self.link(site, nu), mu, true);
        let mu_ahead = self.shift(|site| self.link(site, mu), nu, true);
        // The plaquette at y, walked from its corner y, y + μ, y + μ + ν or y + ν.
        let from_corner = |corner: usize, y: usize| {
            let mut sides =
                [self.link(y, mu), nu_ahead(y), mu_ahead(y).adjoint(), self.link(y, nu).adjoint()];
            sides.rotate_left(corner);
            sides[0] * sides[1] * sides[2] * sides[3]
        };
        let second = self.shift(|y| from_corner(1, y), mu, false);
        let third = self.shift(self.shift(|y| from_corner(2, y), mu, false), nu, false);
        let fourth = self.shift(|y| from_corner(3, y), nu, false);
        self.field(|x| from_corner(0, x) + second(x) + third(x) + fourth(x))
    }

    /// The function of the site x whose value is that of `value` at x + μ, or at x − μ.
    fn shift<const R: usize, const C: usize>(
        &self,
        value: impl Fn(usize) -> Matrix<R, C> + Sync,
        mu: usize,
        forward: bool,
    ) -> impl Fn(usize) -> Matrix<R, C> + Sync {
        let local = self.geometry.local();
        let (last, mut face) = (local[mu] - 1, local);
        face[mu] = 1;
        // The slice at which a step arrives when it wraps round the box is a neighbour's.
        let (step, wrapped) = if forward { (1, 0) } else { (last, last) };
        let mut sent = vec![0.0; 2 * R * C * face.iter().product::<usize>()];
        each_site(&mut sent, 2 * R * C, |place, reals| {
            let mut x = coordinates(place, face);
            x[mu] = wrapped;
            value(natural(x, local)).store(reals);
        });
        let mut received = vec![0.0; sent.len()];
        let to = self.geometry.neighbour_rank(mu, !forward);
        let from = self.geometry.neighbour_rank(mu, forward);
        self.comm.exchange(
            &[Outgoing { to, tag: 0, bytes: bytemuck::cast_slice(&sent) }],
            &mut [Incoming { from, tag: 0, bytes: bytemuck::cast_slice_mut(&mut received) }],
            &mut || {},
        );
        move |site| {
            let mut x = coordinates(site, local);
            x[mu] = (x[mu] + step) % local[mu];
            if x[mu] != wrapped {
                return value(natural(x, local));
            }
            x[mu] = 0;
            Matrix::at(&received, natural(x, face))
        }
    }

    /// The field with these values.
    fn field<const R: usize, const C: usize>(
        &self,
        value: impl Fn(usize) -> Matrix<R, C> + Sync,
    ) -> Vec<f64> {
        let mut field = vec![0.0; 2 * R * C * self.geometry.local_volume()];
        each_site(&mut field, 2 * R * C, |site, reals| value(site).store(reals));
        field
    }

    /// The field with these values on the sites of `parity`, and zero on the others.
    fn field_on(&self, parity: usize, value: impl Fn(usize) -> Spinor + Sync) -> Vec<f64> {
        let zero = Spinor::from_fn(|_, _| Complex64::ZERO);
        self.field(|site| if self.parity(site) == parity { value(site) } else { zero })
    }

    fn parity(&self, site: usize) -> usize {
        self.global(site).iter().sum::<usize>() % 2
    }

    fn link(&self, site: usize, mu: usize) -> Link {
        Link::at(self.links, 4 * site + mu)
    }

    /// Each site's link along μ, times its twist and boundary factor.
    fn hopping_link(&self, mu: usize) -> impl Fn(usize) -> Link + Copy + Sync {
        let extent = self.geometry.size()[mu];
        let phase = Complex64::cis(PI * self.twist[mu] / extent as f64);
        move |site| {
            let factor = if self.global(site)[mu] == extent - 1 { self.boundary[mu] } else { 1.0 };
            self.link(site, mu) * (phase * factor)
        }
    }

    fn global(&self, site: usize) -> [usize; 4] {
        let (origin, x) = (self.geometry.origin(), coordinates(site, self.geometry.local()));
        std::array::from_fn(|mu| origin[mu] + x[mu])
    }
}

/// x − ay.
fn subtract(mut x: Vec<f64>, a: f64, y: &[f64]) -> Vec<f64> {
    x.par_iter_mut().zip(y).for_each(|(x, y)| *x -= a * y);
    x
}

fn each_site(field: &mut [f64], width: usize, update: impl Fn(usize, &mut [f64]) + Sync) {
    field.par_chunks_mut(width).enumerate().for_each(|(site, reals)| update(site, reals));
}
