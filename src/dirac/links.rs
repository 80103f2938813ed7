//! The links as the hopping term reads them: all eight of a site together, rounded and compressed.
//!
//! Slot 2μ of site x holds U_μ(x) and slot 2μ + 1 holds U_μ(x − μ)†. Each link is thus stored
//! twice, but one application still reads it once, and needs neither neighbours nor halos for it.
//!
//! With open boundaries, the hops that start or end on the first or the last time slice have the
//! link 0. Its first two rows give its third too, so such hops cost the kernels nothing.
//!
//! # Eight numbers
//!
//! The first row a is a point of the sphere S⁵. The second is b = (0, q) − z (a + e₁), with q on S³
//! and z fixed by orthogonality. A point at the angle θ from the first axis is stored as the vector
//! of length tan(θ/4) towards it, which lies in the unit ball. Decoding needs neither a root nor a
//! sine, and is most accurate near the unit matrix. It loses digits only where a₁ approaches −1.

use crate::gauge::Gauge;
use crate::gauge::su3::Matrix;
use crate::lattice::{Encoding, Field, Parity, Sites};
use crate::runtime::trace::{Complex, Int, Real, Value};
use crate::runtime::{Precision, Result};

/// Keeps the quotient by |1 + a₁|² finite where its numerator vanishes too.
pub(super) const TINY: f64 = 1e-30;

/// The reals that are stored of a link. Fewer than 18 require SU(3).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compression {
    None = 18,
    TwoRows = 12,
    Eight = 8,
}

/// The links of the sites of each parity.
pub(super) fn hop_links(
    gauge: &Gauge,
    precision: Precision,
    compression: Compression,
) -> Result<[Field; 2]> {
    let (lattice, reals) = (gauge.lattice(), compression as usize);
    assert!(!gauge.is_open() || compression != Compression::Eight, "eight numbers cannot hold 0");
    let last = lattice.geometry().size()[3] as u32 - 1;
    let encoding = if precision == Precision::Half { Encoding::Fixed } else { precision.into() };
    let mut fields = Parity::BOTH
        .map(|parity| Field::encoded(lattice, Sites::Only(parity), 8 * reals, encoding));
    for (parity, field) in Parity::BOTH.into_iter().zip(&mut fields) {
        let mut kernel = lattice.kernel("hop_links");
        let (u, to) = (gauge.read(&mut kernel), kernel.overwrite(field));
        kernel.fixed([gauge.is_open().into()]).run_on(parity, |x| {
            for mu in 0..4 {
                let mut pair = [u.at(x, mu), u.at(x.backward(mu), mu).dagger()];
                if mu == 3 && gauge.is_open() {
                    let on = |t: u32| x.coordinates()[3].equals(Int::parameter(t));
                    for (link, leaves) in pair.iter_mut().zip([last - 1, 1]) {
                        *link = (on(0) | on(last) | on(leaves)).select(Matrix::zero(), *link);
                    }
                }
                let stored = pair.map(|link| match compression {
                    Compression::Eight => eight_numbers(link),
                    _ => link.reals()[..reals].to_vec(),
                });
                to.store_from(x, 2 * mu as usize * reals, &stored.concat());
            }
        })?;
    }
    Ok(fields)
}

fn eight_numbers(link: Matrix) -> Vec<Real> {
    let [a, b, _] = link.0;
    let (mut stored, one_plus_first) = fold(&a.reals());
    let shifted = Complex::new(one_plus_first, a[0].im);
    let z = -b[0] * shifted.conj() * (1.0 / (shifted.norm2() + TINY));
    stored.extend(fold(&[1, 2].map(|j| b[j].plus_dot([(z, a[j])])).reals()).0);
    stored
}

/// The point of the unit ball for a point of the sphere, and one plus the latter's first coordinate.
fn fold(sphere: &[Real]) -> (Vec<Real>, Real) {
    let (first, rest) = (sphere[0], &sphere[1..]);
    let sine2 = rest.iter().fold(Real::from(0.0), |sum, &x| x.mul_add(x, sum));
    let one_plus_first = first.less(0.0).select(sine2 / (1.0 - first), first + 1.0);
    let cosine = (one_plus_first * 0.5).sqrt();
    // The whole surface of the ball belongs to the antipode.
    let antipode = one_plus_first.less(TINY * TINY);
    let factor = antipode.select(0.0.into(), 0.5 / cosine.mul_add(cosine, cosine));
    let mut ball: Vec<Real> = rest.iter().map(|&x| x * factor).collect();
    ball[0] = antipode.select(1.0.into(), ball[0]);
    (ball, one_plus_first)
}
