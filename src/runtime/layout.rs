//! How numbers lie in a buffer.

use super::Device;

/// The type of a stored number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    F64,
    F32,
    I16,
    U32,
}

impl Storage {
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 | Self::U32 => 4,
            Self::I16 => 2,
        }
    }

    pub const fn cuda_type(self) -> &'static str {
        match self {
            Self::F64 => "double",
            Self::F32 => "float",
            Self::I16 => "short",
            Self::U32 => "unsigned",
        }
    }
}

/// Items of several components each, stored as `[block][component / chunk][lane][chunk]`.
///
/// On the CPU a block's lanes are those of a register and a chunk is one number, so that each
/// component is one aligned load. On a GPU the lanes are those of a warp and a chunk is 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub storage: Storage,
    pub components: usize,
    /// A power of two.
    pub lanes: usize,
    pub chunk: usize,
    /// The bytes from one block to the next, which may hold other data too.
    pub block_bytes: usize,
    /// Where this data starts in a block.
    pub start: usize,
}

impl Layout {
    /// The lanes of a layout that is one endless block.
    const ENDLESS: usize = 1 << 32;

    /// A plain array of items whose components are adjacent.
    pub const fn flat(storage: Storage, components: usize) -> Self {
        Self {
            storage,
            components,
            lanes: Self::ENDLESS,
            chunk: components,
            block_bytes: 0,
            start: 0,
        }
    }

    /// The layout that suits `device`.
    pub fn blocked(device: &Device, storage: Storage, components: usize) -> Self {
        let (lanes, chunk) = if device.is_gpu() {
            (32, (16 / storage.bytes()).min(1 << components.trailing_zeros()))
        } else {
            // 16-bit numbers are computed with in single precision.
            (device.level().bytes() / storage.bytes().max(4), 1)
        };
        let block_bytes = lanes * components * storage.bytes();
        Self { storage, components, lanes, chunk, block_bytes, start: 0 }
    }

    pub const fn is_flat(&self) -> bool {
        self.lanes == Self::ENDLESS
    }

    /// The size of a buffer for this many items.
    pub const fn bytes(&self, items: usize) -> usize {
        if self.is_flat() {
            items * self.chunk * self.storage.bytes()
        } else {
            items.div_ceil(self.lanes) * self.block_bytes
        }
    }

    /// Where an item starts. Add [`Layout::component_offset`] to reach one of its numbers.
    #[inline(always)]
    pub const fn item_offset(&self, item: usize) -> usize {
        (item >> self.lanes.trailing_zeros()) * self.block_bytes
            + self.start
            + (item & (self.lanes - 1)) * self.chunk * self.storage.bytes()
    }

    #[inline(always)]
    pub const fn component_offset(&self, component: usize) -> usize {
        if self.chunk == 1 {
            return component * self.lanes * self.storage.bytes();
        }
        (component / self.chunk * self.lanes * self.chunk + component % self.chunk)
            * self.storage.bytes()
    }
}
