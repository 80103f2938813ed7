//! From quarks and sources to propagators and correlators. The deck's tasks and the library's users
//! call the same functions.

mod channel;
mod correlators;
mod file;
mod inverter;
mod loading;
mod placed;
mod propagator;
mod quark;
mod source;

pub use channel::gamma;
pub(crate) use channel::{Channel, Channels};
pub use correlators::{baryons, mesons};
pub(crate) use correlators::{contract_baryons, contract_mesons};
pub(crate) use file::{Bits, OpenFile, Stated};
pub use file::{Convention, PropagatorFile, PropagatorFormat};
pub use inverter::Inverter;
pub(crate) use inverter::{NOT_THE_SAME_BITS, auto_takes_multigrid, build_dirac, build_multigrid};
pub use placed::PlacedSource;
pub(crate) use propagator::PACKING;
pub use propagator::{Propagator, SolveStatistics};
pub(crate) use quark::{ANTIPERIODIC_TIME, BoundarySign};
pub use quark::{Anisotropy, MultigridOptions, Quark, SolverOptions};
pub use source::{Position, Sink, Smear, Source, SourceKind};
