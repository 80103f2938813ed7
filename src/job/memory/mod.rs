//! The memory that a job will take, and its refusal if that is not there.
//!
//! A job is a row of [`Stage`]s. The device keeps freed fields for reuse, so its peak never falls,
//! and what a later stage takes on the host comes on top. A device with a limit first takes fewer
//! columns together and then evicts fields, so only one kernel's operands can be too large for it.

mod available;
mod campaign;
mod hmc;
mod selftests;
mod stage;

use serde::Serialize;

use self::stage::Stage;
pub use self::stage::Target;
use crate::comm::{Communicator, agree};
use crate::deck::{Deck, Links};
use crate::error::{JobError, Result};
use crate::lattice::Geometry;
use crate::runtime::{Device, MAX_COLUMNS};
use crate::tasks::{LINKS, Schedule, Sizing};

/// The resident memory of a rank that has no fields yet.
const PROGRAM: usize = 10 << 20;
/// What an MPI library adds to that.
const MPI: usize = 8 << 20;
/// What the CUDA driver adds, as measured with version 580. Compiling takes more, but only once.
const CUDA: usize = 142 << 20;

/// What is to be computed.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub deck: &'a Deck,
    pub geometry: Option<&'a Geometry>,
}

/// One rank's peaks, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Need {
    pub host_bytes: usize,
    /// 0 where the device's memory is the host's.
    pub gpu_bytes: usize,
    /// The operands of the largest kernel, which must be on the device together.
    pub least_gpu_bytes: usize,
}

impl Workload<'_> {
    /// The need, and that if `auto` takes multigrid wherever it can, where that is another.
    pub fn needs(self, target: Target) -> (Need, Option<Need>) {
        let (deck, graph) = (self.deck, self.deck.graph());
        let schedule = graph.schedule(&[]);
        // Links that are kept as a file has them may miss SU(3), and are then used whole.
        let is_whole = deck.gauge.as_ref().is_some_and(|table| !table.reunitarise)
            && !matches!(deck.links(), Some(Links::Start(_)));
        let [plain, more] = [false, true].map(|with_auto| {
            self.need(target, |columns| {
                let Some(geometry) = self.geometry else {
                    return selftests::of_runtime(deck, target);
                };
                let sizing =
                    Sizing::new(&deck.definitions(), geometry, target.gpu, with_auto, is_whole);
                self.stages(geometry, target, &schedule, &Sizing { columns, ..sizing }, with_auto)
            })
        });
        (plain, (more != plain).then_some(more))
    }

    /// `stages` are those with solvers that take at most a number of columns together.
    fn need(self, target: Target, stages: impl Fn(usize) -> Vec<Stage> + Copy) -> Need {
        let limit = target.capacity.unwrap_or(usize::MAX);
        let fits = |stages: &Vec<Stage>| stages.iter().all(|stage| stage.fields <= limit);
        let widest = (2..=MAX_COLUMNS).rev().map(stages).find(fits);
        let is_apart = target.gpu || target.capacity.is_some();

        let (mut device, mut host, mut operands) = (0, 0, 0);
        for stage in widest.unwrap_or_else(|| stages(1)) {
            device = stage.fields.min(limit).max(device);
            // An evicted field keeps its host copy when it returns and evicts another.
            let evicted = stage.fields.min(2 * stage.fields.saturating_sub(limit));
            let copies = evicted.max(stage.mirrored);
            let arena = if target.gpu { 0 } else { device };
            host = (arena + if is_apart { copies } else { 0 } + stage.heap).max(host);
            operands = stage.operands.max(operands);
        }
        let libraries = usize::from(target.ranks > 1) * MPI + usize::from(target.gpu) * CUDA;
        Need {
            host_bytes: PROGRAM + libraries + host,
            gpu_bytes: if is_apart { device } else { 0 },
            least_gpu_bytes: operands,
        }
    }

    fn stages(
        self,
        geometry: &Geometry,
        target: Target,
        schedule: &Schedule,
        sizing: &Sizing,
        with_auto: bool,
    ) -> Vec<Stage> {
        let sites = campaign::Sites::of(geometry);
        let lasting = campaign::lasting(self.deck, sites);
        let mut stages = vec![Stage::default()];
        stages.extend(selftests::of_operator(self.deck, sites, target));
        stages.extend(selftests::of_runtime(self.deck, target));
        stages.extend(campaign::configurations(self.deck, schedule, sizing, sites));
        if let Some(mut hmc) = super::trajectories::hmc_on(self.deck, geometry) {
            if !with_auto {
                hmc.drop_optional_multigrids();
            }
            stages.push(hmc::trajectory(&hmc, geometry, target.gpu));
        }
        let with_links = |stage: Stage| Stage {
            operands: stage.operands.max(lasting.operands),
            ..stage + lasting
        };
        stages.into_iter().map(with_links).collect()
    }
}

impl Need {
    /// Refuses a job that is past the limit of the target's device, or past `run.host_memory`.
    pub fn within_limits(&self, deck: &Deck, target: Target) -> Result<(), String> {
        if let Some(limit) = target.capacity.filter(|&limit| self.least_gpu_bytes > limit) {
            return Err(format!(
                "one kernel's operands need at least {} of device memory, but {} are available to \
                 each rank; raise run.gpu_memory, or use more ranks and cards",
                in_bytes(self.least_gpu_bytes as u128),
                in_bytes(limit as u128)
            ));
        }
        match deck.run.host_memory.filter(|&limit| self.host_bytes > limit) {
            Some(limit) => {
                Err(shortage("each rank needs", self.host_bytes, "run.host_memory", limit))
            }
            None => Ok(()),
        }
    }

    /// Fails if this process may not take its host memory, even with its node to itself.
    pub fn fits_alone(&self) -> Result<(), String> {
        match available::pools().into_iter().min_by_key(|pool| pool.bytes) {
            Some(pool) if self.host_bytes > pool.bytes => {
                Err(shortage("each rank needs", self.host_bytes, &pool.name, pool.bytes))
            }
            _ => Ok(()),
        }
    }
}

/// Refuses a job that does not fit these devices and nodes. Returns why it would not fit if `auto`
/// took multigrid, if so. Collective.
pub fn admit(
    workload: Workload,
    device: &Device,
    comm: &dyn Communicator,
) -> Result<Option<String>> {
    let target = Target {
        gpu: device.is_gpu(),
        capacity: device.capacity(),
        threads: device.threads(),
        ranks: comm.size(),
        node_size: comm.node_size(),
    };
    let tightest =
        available::shared_pools(comm).into_iter().min_by_key(|(pool, ranks)| pool.bytes / ranks);
    let verdict = |need: Need| {
        need.within_limits(workload.deck, target)?;
        match tightest.as_ref().filter(|_| workload.deck.run.host_memory.is_none()) {
            Some((pool, ranks)) if need.host_bytes > pool.bytes / ranks => {
                let who = format!("the {ranks} ranks of a node need");
                let who = if *ranks > 1 { &who } else { "each rank needs" };
                Err(shortage(who, ranks * need.host_bytes, &pool.name, pool.bytes))
            }
            _ => Ok(()),
        }
    };
    let (need, with_multigrid) = workload.needs(target);
    agree(comm, verdict(need)).map_err(JobError::Input)?;
    Ok(agree(comm, with_multigrid.map_or(Ok(()), verdict)).err())
}

/// Refuses `bytes` more on each site, if they would not fit the memory of these nodes. The message begins
/// with `who` needs them. Collective.
pub fn admit_fields(
    who: &str,
    bytes: usize,
    geometry: &Geometry,
    comm: &dyn Communicator,
) -> Result<()> {
    let needed = |ranks: usize| ranks * geometry.local_volume() * bytes;
    let short =
        available::shared_pools(comm).into_iter().find(|(pool, ranks)| needed(*ranks) > pool.bytes);
    let refusal = short.map(|(pool, ranks)| shortage(who, needed(ranks), &pool.name, pool.bytes));
    agree(comm, refusal.map_or(Ok(()), Err)).map_err(JobError::Input)
}

/// Refuses a lattice whose links alone would not fit. Collective.
pub fn admit_links(geometry: &Geometry, comm: &dyn Communicator) -> Result<()> {
    admit_fields("the links alone need", LINKS, geometry, comm)
}

/// A sentence on a box that is too large to have a [`Geometry`].
pub fn of_links_alone(sites: u64) -> String {
    let needed = in_bytes(u128::from(sites) * LINKS as u128);
    let least = available::pools().into_iter().map(|pool| pool.bytes as u128).min();
    let available = least.map(|bytes| format!(", and {} are available", in_bytes(bytes)));
    format!("Its links alone need {needed} of memory{}", available.unwrap_or_default())
}

fn shortage(who: &str, needed: usize, pool: &str, available: usize) -> String {
    format!(
        "{who} {} of host memory, but {} are available ({pool}); spread the job over more nodes, \
         or make it smaller, as with fewer solver columns",
        in_bytes(needed as u128),
        in_bytes(available as u128)
    )
}

/// The count, and the same in a unit that suits it.
pub fn in_bytes(bytes: u128) -> String {
    match (bytes.max(1).ilog2() / 10).min(5) as usize {
        0 => format!("{bytes} bytes"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB"][power - 1];
            format!("{bytes} bytes ({:.1} {unit})", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}
