//! `[fill_test]`: views of every rank and layout, checked by plain index arithmetic and timed
//! beside a raw store.

use super::{Bench, Row};
use crate::deck::FillCase;
use crate::runtime::driver::{Address, Grid};
use crate::runtime::{Buffer, Device, Mapping, Result, Side, Slice, Stream, View, ViewError};

/// The extents of each rank, as powers of n.
const POWERS: [&[u32]; 8] = [
    &[8],
    &[4, 4],
    &[3, 3, 2],
    &[2, 2, 2, 2],
    &[2, 2, 1, 1, 2],
    &[2, 1, 1, 1, 1, 2],
    &[2, 1, 1, 1, 1, 1, 1],
    &[1; 8],
];

/// The largest n at which subviews and copies are checked, since the host's arithmetic is slow.
const LARGEST_INDEXED: usize = 5;

const TIMED_VALUE: f64 = 1.1;

/// A row for each rank and layout, whose error is the number of wrong elements. Collective.
pub fn fill_test(case: &FillCase, bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let stream = bench.device.stream();
    let count = case.n.pow(8);
    let mut rows = Vec::new();
    for (powers, left) in POWERS.into_iter().flat_map(|powers| [(powers, true), (powers, false)]) {
        let shape =
            |n: usize| Contiguous { extents: powers.iter().map(|&p| n.pow(p)).collect(), left };
        let evictions = device.traffic().evictions;

        let mut raw = Buffer::new(device, 8 * count);
        let raw_seconds =
            bench.seconds_per_call(&stream, case.repeats, || store(&mut raw, &stream))?;
        drop(raw);
        let mut view = shape(case.n).view(device, Side::Device);
        let fill = || view.fill(TIMED_VALUE, Some(&stream)).map_err(device_error);
        let seconds = bench.seconds_per_call(&stream, case.repeats, fill)?;

        // The memory holds the timed value already, and the values of earlier rows.
        let value = 2.0 + rows.len() as f64;
        view.fill(value, None).map_err(device_error)?;
        let wrong_in_fill = wrong(&view, |_| value)?;
        drop(view);
        let indexed = shape(case.n.min(LARGEST_INDEXED));
        let [wrong_in_subview, wrong_in_copy] = indexed.check(device).map_err(device_error)?;

        let mut row = Row::new("fill_test", case);
        row.options.insert("rank".into(), powers.len().into());
        row.options.insert("layout".into(), if left { "left" } else { "right" }.into());
        row.judge((wrong_in_fill + wrong_in_subview + wrong_in_copy) as f64, 0.0);
        row.evictions = device.traffic().evictions - evictions;
        row.timed(seconds, (8 * count * bench.comm.size()) as f64, bench.stream_bandwidth()?);
        row.detail("of_raw_store", raw_seconds / seconds);
        let mut counts = [wrong_in_fill, wrong_in_subview, wrong_in_copy].map(|count| count as i64);
        bench.comm.max(&mut counts);
        for (key, count) in ["wrong_fill", "wrong_subview", "wrong_copy"].into_iter().zip(counts) {
            row.detail(key, count);
        }
        row.agree(&*bench.comm);
        rows.push(row);
    }
    Ok(rows)
}

/// The `Arguments` of `kernels/raw_store.cu`.
#[repr(C)]
struct RawStoreArguments {
    to: Address,
    count: usize,
    value: f64,
}

/// The baseline: a flat parallel store through a raw pointer.
fn store(buffer: &mut Buffer, stream: &Stream) -> Result<()> {
    let device = stream.device();
    let count = buffer.bytes() / 8;
    let view = buffer.device_overwrite(stream)?;
    let to = view.address();
    let Some(gpu) = device.cuda() else {
        // SAFETY: the buffer is open and holds `count` doubles, and the parts are disjoint.
        device.workers().split(count, 1 << 15, &|part| unsafe {
            let first = (to as *mut f64).add(part.start);
            std::slice::from_raw_parts_mut(first, part.len()).fill(TIMED_VALUE);
        });
        return Ok(());
    };
    let kernel = gpu.kernel("raw_store", &(), || include_str!("../../kernels/raw_store.cu").into());
    let grid = Grid::new(count.div_ceil(512), 512);
    let arguments = RawStoreArguments { to, count, value: TIMED_VALUE };
    // SAFETY: these are the kernel's arguments, and the buffer is open and holds `count` doubles.
    unsafe { gpu.launch_with(stream, kernel, grid, &arguments) }
}

/// A contiguous layout, with arithmetic of its own.
struct Contiguous {
    extents: Vec<usize>,
    left: bool,
}

impl Contiguous {
    fn view(&self, device: &Device, side: Side) -> View {
        let mapping = if self.left { Mapping::left } else { Mapping::right }(&self.extents);
        View::new(device, side, mapping.expect("the deck limits n"))
    }

    /// The dimensions, the fastest first.
    fn order(&self) -> impl DoubleEndedIterator<Item = usize> {
        let rank = self.extents.len();
        let left = self.left;
        (0..rank).map(move |d| if left { d } else { rank - 1 - d })
    }

    fn index(&self, mut place: usize) -> [usize; 8] {
        let mut index = [0; 8];
        for d in self.order() {
            (index[d], place) = (place % self.extents[d], place / self.extents[d]);
        }
        index
    }

    fn place(&self, index: [usize; 8]) -> usize {
        self.order().rev().fold(0, |place, d| place * self.extents[d] + index[d])
    }

    /// The wrong elements after a strided subview's fill, and after copies to the other layout.
    fn check(&self, device: &Device) -> Result<[usize; 2], ViewError> {
        let mut view = self.view(device, Side::Device);
        view.write(|all| all.iter_mut().enumerate().for_each(|(place, x)| *x = place as f64))?;

        // Every second index of the even dimensions, and all but the first of the odd ones.
        let slice = |(d, &extent): (usize, &usize)| Slice::Step(d % 2..extent, 2 - d % 2);
        let slices: Vec<_> = self.extents.iter().enumerate().map(slice).collect();
        view.subview_mut(&slices)?.fill(-1.0, None)?;
        let expected = |place: usize| {
            let index = self.index(place);
            let kept = |d: usize| {
                if d.is_multiple_of(2) { index[d].is_multiple_of(2) } else { index[d] > 0 }
            };
            if (0..self.extents.len()).all(kept) { -1.0 } else { place as f64 }
        };
        let wrong_in_subview = wrong(&view, expected)?;

        let other = Self { extents: self.extents.clone(), left: !self.left };
        let source = view.read(<[f64]>::to_vec)?;
        let mut wrong_in_copy = 0;
        for side in [Side::Device, Side::Host] {
            let mut copy = other.view(device, side);
            copy.copy_from(&view, None)?;
            wrong_in_copy += wrong(&copy, |place| source[self.place(other.index(place))])?;
        }
        Ok([wrong_in_subview, wrong_in_copy])
    }
}

/// The number of the buffer's elements that differ from what their place should hold.
fn wrong(view: &View, expected: impl Fn(usize) -> f64) -> Result<usize> {
    view.read(|all| all.iter().enumerate().filter(|&(place, &x)| x != expected(place)).count())
}

fn device_error(error: ViewError) -> crate::runtime::Error {
    match error {
        ViewError::Runtime(error) => error,
        error => panic!("the fill test's own shapes are refused: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comm::on_threads;
    use crate::math::simd::Level;
    use crate::selftest::table;
    use crate::testing::Backend;

    #[test]
    fn every_rank_and_layout_passes() {
        let cpu = Backend::Cpu(Level::best());
        for (backend, ranks, n) in [(cpu, 1, 1), (cpu, 3, 3), (Backend::Gpu, 1, 3)] {
            for rows in on_threads(ranks, |comm| {
                fill_test(&FillCase { n, repeats: 1 }, &Bench::quick(&backend.open(None), &comm))
                    .unwrap()
            }) {
                assert!(rows.len() == 16 && !rows.iter().any(Row::failed), "{}", table(&rows));
            }
        }
    }
}
