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

use std::marker::PhantomData;
use std::ops::Range;

use neighbour::{Column, half_spinor};
pub use stencil::Stencil;
use sweep::Sweep;

use super::{Launch, Region};
use crate::math::simd::{Element, Lanes, Simd, Vectorised};
use crate::runtime::Precision;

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
            dispatch(launch, Sweep { stencil, launch, visits, pieces });
        });
    }
}

/// # Safety
/// As for [`compute`].
pub unsafe fn pack(stencil: &Stencil, launch: &Launch) {
    let count = stencil.faces.iter().map(Vec::len).sum();
    launch.lattice.device().workers().split(count, 256 / launch.out.len(), &|part| {
        dispatch(launch, Pack { stencil, launch, part });
    });
}

/// Work on registers `V` and stored numbers `T`.
trait Typed {
    /// Must be `#[inline(always)]`.
    fn run<V: Lanes, T: Element>(self);
}

/// Gives each precision a function of its own, which keeps them small enough to compile quickly.
fn dispatch(launch: &Launch, work: impl Typed) {
    struct Storing<W, T>(W, PhantomData<T>);

    macro_rules! storing {
        ($($stored:ty => $register:ident),*) => {$(
            impl<W: Typed> Vectorised for Storing<W, $stored> {
                type Output = ();
                #[inline(always)]
                fn run<S: Simd>(self) {
                    self.0.run::<S::$register, $stored>();
                }
            }
        )*};
    }
    storing!(f64 => F64, f32 => F32, i16 => F32);

    let level = launch.lattice.device().level();
    match launch.options.precision {
        Precision::Double => level.run(Storing(work, PhantomData::<f64>)),
        Precision::Single => level.run(Storing(work, PhantomData::<f32>)),
        Precision::Half => level.run(Storing(work, PhantomData::<i16>)),
    }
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
            let (face, room) = (&stencil.faces[d], launch.face_room(d / 2) / V::WIDTH);
            for (column, input) in inputs.iter().enumerate() {
                for group in part.start..part.end.min(face.len()) {
                    // SAFETY: the caller of `pack` vouches for the input and the faces.
                    unsafe {
                        let half = half_spinor::<V, T>(stencil, face[group], input, q, d);
                        (launch.sent[d] as *mut [V; 12]).add(column * room + group).write(half);
                    }
                }
            }
            part = part.start.saturating_sub(face.len())..part.end.saturating_sub(face.len());
        }
        debug_assert!(part.is_empty());
    }
}
