//! What the multigrid asks of the operator on each of its levels.
//!
//! On every level D = A (1 − T), where A is diagonal in the sites and T hops to the other parity.
//! The system on the even sites has the operator M = 1 − K, with K = T T.

use super::panel::{Panel, Window};
use crate::lattice::{Lattice, Parity};
use crate::runtime::{Access, Result};
use crate::solver::columns::Columns;

/// How a level's sites are arranged.
pub struct Arrangement {
    /// The sites of the finest lattice in one of these.
    pub block: [usize; 4],
    /// The complex numbers of one chirality on a site.
    pub rows: usize,
    /// 2, or 1 if each parity has all sites.
    pub colours: usize,
}

/// Every method that applies an operator is collective, and takes the parity of its result.
pub trait Level {
    type Columns: Columns;

    fn lattice(&self) -> &Lattice;

    fn arrangement(&self) -> Arrangement;

    /// Where each site of a parity is in this rank's box.
    fn positions(&self, parity: Parity) -> impl Iterator<Item = [usize; 4]>;

    fn zero(&self, parity: Parity, columns: usize) -> Self::Columns;

    /// Even columns in the precision of the smoother.
    fn zero_to_smooth(&self, columns: usize) -> Self::Columns {
        self.zero(Parity::Even, columns)
    }

    /// Even columns of noise, which depends only on their numbers and on global sites.
    fn noise(&self, numbers: std::ops::Range<usize>) -> Result<Self::Columns>;

    /// `factor` · T ψ plus a multiple of `added`, in the precision of ψ.
    fn hop(
        &self,
        parity: Parity,
        factor: f64,
        psi: &Self::Columns,
        added: Option<(f64, &Self::Columns)>,
    ) -> Result<Self::Columns>;

    /// The part of A T ψ that makes this one of the eight hops.
    fn one_hop(&self, parity: Parity, hop: usize, psi: &Self::Columns) -> Result<Self::Columns>;

    /// A ψ, unless A is 1.
    fn diagonal(&self, parity: Parity, psi: &Self::Columns) -> Result<Option<Self::Columns>>;

    /// [`Panel::put`], for these columns.
    fn put(to: &mut Panel, access: Access, window: Window, psi: &Self::Columns) -> Result<()>;

    /// [`Panel::take_from`], for these columns.
    fn take(psi: &mut Self::Columns, from: &Panel, window: Window) -> Result<()>;

    /// a K ψ + b y.
    fn two_hops(
        &self,
        a: f64,
        psi: &Self::Columns,
        added: (f64, &Self::Columns),
    ) -> Result<Self::Columns> {
        self.hop(Parity::Even, a, &self.hop(Parity::Odd, 1.0, psi, None)?, Some(added))
    }

    /// M ψ.
    fn apply(&self, psi: &Self::Columns) -> Result<Self::Columns> {
        self.two_hops(-1.0, psi, (1.0, psi))
    }
}
