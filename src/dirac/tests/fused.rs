//! The solvers' linear algebra against plain arithmetic.

use num_complex::Complex64;

use super::{assert_close, complex, reals};
use crate::dirac::fused::{Fused, convert};
use crate::dirac::{Precision, Spinor, spinor_columns};
use crate::lattice::Parity;
use crate::testing::{Split, global_sites, noise, on_lattices};

#[test]
fn fused_passes_agree_with_plain_arithmetic_and_with_each_other() {
    for (low, tolerance) in
        [(Precision::Double, 1e-15), (Precision::Single, 3e-7), (Precision::Half, 1e-4)]
    {
        let sums = [[1; 4], [1, 3, 1, 1]].map(|grid| {
            on_lattices([2, 6, 2, 10], Split::ranks(grid), |lattice| {
                let numbers = [1, 2, 3].map(|seed| noise(lattice.geometry(), 24, seed));
                let mut fields = spinor_columns(lattice, Parity::Odd, low, 3);
                convert(
                    &mut fields,
                    &numbers
                        .each_ref()
                        .map(|x| Spinor::import(lattice, x).unwrap().0)
                        .map(|[_, odd]| odd),
                )
                .unwrap();
                let (x, y) = fields.split_at_mut(1);
                let a = |column: usize| Complex64::new(0.3, -0.2 * column as f64);
                let mut pass = Fused::new(2);
                let (shared, own) = (pass.read(x), pass.update(y));
                pass.axpy(own, a, shared, own);
                let (dot, norm) = (pass.dot(shared, own), pass.norm2(own));
                let sums = pass.run().unwrap();
                let mut result = Spinor::zero(lattice);
                convert(&mut result.0[1..], &y[1..]).unwrap();

                let odd = global_sites(lattice.geometry())
                    .into_iter()
                    .flat_map(|x| [(x.iter().sum::<usize>() % 2) as f64; 12]);
                let terms = odd.zip(complex(&numbers[0]).into_iter().zip(complex(&numbers[2])));
                let (x, y): (Vec<_>, Vec<_>) =
                    terms.map(|(odd, (x, y))| (x, odd * (a(1) * x + y))).unzip();
                assert_close(
                    &result.export().unwrap(),
                    &reals(&y),
                    tolerance,
                    lattice.device().name(),
                );
                if grid == [1; 4] {
                    let plain = |x: &[Complex64]| {
                        x.iter().zip(&y).map(|(x, y)| x.conj() * y).sum::<Complex64>()
                    };
                    assert!((sums.dot(dot, 1) - plain(&x)).norm() < tolerance * y.len() as f64);
                    assert!((sums.norm2(norm, 1) - plain(&y)).norm() < tolerance * y.len() as f64);
                }
                [0, 1].map(|column| (sums.dot(dot, column), sums.norm2(norm, column)))
            })
        });
        assert!(sums.concat().iter().all(|other| *other == sums[0][0]), "{sums:?}");
    }
}
