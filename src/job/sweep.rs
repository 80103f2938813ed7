//! A job's way through its gauge files, or over its one start. Everything here is collective.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::campaign::Campaign;
use super::listing::Listing;
use super::measuring::{Claim, Offer, Subject};
use super::origin;
use crate::error::{JobError, Result};
use crate::export::stored;
use crate::folder::PATIENCE;
use crate::folder::configuration::Configuration;
use crate::folder::earlier::{Copies, Earlier, Record};
use crate::folder::history::History;
use crate::folder::output::from_rank_0;
use crate::folder::replicas::parts;
use crate::gauge::Gauge;
use crate::io::GaugeFile;
use crate::lattice::Lattice;

/// Between two looks at the configurations that other jobs hold.
const PAUSE: Duration = Duration::from_millis(500);

/// A configuration to measure.
#[derive(Clone, Copy)]
struct Item<'a> {
    name: &'a str,
    /// `None` for a start.
    file: Option<&'a GaugeFile>,
}

impl Item<'_> {
    fn is_untouched(self, record: &Record) -> bool {
        self.file.is_some_and(|file| record.file_stamp.as_deref() == Some(file.stamp()))
    }
}

/// Measures whatever is missing. A file that fails does not keep the others waiting.
pub fn run(campaign: &mut Campaign, files: &Listing, lattice: &Lattice) -> Result<()> {
    campaign.copies = find_copies(campaign, files, lattice)?;
    if !campaign.copies.is_empty() {
        campaign.review()?;
    }
    let names = campaign.earlier.names.clone();
    let mut items: Vec<_> = match files.is_empty() {
        true => vec![Item { name: &names[0], file: None }],
        false => {
            names.iter().zip(&**files).map(|(name, file)| Item { name, file: Some(file) }).collect()
        }
    };
    let companion = unreplaced_companion(campaign, &items);
    let mut finished = HashSet::new();
    for &item in &items {
        if is_finished(campaign, item, companion, lattice)? {
            finished.insert(item.name);
        }
    }
    campaign.begin()?;
    let changed = changed_files(&campaign.earlier, &items);
    campaign.tell_next_job(|note| note.changed_files.extend(changed))?;

    for (name, (_, refusal)) in names[files.len()..].iter().zip(&files.bad) {
        if campaign.earlier.results.contains_key(name) {
            warn!("{refusal}; its result stays");
        } else {
            campaign.failures.survive::<()>(name, Err(JobError::Input(refusal.clone())))?;
        }
    }
    finished.iter().for_each(|name| campaign.skip(name));
    items.retain(|item| !finished.contains(item.name));
    items.sort_by_key(|item| campaign.failures.has_failed_before(item.name));
    // The jobs that hold some may be dying, or ask for other things than this one.
    let start = Instant::now();
    let mut has_told = false;
    loop {
        let held = visit_all(campaign, &items, lattice)?;
        if held.is_empty() {
            return Ok(());
        }
        if held.len() == items.len() {
            let has_waited = from_rank_0(&**campaign.job.comm, || start.elapsed() > PATIENCE);
            if has_waited && campaign.others_measure_alike()? {
                campaign.left_to_others = held.len();
                return Ok(());
            }
            if has_waited && !std::mem::replace(&mut has_told, true) {
                info!("waiting for {}, which a job with another deck holds", held[0].name);
            }
            thread::sleep(PAUSE);
        }
        items = held;
    }
}

/// Visits the items that no other job holds or has finished, and returns those that are held.
fn visit_all<'a>(
    campaign: &mut Campaign,
    items: &[Item<'a>],
    lattice: &Lattice,
) -> Result<Vec<Item<'a>>> {
    let mut held = Vec::new();
    for (place, &item) in items.iter().enumerate() {
        campaign.job.stop.poll()?;
        let next = items.get(place + 1).and_then(|next| next.file);
        match campaign.claim(item.name, item.file.map(GaugeFile::stamp))? {
            Offer::Free(claim) => visit(campaign, *claim, item, next, lattice)?,
            Offer::HeldByAnother => held.push(item),
            Offer::Finished => campaign.skip(item.name),
        }
    }
    Ok(held)
}

/// Finds folders that are copies of measured ones, and would else pass for new replicas. It reads
/// one file of each folder whose names have results under another label.
fn find_copies(campaign: &Campaign, files: &Listing, lattice: &Lattice) -> Result<Copies> {
    let Earlier { names, fingerprints, .. } = &campaign.earlier;
    let mut settled: HashSet<_> = campaign.earlier.current.iter().map(|n| parts(n).0).collect();
    settled.extend(campaign.earlier.outdated.keys().map(|name| parts(name).0));
    let measured_files: HashSet<_> = fingerprints.keys().map(|name| parts(name).1).collect();
    let mut copies = Copies::new();
    for (name, file) in names.iter().zip(&**files) {
        let (label, own_name) = parts(name);
        if settled.contains(&label) || !measured_files.contains(own_name) {
            continue;
        }
        let links = match origin::load(campaign.job, Some(file), lattice) {
            Err(JobError::Input(_)) => continue,
            loaded => loaded?.1,
        };
        settled.insert(label);
        let originals = fingerprints.iter().filter(|(name, fingerprint)| {
            parts(name).1 == own_name && **fingerprint == links.fingerprint
        });
        let original = originals.map(|(name, _)| name).min();
        copies.extend(original.map(|name| (name.clone(), file.stamp().into())));
    }
    Ok(copies)
}

/// Whether an item has its result. This reads a file that may have changed since it was measured, and
/// refuses other links under a name that is taken, unless an overwrite leaves no `companion` of them.
fn is_finished(
    campaign: &Campaign,
    item: Item,
    companion: Option<&str>,
    lattice: &Lattice,
) -> Result<bool> {
    let earlier = &campaign.earlier;
    let has_result = earlier.results.contains_key(item.name);
    let record = earlier.kept(item.name).or(earlier.outdated.get(item.name));
    let may_be_refused = earlier.kept(item.name).is_some()
        || earlier.generated.contains_key(item.name)
        || (record.is_some() && companion.is_some());
    if !may_be_refused || record.is_some_and(|record| item.is_untouched(record)) {
        return Ok(has_result);
    }
    campaign.job.stop.poll()?;
    let links = match origin::load(campaign.job, item.file, lattice) {
        Err(JobError::Input(refusal)) => {
            // Without a result, it fails when its turn comes.
            if has_result {
                warn!("{refusal}; its result stays");
            }
            return Ok(has_result);
        }
        loaded => describe(campaign, item, loaded?.1)?.0,
    };
    if record.is_none_or(|record| record.fingerprint.as_ref() == Some(&links.fingerprint)) {
        Ok(has_result)
    } else if campaign.job.deck.run.overwrite && companion.is_none() {
        Ok(false)
    } else {
        Err(other_links(campaign, item, companion))
    }
}

/// The outdated results whose files may hold other links by now.
fn changed_files(earlier: &Earlier, items: &[Item]) -> Vec<String> {
    let is_untouched = |item: &&Item| {
        earlier.outdated.get(item.name).is_some_and(|record| item.is_untouched(record))
    };
    let untouched: HashSet<_> = items.iter().filter(is_untouched).map(|item| item.name).collect();
    let has_changed = |name: &&String| {
        !untouched.contains(name.as_str()) && !earlier.generated.contains_key(*name)
    };
    earlier.outdated.keys().filter(has_changed).cloned().collect()
}

/// A result that this job leaves as it is, in a replica of which it measures others.
fn unreplaced_companion<'a>(campaign: &'a Campaign, items: &[Item]) -> Option<&'a str> {
    let earlier = &campaign.earlier;
    // A start belongs to no replica.
    items[0].file?;
    let listed: HashSet<_> = items.iter().map(|item| item.name).collect();
    let mut others = earlier.current.iter().map(String::as_str).filter(|n| !listed.contains(n));
    let Ok(places) = earlier.places(campaign.job.deck) else { return others.next() };
    let (ours, theirs): (Vec<_>, Vec<_>) = places.iter().partition(|(n, _)| listed.contains(n));
    let replicas: HashSet<_> = ours.iter().map(|(_, place)| &place.replica).collect();
    let mut results = theirs.into_iter().filter(|(name, _)| earlier.current.contains(*name));
    results.find(|(_, place)| replicas.contains(&place.replica)).map(|(name, _)| *name)
}

fn other_links(campaign: &Campaign, item: Item, companion: Option<&str>) -> JobError {
    let result = stored::path(&campaign.job.deck.run.output, item.name);
    let source = item.file.map_or("this start".into(), |file| file.path().display().to_string());
    let replacing = match companion {
        Some(name) => {
            format!("an overwrite would mix them with {name}, which this deck leaves out")
        }
        None => "to replace the results, add --set run.overwrite=true".into(),
    };
    JobError::Input(format!(
        "{} belongs to other links than those of {source}; choose another run.output; for another \
         replica list both folders in gauge.files, and move that result away if they are; {replacing}",
        result.display()
    ))
}

/// The description that a result gives these `links`, and their history if a chain of this folder
/// made them. Other links under one of its names are refused.
fn describe(
    campaign: &Campaign,
    item: Item,
    links: Configuration,
) -> Result<(Configuration, Option<History>)> {
    let Some(history) = campaign.history(item.name) else {
        let number = campaign.numbers.get(item.name).copied();
        return Ok((Configuration { name: item.name.into(), number, ..links }, None));
    };
    let links = history.configuration.as_stored_in(&links).ok_or_else(|| {
        let source = item.file.map_or("the start".into(), |file| file.path().display().to_string());
        JobError::Input(format!(
            "{} in {} belongs to other links than those of {source}, and nothing replaces a chain; \
             choose another run.output",
            item.name,
            campaign.job.deck.run.output.display()
        ))
    })?;
    Ok((links, Some(history)))
}

/// Measures one configuration, while the `next` file is fetched from its disk.
fn visit(
    campaign: &mut Campaign,
    claim: Claim,
    item: Item,
    next: Option<&GaugeFile>,
    lattice: &Lattice,
) -> Result<()> {
    let loaded: Result<(Gauge, _)> = origin::load(campaign.job, item.file, lattice);
    let Some((gauge, links)) = campaign.failures.survive(item.name, loaded)? else { return Ok(()) };
    let (links, history) = describe(campaign, item, links)?;
    let reader = next.map(|next| {
        let (next, geometry) = (next.clone(), lattice.geometry().clone());
        thread::spawn(move || next.prefetch(&geometry))
    });
    let subject =
        Subject { links: &links, history: history.as_ref(), file: item.file, saved: None };
    campaign.measure(claim, Some(&Arc::new(gauge)), subject)?;
    // Only here, so that a slow disk delays no stop and no failure.
    reader.map_or(Ok(()), thread::JoinHandle::join).expect("fetching a file cannot fail");
    Ok(())
}
