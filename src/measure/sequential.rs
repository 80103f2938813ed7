//! Sequential sources through a hadron's sink.
//!
//! A two-point function is linear in each quark line: C = Σₙ ηₙ† Sₙ, summed over the columns n and the
//! sink's slice. With S(x, y) = γ₅ S(y, x)† γ₅, inserting K into that line gives Σₙ χₙ†γ₅ K Sₙ, where
//! D χ = γ₅η. A meson's antiquark runs the other way, and gives Σₙ Sₙ†γ₅ K χₙ. For both,
//! that D has the opposite twisted mass.

use std::array::from_fn;

use num_complex::Complex64;

use super::COLUMNS;
use super::baryons::single_first;
use super::wave::Wave;
use crate::dirac::{SiteSpinor, Spinor};
use crate::lattice::Parity;
use crate::math::gamma::{GammaProduct, SpinMatrix};
use crate::params::keywords;
use crate::runtime::trace::{Complex, Int, Real, Value, number, repeat};
use crate::runtime::{Buffer, Result};

keywords! {
    /// The quark line that an operator is inserted into.
    Insertion {
        /// A meson's first quark.
        Quark,
        /// Its second.
        Antiquark,
        /// The sum over the two like quarks of a nucleon.
        U,
        /// Its single quark.
        D,
    }
}

keywords! {
    /// The spins in a nucleon's diquark.
    Diquark {
        /// All four.
        Full,
        /// The two of positive parity, which takes half the solves.
        Upper,
    }
}

/// The spin structure of a hadron at the sink and the source.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each solve")]
pub enum Hadron {
    Meson { sink: GammaProduct, source: GammaProduct },
    Nucleon { projector: SpinMatrix, diquark: Diquark },
}

impl Hadron {
    /// The nucleon with the projector that a channel names.
    pub fn nucleon(channel: &str, diquark: Diquark) -> Option<Self> {
        let [x, y, z, t] = [1, 2, 4, 8].map(|index| GammaProduct::new(index).matrix());
        let (unit, minus_i) = (SpinMatrix::identity(), -Complex64::I);
        let spin = match channel {
            "nucleon" => unit,
            "nucleon_up" => unit + x * y * minus_i,
            "nucleon_x" => y * z * minus_i,
            "nucleon_y" => z * x * minus_i,
            "nucleon_z" => x * y * minus_i,
            _ => return None,
        };
        Some(Self::Nucleon { projector: ((unit + t) * spin).scale(0.5), diquark })
    }

    /// The columns of a sequential source that differ. The others repeat them.
    pub fn columns(self) -> usize {
        if matches!(self, Self::Nucleon { diquark: Diquark::Upper, .. }) {
            COLUMNS / 2
        } else {
            COLUMNS
        }
    }
}

/// One term of a line's source.
#[derive(Clone, Copy, Debug)]
struct Term {
    /// The line's place in the contraction, and the quarks in the places that follow it in a cycle.
    place: usize,
    others: [usize; 2],
    weight: f64,
}

/// A quark of a hadron, with all the places in which it takes an operator.
#[derive(Clone, Debug)]
pub struct Line {
    /// Its number among the hadron's quarks.
    pub quark: usize,
    terms: Vec<Term>,
}

impl Insertion {
    /// The lines that each need a solve. A quark's flavour is the number of the first that is like it.
    pub(crate) fn lines(self, flavours: &[usize]) -> Vec<Line> {
        if let Self::Quark | Self::Antiquark = self {
            let place = usize::from(self == Self::Antiquark);
            return vec![Line {
                quark: place,
                terms: vec![Term { place, others: [1 - place; 2], weight: 1.0 }],
            }];
        }
        let [d, one, other] =
            single_first(flavours.try_into().expect("a nucleon has three quarks"));
        let mut orders = vec![[d, one, other], [d, other, one]];
        orders.dedup();
        let mut lines: Vec<Line> = Vec::new();
        for order in &orders {
            for place in if self == Self::D { 0..1 } else { 1..3 } {
                let others = [order[(place + 1) % 3], order[(place + 2) % 3]];
                let term = Term { place, others, weight: 1.0 / orders.len() as f64 };
                match lines.iter_mut().find(|line| line.quark == order[place]) {
                    Some(line) => line.terms.push(term),
                    None => lines.push(Line { quark: order[place], terms: vec![term] }),
                }
            }
        }
        lines
    }

    /// The quarks that it counts.
    pub(crate) fn multiplicity(self) -> f64 {
        if self == Self::U { 2.0 } else { 1.0 }
    }
}

impl Line {
    /// The quarks that make its source.
    pub fn spectators(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().flat_map(|term| term.others)
    }

    /// One column of its source on the `slice` of the sink, before smearing. The `wave` has the sink's
    /// momentum, and `quarks` gives each spectator's propagator to the sink.
    pub fn source<'a>(
        &self,
        hadron: Hadron,
        quarks: &dyn Fn(usize) -> &'a [Spinor],
        (slice, wave): (usize, Wave),
        column: usize,
    ) -> Result<Spinor> {
        let mut source = Spinor::zero(quarks(self.terms[0].others[0])[0].lattice());
        let five = GammaProduct::FIVE;
        for &Term { place, others, weight } in &self.terms {
            match hadron {
                // γ₅η = γ₅ Γ_sink† γ₅ S₂ γ₅ Γ_source†, and for the antiquark Γ_sink S₁ Γ_source γ₅.
                Hadron::Meson { sink, source: start } => {
                    let (left, right, wave) = match place {
                        0 => (five * sink.adjoint() * five, five * start.adjoint(), wave),
                        _ => (sink, start * five, wave.reversed()),
                    };
                    let right = right.matrix();
                    let spin = (0..4).find(|&row| right[(row, column / 3)] != Complex64::ZERO);
                    let spin = spin.expect("a gamma matrix has an element in each column");
                    let from = &quarks(others[0])[3 * spin + column % 3];
                    spin_multiple(
                        &mut source,
                        left.matrix() * right[(spin, column / 3)],
                        from,
                        (slice, wave),
                    )?;
                }
                Hadron::Nucleon { projector, diquark } => {
                    let factors = nucleon_factors(projector, diquark, place, column / 3, weight);
                    add_diquarks(
                        &mut source,
                        &factors,
                        others.map(quarks),
                        (slice, wave),
                        column % 3,
                    )?;
                }
            }
        }
        Ok(source)
    }
}

/// Sets `out` to a matrix in spin times ψ times a wave, on one slice.
fn spin_multiple(
    out: &mut Spinor,
    matrix: SpinMatrix,
    psi: &Spinor,
    (slice, wave): (usize, Wave),
) -> Result<()> {
    let lattice = psi.lattice();
    for parity in Parity::BOTH {
        let mut kernel = lattice.kernel("meson_sequential_source");
        let (from, to) = (kernel.read(psi.on(parity)), kernel.update(out.on_mut(parity)));
        kernel.run_on_slice(slice, Some(parity), |x| {
            let (psi, phase): (SiteSpinor, _) = (from.load(x), wave.at(x, lattice));
            let element = |z: Complex64| Complex::new(Real::parameter(z.re), Real::parameter(z.im));
            let rows: [[Complex; 4]; 4] = from_fn(|i| from_fn(|j| element(matrix[(i, j)])));
            let product: SiteSpinor = rows
                .map(|row| from_fn(|c| Complex::dot((0..4).map(|j| (row[j], psi[j][c]))) * phase));
            to.store(x, product);
        })?;
    }
    Ok(())
}

/// The nucleon is ε_abc ε_a′b′c′ Σ W S₁_αα′ S₂_ββ′ S₃_γγ′, with W = B_αβ (B_α′β′ T_γ′γ + B_α′γ′ T_β′γ).
///
/// These are γ₅ times the `weight` times W, for the line in one `place` with the source spin `spin`: as
/// `[source spins of the two others][their sink spins][the line's sink spin]`.
fn nucleon_factors(
    projector: SpinMatrix,
    diquark: Diquark,
    place: usize,
    spin: usize,
    weight: f64,
) -> Vec<[f64; 2]> {
    let upper = (SpinMatrix::identity() + GammaProduct::new(8).matrix()).scale(0.5);
    // B = γ_x γ_z.
    let b = GammaProduct::new(5).matrix()
        * if diquark == Diquark::Upper { upper } else { SpinMatrix::identity() };
    let in_places = |own: usize, others: usize| -> [usize; 3] {
        from_fn(|p| [own, others / 4, others % 4][(p + 3 - place) % 3])
    };
    let factor = |n: usize| {
        let (sink, source) = (in_places(n % 4, n / 4 % 16), in_places(spin, n / 64));
        let direct = b[(source[0], source[1])] * projector[(source[2], sink[2])];
        let exchange = b[(source[0], source[2])] * projector[(source[1], sink[2])];
        let z =
            b[(sink[0], sink[1])] * (direct + exchange) * if n % 4 < 2 { weight } else { -weight };
        [z.re, z.im]
    };
    (0..16 * 16 * 4).map(factor).collect()
}

/// Adds the wave times the conjugate of the `factors` times the diquarks of two propagators, on one slice.
/// The source colour that they lack is `colour`.
fn add_diquarks(
    out: &mut Spinor,
    factors: &[[f64; 2]],
    quarks: [&[Spinor]; 2],
    (slice, wave): (usize, Wave),
    colour: usize,
) -> Result<()> {
    let lattice = quarks[0][0].lattice();
    let factors = Buffer::with(lattice.device(), factors)?;
    for parity in Parity::BOTH {
        let mut kernel = lattice.kernel("nucleon_sequential_source");
        let [first, second] =
            quarks.map(|quark| kernel.read_each(quark.iter().map(|column| column.on(parity))));
        let factors = kernel.read_table(&factors, 8);
        let to = kernel.update(out.on_mut(parity));
        kernel.run_on_slice(slice, Some(parity), |x| {
            // Over the two orders of the source's colours, and its spins.
            let sum = repeat(2 * 16, SiteSpinor::zero(), |n, mut sum| {
                let (odd, spins) = (n >> 4, n & 15);
                let sign = odd.equals(0).select::<Real>(1.0.into(), (-1.0).into());
                let column = |spin: Int, step: Int| spin * 3 + (number(colour) + step) % 3;
                let p: SiteSpinor = first.at(column(spins >> 2, odd + 1)).load(x);
                let q: SiteSpinor = second.at(column(spins & 3, Int::from(2) - odd)).load(x);
                for (pair, (a, b)) in p.into_iter().flat_map(|a| q.map(|b| (a, b))).enumerate() {
                    let cross =
                        |j: usize, k: usize| Complex::dot([(a[j], b[k]), (-a[k], b[j])]) * sign;
                    let diquark = [cross(1, 2), cross(2, 0), cross(0, 1)];
                    let w: [Complex; 4] = factors.load(spins * 16 + pair as u32, 0);
                    sum =
                        from_fn(|spin| from_fn(|i| sum[spin][i].plus_dot([(w[spin], diquark[i])])));
                }
                sum
            });
            let (before, phase): (SiteSpinor, _) = (to.load(x), wave.at(x, lattice));
            let after: SiteSpinor =
                from_fn(|s| from_fn(|i| before[s][i].plus_dot([(sum[s][i].conj(), phase)])));
            to.store(x, after);
        })?;
    }
    Ok(())
}
