//! The memory of a trajectory, beside the chain's links.

use super::campaign::Sites;
use super::stage::Stage;
use crate::dirac::{Compression, Derivative, Dirac};
use crate::gauge::rectangles;
use crate::lattice::Geometry;
use crate::runtime::MAX_COLUMNS;
use crate::solver::Method;
use crate::solver::multigrid::Bytes;
use crate::solver::multishift::MultiShift;
use crate::tasks::{LINKS, SPINOR, TANGENT};
use crate::update::hmc::{Flavours, Hmc, SeaQuark, Splitting};

pub fn trajectory(hmc: &Hmc, geometry: &Geometry, on_gpu: bool) -> Stage {
    let sites = Sites::of(geometry);
    let hmc = &if hmc.tuner.is_some() { hmc.tuned(&hmc.largest_tuning()) } else { hmc.clone() };
    let (halo, of_rectangles) = match hmc.action.has_rectangles() {
        false => (sites.halo_1, 0),
        true => (sites.halo_2, rectangles::WORK_BYTES * sites.halo_1),
    };
    let pseudofermions: usize =
        hmc.sea.iter().map(|quark| quark.levels.len() * quark.flavours_of_field()).sum();
    let lasting = LINKS * halo + (TANGENT + pseudofermions * SPINOR / 2) * sites.own;
    // Fields of different sizes do not take over each other's memory, but those of the quarks do.
    let parts = hmc.sea.iter().map(|quark| force(quark, geometry, on_gpu));
    let largest = parts.fold([0; 4], |a, b| std::array::from_fn(|i| b[i].max(a[i])));
    let fields = lasting + of_rectangles + TANGENT * sites.own + largest.iter().sum::<usize>();
    // The largest site kernels take the links and a force, and with sea quarks more links.
    let second = if hmc.sea.is_empty() { 0 } else { LINKS * sites.halo_1 };
    let of_forces = LINKS * halo + second.max(of_rectangles) + TANGENT * sites.own + sites.tables();
    let of_shifts = hmc
        .sea
        .iter()
        .map(|quark| MultiShift::operands_per_site(quark.action.sizes(), quark.poles()));
    let operands = of_forces.max(of_shifts.max().unwrap_or(0) * sites.halo_1);
    let operands = hmc.sea.iter().map(|quark| terms(quark, &sites)).fold(operands, usize::max);
    let set_ups = hmc.sea.iter().filter_map(|quark| multigrid(quark, geometry, on_gpu));
    let operands =
        set_ups.map(|bytes| bytes.operands * sites.own + sites.tables()).fold(operands, usize::max);
    Stage { fields, operands, ..Stage::default() }
}

/// The bytes of one sea quark's links, operators, solver and derivative.
fn force(quark: &SeaQuark, geometry: &Geometry, on_gpu: bool) -> [usize; 4] {
    let sites = Sites::of(geometry);
    let has_clover = quark.action.has_clover();
    let (masses, solver) = match quark.flavours {
        Flavours::Two => {
            // The solver's figure includes a propagator, and a force has two solutions.
            let settings = quark.solver.without_multigrid(quark.action.mu == 0.0);
            let solver = settings.bytes_per_site(on_gpu, quark.action.sizes(), 1);
            let multigrid = multigrid(quark, geometry, on_gpu).map_or(0, |bytes| {
                bytes.subspaces
                    + bytes.operators
                    + bytes.set_up
                    + MAX_COLUMNS * bytes.pooled
                    + bytes.column
            });
            (quark.levels.len(), solver + multigrid - (MAX_COLUMNS - 2) * SPINOR)
        }
        Flavours::Root(_) => {
            let solver = MultiShift::bytes_per_site(
                &quark.solver,
                on_gpu,
                quark.action.sizes(),
                quark.poles(),
            );
            // A doublet's flavours are parted into fields of another size.
            (1, solver + (quark.flavours_of_field() - 1) * 3 * Derivative::MAX_TERMS * SPINOR)
        }
    };
    let smeared = quark.stout.map_or(0, |stout| (stout.steps + 1) * LINKS * sites.halo_1);
    // A twisted mass changes only the inverse on the even sites.
    let share = if quark.splitting == Splitting::Mass { 1 } else { 4 };
    let operators = Dirac::bytes_per_site(Compression::TwoRows, has_clover)
        + (masses - 1) * Dirac::heavier_bytes_per_site(has_clover) / share
        + usize::from(quark.regulator.is_some()) * Dirac::heavier_bytes_per_site(has_clover) / 4;
    let [own, with_halo] = Derivative::bytes_per_site(has_clover, quark.terms_at_once());
    // These forces make a term again, with its field strength or its square.
    let again = if quark.action.is_exponential || quark.action.mu != 0.0 { 2 * LINKS } else { 0 };
    let own = own + usize::from(has_clover) * again;
    [smeared, operators * sites.own, solver * sites.own, own * sites.own + with_halo * sites.halo_1]
}

/// The operands of the kernels that take several terms of a force at once.
fn terms(quark: &SeaQuark, sites: &Sites) -> usize {
    let count = quark.terms_at_once();
    let clover = if quark.action.has_clover() { LINKS } else { 0 };
    let beside =
        ((count * SPINOR + clover) * sites.own).max(LINKS * sites.halo_1 + TANGENT * sites.own);
    count * 2 * SPINOR * sites.halo_1 + beside + sites.tables()
}

fn multigrid(quark: &SeaQuark, geometry: &Geometry, on_gpu: bool) -> Option<Bytes> {
    let smoother = quark.solver.precision_of(Method::Multigrid, on_gpu);
    Some(Bytes::of(quark.multigrid.as_ref()?, geometry, smoother, on_gpu, quark.action.sizes()))
}
