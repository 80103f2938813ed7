//! A batch's loads and stores: whole vectors where its items are adjacent, else lane by lane.

use super::registers::{BATCH, Registers};
use crate::math::simd::{Element, Lanes};
use crate::runtime::trace::program::{Id, Operand};
use crate::runtime::trace::schedule::DISCARD;
use crate::runtime::{Layout, Storage};

/// Where each lane's item starts. Of a vector whose lanes are adjacent, only the first is given.
struct Places {
    addresses: [usize; BATCH],
    /// A bit for each vector whose lanes are not adjacent in memory.
    scattered: u32,
}

impl Places {
    /// Panics if a member or an item is out of bounds.
    #[inline(always)]
    fn new<V: Lanes<Scalar = f64>>(
        registers: &Registers<V>,
        operand: &Operand,
        parameters: &[u64],
        inputs: &[Id],
    ) -> Self {
        let (members, items) = (registers.ints(inputs[0]), registers.ints(inputs[1]));
        let Operand { layout, parameter, .. } = *operand;
        let bases = &parameters[parameter + 1..][..operand.members];
        let (mut last, mut spread, mut gaps) = (0, 0, [0; BATCH]);
        for lane in 0..BATCH {
            last = items[lane].max(last);
            spread |= members[lane] ^ members[0];
            gaps[lane] = items[lane].wrapping_sub(lane as u32);
        }
        assert!(
            u64::from(last) < parameters[parameter],
            "a kernel reaches past the end of a buffer"
        );
        let (mut addresses, mut scattered) = ([0; BATCH], 0);
        let base = bases[members[0] as usize] as usize;
        for k in 0..BATCH / V::WIDTH {
            let (start, mut uneven) = (k * V::WIDTH, spread);
            for lane in start..start + V::WIDTH {
                uneven |= gaps[lane] ^ gaps[start];
            }
            let first = items[start] as usize;
            let in_one_block = (first & (layout.lanes - 1)) + V::WIDTH <= layout.lanes;
            if uneven == 0 && in_one_block && layout.chunk == 1 && layout.storage != Storage::U32 {
                addresses[start] = base + layout.item_offset(first);
                continue;
            }
            scattered |= 1 << k;
            for lane in start..start + V::WIDTH {
                let base = if spread == 0 { base } else { bases[members[lane] as usize] as usize };
                addresses[lane] = base + layout.item_offset(items[lane] as usize);
            }
        }
        Self { addresses, scattered }
    }
}

/// # Safety
/// The operand's addresses are valid for reading its length.
#[inline(always)]
pub unsafe fn load<V: Lanes<Scalar = f64>>(
    registers: &Registers<V>,
    operand: &Operand,
    parameters: &[u64],
    first: usize,
    inputs: &[Id],
    outputs: &[Id],
) {
    let (places, layout) = (Places::new(registers, operand, parameters, inputs), &operand.layout);
    // SAFETY: `Places` checked the items, and tracing checked the components.
    unsafe {
        match layout.storage {
            Storage::F64 => load_reals::<V, f64>(registers, &places, layout, first, outputs),
            Storage::F32 => load_reals::<V, f32>(registers, &places, layout, first, outputs),
            Storage::I16 => load_reals::<V, i16>(registers, &places, layout, first, outputs),
            Storage::U32 => {
                let (mut ints, offset) = ([0; BATCH], layout.component_offset(first));
                for lane in 0..BATCH {
                    ints[lane] = ((places.addresses[lane] + offset) as *const u32).read();
                }
                registers.set_ints(outputs[0], ints);
            }
        }
    }
}

#[inline(always)]
unsafe fn load_reals<V: Lanes<Scalar = f64>, T: Element>(
    registers: &Registers<V>,
    places: &Places,
    layout: &Layout,
    first: usize,
    outputs: &[Id],
) {
    for (component, &output) in (first..).zip(outputs) {
        if output.index() == DISCARD {
            continue;
        }
        let (offset, to) = (layout.component_offset(component), registers.address(output));
        for k in 0..BATCH / V::WIDTH {
            let lanes = k * V::WIDTH..(k + 1) * V::WIDTH;
            // SAFETY: the caller vouches for the places, and the lanes lie within the register.
            unsafe {
                let vector = if places.scattered >> k & 1 == 0 {
                    V::load((places.addresses[lanes.start] + offset) as *const T)
                } else {
                    let mut gathered = [T::default(); BATCH];
                    for lane in lanes.clone() {
                        gathered[lane] = ((places.addresses[lane] + offset) as *const T).read();
                    }
                    V::load(gathered.as_ptr().add(lanes.start))
                };
                to.cast::<V>().add(k).write(vector);
            }
        }
    }
}

/// Stores the first `active` lanes.
///
/// # Safety
/// The operand's addresses are valid for writing its length.
#[inline(always)]
pub unsafe fn store<V: Lanes<Scalar = f64>>(
    registers: &Registers<V>,
    operand: &Operand,
    parameters: &[u64],
    first: usize,
    inputs: &[Id],
    active: usize,
) {
    let (places, layout) = (Places::new(registers, operand, parameters, inputs), &operand.layout);
    let values = &inputs[2..];
    // SAFETY: `Places` checked the items, and tracing checked the components.
    unsafe {
        match layout.storage {
            Storage::F64 => {
                store_reals::<V, f64>(registers, &places, layout, first, values, active)
            }
            Storage::F32 => {
                store_reals::<V, f32>(registers, &places, layout, first, values, active)
            }
            Storage::I16 => {
                store_reals::<V, i16>(registers, &places, layout, first, values, active)
            }
            Storage::U32 => unreachable!("kernels store only reals"),
        }
    }
}

#[inline(always)]
unsafe fn store_reals<V: Lanes<Scalar = f64>, T: Element>(
    registers: &Registers<V>,
    places: &Places,
    layout: &Layout,
    first: usize,
    values: &[Id],
    active: usize,
) {
    for (component, &value) in (first..).zip(values) {
        let (offset, from) = (layout.component_offset(component), registers.reader(value));
        for k in 0..BATCH / V::WIDTH {
            let start = k * V::WIDTH;
            // SAFETY: the caller vouches for the places. Idle lanes repeat an item, so a vector
            // that has any is scattered.
            unsafe {
                if places.scattered >> k & 1 == 0 {
                    from.get(k).store((places.addresses[start] + offset) as *mut T);
                } else {
                    let reals = from.get(k).to_array();
                    for lane in start..active.min(start + V::WIDTH) {
                        ((places.addresses[lane] + offset) as *mut T)
                            .write(reals[lane - start].to());
                    }
                }
            }
        }
    }
}
