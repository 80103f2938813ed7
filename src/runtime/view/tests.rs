//! Views against plain index arithmetic.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::nest::reciprocal;
use super::*;
use crate::math::simd::Level;
use crate::testing::{Backend, seeded};

/// One dimension of a subview: its length, and how it sits in its parent.
#[derive(Clone, Debug)]
struct Cut {
    before: usize,
    step: usize,
    after: usize,
    /// Decides the dimension's place in memory.
    priority: u8,
    /// Unused elements after the dimension.
    padding: usize,
}

#[derive(Clone, Debug)]
struct Plan {
    cuts: Vec<Cut>,
    /// Where a further dimension of length 2 is fixed at 1.
    fixed: Option<usize>,
    side: Side,
}

fn plan() -> impl Strategy<Value = Plan> {
    // Mostly whole dimensions, so that loops merge.
    let rare = || prop_oneof![4 => Just(0), 1 => Just(1usize)];
    let cut = (rare(), rare(), rare(), 0..3u8, rare()).prop_map(
        |(before, step, after, priority, padding)| Cut {
            before,
            step: step + 1,
            after,
            priority,
            padding,
        },
    );
    (prop::collection::vec(cut, 8), prop::option::of(0..8usize), any::<bool>()).prop_map(
        |(cuts, fixed, host)| Plan {
            cuts,
            fixed,
            side: if host { Side::Host } else { Side::Device },
        },
    )
}

/// A parent whose elements count up from `first`, the slices of a subview of these extents, and
/// the places of that subview's elements with its first index fastest.
fn build(
    device: &Device,
    plan: &Plan,
    extents: &[usize],
    first: f64,
) -> (View, Vec<Slice>, Vec<usize>) {
    let mut dimensions: Vec<_> = (extents.iter().zip(&plan.cuts))
        .map(|(&n, cut)| {
            let range = cut.before..cut.before + n * cut.step;
            let indices: Vec<_> = range.clone().step_by(cut.step).collect();
            (range.end + cut.after, Slice::Step(range, cut.step), indices)
        })
        .collect();
    if let Some(place) = plan.fixed.filter(|_| extents.len() < 8) {
        dimensions.insert(place.min(extents.len()), (2, Slice::At(1), vec![1]));
    }
    let mut order: Vec<_> = (0..dimensions.len()).collect();
    order.sort_by_key(|&d| plan.cuts[d].priority);
    let (mut strides, mut stride) = (vec![0; order.len()], 1);
    for d in order {
        strides[d] = stride;
        stride = stride * dimensions[d].0 + plan.cuts[d].padding;
    }
    let places =
        dimensions.iter().zip(&strides).fold(vec![0], |inner, ((_, _, indices), stride)| {
            indices.iter().flat_map(|i| inner.iter().map(move |place| place + i * stride)).collect()
        });
    let (lengths, slices): (Vec<_>, _) = dimensions.into_iter().map(|d| (d.0, d.1)).unzip();
    let mut view = View::new(device, plan.side, Mapping::strided(&lengths, &strides).unwrap());
    view.write(|all| all.iter_mut().zip(0..).for_each(|(x, i)| *x = first + f64::from(i))).unwrap();
    (view, slices, places)
}

fn content(view: &View) -> Vec<f64> {
    view.read(<[f64]>::to_vec).unwrap()
}

/// The CPU with one memory and with two, and the GPU.
fn devices() -> [Device; 3] {
    let cpu = Backend::Cpu(Level::best());
    [cpu.open(None), cpu.open(Some(1 << 28)), Backend::Gpu.open(None)]
}

#[test]
fn fills_and_copies_touch_exactly_their_elements() {
    for device in devices() {
        let other = Stream::new(&device).unwrap();
        let extents = prop::collection::vec(1..4usize, 1..=8);
        let cases =
            (extents, plan(), plan(), any::<bool>(), prop_oneof![Just(0.0), Just(-0.0), Just(1.1)]);
        let result = TestRunner::new(seeded(150)).run(&cases, |(extents, a, b, queued, value)| {
            let stream = queued.then_some(&other);
            let (mut to, to_slices, to_places) = build(&device, &a, &extents, 1.0);
            let (from, from_slices, from_places) = build(&device, &b, &extents, -1e9);
            let bits = |all: &[f64]| all.iter().map(|x| x.to_bits()).collect::<Vec<_>>();
            let (mut expected, source) = (content(&to), content(&from));

            to.subview_mut(&to_slices)?.fill(value, stream)?;
            to_places.iter().for_each(|&place| expected[place] = value);
            prop_assert!(bits(&content(&to)) == bits(&expected));

            to.subview_mut(&to_slices)?.copy_from(&from.subview(&from_slices)?, stream)?;
            to_places.iter().zip(from_places).for_each(|(&to, from)| expected[to] = source[from]);
            prop_assert!(content(&to) == expected && content(&from) == source);
            Ok(())
        });
        result.unwrap();
        device.audit().unwrap();
    }
}

#[test]
fn threads_and_blocks_share_a_large_transpose() {
    let [a, b, c] = [37, 41, 53];
    for device in devices() {
        let mut left = View::new(&device, Side::Device, Mapping::left(&[a, b, c]).unwrap());
        let mut right = View::new(&device, Side::Device, Mapping::right(&[a, b, c]).unwrap());
        left.write(|all| all.iter_mut().zip(0..).for_each(|(x, i)| *x = f64::from(i))).unwrap();
        right.copy_from(&left, None).unwrap();
        let expected: Vec<_> =
            (0..a * b * c).map(|n| (n / (b * c) + a * (n / c % b + b * (n % c))) as f64).collect();
        assert!(content(&right) == expected);

        // The same by the arithmetic of views with 2³¹ elements or more.
        right.fill(0.0, None).unwrap();
        let (mut nest, stream) = (Nest::new(&right.mapping, &left.mapping), device.stream());
        nest.wide = true;
        // SAFETY: both views are open on the device.
        let copy = |to, from| unsafe { nest.on_device(&stream, to, Source::Elements(from)) };
        left.open(&stream, |from| right.open_mut(&stream, |to| copy(to, from))).unwrap();
        assert!(content(&right) == expected);
    }
}

#[test]
fn a_flat_fill_has_any_alignment_and_length() {
    for device in devices() {
        for (start, length) in
            [0, 1].into_iter().flat_map(|s| [0, 1, 2, 3, 512, 513].map(|n| (s, n)))
        {
            let mut view = View::new(&device, Side::Device, Mapping::left(&[516]).unwrap());
            let range = start..start + length;
            view.subview_mut(&[range.clone().into()]).unwrap().fill(1.0, None).unwrap();
            let expected: Vec<_> = (0..516).map(|i| f64::from(range.contains(&i))).collect();
            assert_eq!(content(&view), expected);
        }
    }
}

#[test]
fn only_a_partial_write_moves_the_old_content() {
    let device = Backend::Cpu(Level::best()).open(Some(1 << 20));
    let mut view = View::new(&device, Side::Device, Mapping::right(&[4, 5]).unwrap());
    view.write(|all| all.fill(2.0)).unwrap();
    view.fill(1.0, None).unwrap();
    assert_eq!(device.traffic().uploads, 0);
    view.write(|all| all.fill(2.0)).unwrap();
    view.subview_mut(&[1.into(), Slice::All]).unwrap().fill(1.0, None).unwrap();
    assert_eq!(device.traffic().uploads, 1);
}

#[test]
fn a_copy_within_a_view_is_refused_only_where_elements_are_shared() {
    for device in devices() {
        let mut view = View::new(&device, Side::Device, Mapping::right(&[3, 3]).unwrap());
        view.write(|all| all.copy_from_slice(&[0., 1., 2., 3., 4., 5., 6., 7., 8.])).unwrap();
        let column = |j: usize| [Slice::All, j.into()];
        let rows = |rows: std::ops::Range<usize>| [rows.into(), Slice::All];
        view.copy_within(&column(0), &column(2), None).unwrap();
        view.copy_within(&rows(0..2), &rows(0..2), None).unwrap();
        let shifted = view.copy_within(&rows(0..2), &rows(1..3), None);
        let crossed = view.copy_within(&column(0), &[0.into(), Slice::All], None);
        assert!(matches!([shifted, crossed], [Err(ViewError::Overlap), Err(ViewError::Overlap)]));
        assert_eq!(content(&view), [2., 1., 2., 5., 4., 5., 8., 7., 8.]);
    }
}

#[test]
fn bad_shapes_are_errors() {
    let [device, other, _] = devices();
    let view =
        |device, extents: &[usize]| View::new(device, Side::Host, Mapping::left(extents).unwrap());
    let mut matrix = view(&device, &[2, 3]);
    let refusals = [
        (Mapping::left(&[]).err(), "not 0"),
        (Mapping::right(&[1; 9]).err(), "not 9"),
        (Mapping::left(&[1 << 32, 1 << 32, 2]).err(), "2^63 bytes"),
        (Mapping::strided(&[3, 3], &[1, 2]).err(), "interleave"),
        (Mapping::strided(&[3], &[0]).err(), "interleave"),
        (matrix.subview(&[Slice::All]).err(), "not 1"),
        (matrix.subview(&[2.into(), Slice::All]).err(), "0..2"),
        (matrix.subview(&[Slice::All, Slice::Step(0..3, 0)]).err(), "dimension 1"),
        (matrix.copy_from(&view(&device, &[3, 2]), None).err(), "[3, 2]"),
        (matrix.copy_from(&view(&device, &[2, 3, 1]), None).err(), "[2, 3, 1]"),
        (matrix.copy_from(&view(&other, &[2, 3]), None).err(), "one device"),
    ];
    for (error, text) in refusals {
        let message = error.expect(text).to_string();
        assert!(message.contains(text), "{message}");
    }
}

#[test]
fn positions_pass_32_bits() {
    let mapping = Mapping::right(&[1 << 20, 1 << 20]).unwrap();
    let part = mapping.select(&[Slice::Step(1..1 << 20, 1 << 18), 7.into()]).unwrap();
    assert_eq!(part.position(&[3]), Some((1 << 20) + (3 << 38) + 7));
    assert!(Nest::new(&mapping, &mapping).wide);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn the_reciprocal_divides(n in 0..1u64 << 31, divisor in 1..1u64 << 31, shrink in 0..31u32) {
        let divisor = (divisor >> shrink).max(1);
        let packed = reciprocal(divisor as usize);
        for n in [n, n / divisor * divisor, (n / divisor * divisor).saturating_sub(1)] {
            let high = (n * (packed & 0xffff_ffff)) >> 32;
            prop_assert_eq!(u64::from((high + n) as u32) >> (packed >> 32), n / divisor);
        }
    }
}
