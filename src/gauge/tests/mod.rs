//! Gauge fields and their observables against plain scalar code.

pub mod action;
mod flow;
mod matrices;
pub mod plain;
mod smearing;
mod wilson_loops;

use std::array::from_fn;

use num_complex::Complex64;

use self::plain::{PlainGauge, product, trace};
pub use self::plain::{dagger, link};
use super::Gauge;
use crate::lattice::{Geometry, Lattice, coordinates, natural};
use crate::math::random::Key;
use crate::testing::{
    Backend, Split, global_sites, has_real_gpu, on_lattice, on_lattices, rough_links,
};

const SIZE: [usize; 4] = [6, 2, 4, 12];

/// The site this many steps along `mu` on a whole lattice.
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

/// The CPU on one rank, on three along t, on a grid with corners, and with forced halos. These
/// compile nothing, which suits kernels with many variants.
pub fn cpu_setups() -> Vec<(Backend, Split)> {
    let forced = Split { grid: [1, 2, 2, 1], forced: [true; 4] };
    let splits = [[1; 4], [1, 1, 1, 3], [2, 2, 1, 1]].map(Split::ranks).into_iter().chain([forced]);
    splits.map(|split| (Backend::all()[0], split)).collect()
}

/// [`cpu_setups`], and a real GPU if there is one. An emulated one comes only on request.
pub fn setups_with_gpu(even_emulated: bool) -> Vec<(Backend, Split)> {
    let gpu = [[1; 4], [1, 2, 2, 1]].map(|grid| (Backend::Gpu, Split::ranks(grid)));
    let count = if has_real_gpu() { 2 } else { usize::from(even_emulated) };
    [&cpu_setups(), &gpu[..count]].concat()
}

/// The whole field of which `work` returns each rank's part. It must be the same in all setups.
pub fn same_field(size: [usize; 4], work: impl Fn(&Lattice) -> Vec<f64> + Sync) -> Vec<f64> {
    same_field_in(setups(size), size, &work)
}

/// [`same_field`] in these setups.
pub fn same_field_in(
    setups: Vec<(Backend, Split)>,
    size: [usize; 4],
    work: &(dyn Fn(&Lattice) -> Vec<f64> + Sync),
) -> Vec<f64> {
    let mut fields = setups.into_iter().map(|(backend, split)| {
        let parts = on_lattice(backend, size, split, |lattice| {
            let sites = global_sites(lattice.geometry());
            let numbers = work(lattice);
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

/// What `work` returns, which must be the same on all ranks of all setups.
fn same_result<T: PartialEq + Send>(
    setups: Vec<(Backend, Split)>,
    size: [usize; 4],
    work: impl Fn(&Lattice) -> T + Sync,
) -> T {
    let first = on_cpu(size, &work);
    for (backend, split) in setups.into_iter().skip(1) {
        let ranks = on_lattice(backend, size, split, &work);
        assert!(ranks.iter().all(|result| *result == first), "{backend:?} {split:?}");
    }
    first
}

/// The three plaquettes, the Polyakov loop and the link trace.
fn observables(gauge: &Gauge) -> [f64; 6] {
    let plaquette = gauge.plaquette().unwrap();
    let [re, im] = gauge.polyakov().unwrap();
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

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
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
    let found = same_result(setups(SIZE), SIZE, |lattice| {
        assert_eq!(observables(&Gauge::cold(lattice).unwrap()), [1., 1., 1., 1., 0., 1.]);
        let gauge = Gauge::import(lattice, &rough_links(lattice.geometry(), 0.4, 1)).unwrap();
        observables(&gauge.duplicate().unwrap())
    });
    // The plain sums round at each of their 2,304 terms.
    assert_close(&found, &plain_observables(&rough_links(&whole(SIZE), 0.4, 1)), 1e-14);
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
fn open_boundaries_remove_the_last_time_links_and_their_plaquettes() {
    let size = [8, 8, 8, 16];
    on_lattice(Backend::all()[0], size, Split::ranks([1, 1, 1, 4]), |lattice| {
        let periodic = Gauge::cold(lattice).unwrap();
        assert!(!periodic.is_open());
        let open = periodic.opened().unwrap().duplicate().unwrap();
        assert!(open.is_open());
        let expected = [31.0 / 32.0, 1.0, 15.0 / 16.0, 0.0, 0.0, 63.0 / 64.0];
        assert_eq!(observables(&open), expected);

        // As plain numbers give them, the links are zero but not yet known to be absent.
        let read = Gauge::import(lattice, &open.export().unwrap()).unwrap();
        assert_eq!(read.unitarity_error().unwrap(), 1.0);
        let mut read = read.opened().unwrap();
        assert_eq!(read.unitarity_error().unwrap(), 0.0);
        read.reunitarise().unwrap();
        assert_eq!(observables(&read), expected);
    });
}

#[test]
fn clover_leaves_are_those_of_plain_code_across_corners() {
    let size = [4, 4, 4, 6];
    let plain = PlainGauge::rough(size, 0.5, false);
    let planes = [(0, 1), (1, 2), (2, 3), (3, 0)];
    let found = same_field_in(cpu_setups(), size, &|lattice| {
        let (gauge, mut leaves) = (plain.on(lattice), Gauge::zero(lattice));
        let mut kernel = lattice.kernel("leaves");
        let (links, to) = (gauge.read(&mut kernel), kernel.overwrite_each(&mut leaves.links));
        let store = |x, mu| to.at(mu).store(x, links.clover_leaves(x, mu, (mu + 1) & 3));
        kernel.run_on_links(4, store).unwrap();
        leaves.export().unwrap()
    });
    let expected = plain.map(|x, i| plain.leaves(x, planes[i].0, planes[i].1));
    assert_close(&found, &expected.numbers(), 1e-14);
}
