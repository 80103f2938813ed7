//! Traced kernels against plain Rust, on every device.

use proptest::prelude::*;

use super::program::Program;
use super::schedule::Schedule;
use super::*;
use crate::math::simd::Level;
use crate::runtime::{Access, Buffer, Device, Layout, Storage, Totals};
use crate::testing::{Backend, devices, seeded};

const FLAT: Layout = Layout::flat(Storage::F64, 1);

/// Every kernel of every unit test comes here before its first launch on the CPU. It is run with
/// its machine code and without, and its buffers, with their places in the parameters, are restored.
pub(super) fn compare_with_interpreter(
    name: &str,
    program: &Program,
    compiled: &Schedule,
    (buffers, parameters): (&[(&Buffer, Access, usize)], &[u64]),
    run: &dyn Fn(&Schedule) -> Totals,
) {
    if compiled.machine_code.is_none() {
        return;
    }
    let written = buffers.iter().filter(|(_, access, _)| *access != Access::Read);
    let words = |&(buffer, _, place): &(&Buffer, Access, usize)| {
        std::ptr::slice_from_raw_parts_mut(parameters[place] as *mut u64, buffer.bytes() / 8)
    };
    let written: Vec<*mut [u64]> = written.map(words).collect();
    // SAFETY: the launch has the buffers open, and no kernel is running.
    let contents = || written.iter().map(|&words| unsafe { (*words).to_vec() }).collect::<Vec<_>>();
    let before = contents();
    let [plain, fast] = [&Schedule::new(program, None), compiled].map(|schedule| {
        let totals = run(schedule);
        let reduced =
            (0..totals.sums.len()).flat_map(|slot| [totals.sum(slot), totals.maximum(slot)]);
        let results: Vec<u64> =
            contents().into_iter().flatten().chain(reduced.map(f64::to_bits)).collect();
        // SAFETY: as above.
        written
            .iter()
            .zip(&before)
            .for_each(|(&words, old)| unsafe { (*words).copy_from_slice(old) });
        results
    });
    // The sign and the payload of a NaN are the processor's choice.
    let floats = |word: u64| {
        [word as u32, (word >> 32) as u32].map(|x| (!f32::from_bits(x).is_nan()).then_some(x))
    };
    let is_same = |(&a, &b): (&u64, &u64)| {
        floats(a) == floats(b) || [a, b].map(f64::from_bits).iter().all(|x| x.is_nan())
    };
    assert!(
        plain.iter().zip(&fast).all(is_same),
        "the machine code of {name} is not the interpreter"
    );
}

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
            kernel.shape = LaunchShape { block: 64, blocks, copies, resident: None };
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

/// An operation, and three numbers from which it picks its inputs and their signs.
type RandomStep = (u8, [u8; 3]);

/// Works on a pool of values. Loads come from the thread's own item of `own`, which it stores to as
/// well, and from scrambled items of `others`.
fn random_body(
    steps: &[RandomStep],
    pool: &mut [Real; 40],
    thread: Int,
    own: Array,
    others: Arrays,
) {
    for (place, &(operation, picks)) in steps.iter().enumerate() {
        let [a, b, c] = picks.map(|pick| pool[usize::from(pick) % 40]);
        let [a, b, c] = [(a, 0), (b, 1), (c, 2)].map(|(x, k)| if picks[k] < 128 { x } else { -x });
        let component = usize::from(picks[0] % 4);
        let scrambled = (thread ^ (u32::from(picks[1] % 4) * u32::from(picks[2] % 5))) % 64;
        pool[place * 7 % 40] = match operation % 16 {
            0 => a + b,
            1 => a * b,
            2 => a / b,
            3 => a.mul_add(b, c),
            4 => a.abs().sqrt(),
            5 => (a * 8.0).round(),
            6 => a.max(b),
            7 => a.less_or_equal(b).select(c, a + -a),
            8 => (a.equals(b) | (thread & 2).equals(0)).select(b, c),
            9 => Complex::new(a, b).plus_dot([(Complex::new(c, a), Complex::new(b, -c))]).im,
            10 => Real::power_of_two(a.to_int() & 3),
            11 => own.load(thread, component),
            12 => others.member(thread >> u32::from(picks[2] % 7) & 1).load(scrambled, component),
            13 => {
                repeat(2, (a, b), |_, (a, b)| (-b, a * c + own.load::<Real>(thread, component))).1
            }
            _ => {
                own.store(thread, component, &[b]);
                c
            }
        };
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    /// [`compare_with_interpreter`] is the judge.
    #[test]
    fn random_programs_compile_to_the_interpreters_bits(
        steps in prop::collection::vec(any::<RandomStep>(), 60..400),
        threads in 1..=64usize,
        singles: [bool; 2],
    ) {
        for level in Level::available() {
            let device = Backend::Cpu(level).open(None);
            let layouts = singles.map(|single| Layout::blocked(&device, if single { Storage::F32 } else { Storage::F64 }, 4));
            let filled = |layout: Layout, seed: u32| {
                let numbers = (0..256).map(|n: u32| (n * n * seed % 97) as f32 / 32.0 - 1.5);
                match layout.storage {
                    Storage::F32 => Buffer::with(&device, &numbers.collect::<Vec<_>>()),
                    _ => Buffer::with(&device, &numbers.map(f64::from).collect::<Vec<_>>()),
                }
                .unwrap()
            };
            let (mut own, others) = (filled(layouts[0], 3), [5, 7].map(|seed| filled(layouts[1], seed)));
            let (mut results, stream) = (Buffer::new(&device, 8 * 40 * 64), device.stream());
            let mut kernel = Kernel::new(&stream, "random");
            let own = kernel.write(&mut own, Access::Write, layouts[0], 64);
            let others = kernel.read_each(&others, layouts[1], 64);
            let to = kernel.write(&mut results, Access::Write, Layout::blocked(&device, Storage::F64, 40), 64);
            let sum = kernel.reductions(1);
            let body = |thread: Int| {
                let mut pool = std::array::from_fn(|k| others.only().load::<Real>(thread, k % 4) * (k as f64 - 3.0));
                random_body(&steps, &mut pool, thread, own, others);
                to.store(thread, 0, &pool);
                sum.add(0, 1.0.into());
            };
            prop_assert_eq!(kernel.run(threads, body).unwrap().sum(0), threads as f64);
        }
    }
}

#[test]
fn a_level_with_an_encoder_gets_machine_code() {
    let program = program::Recorder::new().record(|| {
        Reductions(()).add(0, (0..100).fold(Real::parameter(0.5), |x, _| x * x + 0.25));
    });
    for level in Level::available() {
        let compiled =
            Schedule::new(&program.program, machine::Target::of(level)).machine_code.is_some();
        assert_eq!(compiled, level.name() != "portable", "{}", level.name());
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
