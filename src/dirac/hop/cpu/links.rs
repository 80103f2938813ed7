//! A group's eight links and their factors, ready to multiply.

use super::algebra::{Link, Pair, multiply, rows_from_eight, third_row, unroll};
use super::stencil::Stencil;
use crate::dirac::Compression;
use crate::dirac::hop::Launch;
use crate::lattice::FIXED_ONE;
use crate::math::simd::{Element, Lanes};

/// Everything is indexed by the hop.
pub struct Links<V> {
    /// The factors within the box and at its edge, and those of the present group.
    bulk_and_edge: [[V; 2]; 8],
    factors: [V; 8],
    /// All bits for each hop whose two factors differ, and the edges that `factors` is meant for.
    uneven: [u16; 8],
    edges: u128,
    /// A bit for each hop whose link is the unit matrix.
    units: u8,
    twists: [Option<Pair<V>>; 8],
    /// Whether the first two rows serve as they are stored, and whether the third is then missing.
    in_place: bool,
    lacks_third: bool,
    /// The present group's links in the field.
    stored: *const Pair<V>,
    decoded: [[Pair<V>; 9]; 8],
}

impl<V: Lanes> Links<V> {
    #[inline(always)]
    pub fn new<T: Element>(launch: &Launch) -> Self {
        let (zero, compression) = (V::splat(0.0), launch.options.compression);
        let mut links = Self {
            bulk_and_edge: [[zero; 2]; 8],
            factors: [zero; 8],
            uneven: [0; 8],
            edges: 0,
            units: 0,
            twists: [None; 8],
            in_place: size_of::<T>() > 2 && compression != Compression::Eight,
            lacks_third: false,
            stored: std::ptr::null(),
            decoded: [[[zero; 2]; 9]; 8],
        };
        for d in 0..8 {
            let [bulk, edge] = launch.factors(d);
            links.bulk_and_edge[d] = [V::splat(bulk), V::splat(edge)];
            links.factors[d] = V::splat(bulk);
            links.uneven[d] = if bulk.to_bits() == edge.to_bits() { 0 } else { u16::MAX };
            if let Some(phase) = launch.twist(d / 2) {
                let im = if d % 2 == 0 { phase.im } else { -phase.im };
                links.twists[d] = Some([V::splat(phase.re), V::splat(im)]);
                links.in_place = false;
            }
        }
        links.lacks_third = links.in_place && compression == Compression::TwoRows;
        links
    }

    /// # Safety
    /// The launch's links are valid for `group`, and hold numbers of type `T`.
    #[inline(always)]
    pub unsafe fn move_to<T: Element>(&mut self, stencil: &Stencil, launch: &Launch, group: usize) {
        let edges = stencil.groups[group].edges;
        let relevant = bytemuck::cast::<_, u128>(edges) & bytemuck::cast::<_, u128>(self.uneven);
        if relevant != self.edges {
            self.edges = relevant;
            for (d, &[bulk, edge]) in self.bulk_and_edge.iter().enumerate() {
                // SAFETY: no register is wider than an entry of `edges`.
                let leaves = unsafe { V::load(stencil.edges[usize::from(edges[d])].as_ptr()) };
                self.factors[d] = leaves.if_less(V::splat(0.5), bulk, edge);
            }
        }
        if launch.options.temporal_gauge {
            self.units = u8::from(edges[6] == 0) << 6 | u8::from(edges[7] == 0) << 7;
        }
        let compression = launch.options.compression;
        let reals = compression as usize;
        let stored = (launch.links as *const T).wrapping_add(8 * group * reals * V::WIDTH);
        if !self.in_place {
            for d in 0..8 {
                if self.units >> d & 1 == 0 {
                    // SAFETY: the caller vouches for the links.
                    unsafe {
                        let stored = stored.add(d * reals * V::WIDTH);
                        decode(&mut self.decoded[d], stored, compression, self.twists[d]);
                    }
                }
            }
        }
        self.stored = stored.cast();
    }

    #[inline(always)]
    pub fn factors(&self) -> &[V; 8] {
        &self.factors
    }

    /// A bit for each hop whose link is promised to be the unit matrix. It is then not used.
    #[inline(always)]
    pub fn units(&self) -> u8 {
        self.units
    }

    /// A bit for each hop that lacks its third row after a move.
    #[inline(always)]
    pub fn incomplete(&self) -> u8 {
        if self.lacks_third { !self.units } else { 0 }
    }

    /// The present group's rows, which are valid until the links are used again.
    #[inline(always)]
    pub fn rows(&mut self) -> Rows<V> {
        let decoded: *mut Pair<V> = (&raw mut self.decoded).cast();
        let upper = if self.in_place { self.stored } else { decoded };
        let (stride, whole) = if self.lacks_third { (6, decoded) } else { (9, upper.cast_mut()) };
        Rows { upper, stride, third: whole.wrapping_add(6) }
    }
}

/// Where the first hop's rows are. The next hop's third row is nine entries on.
#[derive(Clone, Copy)]
pub struct Rows<V> {
    upper: *const Pair<V>,
    stride: usize,
    third: *mut Pair<V>,
}

impl<V: Lanes> Rows<V> {
    /// # Safety
    /// The rows are valid, and this hop is among the [`Links::incomplete`].
    #[inline(always)]
    pub unsafe fn complete(self, d: usize) {
        // SAFETY: the caller vouches for the rows, whose registers are aligned.
        unsafe {
            let third = third_row(&*self.upper.add(6 * d).cast());
            unroll!(j in [0, 1, 2] { *self.third.add(9 * d + j) = third[j] });
        }
    }

    /// # Safety
    /// The rows are valid, and this hop's are complete.
    #[inline(always)]
    pub unsafe fn get<'a>(self, d: usize) -> Link<'a, V> {
        // SAFETY: the caller vouches for the rows.
        unsafe { (&*self.upper.add(d * self.stride).cast(), &*self.third.add(9 * d).cast()) }
    }
}

/// # Safety
/// `stored` is valid for the registers of one link.
#[inline(always)]
unsafe fn decode<V: Lanes, T: Element>(
    link: &mut [Pair<V>; 9],
    stored: *const T,
    compression: Compression,
    twist: Option<Pair<V>>,
) {
    for (i, real) in link.as_flattened_mut()[..compression as usize].iter_mut().enumerate() {
        // SAFETY: the caller vouches for the link.
        let number = unsafe { V::load(stored.add(i * V::WIDTH)) };
        *real = if size_of::<T>() == 2 { number * V::splat(1.0 / FIXED_ONE) } else { number };
    }
    if compression == Compression::Eight {
        let rows = rows_from_eight(link.as_flattened());
        link[..6].copy_from_slice(&rows);
    }
    if compression != Compression::None
        && let Some((rows, third)) = link.split_first_chunk_mut()
    {
        third.copy_from_slice(&third_row(rows));
    }
    if let Some(twist) = twist {
        for entry in link {
            *entry = multiply(twist, *entry);
        }
    }
}
