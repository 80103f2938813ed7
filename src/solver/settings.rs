//! What a solve is asked for.

use crate::runtime::Precision;

/// How a quark's propagators are solved.
// They are ordered by how late `Auto` resorts to them.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Multigrid if there is one, BiCGStab and CG, each for the columns on which the last stalls.
    Auto,
    /// GCR, preconditioned by adaptive multigrid.
    Multigrid,
    /// BiCGStab on the even sites.
    BiCgStab,
    /// CG, on the normal equations unless the operator is positive.
    Cg,
    /// For quarks that differ only in their masses, where the action allows it: one multi-shift CG for all, and then CG for each.
    MultiShift,
}

impl Method {
    /// The word of the deck.
    pub fn name(self) -> &'static str {
        ["auto", "multigrid", "bicgstab", "cg", "multishift"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub method: Method,
    /// On |b − D x| / |b|.
    pub tolerance: f64,
    /// The relative accuracy of each time slice of a propagator; `None` leaves it to the tolerance.
    pub time_slice_tolerance: Option<f64>,
    /// For each column, of all methods together.
    pub max_iterations: usize,
    /// Of the inner iterations; `None` leaves the choice to the solver.
    pub precision: Option<Precision>,
    /// The most columns to solve together.
    pub columns: usize,
}

impl Settings {
    /// With the method that `auto` starts with where it has no multigrid.
    pub fn without_multigrid(self, suits_bicgstab: bool) -> Self {
        let first = if suits_bicgstab { Method::BiCgStab } else { Method::Cg };
        Self { method: if self.method == Method::Auto { first } else { self.method }, ..self }
    }

    /// The precision in which a method iterates, or the multigrid smooths.
    pub fn precision_of(&self, method: Method, on_gpu: bool) -> Precision {
        // A CPU spends more on converting 16-bit numbers than it saves on moving them, and CG
        // squares the condition number.
        let is_half = on_gpu && method != Method::Cg;
        self.precision.unwrap_or(if is_half { Precision::Half } else { Precision::Single })
    }
}
