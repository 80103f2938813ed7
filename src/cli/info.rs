//! `latqcd info`: what this binary finds on this machine.

use crate::comm::{Comm, Communicator, library_version};
use crate::lattice::{Transport, Transports};
use crate::math::simd::Level;
use crate::runtime::cuda::{Card, Cuda};
use crate::runtime::{Device, DeviceOptions};

/// Opens the GPUs and tries the transports as a job does. Collective.
pub fn describe(comm: &Comm) -> String {
    let mut lines = vec![
        format!("latqcd {}", env!("CARGO_PKG_VERSION")),
        format!("MPI    {}", library_version()),
        format!("SIMD   {}", Level::best().name()),
        format!("cores  {}", DeviceOptions::default().threads),
    ];
    let options = DeviceOptions { threads: 1, ..DeviceOptions::default() };
    match Device::gpu_on_every_rank(&options, &**comm) {
        Ok(device) => {
            if comm.rank() == 0 {
                lines.extend(cards());
            }
            lines.extend(transports(&**comm, &device));
        }
        Err(failure) => {
            let label = if failure.leaves_a_card_idle { "warning: " } else { "" };
            lines.push(format!("GPU    {label}{}", failure.reason));
            lines.extend(Transport::ALL.map(|transport| {
                format!("halos  {transport} cannot be used: it needs a GPU on every rank")
            }));
        }
    }
    lines.join("\n") + "\n"
}

/// The compilers, and the cards that this rank sees. The first card of each architecture is tried.
fn cards() -> Vec<String> {
    let mut trials = std::collections::BTreeMap::new();
    let mut cards = Vec::new();
    for (number, card) in Card::visible().unwrap_or_default().into_iter().enumerate() {
        let Card { name, architecture, bytes, .. } = &card;
        let trial = trials
            .entry(*architecture)
            .or_insert_with(|| Cuda::open(card.clone(), false).map(|cuda| cuda.compiler()));
        let warning = trial.as_ref().err().map(|error| format!("; warning: {error}"));
        let warning = warning.unwrap_or_default();
        cards
            .push(format!("GPU {number}  {name}, {} MiB, sm_{architecture}{warning}", bytes >> 20));
    }
    let mut lines: Vec<_> = trials.into_values().flatten().collect();
    lines.dedup();
    lines.extend(cards);
    lines
}

fn transports(comm: &dyn Communicator, device: &Device) -> Vec<String> {
    let survey = Transports::survey(comm, device);
    let ipc = match &survey.ipc {
        Some(Ok(())) => "ipc can be used within a node".into(),
        Some(Err(cause)) => format!("ipc cannot be used: {cause}"),
        None => "ipc can be used by a rank that is its own neighbour; trying it between cards \
                 takes two ranks on a node"
            .into(),
    };
    let mpi = match &survey.mpi {
        Ok(()) => "mpi can be used".into(),
        Err(cause) => format!("mpi cannot be used by auto: {cause}"),
    };
    let mut lines = vec![ipc, mpi, "staged can be used".into()];
    if comm.size() > 1 {
        let within = match survey.ipc {
            Some(Ok(())) => "ipc along axes within a node, and ",
            Some(Err(_)) => "staged along axes within a node, and ",
            None => "",
        };
        let across = if survey.mpi.is_ok() { Transport::Mpi } else { Transport::Staged };
        lines.push(format!("auto takes {within}{across} along axes across nodes"));
    }
    lines.iter().map(|line| format!("halos  {line}")).collect()
}
