//! Where each index of a view lies in its buffer. No two indices share an element.

use std::ops::{Range, RangeFull};

use super::ViewError;

/// The most dimensions of a view.
pub const MAX_RANK: usize = 8;

/// What a subview keeps of one dimension. An index, a range and `..` convert to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slice {
    /// Every index.
    All,
    /// One index. The subview loses the dimension.
    At(usize),
    /// The indices of a range, and the step between them.
    Step(Range<usize>, usize),
}

impl From<usize> for Slice {
    fn from(index: usize) -> Self {
        Self::At(index)
    }
}

impl From<Range<usize>> for Slice {
    fn from(range: Range<usize>) -> Self {
        Self::Step(range, 1)
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self::All
    }
}

impl Slice {
    fn range_and_step(&self, extent: usize) -> (Range<usize>, usize) {
        match self {
            Self::All => (0..extent, 1),
            Self::At(index) => (*index..index.saturating_add(1), 1),
            Self::Step(range, step) => (range.clone(), *step),
        }
    }

    /// Whether two valid slices of one dimension share an index.
    pub(super) fn meets(&self, other: &Self, extent: usize) -> bool {
        let [(a, a_step), (b, b_step)] = [self, other].map(|slice| slice.range_and_step(extent));
        a.step_by(a_step).any(|i| b.contains(&i) && (i - b.start).is_multiple_of(b_step))
    }
}

/// The extents of a view and its layout: element = offset + Σ index × stride.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    extents: Vec<usize>,
    strides: Vec<usize>,
    offset: usize,
}

impl Mapping {
    /// The contiguous layout whose first index runs fastest, as in Fortran.
    pub fn left(extents: &[usize]) -> Result<Self, ViewError> {
        Self::strided(extents, &running_products(extents.iter()))
    }

    /// The contiguous layout whose last index runs fastest, as in C.
    pub fn right(extents: &[usize]) -> Result<Self, ViewError> {
        let mut strides = running_products(extents.iter().rev());
        strides.reverse();
        Self::strided(extents, &strides)
    }

    /// A layout with these strides, counted in elements. Each stride must step over all that the
    /// smaller ones reach.
    pub fn strided(extents: &[usize], strides: &[usize]) -> Result<Self, ViewError> {
        if !(1..=MAX_RANK).contains(&extents.len()) {
            return Err(ViewError::Rank(extents.len()));
        }
        if strides.len() != extents.len() {
            return Err(ViewError::Count { rank: extents.len(), given: strides.len() });
        }
        let mapping = Self { extents: extents.to_vec(), strides: strides.to_vec(), offset: 0 };
        let mut reach = 0usize;
        for d in mapping.order().into_iter().filter(|_| !mapping.is_empty()) {
            if extents[d] > 1 && strides[d] <= reach {
                return Err(ViewError::Strides {
                    extents: mapping.extents,
                    strides: mapping.strides,
                });
            }
            reach = reach.saturating_add((extents[d] - 1).saturating_mul(strides[d]));
            if reach >= isize::MAX as usize / size_of::<f64>() {
                return Err(ViewError::TooLarge(mapping.extents));
            }
        }
        Ok(mapping)
    }

    /// The length of each dimension.
    pub fn extents(&self) -> &[usize] {
        &self.extents
    }

    /// The elements between neighbours along each dimension.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.extents.iter().product() }
    }

    /// Whether an extent is zero.
    pub fn is_empty(&self) -> bool {
        self.extents.contains(&0)
    }

    /// The place of `index` among the buffer's elements, if the view has that index.
    pub fn position(&self, index: &[usize]) -> Option<usize> {
        let inside = index.len() == self.extents.len()
            && index.iter().zip(&self.extents).all(|(i, extent)| i < extent);
        let steps = index.iter().zip(&self.strides).map(|(i, stride)| i * stride);
        inside.then(|| self.offset + steps.sum::<usize>())
    }

    pub(super) fn offset(&self) -> usize {
        self.offset
    }

    /// The elements that a buffer needs.
    pub(super) fn end(&self) -> usize {
        let last: Vec<_> = self.extents.iter().map(|extent| extent.saturating_sub(1)).collect();
        self.position(&last).map_or(0, |position| position + 1)
    }

    /// The dimensions, the fastest first.
    pub(super) fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.extents.len()).collect();
        order.sort_by_key(|&d| self.strides[d]);
        order
    }

    /// The contiguous layout of the same extents and order.
    pub(super) fn packed(&self) -> Self {
        let order = self.order();
        let mut strides = self.strides.clone();
        let products = running_products(order.iter().map(|&d| &self.extents[d]));
        order.iter().zip(products).for_each(|(&d, stride)| strides[d] = stride);
        Self { extents: self.extents.clone(), strides, offset: 0 }
    }

    pub(super) fn select(&self, slices: &[Slice]) -> Result<Self, ViewError> {
        if slices.len() != self.extents.len() {
            return Err(ViewError::Count { rank: self.extents.len(), given: slices.len() });
        }
        let mut part = Self { extents: Vec::new(), strides: Vec::new(), offset: self.offset };
        for (dimension, slice) in slices.iter().enumerate() {
            let (extent, stride) = (self.extents[dimension], self.strides[dimension]);
            let (range, step) = slice.range_and_step(extent);
            if range.start > range.end || range.end > extent || step == 0 {
                return Err(ViewError::Slice { dimension, extent, slice: slice.clone() });
            }
            // These saturate only where the result is empty, or never takes a step.
            part.offset = part.offset.saturating_add(range.start.saturating_mul(stride));
            if !matches!(slice, Slice::At(_)) {
                part.extents.push(range.len().div_ceil(step));
                part.strides.push(stride.saturating_mul(step));
            }
        }
        if part.extents.is_empty() { Err(ViewError::Rank(0)) } else { Ok(part) }
    }
}

/// The product of the extents before each.
fn running_products<'a>(extents: impl Iterator<Item = &'a usize>) -> Vec<usize> {
    let step = |product: &mut usize, extent: &usize| {
        Some(std::mem::replace(product, product.saturating_mul(*extent)))
    };
    extents.scan(1, step).collect()
}
