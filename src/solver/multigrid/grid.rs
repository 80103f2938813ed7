//! A coarse lattice: this rank's sites, their neighbours, and their halo.
//!
//! Even sites come first. A rank's extents may be odd, since parity is that of global coordinates.
//! If a global extent is odd, the lattice has no two colours. Each parity then is a copy of all
//! sites, whose neighbours are in the other copy, and even-odd preconditioning works as ever.
//! `sharing` says which box a rank holds.

use std::array::from_fn;
use std::ops::Range;

use super::panel::{Holder, Panel, Places, Window};
use super::route::Route;
use super::sharing::Sharing;
use crate::lattice::{Lattice, Parity, Shift, coordinates, natural};
use crate::runtime::{Access, Buffer, Result};

/// The terms of the coarse hopping term: eight hops, from each of two chiralities.
pub const TERMS: usize = 16;

/// The sites of the halo that each of the eight hops reads.
type Faces = [Range<usize>; 8];

/// The order of the sites in one rank's box.
pub struct BoxSites {
    /// The extents of the global lattice and of the box, and where the box starts.
    pub size: [usize; 4],
    pub local: [usize; 4],
    origin: [usize; 4],
    /// The position of each site in the box, and for each point in natural order its site.
    pub positions: Vec<[usize; 4]>,
    numbers: Vec<usize>,
    evens: usize,
}

impl BoxSites {
    /// The box of this rank.
    pub fn new(sharing: &Sharing, rank: usize) -> Self {
        Self::of_box(sharing.size, sharing.local(), sharing.origin(rank))
    }

    /// The sites of the level above that make up these, which are blocks of these extents.
    pub fn refined(&self, block: [usize; 4]) -> Self {
        let [size, local, origin] =
            [self.size, self.local, self.origin].map(|x| from_fn(|mu| x[mu] * block[mu]));
        Self::of_box(size, local, origin)
    }

    fn of_box(size: [usize; 4], local: [usize; 4], origin: [usize; 4]) -> Self {
        let points = (0..local.iter().product()).map(|point| coordinates(point, local));
        let is_even = |x: &[usize; 4]| x.iter().chain(&origin).sum::<usize>().is_multiple_of(2);
        let (even, odd): (Vec<_>, Vec<_>) = points.partition(is_even);
        let evens = even.len();
        let positions = [even, odd].concat();
        let mut numbers = vec![0; positions.len()];
        positions.iter().enumerate().for_each(|(site, &x)| numbers[natural(x, local)] = site);
        Self { size, local, origin, positions, numbers, evens }
    }

    /// How many sites there are for each of a parity: 2, or 1 if each parity has them all.
    pub fn colours(&self) -> usize {
        if self.size.iter().all(|extent| extent.is_multiple_of(2)) { 2 } else { 1 }
    }

    pub fn count(&self) -> usize {
        self.positions.len()
    }

    pub fn of(&self, parity: Parity) -> Range<usize> {
        match (self.colours(), parity) {
            (1, _) => 0..self.count(),
            (_, Parity::Even) => 0..self.evens,
            (_, Parity::Odd) => self.evens..self.count(),
        }
    }

    pub fn at(&self, position: [usize; 4]) -> usize {
        self.numbers[natural(position, self.local)]
    }

    /// The number of a global point of the box among the sites of a parity, if it is one of them.
    pub fn number_on(&self, parity: Parity, global: [usize; 4]) -> Option<usize> {
        let site = self.at(from_fn(|mu| global[mu] - self.origin[mu]));
        let sites = self.of(parity);
        sites.contains(&site).then(|| site - sites.start)
    }

    /// A site's number among those of its parity on a face across `mu`. Of two points that make a
    /// pair in natural order, one is even, whatever the extents.
    fn on_face(&self, mut position: [usize; 4], mu: usize) -> usize {
        let mut extents = self.local;
        (position[mu], extents[mu]) = (0, 1);
        natural(position, extents) / self.colours()
    }

    /// The halo's room for each hop, along the axes that have one.
    fn faces(&self, has_halo: impl Fn(usize) -> bool) -> Faces {
        let mut end = 0;
        from_fn(|hop| {
            let start = end;
            if has_halo(hop / 2) {
                end += (self.count() / self.local[hop / 2]).div_ceil(self.colours());
            }
            start..end
        })
    }

    /// The site of the halo that a hop from `x` reads, if it leaves the box.
    fn in_halo(&self, x: [usize; 4], hop: usize, faces: &Faces) -> Option<usize> {
        let mu = hop / 2;
        let edge = if hop.is_multiple_of(2) { self.local[mu] - 1 } else { 0 };
        let leaves = !faces[hop].is_empty() && x[mu] == edge;
        leaves.then(|| faces[hop].start + self.on_face(x, mu))
    }

    /// One parity's part of [`Grid::sources`].
    fn sources(&self, parity: Parity, faces: &Faces) -> Vec<u32> {
        let others = self.of(parity.other());
        let neighbour = |mut x: [usize; 4], hop: usize| {
            if let Some(site) = self.in_halo(x, hop, faces) {
                return others.len() + site;
            }
            let mu = hop / 2;
            let step = if hop.is_multiple_of(2) { 1 } else { self.local[mu] - 1 };
            x[mu] = (x[mu] + step) % self.local[mu];
            self.at(x) - others.start
        };
        let mut sources = Vec::new();
        for &x in &self.positions[self.of(parity)] {
            let terms: [u32; TERMS] =
                from_fn(|term| (2 * neighbour(x, term / 2) + term % 2) as u32);
            // Both chiralities of the site read the same items.
            sources.extend([terms; 2].as_flattened());
        }
        sources
    }

    /// For each site of the neighbours' halos, the place of the one of this parity that fills it.
    fn sent(&self, parity: Parity, faces: &Faces) -> Vec<[u32; 4]> {
        let mut sent = vec![[0; 4]; faces[7].end];
        for (site, &x) in self.positions[self.of(parity)].iter().enumerate() {
            // A site is read by the hop opposite to the one by which it leaves the box.
            for hop in (0..8).filter(|hop| self.in_halo(x, hop ^ 1, faces).is_some()) {
                sent[faces[hop].start + self.on_face(x, hop / 2)][0] = site as u32;
            }
        }
        sent
    }

    /// [`Grid::labels`].
    fn labels(&self) -> Vec<u32> {
        let global = |x: &[usize; 4]| natural(from_fn(|mu| self.origin[mu] + x[mu]), self.size);
        let items = |x| [0, 1].map(|half| (global(x) as u32).wrapping_mul(2) + half);
        self.positions.iter().flat_map(items).collect()
    }
}

pub struct Grid {
    pub holder: Holder,
    pub sharing: Sharing,
    /// The sites of the finest lattice in one of these.
    pub block: [usize; 4],
    pub sites: BoxSites,
    /// The number of each item on the global lattice.
    pub labels: Buffer,
    /// For each parity, the item that each term of each of its items reads: one of the other
    /// parity, or after those, of its halo.
    pub sources: [Buffer; 2],
    faces: Faces,
    /// For each parity, the sites that the neighbouring ranks have in their halos.
    sent: [Places; 2],
    /// How those travel if the level is gathered.
    route: Option<Route>,
}

impl Grid {
    pub fn new(lattice: &Lattice, block: [usize; 4]) -> Result<Self> {
        let device = lattice.device();
        let rank = lattice.comm().rank();
        let sharing = Sharing::new(lattice.geometry(), block);
        let sites = BoxSites::new(&sharing, rank);
        let faces = sites.faces(|mu| match sharing.is_gathered() {
            true => sharing.boxes[mu] > 1,
            false => lattice.geometry().has_halo(mu),
        });
        let sources = |parity| Buffer::with(device, &sites.sources(parity, &faces));
        let sent = |parity| Places::new(lattice, &sites.sent(parity, &faces));
        Ok(Self {
            holder: Holder { lattice: lattice.clone(), is_replica: sharing.is_replica(rank) },
            labels: Buffer::with(device, &sites.labels())?,
            sources: [sources(Parity::Even)?, sources(Parity::Odd)?],
            sent: [sent(Parity::Even)?, sent(Parity::Odd)?],
            route: sharing.is_gathered().then(|| Route::of_halo(&sharing, rank, &faces)),
            sharing,
            block,
            sites,
            faces,
        })
    }

    /// Where a parity lies in a panel on all sites.
    pub fn window(&self, parity: Parity) -> Window<'_> {
        Window { first_site: self.sites.of(parity).start, ..Window::WHOLE }
    }

    /// One parity of a panel on all sites.
    pub fn part(&self, parity: Parity, whole: &Panel) -> Result<Panel> {
        let mut part =
            Panel::zero(&self.holder, 2 * self.sites.of(parity).len(), whole.columns, whole.rows);
        part.take_from(whole, self.window(parity)).map(|()| part)
    }

    /// The same, followed by its halo. Collective.
    pub fn with_halo(&self, parity: Parity, whole: &Panel) -> Result<Panel> {
        let part = self.part(parity, whole)?;
        let Some(halo) = self.halo(parity, &part)? else { return Ok(part) };
        let mut both = Panel::zero(&self.holder, part.items + halo.items, part.columns, part.rows);
        both.put(Access::Write, Window::WHOLE, &part)?;
        both.put(Access::Write, Window { first_site: part.items / 2, ..Window::WHOLE }, &halo)
            .map(|()| both)
    }

    /// The neighbouring ranks' sites of `psi`, which has this parity, if there are any. Collective.
    pub fn halo(&self, parity: Parity, psi: &Panel) -> Result<Option<Panel>> {
        let items = 2 * self.faces[7].end;
        if items == 0 {
            return Ok(None);
        }
        let mut sent = Panel::zero(&self.holder, items, psi.columns, psi.rows);
        let mut halo = sent.with_columns(psi.columns);
        if psi.items > 0 {
            sent.take_from(psi, Window::at(&self.sent[parity as usize]))?;
        }
        if let Some(route) = &self.route {
            return route.carry(&sent, &mut halo).map(|()| Some(halo));
        }
        let stream = self.holder.stream();
        let from = sent.buffer.device(stream)?;
        let to = halo.buffer.device_overwrite(stream)?;
        let site = 2 * sent.buffer.bytes() / items;
        let faces = self.faces.iter().enumerate().filter(|(_, face)| !face.is_empty());
        let shifts = faces.map(|(hop, face)| Shift {
            axis: hop / 2,
            from_forward: hop % 2 == 0,
            send: from.address() + site * face.start,
            receive: to.address() + site * face.start,
            bytes: site * face.len(),
        });
        // SAFETY: each face has its own range of the two open buffers.
        unsafe { self.holder.shift(&shifts.collect::<Vec<_>>(), &mut || Ok(()))? };
        drop(to);
        Ok(Some(halo))
    }
}
