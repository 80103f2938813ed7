//! Sources, smearing and contractions against dense arithmetic on the whole lattice.

mod baryons;

use std::array::from_fn;
use std::f64::consts::TAU;

use num_complex::Complex64;
use proptest::prelude::*;

use super::*;
use crate::dirac::Spinor;
use crate::dirac::tests::complex;
use crate::gauge::Gauge;
use crate::gauge::tests::{dagger, link, on_cpu, same_field, setups, shifted, whole};
use crate::lattice::{Lattice, coordinates, natural};
use crate::math::gamma::GammaProduct;
use crate::math::gamma::tests::{Dense, dense, times};
use crate::math::random::Key;
use crate::testing::{Backend, Split, go_on, noise, on_lattice, rough_links, seeded};

const SIZE: [usize; 4] = [6, 2, 4, 8];
const SMALL: [usize; 4] = [4, 2, 6, 2];

/// The mesons of two propagators, as `[channel][momentum][t]`.
fn mesons(
    first: &[Spinor],
    second: &[Spinor],
    position: [usize; 4],
    channels: &[[GammaProduct; 2]],
    momenta: &[[i32; 3]],
) -> crate::runtime::Result<Vec<Correlators>> {
    let projection = &mut Projection::new(first[0].lattice(), position, momenta)?;
    super::mesons([first, second], channels, projection, &go_on)
}

/// Noise in the place of a propagator.
fn propagator(lattice: &Lattice, quark: u64) -> Vec<Spinor> {
    let column = |column| noise(lattice.geometry(), 24, 12 * quark + column);
    (0..12).map(|n| Spinor::import(lattice, &column(n)).unwrap()).collect()
}

/// The sums of a density over each time slice, at each momentum.
fn plain_sums(
    size: [usize; 4],
    position: [usize; 4],
    momenta: &[[i32; 3]],
    density: impl Fn(usize) -> Complex64,
) -> Correlators {
    let mut sums = vec![vec![Complex64::ZERO; size[3]]; momenta.len()];
    for site in 0..size.iter().product() {
        let (x, c) = (coordinates(site, size), density(site));
        for (n, sums) in momenta.iter().zip(&mut sums) {
            let turns = |k: usize| {
                f64::from(n[k] * (x[k] as i32 - position[k] as i32) % size[k] as i32)
                    / size[k] as f64
            };
            let t = (x[3] + size[3] - position[3]) % size[3];
            sums[t] += Complex64::cis(-TAU * (turns(0) + turns(1) + turns(2))) * c;
        }
    }
    sums
}

/// Compares with the trace of 12 × 12 matrices of the quarks 0 and 1.
fn check(
    found: &[Correlators],
    size: [usize; 4],
    position: [usize; 4],
    channels: &[[GammaProduct; 2]],
    momenta: &[[i32; 3]],
) {
    let columns: Vec<_> = (0..24).map(|seed| complex(&noise(&whole(size), 24, seed))).collect();
    let with_colour = |gamma| -> Dense<12> {
        let spin = dense(gamma);
        from_fn(|i| from_fn(|j| spin[i / 3][j / 3] * f64::from(i % 3 == j % 3)))
    };
    let five = with_colour(GammaProduct::FIVE);
    let densities = |site: usize| -> Vec<Complex64> {
        let quark: Dense<12> = from_fn(|i| from_fn(|j| columns[j][12 * site + i]));
        let adjoint = from_fn(|i| from_fn(|j| columns[12 + i][12 * site + j].conj()));
        let antiquark = times(times(five, adjoint), five);
        let density = |&[sink, source]: &[GammaProduct; 2]| {
            let left = times(with_colour(sink), quark);
            let right = times(with_colour(source), antiquark);
            (0..144).map(|n| left[n / 12][n % 12] * right[n % 12][n / 12]).sum::<Complex64>()
        };
        channels.iter().map(density).collect()
    };
    let densities: Vec<_> = (0..size.iter().product()).map(densities).collect();
    let sums = |channel| plain_sums(size, position, momenta, |site| densities[site][channel]);
    let expected: Vec<_> = (0..channels.len()).map(sums).collect();
    let [found, expected] = [found, &expected[..]].map(|all| all.concat().concat());
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        // 48 terms of size 8, whose plain phases are off by up to 10⁻¹⁴.
        assert!((found - expected).norm() < 2e-12, "{found} for {expected}");
    }
}

#[test]
fn mesons_are_the_dense_trace_on_every_split() {
    let gamma = GammaProduct::new;
    let channels = [[gamma(15); 2], [-gamma(7), gamma(15)], [gamma(1), -gamma(6)], [-gamma(2); 2]];
    let (position, momenta) = ([5, 1, 2, 7], [[0; 3], [1, 0, -1], [-2, 1, 5]]);
    let found = setups(SIZE).into_iter().flat_map(|(backend, split)| {
        on_lattice(backend, SIZE, split, |lattice| {
            let [first, second] = [0, 1].map(|quark| propagator(lattice, quark));
            let copy: Vec<_> = first.iter().map(|column| column.duplicate().unwrap()).collect();
            for same in [&first, &copy] {
                let pion = mesons(&first, same, position, &channels[..1], &[[0; 3]]).unwrap();
                assert!(pion[0][0].iter().all(|z| z.re > 0.0 && z.im.to_bits() == 0));
            }
            mesons(&first, &second, position, &channels, &momenta).unwrap()
        })
    });
    let found: Vec<_> = found.collect();
    assert!(found.iter().all(|other| *other == found[0]));
    check(&found[0], SIZE, position, &channels, &momenta);
}

#[test]
fn all_256_channels_are_right_and_do_not_depend_on_each_other() {
    let channels: Vec<_> = (0..=255).map(|n| [n / 16, n % 16].map(GammaProduct::new)).collect();
    let (position, momenta) = ([1, 0, 4, 1], [[0; 3], [-1, 1, 2]]);
    let results = Backend::all().into_iter().flat_map(|backend| {
        on_lattice(backend, SMALL, Split::ranks([1; 4]), |lattice| {
            let [first, second] = [0, 1].map(|quark| propagator(lattice, quark));
            let all = mesons(&first, &second, position, &channels, &momenta).unwrap();
            let some = [200, 8, 24, 8, 72, 77];
            let chosen = some.map(|n| channels[n]);
            let few = mesons(&first, &second, position, &chosen, &momenta[1..]).unwrap();
            assert!(some.iter().zip(few).all(|(&n, few)| few == all[n][1..]));
            all
        })
    });
    let results: Vec<_> = results.collect();
    assert!(results.iter().all(|other| *other == results[0]));
    check(&results[0], SMALL, position, &channels, &momenta);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn any_mesons_are_the_dense_trace(
        site in 0..96usize,
        channels in prop::collection::vec([(0..16u8, any::<bool>()), (0..16u8, any::<bool>())], 0..6),
        momenta in prop::collection::vec([-7..8, -7..8, -7..8], 0..3),
    ) {
        let gamma = |(index, negative)| GammaProduct { index, negative };
        let channels: Vec<_> = channels.into_iter().map(|channel| channel.map(gamma)).collect();
        let position = coordinates(site, SMALL);
        let found = on_cpu(SMALL, |lattice| {
            let [first, second] = [0, 1].map(|quark| propagator(lattice, quark));
            mesons(&first, &second, position, &channels, &momenta).unwrap()
        });
        check(&found, SMALL, position, &channels, &momenta);
    }
}

#[test]
fn a_point_source_has_one_entry() {
    for (position, column) in [([0; 4], 0), ([5, 1, 2, 7], 10)] {
        let mut source = same_field(SIZE, |lattice| {
            Source::new(lattice, Profile::Point, position)
                .unwrap()
                .column(column)
                .unwrap()
                .export()
                .unwrap()
        });
        source[24 * natural(position, SIZE) + 2 * column] -= 1.0;
        assert!(source.iter().all(|&x| x == 0.0));
    }
}

#[test]
fn walls_and_noise_fill_one_slice_of_one_component() {
    let (size, t) = ([6, 4, 8, 4], 3);
    let eta = |profile: Profile, column: usize| {
        let source = complex(&same_field(size, |lattice| {
            let source = Source::new(lattice, profile, [1, 1, 1, t]).unwrap();
            source.column(column).unwrap().export().unwrap()
        }));
        let is_set = |n: usize| n % 12 == column && coordinates(n / 12, size)[3] == t;
        assert!((0..source.len()).all(|n| is_set(n) == (source[n] != Complex64::ZERO)));
        source.into_iter().filter(|&z| z != Complex64::ZERO).collect::<Vec<_>>()
    };
    assert_eq!(eta(Profile::Wall, 4), [Complex64::ONE; 192]);
    let noise = |name| Profile::Z2(Key::new(1, "test", name));
    let first = eta(noise("a"), 0);
    assert_eq!(eta(noise("a"), 11), first);
    assert_ne!(eta(noise("b"), 0), first);
    // Each of the four values is expected 48 ± 6 times.
    let count = |re: f64, im: f64| {
        first
            .iter()
            .filter(|&&z| z == Complex64::new(re, im) * std::f64::consts::FRAC_1_SQRT_2)
            .count()
    };
    let counts = [count(1.0, 1.0), count(1.0, -1.0), count(-1.0, 1.0), count(-1.0, -1.0)];
    assert!(counts.iter().sum::<usize>() == 192 && counts.iter().all(|n| n.abs_diff(48) < 24));
}

#[test]
fn slices_of_any_size_are_summed_to_rounding_and_a_nan_spoils_only_its_own() {
    // 31 momenta need two launches, and 36 cells leave some of a CPU's strands short.
    let (size, position) = ([6, 6, 8, 4], [5, 0, 3, 1]);
    let momenta: Vec<_> = (0..31).map(|n| [n % 3 - 1, n / 3 % 3 - 1, n / 9 + 599]).collect();
    let scales = [1e-280, 1.0, f64::NAN, 1e200];
    let found = setups(size).into_iter().flat_map(|(backend, split)| {
        on_lattice(backend, size, split, |lattice| {
            let (numbers, sites) =
                (noise(lattice.geometry(), 8, 1), crate::testing::global_sites(lattice.geometry()));
            let mut field = projection::densities(lattice);
            let number = |site: usize, i: usize| numbers[8 * site + i] * scales[sites[site][3]];
            field.import(|site, to| (0..8).for_each(|i| to[i] = number(site, i))).unwrap();
            let sums = Projection::new(lattice, position, &momenta).unwrap().of(&field).unwrap();
            // Unlike numbers, their text is equal to itself.
            (format!("{sums:?}"), sums)
        })
    });
    let found: Vec<_> = found.collect();
    assert!(found.iter().all(|(text, _)| *text == found[0].0));
    let numbers = complex(&noise(&whole(size), 8, 1));
    for (i, sums) in found[0].1.iter().enumerate() {
        let expected = plain_sums(size, position, &momenta, |site| numbers[4 * site + i]);
        for (got, expected) in sums.iter().zip(expected) {
            assert!(got[1].re.is_nan() && got[1].im.is_nan());
            // 288 terms of size 1.
            let error = |t: usize| (got[t].unscale(scales[(t + 1) % 4]) - expected[t]).norm();
            assert!([0, 2, 3].into_iter().all(|t| error(t) < 1e-13), "{got:?} for {expected:?}");
        }
    }
}

#[test]
fn smearing_is_that_of_plain_code_on_every_split() {
    let smearing = Smearing { width: 1.3, steps: 3, momentum: None };
    let found = same_field(SIZE, |lattice| {
        let gauge = Gauge::import(lattice, &rough_links(lattice.geometry(), 0.6, 99)).unwrap();
        let mut columns = propagator(lattice, 0);
        smearing.apply(&gauge, &mut columns[..2], None, &go_on).unwrap();
        columns[1].export().unwrap()
    });
    let links = rough_links(&whole(SIZE), 0.6, 99);
    let mut psi = complex(&noise(&whole(SIZE), 24, 1));
    for _ in 0..3 {
        let smeared = |n: usize| {
            let (x, spin, i) = (n / 12, n % 12 / 3, n % 3);
            let hop = |row: [Complex64; 3], y: usize| -> Complex64 {
                (0..3).map(|j| row[j] * psi[12 * y + 3 * spin + j]).sum()
            };
            let second_difference = |k: usize| {
                let [ahead, behind] = [1, SIZE[k] - 1].map(|steps| shifted(x, k, steps, SIZE));
                hop(link(&links, x, k)[i], ahead) + hop(dagger(link(&links, behind, k))[i], behind)
                    - 2.0 * psi[n]
            };
            psi[n] + 1.3 * 1.3 / 12.0 * (0..3).map(second_difference).sum::<Complex64>()
        };
        psi = (0..psi.len()).map(smeared).collect();
    }
    assert_eq!(found.len(), 2 * psi.len());
    assert!(complex(&found).iter().zip(psi).all(|(found, plain)| (found - plain).norm() < 1e-15));
}
