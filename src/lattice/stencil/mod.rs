//! What the tuned hopping terms of all actions share.
//!
//! Each takes fields of one parity to the other. Side d = 2μ of a site lies forward along μ, and d + 1
//! backward. The faces of a box travel as `messages` while its interior is computed. A CPU finds
//! neighbours by `registers` of sites, and a GPU deals sites to threads by `tiles`.

mod backend;
mod columns;
mod messages;
mod registers;
mod tiles;
mod tuned;

pub use backend::{Backend, Kernels};
pub use columns::{Operands, Product};
pub use messages::{Boundary, Faces, Region, face_room};
pub use registers::{IN_HALO, Source, Sources, Typed, dispatch};
pub use tiles::{Blocks, Shape, Tiling, push_columns};
pub use tuned::TunedKernel;
