//! The operator B − κH in one precision, whole and even-odd preconditioned.
//!
//! B is A + iμγ₅, where A is the clover term, or 1. With p the parity of the result and q the other
//! one, the preconditioned operator is M = 1 − κ² B_p⁻¹ H B_q⁻¹ H.

use std::sync::Arc;

use num_complex::Complex64;

use super::SPINOR_REALS;
use super::clover::Term;
use super::hop::{Diagonal, Hop, Hopping, Placement};
use crate::lattice::{Field, Lattice, Parity, Sites};
use crate::runtime::{Precision, Result};
use crate::solver::Workspace;

/// Every method is collective, and takes up to twelve columns of one parity in this precision. Its
/// copies share all fields.
#[derive(Clone)]
pub struct Operator {
    pub hopping: Arc<Hopping>,
    pub kappa: f64,
    /// A. The preconditioned operator does without it.
    pub clover: Option<Term>,
    /// A⁻¹, or the factors of B⁻¹ where μ is not 0; `None` without a clover term.
    pub inverse: Option<Term>,
    /// μ on each parity, in the units of A.
    pub mu: [f64; 2],
    /// Whether it has −μ in place of that.
    pub is_conjugate: bool,
}

impl Operator {
    /// One without a twisted mass.
    pub fn new(hopping: Hopping, kappa: f64, clover: Option<Term>, inverse: Option<Term>) -> Self {
        Self { hopping: hopping.into(), kappa, clover, inverse, mu: [0.0; 2], is_conjugate: false }
    }

    /// Whether B is anything but 1.
    pub fn has_diagonal(&self) -> bool {
        self.inverse.is_some() || self.mu != [0.0; 2]
    }

    pub fn lattice(&self) -> &Lattice {
        self.hopping.gauge().lattice()
    }

    pub fn precision(&self) -> Precision {
        self.hopping.options().precision
    }

    /// Zero columns in this precision.
    pub fn columns(&self, parity: Parity, count: usize) -> Vec<Field> {
        let sites = Sites::Only(parity);
        let column = |_| Field::in_precision(self.lattice(), sites, SPINOR_REALS, self.precision());
        (0..count).map(column).collect()
    }

    /// out = B⁻¹ H ψ, or the same with the adjoints of both.
    pub fn dslash(&self, out: &mut [Field], psi: &[Field], dagger: bool) -> Result<()> {
        self.dslash_plus(out, (1.0, psi), None, dagger)
    }

    /// out = a B⁻¹ H ψ + b y, or the same with the adjoints, for `hopped` = (a, ψ) and `added` = (b, y).
    pub fn dslash_plus(
        &self,
        out: &mut [Field],
        hopped: (f64, &[Field]),
        added: Option<(f64, &[Field])>,
        dagger: bool,
    ) -> Result<()> {
        let diagonal = self.inverse_on(out, dagger, Placement::Hops);
        self.hopping.apply(out, Hop { hopped: Some(hopped), dagger, added, diagonal })
    }

    /// out = B ψ.
    pub fn diagonal(&self, out: &mut [Field], psi: &[Field]) -> Result<()> {
        let diagonal = self.term_on(out, false);
        self.hopping.apply(out, Hop { added: Some((1.0, psi)), diagonal, ..Hop::default() })
    }

    /// out = M ψ, or M† ψ.
    pub fn preconditioned(
        &self,
        out: &mut [Field],
        psi: &[Field],
        dagger: bool,
        work: &mut Workspace,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let last_hop = self.begin_preconditioned(out, psi, dagger, work)?;
        self.hopping.apply(out, last_hop)
    }

    /// Does all of that but the last hop, whose terms it returns. It may overwrite `out`.
    pub(super) fn begin_preconditioned<'a>(
        &'a self,
        out: &mut [Field],
        psi: &'a [Field],
        dagger: bool,
        work: &'a mut Workspace,
    ) -> Result<Hop<'a>> {
        let parity = parity_of(out).expect("the operator works on one parity");
        let between = work.fields(&out[0], Sites::Only(parity.other()), out.len());
        let mut diagonal = self.inverse_on(out, dagger, Placement::Hops);
        // M† = 1 − κ² H† B_q⁻† H† B_p⁻† has this inverse first.
        if let Some((inverse, _)) = diagonal.take_if(|_| dagger) {
            let diagonal = Some((inverse, Placement::Added));
            self.hopping.apply(out, Hop { added: Some((1.0, psi)), diagonal, ..Hop::default() })?;
            self.dslash(between, out, dagger)?;
        } else {
            self.dslash(between, psi, dagger)?;
        }
        let hopped = Some((-self.kappa * self.kappa, &*between));
        Ok(Hop { hopped, dagger, added: Some((1.0, psi)), diagonal })
    }

    /// One parity of (B − κH) ψ or its adjoint, given ψ on the `same` parity and on the `other`.
    pub fn full(
        &self,
        out: &mut [Field],
        same: &[Field],
        other: &[Field],
        dagger: bool,
    ) -> Result<()> {
        let diagonal = self.term_on(out, dagger);
        self.hopping.apply(
            out,
            Hop { hopped: Some((-self.kappa, other)), dagger, added: Some((1.0, same)), diagonal },
        )
    }

    /// Solves one parity of (B − κH) x = `factor` · b for x on that parity, given x on the `other`.
    pub fn back_substitute(
        &self,
        x: &mut [Field],
        factor: f64,
        b: &[Field],
        other: &[Field],
    ) -> Result<()> {
        let diagonal = self.inverse_on(x, false, Placement::Sum);
        let hopped = Some((self.kappa, other));
        self.hopping.apply(x, Hop { hopped, dagger: false, added: Some((factor, b)), diagonal })
    }

    /// B or its adjoint on the parity of `out`, to multiply the added part of a hop.
    pub(super) fn term_on(&self, out: &[Field], dagger: bool) -> Option<Placed<'_>> {
        assert_eq!(self.clover.is_some(), self.inverse.is_some(), "the clover term was left out");
        let parity = parity_of(out)? as usize;
        let mu = if dagger == self.is_conjugate { self.mu[parity] } else { -self.mu[parity] };
        let diagonal = match (&self.clover, mu != 0.0) {
            (None, false) => return None,
            (None, true) => Diagonal::Number(Complex64::new(1.0, mu)),
            (Some(term), false) => Diagonal::Hermitian(&*term[parity]),
            (Some(term), true) => Diagonal::Twisted(&*term[parity], mu),
        };
        Some((diagonal, Placement::Added))
    }

    /// B⁻¹ or its adjoint on the parity of `out`.
    fn inverse_on(&self, out: &[Field], dagger: bool, placement: Placement) -> Option<Placed<'_>> {
        let parity = parity_of(out)? as usize;
        let (mu, is_adjoint) = (self.mu[parity], dagger != self.is_conjugate);
        let diagonal = match (&self.inverse, mu != 0.0) {
            (None, false) => return None,
            (None, true) => {
                Diagonal::Number(Complex64::new(1.0, if is_adjoint { -mu } else { mu }).inv())
            }
            (Some(term), false) => Diagonal::Hermitian(&*term[parity]),
            (Some(term), true) => Diagonal::Factors { blocks: &*term[parity], mu, is_adjoint },
        };
        Some((diagonal, placement))
    }
}

type Placed<'a> = (Diagonal<&'a Field>, Placement);

fn parity_of(columns: &[Field]) -> Option<Parity> {
    columns.first()?.parity()
}
