//! The operator A − κH in one precision, whole and even-odd preconditioned.
//!
//! A is the clover term, or 1. With p the parity of the result and q the other one, the
//! preconditioned operator is M = 1 − κ² A_p⁻¹ H A_q⁻¹ H.

use std::sync::Arc;

use super::SPINOR_REALS;
use super::hop::{Hop, Hopping, Placement};
use crate::lattice::{Field, Lattice, Parity, Sites};
use crate::runtime::{Precision, Result};
use crate::solver::Workspace;

/// Every method is collective, and takes up to twelve columns of one parity in this precision.
pub struct Operator {
    pub hopping: Arc<Hopping>,
    pub kappa: f64,
    /// A on each parity. The preconditioned operator does without it.
    pub clover: Option<[Field; 2]>,
    /// A⁻¹ on each parity; `None` for the Wilson operator.
    pub inverse: Option<[Field; 2]>,
}

impl Operator {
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

    /// out = A⁻¹ H ψ, or A⁻¹ H† ψ.
    pub fn dslash(&self, out: &mut [Field], psi: &[Field], dagger: bool) -> Result<()> {
        self.dslash_plus(out, (1.0, psi), None, dagger)
    }

    /// out = a A⁻¹ H ψ + b y, or the same with H†, for `hopped` = (a, ψ) and `added` = (b, y).
    pub fn dslash_plus(
        &self,
        out: &mut [Field],
        hopped: (f64, &[Field]),
        added: Option<(f64, &[Field])>,
        dagger: bool,
    ) -> Result<()> {
        let clover = on(&self.inverse, out, Placement::Hops);
        self.hopping.apply(out, Hop { hopped: Some(hopped), dagger, added, clover })
    }

    /// out = A ψ.
    pub fn diagonal(&self, out: &mut [Field], psi: &[Field]) -> Result<()> {
        let clover = self.term_on(out);
        self.hopping.apply(out, Hop { added: Some((1.0, psi)), clover, ..Hop::default() })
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
        let mut clover = on(&self.inverse, out, Placement::Hops);
        // M† = 1 − κ² H† A_q⁻¹ H† A_p⁻¹ has this inverse first.
        if let Some((inverse, _)) = clover.take_if(|_| dagger) {
            let clover = Some((inverse, Placement::Added));
            self.hopping.apply(out, Hop { added: Some((1.0, psi)), clover, ..Hop::default() })?;
            self.dslash(between, out, dagger)?;
        } else {
            self.dslash(between, psi, dagger)?;
        }
        let hopped = Some((-self.kappa * self.kappa, &*between));
        Ok(Hop { hopped, dagger, added: Some((1.0, psi)), clover })
    }

    /// One parity of (A − κH) ψ or its adjoint, given ψ on the `same` parity and on the `other`.
    pub fn full(
        &self,
        out: &mut [Field],
        same: &[Field],
        other: &[Field],
        dagger: bool,
    ) -> Result<()> {
        let clover = self.term_on(out);
        self.hopping.apply(
            out,
            Hop { hopped: Some((-self.kappa, other)), dagger, added: Some((1.0, same)), clover },
        )
    }

    /// Solves one parity of (A − κH) x = `factor` · b for x on that parity, given x on the `other`.
    pub fn back_substitute(
        &self,
        x: &mut [Field],
        factor: f64,
        b: &[Field],
        other: &[Field],
    ) -> Result<()> {
        let clover = on(&self.inverse, x, Placement::Sum);
        let hopped = Some((self.kappa, other));
        self.hopping.apply(x, Hop { hopped, dagger: false, added: Some((factor, b)), clover })
    }

    /// A on the parity of `out`, to multiply the added part of a hop.
    pub(super) fn term_on(&self, out: &[Field]) -> Option<(&Field, Placement)> {
        assert_eq!(self.clover.is_some(), self.inverse.is_some(), "the clover term was left out");
        on(&self.clover, out, Placement::Added)
    }
}

fn parity_of(columns: &[Field]) -> Option<Parity> {
    columns.first()?.parity()
}

/// The part of a clover term on the parity of `out`.
fn on<'a>(
    term: &'a Option<[Field; 2]>,
    out: &[Field],
    placement: Placement,
) -> Option<(&'a Field, Placement)> {
    Some((&term.as_ref()?[parity_of(out)? as usize], placement))
}
