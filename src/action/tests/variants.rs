//! Every variant of the tuned operators against the plain reference, and their bits on any split.

use std::array::from_fn;
use std::slice::{from_mut, from_ref};
use std::sync::Arc;

use proptest::prelude::*;

use super::{settled, with_plain};
use crate::action::{Action, QuarkOperator};
use crate::dirac::{HopOptions, Hopping};
use crate::domain_wall::DomainWall;
use crate::gauge::Gauge;
use crate::gauge::tests::same_field_in;
use crate::lattice::stencil::Blocks;
use crate::lattice::{Field, Lattice, Parity, Sites};
use crate::math::simd::Level;
use crate::reference::Layers;
use crate::runtime::Precision;
use crate::runtime::fused::{Fused, Scalars, convert};
use crate::solver::Workspace;
use crate::staggered::{self, Staggered};
use crate::testing::*;

const QUARKS: [&str; 6] = [
    "action = 'staggered'",
    "action = 'asqtad'\nu0 = 0.87",
    "action = 'hisq'\nnaik_epsilon = -0.2",
    "action = 'domain_wall'\nm5 = 1.8\nls = 2",
    "action = 'domain_wall'\nm5 = 1.3\nls = 4\nb = [1, 1.6, 1.3, 0.9]\nc = [0, 0.5, 0.3, -0.1]\nanisotropy.xi0 = 1.3",
    "action = 'domain_wall'\nm5 = 1.4\nls = 14\nb = 1.5\nc = 0.5",
];

/// The even-odd operator of one of the [`QUARKS`].
#[derive(Clone, Copy, Debug)]
struct Case {
    quark: usize,
    precision: Precision,
    /// Whether the links leave SU(3), which Wilson's hopping term follows only in double precision.
    is_spoilt: bool,
    dagger: bool,
    parity: Parity,
    columns: usize,
    blocks: Blocks,
}

/// The first 18 have every quark in every precision.
fn case(n: usize) -> Case {
    Case {
        quark: n % 6,
        blocks: Blocks::Tuned,
        precision: [Precision::Double, Precision::Single, Precision::Half][n / 6 % 3],
        is_spoilt: n / 18 % 2 == 1 && (n % 6 < 3 || n % 18 < 6),
        dagger: n % 5 < 2,
        parity: Parity::BOTH[n / 7 % 2],
        columns: if n % 6 < 3 {
            [1, 3, 1, 5, 12][n % 5]
        } else {
            1 + usize::from(n % 6 < 5 && n.is_multiple_of(4))
        },
    }
}

fn field(lattice: &Lattice, parity: Parity, precision: Precision, layers: &Layers) -> Field {
    let reals = layers[0].len() / lattice.geometry().local_volume();
    let layer = |numbers: &Vec<f64>| {
        let mut layer = Field::new(lattice, Sites::Only(parity), reals);
        layer.import(|site, to| to.copy_from_slice(&numbers[site * reals..][..reals])).unwrap();
        layer
    };
    let mut rounded = Field::in_precision(lattice, Sites::Only(parity), reals, precision)
        .with_layers(layers.len());
    convert(
        from_mut(&mut rounded),
        &[Field::stacked(&Vec::from_iter(layers.iter().map(layer))).unwrap()],
    )
    .unwrap();
    rounded
}

impl Case {
    fn operator(&self, gauge: &Arc<Gauge>, action: &Action) -> QuarkOperator {
        match action {
            Action::Staggered(own) => {
                let hopping = staggered::Hopping::new(gauge, own, self.blocks).unwrap().into();
                QuarkOperator::Staggered(Staggered { hopping, mass: own.mass })
            }
            Action::DomainWall(own) => {
                let usual = own.kernel.hopping(gauge).unwrap();
                let options = HopOptions { blocks: self.blocks, ..*usual.options() };
                let hopping = Hopping::new(gauge, options).unwrap().into();
                QuarkOperator::DomainWall(
                    DomainWall::of_parts(hopping, own.clone().into(), false).unwrap(),
                )
            }
            Action::Wilson(_) => unreachable!(),
        }
    }

    /// The results, site by site, having compared them with the reference.
    fn check(&self, lattice: &Lattice) -> Vec<f64> {
        let keys = format!(
            "{}\nmass = 0.4\nboundary = [-1, 1, 0, -1]\ntwist = [0.3, 0, -0.7, 0.1]",
            QUARKS[self.quark]
        );
        let (geometry, action) = (lattice.geometry(), settled(&keys).action());
        let mut links = rough_links(geometry, 0.6, 1);
        if self.is_spoilt {
            links
                .iter_mut()
                .zip(noise(geometry, 72, 9))
                .for_each(|(x, noise)| *x = 0.98 * *x + 1e-3 * noise);
        }
        let operator = self.operator(&Arc::new(Gauge::import(lattice, &links).unwrap()), &action);
        let (sizes, sites) = (operator.fermion().sizes(), global_sites(geometry));
        let source = |n: usize| {
            Layers::from_iter(
                (0..sizes.layers).map(|s| noise(geometry, sizes.field_reals, (20 * n + s) as u64)),
            )
        };
        let sources = Vec::from_iter((0..self.columns).map(source));
        let psi = Vec::from_iter(
            sources.iter().map(|source| field(lattice, self.parity, self.precision, source)),
        );
        let mut out = Vec::from_iter(psi.iter().map(Field::zeros_like));
        let tuned = operator.fermion().preconditioned(self.precision).unwrap();
        tuned.apply(&mut out, &psi, self.dagger, &mut Workspace::default()).unwrap();

        // Some hundred roundings of numbers up to 30.
        let tolerance = [1e-12, 5e-5, 1e-2][self.precision as usize];
        let mut results = vec![Vec::new(); sites.len()];
        with_plain(lattice, &links, &action, |plain| {
            for (source, out) in sources.iter().zip(&out) {
                let mut double = sizes.field(lattice, self.parity, Precision::Double);
                convert(from_mut(&mut double), from_ref(out)).unwrap();
                for (layer, expected) in plain.matpc(source, self.dagger).iter().enumerate() {
                    let mut got = vec![0.0; expected.len()];
                    double.layer(layer).unwrap().export(&mut got, 0).unwrap();
                    for (n, (got, expected)) in got.into_iter().zip(expected).enumerate() {
                        let site = n / sizes.field_reals;
                        let is_there =
                            sites[site].iter().sum::<usize>() % 2 == self.parity as usize;
                        let miss = got - if is_there { *expected } else { 0.0 };
                        assert!(
                            miss.abs() < tolerance,
                            "{miss} at {:?} in {self:?} on {}",
                            sites[site],
                            lattice.device().name()
                        );
                        results[site].push(got);
                    }
                }
            }
        });
        results.concat()
    }
}

/// An extent of 2 makes the long hops cross the boundary twice.
const SIZE: [usize; 4] = [4, 6, 8, 2];

#[test]
fn every_variant_agrees_with_the_reference_on_the_cpu() {
    for level in Level::available() {
        on_lattice(Backend::Cpu(level), SIZE, Split::ranks([1; 4]), |lattice| {
            (0..36).for_each(|n| drop(case(n).check(lattice)));
        });
    }
}

/// Each compiles several kernels, so an emulated GPU takes only some.
#[test]
fn the_kernels_of_a_gpu_agree_with_the_reference_and_keep_their_bits_with_halos() {
    let numbers =
        if has_real_gpu() { Vec::from_iter(0..36) } else { vec![0, 4, 8, 11, 14, 15, 19] };
    for n in numbers {
        let splits = [
            Split::ranks([1; 4]),
            Split { grid: [2, 1, 1, 1], forced: [false, true, false, true] },
        ];
        same_field_in(splits.map(|split| (Backend::Gpu, split)).into(), SIZE, &|lattice| {
            case(n).check(lattice)
        });
    }
}

/// On two ranks each layer has 16 sites, and padding after them.
#[test]
fn a_gpu_ends_its_operator_with_a_pass_whatever_lies_between_the_layers() {
    let work = |lattice: &Lattice| {
        let (geometry, action) =
            (lattice.geometry(), settled(&format!("{}\nmass = 0.4", QUARKS[3])).action());
        let gauge = Arc::new(Gauge::import(lattice, &rough_links(geometry, 0.6, 1)).unwrap());
        let operator = case(3).operator(&gauge, &action);
        let layers = Layers::from_iter((0..2).map(|layer| noise(geometry, 24, layer)));
        let psi = [field(lattice, Parity::Even, Precision::Half, &layers)];
        let mut out = [psi[0].zeros_like()];
        let mut scalars = Scalars::new(&psi).unwrap();
        let mut pass = Fused::with(&mut scalars);
        let product = pass.update(&mut out);
        let source = pass.read(&psi);
        pass.real_axpy(product, |_| -0.9, source, product);
        let half = operator.fermion().preconditioned(Precision::Half).unwrap();
        half.apply_then(&psi, false, &mut Workspace::default(), pass).unwrap();
        let mut last = vec![0.0; 24 * geometry.local_volume()];
        let out = out[0].converted(Precision::Double).unwrap();
        out.layer(1).unwrap().export(&mut last, 0).unwrap();
        last
    };
    let setups = [[1; 4], [1, 1, 1, 2]].map(|grid| (Backend::Gpu, Split::ranks(grid)));
    let last = same_field_in(setups.into(), [4, 2, 2, 4], &work);
    assert!(last.iter().any(|x| x.abs() > 0.1));
}

/// Large lattices are cut into tiles, and have a kernel of their own for the boundary.
#[test]
fn tiles_and_boundary_kernels_of_a_gpu_change_no_bit() {
    let whole = Split::ranks([1; 4]);
    let staggered = [(1, 1), (2, 1), (3, 1), (7, 1), (12, 1), (12, 2), (5, 2)];
    let staggered =
        staggered.map(|(columns, n)| Case { columns, blocks: Blocks::Candidate(n), ..case(8) });
    let walls = [Blocks::Candidate(1), Blocks::Candidate(2), Blocks::Marching];
    let walls = walls.map(|blocks| Case { columns: 2, blocks, ..case(10) });
    for case in staggered.into_iter().chain(walls) {
        let [tiled, plain] = [case, Case { blocks: Blocks::Tuned, ..case }].map(|case| {
            on_lattice(Backend::Gpu, [16, 8, 4, 4], whole, |lattice| case.check(lattice))
        });
        assert!(tiled == plain, "{case:?}");
    }
    for (case, mu) in [(case(8), 3), (case(2), 0), (case(10), 2)] {
        let size = from_fn(|nu| if nu == mu { 20 } else { 4 });
        let setups = [whole, Split { forced: from_fn(|nu| nu == mu), ..whole }]
            .map(|split| (Backend::Gpu, split));
        same_field_in(setups.into(), size, &|lattice| case.check(lattice));
    }
}

#[test]
fn the_bits_are_the_same_on_three_and_four_ranks_along_each_axis() {
    for mu in 0..4 {
        // The local extents are 8 and 6, and then 4 and 2, which is shorter than a long hop.
        for (extent, ranks) in [(24, 3), (24, 4), (12, 3), (8, 4)] {
            let size = from_fn(|nu| [extent, 2, 6, 4][(nu + 4 - mu) % 4]);
            let grids = [[1; 4], from_fn(|nu| if nu == mu { ranks } else { 1 })];
            let setups = grids.map(|grid| (Backend::all()[0], Split::ranks(grid)));
            for quark in [0, 2, 4] {
                let case = case(quark + 6 * (mu + ranks));
                same_field_in(setups.into(), size, &|lattice| case.check(lattice));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn any_lattice_and_halos_give_the_reference(
        halves in proptest::array::uniform4(1..4usize),
        forced in any::<[bool; 4]>(),
        n in 0..180usize,
    ) {
        let split = Split { grid: [1; 4], forced };
        on_lattice(Backend::under_test(), halves.map(|half| 2 * half), split, |lattice| case(n).check(lattice));
    }
}
