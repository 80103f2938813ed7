//! `latqcd check`: what a job would do, on which ranks, and in how much memory.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use tracing::{info, warn};

use super::memory::{Need, Target, Workload, in_bytes};
use super::{check, trajectories};
use crate::comm::Comm;
use crate::deck::{Backend, Deck, Links};
use crate::error::{JobError, Result};
use crate::export::stored::FORMAT;
use crate::folder::earlier::Copies;
use crate::io::{GaugeFile, Save};
use crate::lattice::Geometry;
use crate::progress::print;
use crate::quarks::NOT_THE_SAME_BITS;
use crate::tasks::Kind;

/// The most steps of the plan that the text shows.
const STEPS_SHOWN: usize = 60;

/// What `--json` prints.
#[derive(Serialize)]
struct Preview {
    format: u32,
    /// This and the next are absent for a job without links.
    lattice: Option<[usize; 4]>,
    local: Option<[usize; 4]>,
    ranks: [usize; 4],
    configurations: usize,
    /// Those of them that have a result of this deck's physics.
    finished: usize,
    /// Those whose results the deck would add to.
    incomplete: usize,
    /// The tasks that those lack.
    lacking: usize,
    tests: Vec<String>,
    /// For each configuration.
    plan: Vec<String>,
    /// By the back ends that the deck allows.
    memory: BTreeMap<String, Need>,
    /// The same if `auto` takes multigrid, where it can.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    memory_with_multigrid: BTreeMap<String, Need>,
}

/// Checks the deck at `path` for this many ranks, and prints what it would do. Without `ranks`, they
/// are those of `lattice.ranks`, or else of `comm`. Collective.
pub fn preview(
    kinds: &[Kind],
    path: &Path,
    overrides: &[String],
    ranks: Option<usize>,
    json: bool,
    comm: &Comm,
) -> Result<()> {
    let deck = &check::read_deck(kinds, path, overrides, comm)?;
    let ranks = ranks.or(deck.lattice.ranks.map(|grid| grid.iter().product()));
    let ranks = ranks.unwrap_or(comm.size());
    let (files, geometry) = check::anywhere(deck, ranks, &**comm)?;
    let geometry = geometry.as_ref();
    let size = geometry.map(Geometry::size).filter(|_| deck.has_results());
    let review = |size| check::review(deck, &files, &Copies::new(), size, &**comm);
    let earlier = size.map(review).transpose()?;
    let [memory, memory_with_multigrid] = memory(Workload { deck, geometry }, ranks, comm)?;
    let preview = Preview {
        format: FORMAT,
        lattice: geometry.map(Geometry::size),
        local: geometry.map(Geometry::local),
        ranks: geometry.map_or([1, 1, 1, ranks], Geometry::grid),
        configurations: match &deck.generate {
            Some(chain) => chain.configurations,
            None if geometry.is_some() && deck.has_results() => files.len().max(1),
            None => 0,
        },
        finished: earlier.as_ref().map_or(0, |(earlier, _)| earlier.results.len()),
        lacking: earlier.as_ref().map_or(0, |(earlier, _)| earlier.lacking),
        incomplete: earlier.map_or(0, |(earlier, _)| earlier.incomplete.len()),
        tests: tests(deck),
        plan: steps(deck, size),
        memory,
        memory_with_multigrid,
    };
    let text = if json {
        serde_json::to_string(&preview).expect("a preview converts to JSON")
    } else {
        preview.text(deck, &files) + &format!("\n\n{} is valid.", path.display())
    };
    print(&**comm, &(text + "\n"))
}

/// The nodes of the job may have more memory than this one, so only the deck's limits refuse it.
fn memory(workload: Workload, ranks: usize, comm: &Comm) -> Result<[BTreeMap<String, Need>; 2]> {
    let run = &workload.deck.run;
    let backends = [Backend::Cpu, Backend::Gpu].into_iter();
    let allowed = backends.filter(|backend| [*backend, Backend::Auto].contains(&run.backend));
    let mut needs = BTreeMap::new();
    let mut refusals = Vec::new();
    let mut shortages = Vec::new();
    let mut with_multigrid = BTreeMap::new();
    for backend in allowed {
        let gpu = backend == Backend::Gpu;
        let threads = run.threads.max(1);
        let target = Target { gpu, capacity: run.gpu_memory, threads, ranks, node_size: 1 };
        let (need, more) = workload.needs(target);
        let refusal = need.within_limits(workload.deck, target).err();
        let is_refused = refusal.is_some();
        refusals.extend(refusal.map(|why| (backend, why)));
        shortages.extend(need.fits_alone().err().map(|why| (backend, why)));
        needs.insert(backend.to_string(), need);
        let Some(more) = more else { continue };
        let fits = more.within_limits(workload.deck, target).and_then(|()| match run.host_memory {
            Some(_) => Ok(()),
            None => more.fits_alone().map_err(|why| format!("on this machine, {why}")),
        });
        if let (false, Err(why)) = (is_refused, fits) {
            info!(
                "on the back end {backend}, auto will keep to bicgstab, so {NOT_THE_SAME_BITS} with \
                 a run that has the memory for multigrid: {why}"
            );
        }
        with_multigrid.insert(backend.to_string(), more);
    }
    if refusals.len() == needs.len() {
        return Err(JobError::Input(refusals.swap_remove(0).1));
    }
    if comm.rank() == 0 {
        refusals.iter().for_each(|(backend, why)| warn!("on the back end {backend}, {why}"));
        if let Some((backend, why)) = shortages.first().filter(|_| run.host_memory.is_none()) {
            warn!("on this machine and the back end {backend}, the job would be refused: {why}");
        }
    }
    Ok([needs, with_multigrid])
}

fn tests(deck: &Deck) -> Vec<String> {
    let cases = [
        ("dslash_test", Some(deck.dslash_tests.iter().map(|test| test.cases().len()).sum())),
        ("coherency_test", deck.coherency_test.as_ref().map(|test| test.cases().len())),
        ("vector_test", deck.vector_test.as_ref().map(|test| test.cases().len())),
        ("fill_test", deck.fill_test.as_ref().map(|test| test.cases().len())),
        ("scratch_test", deck.scratch_test.as_ref().map(|test| test.cases().len())),
    ];
    let asked = cases.into_iter().filter_map(|(table, cases)| Some((table, cases?)));
    asked
        .filter(|&(_, cases)| cases > 0)
        .map(|(table, n)| format!("{table}: {n} case(s)"))
        .collect()
}

fn steps(deck: &Deck, size: Option<[usize; 4]>) -> Vec<String> {
    let mut steps = Vec::new();
    if let Some(chain) = &deck.generate {
        let hmc = size.and_then(|size| trajectories::hmc(deck, size));
        let update = match &hmc {
            Some(hmc) => format!("trajectories of length {:?}", hmc.length),
            None => format!("{} overrelaxation sweep(s)", chain.overrelaxation),
        };
        steps.push(format!(
            "{} update(s), and {} before the first: {} with {update}, {} action, beta = {:?}",
            chain.separation,
            chain.thermalize,
            chain.algorithm,
            chain.action_name(),
            chain.beta
        ));
        steps.extend(hmc.iter().flat_map(trajectories::describe));
        steps.extend((chain.save != Save::None).then(|| format!("saving it as {}", chain.save)));
    }
    if deck.gauge.is_some() && deck.has_results() {
        steps.push("measuring the plaquette, the link trace and the Polyakov loop".into());
    }
    steps.extend(deck.graph().schedule(&[]).stages());
    steps
}

impl Preview {
    fn text(&self, deck: &Deck, files: &[GaugeFile]) -> String {
        let extents = |extents: [usize; 4]| extents.map(|n| n.to_string()).join(" x ");
        let ranks: usize = self.ranks.iter().product();
        let mut lines = Vec::new();
        if let (Some(lattice), Some(local)) = (self.lattice, self.local) {
            let (boundary, grid) = (deck.lattice.time_boundary, self.ranks);
            lines.push(format!("Lattice    {}, {boundary} in time", extents(lattice)));
            lines.push(format!("Links      {}", links(deck, files)));
            lines.push(format!(
                "Rank grid  {grid:?}: {ranks} rank(s) with {} sites",
                extents(local)
            ));
        } else {
            lines.push(format!("Ranks      {ranks}"));
        }
        let formats: Vec<_> = deck.run.formats.iter().map(ToString::to_string).collect();
        lines.push(format!("Output     {} ({})", deck.run.output.display(), formats.join(", ")));
        if self.finished > 0 {
            lines.push(format!("Finished   {} configuration(s)", self.finished));
        }
        if self.incomplete > 0 {
            lines.push(format!(
                "To grow    {} result(s), by {} measurement(s) in all; only their part of the plan is run",
                self.incomplete, self.lacking
            ));
        }

        let names = deck.generate.as_ref().map_or(String::new(), |chain| {
            format!(", up to {}", chain.name_of(chain.configurations))
        });
        let each = format!("Plan for each of {} configuration(s){names}", self.configurations);
        for (title, steps) in [("Tests", &self.tests), (&each, &self.plan)] {
            lines.extend((!steps.is_empty()).then(|| format!("\n{title}")));
            lines.extend(steps.iter().take(STEPS_SHOWN).map(|step| format!("  {step}")));
            if steps.len() > STEPS_SHOWN {
                lines.push(format!("  and {} more; --json lists all", steps.len() - STEPS_SHOWN));
            }
        }

        let titles = ["\nMemory per rank", "\nMemory per rank if auto takes multigrid"];
        for (title, needs) in titles.into_iter().zip([&self.memory, &self.memory_with_multigrid]) {
            lines.extend((!needs.is_empty()).then(|| title.into()));
            for (backend, need) in needs {
                let [host, device, least] = [need.host_bytes, need.gpu_bytes, need.least_gpu_bytes]
                    .map(|bytes| in_bytes(bytes as u128));
                lines.push(format!("  {backend}  host    {host}"));
                if need.gpu_bytes > 0 {
                    lines.push(format!("       device  {device}; with eviction, at least {least}"));
                }
            }
        }
        lines.join("\n")
    }
}

fn links(deck: &Deck, files: &[GaugeFile]) -> String {
    let name = |file: &GaugeFile| file.path().display().to_string();
    let mut kinds = BTreeMap::new();
    for file in files {
        *kinds
            .entry(format!("{} in {} bits", file.format(), file.precision().bits()))
            .or_insert(0) += 1;
    }
    let kinds: Vec<_> = kinds.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    match (deck.links(), files) {
        (Some(Links::Start(start)), _) => format!("a {start} start"),
        (_, []) => "those that the chain has reached; its start is gone".into(),
        (_, [first, .., last]) => {
            format!("{} to {}: {}", name(first), name(last), kinds.join(", "))
        }
        (_, [only]) => format!("{}: {}", name(only), kinds[0].trim_start_matches("1 ")),
    }
}
