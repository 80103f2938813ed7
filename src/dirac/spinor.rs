//! Quark fields with four spins and three colours.

use crate::gauge::Gauge;
use crate::gauge::su3::ColourVector;
use crate::lattice::{Field, Lattice, Parity, Site, Sites};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Flag, Int, Value};
use crate::solver::QuarkField;

/// The reals of a spinor: four spins of three complex colours, in the DeGrand–Rossi basis.
pub const SPINOR_REALS: usize = 24;

/// A spinor in a kernel.
pub type SiteSpinor = [ColourVector; 4];

/// A quark field with a spinor on each site.
pub type Spinor = QuarkField;

impl Spinor {
    /// A zero field of spinors.
    pub fn zero(lattice: &Lattice) -> Self {
        Self::new(lattice, SPINOR_REALS)
    }

    /// γ₅ times a spinor.
    pub(crate) fn times_gamma5(&self) -> Result<Self> {
        Ok(Self([gamma5(&self.0[0])?, gamma5(&self.0[1])?]))
    }
}

/// γ₅ ψ, for a field of one parity.
pub fn gamma5(psi: &Field) -> Result<Field> {
    let parity = psi.parity().expect("a spinor is kept by parity");
    let mut out = psi.zeros_like();
    let mut kernel = psi.lattice().kernel("gamma5");
    let (from, to) = (kernel.read(psi), kernel.overwrite(&mut out));
    kernel.fixed([psi.layers() as u64]).run_on(parity, |x| {
        to.each_layer(|s| to.layer(s).store(x, site_gamma5(from.layer(s).load(x))));
    })?;
    Ok(out)
}

fn site_gamma5([a, b, c, d]: SiteSpinor) -> SiteSpinor {
    [a, b, c.map(|z| -z), d.map(|z| -z)]
}

/// Whether x lies on an open boundary, where quarks vanish.
pub fn is_outside(gauge: &Gauge, x: Site) -> Flag {
    if !gauge.is_open() {
        return Int::from(0).equals(1);
    }
    let t = x.coordinates()[3];
    let last = gauge.lattice().geometry().size()[3] as u32 - 1;
    t.equals(0) | t.equals(Int::parameter(last))
}

/// Gives η the weight exp(−η†η), on the sites that quarks on these links have. Fields that differ in their
/// `number` are independent.
pub fn fill_with_gaussians(
    eta: &mut Field,
    gauge: &Gauge,
    (key, update): (Key, u32),
    number: u32,
) -> Result<()> {
    eta.fill_with_draws(|x, draw| {
        let z = x.gaussian(key, Int::parameter(update), draw + Int::parameter(number << 24));
        is_outside(gauge, x).select(Value::zero(), [z.re, z.im])
    })
}

/// Such a field of this many `flavours` of spinors on the even sites.
pub fn gaussian_spinor(gauge: &Gauge, flavours: usize, key: Key, update: u32) -> Result<Field> {
    let mut eta = Field::new(gauge.lattice(), Sites::Only(Parity::Even), flavours * SPINOR_REALS);
    fill_with_gaussians(&mut eta, gauge, (key, update), 0).map(|()| eta)
}
