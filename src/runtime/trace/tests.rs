//! Traced kernels against plain Rust, on every device.

use super::*;
use crate::runtime::{Access, Buffer, Device, Layout, Storage};
use crate::testing::{Backend, devices};

const FLAT: Layout = Layout::flat(Storage::F64, 1);

/// Applies a traced function to each number.
pub(super) fn map<const N: usize>(
    device: &Device,
    x: &[f64],
    f: impl FnOnce(Real) -> [Real; N],
) -> Vec<[f64; N]> {
    let (input, mut output) =
        (Buffer::with(device, x).unwrap(), Buffer::new(device, 8 * N * x.len()));
    let stream = device.stream();
    let mut kernel = Kernel::new(&stream, "map");
    let from = kernel.read(&input, FLAT, x.len());
    let to = kernel.write(&mut output, Access::Overwrite, FLAT, N * x.len());
    let body = |i: Int| {
        for (k, y) in f(from.load(i, 0)).into_iter().enumerate() {
            to.store(i * N as u32 + k as u32, 0, &[y]);
        }
    };
    kernel.run(x.len(), body).unwrap();
    bytemuck::cast_slice::<u8, f64>(&output.host().unwrap()).as_chunks().0.to_vec()
}

fn samples() -> Vec<f64> {
    (1..=77).map(|i| f64::from(i * i % 31 - 15) * 1.37f64.powi(i % 9) + 0.5).collect()
}

#[test]
fn arithmetic_has_the_bits_of_plain_rust() {
    for device in devices() {
        let traced = map(&device, &samples(), |x| {
            let (a, b) = (Complex::new(x, x * x), Complex::new(Real::parameter(0.3), -x));
            let z = a.plus_dot([(a.conj(), -b)]);
            let n = ((x.abs().to_int() * 7 + 3) % 5) << 2;
            let halved = x * Real::power_of_two(Int::from(0) - x.exponent());
            [-x / 3.0 - x.abs().sqrt(), z.re, z.im, x.round().max(1.0), n.to_real(), halved]
        });
        for (x, traced) in samples().into_iter().zip(traced) {
            let (re, im) =
                ((x * x).mul_add(x, x.mul_add(-0.3, x)), (x * x).mul_add(0.3, x.mul_add(x, x * x)));
            let n = f64::from(((x.abs() as u32 * 7 + 3) % 5) << 2);
            let halved = x / x.abs().log2().floor().exp2();
            let plain =
                [-x / 3.0 - x.abs().sqrt(), re, im, x.round_ties_even().max(1.0), n, halved];
            assert_eq!(traced, plain, "{}", device.name());
        }
    }
}

#[test]
fn loops_carry_their_state_and_threads_stop_alone() {
    for device in devices() {
        let traced = map(&device, &samples(), |x| {
            let (a, b) = repeat(3, (x, x * 2.0), |i, (a, b)| {
                (-b, repeat(2, a, |j, a| a * x + (i * 2 + j).to_real()))
            });
            let halved = repeat_until(6, x, |_, y| (y * 0.5, y.abs().less(4.0)));
            [a, b, halved, repeat(0, x, |_, y| y + 1.0)]
        });
        for (x, traced) in samples().into_iter().zip(traced) {
            let inner = |a: f64, i: f64| (a * x + 2.0 * i) * x + (2.0 * i + 1.0);
            let (a, b) = (0..3).fold((x, x * 2.0), |(a, b), i| (-b, inner(a, f64::from(i))));
            let steps = (0..6).find(|&n| (x / f64::from(1 << n)).abs() < 4.0).map_or(6, |n| n + 1);
            assert_eq!(traced, [a, b, x / f64::from(1 << steps), x], "{}", device.name());
        }
    }
}

#[test]
fn philox_gives_the_known_answers_of_random123() {
    let known: [([u32; 6], [u32; 4]); 3] = [
        ([0; 6], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        ([u32::MAX; 6], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
        (
            [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0],
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
        ),
    ];
    for device in devices() {
        for (input, answer) in known {
            let words = map(&device, &[0.0], |_| {
                let [a, b, c, d, k0, k1] = input.map(Int::parameter);
                Int::philox([a, b, c, d], [k0, k1]).map(Int::to_real)
            });
            assert_eq!(words[0].map(|word| word as i32 as u32), answer);
        }
    }
}

#[test]
fn reductions_are_exact_in_every_shape() {
    // Pairs that cancel over 600 orders of magnitude, and the integers 1 to 999.
    let large = |i: i32| 1.1f64.powi(i * 37 % 14000 - 7000);
    let x: Vec<f64> = (0..1000).flat_map(|i| [large(i), f64::from(i), -large(999 - i)]).collect();
    for device in devices() {
        let (input, stream) = (Buffer::with(&device, &x).unwrap(), device.stream());
        for (blocks, copies) in [(None, None), (Some(3), Some(1))] {
            let mut kernel = Kernel::new(&stream, "reduce");
            kernel.shape = Shape { block: 64, blocks, copies, resident: None };
            let (from, totals) = (kernel.read(&input, FLAT, x.len()), kernel.reductions(6));
            let body = |i: Int| {
                let x: Real = from.load(i, 0);
                totals.add(0, x);
                totals.add(i % 3 + 1, x);
                totals.add(4, 1.0 / x);
                totals.add(5, x / x);
                totals.raise(0, x);
                totals.raise(i % 3 + 1, -x.abs());
                totals.raise(5, x / x);
            };
            let totals = kernel.run(x.len(), body).unwrap();
            assert_eq!(
                [0, 2, 4].map(|slot| totals.sum(slot)),
                [499_500.0, 499_500.0, f64::INFINITY]
            );
            assert_eq!(totals.sum(1), -totals.sum(3));
            assert_eq!(totals.maximum(0), x.iter().copied().fold(0.0, f64::max));
            assert_eq!([totals.maximum(2), totals.maximum(4)], [0.0, f64::NEG_INFINITY]);
            assert!(totals.sum(5).is_nan() && totals.maximum(5).is_nan());
        }
    }
}

#[test]
fn compiling_counts_as_preparing_and_happens_once() {
    let device = Backend::Gpu.open(None);
    let [first, second] = [(); 2].map(|()| {
        map(&device, &[1.0], |x| [x]);
        device.cuda().unwrap().seconds_preparing()
    });
    assert!(first > 0.0 && second == first);
}

#[test]
#[should_panic(expected = "past the end")]
fn an_index_past_the_end_stops_the_cpu() {
    let device = devices().remove(0);
    let (mut buffer, stream) = (Buffer::new(&device, 80), device.stream());
    let mut kernel = Kernel::new(&stream, "overrun");
    let to = kernel.write(&mut buffer, Access::Write, FLAT, 10);
    let _ = kernel.run(11, |i| to.store(i, 0, &[1.0.into()]));
}
