//! Calls a run's machine code for each SIMD register of a batch.
//!
//! The code moves whole registers, through one pointer for each transfer. That points into the field
//! if the register's threads have the items of a block's lanes, in their order. Otherwise it points
//! to a copy, which is gathered before the call or scattered after it.

use std::mem::MaybeUninit;

use super::memory::Places;
use super::registers::{BATCH, Registers};
use crate::math::simd::{Lanes, MAX_LANES, Permutation, Simd, Vectorised};
use crate::runtime::trace::machine::Transfer;
use crate::runtime::trace::program::Id;
use crate::runtime::trace::schedule::Schedule;

/// A cache line, which is the most that a SIMD register holds.
#[repr(C, align(64))]
struct Line([u8; 64]);

/// What one thread of the CPU needs for the runs of a schedule.
pub struct Scratch {
    /// For each register of the batch in turn, that of each transfer.
    pointers: Vec<usize>,
    /// Only as much of it is touched as a run needs.
    copies: Box<[MaybeUninit<Line>]>,
    spills: Box<[MaybeUninit<Line>]>,
}

impl Scratch {
    pub fn new(schedule: &Schedule) -> Self {
        let most = |size: &dyn Fn(&Transfer) -> usize| {
            schedule.transfers.iter().map(|run| run.iter().map(size).sum()).max().unwrap_or(0)
        };
        let spills = schedule.machine_code.as_ref().map_or(0, |code| code.spills);
        let lines = 8 * BATCH / size_of::<Line>();
        Self {
            pointers: vec![0; BATCH * most(&|_| 1)],
            copies: Box::new_uninit_slice(lines * most(&|transfer| transfer.components.len())),
            spills: Box::new_uninit_slice(spills),
        }
    }
}

/// One run on one batch. Panics if a member or an item is out of bounds.
///
/// Whoever runs it vouches that the operands' addresses are valid for their lengths.
pub struct Call<'a> {
    pub schedule: &'a Schedule,
    pub run: usize,
    pub registers: Registers<'a>,
    pub parameters: &'a [u64],
    /// The lanes that count. The others repeat the last of them.
    pub active: usize,
    pub scratch: &'a mut Scratch,
}

impl Vectorised for Call<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self) {
        let transfers = &self.schedule.transfers[self.run][..];
        let code = self.schedule.machine_code.as_ref().expect("a run has been compiled");
        let scatters = self.point::<S::F64>(transfers);
        let entry = code.entry(self.run);
        let first = self.registers.address(Id::new(0));
        let Scratch { pointers, spills, .. } = &mut *self.scratch;
        for k in 0..BATCH / S::F64::WIDTH {
            // SAFETY: the code was made for this schedule's registers and for this level, and every
            // pointer leads to all the components of its transfer.
            unsafe {
                let pointers = pointers.as_ptr().add(k * transfers.len());
                entry(first.add(k * S::F64::WIDTH).cast(), pointers, spills.as_mut_ptr().cast());
            }
        }
        if scatters {
            self.scatter::<S::F64>(transfers);
        }
    }
}

impl<'a> Call<'a> {
    #[inline(always)]
    fn places(&self, transfer: &Transfer) -> Places<'a> {
        let operand = &self.schedule.operands[transfer.operand];
        Places::checked(self.registers, operand, self.parameters, transfer.place)
    }

    /// Sets the pointers, and says whether any store goes to a copy.
    #[inline(always)]
    fn point<V: Lanes<Scalar = f64>>(&mut self, transfers: &[Transfer]) -> bool {
        let mut copy = self.scratch.copies.as_mut_ptr().cast::<V>();
        let pointers = self.scratch.pointers.as_mut_ptr();
        let mut scatters = false;
        for (number, transfer) in transfers.iter().enumerate() {
            let places = self.places(transfer);
            let offset = transfer.components.start * size_of::<V>();
            let layout = &self.schedule.operands[transfer.operand].layout;
            // Where the item 0 would be, and what each register of items adds to that.
            let start = places.address(0, offset) - layout.item_offset(places.items[0] as usize);
            let block_bytes = layout.block_bytes;
            for k in 0..BATCH / V::WIDTH {
                let first = k * V::WIDTH;
                let register = places.items[first] as usize / V::WIDTH;
                let mut pointer = if transfer.is_single {
                    start + register / 2 * block_bytes + register % 2 * size_of::<V>() / 2
                } else {
                    start + register * block_bytes
                };
                // SAFETY: the places are checked, and there is room for a pointer to every transfer
                // of every register, and for a copy of each.
                unsafe {
                    if !places.fill_a_register(first, V::WIDTH) {
                        if transfer.stores {
                            scatters = true;
                        } else {
                            gather(copy, transfer, &places, first);
                        }
                        pointer = copy as usize;
                        copy = copy.add(transfer.components.len());
                    }
                    pointers.add(k * transfers.len() + number).write(pointer);
                }
            }
        }
        scatters
    }

    #[inline(always)]
    fn scatter<V: Lanes<Scalar = f64>>(&self, transfers: &[Transfer]) {
        for (number, transfer) in transfers.iter().enumerate() {
            if !transfer.stores {
                continue;
            }
            let places = self.places(transfer);
            let offset = transfer.components.start * size_of::<V>();
            for lane in 0..self.active {
                let (k, within) = (lane / V::WIDTH, lane % V::WIDTH);
                if !places.fill_a_register(k * V::WIDTH, V::WIDTH) {
                    let copy = self.scratch.pointers[k * transfers.len() + number];
                    let from = copy + within * scalar_bytes(transfer);
                    // SAFETY: the places are checked, and the run has filled the copy.
                    unsafe { move_lane::<V>(places.address(lane, offset), from, transfer) };
                }
            }
        }
    }
}

/// Copies the items of the register that starts at the lane `first`.
///
/// # Safety
/// The places are valid, and `copy` has a register for each component.
#[inline(always)]
unsafe fn gather<V: Lanes<Scalar = f64>>(
    copy: *mut V,
    transfer: &Transfer,
    places: &Places,
    first: usize,
) {
    let offset = transfer.components.start * size_of::<V>();
    // SAFETY: the caller vouches for the memory, and blocks are stored whole.
    unsafe {
        // Neighbours across a cut are those of one register, in another order.
        if !transfer.is_single && places.share_a_register(first, V::WIDTH) {
            let mut sources = [0; MAX_LANES];
            for lane in 0..V::WIDTH {
                sources[lane] = places.items[first + lane] % V::WIDTH as u32;
            }
            let permutation = Permutation::new(&sources, 8);
            let from = (places.address(first, offset) - 8 * sources[0] as usize) as *const V;
            for component in 0..transfer.components.len() {
                copy.add(component)
                    .write(from.add(component).read_unaligned().permute(&permutation));
            }
            return;
        }
        for lane in 0..V::WIDTH {
            let to = copy as usize + lane * scalar_bytes(transfer);
            move_lane::<V>(to, places.address(first + lane, offset), transfer);
        }
    }
}

#[inline(always)]
fn scalar_bytes(transfer: &Transfer) -> usize {
    if transfer.is_single { 4 } else { 8 }
}

/// Copies one number from each of the transfer's registers.
///
/// # Safety
/// Both addresses are valid for that.
#[inline(always)]
unsafe fn move_lane<V>(to: usize, from: usize, transfer: &Transfer) {
    for offset in (0..transfer.components.len()).map(|component| component * size_of::<V>()) {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            if transfer.is_single {
                *((to + offset) as *mut f32) = *((from + offset) as *const f32);
            } else {
                *((to + offset) as *mut f64) = *((from + offset) as *const f64);
            }
        }
    }
}
