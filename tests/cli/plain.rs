//! Machine code, graphs and the cache of kernels change no bit.

use crate::folder::assert_same_output;
use crate::harness::Scratch;

/// A little of everything that has kernels.
const DECK: &str = "
    lattice = { size = [4, 4, 4, 8], force_halos = ['t'] }
    gauge.start = 'hot'
    flow = { action = 'zeuthen', step = 0.05, time = 0.1 }
    wilson_loops.max = [2, 2]
    source.s.smear = { width = 1, steps = 2 }
    mesons = [{ quarks = ['l', 's'], source = 's', momenta = [[1, 0, 0]] }]
    baryons = [{ quarks = ['l', 'l', 'l'], source = 's' }]
    quark.l = { kappa = 0.11, csw = 1, links = { type = 'stout', rho = 0.1, steps = 1 } }
    quark.s = { kappa = 0.1, csw = 1, solver.method = 'multigrid' }

    [generate]
    algorithm = 'hmc'
    action = 'symanzik'
    beta = 4
    thermalize = 1
    separation = 1
    configurations = 1
    hmc.steps = 1
    hmc.length = 0.2
    hmc.sea = [
        { quark = 'l', flavours = 2, hasenbusch = [0.3] },
        { quark = 's', flavours = 1, range = [0.3, 12] },
    ]";

#[test]
fn a_plain_run_and_runs_with_an_empty_and_a_filled_cache_give_the_same_bits() {
    let cache = Scratch::new();
    let [empty, filled, plain] = ["", "", "1"].map(|is_plain| {
        let scratch = Scratch::new();
        let mut command = scratch.command(1);
        command.args(scratch.arguments(DECK, &[]));
        // No run needs a compiler of the host's.
        command
            .env("PATH", "")
            .env("LATQCD_CACHE", cache.path("kernels"))
            .env("LATQCD_PLAIN", is_plain);
        scratch.spawn(&mut command).finish().ends_with(0);
        scratch
    });
    assert_same_output(&filled, &empty);
    assert_same_output(&plain, &empty);
}
