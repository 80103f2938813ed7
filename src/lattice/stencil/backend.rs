//! The steps of one application of a hopping term, on either kind of device.

use std::sync::Arc;

use super::messages::{Boundary, Faces, Messages, Region};
use crate::lattice::{Lattice, Parity};
use crate::runtime::{Precision, Result, Stream};

/// What an action has a kernel for.
#[derive(Clone, Copy)]
pub enum Step {
    /// Writes the faces that are sent.
    Pack,
    Compute(Region),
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
    /// Each `step` is given the `launch` that knows where those lie. Collective.
    ///
    /// # Safety
    /// As for [`Messages::overlap`].
    pub unsafe fn run<L>(
        &self,
        lattice: &Lattice,
        parity: Parity,
        depth: usize,
        bytes: [usize; 4],
        launch: impl FnOnce(Faces) -> L,
        step: impl Fn(&L, Step, &Stream) -> Result<()>,
    ) -> Result<()> {
        if bytes == [0; 4] {
            let launch = launch(Faces::default());
            return step(&launch, Step::Compute(Region::Interior), lattice.stream());
        }
        let mut room = Messages::room(lattice, bytes);
        let messages = Messages::new(lattice, &mut room, bytes, depth)?;
        let launch = &launch(messages.faces);
        let boundary = match self {
            Self::Gpu(boundary) => Some(boundary.on(parity)),
            Self::Cpu(_) => None,
        };
        let pack = |stream: &Stream| step(launch, Step::Pack, stream);
        let compute = |region, stream: &Stream| step(launch, Step::Compute(region), stream);
        // SAFETY: the caller vouches for the steps.
        unsafe { messages.overlap(boundary, &pack, &compute) }
    }
}
