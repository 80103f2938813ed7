//! The Dirac operator of one quark on one gauge field.
//!
//! D = (A − κH) / 2κ, where 1 / 2κ is the diagonal 1 + 3ν/ξ₀ + m₀. With anisotropy this κ is not the
//! deck's, which only stands for m₀.
//!
//! With open boundaries, no hop starts or ends on the first or the last time slice. So a solution
//! vanishes there if its source does.

use std::sync::Arc;

use super::clover::{clover_inverse, clover_term, open_boundaries, rescaled, rounded};
use super::hop::{Blocks, HopOptions, Hopping};
use super::{CLOVER_REALS, Compression, Operator};
use crate::gauge::Gauge;
use crate::runtime::{self, Precision, Result};

/// The parameters of the Wilson or clover operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    /// The bare mass m₀.
    pub mass: f64,
    /// The clover coefficient of the spatial planes.
    pub csw: f64,
    /// That of the planes that include time.
    pub csw_t: f64,
    /// The bare gauge anisotropy ξ₀.
    pub xi0: f64,
    /// The bare velocity of light ν.
    pub nu: f64,
    /// The factor of hops across the boundary, along x, y, z and t.
    pub boundary: [f64; 4],
    /// The total angles, in units of π.
    pub twist: [f64; 4],
    /// With open boundaries, the diagonal gains this less 1 on the two slices next to them.
    pub cf: f64,
}

impl Action {
    /// Whether A is anything but 1.
    pub fn has_clover(&self) -> bool {
        self.csw != 0.0 || self.csw_t != 0.0 || self.cf != 1.0
    }
}

/// Why an operator could not be built.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum DiracError {
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
    #[error(
        "the clover term is singular on some site (its inverse reaches {size:.1e}); csw times kappa \
         is too large for a field this rough"
    )]
    SingularClover { size: f64 },
}

/// D in double precision, from which lower precisions are made.
pub struct Dirac {
    exact: Operator,
}

impl Dirac {
    /// The operator of `action` on these links, which it holds. Collective.
    pub fn new(gauge: Arc<Gauge>, action: &Action) -> Result<Self, DiracError> {
        let &Action { mass, csw, csw_t, xi0, nu, boundary, twist, cf } = action;
        let kappa = 0.5 / (1.0 + 3.0 * nu / xi0 + mass);
        let term = || clover_term(&gauge, kappa * csw / xi0, kappa * csw_t);
        let mut clover = action.has_clover().then(term).transpose()?;
        if let Some(term) = clover.as_mut().filter(|_| gauge.is_open()) {
            open_boundaries(term, 2.0 * kappa * (cf - 1.0))?;
        }
        let inverse = clover.as_ref().map(clover_inverse).transpose()?;
        let unitary = gauge.unitarity_error()? <= Gauge::ROUNDING;
        let options = HopOptions {
            precision: Precision::Double,
            compression: if unitary { Compression::TwoRows } else { Compression::None },
            spatial_factor: nu / xi0,
            boundary,
            twist,
            temporal_gauge: false,
            blocks: Blocks::Tuned,
        };
        Ok(Self {
            exact: Operator {
                hopping: Hopping::new(&gauge, options)?.into(),
                kappa,
                clover,
                inverse,
            },
        })
    }

    /// The same with a mass that is larger by `shift`. The two share their hopping term. Collective.
    pub(crate) fn heavier(&self, shift: f64) -> Result<Self, DiracError> {
        let Operator { hopping, kappa: old, clover, .. } = &self.exact;
        let kappa = 0.5 / (0.5 / old + shift);
        let clover = clover.as_ref().map(|term| rescaled(term, kappa / old)).transpose()?;
        let inverse = clover.as_ref().map(clover_inverse).transpose()?;
        Ok(Self { exact: Operator { hopping: hopping.clone(), kappa, clover, inverse } })
    }

    /// The memory that [`Dirac::heavier`] adds.
    pub(crate) fn heavier_bytes_per_site(has_clover: bool) -> usize {
        8 * 2 * CLOVER_REALS * usize::from(has_clover)
    }

    /// The memory of an operator, beside that of its gauge field.
    pub(crate) fn bytes_per_site(compression: Compression, has_clover: bool) -> usize {
        8 * 8 * compression as usize + Self::heavier_bytes_per_site(has_clover)
    }

    /// 2κD in double precision.
    pub(crate) fn exact(&self) -> &Operator {
        &self.exact
    }

    /// The preconditioned operator in a lower precision, for inner iterations.
    pub(crate) fn rounded(&self, precision: Precision) -> Result<Operator> {
        let Operator { hopping, kappa, inverse, .. } = &self.exact;
        let options =
            HopOptions { precision, compression: Compression::TwoRows, ..*hopping.options() };
        Ok(Operator {
            hopping: Hopping::new(hopping.gauge(), options)?.into(),
            kappa: *kappa,
            clover: None,
            inverse: inverse.as_ref().map(|inverse| rounded(inverse, precision)).transpose()?,
        })
    }

    /// As [`Dirac::rounded`], with the clover term itself too.
    pub(crate) fn rounded_whole(&self, precision: Precision) -> Result<Operator> {
        let clover = self.exact.clover.as_ref().map(|term| rounded(term, precision));
        Ok(Operator { clover: clover.transpose()?, ..self.rounded(precision)? })
    }
}
