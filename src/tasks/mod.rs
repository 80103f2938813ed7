//! What is measured on a configuration, as a graph of tasks.
//!
//! A [`Measurement`] is a table of the deck, and gives [`Task`]s. A task names the tasks whose
//! products it needs, and the rows that it adds to the result. From that alone follow the order of
//! the work, its memory, and what a later job can skip. `examples/own_task.rs` adds one.

mod baryons;
mod builtin;
mod contraction;
mod definitions;
mod flow;
mod footprint;
mod graph;
mod links;
mod loading;
mod measurement;
mod mesons;
mod operator;
mod propagators;
mod rows;
mod saved_links;
mod solve;
mod store;
mod task;
mod usage;
mod wilson_loops;

pub(crate) use baryons::{Baryons, Content};
pub(crate) use builtin::builtin;
pub(crate) use contraction::{Correlator, Momenta, at_rest};
pub use definitions::{Definitions, Member};
pub(crate) use definitions::{POINT_SINK, Usage};
pub use flow::{FlowHistory, FlowTable};
pub use footprint::{Bytes, Footprint, Sizing};
pub(crate) use footprint::{LINKS, SPINOR, TANGENT};
pub(crate) use graph::{Graph, Schedule};
pub use links::SmearLinks;
pub use measurement::Measurement;
pub(crate) use measurement::{AnyMeasurement, Kind};
pub(crate) use mesons::Mesons;
pub(crate) use propagators::Propagators;
pub(crate) use rows::Row;
pub use rows::{RowId, Rows, Section};
pub use solve::Solve;
pub(crate) use solve::SolveRow;
pub(crate) use store::Context;
pub use store::Store;
pub use task::{Product, Task, Tasks};
pub(crate) use usage::usage_of;
pub(crate) use wilson_loops::WilsonLoop;
pub use wilson_loops::WilsonLoops;

/// The folders of the files that tasks save, within the output folder.
pub(crate) const SAVED_FOLDERS: [&str; 2] = [propagators::FOLDER, saved_links::FOLDER];
