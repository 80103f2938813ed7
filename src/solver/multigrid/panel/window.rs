//! Copies between a panel and a part of a larger one.

use super::{Panel, TILE};
use crate::lattice::{Field, Lattice};
use crate::runtime::trace::{Array, Int, Kernel, Real, divide, number};
use crate::runtime::{Access, Buffer, Layout, Result, Storage};
use crate::solver::multigrid::route::Gathering;

/// Kernels move two complex numbers at a time.
const PAIR: Layout = Layout::flat(Storage::F32, 4);

/// For each site, where it lies in a larger panel.
pub struct Places(Buffer);

impl Places {
    /// Each of `places` is a site of the larger panel, the number of the run of rows within that,
    /// as bits the hops that leave that site, and a word of padding.
    pub fn new(lattice: &Lattice, places: &[[u32; 4]]) -> Result<Self> {
        Buffer::with(lattice.device(), places.as_flattened()).map(Self)
    }
}

/// A part of a larger panel.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    /// Without places, the sites follow each other from `first_site` on.
    pub places: Option<&'a Places>,
    pub first_site: usize,
    pub first_column: usize,
    /// With a hop, the sites from which it does not leave are written as zeros.
    pub face: Option<usize>,
    /// The way to the larger panel and back, if other ranks hold parts of it. A level follows it
    /// before it copies.
    pub gathering: Option<&'a Gathering>,
}

impl<'a> Window<'a> {
    pub const WHOLE: Self =
        Self { places: None, first_site: 0, first_column: 0, face: None, gathering: None };

    pub fn at(places: &'a Places) -> Self {
        Self { places: Some(places), ..Self::WHOLE }
    }

    /// Names the table in a kernel. The result gives, for a site, chirality and column of this number of
    /// `rows`, its first pair in `large`, and a factor that is 0 off the face and else 1.
    fn open<'k>(
        self,
        kernel: &mut Kernel<'k>,
        large: &Panel,
        rows: usize,
    ) -> impl Fn([Int; 3]) -> (Int, Real) + use<>
    where
        'a: 'k,
    {
        let layout = Layout::flat(Storage::U32, 4);
        let table = self
            .places
            .map(|Places(table)| kernel.read(table, layout, table.bytes() / layout.bytes(1)));
        let Self { first_site, first_column, face, .. } = self;
        let columns = large.columns;
        let pairs = large.rows / 2;
        move |[site, chirality, column]| {
            let in_order = [site + number(first_site), 0.into(), 0.into()];
            let [site, run, hops] =
                table.map_or(in_order, |table| [0, 1, 2].map(|n| table.load_int(site, n)));
            let line = (site * 2 + chirality) * number(columns) + column + number(first_column);
            let wanted = number(face.map_or(0, |hop| 1 << hop));
            let factor = Int::from((hops & wanted).equals(wanted)).to_real();
            (line * number(pairs) + run * number(rows / 2), factor)
        }
    }
}

impl Panel {
    /// Sets this panel to a window of a larger one.
    pub fn take_from(&mut self, large: &Self, window: Window) -> Result<()> {
        let shape = self.shape();
        let pairs = self.pairs();
        let mut kernel = Kernel::new(large.holder.stream(), "take_panel");
        let place = window.open(&mut kernel, large, self.rows);
        let from = kernel.read(&large.buffer, PAIR, large.pairs());
        let to = kernel.write(&mut self.buffer, Access::Overwrite, PAIR, pairs);
        each_pair(kernel, shape, place, |small, large, _| to.store(small, 0, &pair(from, large)))
    }

    /// Sets a window of this panel. With `Access::Overwrite`, the window is all of it.
    pub fn put(&mut self, access: Access, window: Window, small: &Self) -> Result<()> {
        let mut kernel = Kernel::new(small.holder.stream(), "put_panel");
        let place = window.open(&mut kernel, self, small.rows);
        let pairs = self.pairs();
        let from = kernel.read(&small.buffer, PAIR, small.pairs());
        let to = kernel.write(&mut self.buffer, access, PAIR, pairs);
        each_pair(kernel, small.shape(), place, |small, large, factor| {
            to.store(large, 0, &pair(from, small).map(|x| x * factor));
        })
    }

    /// As [`Panel::take_from`] this panel, for fields of one parity that are not in 16 bits.
    pub fn copy_to_fields(&self, window: Window, columns: &mut [Field]) -> Result<()> {
        let layout = columns[0].layout();
        let sites = self.holder.half_volume();
        let threads = columns.len() * sites;
        let Chirality { pairs, stride } = self.chirality_of(&columns[0]);
        let mut kernel = Kernel::new(self.holder.stream(), "take_fields");
        let place = window.open(&mut kernel, self, 2);
        let from = kernel.read(&self.buffer, PAIR, self.pairs());
        let buffers = columns.iter_mut().map(Field::buffer_mut);
        let to = kernel.write_each(buffers, Access::Overwrite, layout, sites);
        let body = |thread| {
            let (column, site) = divide(thread, sites);
            for chirality in 0..2u32 {
                let (first, _) = place([site, chirality.into(), column]);
                let reals: Vec<Real> = (0..pairs as u32)
                    .flat_map(|k| pair(from, first + number(stride) * k))
                    .collect();
                to.member(column).store(site, reals.len() * chirality as usize, &reals);
            }
        };
        kernel.run(threads, body).map(drop)
    }

    /// As [`Panel::put`], for such fields.
    pub fn put_fields(&mut self, access: Access, window: Window, columns: &[Field]) -> Result<()> {
        let lattice = columns[0].lattice();
        let layout = columns[0].layout();
        let sites = lattice.half_volume();
        let all_pairs = self.pairs();
        let Chirality { pairs, stride } = self.chirality_of(&columns[0]);
        let mut kernel = Kernel::new(lattice.stream(), "put_fields");
        let place = window.open(&mut kernel, self, 2);
        let from = kernel.read_each(columns.iter().map(Field::buffer), layout, sites);
        let to = kernel.write(&mut self.buffer, access, PAIR, all_pairs);
        let body = |thread| {
            let (column, site) = divide(thread, sites);
            let reals = from.member(column).load_reals(site, 0..layout.components);
            for (chirality, half) in (0u32..).zip(reals.as_chunks::<4>().0.chunks(pairs)) {
                let (first, factor) = place([site, chirality.into(), column]);
                for (k, pair) in (0u32..).zip(half) {
                    to.store(first + number(stride) * k, 0, &pair.map(|x| x * factor));
                }
            }
        };
        kernel.run(columns.len() * sites, body).map(drop)
    }

    /// The number of its items of the layout [`PAIR`].
    fn pairs(&self) -> usize {
        self.buffer.bytes() / PAIR.bytes(1)
    }

    fn chirality_of(&self, field: &Field) -> Chirality {
        let pairs = field.components() / 8;
        Chirality { pairs, stride: self.rows / (2 * pairs) }
    }
}

/// Where one chirality of a field's site lies in a panel. Each of its pairs has a share of the rows
/// to itself, so that adjacent sites write adjacent bytes.
struct Chirality {
    pairs: usize,
    /// The pairs from one share to the next.
    stride: usize,
}

fn pair(array: Array, index: Int) -> [Real; 4] {
    array.load(index, 0)
}

/// Runs `copy` on each pair of the smaller panel, with its place in the larger and its factor.
fn each_pair(
    kernel: Kernel,
    [items, columns, rows]: [usize; 3],
    place: impl Fn([Int; 3]) -> (Int, Real),
    copy: impl Fn(Int, Int, Real),
) -> Result<()> {
    const PAIRS: u32 = TILE as u32 / 2;
    let body = |thread| {
        let (line, tile) = divide(thread, rows / TILE);
        let (item, column) = divide(line, columns);
        let (first, factor) = place([item >> 1, item & 1, column]);
        (0..PAIRS).for_each(|k| copy(thread * PAIRS + k, first + tile * PAIRS + k, factor));
    };
    kernel.run(items * columns * rows / TILE, body).map(drop)
}
