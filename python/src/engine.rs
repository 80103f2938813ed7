//! The ranks and the device of this process, and how a call from Python runs on them.
//!
//! One call runs at a time, on a thread of its own, while the caller's thread lets other Python threads
//! run and looks out for signals. Ranks compare their calls before they begin, so that a script which
//! leaves out a rank gets an error and does not hang.

use std::cell::{Cell, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError, mpsc};
use std::time::Duration;

use latqcd::{JobError, Machine, MachineOptions, Program, Ranks, World};
use pyo3::prelude::*;

use crate::keys::Keys;

pyo3::import_exception!(latqcd.errors, InputError);
pyo3::import_exception!(latqcd.errors, RunError);
pyo3::import_exception!(latqcd.errors, Stopped);

/// Between two looks for a signal.
pub const PATIENCE: Duration = Duration::from_millis(20);
/// For the other ranks to end as this one has.
const GRACE: Duration = Duration::from_secs(3);
/// That of a program's first thread.
const STACK: usize = 8 << 20;
/// What a rank calls once its script is over.
const END: &str = "nothing, as its script has ended";

pub type Result<T> = std::result::Result<T, JobError>;

/// What the calls share.
pub struct Engine {
    pub ranks: Ranks,
    /// Those of `init`, if it has been called.
    pub options: Option<MachineOptions>,
    machine: Option<Machine>,
    log: String,
    /// Whether this rank's device has failed in the middle of the ranks' work.
    is_out_of_step: bool,
}

static ENGINE: Mutex<Option<Engine>> = Mutex::new(None);
/// The process that has started the engine.
static PROCESS: OnceLock<u32> = OnceLock::new();
static CALLS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The thread that starts MPI must end it.
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
}

pub fn exception(error: impl Into<JobError>) -> PyErr {
    let error = error.into();
    match error {
        JobError::Stopped(_) => Stopped::new_err(error.to_string()),
        _ if error.status() == 2 => InputError::new_err(error.to_string()),
        _ => RunError::new_err(error.to_string()),
    }
}

pub fn refusal(why: impl Into<String>) -> PyErr {
    InputError::new_err(why.into())
}

/// Of a panic.
pub fn fault() -> PyErr {
    RunError::new_err("latqcd has a fault, which standard error describes")
}

/// The number of the present collective call, by which all ranks know what it makes.
pub fn serial() -> u64 {
    CALLS.load(Ordering::Relaxed)
}

/// Runs collective work on the device. All ranks must give it the same `name`.
pub fn call<T: Send>(
    py: Python,
    name: &str,
    work: impl FnOnce(&Machine) -> Result<T> + Send,
) -> PyResult<T> {
    together(py, name, None, |engine| {
        let machine = engine.machine()?;
        machine.device().install(|| work(machine))
    })
}

/// Runs collective work that needs no device of the engine's. The first call starts the `log`.
pub fn together<T: Send>(
    py: Python,
    name: &str,
    log: Option<&str>,
    work: impl FnOnce(&mut Engine) -> Result<T> + Send,
) -> PyResult<T> {
    alone(py, log, |engine| {
        engine.roll_call(name)?;
        let outcome = work(engine);
        engine.is_out_of_step =
            engine.ranks.size() > 1 && matches!(outcome, Err(JobError::Device(_)));
        outcome
    })
}

/// Runs work that concerns this rank alone.
pub fn alone<T: Send>(
    py: Python,
    log: Option<&str>,
    work: impl FnOnce(&mut Engine) -> Result<T> + Send,
) -> PyResult<T> {
    let mut turn = Turn::take(py)?;
    let engine = match &mut *turn.0 {
        Some(engine) => engine,
        none => none.insert(Engine::start(py, log.unwrap_or("warn"))?),
    };
    watched(py, || work(engine))
}

/// Runs `work` beside this thread. The exception of a signal's handler interrupts it, and is then raised.
fn watched<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    std::thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let worker = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || {
            let _running = running;
            work()
        })?;
        let (ended, mut signal) = (Mutex::new(ended), Ok(()));
        let wait = || ended.lock().expect("only this thread waits").recv_timeout(PATIENCE);
        while py.detach(wait) == Err(mpsc::RecvTimeoutError::Timeout) {
            signal = signal.and_then(|()| py.check_signals());
            if signal.is_err() {
                latqcd::interrupt(true);
            }
        }
        latqcd::interrupt(false);
        let outcome = worker.join();
        signal?;
        outcome.map_err(|_| fault())?.map_err(exception)
    })
}

/// This thread's hold on the engine.
struct Turn(MutexGuard<'static, Option<Engine>>);

impl Turn {
    fn take(py: Python) -> PyResult<Self> {
        if *PROCESS.get_or_init(std::process::id) != std::process::id() {
            return Err(RunError::new_err(
                "latqcd's threads and devices do not survive a fork; start processes with \
                 multiprocessing.get_context(\"spawn\")",
            ));
        }
        if IS_CALLING.get() {
            return Err(RunError::new_err("a signal's handler cannot call latqcd while it works"));
        }
        let engine = loop {
            match ENGINE.try_lock() {
                Ok(engine) => break engine,
                Err(TryLockError::Poisoned(engine)) => break engine.into_inner(),
                Err(TryLockError::WouldBlock) => py.detach(|| std::thread::sleep(PATIENCE / 10)),
            }
            py.check_signals()?;
        };
        IS_CALLING.set(true);
        Ok(Self(engine))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        IS_CALLING.set(false);
    }
}

impl Engine {
    fn start(py: Python, log: &str) -> PyResult<Self> {
        let threading = py.import("threading")?;
        let [main, this] = ["main_thread", "current_thread"].map(|f| threading.call_method0(f));
        if World::is_launched() && !main?.is(this?) {
            return Err(RunError::new_err(
                "under a launcher, call latqcd.init() on the main thread before any other uses latqcd",
            ));
        }
        let ranks = WORLD.with_borrow_mut(|world| {
            let start = || World::start().map_err(|error| RunError::new_err(error.to_string()));
            let started = world.take().map_or_else(start, Ok)?;
            PyResult::Ok(world.insert(started).ranks())
        })?;
        if World::is_launched() {
            let variables = py.import("os")?.getattr("environ")?;
            variables.set_item("LATQCD_TASK_PROCESS", std::process::id().to_string())?;
        }
        Program::start_log(log, &ranks).map_err(exception)?;
        Ok(Self { ranks, options: None, machine: None, log: log.into(), is_out_of_step: false })
    }

    /// The machine, if a call has needed one.
    pub fn opened(&self) -> Option<&Machine> {
        self.machine.as_ref()
    }

    fn machine(&mut self) -> Result<&Machine> {
        match &mut self.machine {
            Some(machine) => Ok(machine),
            none => Ok(none.insert(Machine::open(&MachineOptions::default(), &self.ranks)?)),
        }
    }

    /// Fails on all ranks unless they give one name.
    pub fn roll_call(&self, name: &str) -> Result<()> {
        if !self.ranks.is_alive() {
            return Err(JobError::Failed("MPI has been finalised".into()));
        }
        if self.is_out_of_step {
            return Err(JobError::Failed(
                "this rank's device has failed, so the ranks cannot work together any more".into(),
            ));
        }
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let hash = (hasher.finish() >> 1) as i64;
        let mut extremes = [hash, -hash];
        self.ranks.max(&mut extremes);
        CALLS.fetch_add(1, Ordering::Relaxed);
        if extremes[0] == -extremes[1] {
            return Ok(());
        }
        let names = self.ranks.all_gather(name.as_bytes());
        let other = names.iter().position(|name| *name != names[0]).expect("two names differ");
        let [ours, theirs] =
            [0, other].map(|rank| String::from_utf8_lossy(&names[rank]).trim().replace('\n', " "));
        Err(JobError::Failed(format!(
            "all ranks must make the same calls with the same keywords, but rank 0 calls {ours}, and \
             rank {other} calls {theirs}"
        )))
    }
}

/// Opens the machine that the keys describe, and returns its device's name and its card's number.
#[pyfunction]
pub fn init(py: Python, keys: Keys, log: Option<&str>) -> PyResult<(String, Option<usize>)> {
    let options: MachineOptions = keys.parse()?;
    together(py, &format!("init {keys}"), log, |engine| {
        if let Some(log) = log.filter(|&log| log != engine.log) {
            return Err(JobError::Input(format!(
                "the log has begun at the level {:?}; for {log:?}, call init before all else",
                engine.log
            )));
        }
        if !keys.0.is_empty() && engine.options.as_ref() != Some(&options) {
            engine.machine = Some(Machine::open(&options, &engine.ranks)?);
            engine.options = Some(options);
        }
        let device = engine.machine()?.device();
        Ok((device.name().into(), device.cuda_ordinal()))
    })
}

/// This rank's number, and that of all.
#[pyfunction]
pub fn ranks(py: Python) -> PyResult<(usize, usize)> {
    if !World::is_launched() {
        return Ok((0, 1));
    }
    alone(py, None, |engine| Ok((engine.ranks.rank(), engine.ranks.size())))
}

#[pyfunction]
pub fn is_launched() -> bool {
    World::is_launched()
}

/// Ends all ranks, if this process has MPI running. Rank 0 waits least, so that its message is the first.
#[pyfunction]
pub fn abort(py: Python, status: u8, report: &Bound<PyAny>) -> PyResult<()> {
    let is_ours = PROCESS.get().is_none_or(|&process| process == std::process::id());
    if is_ours && WORLD.with_borrow(|world| world.as_ref().is_some_and(|w| w.ranks().rank() > 0)) {
        py.detach(|| std::thread::sleep(Duration::from_secs(1)));
    }
    let reported = report.call0();
    if is_ours {
        World::abort_if_running(status);
    }
    reported.map(drop)
}

/// Waits for the scripts of all ranks to end, and ends MPI if it was started here. A rank that has failed
/// with a `status` waits only briefly, and then leaves it to the launcher to end the others.
#[pyfunction]
pub fn finish(py: Python, status: u8) -> PyResult<()> {
    if status != 0 {
        std::thread::spawn(move || {
            std::thread::sleep(GRACE);
            // SAFETY: it ends the process at once, whatever the other threads are waiting for.
            unsafe { libc::_exit(status.into()) }
        });
    }
    if PROCESS.get() != Some(&std::process::id()) {
        // A forked child must not end its parent's MPI.
        std::mem::forget(WORLD.take());
        return Ok(());
    }
    // A daemon thread may still be at work.
    latqcd::interrupt(true);
    let turn = Turn::take(py)?;
    latqcd::interrupt(false);
    if let Some(engine) = &*turn.0 {
        if engine.is_out_of_step {
            World::abort_if_running(1);
        }
        py.detach(|| while engine.ranks.is_alive() && engine.roll_call(END).is_err() {});
    }
    py.detach(latqcd::wait_for_compilers);
    drop(WORLD.take());
    Ok(())
}
