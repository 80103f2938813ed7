//! A batch's loads and stores: whole vectors where its items are adjacent, else lane by lane.

use std::hint::black_box;

use super::registers::{BATCH, Registers};
use crate::math::simd::{
    Element, Lanes, MAX_LANES, Permutation, Simd, Vectorised, prefetch, prefetch_bytes,
};
use crate::runtime::trace::program::{Id, Operand};
use crate::runtime::{Layout, Storage};

/// How far along a plain array the prefetches run ahead.
const AHEAD_BYTES: usize = 2048;

/// Loads or stores a register whose numbers lie side by side from `at` on.
///
/// # Safety
/// A whole batch of them is valid.
#[inline(always)]
pub unsafe fn own_items<V: Lanes<Scalar = f64>>(
    registers: Registers,
    value: Id,
    at: *mut f64,
    stores: bool,
) {
    prefetch_bytes(at as usize + AHEAD_BYTES, 8 * BATCH);
    let (reader, writer) = (registers.reader::<V>(value), registers.writer(value));
    for k in 0..BATCH / V::WIDTH {
        // SAFETY: the caller vouches for the numbers.
        unsafe {
            if stores {
                reader.get(k).store(at.add(k * V::WIDTH));
            } else {
                writer.set(k, V::load(at.add(k * V::WIDTH)));
            }
        }
    }
}

/// A load or, with `STORES`, a store. Panics if a member or an item is out of bounds.
///
/// Whoever runs it vouches that the operand's addresses are valid for its length.
pub struct LoadOrStore<'a, const STORES: bool> {
    pub registers: Registers<'a>,
    pub operand: &'a Operand,
    pub parameters: &'a [u64],
    /// The first component.
    pub first: usize,
    /// The registers of the member and the item, then those of the components.
    pub ids: &'a [Id],
    /// The lanes that count. The others repeat the last of them.
    pub active: usize,
}

impl<const STORES: bool> Vectorised for &LoadOrStore<'_, STORES> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self) {
        match self.operand.layout.storage {
            Storage::F64 => self.reals::<S::F64, f64>(),
            Storage::F32 => self.reals::<S::F64, f32>(),
            Storage::I16 => self.reals::<S::F64, i16>(),
            Storage::U32 => self.load_ints(),
        }
    }
}

/// The checked places of a batch.
pub struct Places<'a> {
    layout: &'a Layout,
    pub items: &'a [u32; BATCH],
    members: &'a [u32; BATCH],
    bases: &'a [u64],
    one_member: bool,
    /// Whether the items of the whole batch count up by one.
    consecutive: bool,
}

impl<'a> Places<'a> {
    /// Those in the registers of a member and an item. Panics if an item is out of bounds.
    #[inline(always)]
    pub fn checked(
        registers: Registers<'a>,
        operand: &'a Operand,
        parameters: &'a [u64],
        ids: [Id; 2],
    ) -> Self {
        // SAFETY: no output of a step shares a register with its inputs.
        let [members, items]: [&[u32; BATCH]; 2] =
            unsafe { [&*registers.address(ids[0]).cast(), &*registers.address(ids[1]).cast()] };
        let (mut last, mut spread, mut gaps) = (0, 0, 0);
        for lane in 0..BATCH {
            last = items[lane].max(last);
            spread |= members[lane] ^ members[0];
            gaps |= items[lane].wrapping_sub(lane as u32) ^ items[0];
        }
        let Operand { parameter, members: count, ref layout } = *operand;
        let within = u64::from(last) < parameters[parameter];
        assert!(within, "a kernel reaches past the end of a buffer");
        let bases = &parameters[parameter + 1..][..count];
        // Comparing each lane apart, as the compiler would, takes longer than all the rest.
        let one_member = black_box(spread) == 0;
        Self { layout, items, members, bases, one_member, consecutive: black_box(gaps) == 0 }
    }

    /// Where the first component of a lane's item is. Panics if its member is out of bounds.
    #[inline(always)]
    pub fn address(&self, lane: usize, offset: usize) -> usize {
        let item = self.layout.item_offset(self.items[lane] as usize);
        self.bases[self.members[lane] as usize] as usize + item + offset
    }

    /// Whether `width` lanes from `first` on have the items of one register, in any order.
    #[inline(always)]
    pub fn share_a_register(&self, first: usize, width: usize) -> bool {
        let items = &self.items[first..][..width];
        let mut spread = 0;
        for lane in 0..width {
            spread |= items[lane] ^ items[0];
        }
        self.one_member && (spread as usize) < width
    }

    /// Whether they have them in their order.
    #[inline(always)]
    pub fn fill_a_register(&self, first: usize, width: usize) -> bool {
        // Two lanes at a time, which is quicker than comparing vectors and gathering the verdicts.
        let (pairs, _) = self.items[first..][..width].as_chunks::<2>();
        let leader = u64::from(pairs[0][0]) & !(width as u64 - 1);
        let expected = leader << 32 | leader | 1 << 32;
        let mut gaps = 0;
        for k in 0..width / 2 {
            let pair = u64::from(pairs[k][0]) | u64::from(pairs[k][1]) << 32;
            gaps |= pair ^ (expected + k as u64 * (2 << 32 | 2));
        }
        gaps == 0 && self.one_member
    }
}

impl<const STORES: bool> LoadOrStore<'_, STORES> {
    #[inline(always)]
    fn places(&self) -> Places<'_> {
        Places::checked(self.registers, self.operand, self.parameters, [self.ids[0], self.ids[1]])
    }

    #[inline(always)]
    fn load_ints(&self) {
        assert!(!STORES, "kernels store only reals");
        let places = self.places();
        let layout = &self.operand.layout;
        assert!(layout.is_flat() && places.one_member, "integers are in plain tables");
        let base = places.bases[places.members[0] as usize] as usize + layout.start;
        let table = base as *const u32;
        let to = self.registers.address(self.ids[2]).cast::<u32>();
        if places.consecutive && layout.components == 1 {
            let from = table.wrapping_add(places.items[0] as usize);
            prefetch_bytes(from as usize + 4 * BATCH, 4 * BATCH);
            // SAFETY: `places` checked the items.
            return unsafe { to.cast::<[u32; BATCH]>().write(from.cast::<[u32; BATCH]>().read()) };
        }
        for lane in 0..BATCH {
            let word = places.items[lane] as usize * layout.components + self.first;
            // SAFETY: `places` checked the items, and tracing the component.
            unsafe { to.add(lane).write(table.add(word).read()) };
        }
    }

    #[inline(always)]
    fn reals<V: Lanes<Scalar = f64>, T: Element>(&self) {
        let places = self.places();
        let layout = &self.operand.layout;
        let values = &self.ids[2..];
        let registers = self.registers;
        // On the CPU an item's components are evenly spaced: a row of lanes apart, or adjacent.
        let stride = if layout.is_flat() { size_of::<T>() } else { layout.lanes * size_of::<T>() };
        assert!(layout.is_flat() || layout.chunk == 1, "this is the layout of a GPU");
        let offset = self.first * stride;
        let side_by_side = layout.chunk == 1 && places.one_member;
        // The next batch most likely wants the items that follow these.
        let ahead = layout.item_offset(BATCH) - layout.start;
        // SAFETY: `places` checked the items, and tracing the components. Idle lanes repeat an
        // item, so a vector that has any is not taken for adjacent. Blocks are stored whole.
        unsafe {
            for k in 0..BATCH / V::WIDTH {
                let first = k * V::WIDTH;
                let items = &places.items[first..][..V::WIDTH];
                let mut gaps = 0;
                for lane in 0..V::WIDTH {
                    gaps |= items[lane] ^ items[0].wrapping_add(lane as u32);
                }
                let room = layout.lanes - (items[0] as usize & (layout.lanes - 1));
                let mut at = places.address(first, offset);
                if side_by_side && gaps == 0 && room >= V::WIDTH {
                    for &value in values {
                        prefetch((at + ahead) as *const u8);
                        if STORES {
                            registers.reader::<V>(value).get(k).store(at as *mut T);
                        } else {
                            registers.writer(value).set(k, V::load(at as *const T));
                        }
                        at += stride;
                    }
                    continue;
                }
                // Neighbours across a cut are those of one vector, in another order.
                if !STORES
                    && side_by_side
                    && !layout.is_flat()
                    && places.share_a_register(first, V::WIDTH)
                {
                    let mut sources = [0; MAX_LANES];
                    for lane in 0..V::WIDTH {
                        sources[lane] = items[lane] % V::WIDTH as u32;
                    }
                    let permutation = Permutation::new(&sources, 8);
                    at -= sources[0] as usize * size_of::<T>();
                    for &value in values {
                        prefetch((at + ahead) as *const u8);
                        registers
                            .writer(value)
                            .set(k, V::load(at as *const T).permute(&permutation));
                        at += stride;
                    }
                    continue;
                }
                // A table's entry is often the same for all threads.
                if !STORES && places.one_member && items.iter().all(|&item| item == items[0]) {
                    for &value in values {
                        registers.writer(value).set(k, V::splat((at as *const T).read().to()));
                        at += stride;
                    }
                    continue;
                }
                let mut starts = [0; MAX_LANES];
                for lane in 0..V::WIDTH {
                    starts[lane] = places.address(first + lane, offset);
                }
                for (component, &value) in values.iter().enumerate() {
                    self.lanes::<V, T>(value, k, &starts, component * stride);
                }
            }
        }
    }

    /// Moves vector `k` of a register, whose numbers are `offset` past `starts`.
    #[inline(always)]
    unsafe fn lanes<V: Lanes<Scalar = f64>, T: Element>(
        &self,
        value: Id,
        k: usize,
        starts: &[usize; MAX_LANES],
        offset: usize,
    ) {
        let mut reals = if STORES {
            self.registers.reader::<V>(value).get(k).to_array()
        } else {
            [0.0; MAX_LANES]
        };
        // SAFETY: the caller vouches for the memory, and no register is wider than `reals`.
        unsafe {
            for lane in 0..V::WIDTH {
                let at = (starts[lane] + offset) as *mut T;
                if !STORES {
                    reals[lane] = at.read().to();
                } else if k * V::WIDTH + lane < self.active {
                    at.write(reals[lane].to());
                }
            }
            if !STORES {
                self.registers.writer(value).set(k, V::load(reals.as_ptr()));
            }
        }
    }
}
