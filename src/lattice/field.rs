//! Fields: a fixed number of reals on each site, in the layout that the device likes.

use std::ops::Range;

use super::Lattice;
use super::sitemap::SiteMap;
use crate::runtime::{Buffer, Device, Layout, Precision, Storage};

/// The most reals on a site, which keeps every size and offset far from overflow.
const MAX_COMPONENTS: usize = 1 << 16;

/// Whether x + y + z + t is even or odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parity {
    /// The sites with an even sum of coordinates.
    Even,
    /// The sites with an odd sum of coordinates.
    Odd,
}

impl Parity {
    /// Even, then odd.
    pub const BOTH: [Self; 2] = [Self::Even, Self::Odd];

    /// The parity of the neighbours.
    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

/// The sites on which a field lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sites {
    /// Those of one parity.
    Only(Parity),
    /// All, so that kernels may also read the field up to `halo` steps away along each axis.
    All {
        /// Any depth, even one beyond the extent of a rank's box.
        halo: usize,
    },
}

impl Sites {
    /// The depth of the halo.
    pub(super) fn halo(self) -> usize {
        match self {
            Self::Only(_) => 0,
            Self::All { halo } => halo,
        }
    }
}

/// How a field stores its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Double,
    Single,
    /// 16-bit integers, and for each site a single-precision factor that makes the largest 32767.
    Scaled,
    /// 16-bit integers for numbers from −1 to 1.
    Fixed,
}

impl From<Precision> for Encoding {
    fn from(precision: Precision) -> Self {
        match precision {
            Precision::Double => Self::Double,
            Precision::Single => Self::Single,
            Precision::Half => Self::Scaled,
        }
    }
}

impl Encoding {
    /// The layout of the numbers, and of the sites' factors if there are any.
    pub fn layouts(self, device: &Device, components: usize) -> (Layout, Option<Layout>) {
        let storage = match self {
            Self::Double => Storage::F64,
            Self::Single => Storage::F32,
            Self::Scaled | Self::Fixed => Storage::I16,
        };
        let numbers = Layout::blocked(device, storage, components);
        if self != Self::Scaled {
            return (numbers, None);
        }
        let factors = Layout::blocked(device, Storage::F32, 1);
        let block_bytes = numbers.block_bytes + factors.block_bytes;
        let factors = Layout { block_bytes, start: numbers.block_bytes, ..factors };
        (Layout { block_bytes, ..numbers }, Some(factors))
    }
}

/// Reals on the sites of a lattice. A new field is zero, and takes no memory until it is used.
pub struct Field {
    lattice: Lattice,
    sites: Sites,
    encoding: Encoding,
    layout: Layout,
    /// They follow each other in the buffer, and each lies as a field of its own would.
    layers: usize,
    buffer: Buffer,
    /// Whether the halo holds the neighbouring ranks' present values.
    pub(super) halo_is_fresh: bool,
}

impl Field {
    /// A field of `components` doubles on each site.
    ///
    /// # Panics
    /// Unless there are 1 to 65,536 components, and the box with its halo has at most 2²⁸ sites.
    pub fn new(lattice: &Lattice, sites: Sites, components: usize) -> Self {
        Self::encoded(lattice, sites, components, Encoding::Double)
    }

    /// As [`Field::new`], in any precision. Kernels and fused passes take all three, but a field in
    /// 16 bits must be [converted](Field::converted) to be exchanged, imported or exported.
    pub fn in_precision(
        lattice: &Lattice,
        sites: Sites,
        components: usize,
        precision: Precision,
    ) -> Self {
        Self::encoded(lattice, sites, components, precision.into())
    }

    pub(crate) fn encoded(
        lattice: &Lattice,
        sites: Sites,
        components: usize,
        encoding: Encoding,
    ) -> Self {
        assert!(
            (1..=MAX_COMPONENTS).contains(&components),
            "a field has 1 to {MAX_COMPONENTS} components, not {components}"
        );
        let halo = sites.halo();
        assert!(
            lattice.geometry().has_room_for_halo(halo),
            "a halo {halo} sites deep takes a rank past the limit of 2^28 sites"
        );
        let (layout, _) = encoding.layouts(lattice.device(), components);
        let buffer = Buffer::new(lattice.device(), layout.bytes(indices(lattice, sites).len()));
        let lattice = lattice.clone();
        Self { lattice, sites, encoding, layout, layers: 1, buffer, halo_is_fresh: true }
    }

    /// A zero field with this many layers of the same kind, such as the slices of a fifth dimension.
    /// Fused passes and solvers take all layers as one column, and a kernel [picks](super::FieldRef::layer) among them.
    ///
    /// # Panics
    /// Unless there is one layer, or several on one parity with fewer than 2³² sites in all.
    pub fn with_layers(self, layers: usize) -> Self {
        let items = layers.saturating_mul(self.indices().len());
        assert!(
            layers == 1 || self.parity().is_some() && (1..1 << 32).contains(&items),
            "this field cannot have {layers} layers"
        );
        let buffer = Buffer::new(self.lattice.device(), self.layout.bytes(items));
        Self { layers, buffer, halo_is_fresh: true, ..self }
    }

    /// A zero field of the same kind.
    pub fn zeros_like(&self) -> Self {
        self.zeros_on(self.sites)
    }

    /// The same on other sites.
    pub fn zeros_on(&self, sites: Sites) -> Self {
        Self::encoded(&self.lattice, sites, self.components(), self.encoding).layered_like(self)
    }

    /// The same in another precision.
    pub fn zeros_in(&self, precision: Precision) -> Self {
        Self::in_precision(&self.lattice, self.sites, self.components(), precision)
            .layered_like(self)
    }

    fn layered_like(self, other: &Self) -> Self {
        if other.layers == 1 { self } else { self.with_layers(other.layers) }
    }

    /// The lattice that it lives on.
    pub fn lattice(&self) -> &Lattice {
        &self.lattice
    }

    /// The sites that it lives on.
    pub fn sites(&self) -> Sites {
        self.sites
    }

    /// The parity of its sites, unless it has both.
    pub fn parity(&self) -> Option<Parity> {
        match self.sites {
            Sites::Only(parity) => Some(parity),
            Sites::All { .. } => None,
        }
    }

    /// How its numbers are stored.
    pub fn precision(&self) -> Precision {
        match self.encoding {
            Encoding::Double => Precision::Double,
            Encoding::Single => Precision::Single,
            Encoding::Scaled | Encoding::Fixed => Precision::Half,
        }
    }

    /// The reals on each site of a layer.
    pub fn components(&self) -> usize {
        self.layout.components
    }

    /// 1, unless it was made [with more](Field::with_layers).
    pub fn layers(&self) -> usize {
        self.layers
    }

    /// The bytes from one layer to the next.
    pub(crate) fn layer_bytes(&self) -> usize {
        self.layout.bytes(self.indices().len())
    }

    /// The complex numbers that it has on all ranks.
    pub(crate) fn dimension(&self) -> usize {
        let halves = if self.parity().is_some() { 1 } else { 2 };
        self.lattice.geometry().volume() / 2 * halves * self.layers * self.components().div_ceil(2)
    }

    /// Sets the field to zero, and gives up its memory until it is next used.
    pub fn clear(&mut self) {
        self.buffer.clear();
        self.halo_is_fresh = true;
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub(crate) fn buffer_mut(&mut self) -> &mut Buffer {
        self.halo_is_fresh = false;
        &mut self.buffer
    }

    /// The indices of the site map that the field holds.
    pub(super) fn indices(&self) -> Range<usize> {
        indices(&self.lattice, self.sites)
    }

    /// The same without the halo.
    pub(super) fn own_indices(&self) -> Range<usize> {
        indices(&self.lattice, self.parity().map_or(Sites::All { halo: 0 }, Sites::Only))
    }
}

fn indices(lattice: &Lattice, sites: Sites) -> Range<usize> {
    let stride = lattice.map().parity_stride();
    match sites {
        Sites::Only(parity) => parity as usize * stride..(parity as usize + 1) * stride,
        Sites::All { halo } => 0..SiteMap::count_for(lattice.geometry(), halo),
    }
}
