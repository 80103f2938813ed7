//! How a GPU deals sites and columns to its threads. No shape changes a result.

use super::HopOptions;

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
const MANY_COLUMNS: [[usize; 7]; 9] = [
    [32, 1, 1, 8, 6, 2, 2],
    [32, 1, 1, 4, 6, 2, 1],
    [32, 2, 1, 8, 4, 1, 2],
    [32, 2, 1, 4, 4, 1, 2],
    [32, 2, 2, 4, 2, 1, 1],
    [32, 2, 2, 8, 1, 2, 4],
    [32, 2, 2, 4, 2, 2, 2],
    [64, 2, 2, 8, 1, 2, 2],
    [32, 1, 1, 4, 2, 3, 6],
];

/// Which shape to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blocks {
    Tuned,
    /// So many consecutive sites of one column.
    Threads(usize),
    /// This one of the shapes that tuning would try.
    #[cfg(test)]
    Candidate(usize),
}

/// The constants of the same names in `kernels/hop.cu`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub run: usize,
    pub tile_z: usize,
    pub tile_t: usize,
    /// 0 if tiles are just runs, one after another.
    pub slab: usize,
    pub column_threads: usize,
    pub columns: usize,
    pub min_blocks: usize,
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
        };
        let mut shapes = vec![if many_columns { runs(32, 4) } else { runs(128, 1) }];
        let wanted = match options.blocks {
            Blocks::Threads(threads) => return vec![runs(threads, 1)],
            Blocks::Tuned => local.iter().product::<usize>() >= WORTH_TUNING,
            #[cfg(test)]
            Blocks::Candidate(_) => true,
        };
        if tiled && wanted {
            let table = if many_columns { &MANY_COLUMNS[..] } else { &ONE_COLUMN };
            shapes.extend(table.iter().filter_map(|&row| Self::fitted(row, local)));
        }
        #[cfg(test)]
        if let Blocks::Candidate(number) = options.blocks {
            return vec![shapes[number % shapes.len()]];
        }
        shapes
    }

    /// The shape of a row, with the largest slab that fits, if its tiles divide the lattice.
    fn fitted(row: [usize; 7], [x, y, z, t]: [usize; 4]) -> Option<Self> {
        let [run, tile_z, tile_t, slab, column_threads, columns, min_blocks] = row;
        let slab = (1..=slab.min(z))
            .rev()
            .find(|&slab| z.is_multiple_of(slab) && slab.is_multiple_of(tile_z))?;
        let fits = (x * y / 2).is_multiple_of(run) && t.is_multiple_of(tile_t);
        fits.then_some(Self { run, tile_z, tile_t, slab, column_threads, columns, min_blocks })
    }

    pub fn sites(self) -> usize {
        self.run * self.tile_z * self.tile_t
    }

    pub fn threads(self) -> usize {
        self.sites() * self.column_threads
    }
}
