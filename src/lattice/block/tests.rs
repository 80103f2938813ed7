use num_complex::Complex64;

use super::{Block, Domain};
use crate::lattice::{Field, Geometry, Lattice, Parity, Sites};
use crate::math::dense::Dense;
use crate::testing::{Backend, Split, global_sites, noise, on_lattice, on_lattices};

const SIZE: [usize; 4] = [4, 2, 6, 4];
const REALS: usize = 8;

/// The size of column `n` on slice `t`, which spans sixty orders of magnitude.
fn size_of(n: usize, t: usize) -> f64 {
    10f64.powi(-(((n + t) % 4 * 20) as i32))
}

fn numbers(geometry: &Geometry, n: usize) -> Vec<f64> {
    let mut numbers = noise(geometry, REALS, n as u64);
    for (site, x) in numbers.chunks_mut(REALS).zip(global_sites(geometry)) {
        site.iter_mut().for_each(|real| *real *= size_of(n, x[3]));
    }
    numbers
}

fn block(lattice: &Lattice, columns: std::ops::Range<usize>, parts: &[Sites]) -> Block {
    let field = |sites: Sites, n: usize| {
        let (mut field, numbers) =
            (Field::new(lattice, sites, REALS), numbers(lattice.geometry(), n));
        field.import(|site, to| to.copy_from_slice(&numbers[site * REALS..][..REALS])).unwrap();
        field
    };
    Block(parts.iter().map(|&sites| columns.clone().map(|n| field(sites, n)).collect()).collect())
}

/// The columns as a plain matrix for each domain.
fn plain(columns: std::ops::Range<usize>, domain: Domain) -> Vec<Dense> {
    let whole = Geometry::new(SIZE, None, 0, 1).unwrap();
    let numbers: Vec<f64> = columns.clone().flat_map(|n| numbers(&whole, n)).collect();
    let complex = numbers.chunks(2).map(|z| Complex64::new(z[0], z[1]));
    let all = Dense::from_iterator(whole.volume() * REALS / 2, columns.len(), complex);
    let domains = if domain == Domain::Slice { SIZE[3] } else { 1 };
    let rows = all.nrows() / domains;
    (0..domains).map(|d| all.rows(d * rows, rows).into_owned()).collect()
}

fn assert_gram(found: &[Dense], left: &[Dense], right: &[Dense]) {
    assert_eq!(found.len(), left.len());
    for ((found, a), b) in found.iter().zip(left).zip(right) {
        let expected = a.ad_mul(b);
        assert_eq!(found.shape(), expected.shape());
        for (n, miss) in (found - expected).iter().enumerate() {
            let bound = a.column(n % a.ncols()).norm() * b.column(n / a.ncols()).norm();
            assert!(miss.norm() <= 1e-14 * bound, "{miss} of {bound}");
        }
    }
}

const KINDS: [(&[Sites], Domain); 2] = [
    (&[Sites::Only(Parity::Even), Sites::Only(Parity::Odd)], Domain::Lattice),
    (&[Sites::All { halo: 1 }], Domain::Slice),
];

#[test]
fn inner_products_are_those_of_plain_matrices_with_the_same_bits_on_every_split() {
    for (parts, domain) in KINDS {
        let grams = |lattice: &Lattice| {
            block(lattice, 0..26, parts).gram(&block(lattice, 30..35, parts), domain).unwrap()
        };
        let mut all = on_lattices(SIZE, Split::ranks([1; 4]), grams);
        all.extend(on_lattice(Backend::under_test(), SIZE, Split::ranks([1, 1, 3, 2]), grams));
        assert_gram(&all[0], &plain(0..26, domain), &plain(30..35, domain));
        assert!(all.iter().all(|other| *other == all[0]));
    }
}

#[test]
fn mixed_columns_are_those_of_plain_matrices() {
    for (parts, domain) in KINDS {
        let factors =
            |d: usize| Dense::from_fn(37, 7, |i, j| Complex64::cis((i * i + 5 * j * i + d) as f64));
        let grams = |lattice: &Lattice| {
            let mut mixed = block(lattice, 28..37, parts);
            let matrices = domain.each(lattice, factors);
            mixed.mix(Some(&block(lattice, 0..28, parts)), &matrices, domain).unwrap();
            block(lattice, 40..44, parts).gram(&mixed, domain).unwrap()
        };
        let mut all = on_lattices(SIZE, Split::ranks([1; 4]), grams);
        all.extend(on_lattice(Backend::under_test(), SIZE, Split::ranks([2, 1, 1, 2]), grams));
        let mixed =
            Vec::from_iter(plain(0..37, domain).iter().zip(0..).map(|(v, d)| v * factors(d)));
        assert_gram(&all[0], &plain(40..44, domain), &mixed);
        assert!(all.iter().all(|other| *other == all[0]));
    }
}

#[test]
fn a_rotation_reaches_every_slab() {
    on_lattice(Backend::under_test(), [10, 10, 10, 10], Split::ranks([1; 4]), |lattice| {
        let mut columns = block(lattice, 0..2, &[Sites::All { halo: 0 }]);
        let before = columns.norms(Domain::Slice).unwrap();
        let swap = Dense::from_fn(2, 2, |i, j| f64::from(i != j).into());
        columns.rotate(&vec![swap; 10], Domain::Slice).unwrap();
        let after = columns.norms(Domain::Slice).unwrap();
        assert!(before.iter().zip(after).all(|(a, b)| [a[1], a[0]] == b[..]));
    });
}
