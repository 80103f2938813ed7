//! Plane waves, and a spinor's four spins as colour vectors.

use crate::dirac::{SiteSpinor, Spinor};
use crate::gauge::su3::ColourVector;
use crate::lattice::{Field, Lattice, Parity, Site, Sites};
use crate::runtime::Result;
use crate::runtime::trace::{Complex, Real, Value, number};

/// exp(ip·(x − x₀)).
#[derive(Clone, Copy, Debug, Default)]
pub struct Wave {
    /// p, in units of 2π/L.
    pub momentum: [f64; 4],
    pub origin: [usize; 4],
}

impl Wave {
    pub fn in_space([x, y, z]: [i32; 3], origin: [usize; 4]) -> Self {
        Self { momentum: [x, y, z, 0].map(f64::from), origin }
    }

    pub fn reversed(self) -> Self {
        Self { momentum: self.momentum.map(|n| -n), ..self }
    }

    /// Its value in a kernel. Whole turns are dropped along each axis, so a large momentum costs no accuracy.
    pub fn at(self, x: Site, lattice: &Lattice) -> Complex {
        let turns = |mu: usize| {
            let extent = Real::parameter(lattice.geometry().size()[mu] as f64);
            let distance = (x.coordinates()[mu] - number(self.origin[mu])).to_real();
            let product = distance * Real::parameter(self.momentum[mu]);
            (product / extent).round().mul_add(-extent, product) / extent
        };
        let (sin, cos) = ((turns(0) + turns(1) + turns(2) + turns(3)) * 2.0).sin_cos_pi();
        Complex::new(cos, sin)
    }

    /// Each spin of a spinor, times the wave.
    pub fn times_spins(self, psi: &Spinor) -> Result<[Field; 4]> {
        let lattice = psi.lattice();
        let mut spins = [(); 4].map(|()| colour_field(lattice, 0));
        for parity in Parity::BOTH {
            let mut kernel = lattice.kernel("split_spins");
            let (from, to) = (kernel.read(psi.on(parity)), kernel.update_each(&mut spins));
            kernel.run_on(parity, |x| {
                let phase = self.at(x, lattice);
                for (spin, colours) in from.load::<SiteSpinor>(x).into_iter().enumerate() {
                    to.at(spin as u32).store(x, colours.map(|z| z * phase));
                }
            })?;
        }
        Ok(spins)
    }

    /// A field of colour vectors, times the wave.
    pub fn times(self, vector: &Field) -> Result<Field> {
        let lattice = vector.lattice();
        let mut product = colour_field(lattice, 0);
        let mut kernel = lattice.kernel("times_wave");
        let (from, to) = (kernel.read(vector), kernel.overwrite(&mut product));
        kernel.run(|x| {
            let phase = self.at(x, lattice);
            to.store(x, from.load::<ColourVector>(x).map(|z| z * phase));
        })?;
        Ok(product)
    }
}

/// A zero field of colour vectors.
pub fn colour_field(lattice: &Lattice, halo: usize) -> Field {
    Field::new(lattice, Sites::All { halo }, ColourVector::REALS)
}
