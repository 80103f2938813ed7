use std::f64::consts::TAU;

use super::*;
use crate::lattice::{Field, Lattice, Sites, coordinates};
use crate::runtime::trace::{Complex, Real};
use crate::solver::{Linear, Workspace};
use crate::testing::{Backend, Split, on_lattice};

/// The free Laplacian on one complex number a site, less a shift. Its eigenvalues are highly degenerate.
struct Free(f64);

impl Linear for Free {
    fn apply(&self, out: &mut [Field], x: &[Field], _: bool, _: &mut Workspace) -> Result<()> {
        for (out, x) in out.iter_mut().zip(x) {
            let mut kernel = x.lattice().kernel("free_laplacian");
            let (from, to) = (kernel.read(x), kernel.overwrite(out));
            kernel.run(|x| {
                let neighbours = (0..4).flat_map(|mu| [x.forward(mu), x.backward(mu)]);
                let own = from.load::<Complex>(x) * Real::parameter(8.0 - self.0);
                to.store(x, neighbours.fold(own, |sum, y| sum - from.load(y)));
            })?;
        }
        Ok(())
    }
}

fn exact(size: [usize; 4], shift: f64) -> Vec<f64> {
    let value = |n: usize| {
        let p = coordinates(n, size);
        (0..4).map(|mu| 2.0 - 2.0 * (TAU * p[mu] as f64 / size[mu] as f64).cos()).sum::<f64>()
            - shift
    };
    let mut values = Vec::from_iter((0..size.iter().product()).map(value));
    values.sort_by(f64::total_cmp);
    values
}

fn found(
    lattice: &Lattice,
    shift: f64,
    count: usize,
    tolerance: f64,
) -> Result<Vec<f64>, SolveError> {
    let like = Field::new(lattice, Sites::All { halo: 1 }, 2);
    let Eigenpairs { values, residuals, mut vectors } =
        eigenpairs(&Free(shift), &like, count, tolerance)?;
    for n in 0..count {
        let mut miss = [like.zeros_like()];
        vectors[n].exchange()?;
        Free(shift).apply(&mut miss, &vectors[n..=n], false, &mut Workspace::default())?;
        miss[0].add_multiple(-values[n], &vectors[n])?;
        assert!(
            residuals[n] <= tolerance && (miss[0].norm2()?.sqrt() - residuals[n]).abs() < 1e-14
        );
        for m in [0, n / 2, n] {
            assert!((vectors[m].dot(&vectors[n])? - f64::from(m == n)).norm() < 1e-13);
        }
    }
    Ok(values)
}

#[test]
fn every_copy_of_a_degenerate_eigenvalue_is_found_with_the_same_bits_on_every_split() {
    // The levels have 1, 8 and 24 copies, so each count but the first cuts one.
    for (count, shift) in [(1, 0.0), (4, 3.0), (20, 0.0)] {
        let on = |grid| {
            let work = |lattice: &Lattice| found(lattice, shift, count, 1e-11).unwrap();
            on_lattice(Backend::under_test(), [6; 4], Split::ranks(grid), work).remove(0)
        };
        let values = on([1; 4]);
        assert!(
            values.iter().zip(exact([6; 4], shift)).all(|(a, b)| (a - b).abs() < 1e-12),
            "{values:?}"
        );
        assert!(count == 20 || values == on([1, 3, 1, 1]));
    }
}

#[test]
fn a_small_space_gives_all_its_eigenpairs_and_no_more() {
    let size = [2, 4, 2, 4];
    on_lattice(Backend::under_test(), size, Split::ranks([1; 4]), |lattice| {
        for count in [10, 30, 64] {
            let values = found(lattice, 0.0, count, 1e-12).unwrap();
            assert!(values.iter().zip(exact(size, 0.0)).all(|(a, b)| (a - b).abs() < 1e-12));
        }
        let refusal = found(lattice, 0.0, 65, 1e-12).unwrap_err();
        assert!(matches!(refusal, SolveError::EigenpairCount { count: 65, most: 64 }));
    });
}

#[test]
fn a_tolerance_below_rounding_is_an_error() {
    on_lattice(Backend::under_test(), [4; 4], Split::ranks([1; 4]), |lattice| {
        assert!(matches!(found(lattice, 0.0, 3, 1e-19), Err(SolveError::NoEigenpairs { .. })));
    });
}
