//! What is refused before any work. A run and `latqcd check` share it, and none of it writes a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::listing::Listing;
use super::{grid, machine, memory};
use crate::comm::{Comm, Communicator, on_rank_0};
use crate::deck::{Deck, Generate, ResultFormat};
use crate::error::{JobError, Result};
use crate::export::{ExportError, Layouts, Series, Stem, check_stems};
use crate::folder::earlier::{Copies, Earlier};
use crate::folder::output::{CHECKPOINTS, CONFIGURATIONS, HDF5, HISTORY, RESULTS, from_rank_0};
use crate::folder::replicas::{name_of, parts};
use crate::folder::{review, state};
use crate::io::Save;
use crate::lattice::Geometry;
use crate::runtime::Device;
use crate::tasks::{Baryons, Kind, Lists, Mesons};

/// A job that has passed every check.
pub struct Ready {
    pub files: Listing,
    /// Absent without `[gauge]`.
    pub geometry: Option<Geometry>,
    pub device: Device,
    /// Why the memory would not do if `auto` took multigrid.
    pub multigrid_shortage: Option<String>,
}

/// The deck at `path`, which may ask for these `kinds` of measurement. Only rank 0 needs to see the
/// file. Collective.
pub fn read_deck(kinds: &[Kind], path: &Path, overrides: &[String], comm: &Comm) -> Result<Deck> {
    Ok(Deck::parse_with(kinds, &deck_text(path, comm)?, &path.display().to_string(), overrides)?)
}

/// Rank 0 reads it for all. Collective.
pub fn deck_text(path: &Path, comm: &Comm) -> Result<String> {
    let read = || Deck::read_text(path).map_err(|error| JobError::from(error).to_string());
    let text = on_rank_0(&**comm, read).map_err(JobError::Input)?;
    let text = comm.broadcast(text.unwrap_or_default().into_bytes());
    Ok(String::from_utf8(text).expect("rank 0 sends text"))
}

/// Makes the checks of [`anywhere`], opens the device, and refuses a job that does not fit the
/// memory of these nodes. Some bad files among good ones do not refuse it. Collective.
pub fn before_work(deck: &Deck, comm: &Comm) -> Result<Ready> {
    let (files, geometry) = with_bad_files(deck, comm.size(), &**comm)?;
    let device = machine::open(deck.run.backend, deck.run.threads, deck.run.gpu_memory, &**comm)?;
    let workload = memory::Workload { deck, geometry: geometry.as_ref() };
    let multigrid_shortage = memory::admit(workload, &device, &**comm)?;
    Ok(Ready { files, geometry, device, multigrid_shortage })
}

/// The checks that a login node can make of a job on this many ranks: the headers of its files, the
/// deck against their lattice, the rank grid, and the output folder. Collective.
pub fn anywhere(
    deck: &Deck,
    ranks: usize,
    comm: &dyn Communicator,
) -> Result<(Listing, Option<Geometry>)> {
    let (files, geometry) = with_bad_files(deck, ranks, comm)?;
    files.refuse_bad_files().map(|()| (files, geometry))
}

fn with_bad_files(
    deck: &Deck,
    ranks: usize,
    comm: &dyn Communicator,
) -> Result<(Listing, Option<Geometry>)> {
    if comm.rank() == 0 {
        deck.warnings().iter().for_each(|warning| warn!("{warning}"));
    }
    let outlived = from_rank_0(comm, || state::lattice_without_start(deck));
    let files = if outlived.is_some() { Listing::default() } else { Listing::of(deck, comm)? };
    let size = files.first().map(|file| file.size()).or(outlived).or(deck.lattice.size);
    let size = size.filter(|_| deck.gauge.is_some());
    let geometry = size.map(|size| grid::split(deck, size, ranks, comm)).transpose()?;
    on_rank_0(comm, || can_write_output(deck)).map_err(JobError::Failed)?;
    Ok((files, geometry))
}

/// Tries the output folder, and those in it that the deck writes to.
fn can_write_output(deck: &Deck) -> Result<(), String> {
    let (run, chain) = (&deck.run, deck.generate.as_ref());
    let folders = [
        (RESULTS, deck.gauge.is_some() && deck.has_results()),
        (HDF5, run.formats.contains(&ResultFormat::Hdf5)),
        (CHECKPOINTS, chain.is_some()),
        (HISTORY, chain.is_some()),
        (CONFIGURATIONS, chain.is_some_and(|chain| chain.save != Save::None)),
    ];
    can_write_in(&run.output)?;
    let mut used = folders.into_iter().filter(|&(_, is_used)| is_used);
    used.try_for_each(|(name, _)| can_write_in(&run.output.join(name)))
}

/// Tries a file without a name in the folder, or where it is still to be made, in the one above.
fn can_write_in(folder: &Path) -> Result<(), String> {
    let present = folder.ancestors().find(|path| path.symlink_metadata().is_ok());
    tempfile::tempfile_in(present.unwrap_or(Path::new("."))).map(drop).map_err(|error| {
        format!("cannot write in {}: {}; choose another run.output", folder.display(), error.kind())
    })
}

/// How an output folder's configurations are numbered.
#[derive(Default)]
pub struct Numbers {
    /// By the names of those that have one.
    pub by_name: HashMap<String, u64>,
    /// Empty if nothing is exported.
    pub series: Series,
}

/// What the output folder holds of this deck's work, and on rank 0 its numbers. It refuses other
/// physics, and names that do not suit the exports. It writes nothing.
pub fn review(
    deck: &Deck,
    files: &Listing,
    copies: &Copies,
    size: [usize; 4],
    comm: &dyn Communicator,
) -> Result<(Earlier, Option<Numbers>)> {
    if let (Some(chain), Some(file)) = (&deck.generate, files.first()) {
        on_rank_0(comm, || keep_start(chain, &deck.run.output, file.path()))
            .map_err(JobError::Input)?;
    }
    let earlier = from_rank_0(comm, || review::review(deck, &files.stamped(), copies, size));
    let earlier = earlier.map_err(JobError::Input)?;
    let numbers = on_rank_0(comm, || numbers(deck, &earlier))?;
    Ok((earlier, numbers))
}

/// The layouts that a deck asks for.
pub fn layouts(deck: &Deck) -> Layouts {
    let asks = |format| deck.run.formats.contains(&format);
    Layouts { hdf5: asks(ResultFormat::Hdf5), openqcd: asks(ResultFormat::Openqcd) }
}

fn numbers(deck: &Deck, earlier: &Earlier) -> Result<Numbers, ExportError> {
    let (asked, found) = (layouts(deck), Layouts::found_in(&deck.run.output));
    if asked.hdf5 || found.hdf5 {
        // Stems that differ at rest differ at every momentum, of which there may be many.
        let at_rest = stems(deck).into_iter().map(|(stem, _)| stem);
        let moving = stems(deck).into_iter().flat_map(|(stem, momenta)| {
            momenta.iter().map(move |&momentum| Stem { momentum, ..stem.clone() })
        });
        check_stems(at_rest).or_else(|_| check_stems(moving))?;
    }
    if let (Some(pattern), Some(name)) = (deck.numbering(), earlier.names.first())
        && earlier.names.iter().all(|name| pattern.read(parts(name).1).is_none())
    {
        return Err(ExportError::Unsuitable(format!(
            "gauge.numbering = \"{pattern}\" matches none of the files' names, such as {name}"
        )));
    }
    let places = match earlier.places(deck) {
        Ok(places) => places,
        Err(why) if asked.any() || found.any() => return Err(Series::refusal(&why)),
        Err(why) => {
            warn!("{why}; the report needs gauge.numbering, or its own --numbering, to tell");
            return Ok(Numbers::default());
        }
    };
    let numbered = places.iter().filter_map(|(name, at)| Some((name.to_string(), at.number?)));
    let mut numbers = Numbers { by_name: numbered.collect(), series: Series::default() };
    if asked.any() || found.any() {
        numbers.series = Series::new(places, deck.generate.as_ref().map(|chain| &*chain.name))?;
    }
    Ok(numbers)
}

/// The stems of a deck's HDF5 files at rest, each with its momenta.
fn stems(deck: &Deck) -> Vec<(Stem<'_>, &[[i32; 3]])> {
    let (definitions, mut stems) = (deck.definitions(), Vec::new());
    let mesons = deck.all::<Mesons>().map(Mesons::lists);
    for Lists { quarks: hadrons, sources, sinks, momenta } in
        mesons.chain(deck.all().map(Baryons::lists))
    {
        for source in sources.iter().flat_map(|name| definitions.members(name)) {
            for quarks in &hadrons {
                let stem = |sink| Stem { quarks, source: source.clone(), sink, momentum: [0; 3] };
                stems.extend(sinks.iter().map(|sink| (stem(sink), momenta)));
            }
        }
    }
    stems
}

/// Refuses a chain that would replace or remove the file that it starts from.
fn keep_start(chain: &Generate, output: &Path, file: &Path) -> Result<(), String> {
    if chain.first_number != 1 && chain.number_of(&name_of(file)).is_some() {
        return Err(format!(
            "the chain would give other links the name of its gauge.file, {}; let \
             generate.first_number follow that file's number",
            file.display()
        ));
    }
    let Ok(start) = file.canonicalize() else { return Ok(()) };
    let lies_in =
        |folder: PathBuf| folder.canonicalize().is_ok_and(|path| start.parent() == Some(&path));
    let is_saved = chain.save != Save::None && chain.number_of(&name_of(&start)).is_some();
    let what = if is_saved && lies_in(output.join(CONFIGURATIONS)) {
        "a configuration"
    } else if lies_in(state::folder(output, chain)) {
        "its checkpoint"
    } else {
        return Ok(());
    };
    Err(format!(
        "the chain would save {what} over its gauge.file, {}; start from a copy, or choose another \
         generate.name or run.output",
        file.display()
    ))
}
