//! Which transport each axis takes. Everything here is collective, and all ranks choose alike.

use super::ipc::Peers;
use super::trial::Ring;
use super::{Transport, Transports};
use crate::comm::{Communicator, agree};
use crate::lattice::Geometry;
use crate::runtime::{Device, Stream, lock};

/// What trials on all ranks have found, for any lattice on them.
pub struct Survey {
    /// Within a node. `None` if no node has two ranks.
    pub ipc: Option<Result<(), String>>,
    /// `Ok` if `auto` takes `mpi` between nodes, and else why not.
    pub mpi: Result<(), String>,
}

impl Transports {
    /// Takes `wanted` along every axis, or else the best that works along each. It is an error only
    /// if `wanted` fails its trial.
    pub fn choose(
        wanted: Option<Transport>,
        geometry: &Geometry,
        comm: &dyn Communicator,
        device: &Device,
    ) -> Result<Self, String> {
        let mut transports = Self::default();
        let mut on_cpu = [i64::from(!device.is_gpu())];
        comm.max(&mut on_cpu);
        if on_cpu != [0] {
            return Ok(transports);
        }
        let axes = (0..4).filter(|&axis| geometry.has_halo(axis));
        let rings: Vec<_> = axes.map(|axis| Ring::along(axis, geometry, comm)).collect();
        match wanted {
            Some(transport) => transports.take(transport, &rings, comm, &device.stream())?,
            None => transports.take_the_best(&rings, comm, &device.stream()),
        }
        Ok(transports)
    }

    /// Makes the trials of `auto` without a lattice. Every rank's device is a GPU.
    pub fn survey(comm: &dyn Communicator, device: &Device) -> Survey {
        let ring = Ring::of_all_ranks(comm);
        let stream = &device.stream();
        let ipc = ring.try_ipc(&mut Peers::default(), stream);
        let mpi = agree(comm, comm.check_gpu_aware())
            .and_then(|()| ipc.clone().map_err(|_| "it may need CUDA IPC within a node".into()))
            .and_then(|()| ring.try_mpi(stream));
        Survey { ipc: ring.has_pair_on_a_node.then_some(ipc), mpi }
    }

    fn take(
        &mut self,
        transport: Transport,
        rings: &[Ring],
        comm: &dyn Communicator,
        stream: &Stream,
    ) -> Result<(), String> {
        for ring in rings {
            match transport {
                Transport::Ipc => match &ring.pair_apart {
                    Some(pair) => return Err(pair.clone()),
                    None => ring.try_ipc(&mut lock(&self.peers), stream)?,
                },
                // The library is not asked, since some deny CUDA support that they have.
                Transport::Mpi if comm.is_mpi() => ring.try_mpi(stream)?,
                Transport::Mpi => comm.check_gpu_aware()?,
                Transport::Staged => (),
            }
            self.axes[ring.axis] = Some(transport);
        }
        Ok(())
    }

    /// `ipc` along the axes that stay within nodes, `mpi` along the others, and else `staged`.
    ///
    /// Within a node, an MPI library passes device memory by CUDA IPC itself, and ends the job if
    /// that fails. So it gets no device memory once IPC has failed, not even for a trial.
    fn take_the_best(&mut self, rings: &[Ring], comm: &dyn Communicator, stream: &Stream) {
        let (within_nodes, across_nodes): (Vec<_>, Vec<_>) =
            rings.iter().partition(|ring| ring.pair_apart.is_none());
        let mut ipc_failure = None;
        for ring in within_nodes {
            let trial = ring.try_ipc(&mut lock(&self.peers), stream);
            self.axes[ring.axis] =
                Some(if trial.is_ok() { Transport::Ipc } else { Transport::Staged });
            ipc_failure = ipc_failure.or(trial.err());
        }

        let mut takes_mpi = false;
        if !across_nodes.is_empty() && agree(comm, comm.check_gpu_aware()).is_ok() {
            let try_ipc = |ring: &&Ring| ring.try_ipc(&mut Peers::default(), stream).err();
            ipc_failure = ipc_failure.or_else(|| across_nodes.iter().find_map(try_ipc));
            if ipc_failure.is_none() {
                let trial = across_nodes.iter().try_for_each(|ring| ring.try_mpi(stream));
                takes_mpi = trial.is_ok();
                self.warning = trial.err().map(|cause| mpi_warning(&cause));
            }
        }
        for ring in across_nodes {
            self.axes[ring.axis] = Some(if takes_mpi { Transport::Mpi } else { Transport::Staged });
        }
        if let Some(cause) = ipc_failure {
            self.warning = Some(ipc_warning(&cause));
        }
    }
}

fn ipc_warning(cause: &str) -> String {
    format!(
        "halos are staged through the host, because CUDA IPC fails within a node: {cause}; IPC \
         needs whole cards, and ranks that see all of their node's, as under srun --gpu-bind=none"
    )
}

fn mpi_warning(cause: &str) -> String {
    format!(
        "halos between nodes are staged through the host: the MPI library reports CUDA support, \
         but {cause}"
    )
}
