//! Links, quark fields and propagators as dense arrays of complex numbers, on the host or the device.

use crate::comm::agree;
use crate::dirac::Spinor;
use crate::error::{JobError, Result};
use crate::gauge::Gauge;
use crate::io::NOT_SU3;
use crate::lattice::{Field, Lattice, Packing};
use crate::measure::COLUMNS;
use crate::quarks::{Propagator, packing};
use crate::runtime::{DeviceArray, DeviceSlice, Totals};
use crate::staggered::COLOUR_REALS;

/// The reals of an array: this rank's sites with x fastest and t slowest, and on each a field's complex
/// numbers as pairs.
#[derive(Clone, Copy)]
pub enum Reals<'a> {
    /// In host memory.
    Host(&'a [f64]),
    /// On the lattice's device.
    Device(DeviceSlice<'a>),
}

/// A field whose sites can be copied into an array.
///
/// | Field | A site of the array |
/// |---|---|
/// | [`Gauge`] | direction, row, column |
/// | [`Spinor`] | spin, colour |
/// | [`Propagator`] | sink spin, source spin, sink colour, source colour |
///
/// Those of staggered quarks have no spins.
#[derive(Clone, Copy)]
pub enum Sitewise<'a> {
    /// Links.
    Gauge(&'a Gauge),
    /// One column.
    Spinor(&'a Spinor),
    /// Twelve.
    Propagator(&'a Propagator),
}

const LINKS: Packing = Packing { room: 36, place: |mu, k| 9 * mu + k };

/// The two parities of a field with this many complex numbers on a site.
fn of_column(room: usize) -> Packing {
    Packing { room, place: |_, k| k }
}

impl Reals<'_> {
    fn len(self) -> usize {
        match self {
            Self::Host(array) => array.len(),
            Self::Device(array) => array.length,
        }
    }

    /// The complex numbers on a site of each column: 3 if it holds `columns` of those, and else 12.
    fn rows(self, lattice: &Lattice, columns: usize) -> usize {
        let is_staggered = self.len() == columns * COLOUR_REALS * lattice.geometry().local_volume();
        if is_staggered { COLOUR_REALS / 2 } else { COLUMNS }
    }
}

impl<'a> Sitewise<'a> {
    /// The extents of a site in the array.
    pub fn site_shape(self) -> &'static [usize] {
        match self {
            Self::Gauge(_) => &[4, 3, 3],
            Self::Spinor(psi) if psi.0[0].components() == COLOUR_REALS => &[3],
            Self::Spinor(_) => &[4, 3],
            Self::Propagator(propagator) if propagator.is_staggered() => &[3, 3],
            Self::Propagator(_) => &[4, 4, 3, 3],
        }
    }

    /// The lattice that the field lives on.
    pub fn lattice(self) -> &'a Lattice {
        self.fields().1[0].lattice()
    }

    /// Fills an array on the host.
    pub fn to_host(self, array: &mut [f64]) -> Result<()> {
        let (packing, fields) = self.fields();
        require_length(array.len(), packing, self.lattice()).map_err(JobError::Input)?;
        Ok(packing.pack_on_host(&fields, array)?)
    }

    /// An array on the device, made without a visit to the host.
    pub fn to_device(self) -> Result<DeviceArray> {
        let (packing, fields) = self.fields();
        require_reach(packing, self.lattice())?;
        Ok(DeviceArray::of(&packing.pack(&fields)?, self.lattice().device())?)
    }

    fn fields(self) -> (Packing, Vec<&'a Field>) {
        match self {
            Self::Gauge(links) => (LINKS, links.fields().iter().collect()),
            Self::Spinor(psi) => {
                (of_column(self.site_shape().iter().product()), psi.0.iter().collect())
            }
            Self::Propagator(propagator) => {
                (packing(propagator.columns().len()), propagator.fields())
            }
        }
    }
}

fn require_length(length: usize, packing: Packing, lattice: &Lattice) -> Result<(), String> {
    let needed = packing.reals(lattice);
    if length == needed {
        Ok(())
    } else {
        Err(format!("the array has {length} reals, but the field {needed}"))
    }
}

/// A kernel counts the complex numbers of an array in 32 bits.
fn require_reach(packing: Packing, lattice: &Lattice) -> Result<()> {
    u32::try_from(packing.reals(lattice) / 2).map(drop).map_err(|_| {
        JobError::Input("an array on the device has under 2^32 complex numbers; take more ranks, or single columns".into())
    })
}

/// Sets the fields, and refuses numbers that are not finite. Collective.
fn unpack(packing: Packing, mut fields: Vec<&mut Field>, reals: Reals) -> Result<()> {
    let lattice = fields[0].lattice().clone();
    agree(lattice.comm(), require_length(reals.len(), packing, &lattice))
        .map_err(JobError::Input)?;
    let targets = fields.iter_mut().map(|field| &mut **field).collect();
    match reals {
        Reals::Host(array) => packing.unpack_on_host(targets, &|index| array[index])?,
        Reals::Device(array) => {
            require_reach(packing, &lattice)?;
            packing.unpack(targets, &array.to_buffer(lattice.device())?)?;
        }
    }
    for field in fields {
        if !field.norm2()?.is_finite() {
            return Err(JobError::Input(
                "the array holds NaN or infinity, or numbers whose squares overflow".into(),
            ));
        }
    }
    Ok(())
}

impl Gauge {
    /// The links of an array, taken as those of a file are: open in time if the last slice's time links
    /// are zero, refused if they are not in SU(3), and projected if they miss it by more than rounding.
    /// Collective.
    pub fn from_array(lattice: &Lattice, reals: Reals) -> Result<Self> {
        let mut links =
            Self::filled(lattice, |fields| unpack(LINKS, fields.iter_mut().collect(), reals))?;
        let mut miss = links.unitarity_error()?;
        if miss > NOT_SU3 {
            let square = links.fields()[3].norm2()?;
            links = links.opened()?;
            if links.fields()[3].norm2()? == square {
                miss = links.unitarity_error()?;
            }
        }
        if miss.is_nan() || miss > NOT_SU3 {
            return Err(JobError::Input(format!(
                "the links are not SU(3) matrices: they miss by {miss:.1e}, and {NOT_SU3:e} is the limit; \
                 the axes of a site are direction, row and column, and phases belong to a quark"
            )));
        }
        if miss > Self::ROUNDING {
            links.reunitarise()?;
        }
        Ok(links)
    }
}

impl Spinor {
    /// The quark field of an array, whose length says whether it has spin. Collective.
    pub fn from_array(lattice: &Lattice, reals: Reals) -> Result<Self> {
        let rows = reals.rows(lattice, 1);
        let mut psi = Self::new(lattice, 2 * rows);
        unpack(of_column(rows), psi.0.iter_mut().collect(), reals).map(|()| psi)
    }
}

impl Propagator {
    /// The propagator of an array, with the source and the boundary of [`Propagator::from_columns`].
    /// Collective.
    pub fn from_array(
        lattice: &Lattice,
        reals: Reals,
        position: [usize; 4],
        time_boundary: i8,
    ) -> Result<Self> {
        let rows = reals.rows(lattice, COLOUR_REALS / 2);
        let mut columns: Vec<_> = (0..rows).map(|_| Spinor::new(lattice, 2 * rows)).collect();
        unpack(
            packing(rows),
            columns.iter_mut().flat_map(|column| &mut column.0).collect(),
            reals,
        )?;
        Self::from_columns(columns, position, time_boundary)
    }
}

impl Lattice {
    /// The sums over space and ranks of an array with the same number of reals on each site, as
    /// `[t][real]` for every time slice. They are exact, and so the same on any ranks. Collective.
    pub fn slice_sums(&self, array: &[f64]) -> Result<Vec<f64>> {
        /// An exact sum takes 600 bytes.
        const MOST_SUMS: usize = 1 << 20;
        let geometry = self.geometry();
        let each = array.len() / geometry.local_volume();
        let slices = geometry.size()[3];
        let mut extremes = [each as i64, -(each as i64)];
        self.comm().max(&mut extremes);
        let is_even = each > 0
            && each * geometry.local_volume() == array.len()
            && extremes[0] == -extremes[1];
        let fault = match is_even {
            false => {
                Err("the array must have the same number of reals on each site of all ranks".into())
            }
            true if each * slices > MOST_SUMS => Err(format!(
                "{each} reals on {slices} slices are past the limit of {MOST_SUMS} sums"
            )),
            true => Ok(()),
        };
        agree(self.comm(), fault).map_err(JobError::Input)?;
        let mut totals = Totals::new(each * slices, false);
        let own = totals.sums.chunks_mut(each).skip(geometry.origin()[3]);
        for (sums, slice) in own.zip(array.chunks(array.len() / geometry.local()[3])) {
            for site in slice.chunks(each) {
                sums.iter_mut().zip(site).for_each(|(sum, &real)| sum.add(real));
            }
        }
        let totals = totals.over_ranks(self.comm());
        Ok((0..each * slices).map(|slot| totals.sum(slot)).collect())
    }
}
