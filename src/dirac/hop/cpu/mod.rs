//! The hopping term on SIMD lanes: a register holds one number of several sites.
//!
//! A group's links are decoded once and serve every column.

mod ahead;
mod algebra;
mod finish;
mod links;
mod neighbour;
mod route;
mod stencil;
mod sweep;

use std::ops::Range;

use neighbour::{Column, half_spinor};
pub use stencil::Stencil;
use sweep::Sweep;

use super::Launch;
use crate::lattice::stencil::{Region, Typed, dispatch, face_room};
use crate::math::simd::{Element, Lanes};

/// # Safety
/// The launch's fields and halos are open, and fit the stencil.
pub unsafe fn compute(stencil: &Stencil, launch: &Launch, region: Region) {
    let regions: &[_] = match region {
        _ if launch.input.is_empty() => &[&stencil.interior, &stencil.boundary],
        Region::Interior => &[&stencil.interior],
        Region::Boundary => &[&stencil.boundary],
        Region::Whole => &[&stencil.interior, &stencil.boundary],
    };
    let device = launch.lattice.device();
    let routes = regions.iter().map(|routes| routes.for_columns(launch.out.len()));
    for visits in routes.filter(|visits| !visits.is_empty()) {
        device.workers().balance(visits.len(), 32 / launch.out.len(), &|pieces| {
            dispatch(
                launch.lattice,
                launch.options.precision,
                Sweep { stencil, launch, visits, pieces },
            );
        });
    }
}

/// # Safety
/// As for [`compute`].
pub unsafe fn pack(stencil: &Stencil, launch: &Launch) {
    let count = stencil.faces.iter().map(Vec::len).sum();
    launch.lattice.device().workers().split(count, 256 / launch.out.len(), &|part| {
        dispatch(launch.lattice, launch.options.precision, Pack { stencil, launch, part });
    });
}

/// One thread's share of the groups of all faces, counted face after face.
struct Pack<'a> {
    stencil: &'a Stencil,
    launch: &'a Launch<'a>,
    part: Range<usize>,
}

impl Typed for Pack<'_> {
    #[inline(always)]
    fn run<V: Lanes, T: Element>(self) {
        let Self { stencil, launch, mut part } = self;
        let inputs = Column::all(launch);
        for q in 0..8 {
            let d = q ^ usize::from(launch.dagger);
            let (face, room) = (&stencil.faces[d], face_room(launch.lattice, d / 2) / V::WIDTH);
            for (column, input) in inputs.iter().enumerate() {
                for group in part.start..part.end.min(face.len()) {
                    // SAFETY: the caller of `pack` vouches for the input and the faces.
                    unsafe {
                        let half = half_spinor::<V, T>(stencil, face[group], input, q, d);
                        (launch.faces.sent[d] as *mut [V; 12])
                            .add(column * room + group)
                            .write(half);
                    }
                }
            }
            part = part.start.saturating_sub(face.len())..part.end.saturating_sub(face.len());
        }
        debug_assert!(part.is_empty());
    }
}
