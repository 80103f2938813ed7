//! `latqcd info`: what this binary finds on this machine.

use crate::comm::library_version;
use crate::math::simd::Level;
use crate::runtime::DeviceOptions;
use crate::runtime::cuda::cards;

pub fn describe() -> String {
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
    lines.join("\n") + "\n"
}
