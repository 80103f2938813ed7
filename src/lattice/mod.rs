//! The distributed lattice, the fields on it, and kernels over its sites.

mod algebra;
mod arrays;
mod block;
mod distributed;
mod field;
mod field_ref;
mod geometry;
mod halo;
mod host;
mod kernel;
mod layers;
mod noise;
pub(crate) mod rounded;
mod site;
pub(crate) mod sitemap;
mod slices;
pub(crate) mod stencil;
mod tables;
#[cfg(test)]
mod tests;
mod transport;
mod view;

pub(crate) use arrays::Packing;
pub(crate) use block::{Block, Domain};
pub use distributed::{Lattice, LatticeError};
pub(crate) use field::Encoding;
pub use field::{Field, Parity, Sites};
pub use field_ref::{FieldRef, FieldRefs};
pub(crate) use geometry::{AXES, MAX_EXTENT, coordinates, least_halo, natural};
pub use geometry::{Geometry, GeometryError};
pub(crate) use halo::Shift;
pub use kernel::SiteKernel;
pub use site::Site;
pub(crate) use slices::{CELL, Cells};
pub use transport::Transport;
pub(crate) use transport::Transports;
