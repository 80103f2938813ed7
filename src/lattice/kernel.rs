//! Site kernels: one function of a site, run on every site of the lattice or of one parity.

use std::ops::Range;

use super::field_ref::Kind;
use super::{Field, FieldRef, FieldRefs, Lattice, Parity, Site, Sites};
use crate::runtime::trace::{Array, Int, Kernel, Reductions, divide, number};
use crate::runtime::{Access, Buffer, Layout, Result, Storage, Totals};

/// The most sites of one parity that a GPU takes from a time slice before it moves on to the next.
/// A few such slabs of links fit the second-level cache together.
const SLAB: usize = 4096;

/// What a thread does, given its number and a way to make its own site from an index.
type Body<'a> = Box<dyn FnOnce(Int, &dyn Fn(Int) -> Site) + 'a>;

/// A site kernel in preparation: first name its fields, then run it.
///
/// Its body runs once on the host, to record what every site is to do. It panics if it uses the
/// fields or sites of another kernel, or launches one. Numbers too belong to one kernel.
pub struct SiteKernel<'a> {
    lattice: &'a Lattice,
    kernel: Kernel<'a>,
    /// Whether a field of both parities is overwritten, so that the kernel must run on both.
    overwrites_all: bool,
    /// The deepest halo among its fields.
    halo: usize,
}

impl<'a> SiteKernel<'a> {
    pub(super) fn new(lattice: &'a Lattice, name: &'static str) -> Self {
        Self {
            lattice,
            kernel: Kernel::new(lattice.stream(), name),
            overwrites_all: false,
            halo: 0,
        }
    }

    /// A field to read.
    pub fn read(&mut self, field: &'a Field) -> FieldRef {
        self.read_each([field]).only()
    }

    /// A field to read and write, both on the kernel's own site only.
    pub fn update(&mut self, field: &'a mut Field) -> FieldRef {
        self.update_each([field]).only()
    }

    /// A field of which the kernel writes every component of every site.
    pub fn overwrite(&mut self, field: &'a mut Field) -> FieldRef {
        self.overwrite_each([field]).only()
    }

    /// Fields of one kind to read, among which the kernel may choose as it runs.
    pub fn read_each(&mut self, fields: impl IntoIterator<Item = &'a Field>) -> FieldRefs {
        let fields: Vec<&Field> = fields.into_iter().collect();
        let kind = Kind::of(self.lattice, fields.iter().copied());
        self.halo = self.halo.max(kind.sites.halo());
        let buffers = fields.iter().map(|field| field.buffer());
        let numbers = self.kernel.read_each(buffers, kind.layout, kind.items);
        FieldRefs::new(&mut self.kernel, self.lattice, kind, numbers)
    }

    /// As [`SiteKernel::update`], for fields of one kind.
    pub fn update_each(&mut self, fields: impl IntoIterator<Item = &'a mut Field>) -> FieldRefs {
        self.write_each(fields.into_iter().collect(), Access::Write, false)
    }

    /// As [`SiteKernel::overwrite`], for fields of one kind.
    pub fn overwrite_each(&mut self, fields: impl IntoIterator<Item = &'a mut Field>) -> FieldRefs {
        self.write_each(fields.into_iter().collect(), Access::Overwrite, false)
    }

    /// As [`SiteKernel::overwrite_each`], for the first of two kernels that each write one parity.
    pub(crate) fn begin_each(
        &mut self,
        fields: impl IntoIterator<Item = &'a mut Field>,
    ) -> FieldRefs {
        let overwrites_all = self.overwrites_all;
        let fields = self.overwrite_each(fields);
        self.overwrites_all = overwrites_all;
        fields
    }

    /// As [`SiteKernel::update_each`], but other sites may be read too, provided that the kernel
    /// changes none of the numbers that it reads there.
    pub(crate) fn update_colour(
        &mut self,
        fields: impl IntoIterator<Item = &'a mut Field>,
    ) -> FieldRefs {
        self.write_each(fields.into_iter().collect(), Access::Write, true)
    }

    /// A plain table to read, whose items have this many `reals`.
    pub(crate) fn read_table(&mut self, table: &'a Buffer, reals: usize) -> Array {
        self.kernel.read(table, Layout::flat(Storage::F64, reals), table.bytes() / (8 * reals))
    }

    /// A plain table of doubles to read.
    pub(crate) fn read_reals(&mut self, table: &'a Buffer) -> Array {
        self.read_table(table, 1)
    }

    /// A plain table of complex numbers to write. No two sites may write one number.
    pub(super) fn update_complex(&mut self, table: &'a mut Buffer) -> Array {
        let items = table.bytes() / 16;
        self.kernel.write(table, Access::Write, Layout::flat(Storage::F64, 2), items)
    }

    /// The kernel's reduction slots, numbered from 0. There are up to 2²⁴, asked for in one call.
    pub fn reductions(&mut self, slots: usize) -> Reductions {
        self.kernel.reductions(slots)
    }

    /// Promises that the lattice, the kernel's name, its sites, the kinds of its fields and these numbers
    /// decide all that its body does. The body then runs only the first time.
    pub(crate) fn fixed(mut self, variant: impl IntoIterator<Item = u64>) -> Self {
        let geometry = self.lattice.geometry();
        self.kernel.fix(variant);
        self.kernel
            .vary([geometry.size(), geometry.local(), geometry.origin()].into_iter().flatten());
        self
    }

    /// Lets a kernel [on links](SiteKernel::run_on_links) have all the registers that a GPU's thread can.
    pub(crate) fn with_all_registers(mut self) -> Self {
        self.kernel.shape.resident = Some(1);
        self
    }

    /// Runs `body` on every site, and returns the totals of all ranks. Collective.
    pub fn run(self, body: impl FnOnce(Site)) -> Result<Totals> {
        let half = self.lattice.half_volume();
        let stride = self.lattice.map().parity_stride();
        let index = |thread: Int| {
            let odd = thread + number(stride - half);
            thread.less(number(half)).select(thread, odd)
        };
        self.launch(2 * half, Box::new(|thread, site| body(site(index(thread)))))
    }

    /// Runs `body` on the sites of one parity, and returns the totals of all ranks. Collective.
    pub fn run_on(mut self, parity: Parity, body: impl FnOnce(Site)) -> Result<Totals> {
        assert!(!self.overwrites_all, "a kernel on one parity cannot overwrite both");
        self.kernel.vary([parity as usize]);
        let half = self.lattice.half_volume();
        let stride = self.lattice.map().parity_stride();
        let index = |thread: Int| thread + number(parity as usize * stride);
        self.launch(half, Box::new(|thread, site| body(site(index(thread)))))
    }

    /// Runs `body` on the sites of a field: those of its [parity](Field::parity), or all. Collective.
    pub(crate) fn run_on_sites(
        self,
        parity: Option<Parity>,
        body: impl FnOnce(Site),
    ) -> Result<Totals> {
        match parity {
            Some(parity) => self.run_on(parity, body),
            None => self.run(body),
        }
    }

    /// Runs `body` on the sites whose indices stand at these `places` of `list`, which names none
    /// twice. Collective.
    pub(crate) fn run_on_list(
        mut self,
        list: &'a Buffer,
        places: Range<usize>,
        body: impl FnOnce(Site),
    ) -> Result<Totals> {
        assert!(!self.overwrites_all, "a kernel on some sites cannot overwrite all");
        self.kernel.vary([places.start]);
        let list = self.kernel.read(list, Layout::flat(Storage::U32, 1), places.end);
        let index = |thread: Int| list.load_int(thread + number(places.start), 0);
        self.launch(places.len(), Box::new(|thread, site| body(site(index(thread)))))
    }

    /// Runs `body` on the sites of the time slice `t`, or on those of one parity there. It takes no sums.
    pub(crate) fn run_on_slice(
        self,
        t: usize,
        parity: Option<Parity>,
        body: impl FnOnce(Site),
    ) -> Result<()> {
        let Some(places) = self.lattice.places_of_slice(t, parity) else { return Ok(()) };
        let list = self.lattice.sites_by_slice()?;
        // Rebinding shortens the kernel's borrows to this function.
        let kernel = self;
        kernel.run_on_list(&list.0, places, body).map(drop)
    }

    /// Runs `body` on every site for each of the first `directions`, of which no two may store to
    /// one field. Collective.
    ///
    /// The order suits stencils over links. Both parities and all directions of a few rows of sites
    /// follow each other, and on a GPU form a block, so they share links in the first-level cache.
    pub(crate) fn run_on_links(
        mut self,
        directions: u32,
        body: impl FnOnce(Site, Int),
    ) -> Result<Totals> {
        let lattice = self.lattice;
        let half = lattice.half_volume();
        let stride = lattice.map().parity_stride();
        // A warp for each parity and direction.
        self.kernel.shape.block = 2 * 32 * directions as usize;
        // Left alone, the compiler takes so many registers that too few warps hide the loads.
        self.kernel.shape.resident = self.kernel.shape.resident.or(Some(2));
        let link = |thread: Int| {
            // A warp or a batch has one direction and parity, if 32 sites divide the box.
            let bits = number(half.trailing_zeros().min(5) as usize);
            let lane = thread - (thread >> bits << bits);
            let group = thread >> bits;
            let rest = group / directions;
            let mu = group - rest * directions;
            let mut place = (rest >> 1 << bits) + lane;
            if lattice.device().is_gpu() {
                place = slab_by_slab(lattice, place);
            }
            (place + (rest & 1) * number(stride), mu)
        };
        let body = |thread, site: &dyn Fn(Int) -> Site| {
            let (index, mu) = link(thread);
            body(site(index), mu);
        };
        self.launch(2 * half * directions as usize, Box::new(body))
    }

    fn launch(mut self, threads: usize, body: Body) -> Result<Totals> {
        let tables = self.lattice.tables(self.halo)?;
        let count = tables.map.len();
        let neighbours =
            self.kernel.read(&tables.neighbours, Layout::flat(Storage::U32, 1), 8 * count);
        let coordinates =
            self.kernel.read(&tables.coordinates, Layout::flat(Storage::U32, 2), count);
        let totals = self.kernel.run(threads, |thread| {
            let count = number(count);
            body(thread, &|index| Site { index, is_own: true, neighbours, coordinates, count });
        })?;
        Ok(totals.over_ranks(self.lattice.comm()))
    }

    fn write_each(
        &mut self,
        fields: Vec<&'a mut Field>,
        access: Access,
        reads_neighbours: bool,
    ) -> FieldRefs {
        let mut kind = Kind::of(self.lattice, fields.iter().map(|field| &**field));
        kind.has_neighbours &= reads_neighbours;
        self.halo = self.halo.max(kind.sites.halo());
        self.overwrites_all |=
            access == Access::Overwrite && matches!(kind.sites, Sites::All { .. });
        let buffers = fields.into_iter().map(|field| field.buffer_mut());
        let numbers = self.kernel.write_each(buffers, access, kind.layout, kind.items);
        FieldRefs::new(&mut self.kernel, self.lattice, kind, numbers)
    }
}

/// The place within a parity that comes at this `turn`, if each [slab](SLAB) goes through all time slices
/// before the next begins.
fn slab_by_slab(lattice: &Lattice, turn: Int) -> Int {
    let slices = lattice.geometry().local()[3];
    let slice = lattice.half_volume() / slices;
    let mut slabs = (32..=SLAB).rev().step_by(32);
    let slab = slabs.find(|&slab| slice.is_multiple_of(slab)).unwrap_or(slice);
    let (slabs_before, within) = divide(turn, slab);
    let (column, t) = divide(slabs_before, slices);
    t * number(slice) + column * number(slab) + within
}
