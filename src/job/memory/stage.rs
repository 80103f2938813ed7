//! The terms in which memory is predicted.

/// What a job is computed on.
#[derive(Clone, Copy)]
pub struct Target {
    pub gpu: bool,
    /// The limit on device memory. Without one, a CPU's fields lie in host memory.
    pub capacity: Option<usize>,
    pub threads: usize,
    pub ranks: usize,
    /// The ranks that share a node.
    pub node_size: usize,
}

/// The bytes that are alive at one moment.
#[derive(Clone, Copy, Default)]
pub struct Stage {
    /// In buffers of the coherency manager.
    pub fields: usize,
    /// The part of them that the host opens too, and so has a copy of if the device is apart.
    pub mirrored: usize,
    /// The part of them that cannot be evicted, at the least.
    pub operands: usize,
    /// Everything else on the host.
    pub heap: usize,
}

impl std::ops::Add for Stage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            fields: self.fields + other.fields,
            mirrored: self.mirrored + other.mirrored,
            operands: self.operands + other.operands,
            heap: self.heap + other.heap,
        }
    }
}
