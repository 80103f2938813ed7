//! Running a deck: from its text to the files in its output folder.
//!
//! Everything here is collective. Whatever can be refused is refused before any work: the deck, the
//! gauge file's framing, the rank grid, the output folder, earlier results, the memory, the links.
//! Then come the deck's tests, and then each configuration with its measurements.

mod chain;
pub mod check;
mod configuration;
pub mod convert;
mod cores;
mod error;
mod files;
mod finished;
mod footprint;
mod inspect;
mod machine;
mod measure;
mod memory;
mod output;
mod plan;
mod preview;
mod progress;
mod summary;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::json;
use tracing::info;

use self::chain::History;
use self::configuration::Configuration;
pub use self::error::JobError;
use self::error::Result;
use self::finished::Wanted;
pub use self::inspect::inspect;
use self::machine::RunRecord;
use self::measure::{Measurements, measure};
use self::output::{CONFIGURATIONS, Output, RESULTS};
pub use self::preview::preview;
pub use self::progress::print;
use self::progress::{Progress, timed};
use self::summary::summary;
use crate::comm::{Comm, agree};
use crate::deck::{self, Deck, GaugeFormat, Generate, Links, Save, Start};
use crate::gauge::Gauge;
use crate::io::{Format, GaugeFile};
use crate::lattice::{Geometry, Lattice};
use crate::math::random::Key;
use crate::runtime::Device;
use crate::selftest::{self, Bench};

/// The version of the result files' layout.
const FORMAT: u32 = 1;

/// Runs the deck at `path`, with overrides of the form `KEY=VALUE`.
pub fn run(path: &Path, overrides: &[String], comm: &Comm) -> Result<()> {
    let start = Instant::now();
    let deck = &read_deck(path, overrides, comm)?;
    let origin = deck.gauge.as_ref().map(|gauge| Origin::open(gauge, deck, comm)).transpose()?;

    let output = Output { run: &deck.run, comm: &**comm };
    output.prepare("")?;
    if let Some(origin) = origin.as_ref().filter(|_| has_results(deck)) {
        output.prepare(RESULTS)?;
        if let Some(chain) = &deck.generate {
            let size = origin.geometry.size();
            output.check_chain(chain, Wanted { deck, size, number: 1, fingerprint: None })?;
            if chain.save != Save::None {
                output.prepare(CONFIGURATIONS)?;
            }
        }
    }

    let device = machine::open(deck.run.backend, deck.run.threads, deck.run.gpu_memory, &**comm)?;
    let (version, ranks, threads) = (env!("CARGO_PKG_VERSION"), comm.size(), device.threads());
    info!("latqcd {version} on {}: {ranks} rank(s) with {threads} thread(s) each", device.name());
    let grid = origin.as_ref().map(|origin| origin.geometry.grid());
    let job = Job { deck, comm, device, output, grid };
    job.device.install(|| {
        let Some(origin) = origin else { return job.test(None) };
        machine::check_memory(deck, &origin.geometry, &job.device, &**comm)?;
        let (geometry, device) = (origin.geometry.clone(), &job.device);
        let transports = machine::transports(deck.run.transport, &geometry, device, &**comm)?;
        let lattice = Lattice::with_transports(geometry, comm.clone(), device, transports)?;
        let geometry = lattice.geometry();
        info!("the lattice {:?} lies on the rank grid {:?}", geometry.size(), geometry.grid());
        info!("start-up took {:.2} s", start.elapsed().as_secs_f64());
        job.on_links(&origin, &lattice)
    })
}

/// Only rank 0 needs to see the file.
fn read_deck(path: &Path, overrides: &[String], comm: &Comm) -> Result<Deck> {
    let text = if comm.rank() == 0 { Deck::read_text(path) } else { Ok(String::new()) };
    let text = agree(&**comm, text.map_err(|error| JobError::from(error).to_string()));
    let text = comm.broadcast(text.map_err(JobError::Input)?.into_bytes());
    let text = String::from_utf8(text).expect("rank 0 sends text");
    Ok(Deck::parse(&text, &path.display().to_string(), overrides)?)
}

/// Links that serve only to test the operator get no result file.
fn has_results(deck: &Deck) -> bool {
    deck.generate.is_some() || !deck.mesons.is_empty() || deck.dslash_tests.is_empty()
}

/// Where the first links come from, and how they are split.
struct Origin<'a> {
    table: &'a deck::Gauge,
    file: Option<GaugeFile>,
    geometry: Geometry,
}

impl<'a> Origin<'a> {
    fn open(table: &'a deck::Gauge, deck: &Deck, comm: &Comm) -> Result<Self> {
        let format = match table.format {
            GaugeFormat::Auto => None,
            GaugeFormat::Ildg => Some(Format::Ildg),
            GaugeFormat::Scidac => Some(Format::Scidac),
            _ => todo!(),
        };
        let file = match &table.links {
            Links::File(path) => Some(GaugeFile::open(path, format, deck.lattice.size, &**comm)?),
            Links::Start(_) => None,
            Links::Files(_) => todo!(),
        };
        let size = file.as_ref().map(GaugeFile::size).or(deck.lattice.size);
        let size = size.expect("a deck with a start has a size");
        deck.check_against(size)?;
        let geometry = Geometry::new(size, deck.lattice.ranks, comm.rank(), comm.size())?;
        Ok(Self { table, file, geometry: geometry.with_forced_halos(deck.lattice.force_halos) })
    }

    /// The links, and their description if they come from a file.
    fn load(&self, deck: &Deck, lattice: &Lattice) -> Result<(Gauge, Option<Configuration>)> {
        match &self.table.links {
            Links::Start(Start::Cold) => Ok((Gauge::cold(lattice)?, None)),
            Links::Start(Start::Hot) => {
                let name = deck.generate.as_ref().map_or("hot", |chain| &chain.name);
                Ok((Gauge::hot(lattice, Key::new(deck.run.seed, "hot start", name))?, None))
            }
            Links::Files(_) => todo!(),
            Links::File(_) => {
                let file = self.file.as_ref().expect("the file was opened");
                let loaded = file.load(lattice)?;
                let (stored, mut gauge) = (Configuration::of_file(file, &loaded)?, loaded.gauge);
                if self.table.reunitarise {
                    stored.reunitarise(&mut gauge)?;
                }
                Ok((gauge, Some(stored)))
            }
        }
    }

    fn name(&self) -> String {
        match &self.table.links {
            Links::Start(start) => start.to_string(),
            Links::File(path) => path.display().to_string(),
            Links::Files(_) => todo!(),
        }
    }
}

/// A result file.
#[derive(Serialize)]
struct Results<'a> {
    format: u32,
    run: RunRecord,
    configuration: &'a Configuration,
    #[serde(flatten)]
    measurements: &'a Measurements<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chain: Option<History>,
}

struct Job<'a> {
    deck: &'a Deck,
    comm: &'a Comm,
    device: Device,
    output: Output<'a>,
    grid: Option<[usize; 4]>,
}

impl Job<'_> {
    fn on_links(&self, origin: &Origin, lattice: &Lattice) -> Result<()> {
        let (deck, name) = (self.deck, origin.name());
        let stage = if origin.file.is_some() {
            format!("reading {name}")
        } else {
            format!("the {name} start")
        };
        let ((gauge, stored), _) = timed(&self.device, &stage, || origin.load(deck, lattice))?;
        let gauge = Arc::new(gauge);
        if let Some(chain) = &deck.generate {
            self.test(Some(&gauge))?;
            return self.generate(chain, gauge);
        }
        if !has_results(deck) {
            return self.test(Some(&gauge));
        }
        let links = stored.map_or_else(|| Configuration::of(&name, &gauge), Ok)?;
        let finished = self.is_finished(&links, 1)?;
        self.test(Some(&gauge))?;
        self.finish(&gauge, &links, finished, None, Vec::new())
    }

    fn generate(&self, chain: &Generate, mut gauge: Arc<Gauge>) -> Result<()> {
        let format = match chain.save {
            Save::Ildg => Some(Format::Ildg),
            Save::Scidac => Some(Format::Scidac),
            Save::None => None,
            _ => todo!(),
        };
        for number in 1..=chain.configurations {
            let name = chain::name(chain, number);
            let field = Arc::get_mut(&mut gauge).expect("no operator outlives its measurements");
            let advance = || chain::advance(chain, self.deck.run.seed, field, number);
            let (history, _) = timed(&self.device, &format!("updating to {name}"), advance)?;

            let verb = if format.is_some() { "saving" } else { "describing" };
            let ((links, finished, saved), _) =
                timed(&self.device, &format!("{verb} {name}"), || {
                    let links = Configuration::of(&name, &gauge)?;
                    let finished = self.is_finished(&links, number)?;
                    let save = |format| self.output.save(&name, format, &gauge);
                    let saved = format.map_or(Ok(None), save)?;
                    Ok((links, finished, saved))
                })?;
            self.finish(&gauge, &links, finished, Some(history), Vec::from_iter(saved))?;
        }
        Ok(())
    }

    fn is_finished(&self, links: &Configuration, number: usize) -> Result<bool> {
        let (size, fingerprint) = (links.lattice, Some(links.fingerprint.as_str()));
        self.output.is_finished(&links.name, Wanted { deck: self.deck, size, number, fingerprint })
    }

    /// Measures a configuration and writes its result, unless that is `finished`, and sums it up.
    fn finish(
        &self,
        gauge: &Arc<Gauge>,
        configuration: &Configuration,
        finished: bool,
        chain: Option<History>,
        mut written: Vec<PathBuf>,
    ) -> Result<()> {
        if finished {
            return print(&**self.comm, &summary(configuration, None, &written));
        }
        let measurements = &measure(self.deck, gauge, &configuration.name, &|| Ok(()))?;
        let results =
            Results { format: FORMAT, run: self.record(), configuration, measurements, chain };
        let path = self.output.result_path(&configuration.name);
        timed(&self.device, "writing the result", || self.output.write_json(&path, &results))?;
        written.push(path);
        print(&**self.comm, &summary(configuration, Some(measurements), &written))
    }

    /// Runs the deck's tests, if it has any. Nothing is measured on a machine that fails one.
    fn test(&self, gauge: Option<&Arc<Gauge>>) -> Result<()> {
        let (bench, start) = (Bench::new(&self.device, self.comm), Instant::now());
        let mut rows = Vec::new();
        if let Some(gauge) = gauge {
            let cases: Vec<_> =
                self.deck.dslash_tests.iter().flat_map(|test| test.cases()).collect();
            let mut progress = Progress::new("testing the operator".into(), cases.len());
            for case in &cases {
                progress.report(
                    rows.len(),
                    format_args!("now {} in {}", case.operator, case.precision),
                );
                rows.push(selftest::dslash_test(*case, gauge, self.deck.run.seed, &bench)?);
            }
        }
        rows.extend(selftest::runtime_tests(self.deck, &bench)?);
        if rows.is_empty() {
            return Ok(());
        }
        info!("the tests took {:.2} s", start.elapsed().as_secs_f64());

        let path = self.deck.run.output.join("tests.json");
        print(&**self.comm, &selftest::table(&rows))?;
        self.output
            .write_json(&path, &json!({"format": FORMAT, "run": self.record(), "tests": rows}))?;
        let (path, count) = (path.display(), rows.len());
        match rows.iter().filter(|row| row.failed()).count() {
            0 => print(&**self.comm, &format!("\n{count} of {count} tests passed; wrote {path}\n")),
            failed => {
                Err(JobError::Failed(format!("{failed} of {count} tests failed; see {path}")))
            }
        }
    }

    fn record(&self) -> RunRecord {
        RunRecord::new(self.deck, self.grid, &self.device, &**self.comm)
    }
}
