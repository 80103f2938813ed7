//! Runs a program on the CPU, a batch of threads at a time on SIMD lanes.
//!
//! Each step works on whole registers of [`BATCH`] threads, which spreads the cost of decoding it.
//! A step is one operation, or a run of machine code that does the arithmetic of many.

mod memory;
mod registers;
mod runs;

use std::ops::Range;

use memory::{LoadOrStore, own_items};
use registers::{BATCH, ComplexDot, Philox, Register, Registers};
use runs::{Call, Scratch};

use super::program::{Code, IntOp, Kind};
use super::schedule::Schedule;
use crate::math::exact::Bins;
use crate::math::simd::{Lanes, Simd, Vectorised};
use crate::runtime::reduction::ordered;
use crate::runtime::{Device, Totals};

/// The distance between two registers.
pub const REGISTER_BYTES: usize = size_of::<Register>();

/// Runs `threads` threads of the schedule.
///
/// # Safety
/// The addresses in `parameters` are valid for the lengths there, and no thread reads or writes an
/// item that another writes.
pub unsafe fn run(
    device: &Device,
    schedule: &Schedule,
    parameters: &[u64],
    threads: usize,
    slots: usize,
) -> Totals {
    // A thread is woken for about 4096 steps on whole batches.
    let grain = (4096 / schedule.cost.max(1)).max(1);
    Totals::merged(device.workers().split(threads.div_ceil(BATCH), grain, &|batches| {
        let threads = batches.start * BATCH..threads.min(batches.end * BATCH);
        device.level().run(Part { schedule, parameters, threads, slots })
    }))
}

/// One CPU thread's share of a launch.
struct Part<'a> {
    schedule: &'a Schedule,
    parameters: &'a [u64],
    threads: Range<usize>,
    slots: usize,
}

impl Vectorised for Part<'_> {
    type Output = Totals;

    #[inline(always)]
    fn run<S: Simd>(self) -> Totals {
        let Self { schedule, parameters, threads, slots } = self;
        let registers: Vec<_> = (0..schedule.register_count).map(|_| Register::default()).collect();
        let mut machine = Machine::<S::F64> {
            schedule,
            parameters,
            registers: Registers(&registers),
            bins: vec![Bins::new(); schedule.binned.len()],
            totals: Totals::new(slots, schedule.takes_maxima),
            counters: Vec::new(),
            scratch: Scratch::new(schedule),
        };
        for &(register, kind, code) in &schedule.invariants {
            let bits = match code {
                Code::Constant(bits) => bits,
                Code::Parameter(index) => parameters[index],
                _ => unreachable!("{code:?} is no invariant"),
            };
            machine.registers.fill(register, kind, bits);
        }
        for first in threads.clone().step_by(BATCH) {
            machine.batch::<S>(first, BATCH.min(threads.end - first));
        }
        let Machine { bins, mut totals, .. } = machine;
        for (bins, &slot) in bins.into_iter().zip(&schedule.binned) {
            bins.drain(&mut totals.sums[slot]);
        }
        totals
    }
}

struct Machine<'a, V> {
    schedule: &'a Schedule,
    parameters: &'a [u64],
    registers: Registers<'a>,
    bins: Vec<Bins<V>>,
    totals: Totals,
    /// The round of each open loop.
    counters: Vec<u32>,
    scratch: Scratch,
}

/// Computes an output vector by vector from real inputs.
macro_rules! vectors {
    ($registers:expr, $out:expr, |$($name:ident = $ids:ident[$n:literal]),*| $value:expr) => {{
        $(let $name = $registers.reader::<V>($ids[$n]);)*
        let out = $registers.writer($out);
        for k in 0..BATCH / V::WIDTH {
            $(let $name = $name.get(k);)*
            out.set(k, $value);
        }
    }};
}

/// Computes an output lane by lane, in a form that the compiler vectorises.
macro_rules! lanes {
    (@reals $registers:expr, $id:expr) => { $registers.reals::<V>($id) };
    (@ints $registers:expr, $id:expr) => { $registers.ints($id) };
    ($registers:expr, $set:ident $out:expr, |$($name:ident = $get:ident $ids:ident[$n:literal]),*| $value:expr) => {{
        $(let $name = lanes!(@$get $registers, $ids[$n]);)*
        let mut out = [Default::default(); BATCH];
        for lane in 0..BATCH {
            $(let $name = $name[lane];)*
            out[lane] = $value;
        }
        $registers.$set($out, out);
    }};
}

impl<V: Lanes<Scalar = f64>> Machine<'_, V> {
    /// Runs `active` threads from `first` on. The other lanes repeat the last, without effect.
    #[inline(always)]
    fn batch<S: Simd>(&mut self, first: usize, active: usize) {
        let Schedule { steps, registers: ids, operands, .. } = self.schedule;
        // As locals, these need not be read again after every store.
        let steps = &steps[..];
        let ids = &ids[..];
        let r = self.registers;
        let parameters = self.parameters;
        let mut position = 0;
        while let Some(step) = steps.get(position) {
            let [start, middle, end] = step.bounds;
            let [start, middle, end] = [start as usize, middle as usize, end as usize];
            // SAFETY: a schedule's bounds ascend within its registers. Checking them would take as
            // long as a simple step does.
            let (i, o) =
                unsafe { (ids.get_unchecked(start..middle), ids.get_unchecked(middle..end)) };
            let link = step.link as usize;
            match step.code {
                Code::Constant(_) | Code::Parameter(_) => unreachable!("filled once"),
                Code::Thread => {
                    let mut threads = [0; BATCH];
                    for lane in 0..BATCH {
                        threads[lane] = first as u32 + (lane as u32).min(active as u32 - 1);
                    }
                    r.set_ints(o[0], threads);
                }
                Code::Add => vectors!(r, o[0], |a = i[0], b = i[1]| a + b),
                Code::Mul => vectors!(r, o[0], |a = i[0], b = i[1]| a * b),
                Code::Div => vectors!(r, o[0], |a = i[0], b = i[1]| a / b),
                Code::MulAdd => vectors!(r, o[0], |a = i[0], b = i[1], c = i[2]| a.mul_add(b, c)),
                Code::Sqrt => vectors!(r, o[0], |a = i[0]| a.sqrt()),
                Code::Abs => vectors!(r, o[0], |a = i[0]| a.abs()),
                Code::Round => lanes!(r, set_reals o[0], |a = reals i[0]| a.round_ties_even()),
                Code::Less => {
                    lanes!(r, set_ints o[0], |a = reals i[0], b = reals i[1]| u32::from(a < b));
                }
                Code::LessOrEqual => {
                    lanes!(r, set_ints o[0], |a = reals i[0], b = reals i[1]| u32::from(a <= b));
                }
                Code::Equal => {
                    lanes!(r, set_ints o[0], |a = reals i[0], b = reals i[1]| u32::from(a == b));
                }
                Code::Select(Kind::Real) => r.select::<V>(i[0], i[1], i[2], o[0]),
                Code::Select(Kind::Int) => {
                    lanes!(r, set_ints o[0], |f = ints i[0], a = ints i[1], b = ints i[2]| {
                        b ^ (a ^ b) & f.wrapping_neg()
                    });
                }
                Code::Int(operation) => {
                    macro_rules! ints {
                        (|$a:ident, $b:ident| $value:expr) => {
                            lanes!(r, set_ints o[0], |$a = ints i[0], $b = ints i[1]| $value)
                        };
                    }
                    match operation {
                        IntOp::Add => ints!(|a, b| a.wrapping_add(b)),
                        IntOp::Sub => ints!(|a, b| a.wrapping_sub(b)),
                        IntOp::Mul => ints!(|a, b| a.wrapping_mul(b)),
                        IntOp::Div => ints!(|a, b| a / b.max(1)),
                        IntOp::Rem => ints!(|a, b| a % b.max(1)),
                        IntOp::And => ints!(|a, b| a & b),
                        IntOp::Or => ints!(|a, b| a | b),
                        IntOp::Xor => ints!(|a, b| a ^ b),
                        IntOp::Shl => ints!(|a, b| a.wrapping_shl(b)),
                        IntOp::Shr => ints!(|a, b| a.wrapping_shr(b)),
                        IntOp::Less => ints!(|a, b| u32::from(a < b)),
                        IntOp::Equal => ints!(|a, b| u32::from(a == b)),
                    }
                }
                Code::ToReal => lanes!(r, set_reals o[0], |n = ints i[0]| f64::from(n as i32)),
                Code::ToInt => lanes!(r, set_ints o[0], |a = reals i[0]| a as i32 as u32),
                Code::Exponent => lanes!(r, set_ints o[0], |a = reals i[0]| {
                    ((a.to_bits() >> 52) as u32 & 0x7ff).wrapping_sub(1023)
                }),
                Code::PowerOfTwo => lanes!(r, set_reals o[0], |n = ints i[0]| {
                    f64::from_bits(u64::from(n.wrapping_add(1023) & 0x7ff) << 52)
                }),
                Code::Run(run) => {
                    let schedule = self.schedule;
                    let scratch = &mut self.scratch;
                    S::apart(Call { schedule, run, registers: r, parameters, active, scratch });
                }
                Code::ComplexDot => S::apart(ComplexDot(r, &ids[start..end])),
                Code::Philox => S::apart(Philox(r, &ids[start..end])),
                Code::Load { .. } | Code::Store { .. }
                    if link < parameters.len()
                        && active == BATCH
                        && (first + BATCH) as u64 <= parameters[link - 1] =>
                {
                    let at = (parameters[link] as *mut f64).wrapping_add(first);
                    // SAFETY: the caller of `run` vouches for the array, which holds the batch.
                    unsafe { own_items::<V>(r, ids[end - 1], at, o.is_empty()) };
                }
                Code::Load { operand, first } | Code::Store { operand, first } => {
                    let registers = r;
                    let operand = &operands[operand];
                    let ids = &ids[start..end];
                    if o.is_empty() {
                        S::apart(&LoadOrStore::<true> {
                            registers,
                            operand,
                            parameters,
                            first,
                            ids,
                            active,
                        });
                    } else {
                        S::apart(&LoadOrStore::<false> {
                            registers,
                            operand,
                            parameters,
                            first,
                            ids,
                            active,
                        });
                    }
                }
                Code::Sum if link < self.bins.len() && active == BATCH => {
                    let terms = r.reader::<V>(i[1]);
                    let mut bins = self.bins[link];
                    let sum = &mut self.totals.sums[self.schedule.binned[link]];
                    for k in 0..BATCH / V::WIDTH {
                        bins.add(terms.get(k), sum);
                    }
                    self.bins[link] = bins;
                }
                Code::Sum => {
                    let (slots, terms) = (r.ints(i[0]), r.reals::<V>(i[1]));
                    for lane in 0..active {
                        self.totals.sums[slots[lane] as usize].add(terms[lane]);
                    }
                }
                Code::Maximum => raise(&mut self.totals.maxima, r.ints(i[0]), r.reals::<V>(i[1])),
                Code::Variable(Kind::Real) => vectors!(r, o[0], |a = i[0]| a),
                Code::Variable(Kind::Int) => r.set_ints(o[0], r.ints(i[0])),
                Code::Assign(Kind::Real) => vectors!(r, i[0], |a = i[1]| a),
                Code::Assign(Kind::Int) => r.set_ints(i[0], r.ints(i[1])),
                Code::Loop(0) => position = link,
                Code::Loop(_) => {
                    self.counters.push(0);
                    r.set_ints(o[0], [0; BATCH]);
                }
                Code::ExitIf if r.ints(i[0]) == [1; BATCH] => {
                    self.counters.pop();
                    position = link;
                }
                Code::ExitIf => {}
                Code::End => {
                    let round = self.counters.pop().expect("a loop is open") + 1;
                    if steps[link].code != Code::Loop(round) {
                        self.counters.push(round);
                        r.set_ints(ids[steps[link].bounds[1] as usize], [round; BATCH]);
                        position = link;
                    }
                }
            }
            position += 1;
        }
    }
}

/// Raises each lane's slot to its candidate. Mostly all lanes have one slot.
#[inline(always)]
fn raise(maxima: &mut [u64], slots: [u32; BATCH], candidates: [f64; BATCH]) {
    let mut highest = 0;
    let mut spread = 0;
    for lane in 0..BATCH {
        highest = ordered(candidates[lane]).max(highest);
        spread |= slots[lane] ^ slots[0];
    }
    if spread == 0 {
        let maximum = &mut maxima[slots[0] as usize];
        *maximum = highest.max(*maximum);
        return;
    }
    for lane in 0..BATCH {
        let maximum = &mut maxima[slots[lane] as usize];
        *maximum = ordered(candidates[lane]).max(*maximum);
    }
}
