//! The device that all ranks agree on, and what the job has used.

use serde::Serialize;
use tracing::{info, warn};

use super::cores;
use crate::comm::{Communicator, agree};
use crate::deck::{Backend, Deck};
use crate::error::{JobError, Result};
use crate::lattice::{Geometry, Transport, Transports};
use crate::runtime::{Device, DeviceOptions};

/// Opens the same kind of device on every rank. `threads` of 0 is the rank's share. Collective.
pub fn open(
    backend: Backend,
    threads: usize,
    memory: Option<usize>,
    comm: &dyn Communicator,
) -> Result<Device> {
    let share = cores::share(comm);
    let threads = if threads == 0 { share.threads } else { threads };
    let options = DeviceOptions { threads, memory, ..DeviceOptions::default() };
    let cpu = || {
        let place =
            if comm.rank() == 0 { String::new() } else { format!("on rank {}, ", comm.rank()) };
        agree(comm, Device::cpu(&options).map_err(|error| format!("{place}{error}")))
    };
    let device = match backend {
        Backend::Cpu => cpu(),
        Backend::Gpu => Device::gpu_on_every_rank(&options, comm)
            .map_err(|failure| format!("run.backend is \"gpu\", but {}", failure.reason)),
        Backend::Auto => Device::gpu_on_every_rank(&options, comm).or_else(|failure| {
            if failure.leaves_a_card_idle {
                warn!("taking the CPU, because {}", failure.reason);
            } else {
                info!("taking the CPU, because {}", failure.reason);
            }
            cpu()
        }),
    };
    let device = device.map_err(JobError::Failed)?;
    // With cores to spare, other jobs may be running, and only the system knows where.
    if !device.is_gpu() && share.own.len() == device.threads() {
        device.workers().pin(share.own);
    }
    Ok(device)
}

/// The transports of the halos, or the refusal of the one that the deck asks for. Collective.
pub fn transports(
    wanted: Option<Transport>,
    geometry: &Geometry,
    device: &Device,
    comm: &dyn Communicator,
) -> Result<Transports> {
    let transports = Transports::choose(wanted, geometry, comm, device).map_err(|reason| {
        JobError::Input(format!(
            "run.transport is {}, but {reason}; \"auto\" takes one that works",
            serde_json::json!(wanted)
        ))
    })?;
    if let Some(warning) = transports.warning() {
        warn!("{warning}");
    }
    if let Some(list) = transports.describe() {
        info!("halos travel by {list}");
    }
    Ok(transports)
}

/// A figure that Linux gives in kB.
pub fn bytes_in(file: &str, key: &str) -> Option<usize> {
    let text = std::fs::read_to_string(file).ok()?;
    let figure = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(1024 * figure.trim_end_matches("kB").trim().parse::<usize>().ok()?)
}

/// The `run` object of result files.
#[derive(Serialize)]
pub struct RunRecord {
    version: &'static str,
    backend: Backend,
    device: String,
    /// A job without a lattice has its ranks in a row.
    ranks: [usize; 4],
    threads: usize,
    pub deck: String,
    peak_host_bytes: i64,
    peak_gpu_bytes: i64,
    evictions: i64,
}

impl RunRecord {
    /// The job so far. Collective.
    pub fn new(
        deck: &Deck,
        grid: Option<[usize; 4]>,
        device: &Device,
        comm: &dyn Communicator,
    ) -> Self {
        let traffic = device.traffic();
        let resident = bytes_in("/proc/self/status", "VmHWM:");
        let mut peaks = [resident.unwrap_or(0) as i64, traffic.peak_device_bytes as i64];
        let mut evictions = [traffic.evictions as i64];
        comm.max(&mut peaks);
        comm.sum(&mut evictions);
        Self {
            version: env!("CARGO_PKG_VERSION"),
            backend: if device.is_gpu() { Backend::Gpu } else { Backend::Cpu },
            device: device.name().into(),
            ranks: grid.unwrap_or([1, 1, 1, comm.size()]),
            threads: device.threads(),
            deck: deck.as_run(),
            peak_host_bytes: peaks[0],
            peak_gpu_bytes: peaks[1],
            evictions: evictions[0],
        }
    }
}
