//! What can go wrong with a view.

use super::Slice;
use crate::runtime::Error;

/// Why a view could not be made, filled or copied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ViewError {
    /// Too few or too many dimensions.
    #[error("a view has 1 to 8 dimensions, not {0}")]
    Rank(usize),
    /// The strides or slices are not one for each dimension.
    #[error("a view of {rank} dimensions needs as many strides or slices, not {given}")]
    #[non_exhaustive]
    Count {
        /// The dimensions.
        rank: usize,
        /// The strides or slices.
        given: usize,
    },
    /// The strides could give two indices one element.
    #[error(
        "with the extents {extents:?}, the strides {strides:?} interleave; each stride must exceed \
         the farthest element that the smaller ones reach"
    )]
    #[non_exhaustive]
    Strides {
        /// The extents.
        extents: Vec<usize>,
        /// The strides.
        strides: Vec<usize>,
    },
    /// The elements cannot be addressed.
    #[error("a view of extents {0:?} spans 2^63 bytes or more")]
    TooLarge(Vec<usize>),
    /// A slice leaves its dimension, runs backwards or has a step of zero.
    #[error("{slice:?} is no part of dimension {dimension}, whose indices are 0..{extent}")]
    #[non_exhaustive]
    Slice {
        /// The dimension, from 0.
        dimension: usize,
        /// Its length.
        extent: usize,
        /// The slice.
        slice: Slice,
    },
    /// The two sides of a copy differ in rank or extents.
    #[error("cannot copy a view of extents {from:?} to one of extents {to:?}")]
    #[non_exhaustive]
    Extents {
        /// The destination's.
        to: Vec<usize>,
        /// The source's.
        from: Vec<usize>,
    },
    /// The two sides of a copy share some elements, and are not identical.
    #[error("the source and destination of a copy overlap; copy through another view")]
    Overlap,
    /// The views and the stream are not all of one device.
    #[error("the views and the stream of a fill or copy must belong to one device")]
    OtherDevice,
    /// The device failed.
    #[error(transparent)]
    Runtime(#[from] Error),
}
