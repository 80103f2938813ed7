//! The `latqcd` command line.

mod check;
mod convert;
mod info;
mod log;
mod report;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{CommandFactory, Parser, Subcommand};

use crate::comm::{Comm, Failure, Ranks, World, end_on_panic, is_first_task, on_rank_0};
use crate::deck::Deck;
use crate::error::JobError;
use crate::job;
use crate::params::nearest;
use crate::progress::print;
use crate::tasks::{Kind, Measurement, builtin};

const AFTER_HELP: &str = "\
Examples:
  latqcd input/pion.toml
  mpirun -n 4 latqcd input/pion.toml --set run.output=out4
  latqcd check input/pion.toml --ranks 4
  latqcd inspect cfg.100

Exit status:
  0   everything was done
  1   the run failed
  2   bad input: the deck, the command line or a gauge file
  75  stopped cleanly for the wall time or a signal; the same command continues

LATQCD_LOG=debug logs more.";

/// Lattice QCD from a TOML deck, on CPUs and GPUs, alone or under mpirun
#[derive(Parser)]
#[command(name = "latqcd", version, after_help = AFTER_HELP, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    /// The deck to run
    #[arg(required = true)]
    deck: Option<PathBuf>,
    /// Overrides a key of the deck, as in --set run.backend=cpu; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Validates a deck and the headers of its files; shows the plan, the rank grid and the memory
    Check(check::Arguments),
    /// Rewrites a gauge file in another format or precision
    Convert(convert::Arguments),
    /// Averages and fits the results in output folders, into report.json and report.html
    Report(report::Arguments),
    /// Prints the JSON Schema of the deck, for editors
    Schema,
    /// Shows the version, the MPI library, the SIMD level and the GPUs
    Info,
    /// Verifies gauge files, and shows their format, size, precision and plaquette
    Inspect {
        /// The gauge files
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Prints one JSON object for each file, one to a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        hints: convert::InputHints,
    },
}

/// The `latqcd` command, to which a program may add measurements of its own.
pub struct Program {
    kinds: Vec<Kind>,
}

impl Default for Program {
    fn default() -> Self {
        Self { kinds: builtin() }
    }
}

impl Program {
    /// Lets decks ask for this measurement too.
    ///
    /// # Panics
    /// If its table has the name of another.
    #[must_use]
    pub fn with<M: Measurement>(mut self) -> Self {
        let is_taken = crate::deck::schema(&self.kinds)["properties"].get(M::TABLE).is_some();
        assert!(!is_taken, "the deck has a table [{}] already", M::TABLE);
        self.kinds.push(Kind::of::<M>());
        self
    }

    /// Runs the command that the process was started with, and returns its exit status.
    pub fn main(self) -> ExitCode {
        self.main_with(std::env::args_os().collect()).into()
    }

    /// The same with these `arguments`, of which the first names the program.
    pub fn main_with(self, arguments: Vec<OsString>) -> u8 {
        main(&self.kinds, &arguments)
    }

    /// Runs a deck on these ranks, with overrides of the form `KEY=VALUE`. Messages call its `text` by
    /// this `name`. It catches no signal, but heeds [`interrupt`](crate::interrupt). Collective.
    pub fn run(
        &self,
        text: &str,
        name: &str,
        overrides: &[String],
        ranks: &Ranks,
    ) -> Result<(), JobError> {
        job::run(&Deck::parse_with(&self.kinds, text, name, overrides)?, Instant::now(), &ranks.0)
    }

    /// The text of the deck at `path`, which only rank 0 needs to see. Collective.
    pub fn deck_text(path: &Path, ranks: &Ranks) -> Result<String, JobError> {
        job::deck_text(path, &ranks.0)
    }

    /// Starts the command's log on standard error, at the level of `LATQCD_LOG` or else the one that
    /// `default` names. It does nothing if the process has a log already. Collective.
    pub fn start_log(default: &str, ranks: &Ranks) -> Result<(), JobError> {
        log::start(default, &*ranks.0)
    }
}

fn main(kinds: &[Kind], words: &[OsString]) -> u8 {
    let start = Instant::now();
    // Past a limit on the size of files, a write then fails with a message, as on a full disk.
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let arguments = Arguments::try_parse_from(words);
    if arguments.as_ref().is_ok_and(|arguments| arguments.command.is_none()) {
        job::catch_signals();
    }
    // The ranks come first, so that only one of them speaks, even of a bad command line.
    match World::start() {
        Ok(world) => {
            end_on_panic(world.comm());
            execute(kinds, arguments, words, &world.comm(), start)
        }
        Err(error) if is_first_task() => {
            Failure { status: 1, message: error.to_string() }.report();
            1
        }
        Err(_) => {
            // A launcher kills all tasks when one fails, and the first must have spoken by then.
            std::thread::sleep(Duration::from_secs(3));
            1
        }
    }
}

fn execute(
    kinds: &[Kind],
    arguments: Result<Arguments, clap::Error>,
    words: &[OsString],
    comm: &Comm,
    start: Instant,
) -> u8 {
    // Only rank 0 needs to see the deck.
    if let Err(message) = on_rank_0(&**comm, || known_command(words)) {
        return conclude(Err(JobError::Input(message)), comm);
    }
    let arguments = match arguments {
        Ok(arguments) => arguments,
        Err(message) => {
            if comm.rank() == 0 {
                // There is nowhere else to say that this failed.
                let _ = message.print();
            }
            return if message.use_stderr() { 2 } else { 0 };
        }
    };
    if let Err(error) = log::start("info", &**comm) {
        return conclude(Err(error), comm);
    }
    match arguments.command {
        Some(Command::Check(arguments)) => conclude(check::run(kinds, &arguments, comm), comm),
        Some(Command::Convert(arguments)) => conclude(convert::run(&arguments, comm), comm),
        Some(Command::Report(arguments)) => conclude(report::run(&arguments, comm), comm),
        Some(Command::Schema) => conclude(check::schema(kinds, comm), comm),
        Some(Command::Info) => conclude(print(&**comm, &info::describe(comm)), comm),
        Some(Command::Inspect { files, json, hints }) => {
            // One bad file does not hide the others.
            let inspect = |path| job::inspect(&hints.open(path, comm)?, json, comm);
            files.iter().map(|path| conclude(inspect(path), comm)).max().unwrap_or(0)
        }
        None => {
            let deck = arguments.deck.expect("a deck is required without a subcommand");
            let deck = job::read_deck(kinds, &deck, &arguments.set, comm);
            conclude(deck.and_then(|deck| job::run(&deck, start, comm)), comm)
        }
    }
}

/// Refuses a first word that is no command and no file, which would be taken for a missing deck.
fn known_command(words: &[OsString]) -> Result<(), String> {
    let word = words.get(1).cloned().unwrap_or_default().to_string_lossy().into_owned();
    let program = Arguments::command();
    let commands: Vec<_> = program.get_subcommands().map(|command| command.get_name()).collect();
    let is_bare = word.starts_with(char::is_alphabetic) && !word.contains(['.', '/']);
    if !is_bare || word == "help" || commands.contains(&&*word) || Path::new(&word).exists() {
        return Ok(());
    }
    let advice = match nearest(&word, &commands) {
        Some(command) => format!("did you mean `{command}`?"),
        None => {
            format!("`latqcd DECK.toml` runs a deck, and the commands are {}", commands.join(", "))
        }
    };
    Err(format!("`{word}` is neither a command nor a file; {advice}"))
}

/// Reports an error once, whichever ranks have it, and returns the exit status. Collective.
fn conclude(outcome: Result<(), JobError>, comm: &Comm) -> u8 {
    let failure = |error: JobError| Failure { status: error.status(), message: error.to_string() };
    comm.conclude(outcome.err().map(failure).as_ref())
}
