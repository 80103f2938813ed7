//! What the unit tests share: devices, split lattices and rough fields.

use num_complex::Complex64;
use proptest::test_runner::{Config, RngSeed};

use crate::comm::{Comm, on_threads};
use crate::lattice::{Geometry, Lattice, coordinates, natural};
use crate::math::simd::Level;
use crate::runtime::{Device, DeviceOptions};

/// A property test of this many cases, the same in every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A poll that never ends the work.
pub fn go_on() -> crate::runtime::Result<()> {
    Ok(())
}

/// The kinds of device that tests run on.
#[derive(Clone, Copy, Debug)]
pub enum Backend {
    Cpu(Level),
    /// The real GPU if `LATQCD_TEST_BACKEND` is `gpu`, else its kernels run by the host's compiler.
    Gpu,
}

impl Backend {
    /// Every SIMD level of this processor, the best first, then the GPU.
    pub fn all() -> Vec<Self> {
        Level::available().into_iter().rev().map(Self::Cpu).chain([Self::Gpu]).collect()
    }

    /// The real GPU if the tests are to use one, and else the CPU at its best level.
    pub fn under_test() -> Self {
        if has_real_gpu() { Self::Gpu } else { Self::Cpu(Level::best()) }
    }

    pub fn open(self, memory: Option<usize>) -> Device {
        let options = DeviceOptions { threads: 2, memory, ..DeviceOptions::default() };
        match self {
            Self::Cpu(level) => Device::cpu_at(level, &options),
            Self::Gpu if has_real_gpu() => Device::gpu(&options),
            Self::Gpu => Device::emulated(&options),
        }
        .unwrap()
    }
}

pub fn has_real_gpu() -> bool {
    std::env::var("LATQCD_TEST_BACKEND").is_ok_and(|backend| backend == "gpu")
}

/// One device of each of [`Backend::all`].
pub fn devices() -> Vec<Device> {
    Backend::all().into_iter().map(|backend| backend.open(None)).collect()
}

/// A rank grid, and the axes along which halos are forced.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub grid: [usize; 4],
    pub forced: [bool; 4],
}

impl Split {
    pub fn ranks(grid: [usize; 4]) -> Self {
        Self { grid, forced: [false; 4] }
    }
}

/// Runs `work` on each rank of a split lattice, with threads as ranks, and returns all results.
pub fn on_lattice<T: Send>(
    backend: Backend,
    size: [usize; 4],
    split: Split,
    work: impl Fn(&Lattice) -> T + Sync,
) -> Vec<T> {
    on_threads(split.grid.iter().product(), |comm: Comm| {
        let geometry = Geometry::new(size, Some(split.grid), comm.rank(), comm.size()).unwrap();
        let geometry = geometry.with_forced_halos(split.forced);
        work(&Lattice::with_geometry(geometry, comm, &backend.open(None)).unwrap())
    })
}

/// [`on_lattice`] on each of [`Backend::all`].
pub fn on_lattices<T: Send>(
    size: [usize; 4],
    split: Split,
    work: impl Fn(&Lattice) -> T + Sync,
) -> Vec<T> {
    Backend::all().into_iter().flat_map(|backend| on_lattice(backend, size, split, &work)).collect()
}

/// The global coordinates of this rank's sites, in natural order.
pub fn global_sites(geometry: &Geometry) -> Vec<[usize; 4]> {
    let local = geometry.local();
    let origin = geometry.origin();
    let global = |x: [usize; 4]| std::array::from_fn(|mu| origin[mu] + x[mu]);
    (0..geometry.local_volume()).map(|site| global(coordinates(site, local))).collect()
}

/// This many numbers from −1 to 1 on each of this rank's sites, whatever the split.
pub fn noise(geometry: &Geometry, components: usize, seed: u64) -> Vec<f64> {
    let number = |n: usize| {
        let mix = |z: u64| (z ^ z >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = mix(mix(mix(n as u64 + 1) ^ seed));
        (bits >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    };
    let sites = global_sites(geometry).into_iter().map(|x| natural(x, geometry.size()));
    sites.flat_map(|site| (0..components).map(move |i| number(site * components + i))).collect()
}

/// SU(3) links, 72 numbers a site, made from the unit matrix plus noise of this amplitude.
pub fn rough_links(geometry: &Geometry, amplitude: f64, seed: u64) -> Vec<f64> {
    let link = |noise: &[f64; 12]| {
        let [mut a, mut b] = [0, 1].map(|row| {
            [0, 1, 2].map(|column| {
                let z =
                    Complex64::new(noise[6 * row + 2 * column], noise[6 * row + 2 * column + 1]);
                amplitude * z + f64::from(row == column)
            })
        });
        let dot = |u: [Complex64; 3], v: [Complex64; 3]| {
            (0..3).map(|i| u[i].conj() * v[i]).sum::<Complex64>()
        };
        a = a.map(|z| z / dot(a, a).sqrt());
        b = [0, 1, 2].map(|i| b[i] - dot(a, b) * a[i]);
        b = b.map(|z| z / dot(b, b).sqrt());
        let c = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| (a[i] * b[j] - a[j] * b[i]).conj());
        [a, b, c].into_iter().flatten().flat_map(|z| [z.re, z.im])
    };
    noise(geometry, 48, seed).as_chunks().0.iter().flat_map(link).collect()
}
