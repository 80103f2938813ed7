//! Launching a GPU's kernel in the fastest of its shapes, with the pass that it ends with.

use std::hash::Hash;

use super::Shape;
use crate::runtime::cuda::{Candidates, Gpu};
use crate::runtime::fused::Epilogue;
use crate::runtime::{Result, Stream};

/// A kernel that follows `kernels/tiles.cuh`.
pub struct TunedKernel<'a, V> {
    pub name: &'static str,
    /// All that its source depends on, but for the shape and the epilogue.
    pub variant: V,
    /// The variant whose fastest shape it takes.
    pub tuned_as: V,
    pub shapes: &'a [Shape],
    /// Given the lines of the epilogue, which may be none.
    pub source: &'a dyn Fn(Shape, &str) -> String,
    pub epilogue: Option<&'a Epilogue<'a>>,
    /// The epilogue's operand that the kernel has in registers as its added part.
    pub added: Option<usize>,
}

impl<V: Hash> TunedKernel<'_, V> {
    /// # Safety
    /// The `arguments` are the kernel's up to those of the epilogue, and their fields are open.
    pub unsafe fn launch(
        self,
        gpu: &Gpu,
        stream: &Stream,
        sites: usize,
        columns: usize,
        mut arguments: Vec<u64>,
    ) -> Result<()> {
        let Self { name, variant, tuned_as, shapes, source, epilogue, added } = self;
        let queue = |shape: Shape, kernel, arguments: &[u64]| {
            // SAFETY: the caller vouches for the arguments.
            unsafe { gpu.launch(stream, kernel, shape.grid(sites, columns), arguments) }
        };
        // An epilogue adds to sums and cannot be repeated, so the trials go without.
        let trial = |number: usize, kernel| queue(shapes[number], kernel, &arguments);
        let candidates = || Candidates {
            sources: shapes.iter().map(|&x| (format!("{x:?}"), source(x, ""))).collect(),
            circumstances: format!("{columns} columns"),
            launch: &trial,
        };
        let shape = match shapes {
            [only] => *only,
            _ => shapes[gpu.tuned(stream, name, &tuned_as, candidates)?],
        };
        let lines = || epilogue.map(|pass| pass.source(added) + "#define EPILOGUE\n");
        let identity = (variant, shape, epilogue.map(Epilogue::variant), added);
        let kernel = gpu.kernel(name, &identity, || source(shape, &lines().unwrap_or_default()));
        arguments.extend(epilogue.map(Epilogue::arguments).unwrap_or_default());
        queue(shape, kernel, &arguments)
    }
}
