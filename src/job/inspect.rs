//! `latqcd inspect`: what a gauge file holds.

use std::path::Path;

use super::configuration::Configuration;
use super::error::{JobError, Result};
use super::{machine, print};
use crate::comm::Comm;
use crate::deck::Backend;
use crate::io::GaugeFile;
use crate::lattice::{Geometry, Lattice};

/// Verifies a file and prints its description, as text or as one line of JSON. Collective.
pub fn inspect(path: &Path, json: bool, comm: &Comm) -> Result<()> {
    let file = GaugeFile::open(path, None, None, &**comm)?;
    let geometry = Geometry::new(file.size(), None, comm.rank(), comm.size())
        .map_err(|error| JobError::Input(format!("cannot inspect {}: {error}", path.display())))?;
    let device = machine::open(Backend::Cpu, 0, None, &**comm)?;
    let (_, found) = device.install(|| {
        Configuration::read(path, &file, &Lattice::with_geometry(geometry, comm.clone(), &device)?)
    })?;
    found.check_su3(path)?;
    if json {
        let line = serde_json::to_string(&found).expect("a description converts to JSON");
        return print(&**comm, &(line + "\n"));
    }

    let checksums = match found.checksums.join(", ") {
        listed if listed.is_empty() => "none".into(),
        listed => listed + " (verified)",
    };
    let Configuration { plaquette, plaquette_spatial, plaquette_temporal, polyakov, .. } = found;
    let lines = [
        ("format", format!("{}, {} bits", file.format(), file.precision().bits())),
        ("lattice", format!("{:?}", found.lattice)),
        ("checksums", checksums),
        ("plaquette", format!("{plaquette:.12}")),
        ("  spatial", format!("{plaquette_spatial:.12}")),
        ("  temporal", format!("{plaquette_temporal:.12}")),
        ("link trace", format!("{:.12}", found.link_trace)),
        ("Polyakov loop", format!("{:.12} {:+.12}i", polyakov[0], polyakov[1])),
        ("off SU(3) by", format!("{:.1e}", found.unitarity_error)),
    ];
    let lines = lines.map(|(key, value)| format!("  {key:14} {value}\n"));
    print(&**comm, &format!("{}\n{}", path.display(), lines.concat()))
}
