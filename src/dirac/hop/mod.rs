//! The hopping term H, with a term on the site and an axpy fused in, on up to twelve fields. Each of
//! their layers is a column.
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

use super::SPINOR_REALS;
use super::links::{Compression, hop_links};
use crate::gauge::Gauge;
use crate::lattice::stencil::{Backend, Blocks, Faces, Kernels, Operands, Product, face_room};
use crate::lattice::{Field, Lattice, Parity, Sites};
use crate::runtime::driver::Address;
use crate::runtime::fused::{Epilogue, Fused};
use crate::runtime::{MAX_COLUMNS, Precision, Result};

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
    backend: Backend<cpu::Stencil>,
    shapes: gpu::Shapes,
}

/// An application with its fields open on the device.
struct Launch<'a> {
    shapes: &'a gpu::Shapes,
    lattice: &'a Lattice,
    options: &'a HopOptions,
    /// That of the result.
    parity: Parity,
    dagger: bool,
    /// Of each field. The next three lists have the address of every layer.
    layers: usize,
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
    /// They hold half spinors.
    faces: Faces,
    epilogue: Option<Epilogue<'a>>,
}

impl Hopping {
    pub fn new(gauge: &Arc<Gauge>, options: HopOptions) -> Result<Self> {
        let lattice = gauge.lattice();
        let stencil = |precision, parity| cpu::Stencil::new(lattice, precision, parity);
        let backend = Backend::new(lattice, options.precision, 1, stencil)?;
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
        self.make(Product::Fields(out), terms)
    }

    /// Sets the [`Fused::product`] to the sum of the terms, and runs the pass. Collective.
    pub fn apply_then(&self, terms: Hop, pass: Fused<Field>) -> Result<()> {
        self.make(Product::Pass(pass), terms)
    }

    /// Either of those two.
    pub fn make(&self, product: Product, terms: Hop) -> Result<()> {
        self.apply_hops(product, terms, None)
    }

    /// out = `factor` times the one hop `d` of H ψ. It costs as much as all eight. Collective.
    pub fn apply_one(&self, out: &mut [Field], d: usize, factor: f64, psi: &[Field]) -> Result<()> {
        let terms = Hop { hopped: Some((factor, psi)), ..Hop::default() };
        self.apply_hops(Product::Fields(out), terms, Some(d))
    }

    fn apply_hops(&self, mut product: Product, terms: Hop, only: Option<usize>) -> Result<()> {
        let Some(parity) = self.check(product.fields(), &terms) else { return Ok(()) };
        let (lattice, layers) = (self.gauge.lattice(), product.fields()[0].layers());
        product.make(&mut |out, epilogue| {
            let mut operands = Operands::new(lattice);
            let input = operands.columns(terms.hopped.map_or(&[], |(_, fields)| fields))?;
            let added = operands.columns(terms.added.map_or(&[], |(_, fields)| fields))?;
            let links = terms.hopped.map(|_| &self.links[parity as usize]);
            let [links, blocks] = [links, terms.blocks()]
                .map(|field| field.map_or(Ok(0), |field| operands.buffer(field.buffer())));
            let blocks = blocks?;
            let launch = Launch {
                shapes: &self.shapes,
                lattice,
                options: &self.options,
                parity,
                dagger: terms.dagger,
                layers,
                out,
                input,
                added,
                hop_factor: terms.hopped.map_or(0.0, |(factor, _)| factor),
                only,
                added_factor: terms.added.map_or(0.0, |(factor, _)| factor),
                links: links?,
                diagonal: terms.diagonal.map(|(diagonal, place)| (diagonal.at(blocks), place)),
                faces: Faces::default(),
                epilogue,
            };
            // SAFETY: `check` matched every field to the operator, and all are open.
            unsafe { self.run(launch) }
        })
    }

    /// # Safety
    /// The launch's fields are open, and fit this operator.
    unsafe fn run(&self, launch: Launch) -> Result<()> {
        let (lattice, parity) = (launch.lattice, launch.parity);
        let kernels = Kernels {
            pack_on_cpu: cpu::pack,
            compute_on_cpu: cpu::compute,
            pack_on_gpu: gpu::pack,
            compute_on_gpu: gpu::compute,
        };
        let bytes = std::array::from_fn(|mu| launch.face_bytes(mu));
        // SAFETY: the caller vouches for the fields. The interior reads no halo, and the two regions write
        // to different sites.
        unsafe {
            self.backend.run(lattice, parity, 1, bytes, |faces| Launch { faces, ..launch }, kernels)
        }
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
                && fields.iter().all(|field| field.layers() == out[0].layers())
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

    /// The size of the message for each of the two hops along `mu`.
    fn face_bytes(&self, mu: usize) -> usize {
        if !self.lattice.geometry().has_halo(mu) {
            return 0;
        }
        let sites = self.input.len() * face_room(self.lattice, mu);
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
