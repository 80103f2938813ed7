//! Sending the faces of a box while a kernel computes its interior.

use std::sync::Arc;

use crate::lattice::{Lattice, Parity, Shift};
use crate::runtime::driver::Address;
use crate::runtime::{Buffer, DeviceView, Result, Stream};

/// Which sites a kernel computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// Those that need no halo.
    Interior,
    Boundary,
    /// Both at once.
    Whole,
}

/// The sites that one column takes in one slice of a halo along `mu`: whole blocks of either back end.
pub fn face_room(lattice: &Lattice, mu: usize) -> usize {
    let sites = lattice.half_volume() / lattice.geometry().local()[mu];
    sites.next_multiple_of(if lattice.device().is_gpu() { 128 } else { 16 })
}

/// For a GPU, the indices of the sites of each parity that need a halo.
pub struct Boundary([Buffer; 2]);

impl Boundary {
    /// For hops of up to `depth` steps.
    pub fn of(lattice: &Lattice, depth: usize) -> Result<Arc<Self>> {
        lattice.derived(depth, || Self::new(lattice, depth as isize))
    }

    fn new(lattice: &Lattice, depth: isize) -> Result<Self> {
        let (geometry, map) = (lattice.geometry(), lattice.map());
        let axes = Vec::from_iter((0..4).rev().filter(|&mu| geometry.has_halo(mu)));
        let inner = geometry.local().map(|extent| depth..extent as isize - depth);
        let [even, odd] = Parity::BOTH.map(|parity| {
            let last_face = |index: u32| {
                let x = map.position(parity as usize * map.parity_stride() + index as usize)?;
                axes.iter().find(|&&mu| !inner[mu].contains(&x[mu])).map(|&mu| (mu == 0, index))
            };
            let count = if axes.is_empty() { 0 } else { lattice.half_volume() as u32 };
            // Whole rows first, so that the scattered sites of the faces in x spoil no other warp's loads.
            let mut sites = Vec::from_iter((0..count).filter_map(last_face));
            sites.sort_unstable();
            Buffer::with(lattice.device(), &Vec::from_iter(sites.iter().map(|&(_, index)| index)))
        });
        Ok(Self([even?, odd?]))
    }

    pub fn on(&self, parity: Parity) -> &Buffer {
        &self.0[parity as usize]
    }
}

/// Where the messages of each side lie.
#[derive(Clone, Copy, Default)]
pub struct Faces {
    /// Those that the neighbouring rank's hops to that side read.
    pub sent: [Address; 8],
    /// Those that this rank's read.
    pub halo: [Address; 8],
}

/// The messages of one application. Each holds `depth` slices, the nearest first.
pub struct Messages<'a> {
    lattice: &'a Lattice,
    depth: usize,
    pub faces: Faces,
    shifts: Vec<Shift>,
    _open: DeviceView<'a>,
}

impl<'a> Messages<'a> {
    /// The memory for messages with these `bytes` along each axis.
    pub fn room(lattice: &Lattice, bytes: [usize; 4]) -> Buffer {
        Buffer::new(lattice.device(), 4 * bytes.iter().sum::<usize>())
    }

    pub fn new(
        lattice: &'a Lattice,
        room: &'a mut Buffer,
        bytes: [usize; 4],
        depth: usize,
    ) -> Result<Self> {
        let half = room.bytes() / 2;
        let open = room.device_overwrite(lattice.stream())?;
        let mut faces = Faces::default();
        let mut shifts = Vec::new();
        let mut next = open.address();
        for d in (0..8).filter(|d| bytes[d / 2] > 0) {
            let axis = d / 2;
            let bytes = bytes[axis];
            let (send, receive) = (next, next + half);
            faces.halo[d] = receive;
            if lattice.packs_in_place(axis) {
                faces.sent[d] = receive;
            } else {
                faces.sent[d] = send;
                shifts.push(Shift { axis, from_forward: d % 2 == 0, send, receive, bytes });
            }
            next += bytes;
        }
        Ok(Self { lattice, depth, faces, shifts, _open: open })
    }

    /// Packs the faces, sends them, and computes every site. `boundary` is a GPU's list of the sites that
    /// wait for them. Collective.
    ///
    /// # Safety
    /// `pack` writes only what is sent, and each region only its own sites. The interior reads no halo.
    /// The fields of both are open on the lattice's stream.
    pub unsafe fn overlap(
        &self,
        boundary: Option<&Buffer>,
        pack: &dyn Fn(&Stream) -> Result<()>,
        compute: &dyn Fn(Region, &Stream) -> Result<()>,
    ) -> Result<()> {
        let lattice = self.lattice;
        let stream = lattice.stream();
        let relayed = self.relayed();
        if !relayed.is_empty() || !self.is_worth_splitting() {
            pack(stream)?;
            for shifts in [&self.shifts, &relayed].into_iter().filter(|shifts| !shifts.is_empty()) {
                // SAFETY: each face has its own range of the open buffer.
                unsafe { lattice.shift(shifts, &mut || Ok(()))? };
            }
            return compute(Region::Whole, stream);
        }
        // Opening may upload it, which the halo's stream must find done.
        let _open = boundary.map(|list| list.device(stream)).transpose()?;
        let interior = &mut || compute(Region::Interior, stream);
        let boundary = |stream: &Stream| compute(Region::Boundary, stream);
        // SAFETY: each face has its own range of the open buffer, and the caller vouches for the rest.
        unsafe { lattice.shift_between(pack, &self.shifts, interior, &boundary) }
    }

    /// A hop of three steps passes over a neighbour's box of two slices. That rank then hands on the
    /// first slice of its own halo.
    fn relayed(&self) -> Vec<Shift> {
        let local = self.lattice.geometry().local();
        let relay = |shift: &Shift| {
            let bytes = shift.bytes / self.depth;
            Shift { send: shift.receive, receive: shift.receive + 2 * bytes, bytes, ..*shift }
        };
        self.shifts.iter().filter(|shift| local[shift.axis] < self.depth).map(relay).collect()
    }

    /// The boundary's scattered sites cost a GPU twice as much as others, so computing the interior apart
    /// loses more than it hides unless they are few.
    fn is_worth_splitting(&self) -> bool {
        let geometry = self.lattice.geometry();
        let margin = |mu: usize| 2 * self.depth * usize::from(geometry.has_halo(mu));
        let interior: usize =
            (0..4).map(|mu| geometry.local()[mu].saturating_sub(margin(mu))).product();
        !self.lattice.device().is_gpu() || 3 * interior >= 2 * geometry.local_volume()
    }
}
