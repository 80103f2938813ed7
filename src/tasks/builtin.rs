//! The measurements that every deck may ask for.

use super::baryons::Baryons;
use super::distillation::DistillationTable;
use super::eigenvalues::Eigenvalues;
use super::flow::FlowTable;
use super::gauge_fixing::GaugeFixing;
use super::loops::Loops;
use super::measurement::Kind;
use super::mesons::Mesons;
use super::propagators::Propagators;
use super::saved_links::SavedLinks;
use super::three_point::ThreePoint;
use super::vertices::Vertices;
use super::wilson_loops::WilsonLoops;
use crate::quarks::WeightOptions;

/// In the order of a result's sections.
pub fn builtin() -> Vec<Kind> {
    vec![
        Kind::of::<GaugeFixing>(),
        // Early, so that no propagator is kept only to be saved later.
        Kind::of::<Propagators>(),
        Kind::of::<Mesons>(),
        Kind::of::<Baryons>(),
        Kind::of::<ThreePoint>(),
        Kind::of::<Vertices>(),
        Kind::of::<Loops>(),
        Kind::of::<DistillationTable>(),
        Kind::of::<Eigenvalues>(),
        Kind::of::<WeightOptions>(),
        Kind::of::<FlowTable>(),
        Kind::of::<WilsonLoops>(),
        Kind::of::<SavedLinks>(),
    ]
}
