//! How halos travel between GPUs.
//!
//! Every transport turns a [`Shift`] into a message for the communicator, with copies on the halo
//! stream before and after it. Axes with different transports thus share one wait and one exchange.

mod choice;
mod ipc;
mod local;
mod staged;
#[cfg(test)]
mod tests;
mod trial;
mod tripwire;

use std::fmt;
use std::sync::Mutex;

use self::ipc::Peers;
use super::{AXES, Geometry, Lattice, Shift};
use crate::runtime::{Result, lock};

/// A way for halos to travel between GPUs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// From card to card within a node.
    Ipc,
    /// Through an MPI library that takes device addresses, so that a shift is its own message.
    Mpi,
    /// Through page-locked host memory.
    Staged,
}

impl Transport {
    /// In the order of preference.
    pub const ALL: [Self; 3] = [Self::Ipc, Self::Mpi, Self::Staged];
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["ipc", "mpi", "staged"][*self as usize])
    }
}

/// The transports of one lattice, the same on all its ranks.
#[derive(Default)]
pub struct Transports {
    /// `None` without a halo, and on the CPU.
    axes: [Option<Transport>; 4],
    peers: Mutex<Peers>,
    warning: Option<String>,
}

impl Transports {
    /// Why `auto` stages halos although the machine promised better, if it does.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// Such as "ipc along z, staged along t", unless none is in use.
    pub fn describe(&self) -> Option<String> {
        let along = |axis: usize| Some(format!("{} along {}", self.axes[axis]?, AXES[axis]));
        (0..4).filter_map(along).reduce(|list, next| format!("{list}, {next}"))
    }

    /// Whether this rank is its own neighbour along the axis, and needs no library to reach itself.
    pub(super) fn is_within_the_card(&self, geometry: &Geometry, axis: usize) -> bool {
        geometry.grid()[axis] == 1 && self.axes[axis] == Some(Transport::Ipc)
    }

    /// Queues the shifts on the halo stream, and calls `meanwhile` before it waits for any.
    ///
    /// # Safety
    /// As for [`Transports::communicate`].
    pub(super) unsafe fn shift(
        &self,
        lattice: &Lattice,
        shifts: &[Shift],
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let (own, others): (Vec<Shift>, Vec<Shift>) = shifts
            .iter()
            .partition(|shift| self.is_within_the_card(lattice.geometry(), shift.axis));
        // SAFETY: the caller vouches for the ranges.
        unsafe {
            local::copy(lattice.halo_stream(), &own)?;
            if others.is_empty() {
                meanwhile()
            } else {
                self.communicate(lattice, &others, meanwhile)
            }
        }
    }

    /// # Safety
    /// The ranges are disjoint, and the halo stream's alone until it has done what is queued here.
    unsafe fn communicate(
        &self,
        lattice: &Lattice,
        shifts: &[Shift],
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let [shared, direct, staged] = Transport::ALL.map(|transport| -> Vec<Shift> {
            let takes_it = |shift: &&Shift| self.axes[shift.axis] == Some(transport);
            shifts.iter().filter(takes_it).copied().collect()
        });
        let stream = lattice.halo_stream();
        let mut peers = lock(&self.peers);
        // SAFETY: the caller vouches for the ranges. Unless all go by IPC, the stream is idle during
        // the exchange, so the faces are packed and the messages written. The tokens outlive it.
        stream.with_pinned(staged::room(&staged), |pinned| unsafe {
            let mut tokens = peers.post(stream, &shared)?;
            let on_host = staged::download(stream, pinned, &staged)?;
            meanwhile()?;
            if shared.len() < shifts.len() {
                stream.synchronize()?;
            }
            let messages = [&ipc::messages(&shared, &mut tokens)[..], &on_host, &direct].concat();
            lattice.exchange(&messages, &mut || ());
            peers.pull(stream, &shared, &tokens)?;
            staged::upload(stream, &on_host, &staged)
        })
    }
}
