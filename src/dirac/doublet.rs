//! The heavy doublet of twisted-mass quarks: 2κD = B − κH, with B = A + iμγ₅τ₃ − ετ₁.
//!
//! B⁻¹ = (A − iμγ₅τ₃ + ετ₁) Y, where Y = (A² + μ² − ε²)⁻¹. A field has both flavours on each site. They
//! hop as two columns of the tuned kernel, and a site kernel before and after each hop mixes them.

use std::array::from_fn;
use std::borrow::Borrow;
use std::slice::{from_mut, from_ref};
use std::sync::Arc;

use super::clover::{self, Packed, log_determinant, on_both, rounded, unpack};
use super::hop::{Hop, Hopping};
use super::twisted::{logarithmic_derivative, squared};
use super::{Action, Derivative, DiracError, SPINOR_REALS, Spinor, fermion};
use crate::gauge::Gauge;
use crate::lattice::{Field, FieldRefs, Lattice, Site, Sites};
use crate::runtime::trace::{Complex, Real, Value};
use crate::runtime::{MAX_COLUMNS, Precision, Result};
use crate::sea::{HermitianRoot, NoVariation, SeaOperator, Term, Variation};
use crate::solver::{Fermion, Linear, OperatorSizes, QuarkField, Workspace};

/// The reals of both flavours on a site.
const REALS: usize = 2 * SPINOR_REALS;

/// The fields whose flavours hop together.
const BATCH: usize = MAX_COLUMNS / 2;

/// Two spins of each flavour, of one chirality.
type Chiral = [[Complex; 6]; 2];

/// The operator in one precision. Every method is collective. Its copies share all fields.
#[derive(Clone)]
pub struct Doublet {
    hopping: Arc<Hopping>,
    kappa: f64,
    /// In the units of A, as is `epsilon`.
    mu: f64,
    epsilon: f64,
    /// A and Y, unless they are numbers.
    blocks: Option<[clover::Term; 2]>,
}

/// A matrix on a site.
#[derive(Clone, Copy, PartialEq)]
enum Matrix {
    Unit,
    B {
        dagger: bool,
    },
    Inverse {
        dagger: bool,
    },
    /// γ₅τ₁, which makes D Hermitian.
    Turn,
}

/// A factor times a matrix times both flavours, which are one field or two.
type Part<'f> = (f64, Matrix, &'f [Field]);

/// The operator a S + b L H B⁻¹ H R.
struct TwoHops {
    /// a and S.
    staying: (f64, Matrix),
    /// b and L.
    after: (f64, Matrix),
    /// R.
    before: Matrix,
}

impl Doublet {
    /// The operator of `action` on these links, which it holds.
    pub fn new(gauge: &Arc<Gauge>, action: &Action) -> Result<Self, DiracError> {
        let kappa = action.kappa();
        let [mu, epsilon] =
            [action.mu, action.epsilon.unwrap_or(0.0)].map(|mass| 2.0 * kappa * mass);
        let mut doublet =
            Self { hopping: action.hopping(gauge)?.into(), kappa, mu, epsilon, blocks: None };
        if let Some(a) = action.term(gauge)? {
            let y = on_both(|p| clover::inverse(&squared(&a[p as usize], doublet.shift())?))?;
            doublet.blocks = Some([a, y]);
        }
        Ok(doublet)
    }

    pub fn hopping(&self) -> &Hopping {
        &self.hopping
    }

    /// Those of a doublet, given those of one flavour.
    pub(super) fn sizes_from(one: OperatorSizes) -> OperatorSizes {
        let (column_bytes, diagonal_reals) = (2 * one.column_bytes, 2 * one.diagonal_reals);
        OperatorSizes { field_reals: REALS, column_bytes, diagonal_reals, ..one }
    }

    /// The spinor ψ as one `flavour` of a doublet whose other is zero.
    pub fn embedded(psi: Spinor, flavour: usize) -> Result<QuarkField> {
        let embed = |part: Field| {
            let mut joined = like(&part, REALS);
            let mut flavours = [part.zeros_like(), part];
            flavours.rotate_left(1 - flavour);
            copy(from_mut(&mut joined), &flavours).map(|()| joined)
        };
        let [even, odd] = psi.0.map(embed);
        Ok(QuarkField([even?, odd?]))
    }

    /// The spinors of both flavours.
    pub fn flavours(psi: QuarkField) -> Result<[Spinor; 2]> {
        let [even, odd] = psi.0.map(|part| split(&part));
        let ([even_0, even_1], [odd_0, odd_1]) = (even?, odd?);
        Ok([QuarkField([even_0, odd_0]), QuarkField([even_1, odd_1])])
    }

    /// μ² − ε².
    fn shift(&self) -> f64 {
        self.mu * self.mu - self.epsilon * self.epsilon
    }

    pub(super) fn rounded(&self, precision: Precision) -> Result<Self> {
        let blocks = match &self.blocks {
            Some([a, y]) => Some([rounded(a, precision)?, rounded(y, precision)?]),
            None => None,
        };
        Ok(Self { hopping: self.hopping.rounded(precision)?, blocks, ..*self })
    }

    /// Sets both flavours of `out`, which are one field or two, to the sum of the `parts`.
    fn combine(&self, out: &mut [Field], parts: &[Part]) -> Result<()> {
        let parity = out[0].parity().expect("a doublet is kept by parity");
        let (lattice, count) = (self.hopping.gauge().lattice(), out.len());
        let mut kernel = lattice.kernel("doublet_site");
        let from = Vec::from_iter(parts.iter().map(|part| kernel.read_each(part.2)));
        let needs_blocks =
            parts.iter().any(|part| matches!(part.1, Matrix::B { .. } | Matrix::Inverse { .. }));
        let blocks = (self.blocks.as_ref().filter(|_| needs_blocks))
            .map(|terms| terms.each_ref().map(|term| kernel.read(&term[parity as usize])));
        let to = kernel.overwrite_each(out);
        let of_parts = parts.iter().flat_map(|part| [part.0, part.1.number(), part.2.len() as f64]);
        let numbers = of_parts.chain([self.mu, self.epsilon, count as f64]);
        kernel.fixed(numbers.map(f64::to_bits)).run_on(parity, |x| {
            let sums: [Chiral; 2] = from_fn(|chirality| {
                let blocks =
                    blocks.map(|both| both.map(|f| f.load_from(x, chirality * Packed::REALS)));
                let terms = parts.iter().zip(&from).map(|(&(factor, matrix, fields), &from)| {
                    let psi = load(from, fields.len(), x, chirality);
                    let product = self.times(matrix, blocks, chirality, psi);
                    product.map(|spins| spins.map(|z| z * Real::parameter(factor)))
                });
                let sum = terms.reduce(|a, b| from_fn(|f| from_fn(|i| a[f][i] + b[f][i])));
                sum.expect("a sum has a part")
            });
            store(to, count, x, sums);
        })?;
        Ok(())
    }

    fn times(
        &self,
        matrix: Matrix,
        blocks: Option<[Packed; 2]>,
        chirality: usize,
        psi: Chiral,
    ) -> Chiral {
        let gamma5 = if chirality == 0 { 1.0 } else { -1.0 };
        let block = |which: usize, number: f64, psi: Chiral| -> Chiral {
            psi.map(|spins| match blocks {
                Some(both) => from_fn(|i| {
                    Complex::dot((0..6).map(|j| (unpack(&both[which], i, j), spins[j])))
                }),
                None => spins.map(|z| z * Real::parameter(number)),
            })
        };
        let (psi, sign, dagger) = match matrix {
            Matrix::Unit => return psi,
            Matrix::Turn => return [psi[1], psi[0]].map(|spins| spins.map(|z| z * gamma5)),
            Matrix::B { dagger } => (psi, 1.0, dagger),
            Matrix::Inverse { dagger } => (block(1, 1.0 / (1.0 + self.shift()), psi), -1.0, dagger),
        };
        let mu = Real::parameter(sign * gamma5 * if dagger { -self.mu } else { self.mu });
        let epsilon = Real::parameter(sign * self.epsilon);
        let a_psi = block(0, 1.0, psi);
        from_fn(|f| {
            from_fn(|i| a_psi[f][i] + psi[f][i].times_i() * [mu, -mu][f] - psi[1 - f][i] * epsilon)
        })
    }

    fn hop(&self, out: &mut [Field], psi: &[Field], dagger: bool) -> Result<()> {
        self.hopping.apply(out, Hop { hopped: Some((1.0, psi)), dagger, ..Hop::default() })
    }

    /// One parity of 2κD ψ or its adjoint, given columns on the `same` parity and on the `other`.
    pub(super) fn full(
        &self,
        out: &mut [Field],
        same: &[Field],
        other: &[Field],
        dagger: bool,
    ) -> Result<()> {
        out.iter_mut().zip(same).zip(other).try_for_each(|((out, same), other)| {
            let hopped = (-self.kappa, Matrix::Unit, &self.hopped(other, dagger)?[..]);
            self.combine(from_mut(out), &[(1.0, Matrix::B { dagger }, from_ref(same)), hopped])
        })
    }

    /// γ₅τ₁ ψ.
    pub(super) fn turned(&self, psi: &Field) -> Result<Field> {
        let mut turned = psi.zeros_like();
        self.combine(from_mut(&mut turned), &[(1.0, Matrix::Turn, from_ref(psi))]).map(|()| turned)
    }

    /// Both flavours of H ψ, or of H† ψ.
    fn hopped(&self, psi: &Field, dagger: bool) -> Result<[Field; 2]> {
        let other = Sites::Only(psi.parity().expect("a doublet is kept by parity").other());
        let mut out = [(); 2]
            .map(|()| Field::in_precision(psi.lattice(), other, SPINOR_REALS, psi.precision()));
        self.hop(&mut out, &split(psi)?, dagger).map(|()| out)
    }

    /// Applies a `form` to columns on the even sites. With `dagger`, H and B⁻¹ are their adjoints.
    fn two_hops(
        &self,
        out: &mut [Field],
        psi: &[Field],
        form: TwoHops,
        dagger: bool,
        work: &mut Workspace,
    ) -> Result<()> {
        let TwoHops { staying: (a, s), after: (b, l), before } = form;
        for (out, psi) in out.chunks_mut(BATCH).zip(psi.chunks(BATCH)) {
            let count = 2 * psi.len();
            let [even, odd] =
                work.on_both_parities(&like(&psi[0], SPINOR_REALS), [count, 2 * count]);
            let (odd, mixed) = odd.split_at_mut(count);
            for (flavours, psi) in even.chunks_mut(2).zip(psi) {
                self.combine(flavours, &[(1.0, before, from_ref(psi))])?;
            }
            self.hop(odd, even, dagger)?;
            for (mixed, odd) in mixed.chunks_mut(2).zip(odd.chunks(2)) {
                self.combine(mixed, &[(1.0, Matrix::Inverse { dagger }, odd)])?;
            }
            self.hop(even, mixed, dagger)?;
            for ((out, psi), hopped) in out.iter_mut().zip(psi).zip(even.chunks(2)) {
                self.combine(from_mut(out), &[(a, s, from_ref(psi)), (b, l, hopped)])?;
            }
        }
        Ok(())
    }

    /// Both flavours of the odd part that makes D ψ vanish on the odd sites.
    fn odd_flavours(&self, even: &Field) -> Result<[Field; 2]> {
        let hopped = self.hopped(even, false)?;
        let mut odd = hopped.each_ref().map(Field::zeros_like);
        self.combine(&mut odd, &[(self.kappa, Matrix::Inverse { dagger: false }, &hopped)])?;
        Ok(odd)
    }
}

impl Matrix {
    /// Tells it from the others.
    fn number(self) -> f64 {
        match self {
            Self::Unit => 0.0,
            Self::Turn => 1.0,
            Self::B { dagger } => 2.0 + f64::from(dagger),
            Self::Inverse { dagger } => 4.0 + f64::from(dagger),
        }
    }
}

/// A zero field of the sites and the precision of another.
fn like(field: &Field, reals: usize) -> Field {
    Field::in_precision(field.lattice(), field.sites(), reals, field.precision())
}

/// One chirality of both flavours, from this `count` of fields.
fn load(fields: FieldRefs, count: usize, x: Site, chirality: usize) -> Chiral {
    from_fn(|flavour| {
        let (field, first) = if count == 1 { (0, flavour * SPINOR_REALS) } else { (flavour, 0) };
        fields.at(field as u32).load_from(x, first + chirality * SPINOR_REALS / 2)
    })
}

fn store(fields: FieldRefs, count: usize, x: Site, [upper, lower]: [Chiral; 2]) {
    let reals = [[upper[0], lower[0]], [upper[1], lower[1]]].reals();
    for (field, reals) in (0u32..).zip(reals.chunks(REALS / count)) {
        fields.at(field).store_from(x, 0, reals);
    }
}

/// Copies both flavours from one field or two, to two or one.
fn copy(out: &mut [Field], psi: &[Field]) -> Result<()> {
    let parity = psi[0].parity().expect("a doublet is kept by parity");
    let count = out.len();
    let mut kernel = psi[0].lattice().kernel("doublet_flavours");
    let (from, to) = (kernel.read_each(psi), kernel.overwrite_each(out));
    kernel.run_on(parity, |x| store(to, count, x, from_fn(|c| load(from, psi.len(), x, c))))?;
    Ok(())
}

fn split(psi: &Field) -> Result<[Field; 2]> {
    let mut flavours = [(); 2].map(|()| like(psi, SPINOR_REALS));
    copy(&mut flavours, from_ref(psi)).map(|()| flavours)
}

/// M = 1 − κ² B⁻¹ H B⁻¹ H, or else D̂, of an operator that is owned or borrowed.
struct OnEvenSites<O> {
    operator: O,
    is_schur: bool,
}

impl<O: Borrow<Doublet>> Linear for OnEvenSites<O> {
    fn apply(
        &self,
        out: &mut [Field],
        psi: &[Field],
        dagger: bool,
        work: &mut Workspace,
    ) -> Result<()> {
        let operator = self.operator.borrow();
        let kappa = operator.kappa;
        let inverse = Matrix::Inverse { dagger };
        let unit = Matrix::Unit;
        let form = if self.is_schur {
            let staying = (0.5 / kappa, Matrix::B { dagger });
            TwoHops { staying, after: (-0.5 * kappa, unit), before: unit }
        } else {
            let (after, before) = if dagger { (unit, inverse) } else { (inverse, unit) };
            TwoHops { staying: (1.0, unit), after: (-kappa * kappa, after), before }
        };
        operator.two_hops(out, psi, form, dagger, work)
    }
}

impl Doublet {
    fn on_even_sites(&self, precision: Precision, is_schur: bool) -> Result<Box<dyn Linear + '_>> {
        Ok(match precision {
            Precision::Double => Box::new(OnEvenSites { operator: self, is_schur }),
            _ => Box::new(OnEvenSites { operator: self.rounded(precision)?, is_schur }),
        })
    }
}

impl Fermion for Doublet {
    fn lattice(&self) -> &Lattice {
        self.hopping.gauge().lattice()
    }

    fn sizes(&self) -> OperatorSizes {
        Self::sizes_from(fermion::sizes(self.hopping.options().compression, self.blocks.is_some()))
    }

    fn is_open_in_time(&self) -> bool {
        self.hopping.gauge().is_open()
    }

    fn normalisation(&self) -> f64 {
        2.0 * self.kappa
    }

    fn apply(&self, out: &mut Field, same: &Field, other: &Field) -> Result<()> {
        self.full(from_mut(out), from_ref(same), from_ref(other), false)
    }

    fn back_substitute(&self, x: &mut Field, b: Option<&Field>, other: &Field) -> Result<()> {
        let inverse = Matrix::Inverse { dagger: false };
        let hopped = self.hopped(other, false)?;
        let mut parts = vec![(self.kappa, inverse, &hopped[..])];
        parts.extend(b.map(|b| (self.normalisation(), inverse, from_ref(b))));
        self.combine(from_mut(x), &parts)
    }

    fn preconditioned(&self, precision: Precision) -> Result<Box<dyn Linear + '_>> {
        self.on_even_sites(precision, false)
    }

    fn suits_bicgstab(&self) -> bool {
        false
    }
}

impl HermitianRoot for Doublet {
    fn times(&self, psi: &Field) -> Result<Field> {
        let mut product = psi.zeros_like();
        let schur = self.schur_operator(Precision::Double)?;
        let work = &mut Workspace::default();
        schur.apply(from_mut(&mut product), from_ref(psi), false, work)?;
        self.turned(&product)
    }
}

impl SeaOperator for Doublet {
    fn schur_operator(&self, precision: Precision) -> Result<Box<dyn Linear + '_>> {
        self.on_even_sites(precision, true)
    }

    fn hermitian_root(&self) -> Option<&dyn HermitianRoot> {
        Some(self)
    }

    fn vary_squares(&self, x: &[Field], weights: &[f64], sum: &mut dyn Variation) -> Result<()> {
        let most = Derivative::MAX_TERMS / 2;
        for (x, weights) in x.chunks(most).zip(weights.chunks(most)) {
            let parts = |x: &Field| {
                let z = HermitianRoot::times(self, x)?;
                Ok([split(&z)?, self.odd_flavours(&z)?, split(x)?, self.odd_flavours(x)?])
            };
            let parts = x.iter().map(parts).collect::<Result<Vec<_>>>()?;
            // δQ = γ₅τ₁ δD pairs each flavour of x with the other of z.
            let terms = parts.iter().zip(weights).flat_map(|([z, z_odd, x, x_odd], &weight)| {
                [0, 1].map(|f| Term {
                    weight,
                    z: [&z[1 - f], &z_odd[1 - f]],
                    x: [&x[f], &x_odd[f]],
                })
            });
            sum.add(&Vec::from_iter(terms))?;
        }
        Ok(())
    }

    fn log_determinant(&self) -> Result<f64> {
        let Some([[_, odd], _]) = &self.blocks else { return Ok(0.0) };
        Ok(0.5 * log_determinant(&squared(odd, self.shift())?)?.0)
    }

    fn vary_determinant(&self, weight: f64, sum: &mut dyn Variation) -> Result<(), NoVariation> {
        let Some([[_, odd], _]) = &self.blocks else { return Ok(()) };
        let derivative = logarithmic_derivative(odd, self.shift())?;
        Ok(sum.add_on_odd_sites(2.0 * self.kappa * weight, &derivative)?)
    }
}
