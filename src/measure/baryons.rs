//! Baryon correlators.
//!
//! An interpolator ε_abc (q₁ᵃᵀ Γ q₂ᵇ) q₃ᶜ has two kinds of Wick contraction. With Γ̄ = γ_t Γ† γ_t,
//! M = Γ̄ S₁^{aa′}ᵀ Γ S₂^{bb′}, traces over spin, and sums over colours with ε_abc ε_a′b′c′,
//!
//! direct = tr[T S₃^{cc′}] tr M,   exchange = tr[T S₃^{cc′} M].
//!
//! One pass over the propagators gives both for one Γ and one order of the quarks, and for the two
//! states of spin in T = (1 + γ_t)/2 = Σ_s u_s u_s†, where √2 u_s has a 1 in the spins s and s + 2.
//! For negative parity the second of these is −1.

use std::array::from_fn;
use std::collections::hash_map::{Entry, HashMap};

use super::COLUMNS;
use super::projection::{Correlators, Densities, Projection, densities};
use super::spin::{Rows, times_power_of_i};
use crate::dirac::{SiteSpinor, Spinor};
use crate::gauge::su3::ColourVector;
use crate::lattice::{Field, FieldRefs, Parity};
use crate::math::gamma::GammaProduct;
use crate::params::keywords;
use crate::runtime::trace::{Complex, Int, Real, Value, repeat};
use crate::runtime::{Error, Result};

const GAMMA_T: GammaProduct = GammaProduct::new(8);
/// C = γ_y γ_t.
const CHARGE_CONJUGATION: GammaProduct = GammaProduct::new(10);

keywords! {
    /// A baryon's interpolator and its spin projector T.
    Baryon {
        /// Γ = Cγ₅: direct + exchange.
        Nucleon,
        /// The same with T = (1 + γ_t)(1 − iγ_xγ_y)/2 = 2 u₁u₁†.
        NucleonUp,
        /// The mean over Γ = Cγ_k of 2 direct + 4 exchange.
        Delta,
        /// The octet's state of isospin 0, whose two light quarks are the diquark.
        Lambda,
        /// The nucleon's interpolator, for two light quarks and a heavier one.
        Sigma,
        /// The same for a light quark and two heavier ones.
        Xi,
        /// The delta's interpolator, for three heavy quarks of one flavour.
        Omega,
        /// The nucleon of negative parity: T = (1 − γ_t)/2.
        NucleonNegative,
        /// Likewise.
        DeltaNegative,
        /// Likewise.
        LambdaNegative,
        /// Likewise.
        SigmaNegative,
        /// Likewise.
        XiNegative,
        /// Likewise.
        OmegaNegative,
    }
}

/// Each baryon of positive parity, and its partner.
const PARTNERS: [[Baryon; 2]; 6] = [
    [Baryon::Nucleon, Baryon::NucleonNegative],
    [Baryon::Delta, Baryon::DeltaNegative],
    [Baryon::Lambda, Baryon::LambdaNegative],
    [Baryon::Sigma, Baryon::SigmaNegative],
    [Baryon::Xi, Baryon::XiNegative],
    [Baryon::Omega, Baryon::OmegaNegative],
];

/// The operators that the channels are made of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Interpolator {
    Octet,
    Lambda,
    Decuplet,
}

impl Baryon {
    /// The channel of the other parity, whose states run backwards in this one.
    pub(crate) fn partner(self) -> Option<Self> {
        let pair = PARTNERS.into_iter().find(|pair| pair.contains(&self))?;
        Some(pair[usize::from(pair[0] == self)])
    }

    /// Whether its parity is negative.
    pub(crate) fn is_negative(self) -> bool {
        PARTNERS.iter().any(|pair| pair[1] == self)
    }

    /// The channel of the same interpolator with positive parity.
    pub(crate) fn positive(self) -> Self {
        self.partner().filter(|_| self.is_negative()).unwrap_or(self)
    }

    fn interpolator(self) -> Interpolator {
        match self.positive() {
            Self::Delta | Self::Omega => Interpolator::Decuplet,
            Self::Lambda => Interpolator::Lambda,
            _ => Interpolator::Octet,
        }
    }
}

/// One pass: Γ, the order of the quarks, and the weights of the direct and the exchange term.
struct Pass {
    gamma: GammaProduct,
    order: [usize; 3],
    weights: [f64; 2],
}

/// The correlators of each channel. Quarks are of one flavour if they are the same propagator.
/// `poll` is called between the passes, and may end the work. Collective.
pub fn baryons<E: From<Error>>(
    quarks: [&[Spinor]; 3],
    channels: &[Baryon],
    projection: &mut Projection,
    poll: &dyn Fn() -> Result<(), E>,
) -> Result<Vec<Correlators>, E> {
    assert!(quarks.iter().all(|quark| quark.len() == COLUMNS), "a propagator has 12 columns");
    let flavours = from_fn(|i| (0..i).find(|&j| std::ptr::eq(quarks[i], quarks[j])).unwrap_or(i));
    let mut sums = HashMap::new();
    let mut correlators = Vec::new();
    for &channel in channels {
        let sums = match sums.entry((channel.interpolator(), channel.is_negative())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let mut field = densities(quarks[0][0].lattice());
                let passes = match channel.interpolator() {
                    Interpolator::Octet => octet(flavours),
                    Interpolator::Lambda => lambda(flavours),
                    Interpolator::Decuplet => decuplet(flavours),
                };
                for pass in passes {
                    contract(&mut field, quarks, &pass, channel.is_negative())?;
                    poll()?;
                }
                new.insert(projection.of(&field)?)
            }
        };
        correlators.push(sums[usize::from(channel == Baryon::NucleonUp)].clone());
    }
    Ok(correlators)
}

/// The quark whose flavour occurs once, or else the last, and then the two others.
pub(super) fn single_first([a, b, c]: [usize; 3]) -> [usize; 3] {
    match () {
        () if b == c => [a, b, c],
        () if a == c => [b, a, c],
        () => [c, a, b],
    }
}

/// The single quark is the d of a proton. The two others take the places of its u in both orders.
fn octet(flavours: [usize; 3]) -> Vec<Pass> {
    let [single, one, other] = single_first(flavours);
    let gamma = CHARGE_CONJUGATION * GammaProduct::FIVE;
    mean_over(vec![[single, one, other], [single, other, one]], gamma, [1.0; 2])
}

/// Λ = [2 (uΓd) s + (uΓs) d − (dΓs) u] / √6, with the single quark as s.
fn lambda(flavours: [usize; 3]) -> Vec<Pass> {
    let [s, u, d] = single_first(flavours);
    let gamma = CHARGE_CONJUGATION * GammaProduct::FIVE;
    let terms = [
        ([[u, d, s], [d, u, s]], [2.0, 2.0]),
        ([[u, s, d], [d, s, u]], [0.0, 2.0]),
        ([[s, u, d], [s, d, u]], [1.0, -1.0]),
    ];
    let passes = |(orders, weights): ([_; 2], [f64; 2])| {
        mean_over(orders.into(), gamma, weights.map(|weight| weight / 3.0))
    };
    terms.into_iter().flat_map(passes).collect()
}

/// The decuplet is symmetric in all flavours.
fn decuplet([a, b, c]: [usize; 3]) -> Vec<Pass> {
    let orders = vec![[a, b, c], [a, c, b], [b, a, c], [b, c, a], [c, a, b], [c, b, a]];
    let gammas = (0..3).map(|k| CHARGE_CONJUGATION * GammaProduct::new(1 << k));
    gammas.flat_map(|gamma| mean_over(orders.clone(), gamma, [2.0 / 3.0, 4.0 / 3.0])).collect()
}

/// A pass for each distinct order. All occur equally often.
fn mean_over(mut orders: Vec<[usize; 3]>, gamma: GammaProduct, weights: [f64; 2]) -> Vec<Pass> {
    orders.sort_unstable();
    orders.dedup();
    let weights = weights.map(|weight| weight / orders.len() as f64);
    orders.into_iter().map(|order| Pass { gamma, order, weights }).collect()
}

/// Adds the pass's terms to the first two densities: for both spins, and twice for the second.
fn contract(
    densities: &mut Field,
    quarks: [&[Spinor]; 3],
    pass: &Pass,
    is_negative: bool,
) -> Result<()> {
    let &Pass { gamma, order, weights } = pass;
    for parity in Parity::BOTH {
        let mut kernel = quarks[0][0].lattice().kernel("baryon_densities");
        let [first, second, third] =
            order.map(|n| kernel.read_each(quarks[n].iter().map(|column| column.on(parity))));
        let to = kernel.update(densities);
        kernel.run_on(parity, |x| {
            let bar = Rows::parameter(GAMMA_T * gamma.adjoint() * GAMMA_T);
            // The half is that of u u†.
            let weights = weights.map(|weight| Real::parameter(0.5 * weight));
            let column = |quark: FieldRefs, spin: Int, colour: Int| -> SiteSpinor {
                quark.at(spin * 3 + colour).load(x)
            };
            let sign = Real::parameter(if is_negative { -1.0 } else { 1.0 });
            let add = |a: ColourVector, b: ColourVector| -> ColourVector {
                from_fn(|i| {
                    Complex::new(b[i].re.mul_add(sign, a[i].re), b[i].im.mul_add(sign, a[i].im))
                })
            };
            let upper = |psi: SiteSpinor, s: usize| add(psi[s], psi[s + 2]);

            // Over the six orders of the source's colours, of which every other one is odd.
            let [down, up] = repeat(6, Value::zero(), |n, sums: [Complex; 2]| {
                let (a, odd) = (n >> 1, n & 1);
                let (b, c) = ((a + 1 + odd) % 3, (a + 2 - odd) % 3);
                let with_u = |quark: FieldRefs, s: usize, colour: Int| -> SiteSpinor {
                    let pair = [s, s + 2].map(|spin| column(quark, (spin as u32).into(), colour));
                    from_fn(|spin| add(pair[0][spin], pair[1][spin]))
                };

                let projected: [SiteSpinor; 2] = from_fn(|s| with_u(second, s, b));
                let start = (ColourVector::zero(), <[Complex; 2]>::zero());
                let (trace, exchange) = repeat(4, start, |spin, (trace, exchange)| {
                    let (partner, phase) = bar.element(spin);
                    let first = column(first, partner, a);
                    let pair = diquark(first, gamma, column(second, spin, b));
                    let trace = from_fn(|i| trace[i].plus_dot([(phase, pair[i])]));
                    let pairs = projected.map(|second| diquark(first, gamma, second));
                    let third = column(third, spin, c);
                    let term = |s: usize| (phase, dot(upper(third, s), pairs[s]));
                    (trace, from_fn(|s| exchange[s].plus_dot([term(s)])))
                });
                let direct: [Complex; 2] = from_fn(|s| dot(upper(with_u(third, s, c), s), trace));

                let [of_direct, of_exchange] = weights.map(|w| odd.equals(0).select(w, -w));
                from_fn(|s| sums[s] + direct[s] * of_direct + exchange[s] * of_exchange)
            });
            let mut densities: Densities = to.load(x);
            densities[0] = densities[0] + (down + up);
            densities[1] = densities[1] + up * 2.0;
            to.store(x, densities);
        })?;
    }
    Ok(())
}

/// ε_abc ψᵃᵀ Γ φᵇ.
fn diquark(psi: SiteSpinor, gamma: GammaProduct, phi: SiteSpinor) -> ColourVector {
    from_fn(|c| {
        let (a, b) = ((c + 1) % 3, (c + 2) % 3);
        Complex::dot((0..4).flat_map(|row| {
            let (column, power) = gamma.element(row);
            let phi = phi[column].map(|z| times_power_of_i(z, power));
            [(psi[row][a], phi[b]), (-psi[row][b], phi[a])]
        }))
    })
}

/// Σ aᵢbᵢ, without conjugation.
fn dot(a: ColourVector, b: ColourVector) -> Complex {
    Complex::dot(a.into_iter().zip(b))
}
