//! One rank's part of the lattice, with its device, its ranks and its tables of sites.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::sitemap::{ALIGNMENT, NO_SITE, SiteMap, USUAL_DEPTH};
use super::{Geometry, GeometryError, SiteKernel, Transports};
use crate::comm::{Comm, Communicator, Ranks};
use crate::runtime::cuda::Replay;
use crate::runtime::trace::{Int, Kernel, number};
use crate::runtime::{Buffer, Device, Error, HostView, Layout, Result, Storage, Stream, lock};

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

/// What site kernels look up, for every index of a [`SiteMap`].
pub(super) struct Tables {
    pub map: SiteMap,
    /// Eight arrays of indices: forward and backward along x, then along y, and so on.
    pub neighbours: Buffer,
    /// Global coordinates in 16 bits each: x and y in one word, z and t in the next.
    pub coordinates: Buffer,
    /// For each index of the halo, the one from which the neighbouring rank takes it.
    pub sources: Buffer,
    /// Those for a deeper halo, once a field has needed them.
    deeper: OnceLock<Box<Tables>>,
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
        let has_halo = (0..4).any(|mu| self.geometry().has_halo(mu));
        let mut tables = &self.0.tables;
        while has_halo && tables.map.depth() < depth {
            tables = match tables.deeper.get() {
                Some(deeper) => deeper,
                None => {
                    let deeper = Tables::new(self.geometry(), self.device(), depth)?;
                    tables.deeper.get_or_init(|| Box::new(deeper))
                }
            };
        }
        Ok(tables)
    }
}

/// The parts that a box is cut into, if its extents allow: one for each lane of a register.
fn parts_of_box(device: &Device) -> usize {
    if device.is_gpu() { 1 } else { Layout::blocked(device, Storage::F32, 1).lanes }
}

impl Tables {
    fn new(geometry: &Geometry, device: &Device, depth: usize) -> Result<Self> {
        let map = SiteMap::new(geometry, parts_of_box(device), depth);
        let count = map.len();
        let size = geometry.size();
        let origin = geometry.origin();
        // `fill` is given the number of a group of words, and the group.
        let table = |words: usize, group: usize, fill: &(dyn Fn(usize, &mut [u32]) + Sync)| {
            let mut buffer = Buffer::new(device, 4 * words);
            let mut view = buffer.host_overwrite()?;
            let groups = bytemuck::cast_slice_mut(&mut view).par_chunks_mut(group).enumerate();
            device.install(|| groups.for_each(|(number, words)| fill(number, words)));
            drop(view);
            Ok(buffer)
        };
        let neighbours = table(8 * count, ALIGNMENT, &|group, words| {
            let (direction, first) = (group * ALIGNMENT / count, group * ALIGNMENT % count);
            map.neighbours(first, direction / 2, direction % 2 == 0, words);
        })?;
        let packed = |x: [isize; 4]| {
            // Only the halo wraps around, and the box is spared the division.
            let global = |mu: usize| match (origin[mu] as isize + x[mu], size[mu] as isize) {
                (along, extent) if (0..extent).contains(&along) => along as u32,
                (along, extent) => along.rem_euclid(extent) as u32,
            };
            [global(0) | global(1) << 16, global(2) | global(3) << 16]
        };
        let coordinates = table(2 * count, 2 * ALIGNMENT, &|group, words| {
            let mut pairs = words.as_chunks_mut().0.iter_mut();
            map.positions(group * ALIGNMENT, |x| {
                *pairs.next().expect("a pair for each index") = x.map_or([NO_SITE; 2], packed);
            });
        })?;
        let source = |index: usize| {
            let region = map.regions().iter().find(|region| region.sites.contains(&index))?;
            let extent = geometry.local()[region.axis] as isize;
            Some(map.step(
                map.position(index)?,
                region.axis,
                if region.forward { -extent } else { extent },
            ))
        };
        let sources = table(count - map.count(0), 1, &|i, word| {
            word[0] = source(map.count(0) + i).unwrap_or(NO_SITE);
        })?;
        Ok(Self { map, neighbours, coordinates, sources, deeper: OnceLock::new() })
    }
}
