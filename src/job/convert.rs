//! `latqcd convert`: the same links in another file.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tracing::warn;

use super::inspect::with_links;
use crate::comm::{Comm, on_rank_0};
use crate::error::{JobError, Result};
use crate::folder::output::from_rank_0;
use crate::io::{self, ByteOrder, Format, GaugeFile, Target};

/// Verifies the links of `input`, and writes them to `output` as they are. Collective.
pub fn convert(
    input: &GaugeFile,
    output: &Path,
    target: Target,
    overwrite: bool,
    comm: &Comm,
) -> Result<()> {
    on_rank_0(&**comm, || check_output(input.path(), output, overwrite))
        .map_err(|why| JobError::Input(format!("cannot write {}: {why}", output.display())))?;

    let weights = from_rank_0(&**comm, || io::stated_weights(input.path()));
    let Target { format, encoding } = target;
    with_links(input, comm, &|loaded| {
        // Such a format rounds the links without being asked to.
        let is_narrow = format.encodings()[0].precision.bits() < loaded.encoding.precision.bits();
        if is_narrow && comm.rank() == 0 {
            warn!("the format {format} has only 32 bits, so the links are rounded");
        }
        if (format, encoding.order) == (Format::Nersc, ByteOrder::Little) && comm.rank() == 0 {
            warn!(
                "other programs may not read a little-endian NERSC file: of QDP++, Grid and MILC \
                 only Grid does, and only in 64 bits; leave out --endian for one that all read"
            );
        }
        io::write_weighted_gauge(output, target, &loaded.gauge, weights.as_deref())?;
        Ok(format!("wrote {}: {format}, {encoding}\n", output.display()))
    })
}

/// Refuses, before the links are read, a path that cannot be written or where a file would be lost.
fn check_output(input: &Path, output: &Path, overwrite: bool) -> Result<(), String> {
    let refusal = match output.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error.to_string()),
        Ok(old) if !old.is_file() => Some("it is a directory or a device; name a file"),
        Ok(old) if input.metadata().is_ok_and(|x| (x.dev(), x.ino()) == (old.dev(), old.ino())) => {
            Some("it is the file that is read; write to another name")
        }
        Ok(old) if old.len() > 0 && !overwrite => Some("it exists; pass --overwrite to replace it"),
        Ok(_) => None,
    };
    refusal.map_or(Ok(()), |why| Err(why.to_owned()))?;
    io::temporary_for(output).map(drop).map_err(|error| error.to_string())
}
