//! The inverse of a clover term that is not positive.

use crate::dirac::DiracError;
use crate::dirac::clover;
use crate::lattice::{Field, Parity, Sites};
use crate::testing::{Split, on_lattices};

#[test]
fn a_clover_block_needs_pivots_only_to_be_regular() {
    on_lattices([2; 4], Split::ranks([1; 4]), |lattice| {
        // Three Pauli matrices σ_x, of which the last is `size` times as large: no leading minor.
        let inverse = |size: f64| {
            let mut terms = Parity::BOTH.map(|parity| Field::new(lattice, Sites::Only(parity), 72));
            let entry = |i: usize| {
                [(6, 1.0), (24, 1.0), (34, size)]
                    .iter()
                    .find(|e| e.0 == i % 36)
                    .map_or(0.0, |e| e.1)
            };
            terms.iter_mut().for_each(|term| {
                term.import(|_, to| (0..72).for_each(|i| to[i] = entry(i))).unwrap()
            });
            let mut numbers = vec![0.0; 16 * 72];
            clover::inverse(&terms[0])?.export(&mut numbers, 0)?;
            Ok::<_, DiracError>([6, 34, 70, 0].map(|i| numbers[i]))
        };
        assert_eq!(inverse(4.0).unwrap(), [1.0, 0.25, 0.25, 0.0]);
        for size in [0.0, 1e-14, f64::NAN] {
            assert!(matches!(inverse(size), Err(DiracError::SingularClover { .. })));
        }
    });
}
