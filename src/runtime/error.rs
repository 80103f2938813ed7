//! What can go wrong on a device.

/// A failure of a device or of its memory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no driver, no card or no compiler.
    #[error("no GPU can be used: {0}")]
    NoGpu(String),
    /// A call of the CUDA driver failed.
    #[error("{call} failed on the GPU: {cause}")]
    Cuda {
        /// The driver function.
        call: &'static str,
        /// The driver's name and description of the error.
        cause: String,
    },
    /// NVRTC refused a kernel.
    #[error("the kernel {name} did not compile:\n{log}")]
    Compile {
        /// The kernel.
        name: String,
        /// The compiler's messages.
        log: String,
    },
    /// The buffers in use at one time do not fit in the device's capacity.
    #[error(
        "one kernel's operands need at least {needed} bytes of device memory, but the limit is \
         {capacity} bytes; raise run.gpu_memory, solve fewer columns together, or use more ranks"
    )]
    Capacity {
        /// The bytes that cannot be evicted, and those asked for.
        needed: usize,
        /// The limit.
        capacity: usize,
    },
    /// A buffer was opened on the host and on the device at once.
    #[error("a buffer cannot be open on the host and on the device at once")]
    OpenOnBothSides,
    /// The operating system refused memory or threads.
    #[error("cannot get {what}: {cause}")]
    Host {
        /// What was asked for.
        what: String,
        /// The system's reason.
        cause: String,
    },
}

/// The result of work on a device.
pub type Result<T, E = Error> = std::result::Result<T, E>;
