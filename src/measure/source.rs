//! Sources. Before smearing, each is a number η(x) times the unit matrix in spin and colour.

use std::array::from_fn;
use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use super::assert_inside;
use super::wave::Wave;
use crate::dirac::{SPINOR_REALS, SiteSpinor, Spinor};
use crate::gauge::su3::ColourVector;
use crate::lattice::{AXES, Lattice, Parity};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Complex, Int, Real, Value};

/// η(x).
#[derive(Clone, Copy, Debug)]
pub enum Profile {
    /// 1 at the position.
    Point,
    /// 1 on the position's time slice.
    Wall,
    /// 1 where x, y and z on that slice are an even number of steps from the position.
    CornerWall,
    /// (±1 ± i)/√2 on that slice, with the signs of this stream.
    Z2(Key),
    /// exp(ip·x) on the whole lattice, with this p in units of 2π/L.
    Wave([f64; 4]),
}

/// A source's twelve columns, in one spinor.
///
/// Smearing leaves the spin alone, so a source stays a colour matrix times the unit matrix in spin.
/// The spinor's first three spins hold the columns of that matrix, and are smeared in one go.
pub struct Source(pub Spinor);

impl Source {
    pub fn new(lattice: &Lattice, profile: Profile, position: [usize; 4]) -> Result<Self> {
        assert_inside(position, lattice.geometry().size());
        let mut source = Spinor::zero(lattice);
        for parity in Parity::BOTH {
            let mut kernel = lattice.kernel("source");
            let to = kernel.overwrite(source.on_mut(parity));
            kernel.run_on(parity, |x| {
                let x_mu = x.coordinates();
                let zero = Complex::zero();
                let one = Complex::new(1.0, 0.0);
                let at = |mu: usize| x_mu[mu].equals(Int::parameter(position[mu] as u32));
                let eta = match profile {
                    Profile::Point => (at(0) & at(1) & at(2)).select(one, zero),
                    Profile::Wall => one,
                    Profile::CornerWall => {
                        let [a, b, c] =
                            from_fn(|mu| x_mu[mu] ^ Int::parameter(position[mu] as u32));
                        ((a | b | c) & 1).equals(0).select(one, zero)
                    }
                    Profile::Z2(key) => {
                        let size = Real::from(FRAC_1_SQRT_2);
                        let sign = |u: Real| u.less_or_equal(0.5).select(size, -size);
                        let [re, im] = x.uniform(key, 0, 0).map(sign);
                        Complex::new(re, im)
                    }
                    Profile::Wave(momentum) => Wave { momentum, origin: [0; 4] }.at(x, lattice),
                };
                let eta =
                    if let Profile::Wave(_) = profile { eta } else { at(3).select(eta, zero) };
                let matrix: SiteSpinor = from_fn(|i| from_fn(|j| if i == j { eta } else { zero }));
                to.store(x, matrix);
            })?;
        }
        Ok(Self(source))
    }

    /// The column 3·spin + colour.
    pub fn column(&self, number: usize) -> Result<Spinor> {
        self.column_of(SPINOR_REALS, number)
    }

    /// The same for a quark with this many `reals`, which may have no spin.
    pub fn column_of(&self, reals: usize, number: usize) -> Result<Spinor> {
        assert!(2 * number < reals, "a propagator has no column {number}");
        let lattice = self.0.lattice();
        let mut column = Spinor::new(lattice, reals);
        for parity in Parity::BOTH {
            let mut kernel = lattice.kernel("source_column");
            let from = kernel.read(self.0.on(parity));
            let to = kernel.overwrite(column.on_mut(parity));
            kernel.run_on(parity, |x| {
                let [spin, colour] = [number / 3, number % 3].map(|n| Int::parameter(n as u32));
                let [a, b, c]: [ColourVector; 3] = from.load(x);
                let colours = colour.equals(0).select(a, colour.equals(1).select(b, c));
                let psi: SiteSpinor =
                    from_fn(|s| spin.equals(s as u32).select(colours, Value::zero()));
                to.store_from(x, 0, &psi.reals()[..reals]);
            })?;
        }
        Ok(column)
    }
}

/// A site from these ranges of coordinates, which depends on the seed and the name alone.
pub fn random_position(seed: u64, name: &str, ranges: [Range<usize>; 4]) -> [usize; 4] {
    from_fn(|mu| {
        let Key([high, low]) = Key::new(seed, &format!("source position {}", AXES[mu]), name);
        let bits = u64::from(high) << 32 | u64::from(low);
        ranges[mu].start + (bits % ranges[mu].len() as u64) as usize
    })
}
