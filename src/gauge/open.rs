//! Open boundaries in time (Lüscher and Schaefer, 2011).
//!
//! The time links of the last slice are *absent*: they are stored as zero, so every loop through
//! one of them vanishes by itself. What remains to be done is to keep them zero, and to weigh the
//! loops on the first and the last slice.

use super::Gauge;
use crate::lattice::{Lattice, Site};
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real, State};

impl Gauge {
    /// The same links with open boundaries: the time links of the last slice become zero, and stay
    /// so under every update, smearing and flow. Collective.
    pub fn opened(mut self) -> Result<Self> {
        self.is_open = true;
        self.replace("open_time", |link| link)?;
        Ok(self)
    }

    /// Whether the links went through [`Gauge::opened`], or were derived from such links.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) fn time(&self) -> Time {
        if self.is_open { Time::open(self.lattice()) } else { Time::Periodic }
    }
}

/// The boundary condition of links in a kernel. A periodic one adds nothing to the kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Time {
    Periodic,
    Open { last: u32 },
}

impl Time {
    fn open(lattice: &Lattice) -> Self {
        Self::Open { last: lattice.geometry().size()[3] as u32 - 1 }
    }

    /// `present`, or `absent` if that is what the link U_μ(x) is.
    pub fn unless_absent<S: State>(self, x: Site, mu: Int, present: S, absent: S) -> S {
        let Self::Open { last } = self else { return present };
        (mu.equals(3) & x.coordinates()[3].equals(Int::parameter(last))).select(absent, present)
    }

    /// `factor` where x lies on an open boundary, and else 1.
    pub fn on_boundary(self, x: Site, factor: f64) -> Real {
        let Self::Open { last } = self else { return 1.0.into() };
        let t = x.coordinates()[3];
        (t.equals(0) | t.equals(Int::parameter(last))).select(factor.into(), 1.0.into())
    }
}
