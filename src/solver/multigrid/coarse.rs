//! A coarse level: the Galerkin product P† D P = X − Σ Y of the level above it.
//!
//! X joins a site to itself, and each Y to one of its eight neighbours. So A is X, and T has the
//! links X⁻¹ Y. Boundary factors, twists and anisotropy are all inside them.

use std::ops::Range;
use std::sync::Arc;

use super::Poll;
use super::galerkin::Couplings;
use super::grid::{Grid, TERMS};
use super::level::{Arrangement, Level};
use super::panel::{Matrices, Panel, Product, Window};
use super::transfer::{Blocks, Transfer};
use crate::lattice::{Lattice, Parity};
use crate::math::random::Key;
use crate::runtime::trace::{Complex, Int, number};
use crate::runtime::{Access, Result};
use crate::solver::SolveError;
use crate::solver::columns::Columns;

pub struct Coarse {
    blocks: Arc<Blocks>,
    rows: usize,
    diagonal: Matrices,
    inverse: Matrices,
    links: Matrices,
}

impl Coarse {
    /// Collective.
    pub fn galerkin<L: Level>(
        level: &L,
        transfer: &Transfer,
        poll: Poll,
    ) -> Result<Self, SolveError> {
        let Couplings { own: mut x, hops } = Couplings::of(level, transfer, poll)?;
        let rows = transfer.rows;
        let diagonal = Matrices::of(&x, 2)?;
        x.invert()?;
        let inverse = Matrices::of(&x, 2)?;
        let mut links = Matrices::zero(&x.holder, x.items, TERMS, [rows; 2]);
        for (hop, y) in hops.into_iter().enumerate() {
            let mut link = y.zeros_like();
            inverse.times(&mut link, 0, &y, None)?;
            links.set(2 * hop, &link, false)?;
        }
        Ok(Self { blocks: transfer.blocks.clone(), rows, diagonal, inverse, links })
    }

    /// out = A⁻¹ b, on all sites.
    pub fn divide(&self, out: &mut Panel, b: &Panel) -> Result<()> {
        self.inverse.times(out, 0, b, None)
    }

    /// Sets the columns on all sites from their parities. Of two copies, the odd one stays.
    pub fn join(&self, whole: &mut Panel, parts: [&Panel; 2]) -> Result<()> {
        for (parity, part) in Parity::BOTH.into_iter().zip(parts) {
            whole.put(Access::Write, self.grid().window(parity), part)?;
        }
        Ok(())
    }

    pub fn grid(&self) -> &Grid {
        &self.blocks.grid
    }

    pub fn on_all_sites(&self, columns: usize) -> Panel {
        Panel::zero(&self.grid().holder, 2 * self.grid().sites.count(), columns, self.rows)
    }

    fn hops(&self, out: &mut Panel, parity: Parity, product: Product) -> Result<()> {
        let grid = self.grid();
        let sites = grid.sites.of(parity);
        let others = grid.sites.of(parity.other());
        assert!(
            out.items == 2 * sites.len() && product.input.items == 2 * others.len(),
            "the parity is wrong"
        );
        let halo = grid.halo(parity.other(), product.input)?;
        let product = Product {
            first: 2 * sites.start,
            sources: Some(&grid.sources[parity as usize]),
            halo: halo.as_ref(),
            ..product
        };
        // SAFETY: the grid made the sources for these sites, this input and its halo.
        unsafe { self.links.multiply(out, product) }
    }

    fn times_diagonal(&self, parity: Parity, psi: &Panel) -> Result<Panel> {
        let mut out = psi.zeros_like();
        self.diagonal(&mut out, parity, psi)?;
        Ok(out)
    }
}

impl Level for Coarse {
    type Columns = Panel;
    type Scratch = Option<Panel>;

    fn lattice(&self) -> &Lattice {
        &self.grid().holder
    }

    fn arrangement(&self) -> Arrangement {
        Arrangement {
            block: self.grid().block,
            rows: self.rows,
            colours: self.grid().sites.colours(),
        }
    }

    fn positions(&self, parity: Parity) -> impl Iterator<Item = [usize; 4]> {
        self.grid().sites.positions[self.grid().sites.of(parity)].iter().copied()
    }

    fn zero(&self, parity: Parity, columns: usize) -> Panel {
        Panel::zero(&self.grid().holder, 2 * self.grid().sites.of(parity).len(), columns, self.rows)
    }

    fn noise(&self, numbers: Range<usize>) -> Result<Panel> {
        let mut whole = self.on_all_sites(numbers.len());
        let key = Key::new(0, "multigrid", "coarse");
        whole.fill(&self.grid().labels, |[item, column, row]| {
            let counter = [item, column + number(numbers.start), row, 0.into()];
            let words = Int::philox(counter, key.0.map(Int::parameter));
            let [re, im] = [0, 1].map(|n| (words[n] >> 8).to_real() * 0.5f64.powi(24) - 0.5);
            Complex::new(re, im)
        })?;
        // The product is zero in the rows that have no vector.
        self.times_diagonal(Parity::Even, &self.grid().part(Parity::Even, &whole)?)
    }

    fn hop(
        &self,
        out: &mut Panel,
        parity: Parity,
        factor: f64,
        psi: &Panel,
        added: Option<(f64, &Panel)>,
    ) -> Result<()> {
        self.hops(out, parity, Product { factor, added, ..Product::with(psi) })
    }

    fn two_hops(
        &self,
        out: &mut Panel,
        a: f64,
        psi: &Panel,
        added: Option<(f64, &Panel)>,
        scratch: &mut Option<Panel>,
    ) -> Result<()> {
        scratch.take_if(|odd| odd.columns != psi.columns);
        let odd = scratch.get_or_insert_with(|| self.zero(Parity::Odd, psi.columns));
        self.hop(odd, Parity::Odd, 1.0, psi, None)?;
        self.hop(out, Parity::Even, a, odd, added)
    }

    fn one_hop(&self, parity: Parity, hop: usize, psi: &Panel) -> Result<Panel> {
        let terms = Some(2 * hop..2 * hop + 2);
        let mut hopped = self.zero(parity, psi.columns);
        self.hops(&mut hopped, parity, Product { terms, ..Product::with(psi) })?;
        self.times_diagonal(parity, &hopped)
    }

    fn has_diagonal(&self) -> bool {
        true
    }

    fn diagonal(&self, out: &mut Panel, parity: Parity, psi: &Panel) -> Result<()> {
        self.diagonal.times(out, 2 * self.grid().sites.of(parity).start, psi, None)
    }

    fn put(to: &mut Panel, access: Access, window: Window, psi: &Panel) -> Result<()> {
        let Some(gathering) = window.gathering else { return to.put(access, window, psi) };
        let mut covered = psi.with_sites(gathering.sites);
        gathering.to_blocks.carry(psi, &mut covered)?;
        to.put(access, window, &covered)
    }

    fn take(psi: &mut Panel, from: &Panel, window: Window) -> Result<()> {
        let Some(gathering) = window.gathering else { return psi.take_from(from, window) };
        let mut covered = psi.with_sites(gathering.sites);
        covered.take_from(from, window)?;
        gathering.from_blocks.carry(&covered, psi)
    }
}
