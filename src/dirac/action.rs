//! The Dirac operator of one quark on one gauge field.
//!
//! D = (A − κH) / 2κ, where 1 / 2κ is the diagonal 1 + 3ν/ξ₀ + m₀. With anisotropy this κ is not the
//! deck's, which only stands for m₀.

use std::sync::Arc;

use super::clover::{clover_inverse, clover_term, rounded};
use super::hop::{Blocks, HopOptions, Hopping};
use super::{Compression, Operator, Precision};
use crate::gauge::Gauge;
use crate::runtime::{self, Result};

/// Links closer to SU(3) than this lose nothing but rounding when their third row is recomputed.
const UNITARY: f64 = 1e-14;

/// The parameters of the Wilson or clover operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    /// The bare mass m₀.
    pub mass: f64,
    pub csw: f64,
    pub csw_t: f64,
    pub xi0: f64,
    pub nu: f64,
    pub boundary: [f64; 4],
    /// The total angles, in units of π.
    pub twist: [f64; 4],
}

#[derive(Debug, thiserror::Error)]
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
    /// Collective.
    pub fn new(gauge: Arc<Gauge>, action: &Action) -> Result<Self, DiracError> {
        let &Action { mass, csw, csw_t, xi0, nu, boundary, twist } = action;
        let kappa = 0.5 / (1.0 + 3.0 * nu / xi0 + mass);
        let has_clover = csw != 0.0 || csw_t != 0.0;
        let clover = has_clover
            .then(|| clover_term(&gauge, kappa * csw / xi0, kappa * csw_t))
            .transpose()?;
        let inverse = clover.as_ref().map(clover_inverse).transpose()?;
        let unitary = gauge.unitarity_error()? <= UNITARY;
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
            exact: Operator { hopping: Hopping::new(&gauge, options)?, kappa, clover, inverse },
        })
    }

    /// 2κD in double precision.
    pub fn exact(&self) -> &Operator {
        &self.exact
    }

    /// The preconditioned operator in a lower precision, for inner iterations.
    pub fn rounded(&self, precision: Precision) -> Result<Operator> {
        let Operator { hopping, kappa, inverse, .. } = &self.exact;
        let options =
            HopOptions { precision, compression: Compression::TwoRows, ..*hopping.options() };
        Ok(Operator {
            hopping: Hopping::new(hopping.gauge(), options)?,
            kappa: *kappa,
            clover: None,
            inverse: inverse.as_ref().map(|inverse| rounded(inverse, precision)).transpose()?,
        })
    }
}
