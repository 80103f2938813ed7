//! `[run]` and `[lattice]`: where the job runs, and on which lattice.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::units::{ByteSize, WallTime};
use crate::lattice::{MAX_EXTENT, Transport};
use crate::params::{As, Count, FilePath, List, OrAuto, Plain, keywords, number_rule};

keywords! {
    /// Where the kernels run.
    Backend {
        /// A GPU if one is usable.
        Auto,
        /// The cores.
        Cpu,
        /// A GPU for each rank.
        Gpu,
    }
}
keywords! {
    /// A kind of result file.
    ResultFormat { Json, Hdf5, Openqcd }
}
number_rule! {
    Seed: integer u64 = format_args!("an integer from 0 to {}", i64::MAX), |_| true,
    {"type": "integer", "minimum": 0, "maximum": i64::MAX}
}

/// Where the job runs, and where its results go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    /// "auto" takes a GPU if one is usable.
    pub backend: Backend,
    /// Per rank; 0 is its share of the cores.
    #[serde(with = "As::<Count<0, 4096>>")]
    pub threads: usize,
    /// The seed of all random numbers.
    #[serde(with = "As::<Seed>")]
    pub seed: u64,
    /// The output folder.
    #[serde(with = "As::<FilePath>")]
    pub output: PathBuf,
    /// JSON is always written.
    #[serde(with = "As::<List<Plain<ResultFormat>, 0>>")]
    pub formats: Vec<ResultFormat>,
    /// Whether finished results are computed again.
    pub overwrite: bool,
    /// Whether trajectories are repeated to make saved configurations that are gone.
    pub regenerate: bool,
    /// Stops the job cleanly within this time, such as "11:30:00" or "11h30m".
    #[serde(with = "As::<Option<WallTime>>")]
    pub wall_time: Option<Duration>,
    /// Device memory per rank, such as "20GiB"; the rest is evicted.
    #[serde(with = "As::<Option<ByteSize>>")]
    pub gpu_memory: Option<usize>,
    /// Host memory per rank; a job that needs more is refused.
    #[serde(with = "As::<Option<ByteSize>>")]
    pub host_memory: Option<usize>,
    /// How halos travel between GPUs.
    #[serde(with = "As::<OrAuto<Transport>>")]
    pub transport: Option<Transport>,
}

impl Default for Run {
    fn default() -> Self {
        Self {
            backend: Backend::Auto,
            threads: 0,
            seed: 1,
            output: "out".into(),
            formats: vec![ResultFormat::Json],
            overwrite: false,
            regenerate: false,
            wall_time: None,
            gpu_memory: None,
            host_memory: None,
            transport: None,
        }
    }
}

impl Run {
    pub(super) fn settle(&mut self) {
        self.formats.push(ResultFormat::Json);
        self.formats.sort();
        self.formats.dedup();
    }
}

keywords! {
    /// The boundary of the gauge field in time.
    TimeBoundary { Periodic, Open }
}
keywords! {
    /// An axis of the lattice.
    Axis { X, Y, Z, T }
}
number_rule! {
    Extent: integer usize = format_args!("an even integer from 2 to {MAX_EXTENT}"),
    |n| n.is_multiple_of(2) && (2..=MAX_EXTENT).contains(&n),
    {"type": "integer", "minimum": 2, "maximum": MAX_EXTENT, "multipleOf": 2}
}

/// The lattice, and its split over ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lattice {
    /// Even extents; taken from the gauge file if there is one.
    #[serde(with = "As::<Option<[Extent; 4]>>")]
    pub size: Option<[usize; 4]>,
    /// Ranks along each axis; without it, the grid with the least halo.
    #[serde(with = "As::<Option<[Count<1, { MAX_EXTENT / 2 }>; 4]>>")]
    pub ranks: Option<[usize; 4]>,
    /// Of the gauge field.
    pub time_boundary: TimeBoundary,
    /// Axes along which a rank exchanges halos even with itself.
    #[serde(with = "As::<List<Plain<Axis>, 0>>")]
    force_halos: Vec<Axis>,
}

impl Default for Lattice {
    fn default() -> Self {
        Self { size: None, ranks: None, time_boundary: TimeBoundary::Periodic, force_halos: vec![] }
    }
}

impl Lattice {
    /// Whether the gauge field has open boundaries in time.
    pub fn is_open(&self) -> bool {
        self.time_boundary == TimeBoundary::Open
    }

    /// By axis, whether a rank exchanges halos even with itself.
    pub fn forced_halos(&self) -> [bool; 4] {
        std::array::from_fn(|mu| self.force_halos.iter().any(|&axis| axis as usize == mu))
    }
}
