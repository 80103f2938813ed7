//! The links that `[gauge]` names, made ready for use.

use tracing::warn;

use super::Job;
use super::configuration::Configuration;
use super::error::{JobError, Result};
use super::progress::timed;
use crate::deck::{Deck, Links, Start};
use crate::gauge::Gauge;
use crate::io::GaugeFile;
use crate::lattice::Lattice;
use crate::math::random::Key;

/// The links of `file`, or without one those of the deck's start, with the deck's boundaries. A
/// file's are described as they are stored. Collective.
pub fn load(
    job: &Job,
    file: Option<&GaugeFile>,
    lattice: &Lattice,
) -> Result<(Gauge, Configuration)> {
    let deck = job.deck;
    let table = deck.gauge.as_ref().expect("a lattice comes with [gauge]");
    let loaded = match (file, &table.links) {
        (Some(file), _) => {
            timed(&job.device, &format!("reading {}", file.path().display()), || {
                read(deck, file, table.reunitarise, lattice)
            })
        }
        (None, &Links::Start(start)) => {
            timed(&job.device, &format!("the {start} start"), || begin(deck, start, lattice))
        }
        (None, _) => unreachable!("the deck's files were opened"),
    };
    Ok(loaded?.0)
}

fn begin(deck: &Deck, start: Start, lattice: &Lattice) -> Result<(Gauge, Configuration)> {
    let name = deck.generate.as_ref().map_or("hot", |chain| &chain.name);
    let gauge = match start {
        Start::Cold => Gauge::cold(lattice)?,
        Start::Hot => Gauge::hot(lattice, Key::new(deck.run.seed, "hot start", name))?,
    };
    let gauge = if deck.lattice.is_open() { gauge.opened()? } else { gauge };
    let links = Configuration::of(&start.to_string(), &gauge)?;
    Ok((gauge, links))
}

fn read(
    deck: &Deck,
    file: &GaugeFile,
    reunitarise: bool,
    lattice: &Lattice,
) -> Result<(Gauge, Configuration)> {
    let (loaded, path) = (file.load(lattice)?, file.path().display());
    let stored = Configuration::of_file(file, &loaded)?;
    let mut gauge = loaded.gauge;
    let only_describes =
        deck.generate.is_none() && !deck.has_measurements() && deck.dslash_tests.is_empty();
    match (gauge.is_open(), deck.lattice.is_open()) {
        (true, false) if !only_describes => {
            return Err(JobError::Input(format!(
                "{path} has open boundaries: the time links of its last slice are zero; set \
                 lattice.time_boundary = \"open\""
            )));
        }
        (false, true) => {
            warn!(
                "{path} is periodic in time, but lattice.time_boundary is \"open\": the time links \
                 of its last slice are dropped"
            );
            gauge = gauge.opened()?;
        }
        _ => {}
    }
    if reunitarise {
        stored.reunitarise(&mut gauge)?;
    }
    Ok((gauge, stored))
}
