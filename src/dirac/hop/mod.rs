//! The hopping term H, with a term on the site and an axpy fused in, on up to twelve columns.
//!
//! Hψ(x) = Σ_μ c_μ [(1 − γ_μ) U_μ(x) ψ(x + μ) + (1 + γ_μ) U_μ(x − μ)† ψ(x − μ)]
//!
//! Hop d = 2μ goes forward along μ and d + 1 backward; it meets projector d, or d xor 1 in H†.
//! Faces travel as projected half spinors while the interior is computed, and the boundary sites
//! are then computed whole. In a small box, a GPU waits for the faces and has one kernel for all.
//! A site's arithmetic is the same wherever its neighbours came from.

mod cpu;
mod gpu;
mod shape;

use std::sync::Arc;

use num_complex::Complex64;
pub use shape::Blocks;

use super::SPINOR_REALS;
use super::links::{Compression, hop_links};
use crate::gauge::Gauge;
use crate::lattice::{Field, Lattice, Parity, Shift, Sites};
use crate::runtime::driver::Address;
use crate::runtime::fused::{Epilogue, Fused};
use crate::runtime::{Buffer, MAX_COLUMNS, Precision, Result, Stream};

/// What multiplies the links of the hopping term, and how they are stored.
#[derive(Clone, Copy, Debug)]
pub struct HopOptions {
    pub precision: Precision,
    pub compression: Compression,
    /// c_μ of the three spatial directions; that of time is 1.
    pub spatial_factor: f64,
    /// The factors of hops across the global boundary.
    pub boundary: [f64; 4],
    /// The total angles, in units of π.
    pub twist: [f64; 4],
    /// Promises that time links are unit matrices except on the last slice, so they are skipped.
    pub temporal_gauge: bool,
    pub blocks: Blocks,
}

/// A matrix on each site that keeps the chiralities apart. `F` holds a block for each of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Diagonal<F> {
    /// Hermitian blocks, as of the clover term or its inverse.
    Hermitian(F),
    /// The same plus iμγ₅.
    Twisted(F, f64),
    /// The inverse of such a sum, or its adjoint, from the factors of `dirac::twisted`.
    Factors { blocks: F, mu: f64, is_adjoint: bool },
    /// a + ibγ₅, given a + ib.
    Number(Complex64),
}

impl<F: Copy> Diagonal<F> {
    fn blocks(self) -> Option<F> {
        match self {
            Self::Hermitian(blocks) | Self::Twisted(blocks, _) | Self::Factors { blocks, .. } => {
                Some(blocks)
            }
            Self::Number(_) => None,
        }
    }

    /// The same with the blocks at this `address`, if it has any.
    fn at(self, address: Address) -> Diagonal<Address> {
        match self {
            Self::Hermitian(_) => Diagonal::Hermitian(address),
            Self::Twisted(_, mu) => Diagonal::Twisted(address, mu),
            Self::Factors { mu, is_adjoint, .. } => {
                Diagonal::Factors { blocks: address, mu, is_adjoint }
            }
            Self::Number(z) => Diagonal::Number(z),
        }
    }
}

/// Where a [`Diagonal`] C enters a [`Hop`], whose hopping part is h and whose added part is y.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Placement {
    /// C h + y.
    Hops,
    /// C (h + y).
    Sum,
    /// h + C y.
    Added,
}

/// The terms of one application, all on the parity of the result but `hopped`.
#[derive(Clone, Copy, Default)]
pub struct Hop<'a> {
    /// A factor, and the columns on the other parity to which H is applied.
    pub hopped: Option<(f64, &'a [Field])>,
    pub dagger: bool,
    /// A factor, and the columns that are added.
    pub added: Option<(f64, &'a [Field])>,
    pub diagonal: Option<(Diagonal<&'a Field>, Placement)>,
}

impl<'a> Hop<'a> {
    fn blocks(&self) -> Option<&'a Field> {
        self.diagonal?.0.blocks()
    }
}

/// H on one gauge field, in one precision.
pub struct Hopping {
    /// Holding the links keeps anyone from changing them under us.
    gauge: Arc<Gauge>,
    options: HopOptions,
    links: [Field; 2],
    backend: Backend,
    shapes: gpu::Shapes,
}

enum Backend {
    Cpu(Arc<[cpu::Stencil; 2]>),
    Gpu(Arc<gpu::Tables>),
}

/// Which sites a kernel computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Region {
    /// Those that need no halo.
    Interior,
    Boundary,
    /// Both at once.
    Whole,
}

/// An application with its fields open on the device.
struct Launch<'a> {
    lattice: &'a Lattice,
    options: &'a HopOptions,
    /// That of the result.
    parity: Parity,
    dagger: bool,
    out: Vec<Address>,
    /// Empty without the hopping part.
    input: Vec<Address>,
    /// Empty without an added part.
    added: Vec<Address>,
    hop_factor: f64,
    /// The one hop whose factor is not 0, if there is such a one.
    only: Option<usize>,
    added_factor: f64,
    links: Address,
    diagonal: Option<(Diagonal<Address>, Placement)>,
    /// For each hop, the half spinors that go to the neighbouring rank and those that come from it.
    sent: [Address; 8],
    halo: [Address; 8],
    epilogue: Option<Epilogue<'a>>,
}

impl Hopping {
    pub fn new(gauge: &Arc<Gauge>, options: HopOptions) -> Result<Self> {
        let lattice = gauge.lattice();
        let backend = if lattice.device().is_gpu() {
            Backend::Gpu(lattice.derived(0, || gpu::Tables::new(lattice))?)
        } else {
            let precision = options.precision.at_least_single();
            let stencils =
                || Ok(Parity::BOTH.map(|parity| cpu::Stencil::new(lattice, precision, parity)));
            Backend::Cpu(lattice.derived(precision.bytes(), stencils)?)
        };
        let links = hop_links(gauge, options.precision, options.compression)?;
        let options = HopOptions {
            temporal_gauge: options.temporal_gauge && options.twist[3] == 0.0,
            ..options
        };
        Ok(Self { gauge: gauge.clone(), options, links, backend, shapes: gpu::Shapes::default() })
    }

    pub fn gauge(&self) -> &Arc<Gauge> {
        &self.gauge
    }

    pub fn options(&self) -> &HopOptions {
        &self.options
    }

    /// Sets each column of `out` to the sum of the terms. Collective.
    pub fn apply(&self, out: &mut [Field], terms: Hop) -> Result<()> {
        self.apply_hops(out, terms, None)
    }

    /// Sets the [`Fused::product`] to the sum of the terms, and runs the pass. On a GPU they are one
    /// kernel. Collective.
    pub fn apply_then(&self, terms: Hop, mut pass: Fused<Field>) -> Result<()> {
        if !pass.can_be_epilogue(self.options.precision) {
            self.apply(pass.product(), terms)?;
            return pass.run().map(drop);
        }
        let parity = self.check(pass.product(), &terms).expect("a pass has columns");
        pass.run_as_epilogue(&mut |epilogue| {
            let out = epilogue.product().to_vec();
            // SAFETY: `check` matched every field to the operator, and the pass keeps its own open.
            unsafe { self.open_and_run(parity, out, terms, None, Some(epilogue)) }
        })
    }

    /// out = `factor` times the one hop `d` of H ψ. It costs as much as all eight. Collective.
    pub fn apply_one(&self, out: &mut [Field], d: usize, factor: f64, psi: &[Field]) -> Result<()> {
        self.apply_hops(out, Hop { hopped: Some((factor, psi)), ..Hop::default() }, Some(d))
    }

    fn apply_hops(&self, out: &mut [Field], terms: Hop, only: Option<usize>) -> Result<()> {
        let Some(parity) = self.check(out, &terms) else { return Ok(()) };
        let stream = self.gauge.lattice().stream();
        let outputs = out.iter_mut().map(|field| field.buffer_mut().device_overwrite(stream));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let out = outputs.iter().map(|view| view.address()).collect();
        // SAFETY: `check` matched every field to the operator, and the views keep the results open.
        unsafe { self.open_and_run(parity, out, terms, only, None) }
    }

    /// # Safety
    /// The terms fit this operator, and so do the open columns `out` of this parity.
    unsafe fn open_and_run(
        &self,
        parity: Parity,
        out: Vec<Address>,
        terms: Hop,
        only: Option<usize>,
        epilogue: Option<Epilogue>,
    ) -> Result<()> {
        let (lattice, mut views) = (self.gauge.lattice(), Vec::new());
        let stream = lattice.stream();
        let mut open = |fields: Option<_>| -> Result<Vec<Address>> {
            let (fields, first): (&[Field], _) = (fields.unwrap_or_default(), views.len());
            for field in fields {
                views.push(field.buffer().device(stream)?);
            }
            Ok(views[first..].iter().map(|view| view.address()).collect())
        };
        let input = open(terms.hopped.map(|(_, fields)| fields))?;
        let added = open(terms.added.map(|(_, fields)| fields))?;
        let links = open(terms.hopped.map(|_| std::slice::from_ref(&self.links[parity as usize])))?;
        let blocks = open(terms.blocks().map(std::slice::from_ref))?.first().copied().unwrap_or(0);
        let mut launch = Launch {
            lattice,
            options: &self.options,
            parity,
            dagger: terms.dagger,
            out,
            input,
            added,
            hop_factor: terms.hopped.map_or(0.0, |(factor, _)| factor),
            only,
            added_factor: terms.added.map_or(0.0, |(factor, _)| factor),
            links: links.first().copied().unwrap_or(0),
            diagonal: terms.diagonal.map(|(diagonal, placement)| (diagonal.at(blocks), placement)),
            sent: [0; 8],
            halo: [0; 8],
            epilogue,
        };
        // SAFETY: the caller vouches for the fields, and the views keep them open.
        unsafe { self.run(&mut launch) }
    }

    /// # Safety
    /// The launch's fields are open, and fit this operator.
    unsafe fn run(&self, launch: &mut Launch) -> Result<()> {
        let lattice = launch.lattice;
        let face_bytes: [usize; 4] = std::array::from_fn(|mu| launch.face_bytes(mu));
        let total = 2 * face_bytes.iter().sum::<usize>();
        // SAFETY: the caller vouches for the fields, and the halo buffers below for themselves.
        let compute = |launch: &Launch, region, stream: &Stream| unsafe {
            match &self.backend {
                Backend::Cpu(stencils) => {
                    cpu::compute(&stencils[launch.parity as usize], launch, region)
                }
                Backend::Gpu(tables) => {
                    return gpu::compute(tables, &self.shapes, launch, region, stream);
                }
            }
            Ok(())
        };
        if total == 0 {
            return compute(launch, Region::Interior, lattice.stream());
        }

        let mut buffers = Buffer::new(lattice.device(), 2 * total);
        let buffers = buffers.device_overwrite(lattice.stream())?;
        // Opening may upload it, which the halo's stream must find done.
        let _table = match &self.backend {
            Backend::Gpu(tables) => Some(tables.of(launch.parity).device(lattice.stream())?),
            Backend::Cpu(_) => None,
        };
        let (mut shifts, mut next) = (Vec::new(), buffers.address());
        for d in (0..8).filter(|d| face_bytes[d / 2] > 0) {
            let (axis, bytes) = (d / 2, face_bytes[d / 2]);
            let (send, receive) = (next, next + total);
            (launch.sent[d], launch.halo[d]) = (send, receive);
            if lattice.packs_in_place(axis) {
                launch.sent[d] = receive;
            } else {
                shifts.push(Shift { axis, from_forward: d % 2 == 0, send, receive, bytes });
            }
            next += bytes;
        }
        let launch = &*launch;
        // SAFETY: as for `compute`.
        let pack = |stream: &Stream| unsafe {
            match &self.backend {
                Backend::Cpu(stencils) => cpu::pack(&stencils[launch.parity as usize], launch),
                Backend::Gpu(_) => return gpu::pack(launch, stream),
            }
            Ok(())
        };
        if !launch.is_split() {
            pack(lattice.stream())?;
            if !shifts.is_empty() {
                // SAFETY: each face has its own range of the open buffer.
                unsafe { lattice.shift(&shifts, &mut || Ok(()))? };
            }
            return compute(launch, Region::Whole, lattice.stream());
        }
        let interior = &mut || compute(launch, Region::Interior, lattice.stream());
        let boundary = |stream: &Stream| compute(launch, Region::Boundary, stream);
        // SAFETY: each face has its own range of the open buffer, which the interior does not read,
        // and the two regions write to different sites.
        unsafe { lattice.shift_between(&pack, &shifts, interior, &boundary) }
    }

    /// The parity of the result, unless there are no columns.
    fn check(&self, out: &[Field], terms: &Hop) -> Option<Parity> {
        let Sites::Only(parity) = out.first()?.sites() else {
            panic!("the operator works on one parity")
        };
        let fits = |field: &Field, parity, reals| {
            field.lattice().is(self.gauge.lattice())
                && (field.sites(), field.components()) == (Sites::Only(parity), reals)
                && field.encoding() == self.options.precision.into()
        };
        let columns = |fields: &[Field], parity| {
            fields.len() == out.len()
                && fields.iter().all(|field| fits(field, parity, SPINOR_REALS))
        };
        assert!(
            out.len() <= MAX_COLUMNS
                && columns(out, parity)
                && terms.hopped.is_none_or(|(_, fields)| columns(fields, parity.other()))
                && terms.added.is_none_or(|(_, fields)| columns(fields, parity))
                && terms.blocks().is_none_or(|field| fits(field, parity, super::CLOVER_REALS)),
            "the fields do not fit the operator"
        );
        Some(parity)
    }
}

impl Launch<'_> {
    /// Those of its diagonal, if that has any.
    #[inline(always)]
    fn blocks(&self) -> Option<Address> {
        self.diagonal?.0.blocks()
    }

    /// The sites that one column takes in the halo along `mu`: whole blocks of either back end.
    fn face_room(&self, mu: usize) -> usize {
        let sites = self.lattice.half_volume() / self.lattice.geometry().local()[mu];
        sites.next_multiple_of(if self.lattice.device().is_gpu() { 128 } else { 16 })
    }

    /// Whether the interior is computed while the halos travel. The boundary's scattered sites cost
    /// a GPU twice as much as others, so that loses more than it hides unless they are few.
    fn is_split(&self) -> bool {
        let geometry = self.lattice.geometry();
        let inner = |mu: usize| geometry.local()[mu] - 2 * usize::from(geometry.has_halo(mu));
        !self.lattice.device().is_gpu()
            || 3 * (0..4).map(inner).product::<usize>() >= 2 * geometry.local_volume()
    }

    /// The size of the message for each of the two hops along `mu`.
    fn face_bytes(&self, mu: usize) -> usize {
        if !self.lattice.geometry().has_halo(mu) {
            return 0;
        }
        let sites = self.input.len() * self.face_room(mu);
        match self.options.precision {
            Precision::Half if self.lattice.device().is_gpu() => sites * 32,
            precision => sites * 12 * precision.bytes().max(4),
        }
    }

    /// The factor of hop `d` within the box, and where it leaves the box.
    #[inline]
    fn factors(&self, d: usize) -> [f64; 2] {
        if self.only.is_some_and(|only| only != d) {
            return [0.0; 2];
        }
        let (mu, geometry) = (d / 2, self.lattice.geometry());
        let bulk = self.hop_factor * if mu < 3 { self.options.spatial_factor } else { 1.0 };
        let (start, end) = (geometry.origin()[mu], geometry.origin()[mu] + geometry.local()[mu]);
        let at_boundary = if d.is_multiple_of(2) { end == geometry.size()[mu] } else { start == 0 };
        [bulk, if at_boundary { bulk * self.options.boundary[mu] } else { bulk }]
    }

    /// The phase of each forward link along `mu`, if it has one.
    fn twist(&self, mu: usize) -> Option<Complex64> {
        let (twist, extent) = (self.options.twist[mu], self.lattice.geometry().size()[mu]);
        (twist != 0.0).then(|| Complex64::cis(std::f64::consts::PI * twist / extent as f64))
    }
}
