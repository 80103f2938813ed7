//! The four plaquettes around a site, from which the field strength is made.

use super::Links;
use super::su3::Matrix;
use crate::lattice::Site;
use crate::runtime::trace::Int;

impl Links {
    /// Q_μν(x): the sum of the four plaquettes in the plane μν that start and end at x.
    pub(crate) fn clover_leaves(self, x: Site, mu: Int, nu: Int) -> Matrix {
        let u = |y: Site, rho: Int| self.at(y, rho);
        let (ahead, above, behind, below) =
            (x.forward(mu), x.forward(nu), x.backward(mu), x.backward(nu));
        let corner = behind.backward(nu);
        let q = u(x, mu) * u(ahead, nu) * u(above, mu).dagger() * u(x, nu).dagger();
        let q = q.plus_product(
            u(x, nu) * u(behind.forward(nu), mu).dagger() * u(behind, nu).dagger(),
            u(behind, mu),
        );
        let q = q.plus_product(
            u(behind, mu).dagger() * u(corner, nu).dagger() * u(corner, mu),
            u(below, nu),
        );
        q.plus_product(
            u(below, nu).dagger() * u(below, mu) * u(below.forward(mu), nu),
            u(x, mu).dagger(),
        )
    }
}
