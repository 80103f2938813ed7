//! The Polyakov loop.
//!
//! A product of matrices has the same bits on every split only if it is taken in one order. So
//! the ranks along t take turns: each extends the lines of the one before by its own links.

use super::su3::Matrix;
use super::{Gauge, Link};
use crate::comm::{Incoming, Outgoing};
use crate::runtime::trace::{Kernel, Value, repeat};
use crate::runtime::{Access, Buffer, Layout, Result, Storage, Totals};

/// The places of the real parts of a [`Link`]'s diagonal.
const DIAGONAL: [usize; 3] = [0, 8, 16];

impl Gauge {
    /// The mean over space of tr[U_t(x, 0) ⋯ U_t(x, Lt − 1)] / 3, as real and imaginary part.
    /// Collective.
    pub fn polyakov(&self) -> Result<[f64; 2]> {
        let geometry = self.lattice().geometry();
        let comm = self.lattice().comm();
        let slices = geometry.local()[3];
        let turns = geometry.grid()[3];
        let my_turn = geometry.origin()[3] / slices;
        let points = geometry.local_volume() / slices;
        let mut lines = Buffer::new(self.lattice().device(), points * size_of::<Link>());
        let unit: Link = std::array::from_fn(|i| f64::from(DIAGONAL.contains(&i)));
        bytemuck::cast_slice_mut(&mut lines.host_overwrite()?).as_chunks_mut().0.fill(unit);
        for turn in 0..turns {
            let mut outgoing = None;
            let mut incoming = None;
            if turn == my_turn {
                self.extend(&mut lines, points)?;
            }
            let bytes = &mut lines.host_mut()?[..];
            if turn == my_turn && turn + 1 < turns {
                outgoing = Some(Outgoing { to: geometry.neighbour_rank(3, true), tag: 0, bytes });
            } else if turn + 1 == my_turn {
                let from = geometry.neighbour_rank(3, false);
                incoming = Some(Incoming { from, tag: 0, bytes });
            }
            comm.exchange(outgoing.as_slice(), incoming.as_mut_slice(), &mut || ());
        }
        let mut totals = Totals::new(2, false);
        if my_turn + 1 == turns {
            for line in bytemuck::cast_slice::<_, f64>(&lines.host()?).chunks(Matrix::REALS) {
                for (part, sum) in totals.sums.iter_mut().enumerate() {
                    let [a, b, c] = DIAGONAL.map(|real| line[real + part]);
                    sum.add(a + b + c);
                }
            }
        }
        let totals = totals.over_ranks(comm);
        let terms = 3 * geometry.volume() / geometry.size()[3];
        Ok([0, 1].map(|part| totals.sum(part) / terms as f64))
    }

    /// Multiplies the matrix of each point of this rank's space by the time links above that point.
    fn extend(&self, lines: &mut Buffer, points: usize) -> Result<()> {
        let lattice = self.lattice();
        let field = &self.links[3];
        let map = lattice.map();
        let slices = lattice.geometry().local()[3] as u32;
        let mut starts: Vec<_> =
            (0..points).map(|site| map.index_of_natural(site) as u32).collect();
        // Every rank has the same map. In its order, a register's links lie side by side.
        starts.sort_unstable();
        let starts = Buffer::with(lattice.device(), &starts)?;

        let mut kernel = Kernel::new(lattice.stream(), "polyakov");
        let starts = kernel.read(&starts, Layout::flat(Storage::U32, 1), points);
        let above = lattice.next_index(&mut kernel, 3);
        let links = kernel.read(field.buffer(), field.layout(), map.count(0));
        let reals = Layout::flat(Storage::F64, 1);
        let numbers = kernel.write(lines, Access::Write, reals, Matrix::REALS * points);
        kernel.run(points, |point| {
            let place = |i: u32| point * Matrix::REALS as u32 + i;
            let mut places = (0..).map(place);
            let line = Matrix::from_reals(&mut || numbers.load(places.next().expect("endless"), 0));
            let (line, _) =
                repeat(slices, (line, starts.load_int(point, 0)), |_, (line, index)| {
                    (line * links.load::<Matrix>(index, 0), above(index))
                });
            (0..).zip(line.reals()).for_each(|(i, real)| numbers.store(place(i), 0, &[real]));
        })?;
        Ok(())
    }
}
