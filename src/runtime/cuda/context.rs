//! One card, through the CUDA driver API.

use std::ffi::{CString, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUevent_flags, CUstream_flags};

use super::cache::Cache;
use super::executable::Executable;
use super::nvrtc::Nvrtc;
use super::{Card, PRELUDE, compilers};
use crate::runtime::driver::{
    Address, Driver, Export, Graph, Grid, Handle, Launcher, Mark, Node, Space,
};
use crate::runtime::{Error, Result, lock};

/// Calls the driver, and names the call in its error.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: `Card::visible` found the library. Handles come from earlier calls, results go to
        // locals, and device addresses are vouched for by the callers of the unsafe methods.
        unsafe { sys::$function($($argument),*) }.result().map_err(|cause| Error::Cuda {
            call: stringify!($function),
            cause: cause.to_string(),
        })
    };
}
pub(super) use call;

/// Shows that a compiler and a driver work together. It is loaded, but never launched.
const TRIAL: &str = "struct Arguments { double* x; };
KERNEL trial(const __grid_constant__ Arguments a) { a.x[0] = sqrt(a.x[1]); }";

/// A card's primary context, retained until this is dropped.
struct Context {
    device: sys::CUdevice,
    handle: usize,
}

impl Context {
    fn retain(card: &Card) -> Result<Self> {
        let mut handle = null_mut();
        call!(cuDevicePrimaryCtxRetain(&mut handle, card.device)).map_err(|error| {
            Error::UnusableGpu {
                cause: format!("the {} cannot be opened: {error}", card.name),
                remedy: "see with nvidia-smi whether other processes hold it; in the compute mode \
                         EXCLUSIVE_PROCESS, start one rank for each card"
                    .into(),
            }
        })?;
        Ok(Self { device: card.device, handle: handle as usize })
    }

    /// Makes the context current on the calling thread.
    fn bind(&self) -> Result<()> {
        call!(cuCtxSetCurrent(self.handle as sys::CUcontext))
    }

    /// The kernel `name` of a compiled image. Its module lives as long as the context.
    fn load(&self, name: &str, image: &[u8]) -> Result<Handle> {
        let name = CString::new(name).expect("a kernel's name is an identifier");
        let (mut module, mut function) = (null_mut(), null_mut());
        self.bind()?;
        call!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
        call!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        Ok(Handle(function as usize))
    }

    /// Compiles and loads a kernel, or says why not. Later runs take it from the cache, as long as
    /// the compiler's files are the same.
    fn try_compiler(&self, nvrtc: &Nvrtc, architecture: i32, cache: &Cache) -> Result<(), String> {
        if !nvrtc.supports(architecture) {
            return Err(format!("cannot compile for sm_{architecture}"));
        }
        let source = format!("{PRELUDE}{TRIAL}");
        let key = format!("{}\n{}\n{source}", nvrtc.describe(architecture), nvrtc.files());
        let image = cache.get_or_make(&key, || nvrtc.compile("trial", &source, architecture));
        match image.and_then(|image| self.load("trial", &image)) {
            Ok(_) => Ok(()),
            Err(Error::Compile { log, .. }) => {
                let words: Vec<_> = log.split_whitespace().collect();
                Err(format!("fails to compile ({})", words.join(" ")))
            }
            Err(error) => Err(format!("makes kernels that the driver refuses ({error})")),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _ = call!(cuDevicePrimaryCtxRelease_v2(self.device));
    }
}

/// An open card, with a compiler that has been seen to work on it.
pub struct Cuda {
    card: Card,
    nvrtc: Nvrtc,
    cache: Cache,
    /// Whether other ranks take the same card.
    is_shared: bool,
    /// The event by which streams wait for each other, once one has.
    order: Mutex<Option<Event>>,
    /// Dropped last, since the event must go before it.
    context: Context,
}

impl Cuda {
    pub fn open(card: Card, is_shared: bool) -> Result<Self> {
        card.check_age()?;
        let context = Context::retain(&card)?;
        let cache = Cache::from_environment();
        let mut driver = 0;
        call!(cuDriverGetVersion(&mut driver))?;
        let trial = |nvrtc: &Nvrtc| context.try_compiler(nvrtc, card.architecture, &cache);
        let nvrtc = compilers::find(&card, driver, trial)?;
        Ok(Self { card, nvrtc, cache, is_shared, order: Mutex::default(), context })
    }

    /// The line of `latqcd info` that names the compiler.
    pub fn compiler(&self) -> String {
        let [major, minor] = self.nvrtc.version();
        format!("NVRTC  {major}.{minor}, {}", self.nvrtc.path().display())
    }

    pub fn name(&self) -> &str {
        &self.card.name
    }

    pub fn free_bytes(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        self.bind()?;
        call!(cuMemGetInfo_v2(&mut free, &mut total))?;
        Ok(free)
    }

    fn bind(&self) -> Result<()> {
        self.context.bind()
    }

    fn record(&self, stream: Handle, flags: CUevent_flags) -> Result<Event> {
        let mut event = null_mut();
        self.bind()?;
        call!(cuEventCreate(&mut event, flags as u32))?;
        let event = Event(event);
        call!(cuEventRecord(event.0, raw(stream)))?;
        Ok(event)
    }
}

struct Event(sys::CUevent);

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    fn synchronize(&self) -> Result<()> {
        call!(cuEventSynchronize(self.0))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // The driver keeps a pending event alive until it completes.
        let _ = call!(cuEventDestroy_v2(self.0));
    }
}

fn raw(stream: Handle) -> sys::CUstream {
    stream.0 as sys::CUstream
}

impl Driver for Cuda {
    fn allocate(&self, space: Space, bytes: usize) -> Result<Address> {
        self.bind()?;
        let (mut device, mut host) = (0, null_mut());
        match space {
            Space::Device => call!(cuMemAlloc_v2(&mut device, bytes)).map(|()| device as Address),
            Space::Pinned => call!(cuMemHostAlloc(&mut host, bytes, 0)).map(|()| host as Address),
            // The driver would promise more than the card holds, and then page at a crawl.
            Space::Managed => match self.free_bytes()? {
                free if bytes > free => Err(Error::Managed { needed: bytes, free }),
                _ => {
                    let every_stream = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
                    call!(cuMemAllocManaged(&mut device, bytes, every_stream))
                        .map(|()| device as Address)
                }
            },
        }
    }

    unsafe fn free(&self, space: Space, address: Address) {
        let _ = self.bind().and_then(|()| match space {
            Space::Device | Space::Managed => call!(cuMemFree_v2(address as u64)),
            Space::Pinned => call!(cuMemFreeHost(address as *mut c_void)),
        });
    }

    fn export(&self, bytes: usize) -> Result<Export> {
        let address = self.allocate(Space::Device, bytes)?;
        let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
        call!(cuIpcGetMemHandle(&mut handle, address as u64))?;
        Ok(Export { address, handle: bytemuck::cast(handle.reserved) })
    }

    fn import(&self, export: &Export) -> Result<Address> {
        let handle = sys::CUipcMemHandle { reserved: bytemuck::cast(export.handle) };
        let between_cards = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        let mut address = 0;
        self.bind()?;
        call!(cuIpcOpenMemHandle_v2(&mut address, handle, between_cards))?;
        Ok(address as Address)
    }

    unsafe fn close(&self, address: Address) {
        let _ = self.bind().and_then(|()| call!(cuIpcCloseMemHandle(address as u64)));
    }

    fn export_signal(&self) -> Result<Export> {
        let flags = CUevent_flags::CU_EVENT_INTERPROCESS as u32
            | CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        let mut event = null_mut();
        let mut handle = sys::CUipcEventHandle { reserved: [0; 64] };
        self.bind()?;
        call!(cuEventCreate(&mut event, flags))?;
        call!(cuIpcGetEventHandle(&mut handle, event))?;
        Ok(Export { address: event as Address, handle: bytemuck::cast(handle.reserved) })
    }

    fn import_signal(&self, export: &Export) -> Result<Handle> {
        let handle = sys::CUipcEventHandle { reserved: bytemuck::cast(export.handle) };
        let mut event = null_mut();
        self.bind()?;
        call!(cuIpcOpenEventHandle(&mut event, handle))?;
        Ok(Handle(event as usize))
    }

    fn raise(&self, stream: Handle, signal: Handle) -> Result<()> {
        self.bind()?;
        call!(cuEventRecord(signal.0 as sys::CUevent, raw(stream)))
    }

    fn wait_for(&self, stream: Handle, signal: Handle) -> Result<()> {
        self.bind()?;
        // A stream that waits keeps the card for its whole time slice, from the rank that it waits for.
        if self.is_shared {
            return call!(cuEventSynchronize(signal.0 as sys::CUevent));
        }
        call!(cuStreamWaitEvent(raw(stream), signal.0 as sys::CUevent, 0))
    }

    unsafe fn copy(&self, stream: Handle, to: Address, from: Address, bytes: usize) -> Result<()> {
        self.bind()?;
        call!(cuMemcpyAsync(to as u64, from as u64, bytes, raw(stream)))
    }

    unsafe fn zero(&self, stream: Handle, to: Address, bytes: usize) -> Result<()> {
        self.bind()?;
        call!(cuMemsetD8Async(to as u64, 0, bytes, raw(stream)))
    }

    fn create_stream(&self) -> Result<Handle> {
        let mut stream = null_mut();
        self.bind()?;
        call!(cuStreamCreate(&mut stream, CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        Ok(Handle(stream as usize))
    }

    fn create_urgent_stream(&self) -> Result<Handle> {
        let mut stream = null_mut();
        let (mut least, mut greatest) = (0, 0);
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        self.bind()?;
        call!(cuCtxGetStreamPriorityRange(&mut least, &mut greatest))?;
        call!(cuStreamCreateWithPriority(&mut stream, flags, greatest))?;
        Ok(Handle(stream as usize))
    }

    fn destroy_stream(&self, stream: Handle) {
        let _ = self.bind().and_then(|()| call!(cuStreamDestroy_v2(raw(stream))));
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        self.bind()?;
        call!(cuStreamSynchronize(raw(stream)))
    }

    fn mark(&self, stream: Handle) -> Result<Mark> {
        let event = self.record(stream, CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        Ok(Box::new(move || event.synchronize()))
    }

    fn wait(&self, stream: Handle, other: Handle) -> Result<()> {
        // A wait is for the record that precedes it, so one event serves them all.
        let mut order = lock(&self.order);
        let event = match &*order {
            Some(event) => {
                self.bind()?;
                call!(cuEventRecord(event.0, raw(other)))?;
                event
            }
            None => order.insert(self.record(other, CUevent_flags::CU_EVENT_DISABLE_TIMING)?),
        };
        call!(cuStreamWaitEvent(raw(stream), event.0, 0))
    }

    fn stamp(&self, stream: Handle) -> Result<Handle> {
        let event = ManuallyDrop::new(self.record(stream, CUevent_flags::CU_EVENT_DEFAULT)?);
        Ok(Handle(event.0 as usize))
    }

    fn seconds_between(&self, stamps: [Handle; 2]) -> Result<f64> {
        let [first, second] = stamps.map(|stamp| stamp.0 as sys::CUevent);
        let mut milliseconds = 0.0;
        self.bind()?;
        call!(cuEventSynchronize(second))?;
        call!(cuEventElapsedTime(&mut milliseconds, first, second))?;
        Ok(f64::from(milliseconds) * 1e-3)
    }

    fn destroy_stamp(&self, stamp: Handle) {
        drop(Event(stamp.0 as sys::CUevent));
    }
}

impl Launcher for Cuda {
    fn compile(&self, name: &str, source: &str) -> Result<Vec<u8>> {
        let architecture = self.card.architecture;
        let key = format!("{}\n{source}", self.nvrtc.describe(architecture));
        self.cache.get_or_make(&key, || self.nvrtc.compile(name, source, architecture))
    }

    fn load(&self, name: &str, image: &[u8]) -> Result<Handle> {
        self.context.load(name, image)
    }

    fn graph(&self, nodes: &[Node]) -> Result<Box<dyn Graph>> {
        self.bind()?;
        Ok(Box::new(Executable::new(nodes, self.context.handle)?))
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        kernel: Handle,
        grid: Grid,
        arguments: &[u64],
    ) -> Result<()> {
        let blocks = u32::try_from(grid.blocks).expect("a launch has under 2^32 blocks");
        let function = kernel.0 as sys::CUfunction;
        let threads = grid.threads as u32;
        let mut parameters = [arguments.as_ptr() as *mut c_void];
        let stream = raw(stream);
        let parameters = parameters.as_mut_ptr();
        self.bind()?;
        call!(cuLaunchKernel(
            function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            stream,
            parameters,
            null_mut()
        ))
    }

    fn remember(&self, key: &str, measure: &mut dyn FnMut() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let compiler = self.nvrtc.describe(self.card.architecture);
        self.cache.get_or_make(&format!("{}\n{compiler}\n{key}", self.card.name), measure)
    }

    fn ordinal(&self) -> usize {
        self.card.ordinal
    }

    fn multiprocessors(&self) -> usize {
        self.card.multiprocessors
    }
}
