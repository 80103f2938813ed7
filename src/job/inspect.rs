//! `latqcd inspect`: what a gauge file holds.

use super::configuration::Configuration;
use super::error::{JobError, Result};
use super::{machine, print};
use crate::comm::Comm;
use crate::deck::Backend;
use crate::io::{GaugeFile, Loaded};
use crate::lattice::{Geometry, Lattice};

/// Verifies a file and prints its description, as text or as one line of JSON. Collective.
pub fn inspect(file: &GaugeFile, json: bool, comm: &Comm) -> Result<()> {
    let text = with_links(file, comm, |loaded| {
        let found = Configuration::of_file(file, loaded)?;
        Ok(if json {
            serde_json::to_string(&found).expect("a description converts to JSON") + "\n"
        } else {
            format!("{}\n{}", file.path().display(), describe(loaded, &found))
        })
    })?;
    print(&**comm, &text)
}

/// Runs `work` on the verified links of a file, on the CPU and with no deck. Collective.
pub(super) fn with_links<T: Send>(
    file: &GaugeFile,
    comm: &Comm,
    work: impl FnOnce(&Loaded) -> Result<T> + Send,
) -> Result<T> {
    let geometry = Geometry::new(file.size(), None, comm.rank(), comm.size()).map_err(|error| {
        JobError::Input(format!("cannot load {}: {error}", file.path().display()))
    })?;
    let device = machine::open(Backend::Cpu, 0, None, &**comm)?;
    device
        .install(|| work(&file.load(&Lattice::with_geometry(geometry, comm.clone(), &device)?)?))
}

fn describe(loaded: &Loaded, found: &Configuration) -> String {
    let checksums = match found.checksums.join(", ") {
        listed if listed.is_empty() => "none".into(),
        listed => listed + " (verified)",
    };
    let open = if loaded.gauge.is_open() { ", open in time" } else { "" };
    let stated = if loaded.stated_plaquette.is_some() { " (as the header states)" } else { "" };
    let Configuration { plaquette, plaquette_spatial, plaquette_temporal, polyakov, .. } = found;
    let lines = [
        ("format", format!("{}, {}", loaded.format, loaded.encoding)),
        ("lattice", format!("{:?}{open}", found.lattice)),
        ("checksums", checksums),
        ("plaquette", format!("{plaquette:.12}{stated}")),
        ("  spatial", format!("{plaquette_spatial:.12}")),
        ("  temporal", format!("{plaquette_temporal:.12}")),
        ("link trace", format!("{:.12}", found.link_trace)),
        ("Polyakov loop", format!("{:.12} {:+.12}i", polyakov[0], polyakov[1])),
        ("off SU(3) by", format!("{:.1e}", found.unitarity_error)),
    ];
    lines.map(|(key, value)| format!("  {key:14} {value}\n")).concat()
}
