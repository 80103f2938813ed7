//! One rank's part of the lattice, with its device, its ranks and its tables of sites.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::sitemap::{SiteMap, USUAL_DEPTH};
use super::tables::{Tables, parts_of_box};
use super::{Geometry, GeometryError, SiteKernel, Transports};
use crate::comm::{Comm, Communicator, Ranks};
use crate::runtime::cuda::Replay;
use crate::runtime::trace::{Int, Kernel, number};
use crate::runtime::{Device, Error, HostView, Layout, Result, Storage, Stream, lock};

/// Why a [`Lattice`] could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LatticeError {
    /// The size does not fit the ranks.
    #[error(transparent)]
    Geometry(#[from] GeometryError),
    /// The device failed, or is unlike another rank's.
    #[error(transparent)]
    Runtime(#[from] Error),
}

/// A shared handle to a lattice that is split over ranks.
#[derive(Clone)]
pub struct Lattice(Arc<Shared>);

struct Shared {
    geometry: Geometry,
    comm: Comm,
    stream: Stream,
    halo_stream: Stream,
    transports: Transports,
    /// Those of the usual depth.
    tables: Tables,
    /// What others have made of the geometry, by its type and a number of their choice.
    derived: Mutex<FxHashMap<(TypeId, usize), Arc<dyn Any + Send + Sync>>>,
}

impl Lattice {
    /// A periodic lattice with these even extents along x, y, z and t, split over `ranks` by the
    /// grid with the least halo. All ranks pass the same kind of device. Collective.
    pub fn new(size: [usize; 4], ranks: &Ranks, device: &Device) -> Result<Self, LatticeError> {
        let geometry = Geometry::new(size, None, ranks.rank(), ranks.size())?;
        Ok(Self::with_geometry(geometry, ranks.0.clone(), device)?)
    }

    /// The lattice of `geometry` on `device`, among the ranks of `comm`. Collective.
    pub(crate) fn with_geometry(geometry: Geometry, comm: Comm, device: &Device) -> Result<Self> {
        let best = Transports::choose(None, &geometry, &*comm, device);
        Self::with_transports(geometry, comm, device, best.expect("halos can always be staged"))
    }

    /// The same with transports that were chosen for this geometry and device. Collective.
    pub(crate) fn with_transports(
        geometry: Geometry,
        comm: Comm,
        device: &Device,
        transports: Transports,
    ) -> Result<Self> {
        let lanes = parts_of_box(device);
        // Halos travel in the layout of their fields.
        let mut extremes = [lanes as i64, -(lanes as i64)];
        comm.max(&mut extremes);
        if extremes[0] != -extremes[1] {
            return Err(Error::UnlikeDevices(device.name().into()));
        }
        let tables = Tables::new(&geometry, device, USUAL_DEPTH)?;
        let stream = device.stream();
        let halo_stream = Stream::urgent(device)?;
        let derived = Mutex::default();
        Ok(Self(Arc::new(Shared {
            geometry,
            comm,
            stream,
            halo_stream,
            transports,
            tables,
            derived,
        })))
    }

    /// The global lattice and this rank's box of it.
    pub fn geometry(&self) -> &Geometry {
        &self.0.geometry
    }

    /// Where the fields live and the kernels run.
    pub fn device(&self) -> &Device {
        self.0.stream.device()
    }

    /// Starts a site kernel. `name` shows in profiles and errors.
    ///
    /// # Panics
    /// If the name holds anything but ASCII letters, digits and underscores.
    pub fn kernel(&self, name: &'static str) -> SiteKernel<'_> {
        SiteKernel::new(self, name)
    }

    pub(crate) fn comm(&self) -> &dyn Communicator {
        &*self.0.comm
    }

    pub(crate) fn map(&self) -> &SiteMap {
        &self.0.tables.map
    }

    pub(crate) fn stream(&self) -> &Stream {
        &self.0.stream
    }

    /// Runs `work`, which queues one of many like iterations. One GPU on its own replays them as
    /// graphs; ranks must wait for each other within an iteration.
    pub(crate) fn iteration(
        &self,
        replay: &mut Replay,
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        match self.device().cuda() {
            Some(gpu) if self.comm().size() == 1 => gpu.iteration(self.stream(), replay, work),
            _ => work(),
        }
    }

    /// Tables that depend on nothing but this lattice and their `variant`, and are made once. They
    /// must not hold the lattice.
    pub(crate) fn derived<T: Any + Send + Sync>(
        &self,
        variant: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), variant);
        let known = lock(&self.0.derived).get(&key).cloned();
        let tables = known.map_or_else(|| make().map(|made| Arc::new(made) as _), Ok)?;
        lock(&self.0.derived).insert(key, tables.clone());
        Ok(tables.downcast().expect("the key has their type"))
    }

    /// For a kernel that is no site kernel: from a site's index, that of the next site along `mu`.
    pub(crate) fn next_index<'a>(
        &'a self,
        kernel: &mut Kernel<'a>,
        mu: usize,
    ) -> impl Fn(Int) -> Int + use<> {
        let count = self.map().len();
        let table =
            kernel.read(&self.0.tables.neighbours, Layout::flat(Storage::U32, 1), 8 * count);
        move |index| table.load_int(number(2 * mu * count) + index, 0)
    }

    /// Eight equal arrays of 32-bit indices: each site's neighbours forward and backward along x,
    /// then along y, and so on.
    pub(crate) fn neighbours(&self) -> Result<HostView<'_>> {
        self.0.tables.neighbours.host()
    }

    /// This rank's sites of one parity.
    pub(crate) fn half_volume(&self) -> usize {
        self.geometry().local_volume() / 2
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn halo_stream(&self) -> &Stream {
        &self.0.halo_stream
    }

    pub(super) fn transports(&self) -> &Transports {
        &self.0.transports
    }

    /// Tables that reach at least `depth` sites beyond the box. They last as long as the lattice.
    pub(super) fn tables(&self, depth: usize) -> Result<&Tables> {
        self.0.tables.reaching(depth, self.geometry(), self.device())
    }
}
