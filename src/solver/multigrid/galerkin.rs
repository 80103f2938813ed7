//! The matrices of the Galerkin product P† D P = X − Σ Y.

use super::Poll;
use super::grid::{Grid, TERMS};
use super::level::Level;
use super::panel::{Panel, Window};
use super::transfer::Transfer;
use crate::lattice::Parity;
use crate::runtime::trace::{Complex, Int, Kernel, Value, divide, number};
use crate::runtime::{Access, Layout, MAX_COLUMNS, Result, Storage};
use crate::solver::SolveError;
use crate::solver::columns::Columns;

/// On each coarse site, square matrices as two items: the upper rows and the lower ones.
pub struct Couplings {
    /// X, which joins a site to itself.
    pub own: Panel,
    /// The Y of each of the eight hops.
    pub hops: Vec<Panel>,
}

impl Couplings {
    /// Applies D, and each forward hop alone, to the columns of P. Collective.
    pub fn of<L: Level>(level: &L, transfer: &Transfer, poll: Poll) -> Result<Self, SolveError> {
        let grid = &transfer.blocks.grid;
        let rows = transfer.rows;
        let mut x = Panel::zero(&grid.holder, 2 * grid.sites.count(), 2 * rows, rows);
        let mut y: [Panel; 4] = std::array::from_fn(|_| x.zeros_like());
        for first_column in (0..x.columns).step_by(MAX_COLUMNS) {
            poll()?;
            let mut units = x.with_columns(MAX_COLUMNS.min(x.columns - first_column));
            units.fill(&grid.labels, |[item, column, row]| {
                let diagonal =
                    ((item & 1) * number(rows) + row).equals(column + number(first_column));
                Complex::new(Int::from(diagonal).to_real(), 0.0)
            })?;
            let [even, odd] = Parity::BOTH.map(|parity| transfer.prolong(level, parity, &units));
            let parts = [even?, odd?];
            let window = Window { first_column, ..Window::WHOLE };
            let restrict = |face, image: &dyn Fn(Parity) -> Result<L::Columns>| {
                let even =
                    transfer.restrict::<L>(Parity::Even, &image(Parity::Even)?, face, None)?;
                transfer.restrict::<L>(Parity::Odd, &image(Parity::Odd)?, face, Some(&even))
            };
            let other = |parity: Parity| &parts[parity.other() as usize];
            let whole = restrict(None, &|parity| level.full(parity, &parts))?;
            x.put(Access::Write, window, &whole)?;
            for (hop, y) in (0..).step_by(2).zip(&mut y) {
                let link =
                    restrict(Some(hop), &|parity| level.one_hop(parity, hop, other(parity)))?;
                y.put(Access::Write, window, &link)?;
            }
        }
        let mut hops = Vec::new();
        for (mu, forward) in y.into_iter().enumerate() {
            let backward = reversed(grid, mu, &forward, &mut x)?;
            hops.extend([forward, backward]);
        }
        Ok(Self { own: x, hops })
    }
}

/// Y₋(x) = γ₅ Y₊(x − μ)† γ₅, given the `forward` Y₊ along `mu`. Adds both to `sum`. Collective.
fn reversed(grid: &Grid, mu: usize, forward: &Panel, sum: &mut Panel) -> Result<Panel> {
    const ENTRY: Layout = Layout::flat(Storage::F32, 2);
    let &Panel { columns, rows, .. } = forward;
    let mut backward = forward.zeros_like();
    let entries = |items: usize| items * columns * rows;
    for parity in Parity::BOTH.into_iter().take(grid.sites.colours()) {
        let sites = grid.sites.of(parity);
        let others = grid.with_halo(parity.other(), forward)?;
        let table = &grid.sources[parity as usize];
        let all = entries(forward.items);
        let mut kernel = Kernel::new(grid.holder.stream(), "reverse_hop");
        let sources = kernel.read(table, Layout::flat(Storage::U32, 1), table.bytes() / 4);
        let from = kernel.read(&others.buffer, ENTRY, entries(others.items));
        let own = kernel.read(&forward.buffer, ENTRY, all);
        let [to, sum] = [&mut backward, sum]
            .map(|panel| kernel.write(&mut panel.buffer, Access::Write, ENTRY, all));
        kernel.run(entries(2 * sites.len()), |thread| {
            let (line, row) = divide(thread, rows);
            let (item, column) = divide(line, columns);
            let (chirality, k) = divide(column, rows);
            // The backward hop is number 2μ + 1, and each hop has a term for each chirality.
            let source = sources.load_int(item * TERMS as u32 + number(4 * mu + 2) + chirality, 0);
            let transposed =
                (source * number(columns) + (item & 1) * number(rows) + row) * number(rows) + k;
            let adjoint = from.load::<Complex>(transposed, 0).conj();
            let entry = (item & 1).equals(chirality).select(adjoint, -adjoint);
            let at = thread + number(entries(2 * sites.start));
            to.store(at, 0, &entry.reals());
            let total = sum.load::<Complex>(at, 0) + own.load::<Complex>(at, 0) + entry;
            sum.store(at, 0, &total.reals());
        })?;
    }
    Ok(backward)
}
