//! Fields as one dense array of complex numbers, whose sites are this rank's in natural order.

use rayon::prelude::*;

use super::host::HostField;
use super::{Field, Lattice, Site, SiteKernel};
use crate::runtime::trace::{Complex, Int, Value, number};
use crate::runtime::{Buffer, Result};

/// How the complex numbers of some fields share a site of the array.
#[derive(Clone, Copy)]
pub struct Packing {
    /// The complex numbers of a site.
    pub room: usize,
    /// The place among them, given a field's number and that of one of its complex numbers.
    pub place: fn(usize, usize) -> usize,
}

/// Fields that are open on the host, to be read site by site.
pub struct HostSites<'a> {
    fields: Vec<HostField<'a>>,
    packing: Packing,
}

impl HostSites<'_> {
    /// Copies the site with this number into its reals of the array.
    pub fn copy(&self, site: usize, reals: &mut [f64]) {
        for (n, field) in self.fields.iter().enumerate() {
            for (k, real) in field.site(site).into_iter().flatten().enumerate() {
                reals[2 * (self.packing.place)(n, k / 2) + k % 2] = real;
            }
        }
    }
}

impl Packing {
    /// The two parities of a field with four spins and three colours.
    pub const SPINOR: Self = Self { room: 12, place: |_, k| k };

    /// The reals of a whole array.
    pub fn reals(self, lattice: &Lattice) -> usize {
        2 * self.room * lattice.geometry().local_volume()
    }

    pub fn on_host<'a>(self, fields: &[&'a Field]) -> Result<HostSites<'a>> {
        let fields = fields.iter().map(|field| field.on_host()).collect::<Result<_>>()?;
        Ok(HostSites { fields, packing: self })
    }

    /// Fills an array on the host.
    pub fn pack_on_host(self, fields: &[&Field], array: &mut [f64]) -> Result<()> {
        let lattice = fields[0].lattice();
        let sites = self.on_host(fields)?;
        let array = array.par_chunks_mut(2 * self.room).enumerate();
        lattice.device().install(|| array.for_each(|(site, reals)| sites.copy(site, reals)));
        Ok(())
    }

    /// Sets the fields from an array on the host, given its real at each index.
    pub fn unpack_on_host(
        self,
        fields: Vec<&mut Field>,
        array: &(dyn Fn(usize) -> f64 + Sync),
    ) -> Result<()> {
        fields.into_iter().enumerate().try_for_each(|(n, field)| {
            field.import(|site, reals| {
                for (k, real) in reals.iter_mut().enumerate() {
                    *real = array(2 * (site * self.room + (self.place)(n, k / 2)) + k % 2);
                }
            })
        })
    }

    /// The array, made by kernels. It has fewer than 2³² complex numbers.
    pub fn pack(self, fields: &[&Field]) -> Result<Buffer> {
        let lattice = fields[0].lattice();
        let mut array = Buffer::new(lattice.device(), 8 * self.reals(lattice));
        for (n, field) in fields.iter().enumerate() {
            let mut kernel = lattice.kernel("pack_array");
            let (from, to) = (kernel.read(field), kernel.update_complex(&mut array));
            self.run(kernel, n, field, |x, places| {
                let reals = from.load_reals(x, 0..field.components());
                places.iter().zip(reals.chunks(2)).for_each(|(&at, z)| to.store(at, 0, z));
            })?;
        }
        Ok(array)
    }

    /// The inverse of [`Packing::pack`].
    pub fn unpack(self, fields: Vec<&mut Field>, array: &Buffer) -> Result<()> {
        for (n, field) in fields.into_iter().enumerate() {
            let model = field.zeros_like();
            let mut kernel = model.lattice().kernel("unpack_array");
            let from = kernel.read_table(array, 2);
            let to = kernel.overwrite(field);
            self.run(kernel, n, &model, |x, places| {
                let reals = places.iter().flat_map(|&at| from.load::<Complex>(at, 0).reals());
                to.store_from(x, 0, &reals.collect::<Vec<_>>());
            })?;
        }
        Ok(())
    }

    /// Runs `body` on the sites of field number `n`, with the array's index of each complex number.
    fn run(
        self,
        kernel: SiteKernel,
        n: usize,
        field: &Field,
        body: impl FnOnce(Site, &[Int]),
    ) -> Result<()> {
        let geometry = field.lattice().geometry();
        let origin = geometry.origin();
        let local = geometry.local();
        let with_places = |x: Site| {
            let along = |mu: usize| x.coordinates()[mu] - number(origin[mu]);
            let site = (0..3).rev().fold(along(3), |site, mu| site * number(local[mu]) + along(mu));
            let first = site * number(self.room);
            let place = |k| first + number((self.place)(n, k));
            body(x, &(0..field.components() / 2).map(place).collect::<Vec<_>>());
        };
        kernel.run_on_sites(field.parity(), with_places).map(drop)
    }
}
