//! The operator of sea quarks: D̂ = D_ee − D_eo D_oo⁻¹ D_oe on the even sites.
//!
//! det D = det D_oo det D̂, and γ₅D̂ is Hermitian. D̂⁻¹ b is the even part of D⁻¹ (b, 0).

use std::array::from_fn;
use std::borrow::Borrow;
use std::slice::{from_mut, from_ref};

use super::hop::Hop;
use super::{Dirac, Operator, SPINOR_REALS, SiteSpinor};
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
        Ok(Hop { hopped, dagger, added, clover: operator.term_on(psi) })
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

impl Dirac {
    /// D̂ for fields in this precision. Collective.
    pub fn schur_operator(&self, precision: Precision) -> Result<Box<dyn Linear + '_>> {
        Ok(match precision {
            Precision::Double => Box::new(Schur(self.exact())),
            _ => Box::new(Schur(self.rounded_whole(precision)?)),
        })
    }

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
    pub fn hermitian_schur(&self, even: &[Field], odd: &[Field]) -> Result<Vec<Field>> {
        let exact = self.exact();
        let mut products = exact.columns(Parity::Even, even.len());
        let (hopped, added) = (Some((-0.5, odd)), Some((0.5 / exact.kappa, even)));
        exact.hopping.apply(
            &mut products,
            Hop { hopped, dagger: false, added, clover: exact.term_on(even) },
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

/// A spinor η with the weight exp(−η†η), on the even sites that quarks on these links have.
pub fn gaussian_spinor(gauge: &Gauge, key: Key, update: u32) -> Result<Field> {
    let lattice = gauge.lattice();
    let mut eta = Field::new(lattice, Sites::Only(Parity::Even), SPINOR_REALS);
    let mut kernel = lattice.kernel("gaussian_spinor");
    let to = kernel.overwrite(&mut eta);
    kernel.run_on(Parity::Even, |x| {
        let update = Int::parameter(update);
        let noise: [Complex; 12] = from_fn(|draw| x.gaussian(key, update, draw as u32));
        to.store(x, is_outside(gauge, x).select(Value::zero(), noise));
    })?;
    Ok(eta)
}
