//! A field's numbers on the host, site by site in natural order.

use std::ops::Range;

use rayon::prelude::*;

use super::{Field, natural};
use crate::runtime::{HostView, Result, Storage};

impl Field {
    /// Sets each site from the host. `site` is given a site's number in the natural order of this
    /// rank's box, and fills in its components. Natural order has x fastest and t slowest.
    pub fn import(&mut self, site: impl Fn(usize, &mut [f64]) + Sync) -> Result<()> {
        self.import_dyn(&site)
    }

    fn import_dyn(&mut self, site: &(dyn Fn(usize, &mut [f64]) + Sync)) -> Result<()> {
        let lattice = self.lattice().clone();
        let layout = self.layout();
        let first = self.indices().start;
        let map = lattice.map();
        let local = lattice.geometry().local();
        let offsets = self.component_offsets();
        let fill = |numbers: &mut Vec<f64>, (block, bytes): (usize, &mut [u8])| {
            for lane in 0..layout.lanes {
                let index = first + block * layout.lanes + lane;
                let position = if index < map.count(0) { map.position(index) } else { None };
                match position {
                    Some(x) => site(natural(x.map(|x| x as usize), local), numbers),
                    None => numbers.fill(0.0),
                }
                let item = &mut bytes[layout.item_offset(lane)..];
                for (&offset, &number) in offsets.iter().zip(&*numbers) {
                    match layout.storage {
                        Storage::F64 => item[offset..][..8].copy_from_slice(&number.to_ne_bytes()),
                        _ => item[offset..][..4].copy_from_slice(&(number as f32).to_ne_bytes()),
                    }
                }
            }
        };
        let mut view = self.buffer_mut().host_overwrite()?;
        let blocks = view.par_chunks_mut(layout.block_bytes).enumerate();
        lattice.device().install(|| blocks.for_each_init(|| vec![0.0; layout.components], fill));
        Ok(())
    }

    /// Copies the field to the host. `numbers` has the same room for each site of this rank's box,
    /// in natural order; a site's components go there from `first` on. Sites that the field lacks
    /// are left alone.
    ///
    /// # Panics
    /// If the room is uneven or too small.
    pub fn export(&self, numbers: &mut [f64], first: usize) -> Result<()> {
        let field = self.on_host()?;
        let given = numbers.len();
        let sites = self.lattice().geometry().local_volume();
        let room = given / sites;
        let needed = first.saturating_add(self.components());
        assert!(
            given == room * sites && room >= needed,
            "{given} numbers do not give each of {sites} sites the same room for {needed}"
        );
        let copy = |(site, numbers): (usize, &mut [f64])| {
            let reals = field.site(site).into_iter().flatten();
            numbers[first..].iter_mut().zip(reals).for_each(|(number, real)| *number = real);
        };
        self.lattice().device().install(|| numbers.par_chunks_mut(room).enumerate().for_each(copy));
        Ok(())
    }

    pub(super) fn on_host(&self) -> Result<HostField<'_>> {
        let view = self.buffer().host()?;
        let offsets = self.component_offsets();
        Ok(HostField { field: self, indices: self.indices(), view, offsets })
    }

    fn component_offsets(&self) -> Vec<usize> {
        assert_ne!(
            self.layout().storage,
            Storage::I16,
            "16-bit fields are converted on the device"
        );
        assert_eq!(self.layers(), 1, "the host takes one layer at a time");
        (0..self.components()).map(|component| self.layout().component_offset(component)).collect()
    }
}

/// A field that is open for reading on the host.
pub(super) struct HostField<'a> {
    field: &'a Field,
    indices: Range<usize>,
    view: HostView<'a>,
    offsets: Vec<usize>,
}

impl HostField<'_> {
    /// The components of the site with this number in natural order, if the field has it.
    pub fn site(&self, site: usize) -> Option<impl Iterator<Item = f64>> {
        let index = self.field.lattice().map().index_of_natural(site);
        let layout = self.field.layout();
        let item = self.indices.contains(&index).then(|| index - self.indices.start)?;
        let item = &self.view[layout.item_offset(item)..];
        Some(self.offsets.iter().map(move |&offset| match layout.storage {
            Storage::F64 => *bytemuck::from_bytes(&item[offset..][..8]),
            _ => f64::from(*bytemuck::from_bytes::<f32>(&item[offset..][..4])),
        }))
    }
}
