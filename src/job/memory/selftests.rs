//! The memory of the deck's tests.

use super::campaign::Sites;
use super::stage::{Stage, Target};
use crate::action::Action;
use crate::deck::{Clover, Deck, DslashCase, HostPrecision, Memory, Operator, Precision};
use crate::dirac::CLOVER_REALS;
use crate::quarks::Quark;
use crate::tasks::LINKS;

/// The three arrays on which a node's CPUs measure their bandwidth.
const TRIAD: usize = (3 * 8) << 25;

/// Only the first timed test measures the bandwidth.
fn bandwidth(target: Target) -> Stage {
    Stage { heap: if target.gpu { 0 } else { TRIAD / target.node_size }, ..Stage::default() }
}

/// Fields that the host reads or writes too.
fn mirrored(fields: usize, operands: usize) -> Stage {
    Stage { fields, mirrored: fields, operands, heap: 0 }
}

/// `[[dslash_test]]`, beside the job's own links.
pub fn of_operator(deck: &Deck, sites: Sites, target: Target) -> Vec<Stage> {
    let cases = deck.dslash_tests.iter().flat_map(|test| test.cases());
    let stages = cases.enumerate().flat_map(|(number, case)| {
        let [setting_up, building, checking, timing] = operator_case(case, sites);
        let timing = if number == 0 { timing + bandwidth(target) } else { timing };
        [setting_up, building, checking, timing]
    });
    stages.collect()
}

/// One with the sizes of a case's action.
fn action(case: DslashCase) -> Action {
    let (b, c) = (Some(vec![1.0]), Some(vec![0.0]));
    Quark {
        action: case.action,
        mass: Some(case.mass),
        ls: Some(case.ls),
        b,
        c,
        ..Quark::default()
    }
    .action()
}

fn operator_case(case: DslashCase, sites: Sites) -> [Stage; 4] {
    let number = match case.precision {
        Precision::Double => 8,
        Precision::Single => 4,
        Precision::Half => 2,
    };
    let handed_in = if case.host_precision == HostPrecision::Double { 8 } else { 4 };
    let clover = if case.clover == Clover::Off { 0 } else { CLOVER_REALS };
    // Fields of one parity for each column, and how many of them one kernel takes.
    let (halves, at_once) = match case.operator {
        Operator::Dslash => (2, 2),
        Operator::Matpc => (3, 3),
        Operator::Mat => (4, 3),
    };
    let action = action(case);
    let sizes = action.sizes(true);
    // Only staggered links have a size that the test cannot choose.
    let hop_reals = if case.action.is_staggered() { sizes.hop_reals } else { 8 * case.reconstruct };
    // A domain wall's operator borrows two more fields, and its layers are stacked and parted on the way.
    let (halves, copies) = if sizes.layers > 1 { (halves + 2, 2) } else { (halves, 1) };
    let column = sizes.layers * sizes.field_reals;
    let half = case.right_hand_sides * column * number / 2;
    let hopping = hop_reals * number;
    let operator = hopping + 2 * clover * number;
    let given = LINKS + case.right_hand_sides * column * handed_in;
    // Staggered links are made in double precision, and those stay beside the rounded ones.
    let unrounded = if case.action.is_staggered() { 8 * hop_reals } else { 0 };
    let beside = if number < 8 { unrounded } else { 0 };

    let packing = LINKS * sites.halo_1 + sites.tables() + hopping / 2 * sites.own;
    let applied = ((hopping + clover * number) / 2 + at_once * half) * sites.own;
    let stage = |fields: usize, heap: usize| Stage {
        fields: LINKS * sites.halo_1 + fields * sites.own,
        mirrored: LINKS * sites.halo_1,
        operands: packing.max(applied),
        heap: heap * sites.own,
    };
    let applying = operator + beside + halves * half + 4 * copies * column;
    // The columns that the reference and the comparison hold at once. The comparison takes one layer at a time.
    let plain = match (sizes.layers, case.operator) {
        (1, _) => 6,
        (_, Operator::Matpc) => 4,
        _ => 2,
    };
    let plain_links = match (case.action.is_staggered(), action.building_bytes() > 0) {
        (false, _) => 0,
        (true, false) => 3 * LINKS,
        (true, true) => 4 * LINKS,
    };
    let reference = 8 * (plain * column + clover) + plain_links;
    let random = if case.clover == Clover::Random { 8 * clover } else { 0 };
    [
        stage(0, 2 * LINKS + LINKS / 8 * handed_in),
        stage(unrounded + action.building_bytes(), LINKS),
        stage(applying.max(operator + 2 * 8 * clover), given + reference),
        stage(applying, given + random),
    ]
}

/// The tests that need no lattice.
pub fn of_runtime(deck: &Deck, target: Target) -> Vec<Stage> {
    let mut stages = Vec::new();
    for case in deck.coherency_test.iter().flat_map(|test| test.cases()) {
        stages.push(mirrored((case.fields + 1) << 16, 1 << 16));
    }
    let mut triad = Some(bandwidth(target)).filter(|_| deck.dslash_tests.is_empty());
    for case in deck.vector_test.iter().flat_map(|test| test.cases()) {
        let vector = 8 * case.length.div_ceil(target.ranks);
        let mirrored = if case.memory == Memory::Managed { 2 } else { 3 } * vector;
        stages.extend(triad.take());
        stages.push(Stage { fields: 3 * vector, mirrored, operands: 3 * vector, heap: 2 * vector });
    }
    for case in deck.fill_test.iter().flat_map(|test| test.cases()) {
        let view = 8 * case.n.pow(8);
        stages.push(mirrored(view, view) + triad.take().unwrap_or_default());
    }
    for case in deck.scratch_test.iter().flat_map(|test| test.cases()) {
        // A team's scratch grows to three times its size. Teams take turns if memory is short.
        let team = 3 * 8 * (case.size + 5 * (case.streams - 1));
        let teams = if target.gpu { case.teams } else { case.teams.min(target.threads) };
        let stream =
            (team * teams).min(target.capacity.map_or(usize::MAX, |all| team.max(all / 4)));
        stages.push(Stage { fields: case.streams * stream, operands: team, ..Stage::default() });
    }
    stages
}
