//! The files that hold a chain's configurations. None is ever replaced. Everything is collective.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::context::Chain;
use crate::error::{JobError, Result};
use crate::folder::configuration::Configuration;
use crate::folder::history::History;
use crate::folder::output::{CONFIGURATIONS, from_rank_0};
use crate::folder::state::{self, ORPHANS};
use crate::gauge::Gauge;
use crate::io::{self, Failure, GaugeFile, Save};
use crate::job::campaign::Campaign;
use crate::job::failures::Failures;
use crate::progress::timed;

pub fn path(chain: &Chain, name: &str) -> PathBuf {
    chain.output().join(CONFIGURATIONS).join(name)
}

fn exists(chain: &Chain, path: &Path) -> bool {
    from_rank_0(&**chain.job.comm, || path.symlink_metadata().is_ok())
}

/// Writes the links unless they are saved already or are not to be, and then returns their path.
pub fn save(chain: &Chain, name: &str, gauge: &Gauge) -> Result<Option<PathBuf>> {
    let Some(format) = chain.generate.save.format() else { return Ok(None) };
    let path = path(chain, name);
    if !exists(chain, &path) {
        let weights = chain.job.deck.weights_to_state();
        let write = || Ok(io::write_weighted_gauge(&path, format, gauge, weights.as_deref())?);
        timed(&chain.job.device, &format!("saving {name}"), write)?;
        return Ok(Some(path));
    }
    let how = match holds(chain, &path, gauge) {
        Ok(true) => return Ok(None),
        Ok(false) => "holds other links than the chain's".into(),
        Err(Failure::Read(error)) => format!("does not hold the chain's links ({})", error.cause),
        Err(failure) => return Err(failure.into()),
    };
    Err(JobError::Input(format!(
        "{} {how}, and nothing replaces links; move it away, or choose another run.output",
        path.display()
    )))
}

/// Whether the configuration's file holds these links in 32 bits, so with another fingerprint.
pub fn holds_rounded(chain: &Chain, name: &str, gauge: &Gauge) -> Result<bool> {
    match holds(chain, &path(chain, name), gauge) {
        Err(Failure::Read(_)) => Ok(false),
        other => Ok(other? && chain.generate.save == Save::Milc),
    }
}

fn holds(chain: &Chain, path: &Path, gauge: &Gauge) -> Result<bool, Failure> {
    GaugeFile::open(path, None, None, &**chain.job.comm)?.holds(gauge)
}

/// The links of a configuration, if any file holds them, with their description. They are checked
/// against its `history`, and projected if they were saved in 32 bits.
pub fn load(
    chain: &Chain,
    name: &str,
    history: Option<&History>,
) -> Result<Option<(Gauge, Configuration)>> {
    let checkpoints = state::folder(chain.output(), chain.generate);
    let in_checkpoint = [checkpoints.join(ORPHANS), checkpoints]
        .into_iter()
        .filter_map(|folder| Some(state::links_path(&folder, &history?.configuration.fingerprint)));
    let places = [path(chain, name), Failures::links_path(chain.output(), name)];
    let mut places = places.into_iter().chain(in_checkpoint);
    let Some(path) = places.find(|path| exists(chain, path)) else { return Ok(None) };

    let read = || {
        let size = chain.lattice.geometry().size();
        let file = GaugeFile::open(&path, None, Some(size), &**chain.job.comm)?;
        let loaded = file.load(chain.lattice)?;
        Ok((Configuration::of_file(&file, &loaded)?, loaded.gauge))
    };
    let ((found, mut gauge), _) =
        timed(&chain.job.device, &format!("reading {}", path.display()), read)?;
    let is_rounded = found.precision == Some(32);
    if is_rounded {
        found.reunitarise(&mut gauge)?;
    }
    let links = match history.map(|known| &known.configuration) {
        None => Some(Configuration { name: name.into(), ..found }),
        Some(known) if known.fingerprint == found.fingerprint => Some(known.clone()),
        Some(known) => known.as_stored_in(&found),
    };
    let other =
        || JobError::Input(format!("{} holds other links than the chain's", path.display()));
    Ok(Some((gauge, links.ok_or_else(other)?)))
}

/// The last of these configurations that a file holds to the bit, with its number. The chain can go
/// on from those links.
pub fn last_exact(
    chain: &Chain,
    campaign: &Campaign,
    numbers: RangeInclusive<usize>,
) -> Result<Option<(Gauge, usize)>> {
    for number in numbers.rev() {
        let name = chain.generate.name_of(number);
        let Some(history) = campaign.history(&name) else { continue };
        match load(chain, &name, Some(&history)) {
            Ok(Some((gauge, links))) if links.precision.is_none() => {
                return Ok(Some((gauge, number)));
            }
            // The earlier files have 32 bits too.
            Ok(Some(_)) if chain.generate.save == Save::Milc => break,
            Ok(_) | Err(JobError::Input(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}
