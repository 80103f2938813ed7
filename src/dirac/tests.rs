//! The tuned operator against the plain reference, and against identities of physics.

use std::f64::consts::PI;
use std::sync::Arc;

use num_complex::Complex64;
use proptest::prelude::*;

use super::clover::{clover_inverse, clover_term, rounded};
use super::fused::{Fused, convert};
use super::reference::Reference;
use super::*;
use crate::gauge::Gauge;
use crate::lattice::{Field, Lattice, Parity, natural};
use crate::math::simd::Level;
use crate::testing::*;

const KAPPA: f64 = 0.13;
const PRECISIONS: [Precision; 3] = [Precision::Double, Precision::Single, Precision::Half];
const COMPRESSIONS: [Compression; 3] =
    [Compression::None, Compression::TwoRows, Compression::Eight];

#[derive(Clone, Copy, Debug)]
enum Form {
    Dslash,
    Preconditioned,
    Full,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    form: Form,
    precision: Precision,
    compression: Compression,
    clover: bool,
    dagger: bool,
    twisted: bool,
    parity: Parity,
    columns: usize,
    blocks: Blocks,
}

/// Every combination of the first five fields, with the others varying alongside.
fn all_cases() -> Vec<Case> {
    let case = |i: usize| Case {
        form: [Form::Dslash, Form::Preconditioned, Form::Full][i % 3],
        precision: PRECISIONS[i / 3 % 3],
        compression: COMPRESSIONS[i / 9 % 3],
        clover: i / 27 % 2 == 1,
        dagger: i / 54 == 1,
        twisted: i % 5 < 2,
        parity: Parity::BOTH[i / 7 % 2],
        columns: [1, 2, 1, 5, 1, 12, 1][i % 7],
        blocks: Blocks::Candidate(i),
    };
    (0..108).map(case).collect()
}

impl Case {
    fn options(&self) -> HopOptions {
        HopOptions {
            precision: self.precision,
            compression: self.compression,
            spatial_factor: 0.6,
            boundary: [-1.0, 1.0, 0.0, -1.0],
            twist: if self.twisted { [0.3, 0.0, -0.7, 0.1] } else { [0.0; 4] },
            temporal_gauge: false,
            blocks: self.blocks,
        }
    }

    /// About fifty roundings of numbers up to 10; eight numbers lose one more digit.
    fn tolerance(&self) -> f64 {
        [1e-13, 2e-5, 2e-3][self.precision as usize]
            * if self.compression == Compression::Eight { 10.0 } else { 1.0 }
    }

    /// Each column of the result in natural order, having compared it with the reference.
    fn check(&self, lattice: &Lattice) -> Vec<Vec<f64>> {
        let (geometry, options) = (lattice.geometry(), self.options());
        let links = rough_links(geometry, 9.0, 1);
        let gauge = Arc::new(Gauge::import(lattice, &links).unwrap());
        let term = self.clover.then(|| clover_term(&gauge, 0.07, 0.11).unwrap());
        let round = |term: &[Field; 2]| rounded(term, self.precision).unwrap();
        let operator = Operator {
            hopping: Hopping::new(&gauge, options).unwrap(),
            kappa: KAPPA,
            inverse: term.as_ref().map(|term| round(&clover_inverse(term).unwrap())),
            clover: term.as_ref().map(round),
        };
        let sources: Vec<_> =
            (0..self.columns as u64).map(|seed| noise(geometry, 24, seed)).collect();
        let results = apply(&operator, self.form, self.parity, self.dagger, &sources);

        let reference =
            Reference::new(geometry, lattice.comm(), &links, options.boundary, options.twist, 0.6);
        let term = self.clover.then(|| reference.clover(0.07, 0.11));
        for (source, result) in sources.iter().zip(&results) {
            let form = [Reference::dslash, Reference::matpc, Reference::mat][self.form as usize];
            let expected =
                form(&reference, source, term.as_deref(), KAPPA, self.parity as usize, self.dagger);
            assert_close(
                result,
                &expected,
                self.tolerance(),
                &format!("{self:?} on {}", lattice.device().name()),
            );
        }
        results
    }
}

fn apply(
    operator: &Operator,
    form: Form,
    parity: Parity,
    dagger: bool,
    sources: &[Vec<f64>],
) -> Vec<Vec<f64>> {
    let (lattice, count) = (operator.lattice(), sources.len());
    let mut psi = Parity::BOTH.map(|parity| operator.columns(parity, count));
    for (c, source) in sources.iter().enumerate() {
        for (columns, part) in psi.iter_mut().zip(Spinor::import(lattice, source).unwrap().0) {
            convert(&mut columns[c..=c], &[part]).unwrap();
        }
    }
    let mut results: Vec<_> = (0..count).map(|_| Spinor::zero(lattice)).collect();
    for p in Parity::BOTH.into_iter().filter(|&p| p == parity || matches!(form, Form::Full)) {
        let (mut out, same, other) =
            (operator.columns(p, count), &psi[p as usize], &psi[1 - p as usize]);
        match form {
            Form::Dslash => operator.dslash(&mut out, other, dagger),
            Form::Preconditioned => operator.preconditioned(&mut out, same, dagger),
            Form::Full => operator.full(&mut out, same, other, dagger),
        }
        .unwrap();
        for (result, out) in results.iter_mut().zip(out) {
            convert(std::slice::from_mut(result.on_mut(p)), &[out]).unwrap();
        }
    }
    results.iter().map(|result| result.export().unwrap()).collect()
}

fn assert_close(got: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(got.len(), expected.len());
    for (i, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!(
            (got - expected).abs() <= tolerance,
            "site {}: {got} for {expected} in {what}",
            i / 24
        );
    }
}

#[test]
fn every_variant_agrees_with_the_reference_on_the_cpu() {
    for level in Level::available() {
        on_lattice(Backend::Cpu(level), [4, 6, 8, 2], Split::ranks([1; 4]), |lattice| {
            all_cases().iter().for_each(|case| drop(case.check(lattice)));
        });
    }
}

#[test]
fn every_variant_agrees_with_the_reference_on_the_gpu() {
    // Each variant is a compilation, so the emulator takes one in eleven: every value of every
    // option, but not every combination.
    let cases: Vec<_> =
        all_cases().into_iter().step_by(if has_real_gpu() { 1 } else { 11 }).collect();
    std::thread::scope(|scope| {
        for cases in cases.chunks(7) {
            let check = |lattice: &Lattice| cases.iter().for_each(|case| drop(case.check(lattice)));
            scope.spawn(move || {
                on_lattice(Backend::Gpu, [16, 8, 12, 4], Split::ranks([1; 4]), check)
            });
        }
    });
}

/// The bits of a case's first column, by global site.
fn bits(backend: Backend, size: [usize; 4], split: Split, case: &Case) -> Vec<Vec<f64>> {
    let mut sites = vec![Vec::new(); size.iter().product()];
    for (places, result) in on_lattice(backend, size, split, |lattice| {
        (global_sites(lattice.geometry()), case.check(lattice))
    }) {
        for (x, numbers) in places.into_iter().zip(result[0].chunks(24)) {
            sites[natural(x, size)] = numbers.to_vec();
        }
    }
    sites
}

#[test]
fn fields_too_large_for_the_cpus_caches_keep_their_bits() {
    // Twelve columns are prefetched, walked in tiles and streamed out at these sizes; one is not.
    for (precision, size) in [(Precision::Double, [8; 4]), (Precision::Half, [8, 8, 8, 20])] {
        let case = Case { precision, clover: true, form: Form::Preconditioned, ..all_cases()[9] };
        let [one, many] = [1, 12].map(|columns| {
            bits(Backend::Cpu(Level::best()), size, Split::ranks([1; 4]), &Case { columns, ..case })
        });
        assert!(one == many, "{case:?}");
    }
}

#[test]
fn halos_change_no_bit_on_the_gpu() {
    let whole = Split::ranks([1; 4]);
    let splits = [
        Split { forced: [false, true, true, false], ..Split::ranks([3, 1, 1, 4]) },
        Split::ranks([1, 1, 3, 1]),
    ];
    for (precision, split, dagger) in
        [(Precision::Half, splits[0], false), (Precision::Double, splits[1], true)]
    {
        let case = Case { precision, dagger, columns: 3, form: Form::Dslash, ..all_cases()[9] };
        let cpu =
            bits(Backend::Cpu(Level::best()), [6, 4, 12, 8], whole, &Case { columns: 1, ..case });
        assert!(bits(Backend::Gpu, [6, 4, 12, 8], split, &case) == cpu, "{case:?}");
    }
}

#[test]
fn marching_blocks_give_the_bits_of_the_cpu() {
    for (dagger, halos) in [(false, false), (true, true)] {
        let (form, blocks) = (Form::Dslash, Blocks::Marching);
        let case = Case { form, dagger, columns: 5, blocks, ..all_cases()[36] };
        let split = Split { forced: [false, false, halos, halos], ..Split::ranks([1; 4]) };
        let on =
            |backend| on_lattice(backend, [16, 4, 4, 34], split, |lattice| case.check(lattice));
        assert!(on(Backend::Gpu) == on(Backend::Cpu(Level::best())), "{case:?}");
    }
}

/// Two ranks along an axis would hide a swap of forward and backward. Four need an extent of 24.
#[test]
#[ignore = "half a minute"]
fn long_halos_point_the_right_way_along_each_axis_of_a_large_lattice() {
    let backend = if has_real_gpu() { Backend::Gpu } else { Backend::Cpu(Level::best()) };
    for (axis, dagger) in (0..4).flat_map(|axis| [(axis, false), (axis, true)]) {
        let case = Case { form: Form::Full, clover: true, dagger, ..all_cases()[0] };
        let along = |on_axis, off_axis| {
            std::array::from_fn(|mu| if mu == axis { on_axis } else { off_axis })
        };
        for (size, ranks) in [([12; 4], &[2, 3][..]), (along(24, 12), &[4])] {
            let whole = bits(backend, size, Split::ranks([1; 4]), &case);
            for grid in ranks.iter().map(|&ranks| along(ranks, 1)) {
                assert!(bits(backend, size, Split::ranks(grid), &case) == whole, "{grid:?}");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn no_split_and_no_simd_level_changes_a_bit(
        halves in prop::array::uniform4(1..5usize),
        axis in 0..4usize,
        ranks in 1..5usize,
        forced in prop::array::uniform4(prop::bool::weighted(0.2)),
        case in prop::sample::select(all_cases()),
        level in prop::sample::select(Level::available()),
    ) {
        let grid: [usize; 4] = std::array::from_fn(|mu| if mu == axis { ranks } else { 1 });
        let size = std::array::from_fn(|mu| 2 * halves[mu] * grid[mu]);
        let whole = bits(Backend::Cpu(Level::best()), size, Split::ranks([1; 4]), &Case { columns: 1, ..case });
        let case = Case { columns: case.columns.min(2), ..case };
        let split = bits(Backend::Cpu(level), size, Split { grid, forced }, &case);
        prop_assert!(split == whole);
    }
}

const SIZE: [usize; 4] = [4, 6, 8, 10];

fn action() -> Action {
    Action {
        mass: -0.2,
        csw: 1.3,
        csw_t: 0.9,
        xi0: 2.0,
        nu: 1.1,
        boundary: [1.0, 1.0, 1.0, -1.0],
        twist: [0.4, 0.0, 0.0, 0.0],
        cf: 1.0,
    }
}

/// D ψ.
fn dirac(lattice: &Lattice, links: &[f64], psi: Vec<f64>) -> Vec<Complex64> {
    let dirac = Dirac::new(Arc::new(Gauge::import(lattice, links).unwrap()), &action()).unwrap();
    let product = apply(dirac.exact(), Form::Full, Parity::Even, false, &[psi]).remove(0);
    complex(&product).into_iter().map(|z| z / (2.0 * dirac.exact().kappa)).collect()
}

fn complex(reals: &[f64]) -> Vec<Complex64> {
    reals.chunks(2).map(|z| Complex64::new(z[0], z[1])).collect()
}

fn reals(numbers: &[Complex64]) -> Vec<f64> {
    numbers.iter().flat_map(|z| [z.re, z.im]).collect()
}

#[test]
fn the_operator_is_gamma5_hermitian() {
    on_lattices(SIZE, Split::ranks([1; 4]), |lattice| {
        let links = rough_links(lattice.geometry(), 9.0, 1);
        let [phi, psi] = [2, 3].map(|seed| noise(lattice.geometry(), 24, seed));
        let through_gamma5 = |a: &[Complex64], b: &[Complex64]| -> Complex64 {
            (0..a.len()).map(|i| a[i].conj() * b[i] * if i % 12 < 6 { 1.0 } else { -1.0 }).sum()
        };
        let left = through_gamma5(&complex(&phi), &dirac(lattice, &links, psi.clone()));
        let right = through_gamma5(&dirac(lattice, &links, phi), &complex(&psi));
        // Rounding scales with the operands, not with their nearly cancelling product.
        assert!(
            (left - right).norm() < 10.0 * f64::EPSILON * psi.len() as f64,
            "{left} and {right}"
        );
    });
}

#[test]
fn the_operator_is_gauge_covariant() {
    on_lattices(SIZE, Split::ranks([1; 4]), |lattice| {
        let geometry = lattice.geometry();
        let (links, g) =
            (complex(&rough_links(geometry, 9.0, 1)), complex(&rough_links(geometry, 9.0, 2)));
        let g = |site: usize, i: usize, j: usize| g[36 * site + 3 * i + j];
        let rotate = |psi: &[Complex64]| -> Vec<Complex64> {
            (0..psi.len())
                .map(|n| (0..3).map(|j| g(n / 12, n % 3, j) * psi[n - n % 3 + j]).sum())
                .collect()
        };
        let sites = global_sites(geometry);
        let rotated_link = |n: usize| -> Complex64 {
            let (site, mu, mut next) = (n / 36, n / 9 % 4, sites[n / 36]);
            next[mu] = (next[mu] + 1) % SIZE[mu];
            let term = |k: usize| {
                g(site, n / 3 % 3, k / 3)
                    * links[n - n % 9 + k]
                    * g(natural(next, SIZE), n % 3, k % 3).conj()
            };
            (0..9).map(term).sum()
        };
        let rotated: Vec<_> = (0..links.len()).map(rotated_link).collect();
        let psi = noise(geometry, 24, 3);
        let before = dirac(lattice, &reals(&rotated), reals(&rotate(&complex(&psi))));
        let after = rotate(&dirac(lattice, &reals(&links), psi));
        assert_close(&reals(&before), &reals(&after), 1e-13, lattice.device().name());
    });
}

#[test]
fn plane_waves_on_the_free_field_have_the_known_norm() {
    on_lattices(SIZE, Split::ranks([1; 4]), |lattice| {
        let Action { mass, xi0, nu, twist, .. } = action();
        let p: [f64; 4] =
            std::array::from_fn(|mu| PI * [2.0, -4.0, 6.0, 3.0][mu] / SIZE[mu] as f64);
        let amplitude = complex(&noise(lattice.geometry(), 24, 4)[..24]);
        let wave = |x: [usize; 4]| {
            let phase = Complex64::cis((0..4).map(|mu| p[mu] * x[mu] as f64).sum());
            amplitude.iter().map(move |z| z * phase)
        };
        let psi: Vec<_> = global_sites(lattice.geometry()).into_iter().flat_map(wave).collect();
        // D = M + i Σ c_μ γ_μ sin p_μ, so D†D is a number.
        let (mut m, mut sines) = (mass, 0.0);
        for mu in 0..4 {
            let (c, angle) =
                (if mu < 3 { nu / xi0 } else { 1.0 }, p[mu] + PI * twist[mu] / SIZE[mu] as f64);
            m += c * (1.0 - angle.cos());
            sines += (c * angle.sin()).powi(2);
        }
        let norm2 = |site: &[Complex64]| site.iter().map(Complex64::norm_sqr).sum::<f64>();
        for site in dirac(lattice, &rough_links(lattice.geometry(), 0.0, 0), reals(&psi)).chunks(12)
        {
            assert!((norm2(site) / norm2(&amplitude) - (m * m + sines)).abs() < 1e-12);
        }
    });
}

/// Compares the compressed operators of a solve with the reference on whole links, from which it
/// takes the hops that open boundaries drop.
fn check_boundaries(lattice: &Lattice, open: bool, action: &Action) {
    let (geometry, slices) = (lattice.geometry(), lattice.geometry().size()[3]);
    let times: Vec<usize> = global_sites(geometry).iter().map(|x| x[3]).collect();
    let gauge = Gauge::import(lattice, &rough_links(geometry, 9.0, 1)).unwrap();
    let gauge = Arc::new(if open { gauge.opened().unwrap() } else { gauge });
    let dirac = Dirac::new(gauge.clone(), action).unwrap();
    let (exact, kappa, links) = (dirac.exact(), dirac.exact().kappa, gauge.export().unwrap());
    assert_eq!(exact.hopping.options().compression, Compression::TwoRows);

    let reference = |links| {
        let factor = action.nu / action.xi0;
        Reference::new(geometry, lattice.comm(), links, action.boundary, action.twist, factor)
    };
    let mut term = reference(&links).clover(kappa * action.csw / action.xi0, kappa * action.csw_t);
    let (mut hops, mut psi) = (links.clone(), noise(geometry, 24, 1));
    let on_boundary = |t: usize| open && (t == 0 || t == slices - 1);
    for (site, &t) in times.iter().enumerate().filter(|_| open) {
        if on_boundary(t) || on_boundary(t + 1) {
            hops[72 * site + 54..][..18].fill(0.0);
        }
        if on_boundary(t) {
            psi[24 * site..][..24].fill(0.0);
        } else if t == 1 || t == slices - 2 {
            let diagonals = (0..12).map(|i| 72 * site + 36 * (i / 6) + i % 6);
            diagonals.for_each(|i| term[i] += 2.0 * kappa * (action.cf - 1.0));
        }
    }
    let (reference, half) = (reference(&hops), dirac.rounded(Precision::Half).unwrap());
    let full = reference.mat(&psi, Some(&term), kappa, 0, false);
    let adjoint = reference.matpc(&psi, Some(&term), kappa, 0, true);
    for (operator, form, dagger, expected, tolerance) in [
        (exact, Form::Full, false, full, 1e-13),
        (&half, Form::Preconditioned, true, adjoint, 2e-3),
    ] {
        let got = apply(operator, form, Parity::Even, dagger, &[psi.clone()]).remove(0);
        assert_close(&got, &expected, tolerance, &format!("{form:?} of {action:?}"));
        let leaks = |(site, &t): (&[f64], &usize)| on_boundary(t) && site.iter().any(|&x| x != 0.0);
        assert!(!got.chunks(24).zip(&times).any(leaks));
    }
}

#[test]
fn nothing_crosses_an_open_boundary_and_compression_loses_no_phase() {
    let (backend, split) = (Backend::under_test(), Split::ranks([1, 1, 1, 4]));
    let improved = Action { cf: 0.8, twist: [0.3, 0.0, 0.0, 0.0], ..action() };
    on_lattice(backend, [8, 8, 8, 16], split, |lattice| check_boundaries(lattice, true, &improved));
    on_lattice(backend, [4, 2, 4, 8], split, |lattice| {
        check_boundaries(lattice, false, &Action { cf: 1.0, ..improved });
        for cf in [1.0, 1.3] {
            check_boundaries(lattice, true, &Action { csw: 0.0, csw_t: 0.0, cf, ..improved });
        }
    });
}

#[test]
fn eight_numbers_hold_links_at_the_poles() {
    on_lattices([2; 4], Split::ranks([1; 4]), |lattice| {
        // Diagonal links with entries ±1, and the permutation that cycles the colours.
        let patterns = [
            [(0, 1.0), (4, 1.0), (8, 1.0)],
            [(0, -1.0), (4, -1.0), (8, 1.0)],
            [(0, 1.0), (4, -1.0), (8, -1.0)],
            [(1, 1.0), (5, 1.0), (6, 1.0)],
            [(0, -1.0), (4, 1.0), (8, -1.0)],
        ];
        let mut links = vec![0.0; 16 * 72];
        for (link, pattern) in links.chunks_mut(18).zip(patterns.iter().cycle()) {
            pattern.iter().for_each(|&(entry, value)| link[2 * entry] = value);
        }
        let (gauge, psi) =
            (Arc::new(Gauge::import(lattice, &links).unwrap()), [noise(lattice.geometry(), 24, 1)]);
        let [whole, eight] = [Compression::None, Compression::Eight].map(|compression| {
            let hopping =
                Hopping::new(&gauge, Case { compression, ..all_cases()[0] }.options()).unwrap();
            apply(
                &Operator { hopping, kappa: KAPPA, clover: None, inverse: None },
                Form::Dslash,
                Parity::Odd,
                false,
                &psi,
            )
        });
        assert_close(&eight[0], &whole[0], 1e-13, lattice.device().name());
    });
}

#[test]
fn a_clover_block_needs_pivots_only_to_be_regular() {
    on_lattices([2; 4], Split::ranks([1; 4]), |lattice| {
        // Three Pauli matrices σ_x, of which the last is `size` times as large: no leading minor.
        let inverse = |size: f64| {
            let mut terms = Parity::BOTH
                .map(|parity| Field::new(lattice, crate::lattice::Sites::Only(parity), 72));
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
            clover_inverse(&terms)?[0].export(&mut numbers, 0)?;
            Ok::<_, DiracError>([6, 34, 70, 0].map(|i| numbers[i]))
        };
        assert_eq!(inverse(4.0).unwrap(), [1.0, 0.25, 0.25, 0.0]);
        for size in [0.0, 1e-14, f64::NAN] {
            assert!(matches!(inverse(size), Err(DiracError::SingularClover { .. })));
        }
    });
}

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
