//! From quarks and sources to propagators and correlators. The deck's tasks and the library's users
//! call the same functions.

mod channel;
mod columns;
mod correlators;
#[cfg(test)]
mod dense_tests;
pub(crate) mod distillation;
mod file;
mod flavours;
mod inverter;
mod loading;
mod loops;
mod masses;
mod multigrid;
mod operators;
mod placed;
mod polling;
mod propagator;
mod quark;
mod solver_options;
mod source;
pub(crate) mod spectrum;
mod three_point;
pub(crate) mod vertices;
mod weight_options;
pub(crate) mod weights;

pub use channel::gamma;
pub(crate) use channel::{Channel, Channels, MIDPOINT, gammas};
pub use correlators::{baryons, mesons};
pub(crate) use correlators::{check_baryon, contract_baryons, contract_mesons, require_one_source};
pub use distillation::{Distillation, Elementals, Perambulator};
pub(crate) use file::{Bits, OpenFile, Stated};
pub use file::{Convention, PropagatorFile, PropagatorFormat};
pub(crate) use flavours::FlavourBlock;
pub use inverter::Inverter;
pub(crate) use loops::Estimator;
pub use loops::{Dilution, Loop};
pub(crate) use masses::{Approach, shares_a_solve};
pub(crate) use multigrid::{NOT_THE_SAME_BITS, build_multigrid, choose_multigrid};
pub(crate) use operators::{Operator, Operators};
pub use placed::PlacedSource;
pub(crate) use propagator::packing;
pub use propagator::{Propagator, SolveStatistics};
pub(crate) use quark::{ANTIPERIODIC_TIME, BoundarySign, Slices};
pub use quark::{Anisotropy, CloverTerm, Quark, QuarkAction};
pub use solver_options::{MultigridOptions, SolverOptions};
pub use source::{Position, Sink, Smear, Source, SourceKind};
pub use three_point::ThreePointFunctions;
pub(crate) use three_point::{Ingredients, Sequence};
pub use vertices::{SpinColourMatrix, vertices};
pub(crate) use weight_options::SingularValue;
pub use weight_options::WeightOptions;
pub(crate) use weights::Factor;
pub use weights::Weight;
