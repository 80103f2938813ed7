//! The memory of a trajectory, beside the chain's links.

use super::campaign::Sites;
use super::stage::Stage;
use crate::action::memory::{LINKS, TANGENT, VariationBytes};
use crate::gauge::rectangles;
use crate::lattice::Geometry;
use crate::runtime::{MAX_COLUMNS, Precision};
use crate::solver::multishift::MultiShift;
use crate::solver::{Method, OperatorSizes, multigrid};
use crate::tasks::Bytes;
use crate::update::hmc::{Flavours, Hmc, SeaQuark, Splitting};

pub fn trajectory(hmc: &Hmc, geometry: &Geometry, on_gpu: bool) -> Stage {
    let sites = Sites::of(geometry);
    let hmc = &if hmc.tuner.is_some() { hmc.tuned(&hmc.largest_tuning()) } else { hmc.clone() };
    let (links, of_rectangles) = match hmc.action.has_rectangles() {
        false => (LINKS * sites.halo_1, 0),
        true => (LINKS * sites.halo_2, rectangles::WORK_BYTES * sites.halo_1),
    };
    let [momenta, force] = [TANGENT * sites.own; 2];
    let of_quark =
        |quark: &SeaQuark| quark.levels.len() * sizes(quark).half_field(Precision::Double);
    let pseudofermions = hmc.sea.iter().map(of_quark).sum::<usize>() * sites.own;
    // Fields of different sizes do not take over each other's memory, but those of the quarks do.
    let parts = hmc.sea.iter().map(|quark| work(quark, geometry, on_gpu));
    let largest = parts.fold([0; 4], |a, b| std::array::from_fn(|i| b[i].max(a[i])));
    let of_quarks: usize = largest.iter().sum();
    let fields = links + momenta + pseudofermions + force + of_rectangles + of_quarks;

    // The largest site kernels take the links and a force, and with sea quarks more links.
    let second = if hmc.sea.is_empty() { 0 } else { LINKS * sites.halo_1 };
    let of_forces = links + second.max(of_rectangles) + force + sites.tables();
    let of_sea = hmc.sea.iter().map(|quark| operands(quark, geometry, on_gpu));
    Stage { fields, operands: of_sea.fold(of_forces, usize::max), ..Stage::default() }
}

fn sizes(quark: &SeaQuark) -> OperatorSizes {
    quark.action.sizes(true)
}

/// The bytes of one sea quark's links, operators, solver and derivative.
fn work(quark: &SeaQuark, geometry: &Geometry, on_gpu: bool) -> [usize; 4] {
    let sites = Sites::of(geometry);
    let smeared = quark.stout.map_or(0, |stout| (stout.steps + 1) * LINKS * sites.halo_1);
    let operators = sizes(quark).exact_bytes + heavier_operators(quark);
    [
        smeared,
        operators * sites.own,
        solver(quark, geometry, on_gpu) * sites.own,
        sites.bytes(Bytes(variation(quark).fields)),
    ]
}

/// The bytes on each site that the operators of a split or regulated determinant add.
fn heavier_operators(quark: &SeaQuark) -> usize {
    let each = quark.action.heavier_bytes();
    let masses = if matches!(quark.flavours, Flavours::Two) { quark.levels.len() } else { 1 };
    // A twisted mass changes only the inverse on the even sites.
    let share = if quark.splitting == Splitting::Mass { 1 } else { 4 };
    (masses - 1) * each / share + usize::from(quark.regulator.is_some()) * each / 4
}

/// The bytes on each site of the solves for a force, with their solutions.
fn solver(quark: &SeaQuark, geometry: &Geometry, on_gpu: bool) -> usize {
    let (sizes, poles) = (sizes(quark), quark.poles());
    let half_field = sizes.half_field(Precision::Double);
    if let Flavours::Two = quark.flavours {
        // The solver's figure includes a propagator, and a force has two solutions. Those of a domain wall
        // fit where the solver has worked.
        let settings = quark.solver.without_multigrid(quark.action.suits_bicgstab());
        let multigrid = multigrid(quark, geometry, on_gpu).map_or(0, |bytes| {
            bytes.subspaces
                + bytes.operators
                + bytes.set_up
                + MAX_COLUMNS * bytes.pooled
                + bytes.column
        });
        let solutions = if sizes.layers == 1 { 4 * half_field } else { half_field };
        return settings.bytes_per_site(on_gpu, sizes, 1) + multigrid + solutions
            - MAX_COLUMNS * sizes.column_bytes;
    }
    // The solutions of a heavy operator outlast the next solves.
    let of_heavy = quark.action.pauli_villars().map_or(0, |_| (poles + 2) * half_field);
    MultiShift::bytes_per_site(&quark.solver, on_gpu, sizes, poles)
        + quark.action.parting_bytes()
        + of_heavy
}

fn variation(quark: &SeaQuark) -> VariationBytes {
    quark.action.variation_bytes(match quark.flavours {
        // A ratio has a term for each of its operators.
        Flavours::Two => quark.levels.len().min(2),
        Flavours::Root(_) | Flavours::Whole => quark.poles(),
    })
}

/// The bytes that the largest kernel of a quark's solvers and force takes.
fn operands(quark: &SeaQuark, geometry: &Geometry, on_gpu: bool) -> usize {
    let sites = Sites::of(geometry);
    let of_shifts = MultiShift::operands_per_site(sizes(quark), quark.poles()) * sites.halo_1;
    let of_force = variation(quark).operands.map(|bytes| sites.bytes(Bytes(bytes)));
    let of_set_up = multigrid(quark, geometry, on_gpu).map(|bytes| bytes.operands * sites.own);
    let of_site_kernels = of_force.into_iter().chain(of_set_up);
    of_site_kernels.map(|bytes| bytes + sites.tables()).fold(of_shifts, usize::max)
}

fn multigrid(quark: &SeaQuark, geometry: &Geometry, on_gpu: bool) -> Option<multigrid::Bytes> {
    let smoother = quark.solver.precision_of(Method::Multigrid, on_gpu);
    Some(multigrid::Bytes::of(quark.multigrid.as_ref()?, geometry, smoother, on_gpu, sizes(quark)))
}
