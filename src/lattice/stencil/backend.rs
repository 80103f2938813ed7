//! The steps of one application of a hopping term, on either kind of device.

use std::sync::Arc;

use super::messages::{Boundary, Faces, Messages, Region};
use crate::lattice::{Lattice, Parity};
use crate::runtime::{Precision, Result, Stream};

/// An action's kernels, for its stencil `S` and its launch `L`. Packing writes the faces that are sent.
pub struct Kernels<S, L> {
    pub pack_on_cpu: unsafe fn(&S, &L),
    pub compute_on_cpu: unsafe fn(&S, &L, Region),
    pub pack_on_gpu: unsafe fn(&L, &Stream) -> Result<()>,
    pub compute_on_gpu: unsafe fn(&Boundary, &L, Region, &Stream) -> Result<()>,
}

/// What a hopping term knows of the box. A CPU has the action's own stencil `S` for each parity.
pub enum Backend<S> {
    Cpu(Arc<[S; 2]>),
    Gpu(Arc<Boundary>),
}

impl<S: Send + Sync + 'static> Backend<S> {
    /// For hops of up to `depth` steps. A `stencil` is made for the precision that a CPU computes in.
    pub fn new(
        lattice: &Lattice,
        precision: Precision,
        depth: usize,
        stencil: impl Fn(Precision, Parity) -> S,
    ) -> Result<Self> {
        if lattice.device().is_gpu() {
            return Ok(Self::Gpu(Boundary::of(lattice, depth)?));
        }
        let precision = precision.at_least_single();
        let stencils = || Ok(Parity::BOTH.map(|parity| stencil(precision, parity)));
        Ok(Self::Cpu(lattice.derived(precision.bytes() + depth, stencils)?))
    }

    /// Computes every site of `parity`, with messages of `depth` slices and these `bytes` along each axis.
    /// Each of the `kernels` is given the `launch` that knows where those lie. Collective.
    ///
    /// # Safety
    /// The launch fits the kernels, and they are as [`Messages::overlap`] requires.
    pub unsafe fn run<L>(
        &self,
        lattice: &Lattice,
        parity: Parity,
        depth: usize,
        bytes: [usize; 4],
        launch: impl FnOnce(Faces) -> L,
        kernels: Kernels<S, L>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the launch, and the messages for themselves.
        let compute = |launch: &L, region, stream: &Stream| unsafe {
            match self {
                Self::Cpu(stencils) => {
                    (kernels.compute_on_cpu)(&stencils[parity as usize], launch, region)
                }
                Self::Gpu(boundary) => (kernels.compute_on_gpu)(boundary, launch, region, stream)?,
            }
            Ok(())
        };
        if bytes == [0; 4] {
            return compute(&launch(Faces::default()), Region::Interior, lattice.stream());
        }
        let mut room = Messages::room(lattice, bytes);
        let messages = Messages::new(lattice, &mut room, bytes, depth)?;
        let launch = &launch(messages.faces);
        let boundary = match self {
            Self::Gpu(boundary) => Some(boundary.on(parity)),
            Self::Cpu(_) => None,
        };
        // SAFETY: as for `compute`.
        let pack = |stream: &Stream| unsafe {
            match self {
                Self::Cpu(stencils) => (kernels.pack_on_cpu)(&stencils[parity as usize], launch),
                Self::Gpu(_) => (kernels.pack_on_gpu)(launch, stream)?,
            }
            Ok(())
        };
        // SAFETY: the caller vouches for the kernels.
        unsafe { messages.overlap(boundary, &pack, &|region, on| compute(launch, region, on)) }
    }
}
