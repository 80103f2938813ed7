//! What can go wrong on a device.

/// A failure of a device or of its memory.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The machine has no card, or shows this process none.
    #[error("no GPU can be used: {0}")]
    NoGpu(String),
    /// There is a card, but it, its driver or the compiler does not serve.
    #[error("no GPU can be used: {cause}; {remedy}")]
    #[non_exhaustive]
    UnusableGpu {
        /// What is wrong.
        cause: String,
        /// What the user can do.
        remedy: String,
    },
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
    #[non_exhaustive]
    Compile {
        /// The kernel.
        name: String,
        /// The compiler's messages.
        log: String,
    },
    /// The buffers in use at one time do not fit in the device's capacity.
    #[error(
        "one kernel's operands need at least {needed} bytes of device memory, but the limit is \
         {capacity} bytes; raise run.gpu_memory, or use more ranks and cards"
    )]
    #[non_exhaustive]
    Capacity {
        /// The bytes that cannot be evicted, and those asked for.
        needed: usize,
        /// The limit.
        capacity: usize,
    },
    /// More managed memory was asked for than the card has free.
    #[error(
        "{needed} bytes of managed memory were asked for, but the card has {free} bytes free; \
         use separate host and device memory, which can be evicted, or more cards"
    )]
    #[non_exhaustive]
    Managed {
        /// The bytes asked for.
        needed: usize,
        /// What the card has free.
        free: usize,
    },
    /// Vectors do not fit together, or their options are out of range.
    #[error("{0}")]
    Vector(String),
    /// A buffer was opened on the host and on the device at once.
    #[error("a buffer cannot be open on the host and on the device at once")]
    OpenOnBothSides,
    /// A team launch is past the limits of a GPU's block, which hold on the CPU too.
    #[error(
        "a team has 1 to 1024 members, up to 6144 words of level-0 scratch and under 2^40 of \
         level 1, not {team_size}, {shared_words} and {scratch_words}"
    )]
    #[non_exhaustive]
    League {
        /// The members.
        team_size: usize,
        /// Level 0.
        shared_words: usize,
        /// Level 1.
        scratch_words: usize,
    },
    /// The ranks of a lattice would lay out their fields differently.
    #[error(
        "this rank computes on {0}, and another on a different kind of device; run all ranks on \
         GPUs, or all on CPUs whose SIMD registers are equally wide"
    )]
    UnlikeDevices(String),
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
