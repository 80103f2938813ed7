//! Specialises and launches `kernels/staggered.cu` and `kernels/staggered_pack.cu`.

use std::sync::OnceLock;

use super::Launch;
use crate::lattice::stencil::{
    Boundary, Region, Shape, Tiling, TunedKernel, face_room, push_columns,
};
use crate::runtime::cuda::{Gpu, Kept};
use crate::runtime::driver::Grid;
use crate::runtime::{Result, Stream};
use crate::staggered::links::Long;

const HOP: &str = include_str!("../../../kernels/staggered.cu");
const PACK: &str = include_str!("../../../kernels/staggered_pack.cu");

/// For one column, for up to three and for more: a shape that suits any lattice, and tiles to try, as the
/// fields of [`Shape`].
const SHAPES: [(Shape, &[[usize; 7]]); 3] = [
    (Shape::runs(128, 1), &[[32, 2, 2, 16, 1, 1, 4]]),
    (Shape { columns: 3, ..Shape::runs(64, 1) }, &[[32, 2, 2, 16, 1, 3, 3]]),
    (Shape { columns: 3, ..Shape::runs(32, 4) }, &[[32, 2, 1, 8, 4, 3, 2], [32, 2, 2, 8, 3, 4, 1]]),
];

/// Those that an operator's kernel may take, by their place in [`SHAPES`] and by whether it is tiled.
#[derive(Default)]
pub struct Shapes([[OnceLock<Vec<Shape>>; 2]; 3]);

/// What the hopping kernel is compiled for, besides its shape.
#[derive(Clone, Copy, Debug, Hash)]
struct Variant {
    tiling: Tiling,
    long: Long,
    adds: bool,
    region: Region,
    /// Its place in [`SHAPES`].
    width: usize,
}

impl Variant {
    fn source(self, shape: Shape, epilogue: &str) -> String {
        let Self { tiling, long, adds, region, width } = self;
        format!(
            "{}{epilogue}constexpr int LONG_REALS = {};\n\
             constexpr bool ADDS = {adds}, BOUNDARY = {}, WHOLE = {}, MANY_COLUMNS = {};\n{HOP}",
            tiling.source(shape),
            long as usize,
            region == Region::Boundary,
            region == Region::Whole,
            width > 0,
        )
    }
}

impl Launch<'_> {
    fn gpu(&self) -> &Gpu {
        self.hopping.lattice().device().cuda().expect("this operator is made for a GPU")
    }

    fn tiling(&self) -> Tiling {
        // A colour vector is a quarter of a spinor, and the links are far more than Wilson's.
        let (lattice, precision) = (self.hopping.lattice(), self.hopping.precision());
        let kept = match Kept::of(lattice.half_volume() * self.out.len() / 8) {
            Kept::FieldsAndOperator if lattice.half_volume() > 8192 => Kept::Fields,
            kept => kept,
        };
        Tiling::new(lattice, precision, self.layers, kept)
    }
}

/// # Safety
/// The launch's fields and halos are open, and fit the operator.
pub unsafe fn compute(
    boundary: &Boundary,
    launch: &Launch,
    region: Region,
    stream: &Stream,
) -> Result<()> {
    let hopping = launch.hopping;
    let lattice = hopping.lattice();
    let columns = launch.out.len();
    let width = usize::from(columns > 1) + usize::from(columns > 3);
    let tiling = launch.tiling();
    let adds = !launch.added.is_empty();
    let variant = Variant { tiling, long: hopping.links.long, adds, region, width };

    let list = boundary.on(launch.parity);
    let open = (region == Region::Boundary).then(|| list.device(lattice.stream())).transpose()?;
    let sites = if open.is_some() { list.bytes() / 4 } else { lattice.half_volume() };
    let mut arguments = Vec::with_capacity(64);
    for fields in [&launch.out, &launch.input, &launch.added] {
        push_columns(&mut arguments, fields, launch.layers);
    }
    let list = open.as_ref().map_or(0, |view| view.address());
    let words = [launch.links].into_iter().chain(launch.faces.halo);
    arguments.extend(words.chain([list, sites, columns, launch.parity as usize]).map(|x| x as u64));
    let factors = [hopping.links.long_factor, launch.hop_factor, launch.added_factor];
    arguments.extend(factors.map(|x| tiling.precision.cuda_word(x)));

    let shapes = hopping.shapes.0[width][usize::from(open.is_none())].get_or_init(|| {
        let (plain, rows) = SHAPES[width];
        let fitted = rows.iter().filter_map(|&row| Shape::fitted(row, tiling.local, false));
        hopping.blocks.among(tiling.local, plain, fitted.filter(|_| open.is_none()).collect())
    });
    let epilogue = launch.epilogue.as_ref();
    let added = epilogue.and_then(|pass| pass.slot_of(&launch.added, launch.layers));
    let source = &|shape, epilogue: &str| variant.source(shape, epilogue);
    let tuned_as = Variant { adds: false, ..variant };
    let kernel =
        TunedKernel { name: "staggered", variant, tuned_as, shapes, source, epilogue, added };
    // SAFETY: these are the `Arguments` of `staggered.cu`, and the caller vouches for the fields.
    unsafe { kernel.launch(launch.gpu(), stream, sites, columns, arguments) }
}

/// # Safety
/// As for [`compute`].
pub unsafe fn pack(launch: &Launch, stream: &Stream) -> Result<()> {
    let (lattice, columns) = (launch.hopping.lattice(), launch.input.len());
    let (tiling, depth) = (launch.tiling(), launch.hopping.links.long.reach());
    let source = || {
        format!("{}constexpr unsigned DEPTH = {depth};\n{PACK}", tiling.source(Shape::runs(128, 1)))
    };
    let kernel = launch.gpu().kernel("staggered_pack", &(tiling, depth), source);
    let mut arguments = Vec::new();
    push_columns(&mut arguments, &launch.input, launch.layers);
    let words = launch.faces.sent.into_iter().chain([columns, launch.parity.other() as usize]);
    arguments.extend(words.map(|word| word as u64));
    let axes = (0..4).filter(|&mu| lattice.geometry().has_halo(mu));
    let blocks = columns * depth * axes.map(|mu| 2 * face_room(lattice, mu) / 128).sum::<usize>();
    // SAFETY: these are the `Arguments` of `staggered_pack.cu`, and the caller vouches for the fields.
    unsafe { launch.gpu().launch(stream, kernel, Grid::new(blocks, 128), &arguments) }
}
