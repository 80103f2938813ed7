//! The distributed lattice and the fields on it.

mod geometry;

pub(crate) use geometry::{AXES, MAX_EXTENT, coordinates, natural};
pub use geometry::{Geometry, GeometryError};
