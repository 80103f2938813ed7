//! The propagator and the bilinear vertices in momentum space, from momentum sources (Göckeler and others,
//! 1999). Everything here is collective.
//!
//! With S_p the solution for the source exp(ip·x), and S̃_p = exp(−ip·x) S_p,
//!
//! S(p) = Σₓ S̃_p(x) / V,   G_Γ(p′, p) = Σₓ γ₅ S̃_p′(x)† γ₅ Γ S̃_p(x) / V.

use std::array::from_fn;
use std::f64::consts::PI;

use num_complex::Complex64;

use super::channel::gammas;
use super::propagator::Propagator;
use super::quark::Quark;
use crate::dirac::Spinor;
use crate::error::{JobError, Result};
use crate::gauge::su3::ColourVector;
use crate::lattice::{AXES, Block, Domain, Field, Lattice};
use crate::math::dense::Dense;
use crate::math::gamma::GammaProduct;
use crate::measure::{COLUMNS, Wave, colour_field};
use crate::runtime;
use crate::runtime::trace::{Complex, Int, number};

/// A matrix in spin and colour, by rows. Its indices are 3·spin + colour.
pub type SpinColourMatrix = [[Complex64; COLUMNS]; COLUMNS];

/// The columns whose spins are copied at once.
pub const COPIED: usize = 6;

impl Quark {
    /// Its momentum in lattice units, twist included, from a source with this `momentum` in units of 2π/L.
    pub(crate) fn momentum(&self, momentum: [f64; 4], size: [usize; 4]) -> [f64; 4] {
        from_fn(|mu| PI * (2.0 * momentum[mu] + self.twist[mu]) / size[mu] as f64)
    }

    /// Says why its boundaries do not allow a plane wave with this `momentum`, if so.
    pub(crate) fn allows(&self, momentum: [f64; 4]) -> Result<(), String> {
        for mu in 0..4 {
            let (axis, n) = (AXES[mu], momentum[mu]);
            match (self.boundary[mu], n.fract() == 0.0) {
                (0, _) => {
                    return Err(format!(
                        "it has no momentum along {axis}, where its boundary is Dirichlet"
                    ));
                }
                (1, false) => {
                    return Err(format!(
                        "it is periodic along {axis}, and needs a whole number there, not {n}"
                    ));
                }
                (-1, true) => {
                    return Err(format!(
                        "it is antiperiodic along {axis}, and needs a number such as {} there",
                        n + 0.5
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Propagator {
    /// exp(−ip·x), for the momentum of its source.
    fn wave(&self) -> Result<Wave> {
        let found = self
            .origin
            .as_ref()
            .and_then(|origin| Some((&origin.quark, origin.source.momentum()?)));
        let refusal = || {
            JobError::Input(
                "momentum space needs a propagator from a source of the type \"momentum\"".into(),
            )
        };
        let (quark, momentum) = found.ok_or_else(refusal)?;
        quark
            .allows(momentum)
            .map_err(|why| JobError::Input(format!("the source does not fit the quark: {why}")))?;
        Ok(Wave { momentum, origin: [0; 4] }.reversed())
    }

    /// S(p), for a propagator from a momentum source. Collective.
    pub fn in_momentum_space(&self) -> Result<SpinColourMatrix> {
        let colours =
            (0..3).map(|colour| unit_vectors(self.lattice(), colour).map(|field| [field]));
        let sums = self.products_with(&Block::of(colours.collect::<Result<Vec<_>, _>>()?))?;
        Ok(from_fn(|i| from_fn(|j| sums[(i % 3, 4 * j + i / 3)])))
    }

    /// The mean over sites of each colour vector of `left`, conjugated, times each spin of each column of S̃.
    fn products_with(&self, left: &Block) -> Result<Dense> {
        let mut sums = Dense::zeros(left.len(), 4 * COLUMNS);
        for (n, columns) in self.columns().chunks(COPIED).enumerate() {
            let part = left.gram(&spins(columns, self.wave()?)?, Domain::Lattice)?.remove(0);
            sums.columns_mut(4 * COPIED * n, 4 * COPIED).copy_from(&part);
        }
        Ok(sums.unscale(self.lattice().geometry().volume() as f64))
    }
}

/// The Green's functions G_Γ(p′, p) of the sixteen local bilinears by their names, not amputated, between the
/// propagators from momentum sources with p′ and with p. Collective.
pub fn vertices(
    outgoing: &Propagator,
    incoming: &Propagator,
) -> Result<Vec<(&'static str, SpinColourMatrix)>> {
    incoming.require_lattice(outgoing.lattice())?;
    let sums = incoming.products_with(&spins(outgoing.columns(), outgoing.wave()?)?)?;
    let vertex = |gamma: GammaProduct| {
        let matrix = (GammaProduct::FIVE * gamma).matrix();
        let element = |i: usize, j: usize| matrix.dot(&sums.fixed_view::<4, 4>(4 * i, 4 * j));
        from_fn(|i| from_fn(|j| if i < COLUMNS / 2 { element(i, j) } else { -element(i, j) }))
    };
    Ok(gammas().map(|(name, gamma)| (name, vertex(gamma))).collect())
}

/// The spins of each column in turn, times a wave.
fn spins(columns: &[Spinor], wave: Wave) -> runtime::Result<Block> {
    let fields = columns
        .iter()
        .map(|column| wave.times_spins(column))
        .collect::<runtime::Result<Vec<_>>>()?;
    Ok(Block(vec![fields.into_iter().flatten().collect()]))
}

/// The field that is 1 in one colour.
fn unit_vectors(lattice: &Lattice, colour: usize) -> runtime::Result<Field> {
    let mut field = colour_field(lattice, 0);
    let mut kernel = lattice.kernel("unit_vectors");
    let to = kernel.overwrite(&mut field);
    kernel.run(|x| {
        let unit: ColourVector =
            from_fn(|c| Complex::new(Int::from(number(colour).equals(c as u32)).to_real(), 0.0));
        to.store(x, unit);
    })?;
    Ok(field)
}
