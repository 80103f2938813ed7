//! The gauge field.

use super::su3::Matrix;
use crate::lattice::{Field, FieldRefs, Lattice, Site, SiteKernel, Sites};
use crate::runtime::Result;
use crate::runtime::trace::{Int, Value};

/// Links U_μ(x) in double precision, periodic in every direction, with a halo that is kept fresh.
///
/// Whatever is derived from links holds an `Arc<Gauge>`, and changing them needs `&mut Gauge`, so
/// nothing derived can go stale.
pub struct Gauge {
    pub(super) links: [Field; 4],
}

impl Gauge {
    /// Zero matrices, to be overwritten.
    pub(super) fn zero(lattice: &Lattice) -> Self {
        Self {
            links: std::array::from_fn(|_| {
                Field::new(lattice, Sites::All { halo: 1 }, Matrix::REALS)
            }),
        }
    }

    /// The links of `numbers`: this rank's sites in natural order, with 72 numbers each. Collective.
    pub fn import(lattice: &Lattice, numbers: &[f64]) -> Result<Self> {
        let mut gauge = Self::zero(lattice);
        for (mu, links) in gauge.links.iter_mut().enumerate() {
            links
                .import(|site, link| link.copy_from_slice(&numbers[72 * site + 18 * mu..][..18]))?;
        }
        gauge.exchange()?;
        Ok(gauge)
    }

    /// The inverse of [`Gauge::import`].
    pub fn export(&self) -> Result<Vec<f64>> {
        let mut numbers = vec![0.0; 72 * self.lattice().geometry().local_volume()];
        for (mu, links) in self.links.iter().enumerate() {
            links.export(&mut numbers, 18 * mu)?;
        }
        Ok(numbers)
    }

    pub fn lattice(&self) -> &Lattice {
        self.links[0].lattice()
    }

    /// The links as an input of `kernel`.
    pub fn read<'a>(&'a self, kernel: &mut SiteKernel<'a>) -> Links {
        Links(kernel.read_each(&self.links))
    }

    /// Refreshes the halo after the links have changed. Collective.
    pub(super) fn exchange(&mut self) -> Result<()> {
        self.links.iter_mut().try_for_each(Field::exchange)
    }
}

/// A gauge field in a kernel.
#[derive(Clone, Copy)]
pub struct Links(pub(super) FieldRefs);

impl Links {
    /// U_μ(x).
    pub fn at(self, x: Site, mu: impl Into<Int>) -> Matrix {
        self.0.at(mu).load(x)
    }
}
