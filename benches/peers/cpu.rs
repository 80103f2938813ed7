//! The hopping term on two CPU threads, against Grid.
//!
//! A shared machine's speed drifts, so each round is divided by a yardstick taken beside it: the
//! arithmetic peak for a lattice that fits the cache, and the triad for the others.

use crate::operator::Operator::{DomainWallHopping, HisqHopping};
use crate::operator::{Case, Size, label, time, volume};
use crate::program::Program;
use crate::table::{Figures, Table};
use crate::{Result, peak};

const THREADS: usize = 2;
/// Lattices of up to 16⁴ sites are checked quickly, and get more rounds.
const ROUNDS: [usize; 2] = [7, 3];
/// The sites that a timed batch passes over, whatever the lattice.
const BATCH_SITES: f64 = 4e6;

#[derive(Clone, Copy, PartialEq)]
enum Yardstick {
    Peak,
    Triad,
}

/// Grid's figure and our target, in single and in double precision.
const GRID: [(Size, Yardstick, [[f64; 2]; 2]); 3] = [
    ([8; 4], Yardstick::Peak, [[0.39, 0.40], [0.39, 0.40]]),
    ([16; 4], Yardstick::Triad, [[2.29, 2.6], [0.72, 1.0]]),
    ([24, 24, 24, 32], Yardstick::Triad, [[0.99, 1.45], [0.48, 0.70]]),
];

/// The processor's name, and whether it is a Zen 5 (AMD's family 26).
pub fn model() -> (String, bool) {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |key| {
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.trim() == key).map_or("unknown", |(_, value)| value.trim())
    };
    let family = field("cpu family");
    let is_zen_5 = field("vendor_id") == "AuthenticAMD" && family == "26";
    (format!("{}, family {family}", field("model name")), is_zen_5)
}

pub fn operators(program: &Program, table: &mut Table) {
    for (size, yardstick, goals) in GRID {
        for (precision, goal) in ["single", "double"].into_iter().zip(goals) {
            let name = format!("cpu hopping {} {precision}", label(size));
            if !table.wants(&name) {
                continue;
            }
            if yardstick == Yardstick::Peak && peak::chains(precision).is_none() {
                table.skip(&name, "measuring the peak needs AVX2 or AVX-512");
                continue;
            }
            table.attempt(&name, |table| {
                table.row(&name, measure(program, size, precision, yardstick, goal)?);
                Ok(())
            });
        }
    }
}

/// The hopping terms of staggered and domain-wall quarks, each in one run.
pub fn other_quarks(program: &Program, table: &mut Table) {
    let settings = format!("run.backend = 'cpu'\nrun.threads = {THREADS}");
    let kinds = [
        ("hisq", HisqHopping, "single"),
        ("hisq", HisqHopping, "double"),
        ("domain-wall", DomainWallHopping, "single"),
    ];
    for size in [[8; 4], [16; 4]] {
        for (action, operator, precision) in kinds {
            let name = format!("cpu {action} hopping {} {precision}", label(size));
            if !table.wants(&name) {
                continue;
            }
            table.attempt(&name, |table| {
                let case = Case { operator, ..Case::hopping(precision) };
                let repeats = (BATCH_SITES / volume(size) / 4.0) as usize;
                let timing = time(program, &settings, size, &[case], repeats)?[0];
                let ours = format!("{:.1} GFLOP/s", timing.gflops);
                table.row(
                    &name,
                    Figures { ours, of_floor: Some(timing.of_floor), ..Figures::default() },
                );
                Ok(())
            });
        }
    }
}

/// The median round of the faster link storage.
fn measure(
    program: &Program,
    size: Size,
    precision: &'static str,
    yardstick: Yardstick,
    [grid, target]: [f64; 2],
) -> Result<Figures> {
    let settings = format!("run.backend = 'cpu'\nrun.threads = {THREADS}");
    let cases = [18, 12].map(|link_numbers| Case { link_numbers, ..Case::hopping(precision) });
    let chains = peak::chains(precision).filter(|_| yardstick == Yardstick::Peak);
    let peak = || chains.map(|chains| peak::gflops(chains, THREADS));
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS[usize::from(volume(size) > volume([16; 4]))] {
        let before = peak();
        let timings =
            time(program, &settings, size, &cases, (BATCH_SITES / volume(size)) as usize)?;
        // The higher peak is the less disturbed one, and does not flatter us.
        let peak = before.zip(peak()).map(|(before, after)| before.max(after));
        for (rounds, timing) in rounds.iter_mut().zip(timings) {
            rounds.push((timing.gflops / peak.unwrap_or(timing.bandwidth), timing));
        }
    }
    let medians = rounds.into_iter().zip(cases).map(|(mut rounds, case)| {
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        (rounds[rounds.len() / 2], case.link_numbers)
    });
    let ((ours, timing), link_numbers) =
        medians.max_by(|a, b| a.0.0.total_cmp(&b.0.0)).expect("there are two cases");
    let show = |figure: f64| match yardstick {
        Yardstick::Peak => format!("{:.1}% of peak", 100.0 * figure),
        Yardstick::Triad => format!("{figure:.2} flop/B"),
    };
    Ok(Figures {
        ours: format!("{} ({:.1} GFLOP/s, {link_numbers} numbers)", show(ours), timing.gflops),
        peer: Some(show(grid)),
        ratio: Some(ours / grid),
        target: format!("≥ {}", show(target)),
        met: ours >= target,
        of_floor: (yardstick == Yardstick::Triad).then_some(timing.of_floor),
    })
}
