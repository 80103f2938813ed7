//! An observable of your own: the kinetic energy of a scalar field in the fundamental
//! representation, K = Σ |U_μ(x) φ(x + μ) − φ(x)|² / V.
//!
//! ```text
//! cargo build --release --example site_kernel
//! target/release/examples/site_kernel
//! mpirun -n 4 target/release/examples/site_kernel
//! ```
//!
//! It takes the GPU if there is one, and prints the same digits on any number of ranks.

use std::f64::consts::PI;

use latqcd::{
    ColourVector, Complex, Device, DeviceOptions, Field, Gauge, Key, Lattice, Real, Result, Sites,
    Value, World, repeat,
};

const SIZE: [usize; 4] = [8, 8, 8, 12];

/// In units of 2π / L.
const MOMENTUM: [f64; 4] = [1.0, 2.0, 3.0, 1.0];

/// φ(x) = (exp ip·x, 0, 0), ready to be read on neighbouring sites.
fn plane_wave(lattice: &Lattice) -> Result<Field> {
    let mut phi = Field::new(lattice, Sites::All { halo: 1 }, ColourVector::REALS);
    let mut kernel = lattice.kernel("plane_wave");
    let to = kernel.overwrite(&mut phi);
    kernel.run(|x| {
        // Rust's own loops unroll while the body is traced.
        let mut turns = Real::zero();
        for (mu, coordinate) in x.coordinates().into_iter().enumerate() {
            turns = turns + coordinate.to_real() * (MOMENTUM[mu] / SIZE[mu] as f64);
        }
        let (sin, cos) = (turns * 2.0).sin_cos_pi();
        to.store(x, [Complex::new(cos, sin), Complex::zero(), Complex::zero()]);
    })?;
    phi.exchange()?;
    Ok(phi)
}

fn kinetic_energy(gauge: &Gauge, phi: &Field) -> Result<f64> {
    let lattice = gauge.lattice();
    let mut kernel = lattice.kernel("kinetic_energy");
    let (links, phi, sums) = (gauge.read(&mut kernel), kernel.read(phi), kernel.reductions(1));
    let totals = kernel.run(|x| {
        let here: ColourVector = phi.load(x);
        // This loop stays a loop in the kernel, which keeps its code short.
        let energy = repeat(4, Real::zero(), |mu, energy| {
            let there = links.at(x, mu) * phi.load::<ColourVector>(x.forward(mu));
            (0..3).fold(energy, |energy, c| energy + (there[c] - here[c]).norm2())
        });
        sums.add(0, energy);
    })?;
    Ok(totals.sum(0) / lattice.geometry().volume() as f64)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let world = World::start()?;
    let ranks = world.ranks();
    let options = DeviceOptions::among(&ranks);
    let device = Device::gpu(&options).or_else(|_| Device::cpu(&options))?;
    let lattice = Lattice::new(SIZE, &ranks, &device)?;
    let phi = plane_wave(&lattice)?;

    // On unit links a plane wave has K = Σ 4 sin²(p_μ / 2), up to rounding in its phases.
    let free = (0..4).map(|mu| (2.0 * (PI * MOMENTUM[mu] / SIZE[mu] as f64).sin()).powi(2)).sum();
    // On random links K is 8, less twice the sum of 4V terms of mean 0 and variance 1/6 over V.
    let deviation = 2.0 * (4.0 / 6.0 / lattice.geometry().volume() as f64).sqrt();
    let cases: [(_, _, f64, _); 2] = [
        ("unit", Gauge::cold(&lattice)?, free, 1e-13),
        ("random", Gauge::hot(&lattice, Key::new(1, "example", ""))?, 8.0, 4.0 * deviation),
    ];

    if ranks.rank() == 0 {
        println!("{} rank(s) on {}", ranks.size(), device.name());
    }
    for (name, gauge, expected, tolerance) in cases {
        let energy = kinetic_energy(&gauge, &phi)?;
        if ranks.rank() == 0 {
            println!("{name} links: K = {energy:.15}, expected {expected:.15} ± {tolerance:.1e}");
        }
        assert!((energy - expected).abs() <= tolerance, "K is wrong on {name} links");
    }
    Ok(())
}
