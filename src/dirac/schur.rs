//! The operator of sea quarks: D̂ = D_ee − D_eo D_oo⁻¹ D_oe on the even sites.
//!
//! det D = det D_oo det D̂, and without a twisted mass γ₅D̂ is Hermitian. D̂⁻¹ b is the even part of D⁻¹ (b, 0).

use std::array::from_fn;
use std::borrow::Borrow;
use std::slice::{from_mut, from_ref};

use super::clover::log_determinant;
use super::hop::Hop;
use super::twisted::{logarithmic_derivative, squared};
use super::{Derivative, Dirac, DiracError, Operator, SPINOR_REALS, SiteSpinor, Term};
use crate::gauge::Gauge;
use crate::lattice::{Field, Parity, Site, Sites};
use crate::math::random::Key;
use crate::runtime::fused::Fused;
use crate::runtime::trace::{Complex, Flag, Int, Value};
use crate::runtime::{Precision, Result};
use crate::solver::{Linear, Workspace};

/// D̂, of an operator that is owned or borrowed.
struct Schur<O>(O);

impl<O: Borrow<Operator>> Schur<O> {
    /// Does the first hop, and returns the terms of the second.
    fn begin<'a>(
        &'a self,
        psi: &'a [Field],
        dagger: bool,
        work: &'a mut Workspace,
    ) -> Result<Hop<'a>> {
        let operator = self.0.borrow();
        let between = work.fields(&psi[0], Sites::Only(Parity::Odd), psi.len());
        operator.dslash(between, psi, dagger)?;
        let hopped = Some((-0.5 * operator.kappa, &*between));
        let added = Some((0.5 / operator.kappa, psi));
        Ok(Hop { hopped, dagger, added, diagonal: operator.term_on(psi, dagger) })
    }
}

impl<O: Borrow<Operator>> Linear for Schur<O> {
    fn apply(
        &self,
        out: &mut [Field],
        psi: &[Field],
        dagger: bool,
        work: &mut Workspace,
    ) -> Result<()> {
        self.0.borrow().hopping.apply(out, self.begin(psi, dagger, work)?)
    }

    fn apply_then(
        &self,
        psi: &[Field],
        dagger: bool,
        work: &mut Workspace,
        pass: Fused<Field>,
    ) -> Result<()> {
        self.0.borrow().hopping.apply_then(self.begin(psi, dagger, work)?, pass)
    }
}

/// What the sea asks of the operator of one flavour or of a doublet. Q̂ is the Hermitian operator whose
/// square is D̂†D̂. Every method is collective.
pub trait SeaOperator {
    /// D̂ for fields in this precision.
    fn schur_operator(&self, precision: Precision) -> Result<Box<dyn Linear + '_>>;

    /// Q̂ ψ.
    fn hermitian_schur(&self, psi: &Field) -> Result<Field>;

    /// Adds the variation Σ w Re (Q̂x)† δQ̂ x to `sum`, for columns `x` with these `weights`.
    fn vary_squares(&self, x: &[Field], weights: &[f64], sum: &mut Derivative) -> Result<()>;

    /// ln |det D_oo| for each flavour, but for a constant.
    fn log_determinant(&self) -> Result<f64>;

    /// Adds the variation of `weight` times that to `sum`.
    fn vary_determinant(&self, weight: f64, sum: &mut Derivative) -> Result<(), DiracError>;
}

impl SeaOperator for Dirac {
    fn schur_operator(&self, precision: Precision) -> Result<Box<dyn Linear + '_>> {
        Ok(match precision {
            Precision::Double => Box::new(Schur(self.exact())),
            _ => Box::new(Schur(self.rounded_whole(precision)?)),
        })
    }

    fn hermitian_schur(&self, psi: &Field) -> Result<Field> {
        assert!(!self.is_twisted(), "γ₅D̂ is not Hermitian");
        gamma5(&self.schur(psi)?)
    }

    fn vary_squares(&self, x: &[Field], weights: &[f64], sum: &mut Derivative) -> Result<()> {
        let most = Derivative::MAX_TERMS;
        for (x, weights) in x.chunks(most).zip(weights.chunks(most)) {
            let x_odd = self.odd_parts(x)?;
            let z = self.hermitian_products(x, &x_odd)?;
            let z_odd = self.odd_parts(&z)?;
            let term = |k: usize| Term {
                weight: weights[k],
                z: [&z[k], &z_odd[k]],
                x: [&x[k], &x_odd[k]],
            };
            sum.add(&Vec::from_iter((0..x.len()).map(term)))?;
        }
        Ok(())
    }

    fn log_determinant(&self) -> Result<f64> {
        let Operator { clover: Some([_, odd]), mu: [_, mu], .. } = self.exact() else {
            return Ok(0.0);
        };
        if *mu == 0.0 {
            return Ok(log_determinant(odd)?.0);
        }
        Ok(0.5 * log_determinant(&squared(odd, mu * mu)?)?.0)
    }

    fn vary_determinant(&self, weight: f64, sum: &mut Derivative) -> Result<(), DiracError> {
        let Operator {
            clover: Some([_, odd]),
            inverse: Some([_, inverse]),
            mu: [_, mu],
            kappa,
            ..
        } = self.exact()
        else {
            return Ok(());
        };
        let twisted = (*mu != 0.0).then(|| logarithmic_derivative(odd, mu * mu)).transpose()?;
        Ok(sum.add_on_odd_sites(2.0 * kappa * weight, twisted.as_ref().unwrap_or(inverse))?)
    }
}

impl Dirac {
    /// D̂ ψ. Collective.
    pub fn schur(&self, psi: &Field) -> Result<Field> {
        let mut out = psi.zeros_like();
        let work = &mut Workspace::default();
        Schur(self.exact()).apply(from_mut(&mut out), from_ref(psi), false, work)?;
        Ok(out)
    }

    /// For up to twelve `even` parts, the odd ones that make D ψ vanish on the odd sites. Collective.
    pub fn odd_parts(&self, even: &[Field]) -> Result<Vec<Field>> {
        let exact = self.exact();
        let mut odd = exact.columns(Parity::Odd, even.len());
        exact.dslash_plus(&mut odd, (exact.kappa, even), None, false)?;
        Ok(odd)
    }

    /// Each γ₅ D̂ ψ, given the [`Dirac::odd_parts`]. Collective.
    fn hermitian_products(&self, even: &[Field], odd: &[Field]) -> Result<Vec<Field>> {
        let exact = self.exact();
        let mut products = exact.columns(Parity::Even, even.len());
        let (hopped, added) = (Some((-0.5, odd)), Some((0.5 / exact.kappa, even)));
        exact.hopping.apply(
            &mut products,
            Hop { hopped, dagger: false, added, diagonal: exact.term_on(even, false) },
        )?;
        products.into_iter().map(|product| gamma5(&product)).collect()
    }
}

/// γ₅ ψ, for a field of one parity.
pub fn gamma5(psi: &Field) -> Result<Field> {
    let parity = psi.parity().expect("a spinor is kept by parity");
    let mut out = psi.zeros_like();
    let mut kernel = psi.lattice().kernel("gamma5");
    let (from, to) = (kernel.read(psi), kernel.overwrite(&mut out));
    kernel.run_on(parity, |x| to.store(x, site_gamma5(from.load(x))))?;
    Ok(out)
}

fn site_gamma5([a, b, c, d]: SiteSpinor) -> SiteSpinor {
    [a, b, c.map(|z| -z), d.map(|z| -z)]
}

/// Whether x lies on an open boundary, where quarks vanish.
pub fn is_outside(gauge: &Gauge, x: Site) -> Flag {
    if !gauge.is_open() {
        return Int::from(0).equals(1);
    }
    let t = x.coordinates()[3];
    let last = gauge.lattice().geometry().size()[3] as u32 - 1;
    t.equals(0) | t.equals(Int::parameter(last))
}

/// A field η of this many `flavours` with the weight exp(−η†η), on the even sites that quarks on these
/// links have.
pub fn gaussian_spinor(gauge: &Gauge, flavours: usize, key: Key, update: u32) -> Result<Field> {
    let lattice = gauge.lattice();
    let mut eta = Field::new(lattice, Sites::Only(Parity::Even), flavours * SPINOR_REALS);
    let mut kernel = lattice.kernel("gaussian_spinor");
    let to = kernel.overwrite(&mut eta);
    kernel.run_on(Parity::Even, |x| {
        let update = Int::parameter(update);
        for flavour in 0..flavours {
            let noise: [Complex; 12] =
                from_fn(|draw| x.gaussian(key, update, (12 * flavour + draw) as u32));
            let noise = is_outside(gauge, x).select(Value::zero(), noise);
            to.store_from(x, flavour * SPINOR_REALS, &noise.reals());
        }
    })?;
    Ok(eta)
}
