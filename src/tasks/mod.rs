//! What is measured on a configuration, as a graph of tasks.
//!
//! A [`Measurement`] is a table of the deck, and gives [`Task`]s. A task names the tasks whose
//! products it needs, and the rows that it adds to the result. From that alone follow the order of
//! the work, its memory, and what a later job can skip. `examples/own_task.rs` adds one.

mod baryons;
mod builtin;
mod contraction;
mod definitions;
mod distillation;
mod eigenvalues;
mod flow;
mod footprint;
mod gauge_fixing;
mod graph;
mod links;
mod loading;
mod loops;
mod measurement;
mod mesons;
mod momenta;
mod operator;
mod propagators;
mod rows;
mod saved_links;
mod solve;
mod store;
mod task;
mod three_point;
mod usage;
mod vertices;
mod weights;
mod wilson_loops;

pub(crate) use baryons::{Baryons, Content};
pub(crate) use builtin::builtin;
pub(crate) use contraction::{Correlator, Lists};
pub use definitions::{Definitions, Member};
pub(crate) use definitions::{POINT_SINK, Usage};
pub(crate) use distillation::DistillationTable;
pub(crate) use eigenvalues::default_tolerance;
pub use flow::{FlowHistory, FlowTable};
pub(crate) use footprint::LINKS;
pub use footprint::{Bytes, Footprint, Sizing};
pub use gauge_fixing::GaugeFixing;
pub(crate) use graph::{Graph, Schedule};
pub use links::SmearLinks;
pub(crate) use loops::no_spacing;
pub use measurement::Measurement;
pub(crate) use measurement::{AnyMeasurement, Kind};
pub(crate) use mesons::Mesons;
pub(crate) use momenta::{Component, Momenta, at_rest};
pub(crate) use propagators::Propagators;
pub(crate) use rows::Row;
pub use rows::{RowId, Rows, Section};
pub use solve::Solve;
pub(crate) use solve::SolveRow;
pub(crate) use store::Context;
pub use store::Store;
pub use task::{Product, Task, Tasks};
pub(crate) use three_point::ThreePointRow;
pub(crate) use usage::usage_of;
pub(crate) use vertices::Vertices;
pub(crate) use weights::WeightRow;
pub(crate) use wilson_loops::WilsonLoop;
pub use wilson_loops::WilsonLoops;

/// The folders of the files that tasks save, within the output folder.
pub(crate) const SAVED_FOLDERS: [&str; 4] =
    [propagators::FOLDER, saved_links::FOLDER, gauge_fixing::FOLDER, distillation::FOLDER];
