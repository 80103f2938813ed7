//! The force of an action that varies with D as δS = Σ w Re z†γ₅ δD x, and of the clover determinant.
//!
//! δD stays the same if D gains a mass or a twisted mass, so the spinors of one sum may belong to several.

use std::array::from_fn;

use super::clover::{PLANES, Packed, pack, times_gammas, unpack};
use super::exponential::pull_back;
use super::spinor::is_outside;
use super::{Action, CLOVER_REALS, SPINOR_REALS, SiteSpinor};
use crate::gauge::su3::{ColourVector, Matrix};
use crate::gauge::{Algebra, Gauge, Side, Tangent, anti_hermitian};
use crate::lattice::{Field, FieldRef, Parity, Site, Sites};
use crate::math::gamma::gamma_entry;
use crate::runtime::Result;
use crate::runtime::trace::{Complex, Int, Real, State, Value, number, repeat};
use crate::sea::{Term, Variation};

/// An anti-Hermitian colour matrix with its trace, as [`anti_hermitian`] takes it.
const INSERTION_REALS: usize = 9;

/// The two spins of one chirality.
type Chiral = [Complex; 6];

/// A sum of such variations on one gauge field. Every method is collective.
pub struct Derivative<'a> {
    gauge: &'a Gauge,
    action: Action,
    /// That of the hopping term.
    force: Tangent,
    /// The Hermitian B, packed as a clover term, for which the rest of δS is Σ tr(δD B) over sites.
    /// `None` if only the hopping term depends on the links.
    outer: Option<Field>,
    /// x and y = w γ₅ z of each of the present terms, on all sites.
    pairs: Vec<Field>,
}

impl<'a> Derivative<'a> {
    /// The most terms that share a pass. More would take memory, and gain little.
    pub const MAX_TERMS: usize = 7;

    /// The memory of a sum beside its force, without a halo and with one.
    pub fn bytes_per_site(has_clover: bool, terms: usize) -> [usize; 2] {
        let clover = usize::from(has_clover);
        [
            8 * clover * CLOVER_REALS,
            8 * (clover * PLANES.len() * INSERTION_REALS + terms * 2 * SPINOR_REALS),
        ]
    }

    /// An empty sum, for the operator of `action` on these links.
    pub fn new(gauge: &'a Gauge, action: Action) -> Self {
        let lattice = gauge.lattice();
        let outer = (action.csw != 0.0 || action.csw_t != 0.0)
            .then(|| Field::new(lattice, Sites::All { halo: 0 }, CLOVER_REALS));
        Self { gauge, action, force: Tangent::zero(lattice), outer, pairs: Vec::new() }
    }

    /// Adds 1 to [`Derivative::MAX_TERMS`] terms, in one pass over the links and the force. Where their
    /// fields have layers, the first term takes `first_layer`, and the others the next.
    fn add_together(&mut self, terms: &[&Term], first_layer: usize) -> Result<()> {
        let lattice = self.gauge.lattice();
        self.pairs.resize_with(terms.len(), || {
            Field::new(lattice, Sites::All { halo: 1 }, 2 * SPINOR_REALS)
        });
        for parity in Parity::BOTH {
            let mut kernel = lattice.kernel("force_spinors");
            let z = kernel.read_each(terms.iter().map(|term| term.z[parity as usize]));
            let psi = kernel.read_each(terms.iter().map(|term| term.x[parity as usize]));
            let pairs = match parity {
                Parity::Even => kernel.begin_each(&mut self.pairs),
                Parity::Odd => kernel.update_each(&mut self.pairs),
            };
            let outer = self.outer.as_mut().map(|outer| kernel.update(outer));
            kernel.run_on(parity, |site| {
                let weights: Vec<_> =
                    terms.iter().map(|term| Real::parameter(term.weight)).collect();
                for (block, gamma5) in [1.0, -1.0].into_iter().enumerate() {
                    let first = block * Chiral::REALS;
                    let twice = repeat(terms.len() as u32, Packed::zero(), |k, sum| {
                        let pick = |other, (n, &weight)| k.equals(n).select(weight, other);
                        let weight = (1u32..).zip(&weights[1..]).fold(weights[0], pick) * gamma5;
                        let layer = k + number(first_layer);
                        let x: Chiral = psi.at(k).layer(layer).load_from(site, first);
                        let y = z
                            .at(k)
                            .layer(layer)
                            .load_from::<Chiral>(site, first)
                            .map(|z| z * weight);
                        pairs.at(k).store_from(site, first, &x.reals());
                        pairs.at(k).store_from(site, SPINOR_REALS + first, &y.reals());
                        let products =
                            |i: usize, j: usize| [(x[i], y[j].conj()), (y[i], x[j].conj())];
                        if outer.is_some() {
                            pack(|i, j| unpack(&sum, i, j).plus_dot(products(i, j)))
                        } else {
                            sum
                        }
                    });
                    outer
                        .into_iter()
                        .for_each(|outer| add_block(outer, site, block, 0.5.into(), twice));
                }
            })?;
        }
        self.pairs.iter_mut().try_for_each(Field::exchange)?;
        self.add_hops()
    }

    /// Adds the force of the hopping term between the spinors of `pairs`.
    fn add_hops(&mut self) -> Result<()> {
        let (gauge, &Action { xi0, nu, boundary, twist, .. }) = (self.gauge, &self.action);
        let size = gauge.lattice().geometry().size();
        let mut kernel = gauge.lattice().kernel("hopping_force");
        let (links, pairs) = (gauge.read(&mut kernel), kernel.read_each(&self.pairs));
        let count = self.pairs.len() as u32;
        let force = kernel.update_each(&mut self.force.0);
        kernel.run_on_links(4, |x, mu| {
            // Σ over spins of (1 − γ) x(x + μ) y(x)† + (1 + γ) y(x + μ) x(x)†.
            let next = x.forward(mu);
            let entries = from_fn(|spin| {
                along(mu, |mu| {
                    (0..gamma_entry(mu, spin).1).fold(Complex::new(1.0, 0.0), |z, _| z.times_i())
                })
            });
            let outer = repeat(count, Matrix::zero(), |k, sum| {
                [(0, false), (1, true)].into_iter().fold(sum, |Matrix(sum), (ahead, is_plus)| {
                    let entries = entries.map(|z: Complex| if is_plus { z } else { -z });
                    let [a, b] = [(next, ahead), (x, 1 - ahead)].map(|(site, which)| {
                        half(pairs.at(k).load_from(site, which * SPINOR_REALS), mu, entries)
                    });
                    Matrix::from_fn(|i, j| {
                        sum[i][j].plus_dot((0..2).map(|s| (a[s][i], b[s][j].conj())))
                    })
                })
            });
            let factor = along(mu, |mu| {
                let angle = std::f64::consts::PI * twist[mu] / size[mu] as f64;
                let half = if mu < 3 { 0.5 * nu / xi0 } else { 0.5 };
                let crosses = x.coordinates()[mu].equals(Int::parameter(size[mu] as u32 - 1));
                let scale =
                    crosses.select(Real::parameter(half * boundary[mu]), Real::parameter(half));
                Complex::new(Real::parameter(angle.cos()), Real::parameter(angle.sin())) * scale
            });
            let hop = links.at(x, mu) * Matrix::from_fn(|i, j| outer.0[i][j] * factor);
            let (force, own) = (force.at(mu), Algebra::part_of(hop, 1.0.into()));
            force.store(x, force.load::<Algebra>(x).plus_multiple(1.0.into(), own));
        })?;
        Ok(())
    }

    /// For each of [`PLANES`], the I = −c tr_spin(γ_μ γ_ν B) / 8 for which δS = Σ Re tr(I δQ_μν).
    fn insertions(&self, outer: &Field) -> Result<[Field; 6]> {
        let (lattice, &Action { csw, csw_t, xi0, .. }) = (self.gauge.lattice(), &self.action);
        let mut fields = from_fn(|_| Field::new(lattice, Sites::All { halo: 1 }, INSERTION_REALS));
        let mut kernel = lattice.kernel("clover_insertions");
        let (outer, to) = (kernel.read(outer), kernel.overwrite_each(&mut fields));
        kernel.run(|x| {
            let blocks: [Packed; 2] = outer.load(x);
            for (number, plane) in (0u32..).zip(PLANES) {
                let c = Real::parameter(-0.125 * if plane.1 == 3 { csw_t } else { csw / xi0 });
                let c = is_outside(self.gauge, x).select(0.0.into(), c);
                let entry = |a: usize, b: usize| {
                    let terms = (0..4).map(|spin| {
                        let (other, _) = times_gammas(plane, spin, Complex::zero());
                        let z = unpack(&blocks[spin / 2], other % 2 * 3 + a, spin % 2 * 3 + b);
                        times_gammas(plane, spin, z).1
                    });
                    terms.reduce(|sum, term| sum + term).expect("there are four spins") * c
                };
                let mut reals = [entry(1, 2), entry(2, 0), entry(0, 1)].reals();
                reals.extend((0..3).map(|a| entry(a, a).im));
                to.at(number).store_from(x, 0, &reals);
            }
        })?;
        fields.iter_mut().try_for_each(Field::exchange)?;
        Ok(fields)
    }
}

impl Variation for Derivative<'_> {
    fn add(&mut self, terms: &[Term]) -> Result<()> {
        let layers = terms.first().map_or(1, |term| term.x[0].layers());
        if layers == 1 {
            let terms = Vec::from_iter(terms);
            return terms.chunks(Self::MAX_TERMS).try_for_each(|some| self.add_together(some, 0));
        }
        let together = layers.div_ceil(layers.div_ceil(Self::MAX_TERMS));
        for term in terms {
            for first in (0..layers).step_by(together) {
                self.add_together(&vec![term; together.min(layers - first)], first)?;
            }
        }
        Ok(())
    }

    fn add_on_odd_sites(&mut self, factor: f64, blocks: &Field) -> Result<()> {
        let Some(outer) = &mut self.outer else { return Ok(()) };
        let mut kernel = self.gauge.lattice().kernel("determinant_force");
        let (blocks, outer) = (kernel.read(blocks), kernel.update(outer));
        kernel.run_on(Parity::Odd, |x| {
            let factor = Real::parameter(factor);
            for block in 0..2 {
                add_block(outer, x, block, factor, blocks.load_from(x, block * Packed::REALS));
            }
        })?;
        Ok(())
    }

    fn force(mut self: Box<Self>) -> Result<Tangent> {
        self.pairs.clear();
        let Some(mut outer) = self.outer.take() else { return Ok(self.force) };
        let (action, unit) = (&self.action, 2.0 * self.action.kappa());
        if action.is_exponential {
            let (linear, boundary) =
                (action.linear_term(self.gauge)?, 1.0 + unit * (action.cf - 1.0));
            pull_back(&mut outer, &linear, unit * action.clover_bound(), boundary)?;
        }
        let inserted = self.insertions(&outer)?;
        let mut kernel = self.gauge.lattice().kernel("clover_force");
        let (links, inserted) = (self.gauge.read(&mut kernel), kernel.read_each(&inserted));
        let force = kernel.update_each(&mut self.force.0);
        let at_corner = |Side { mu, nu, is_above, corners }: Side, corner: usize| {
            let ([low, high], sign) =
                mu.less(nu).select(([mu, nu], Real::from(1.0)), ([nu, mu], Real::from(-1.0)));
            let (plane, sign) =
                (((high * (high - 1)) >> 1) + low, if is_above { sign } else { -sign });
            let reals: [Real; INSERTION_REALS] = inserted.at(plane).load(corners[corner]);
            let [a, b, c, d, e, f, diagonal @ ..] = reals.map(|real| real * sign);
            let off = [(a, b), (c, d), (e, f)].map(|(re, im)| Complex::new(re, im));
            Some(anti_hermitian(off, diagonal))
        };
        let kernel = kernel.fixed([self.gauge.is_open().into()]).with_all_registers();
        kernel.run_on_links(4, |x, mu| links.add_plaquette_force(force, (x, mu), 4, at_corner))?;
        Ok(self.force)
    }
}

/// Adds `factor` times `term` to one chiral block of a site.
fn add_block(outer: FieldRef, x: Site, block: usize, factor: Real, term: Packed) {
    let sum: Packed = outer.load_from(x, block * Packed::REALS);
    let sum: Packed = from_fn(|i| term[i].mul_add(factor, sum[i]));
    outer.store_from(x, block * Packed::REALS, &sum);
}

/// What `of` gives for the direction μ, which is known only when the kernel runs.
fn along<S: State>(mu: Int, of: impl Fn(usize) -> S) -> S {
    (0..3).fold(of(3), |other, nu| mu.equals(nu as u32).select(of(nu), other))
}

/// The upper spins of (1 ± γ_μ) ψ, given the entries in the upper rows of ±γ_μ. With these as h,
/// b†(1 ± γ_μ) a = h(b)† h(a).
fn half(psi: SiteSpinor, mu: Int, entries: [Complex; 2]) -> [ColourVector; 2] {
    from_fn(|spin| {
        let [of_x, of_t] = [0, 3].map(|mu| psi[gamma_entry(mu, spin).0]);
        let partner = mu.less(2).select(of_x, of_t);
        from_fn(|colour| psi[spin][colour].plus_dot([(entries[spin], partner[colour])]))
    })
}
