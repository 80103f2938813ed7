//! The prolongator P from a coarse level to the one above it, and the restrictor P†.
//!
//! P has the near-null vectors as its columns, cut into blocks and chiralities and made orthonormal
//! within each. So P commutes with γ₅, and the coarse operator is γ₅-Hermitian too.

use std::array::from_fn;
use std::sync::Arc;

use super::grid::{BoxSites, Grid};
use super::level::{Arrangement, Level};
use super::panel::{Matrices, Panel, Places, TILE, Window};
use super::route::Gathering;
use super::sharing::Sharing;
use crate::lattice::{Parity, natural};
use crate::runtime::{Access, Result};
use crate::solver::columns::Columns;

/// The sites of a level, gathered into blocks.
pub struct Blocks {
    pub grid: Grid,
    places: [Places; 2],
    /// For each parity, if the ranks cut the blocks.
    gatherings: Option<[Gathering; 2]>,
    /// The rows of a block's sites of one parity and chirality.
    rows: usize,
    /// `Write` if the sites leave some rows empty, which must stay zero.
    access: Access,
}

impl Blocks {
    /// Blocks of these extents, which on the finest level divide those of this rank's box.
    pub fn new(level: &impl Level, extents: [usize; 4]) -> Result<Self> {
        let Arrangement { block, rows, colours } = level.arrangement();
        let grid = Grid::new(level.lattice(), from_fn(|mu| block[mu] * extents[mu]))?;
        let place = |x: [usize; 4]| {
            let within: [usize; 4] = from_fn(|mu| x[mu] % extents[mu]);
            let leaves = |hop: usize| within[hop / 2] == [extents[hop / 2] - 1, 0][hop % 2];
            let hops = (0..8).map(|hop| usize::from(leaves(hop)) << hop).sum();
            let site = grid.sites.at(from_fn(|mu| x[mu] / extents[mu]));
            [site, natural(within, extents) / colours, hops, 0].map(|word| word as u32)
        };
        let covered = grid.sharing.is_gathered().then(|| grid.sites.refined(extents));
        let [even, odd] = Parity::BOTH.map(|parity| {
            let places: Vec<_> = match &covered {
                Some(sites) => {
                    sites.positions[sites.of(parity)].iter().copied().map(place).collect()
                }
                None => level.positions(parity).map(place).collect(),
            };
            Places::new(level.lattice(), &places)
        });
        let gatherings = covered.map(|covered| {
            let rank = level.lattice().comm().rank();
            let above = Sharing::new(level.lattice().geometry(), block);
            let own = BoxSites::new(&above, rank);
            Parity::BOTH.map(|parity| {
                Gathering::new([&above, &grid.sharing], [&own, &covered], rank, parity)
            })
        });
        let volume: usize = extents.iter().product();
        let padded = (volume.div_ceil(colours) * rows).next_multiple_of(TILE);
        let access =
            if padded * colours == volume * rows { Access::Overwrite } else { Access::Write };
        Ok(Self { grid, places: [even?, odd?], gatherings, rows: padded, access })
    }

    /// Room for columns of one parity of the level above.
    pub fn zero(&self, columns: usize) -> Panel {
        Panel::zero(&self.grid.holder, 2 * self.grid.sites.count(), columns, self.rows)
    }

    fn window(&self, parity: Parity) -> Window<'_> {
        let gathering = self.gatherings.as_ref().map(|both| &both[parity as usize]);
        Window { gathering, ..Window::at(&self.places[parity as usize]) }
    }
}

pub struct Transfer {
    pub blocks: Arc<Blocks>,
    /// The rows of a coarse site's chirality. Those beyond the vectors stay zero.
    pub rows: usize,
    /// The parts of P and of P† on the sites of each parity.
    prolongator: [Matrices; 2],
    restrictor: [Matrices; 2],
}

impl Transfer {
    /// From the even parts of the near-null vectors, in batches; D vanishes on their odd parts. One pass
    /// of Gram–Schmidt gives the span, and two make it orthonormal to rounding. Collective.
    pub fn new<L: Level>(
        level: &L,
        blocks: &Arc<Blocks>,
        vectors: &[L::Columns],
        passes: usize,
    ) -> Result<Self> {
        let rows = vectors.iter().map(Columns::count).sum::<usize>().next_multiple_of(TILE);
        let mut basis = [blocks.zero(rows), blocks.zero(rows)];
        let mut first_column = 0;
        for even in vectors {
            let odd = level.hopped(Parity::Odd, even)?;
            for (parity, part) in Parity::BOTH.into_iter().zip([even, &odd]) {
                let window = Window { first_column, ..blocks.window(parity) };
                L::put(&mut basis[parity as usize], Access::Write, window, part)?;
            }
            first_column += even.count();
        }
        for _ in 0..passes {
            Panel::orthonormalise(&mut basis)?;
        }
        // Each part is dropped as soon as it is packed.
        let pack = |part: Panel| -> Result<_> {
            Ok((Matrices::of(&part, 1)?, Matrices::adjoint_of(&part)?))
        };
        let [even, odd] = basis;
        let even = pack(even)?;
        let odd = pack(odd)?;
        Ok(Self {
            blocks: blocks.clone(),
            rows,
            prolongator: [even.0, odd.0],
            restrictor: [even.1, odd.1],
        })
    }

    /// out = P† ψ, for ψ on one parity, which passes through `gathered`.
    pub fn restrict_into<L: Level>(
        &self,
        out: &mut Panel,
        parity: Parity,
        psi: &L::Columns,
        gathered: &mut Panel,
    ) -> Result<()> {
        if self.blocks.access == Access::Write {
            gathered.set_to_zero()?;
        }
        L::put(gathered, self.blocks.access, self.blocks.window(parity), psi)?;
        self.restrictor[parity as usize].times(out, 0, gathered, None)
    }

    /// Sets `psi` to one parity of P times the columns on all coarse sites. It passes through
    /// `gathered`.
    pub fn prolong_into<L: Level>(
        &self,
        psi: &mut L::Columns,
        parity: Parity,
        coarse: &Panel,
        gathered: &mut Panel,
    ) -> Result<()> {
        self.prolongator[parity as usize].times(gathered, 0, coarse, None)?;
        L::take(psi, gathered, self.blocks.window(parity))
    }

    /// P† ψ + `added` in new columns, for the set-up. With a `face`, only the sites from which that
    /// hop leaves their block count.
    pub fn restrict<L: Level>(
        &self,
        parity: Parity,
        psi: &L::Columns,
        face: Option<usize>,
        added: Option<&Panel>,
    ) -> Result<Panel> {
        let blocks = &self.blocks;
        let mut gathered = blocks.zero(psi.count());
        L::put(&mut gathered, blocks.access, Window { face, ..blocks.window(parity) }, psi)?;
        let mut out = Panel::zero(&gathered.holder, gathered.items, psi.count(), self.rows);
        self.restrictor[parity as usize].times(&mut out, 0, &gathered, added)?;
        Ok(out)
    }

    /// [`Transfer::prolong_into`] new columns, for the set-up.
    pub fn prolong<L: Level>(
        &self,
        level: &L,
        parity: Parity,
        coarse: &Panel,
    ) -> Result<L::Columns> {
        let mut psi = level.zero(parity, coarse.columns);
        self.prolong_into::<L>(&mut psi, parity, coarse, &mut self.blocks.zero(coarse.columns))?;
        Ok(psi)
    }
}
