//! A device and its lattices, chosen as a deck's are.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::comm::Ranks;
use crate::deck::{Backend, ByteSize, Extent};
use crate::error::Result;
use crate::gauge::Gauge;
use crate::io::{Format, GaugeFile};
use crate::job::{admit_fields, admit_links, machine};
use crate::lattice::{Geometry, Lattice, MAX_EXTENT, Transport};
use crate::params::{As, Count, OrAuto, checked};
use crate::quarks::{Convention, OpenFile, Propagator, Stated};
use crate::runtime::{Device, lock};

/// The keys of `[run]` and `[lattice]` that say where the work is done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MachineOptions {
    /// "auto" takes a GPU if one is usable.
    pub backend: Backend,
    /// Per rank; 0 is its share of the cores.
    #[serde(with = "As::<Count<0, 4096>>")]
    pub threads: usize,
    /// Device memory per rank, such as "20GiB"; the rest is evicted.
    #[serde(with = "As::<Option<ByteSize>>")]
    pub gpu_memory: Option<usize>,
    /// How halos travel between GPUs.
    #[serde(with = "As::<OrAuto<Transport>>")]
    pub transport: Option<Transport>,
    /// Ranks along each axis; without it, the grid with the least halo.
    #[serde(with = "As::<Option<[Count<1, { MAX_EXTENT / 2 }>; 4]>>")]
    pub ranks: Option<[usize; 4]>,
}

impl Default for MachineOptions {
    fn default() -> Self {
        Self { backend: Backend::Auto, threads: 0, gpu_memory: None, transport: None, ranks: None }
    }
}

/// The keys of `[gauge]` and `[lattice]` that say how a gauge file is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReadOptions {
    /// "auto" goes by the file's content.
    #[serde(with = "As::<OrAuto<Format>>")]
    pub format: Option<Format>,
    /// For a file that does not state its lattice.
    #[serde(with = "As::<Option<[Extent; 4]>>")]
    pub size: Option<[usize; 4]>,
    /// Projects links that miss SU(3) by more than rounding.
    pub reunitarise: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { format: None, size: None, reunitarise: true }
    }
}

/// Ranks with a device each. It has one lattice of each size, so all its fields of that size go together.
pub struct Machine {
    options: MachineOptions,
    ranks: Ranks,
    device: Device,
    lattices: Mutex<HashMap<[usize; 4], Lattice>>,
}

impl Machine {
    /// Collective.
    pub fn open(options: &MachineOptions, ranks: &Ranks) -> Result<Self> {
        let options = checked(options, |_| Ok(()))?;
        let device =
            machine::open(options.backend, options.threads, options.gpu_memory, &*ranks.0)?;
        Ok(Self { options, ranks: ranks.clone(), device, lattices: Mutex::default() })
    }

    /// This rank's.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The lattice with these extents. Collective.
    pub fn lattice(&self, size: [usize; 4]) -> Result<Lattice> {
        if let Some(known) = lock(&self.lattices).get(&size) {
            return Ok(known.clone());
        }
        let comm = &self.ranks.0;
        let geometry = Geometry::new(size, self.options.ranks, comm.rank(), comm.size())?;
        admit_links(&geometry, &**comm)?;
        let transports =
            machine::transports(self.options.transport, &geometry, &self.device, &**comm)?;
        let lattice = Lattice::with_transports(geometry, comm.clone(), &self.device, transports)?;
        lock(&self.lattices).insert(size, lattice.clone());
        Ok(lattice)
    }

    /// Refuses work that needs `bytes` more on each site of a CPU's lattice, if the system would
    /// end the process for them. Collective.
    pub fn admit(&self, lattice: &Lattice, bytes: usize) -> Result<()> {
        if lattice.device().is_gpu() {
            return Ok(());
        }
        admit_fields("this needs at least", bytes, lattice.geometry(), lattice.comm())
    }

    /// Those that it has made so far.
    pub fn lattices(&self) -> Vec<Lattice> {
        lock(&self.lattices).values().cloned().collect()
    }

    /// The verified links of a file of any format, with its boundaries. Collective.
    pub fn read_gauge(&self, path: &Path, options: &ReadOptions) -> Result<Gauge> {
        let file = GaugeFile::open(path, options.format, options.size, &*self.ranks.0)?;
        Gauge::of_file(&file, &self.lattice(file.size())?, options.reunitarise)
    }

    /// The propagator of a file, checked against its checksums alone. Our own files state their convention,
    /// and the `position` and the `time_boundary` of [`Propagator::from_columns`]. Those of other programs are
    /// taken as they are, by default from the origin and antiperiodic. Collective.
    pub fn read_propagator(
        &self,
        path: &Path,
        position: Option<[usize; 4]>,
        time_boundary: Option<i8>,
    ) -> Result<Propagator> {
        let file = OpenFile::open(path, &*self.ranks.0)?;
        let plain =
            Stated { position: [0; 4], time_boundary: -1, convention: Convention::Chroma, m0: 0.0 };
        let stated = file.stated().unwrap_or(plain);
        let columns = file.columns(&self.lattice(file.size())?, stated.convention, stated.m0)?;
        let position = position.unwrap_or(stated.position);
        Ok(Propagator::from_columns(
            columns,
            position,
            time_boundary.unwrap_or(stated.time_boundary),
        )?
        .with_checksums(file.checksums()))
    }
}
