//! Gauge fields and their observables against plain scalar code and published values.

use std::array::from_fn;
use std::io::Write;
use std::path::Path;

use num_complex::Complex64;

use super::Gauge;
use crate::io::GaugeFile;
use crate::lattice::{Geometry, Lattice, coordinates, natural};
use crate::math::random::Key;
use crate::testing::{Backend, Split, global_sites, on_lattice, on_lattices, rough_links};

const SIZE: [usize; 4] = [6, 2, 4, 12];

pub type Plain = [[Complex64; 3]; 3];

pub fn link(links: &[f64], site: usize, mu: usize) -> Plain {
    let reals = &links[72 * site + 18 * mu..];
    from_fn(|i| from_fn(|j| Complex64::new(reals[6 * i + 2 * j], reals[6 * i + 2 * j + 1])))
}

pub fn dagger(u: Plain) -> Plain {
    from_fn(|i| from_fn(|j| u[j][i].conj()))
}

fn product(factors: impl IntoIterator<Item = Plain>) -> Plain {
    let times =
        |a: Plain, b: Plain| from_fn(|i| from_fn(|j| (0..3).map(|k| a[i][k] * b[k][j]).sum()));
    factors.into_iter().reduce(times).unwrap()
}

fn trace(u: Plain) -> Complex64 {
    u[0][0] + u[1][1] + u[2][2]
}

/// The site so many steps along `mu` on a whole lattice.
pub fn shifted(site: usize, mu: usize, steps: usize, size: [usize; 4]) -> usize {
    let mut x = coordinates(site, size);
    x[mu] = (x[mu] + steps) % size[mu];
    natural(x, size)
}

pub fn whole(size: [usize; 4]) -> Geometry {
    Geometry::new(size, None, 0, 1).unwrap()
}

/// Every back end on one rank, the GPU on several, and the CPU on 3 and 4 ranks along each axis
/// that allows it, on a grid with corners, and with forced halos.
pub fn setups(size: [usize; 4]) -> Vec<(Backend, Split)> {
    let (one, cpu) = (Split::ranks([1; 4]), Backend::all()[0]);
    let mut setups: Vec<_> = Backend::all().into_iter().map(|backend| (backend, one)).collect();
    for (mu, ranks) in (0..4).flat_map(|mu| [(mu, 3), (mu, 4)]) {
        if size[mu].is_multiple_of(2 * ranks) {
            setups.push((cpu, Split::ranks(from_fn(|nu| if nu == mu { ranks } else { 1 }))));
        }
    }
    let corners = Split::ranks([1, 1, 2, 2]);
    setups.extend([(cpu, Split { forced: [true; 4], ..corners }), (Backend::Gpu, corners)]);
    setups
}

/// The whole field of which `work` returns each rank's part. It must be the same in all setups.
pub fn same_field(size: [usize; 4], work: impl Fn(&Lattice) -> Vec<f64> + Sync) -> Vec<f64> {
    let mut fields = setups(size).into_iter().map(|(backend, split)| {
        let parts = on_lattice(backend, size, split, |lattice| {
            let (sites, numbers) = (global_sites(lattice.geometry()), work(lattice));
            let values = numbers.chunks(numbers.len() / sites.len()).map(<[f64]>::to_vec);
            sites.into_iter().map(|x| natural(x, size)).zip(values).collect::<Vec<_>>()
        });
        let mut sites = parts.concat();
        sites.sort_by_key(|&(site, _)| site);
        (sites.into_iter().flat_map(|(_, values)| values).collect::<Vec<_>>(), backend, split)
    });
    let (first, ..) = fields.next().unwrap();
    fields.for_each(|(field, backend, split)| assert!(field == first, "{backend:?} {split:?}"));
    first
}

/// The three plaquettes, the Polyakov loop and the link trace.
fn observables(gauge: &Gauge) -> [f64; 6] {
    let (plaquette, [re, im]) = (gauge.plaquette().unwrap(), gauge.polyakov().unwrap());
    [plaquette.total, plaquette.spatial, plaquette.temporal, re, im, gauge.link_trace().unwrap()]
}

fn plain_observables(links: &[f64]) -> [f64; 6] {
    let (volume, step) = (links.len() / 72, |x, mu| shifted(x, mu, 1, SIZE));
    let u = |x, mu| link(links, x, mu);
    let plane = |(mu, nu)| -> f64 {
        let square =
            |x| [u(x, mu), u(step(x, mu), nu), dagger(u(step(x, nu), mu)), dagger(u(x, nu))];
        (0..volume).map(|x| trace(product(square(x))).re).sum::<f64>() / (9 * volume) as f64
    };
    let spatial: f64 = [(0, 1), (0, 2), (1, 2)].map(plane).iter().sum();
    let temporal: f64 = [(0, 3), (1, 3), (2, 3)].map(plane).iter().sum();
    let line = |x| trace(product((0..SIZE[3]).map(|t| u(shifted(x, 3, t, SIZE), 3))));
    let space = volume / SIZE[3];
    let polyakov = (0..space).map(line).sum::<Complex64>() / (3 * space) as f64;
    let traces: f64 = (0..4 * volume).map(|n| trace(u(n / 4, n % 4)).re).sum();
    let link_trace = traces / (12 * volume) as f64;
    [(spatial + temporal) / 2.0, spatial, temporal, polyakov.re, polyakov.im, link_trace]
}

fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance, "{found} for {expected}");
    }
}

pub fn on_cpu<T: Send>(size: [usize; 4], work: impl Fn(&Lattice) -> T + Sync) -> T {
    on_lattice(Backend::all()[0], size, Split::ranks([1; 4]), work).remove(0)
}

#[test]
fn observables_are_those_of_plain_code_on_every_split() {
    let found = setups(SIZE).into_iter().flat_map(|(backend, split)| {
        on_lattice(backend, SIZE, split, |lattice| {
            assert_eq!(observables(&Gauge::cold(lattice).unwrap()), [1., 1., 1., 1., 0., 1.]);
            let gauge = Gauge::import(lattice, &rough_links(lattice.geometry(), 0.4, 1)).unwrap();
            observables(&gauge.duplicate().unwrap())
        })
    });
    let found: Vec<_> = found.collect();
    assert!(found.iter().all(|other| *other == found[0]));
    // The plain sums round at each of their 2,304 terms.
    assert_close(&found[0], &plain_observables(&rough_links(&whole(SIZE), 0.4, 1)), 1e-14);
}

#[test]
fn closed_loops_are_gauge_invariant() {
    let (links, g) = (rough_links(&whole(SIZE), 0.4, 1), rough_links(&whole(SIZE), 5.0, 2));
    let transform = |x, mu| {
        product([link(&g, x, 0), link(&links, x, mu), dagger(link(&g, shifted(x, mu, 1, SIZE), 0))])
    };
    let transformed = (0..links.len() / 18).flat_map(|n| transform(n / 4, n % 4)).flatten();
    let transformed: Vec<f64> = transformed.flat_map(|z| [z.re, z.im]).collect();
    let [before, after] = [&links, &transformed]
        .map(|links| on_cpu(SIZE, |lattice| observables(&Gauge::import(lattice, links).unwrap())));
    assert_close(&after[..5], &before[..5], 1e-14);
    assert!((after[5] - before[5]).abs() > 0.5, "the link trace is not invariant");
}

#[test]
fn hot_links_have_the_moments_of_the_haar_measure() {
    let links = same_field(SIZE, |lattice| {
        let gauge = Gauge::hot(lattice, Key::new(1, "hot", "")).unwrap();
        assert!(gauge.unitarity_error().unwrap() < 1e-14);
        gauge.export().unwrap()
    });
    let count = links.len() / 18;
    let traces: Vec<_> = (0..count).map(|n| trace(link(&links, n / 4, n % 4))).collect();
    // A moment counts the singlets in a product of triplets, and so does its variance.
    for (power, conjugates, mean, variance) in
        [(1, 0, 0.0, 1.0), (1, 1, 1.0, 1.0), (2, 0, 0.0, 2.0), (3, 0, 1.0, 5.0), (2, 2, 2.0, 19.0)]
    {
        let sum: Complex64 = traces.iter().map(|z| z.powi(power) * z.conj().powi(conjugates)).sum();
        let error = (sum / count as f64 - mean).norm();
        assert!(error < 4.0 * (variance / count as f64).sqrt(), "{power}, {conjugates}: {error}");
    }
    assert_close(&plain_observables(&links)[..3], &[0.0; 3], 4.0 * (6.0 * count as f64).powf(-0.5));
}

#[test]
fn one_bad_link_is_seen_by_all_ranks_and_reunitarising_mends_it() {
    on_lattices(SIZE, Split::ranks([1, 1, 1, 2]), |lattice| {
        let links = rough_links(lattice.geometry(), 0.4, 1);
        let damaged = |damage: &dyn Fn(&mut [f64])| {
            let mut links = links.clone();
            if lattice.comm().rank() == 1 {
                damage(&mut links[18 * 31..][..18]);
            }
            Gauge::import(lattice, &links).unwrap()
        };
        let error = |gauge: &Gauge| gauge.unitarity_error().unwrap();
        assert!(error(&damaged(&|u| u[17] = f64::NAN)).is_nan());
        // A unitary matrix of determinant −1.
        let reflected = damaged(&|u| u[12..].iter_mut().for_each(|x| *x = -*x));
        assert_close(&[error(&reflected)], &[2.0], 1e-14);
        let mut sheared = damaged(&|u| (0..6).for_each(|i| u[6 + i] += 0.25 * u[i]));
        assert_close(&[error(&sheared)], &[0.25], 1e-14);
        sheared.reunitarise().unwrap();
        assert_close(&sheared.export().unwrap(), &links, 1e-14);
        let plaquettes = [sheared, damaged(&|_| ())].map(|gauge| gauge.plaquette().unwrap().total);
        assert_close(&plaquettes[..1], &plaquettes[1..], 1e-14);
    });
}

#[test]
fn sample_files_give_their_known_observables() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let Ok(json) = std::fs::read(folder.join("expected.json")) else {
        let test = "sample_files_give_their_known_observables";
        return writeln!(std::io::stderr(), "skipped {test}: there is no {folder:?}").unwrap();
    };
    let expected: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let mut checked = 0;
    for sample in expected["files"].as_array().unwrap() {
        if sample["format"] != "ildg" && sample["format"] != "scidac" {
            continue;
        }
        let found = on_cpu(serde_json::from_value(sample["lattice"].clone()).unwrap(), |lattice| {
            let path = folder.join(sample["file"].as_str().unwrap());
            let file = GaugeFile::open(&path, None, None, lattice.comm()).unwrap();
            let links = file.read(lattice.geometry(), lattice.comm()).unwrap();
            observables(&Gauge::import(lattice, &links.numbers).unwrap())
        });
        let records = expected["gauge"].as_array().unwrap().iter();
        for record in records.filter(|r| r["file"] == sample["file"] && r["smearing"].is_null()) {
            let found = match record["observable"].as_str().unwrap() {
                "plaquettes" => &found[..3],
                "polyakov" => &found[3..5],
                "link_trace" => &found[5..],
                _ => continue,
            };
            let values: Vec<f64> = serde_json::from_value(record["values"].clone()).unwrap();
            assert_close(found, &values, record["tol"].as_f64().unwrap());
            checked += 1;
        }
    }
    assert!(checked >= 15, "only {checked} values were checked");
}
