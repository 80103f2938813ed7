//! How a GPU deals sites and columns to its threads. No shape changes a result.

use super::HopOptions;
use crate::runtime::Precision;

/// Lattices with fewer sites are over before tuning could pay.
const WORTH_TUNING: usize = 1 << 16;

/// The winners of a wide search on Hopper cards, as the fields of [`Shape`]. Each costs a
/// compilation in a first run.
const ONE_COLUMN: [[usize; 7]; 4] = [
    [32, 2, 2, 64, 1, 1, 1],
    [32, 2, 2, 16, 1, 1, 1],
    [32, 2, 2, 8, 1, 1, 4],
    [64, 2, 1, 64, 1, 1, 1],
];
const MANY_DOUBLE: [[usize; 7]; 2] = [[32, 2, 1, 4, 3, 1, 2], [32, 2, 1, 8, 4, 1, 2]];
const MARCHING_DOUBLE: [[usize; 7]; 2] = [[64, 1, 32, 32, 4, 1, 1], [32, 2, 32, 32, 4, 1, 1]];
const MANY_SINGLE: [[usize; 7]; 3] =
    [[32, 2, 1, 8, 4, 1, 2], [32, 2, 1, 4, 4, 1, 2], [32, 1, 1, 8, 6, 2, 2]];
const MARCHING_SINGLE: [[usize; 7]; 2] = [[64, 2, 32, 32, 3, 1, 1], [32, 2, 32, 32, 6, 1, 1]];
const MANY_HALF: [[usize; 7]; 8] = [
    [32, 1, 1, 8, 6, 2, 2],
    [32, 1, 1, 4, 6, 2, 2],
    [32, 2, 1, 8, 4, 1, 2],
    [32, 2, 2, 4, 2, 1, 3],
    [32, 2, 2, 8, 1, 2, 4],
    [32, 2, 2, 4, 2, 2, 2],
    [64, 2, 2, 8, 1, 2, 2],
    [32, 1, 1, 4, 2, 3, 6],
];

/// Which shape to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blocks {
    Tuned,
    /// This number of consecutive sites of one column.
    Threads(usize),
    /// This one of the shapes that tuning would try.
    #[cfg(test)]
    Candidate(usize),
    /// The first of them that marches.
    #[cfg(test)]
    Marching,
}

/// The constants of the same names in `kernels/hop.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Shape {
    pub run: usize,
    pub tile_z: usize,
    pub tile_t: usize,
    /// 0 if tiles are just runs, one after another.
    pub slab: usize,
    pub column_threads: usize,
    pub columns: usize,
    pub min_blocks: usize,
    pub marches: bool,
}

impl Shape {
    /// The shapes to choose among; the first is a good one for any lattice.
    pub fn candidates(
        local: [usize; 4],
        options: &HopOptions,
        many_columns: bool,
        tiled: bool,
    ) -> Vec<Self> {
        let runs = |run, column_threads| Self {
            run,
            tile_z: 1,
            tile_t: 1,
            slab: 0,
            column_threads,
            columns: 1,
            min_blocks: 1,
            marches: false,
        };
        let mut shapes = vec![if many_columns { runs(32, 4) } else { runs(128, 1) }];
        let wanted = match options.blocks {
            Blocks::Threads(threads) => return vec![runs(threads, 1)],
            Blocks::Tuned => local.iter().product::<usize>() >= WORTH_TUNING,
            #[cfg(test)]
            Blocks::Candidate(_) | Blocks::Marching => true,
        };
        if tiled && wanted {
            let (tiles, marches): (&[_], &[_]) = match options.precision {
                _ if !many_columns => (&ONE_COLUMN, &[]),
                Precision::Double => (&MANY_DOUBLE, &MARCHING_DOUBLE),
                Precision::Single => (&MANY_SINGLE, &MARCHING_SINGLE),
                Precision::Half => (&MANY_HALF, &[]),
            };
            shapes.extend(tiles.iter().filter_map(|&row| Self::fitted(row, local, false)));
            shapes.extend(marches.iter().filter_map(|&row| Self::fitted(row, local, true)));
        }
        #[cfg(test)]
        if let Blocks::Candidate(number) = options.blocks {
            return vec![shapes[number % shapes.len()]];
        }
        #[cfg(test)]
        if options.blocks == Blocks::Marching && tiled {
            return vec![*shapes.iter().find(|shape| shape.marches).expect("a march fits")];
        }
        shapes
    }

    /// The shape of a row, with the largest slab and march that fit, if its tiles divide the lattice.
    fn fitted(row: [usize; 7], [x, y, z, t]: [usize; 4], marches: bool) -> Option<Self> {
        let [run, tile_z, tile_t, slab, column_threads, columns, min_blocks] = row;
        let divisors = |of: usize, most| (1..=most).rev().filter(move |&n| of.is_multiple_of(n));
        let slab = divisors(z, slab).find(|slab| slab.is_multiple_of(tile_z))?;
        let tile_t = divisors(t, tile_t).find(|&slices| marches || slices == tile_t)?;
        let shape =
            Self { run, tile_z, tile_t, slab, column_threads, columns, min_blocks, marches };
        (x * y / 2).is_multiple_of(run).then_some(shape)
    }

    pub fn sites(self) -> usize {
        self.run * self.tile_z * self.tile_t
    }

    pub fn threads(self) -> usize {
        self.run * self.tile_z * if self.marches { 1 } else { self.tile_t } * self.column_threads
    }
}
