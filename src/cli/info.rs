//! `latqcd info`: what this binary finds on this machine.

use crate::comm::{Comm, Ranks, agree, library_version};
use crate::lattice::{Geometry, Transport, Transports};
use crate::math::simd::Level;
use crate::runtime::cuda::cards;
use crate::runtime::{Device, DeviceOptions};

/// Collective.
pub fn describe(comm: &Comm) -> String {
    let mut lines = vec![
        format!("latqcd {}", env!("CARGO_PKG_VERSION")),
        format!("MPI    {}", library_version()),
        format!("SIMD   {}", Level::best().name()),
        format!("cores  {}", DeviceOptions::default().threads),
    ];
    match cards() {
        Ok((cards, [major, minor])) => {
            lines.push(format!("NVRTC  {major}.{minor}"));
            lines.extend(cards.iter().enumerate().map(|(number, card)| {
                let ([major, minor], mebibytes) = (card.capability, card.bytes >> 20);
                format!("GPU {number}  {}, {mebibytes} MiB, sm_{major}{minor}", card.name)
            }));
        }
        Err(reason) => lines.push(format!("GPU    {reason}")),
    }
    lines.extend(transports(comm));
    lines.join("\n") + "\n"
}

/// Tries each transport as a job would, on these ranks in a row.
fn transports(comm: &Comm) -> [String; 3] {
    let device = Device::gpu(&DeviceOptions::among(&Ranks(comm.clone())));
    let device = agree(&**comm, device.map_err(|_| "it needs a GPU on every rank".to_owned()));
    let check = |transport| {
        let (device, ranks) = (device.clone()?, comm.size());
        let row = Geometry::new([4, 4, 4, 4 * ranks], Some([1, 1, 1, ranks]), comm.rank(), ranks);
        let row = row.map_err(|error| error.to_string())?;
        Transports::choose(Some(transport), &row, &**comm, &device)
    };
    Transport::ALL.map(|transport| match check(transport) {
        Ok(_) => format!("halos  {transport} can be used on {} rank(s)", comm.size()),
        Err(reason) => format!("halos  {transport} cannot be used: {reason}"),
    })
}
