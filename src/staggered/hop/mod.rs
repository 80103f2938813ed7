//! The hopping term H, with an axpy fused in, on up to twelve fields. Each of their layers is a column.
//!
//! A halo has a slice for each step of the longest hop, and holds its sites unchanged. Its blocks of sites are
//! in the order `[slice][block][column]`. A site adds its long hops and then its short ones, in the order
//! of their sides, wherever its neighbours came from.

mod cpu;
mod gpu;
mod stencil;

use std::sync::Arc;

use stencil::Stencil;

use super::links::HopLinks;
use super::{Action, COLOUR_REALS};
use crate::gauge::Gauge;
use crate::lattice::stencil::{Backend, Blocks, Faces, Kernels, Operands, Product, face_room};
use crate::lattice::{Field, Lattice, Parity, Sites};
use crate::runtime::driver::Address;
use crate::runtime::fused::Epilogue;
use crate::runtime::{MAX_COLUMNS, Precision, Result};
use crate::solver::OperatorSizes;

/// The terms of one application.
#[derive(Clone, Copy)]
pub struct Hop<'a> {
    /// A factor, and the fields on the other parity to which H is applied.
    pub hopped: (f64, &'a [Field]),
    /// A factor, and the fields that are added.
    pub added: Option<(f64, &'a [Field])>,
}

/// H on one gauge field, in one precision.
pub struct Hopping {
    /// Holding the links keeps anyone from changing them under us.
    gauge: Arc<Gauge>,
    links: HopLinks,
    blocks: Blocks,
    backend: Backend<Stencil>,
    shapes: gpu::Shapes,
}

/// An application with its fields open on the device.
struct Launch<'a> {
    hopping: &'a Hopping,
    /// That of the result.
    parity: Parity,
    /// Of each field. The next three lists have the address of every layer.
    layers: usize,
    out: Vec<Address>,
    input: Vec<Address>,
    /// Empty without an added part.
    added: Vec<Address>,
    /// Of the sum over the stored links.
    hop_factor: f64,
    added_factor: f64,
    links: Address,
    faces: Faces,
    epilogue: Option<Epilogue<'a>>,
}

impl Hopping {
    /// In double precision. Collective.
    pub fn new(gauge: &Arc<Gauge>, action: &Action, blocks: Blocks) -> Result<Self> {
        Self::of_links(gauge, HopLinks::new(gauge, action)?, blocks)
    }

    /// The same in a lower precision.
    pub fn rounded(&self, precision: Precision) -> Result<Self> {
        Self::of_links(&self.gauge, self.links.rounded(precision)?, self.blocks)
    }

    fn of_links(gauge: &Arc<Gauge>, links: HopLinks, blocks: Blocks) -> Result<Self> {
        let lattice = gauge.lattice();
        let reach = links.long.reach();
        let stencil = |precision, parity| Stencil::new(lattice, precision, parity, reach);
        let backend = Backend::new(lattice, links.fields[0].precision(), reach, stencil)?;
        Ok(Self { gauge: gauge.clone(), links, blocks, backend, shapes: gpu::Shapes::default() })
    }

    pub fn gauge(&self) -> &Arc<Gauge> {
        &self.gauge
    }

    pub fn lattice(&self) -> &Lattice {
        self.gauge.lattice()
    }

    pub fn precision(&self) -> Precision {
        self.links.fields[0].precision()
    }

    pub fn sizes(&self) -> OperatorSizes {
        self.links.long.sizes()
    }

    /// Sets each field of `out` to the sum of the terms. Collective.
    pub fn apply(&self, out: &mut [Field], terms: Hop) -> Result<()> {
        self.make(Product::Fields(out), terms)
    }

    /// The same for any product.
    pub fn make(&self, mut product: Product, terms: Hop) -> Result<()> {
        let Some(parity) = self.check(product.fields(), terms) else { return Ok(()) };
        let layers = terms.hopped.1[0].layers();
        let (added_factor, added) = terms.added.unwrap_or_default();
        product.make(&mut |out, epilogue| {
            let mut operands = Operands::new(self.lattice());
            let launch = Launch {
                hopping: self,
                parity,
                layers,
                out,
                input: operands.columns(terms.hopped.1)?,
                added: operands.columns(added)?,
                hop_factor: terms.hopped.0 * self.links.factor,
                added_factor,
                links: operands.buffer(self.links.fields[parity as usize].buffer())?,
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
        let lattice = self.lattice();
        let parity = launch.parity;
        let reach = self.links.long.reach();
        let kernels = Kernels {
            pack_on_cpu: cpu::pack,
            compute_on_cpu: cpu::compute,
            pack_on_gpu: gpu::pack,
            compute_on_gpu: gpu::compute,
        };
        // A CPU's halo holds the numbers that it computes with.
        let is_gpu = lattice.device().is_gpu();
        let sent_in = if is_gpu { self.precision() } else { self.precision().at_least_single() };
        let bytes = std::array::from_fn(|mu| {
            let slices = reach * usize::from(lattice.geometry().has_halo(mu));
            slices * launch.input.len() * face_room(lattice, mu) * sent_in.site_bytes(COLOUR_REALS)
        });
        // SAFETY: the caller vouches for the fields. The interior reads no halo, and the two regions write
        // to different sites.
        unsafe {
            self.backend.run(
                lattice,
                parity,
                reach,
                bytes,
                |faces| Launch { faces, ..launch },
                kernels,
            )
        }
    }

    /// The parity of the result, unless there are no fields.
    fn check(&self, out: &[Field], terms: Hop) -> Option<Parity> {
        let parity = out.first()?.parity().expect("the operator works on one parity");
        let fit = |fields: &[Field], parity| {
            let kind =
                (Sites::Only(parity), COLOUR_REALS, out[0].layers(), self.precision().into());
            let fits = |x: &Field| (x.sites(), x.components(), x.layers(), x.encoding()) == kind;
            fields.len() == out.len()
                && fields.iter().all(|x| x.lattice().is(self.lattice()) && fits(x))
        };
        assert!(
            out.len() <= MAX_COLUMNS
                && fit(out, parity)
                && fit(terms.hopped.1, parity.other())
                && terms.added.is_none_or(|(_, fields)| fit(fields, parity)),
            "the fields do not fit the operator"
        );
        Some(parity)
    }
}
