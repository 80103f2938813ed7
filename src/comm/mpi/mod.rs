//! Ranks as MPI processes.
//!
//! Any thread may communicate, and a lock lets one at a time into the library. MPI counts in C
//! `int`s, so long messages go in pieces, which arrive in order because they share a tag. MPI's
//! default error handler ends the job, so return codes are not looked at.

mod ending;

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::{Threading, Universe};
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator as _, CommunicatorCollectives, Equivalence, Root};

use super::{Comm, Communicator, Failure, Incoming, Outgoing, StartError};

/// The most bytes handed to one MPI call.
pub const MAX_MESSAGE: usize = 1 << 30;

/// The MPI library's name and version. MPI need not be initialised.
pub fn library_version() -> String {
    let text = mpi::environment::library_version()
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    // Build details follow the first comma or line.
    let first = text.split([',', '\n', '\0']).next().unwrap_or_default();
    first.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Asks the initialised library, through whichever extension it has.
fn claims_cuda_support() -> bool {
    type OfAnyGpu = unsafe extern "C" fn(kind: c_int, answer: *mut c_int) -> c_int;
    type OfCuda = unsafe extern "C" fn() -> c_int;
    const MPIX_GPU_SUPPORT_CUDA: c_int = 0;
    let program = libloading::os::unix::Library::this();
    // SAFETY: the signatures are those of MPICH's and Open MPI's headers.
    unsafe {
        // MPICH has both. Before version 4, and so in Cray's MPICH 8, the second can end the job.
        if let Ok(query) = program.get::<OfAnyGpu>("MPIX_GPU_query_support") {
            let mut answer = 0;
            return query(MPIX_GPU_SUPPORT_CUDA, &mut answer) == 0 && answer != 0;
        }
        program.get::<OfCuda>("MPIX_Query_cuda_support").is_ok_and(|query| query() == 1)
    }
}

/// Lets MPI's plug-ins find its symbols, which an interpreter that loads us as a module keeps private.
fn share_symbols() {
    // SAFETY: zeros are a valid `Dl_info`, on success its name is a string of the loader's, and the
    // library is loaded already.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(ffi::MPI_Init as *const _, &mut library) != 0 {
            libc::dlopen(library.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL);
        }
    }
}

/// Whether any library of this process has initialised MPI, and none has finalised it.
pub fn is_running() -> bool {
    mpi::environment::is_initialized() && !mpi::environment::is_finalized()
}

/// Ends all ranks of a [running](is_running) MPI with this status.
pub fn abort(status: u8) -> ! {
    super::ending::set_deadline();
    SimpleCommunicator::world().abort(status.into())
}

/// MPI from its initialisation to its finalisation.
pub struct Session {
    ranks: Arc<Mpi>,
    /// Not `Send`: the thread that initialised MPI must finalise it.
    _thread: PhantomData<MutexGuard<'static, ()>>,
}

impl Session {
    /// Initialises MPI, unless another library has. Messages go in pieces of `piece` bytes.
    pub fn start(piece: usize) -> Result<Self, StartError> {
        assert!((size_of::<i64>()..=MAX_MESSAGE).contains(&piece));
        static HAS_STARTED: AtomicBool = AtomicBool::new(false);
        if HAS_STARTED.swap(true, Ordering::Relaxed) || mpi::environment::is_finalized() {
            return Err(StartError::Twice);
        }
        share_symbols();
        let universe = mpi::initialize_with_threading(Threading::Serialized).map(|(own, _)| own);
        let threading = mpi::environment::threading_support();
        if threading < Threading::Serialized {
            return Err(StartError::Threads { library: library_version() });
        }
        // On a duplicate, no message of ours can be taken for one of the program around us.
        let world = SimpleCommunicator::world().duplicate();
        let node = world.split_shared(world.rank());
        let (rank, size) = (world.rank() as usize, world.size() as usize);
        let (node_rank, node_size) = (node.rank() as usize, node.size() as usize);
        let mut lowest = rank;
        node.process_at_rank(0).broadcast_into(&mut lowest);

        let library =
            Mutex::new(Some(Library { ending: world.duplicate(), world, _universe: universe }));
        let ranks =
            Arc::new(Mpi { library, rank, size, node: lowest, node_rank, node_size, piece });
        Ok(Self { ranks, _thread: PhantomData })
    }

    /// The communicator of all ranks.
    pub fn comm(&self) -> Comm {
        self.ranks.clone()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let library = self.ranks.library.lock().expect("a panic has ended the job").take();
        // Whoever else has finalised MPI has freed our communicators with it.
        if mpi::environment::is_finalized() {
            std::mem::forget(library);
        }
    }
}

/// The fields are dropped in this order, and the universe finalises MPI.
struct Library {
    ending: SimpleCommunicator,
    world: SimpleCommunicator,
    /// Absent if another library has initialised MPI.
    _universe: Option<Universe>,
}

// SAFETY: at the serialised level of threading, any thread may use a communicator's handle.
unsafe impl Send for Library {}

struct Mpi {
    /// `None` once MPI is finalised.
    library: Mutex<Option<Library>>,
    rank: usize,
    size: usize,
    node: usize,
    node_rank: usize,
    node_size: usize,
    piece: usize,
}

impl Mpi {
    fn with_library<T>(&self, calls: impl FnOnce(&Library) -> T) -> T {
        let library = self.library.lock().expect("a panic has ended the job");
        calls(library.as_ref().expect("nothing communicates after MPI is finalised"))
    }

    fn locked<T>(&self, calls: impl FnOnce(&SimpleCommunicator) -> T) -> T {
        self.with_library(|library| calls(&library.world))
    }

    fn reduce(&self, values: &mut [i64], operation: SystemOperation) {
        self.locked(|world| {
            for piece in values.chunks_mut(self.piece / size_of::<i64>()) {
                let mine = piece.to_vec();
                world.all_reduce_into(&mine[..], piece, operation);
            }
        });
    }

    fn broadcast_from(&self, world: &SimpleCommunicator, root: usize, bytes: &mut [u8]) {
        for piece in bytes.chunks_mut(self.piece) {
            world.process_at_rank(root as c_int).broadcast_into(piece);
        }
    }

    /// Starts the transfers.
    ///
    /// # Safety
    ///
    /// The buffers must stay alive and untouched until the requests have completed.
    unsafe fn post(
        &self,
        outgoing: &[Outgoing<'_>],
        incoming: &mut [Incoming<'_>],
    ) -> Vec<ffi::MPI_Request> {
        self.locked(|world| {
            let world = world.as_raw();
            let byte = u8::equivalent_datatype().as_raw();
            let mut requests = Vec::with_capacity(outgoing.len() + incoming.len());
            // SAFETY: a constant of the library, which nothing writes.
            let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
            for message in incoming {
                let (from, tag) = (message.from as c_int, message.tag.into());
                for piece in message.bytes.chunks_mut(self.piece) {
                    let (start, count) = (piece.as_mut_ptr().cast(), piece.len() as c_int);
                    // SAFETY: `count` bytes are writable at `start`; the caller keeps them so.
                    unsafe { ffi::MPI_Irecv(start, count, byte, from, tag, world, &mut request) };
                    requests.push(request);
                }
            }
            for message in outgoing {
                let (to, tag) = (message.to as c_int, message.tag.into());
                for piece in message.bytes.chunks(self.piece) {
                    let (start, count) = (piece.as_ptr().cast(), piece.len() as c_int);
                    // SAFETY: `count` bytes are readable at `start`; the caller keeps them so.
                    unsafe { ffi::MPI_Isend(start, count, byte, to, tag, world, &mut request) };
                    requests.push(request);
                }
            }
            requests
        })
    }
}

impl Communicator for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn node_rank(&self) -> usize {
        self.node_rank
    }

    fn node_size(&self) -> usize {
        self.node_size
    }

    fn node(&self) -> usize {
        self.node
    }

    fn is_mpi(&self) -> bool {
        true
    }

    fn check_gpu_aware(&self) -> Result<(), String> {
        let aware = self.locked(|_| claims_cuda_support());
        let reason = || format!("the MPI library ({}) reports no CUDA support", library_version());
        aware.then_some(()).ok_or_else(reason)
    }

    fn sum(&self, values: &mut [i64]) {
        self.reduce(values, SystemOperation::sum());
    }

    fn max(&self, values: &mut [i64]) {
        self.reduce(values, SystemOperation::max());
    }

    fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        self.locked(|world| {
            let mut lengths = vec![0usize; self.size];
            world.all_gather_into(&bytes.len(), &mut lengths[..]);
            let total: usize = lengths.iter().sum();
            if total == 0 || total > self.piece {
                let from = |root| {
                    let mut part =
                        if root == self.rank { bytes.to_vec() } else { vec![0; lengths[root]] };
                    self.broadcast_from(world, root, &mut part);
                    part
                };
                return (0..self.size).map(from).collect();
            }
            let counts: Vec<c_int> = lengths.iter().map(|&length| length as c_int).collect();
            let advance = |end: &mut c_int, count| Some(std::mem::replace(end, *end + count));
            let starts: Vec<c_int> = counts.iter().copied().scan(0, advance).collect();
            let mut all = vec![0u8; total];
            let mut parts = PartitionMut::new(&mut all[..], &counts[..], &starts[..]);
            world.all_gather_varcount_into(bytes, &mut parts);
            let part = |(&start, length)| all[start as usize..][..length].to_vec();
            starts.iter().zip(lengths).map(part).collect()
        })
    }

    fn broadcast(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        self.locked(|world| {
            let mut length = bytes.len();
            world.process_at_rank(0).broadcast_into(&mut length);
            bytes.resize(length, 0);
            self.broadcast_from(world, 0, &mut bytes);
        });
        bytes
    }

    fn barrier(&self) {
        self.locked(|world| world.barrier());
    }

    fn exchange(
        &self,
        outgoing: &[Outgoing<'_>],
        incoming: &mut [Incoming<'_>],
        meanwhile: &mut dyn FnMut(),
    ) {
        // SAFETY: the buffers are borrowed for this call, which returns only after the wait below
        // and aborts rather than unwind past it.
        let mut requests = unsafe { self.post(outgoing, incoming) };
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile)).is_err() {
            self.abort(&Failure { status: 1, message: "a panic while halos travel".into() });
        }
        let count = requests.len() as c_int;
        // SAFETY: `requests` holds `count` active requests.
        self.locked(|_| unsafe {
            ffi::MPI_Waitall(count, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE)
        });
    }

    fn conclude(&self, failure: Option<&Failure>) -> u8 {
        self.with_library(|library| ending::conclude(&library.ending, failure))
    }

    fn abort(&self, failure: &Failure) -> ! {
        if self.size == 1 || mpi::environment::is_finalized() {
            failure.exit();
        }
        // The lock's holder may be this very thread, or waiting for a message that never comes.
        let library = self.library.try_lock().ok();
        let library = library.as_deref().and_then(Option::as_ref);
        ending::abort(library.map(|library| &library.ending), failure)
    }
}
