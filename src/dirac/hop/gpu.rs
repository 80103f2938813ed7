//! Specialises and launches `kernels/hop.cu` and `kernels/hop_pack.cu`.

use std::sync::OnceLock;

use num_complex::Complex64;

use super::shape::candidates;
use super::{Diagonal, Launch, Placement};
use crate::dirac::Compression;
use crate::lattice::stencil::{
    Boundary, Region, Shape, Tiling, TunedKernel, face_room, push_columns,
};
use crate::runtime::cuda::{Gpu, Kept};
use crate::runtime::driver::{Address, Grid};
use crate::runtime::{Result, Stream};

const WILSON: &str = include_str!("../../../kernels/wilson.cuh");
const HOP: &str = include_str!("../../../kernels/hop.cu");
const PACK: &str = include_str!("../../../kernels/hop_pack.cu");

/// The shapes that an operator's kernel may take, by whether it has many columns and whether it is tiled.
/// Finding them takes a good part of a small box's launch.
#[derive(Default)]
pub struct Shapes([[OnceLock<Vec<Shape>>; 2]; 2]);

/// What both kernels are compiled for.
#[derive(Clone, Copy, Debug, Hash)]
struct Common {
    tiling: Tiling,
    dagger: bool,
}

impl Common {
    fn new(launch: &Launch) -> Self {
        let kept = Kept::of(launch.out.len() * launch.lattice.half_volume());
        let tiling = Tiling::new(launch.lattice, launch.options.precision, launch.layers, kept);
        Self { tiling, dagger: launch.dagger }
    }

    fn source(self, shape: Shape, constants: &str, kernel: &str) -> String {
        let (tiles, dagger) = (self.tiling.source(shape), self.dagger);
        format!("{tiles}constexpr int DAGGER = {dagger};\n{constants}\n{WILSON}{kernel}")
    }
}

/// A kind of [`Diagonal`].
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Form {
    Hermitian,
    Twisted,
    Factors,
    AdjointFactors,
    Number,
}

impl Form {
    /// With the a + ib of the kernel's arguments.
    fn of(diagonal: Diagonal<Address>) -> (Self, Complex64) {
        match diagonal {
            Diagonal::Hermitian(_) => (Self::Hermitian, Complex64::ZERO),
            Diagonal::Twisted(_, mu) => (Self::Twisted, Complex64::new(0.0, mu)),
            Diagonal::Factors { mu, is_adjoint, .. } => {
                let form = if is_adjoint { Self::AdjointFactors } else { Self::Factors };
                (form, Complex64::new(0.0, mu))
            }
            Diagonal::Number(z) => (Self::Number, z),
        }
    }

    /// The one whose shape suits it too.
    fn kin(self) -> Self {
        match self {
            Self::Twisted => Self::Hermitian,
            Self::AdjointFactors => Self::Factors,
            other => other,
        }
    }
}

/// What the hopping kernel is compiled for, besides its shape.
#[derive(Clone, Copy, Debug, Hash)]
struct Variant {
    common: Common,
    compression: Compression,
    twists: u32,
    temporal_gauge: bool,
    hops: bool,
    adds: bool,
    diagonal: Option<(Form, Placement)>,
    region: Region,
    many_columns: bool,
}

impl Variant {
    /// The variants that take one shape. The hops set their speed, and tuning each would take long.
    fn kin(self) -> Self {
        let common = Common { dagger: false, ..self.common };
        let diagonal = self.diagonal.map(|(form, _)| (form.kin(), Placement::Hops));
        Self { common, adds: false, diagonal, ..self }
    }

    fn source(self, shape: Shape, epilogue: &str) -> String {
        let Self { twists, temporal_gauge, hops, adds, many_columns, .. } = self;
        let reals = self.compression as usize;
        let boundary = self.region == Region::Boundary;
        let (form, placement) = self
            .diagonal
            .map_or((0, 0), |(form, placement)| (form as usize, placement as usize + 1));
        let whole = self.region == Region::Whole;
        let constants = format!(
            "{epilogue}enum {{ NOWHERE, ON_HOPS, ON_SUM, ON_ADDED }};\n\
             enum {{ BLOCKS, TWISTED_BLOCKS, FACTORS, ADJOINT_FACTORS, NUMBER }};\n\
             constexpr int FORM = {form}, PLACEMENT = {placement}, LINK_REALS = {reals}, TWISTS = {twists};\n\
             constexpr bool TEMPORAL_GAUGE = {temporal_gauge}, HOPS = {hops}, ADDS = {adds};\n\
             constexpr bool BOUNDARY = {boundary}, WHOLE = {whole}, MANY_COLUMNS = {many_columns};"
        );
        self.common.source(shape, &constants, HOP)
    }
}

fn bits(is_set: impl Fn(usize) -> bool) -> u32 {
    (0..4).map(|mu| u32::from(is_set(mu)) << mu).sum()
}

fn gpu<'a>(launch: &Launch<'a>) -> &'a Gpu {
    launch.lattice.device().cuda().expect("these tables are made for a GPU")
}

/// # Safety
/// The launch's fields and halos are open, and fit the operator.
pub unsafe fn compute(
    boundary: &Boundary,
    launch: &Launch,
    region: Region,
    stream: &Stream,
) -> Result<()> {
    let (lattice, options, columns) = (launch.lattice, launch.options, launch.out.len());
    let variant = Variant {
        common: Common::new(launch),
        compression: options.compression,
        twists: bits(|mu| launch.twist(mu).is_some()),
        temporal_gauge: options.temporal_gauge,
        hops: !launch.input.is_empty(),
        adds: !launch.added.is_empty(),
        diagonal: launch.diagonal.map(|(diagonal, placement)| (Form::of(diagonal).0, placement)),
        region,
        many_columns: columns > 1,
    };
    let table = boundary.on(launch.parity);
    let boundary =
        (region == Region::Boundary).then(|| table.device(lattice.stream())).transpose()?;
    let sites = if boundary.is_some() { table.bytes() / 4 } else { lattice.half_volume() };
    let mut arguments = Vec::with_capacity(80);
    for fields in [&launch.out, &launch.input, &launch.added] {
        push_columns(&mut arguments, fields, launch.layers);
    }
    let clover = launch.blocks().unwrap_or(0);
    let table = boundary.as_ref().map_or(0, |view| view.address());
    let words = [launch.links, clover].into_iter().chain(launch.faces.halo);
    arguments.extend(
        words.chain([table, sites, columns, launch.parity as usize]).map(|word| word as u64),
    );
    let word = |x: f64| options.precision.cuda_word(x);
    let factors: [_; 8] = std::array::from_fn(|d| launch.factors(d));
    for edge in 0..2 {
        arguments.extend(factors.map(|factor| word(factor[edge])));
    }
    for mu in 0..4 {
        let phase = launch.twist(mu).unwrap_or_default();
        arguments.extend([phase.re, phase.im].map(word));
    }
    let number = launch.diagonal.map_or(Complex64::ZERO, |(diagonal, _)| Form::of(diagonal).1);
    arguments.extend([launch.added_factor, number.re, number.im].map(word));

    let (is_many, is_tiled) = (variant.many_columns, variant.hops && region != Region::Boundary);
    let shapes = launch.shapes.0[usize::from(is_many)][usize::from(is_tiled)]
        .get_or_init(|| candidates(variant.common.tiling.local, options, is_many, is_tiled));
    let epilogue = launch.epilogue.as_ref();
    // The diagonal must not have changed it.
    let is_intact = !matches!(variant.diagonal, Some((_, Placement::Added)));
    let added =
        epilogue.and_then(|pass| pass.slot_of(&launch.added, launch.layers)).filter(|_| is_intact);
    let source = &|shape, epilogue: &str| variant.source(shape, epilogue);
    let kernel = TunedKernel {
        name: "hop",
        variant,
        tuned_as: variant.kin(),
        shapes,
        source,
        epilogue,
        added,
    };
    // SAFETY: these are the `Arguments` of `hop.cu`, and the caller vouches for the fields.
    unsafe { kernel.launch(gpu(launch), stream, sites, columns, arguments) }
}

/// # Safety
/// As for [`compute`].
pub unsafe fn pack(launch: &Launch, stream: &Stream) -> Result<()> {
    let common = Common::new(launch);
    let kernel =
        gpu(launch).kernel("hop_pack", &common, || common.source(Shape::runs(128, 1), "", PACK));
    let mut arguments = Vec::new();
    push_columns(&mut arguments, &launch.input, launch.layers);
    arguments.extend(launch.faces.sent.map(|address| address as u64));
    arguments.push(launch.parity.other() as u64);
    let axes = (0..4).filter(|&mu| launch.lattice.geometry().has_halo(mu));
    let blocks =
        launch.input.len() * axes.map(|mu| 2 * face_room(launch.lattice, mu) / 128).sum::<usize>();
    let grid = Grid::new(blocks, 128);
    // SAFETY: these are the `Arguments` of `hop_pack.cu`, and the caller vouches for the fields.
    unsafe { gpu(launch).launch(stream, kernel, grid, &arguments) }
}
