//! The measurements that every deck may ask for.

use super::baryons::Baryons;
use super::flow::FlowTable;
use super::measurement::Kind;
use super::mesons::Mesons;
use super::propagators::Propagators;
use super::saved_links::SavedLinks;
use super::wilson_loops::WilsonLoops;

/// In the order of a result's sections.
pub fn builtin() -> Vec<Kind> {
    vec![
        // First, so that no propagator is kept only to be saved later.
        Kind::of::<Propagators>(),
        Kind::of::<Mesons>(),
        Kind::of::<Baryons>(),
        Kind::of::<FlowTable>(),
        Kind::of::<WilsonLoops>(),
        Kind::of::<SavedLinks>(),
    ]
}
