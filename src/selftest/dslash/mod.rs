//! `[[dslash_test]]`: the tuned operator against the plain reference, number by number, and its speed.

mod errors;
mod host;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use errors::{Errors, norm2};
use host::{HostArray, HostLinks, make_temporal};

use super::{Bench, Row};
use crate::deck::{self, Clover, DslashCase, HostPrecision};
use crate::dirac::clover::{Term, clover_term, on_both, rounded};
use crate::dirac::reference::Reference;
use crate::dirac::{
    Blocks, CLOVER_REALS, Compression, DiracError, HopOptions, Hopping, Operator, SPINOR_REALS,
    twisted,
};
use crate::gauge::Gauge;
use crate::lattice::{Field, Lattice, Parity, Sites};
use crate::math::random::Key;
use crate::runtime::fused::convert;
use crate::runtime::{Precision, Result};
use crate::solver::Workspace;

/// Checks and times one case on these links. Collective.
pub fn dslash_test(
    mut case: DslashCase,
    gauge: &Arc<Gauge>,
    seed: u64,
    bench: &Bench,
) -> Result<Row> {
    // Eight numbers cannot hold the zero links of an open boundary, so a factor stands for them.
    case.boundary[3] *= i8::from(!gauge.is_open());
    let (lattice, mut row) = (gauge.lattice(), Row::new("dslash_test", &case));
    let evictions = lattice.device().traffic().evictions;
    match Test::new(case, gauge, seed) {
        Ok(mut test) => {
            test.check(&mut row)?;
            test.time(&mut row, bench)?;
        }
        Err(DiracError::Runtime(error)) => return Err(error),
        Err(singular) => {
            row.error = f64::NAN;
            row.detail("failure", singular.to_string());
        }
    }
    row.evictions = lattice.device().traffic().evictions - evictions;
    row.agree(lattice.comm());
    Ok(row)
}

struct Test {
    case: DslashCase,
    operator: Operator,
    /// What the reference is given, in natural order.
    links: Vec<f64>,
    random_clover: Option<Vec<f64>>,
    sources: Vec<HostArray>,
    /// The columns on the device, by parity. A parity that the operator does not touch has none.
    inputs: [Vec<Field>; 2],
    outputs: [Vec<Field>; 2],
}

impl Test {
    fn new(case: DslashCase, gauge: &Gauge, seed: u64) -> Result<Self, DiracError> {
        let (lattice, geometry) = (gauge.lattice(), gauge.lattice().geometry());
        let mut links = gauge.export()?;
        if case.temporal_gauge {
            make_temporal(geometry, &mut links);
        }
        let gauge = HostLinks::new(geometry, &links, &case).upload(lattice, &case)?;
        let array = |numbers: Vec<f64>| HostArray::new(geometry, &numbers, case.host_precision);
        let source = |column| {
            noise(lattice, SPINOR_REALS, Key::new(seed, "test source", ""), column).map(array)
        };
        let sources = (0..case.right_hand_sides as u32).map(source).collect::<Result<_>>()?;

        let (term, random_clover) = match case.clover {
            Clover::Off => (None, None),
            Clover::Links => {
                (Some(clover_term(&gauge, case.kappa / case.anisotropy, case.kappa)?), None)
            }
            Clover::Random => {
                let noise = noise(lattice, CLOVER_REALS, Key::new(seed, "test clover", ""), 0)?;
                let near_one =
                    noise.iter().enumerate().map(|(i, x)| 0.25 * x + f64::from(i % 36 < 6));
                let packed = array(near_one.collect());
                let [even, odd] = Parity::BOTH.map(|parity| packed.upload(lattice, parity));
                (Some([even?.into(), odd?.into()]), Some(packed.natural()))
            }
        };
        let options = options(&case);
        let round = |term: &Term| rounded(term, options.precision);
        let invert = |term: &Term| on_both(|p| twisted::inverse(&term[p as usize], case.mu));
        let inverse = term.as_ref().map(invert).transpose()?;
        let [term, inverse] = [term, inverse].map(|term| term.as_ref().map(round).transpose());
        let operator = Operator::new(Hopping::new(&gauge, options)?, case.kappa, term?, inverse?);
        let operator = Operator { mu: [case.mu; 2], ..operator };

        let result = if case.parity == deck::Parity::Even { Parity::Even } else { Parity::Odd };
        let input = if case.operator == deck::Operator::Dslash { result.other() } else { result };
        let [inputs, outputs] = [input, result].map(|used| {
            let count = |parity| {
                if parity == used || case.operator == deck::Operator::Mat {
                    case.right_hand_sides
                } else {
                    0
                }
            };
            Parity::BOTH.map(|parity| operator.columns(parity, count(parity)))
        });
        Ok(Self { case, operator, links, random_clover, sources, inputs, outputs })
    }

    fn upload(&mut self) -> Result<()> {
        for (parity, columns) in Parity::BOTH.into_iter().zip(&mut self.inputs) {
            for (column, source) in columns.chunks_mut(1).zip(&self.sources) {
                convert(column, &[source.upload(self.operator.lattice(), parity)?])?;
            }
        }
        Ok(())
    }

    fn apply(&mut self) -> Result<()> {
        let Self { case, operator, inputs, outputs, .. } = self;
        for (p, out) in outputs.iter_mut().enumerate().filter(|(_, out)| !out.is_empty()) {
            match case.operator {
                deck::Operator::Dslash => operator.dslash(out, &inputs[1 - p], case.dagger),
                deck::Operator::Matpc => {
                    operator.preconditioned(out, &inputs[p], case.dagger, &mut Workspace::default())
                }
                deck::Operator::Mat => operator.full(out, &inputs[p], &inputs[1 - p], case.dagger),
            }?;
        }
        Ok(())
    }

    fn download(&self, column: usize) -> Result<HostArray> {
        let mut parts = Vec::new();
        for field in self.outputs.iter().filter_map(|columns| columns.get(column)) {
            let mut double = [Field::new(field.lattice(), field.sites(), SPINOR_REALS)];
            convert(&mut double, std::slice::from_ref(field))?;
            parts.extend(double);
        }
        HostArray::download(&parts.iter().collect::<Vec<_>>(), self.case.host_precision)
    }

    /// Errors are absolute, in units of the result's root mean square where that exceeds 1.
    fn check(&mut self, row: &mut Row) -> Result<()> {
        self.upload()?;
        self.apply()?;
        let (case, lattice) = (self.case, self.operator.lattice());
        let (comm, boundary) = (lattice.comm(), case.boundary.map(f64::from));
        let reference = Reference::new(
            lattice.geometry(),
            comm,
            &self.links,
            boundary,
            [0.0; 4],
            1.0 / case.anisotropy,
        )
        .with_twisted_mass(case.mu);
        let from_links = (case.clover == Clover::Links)
            .then(|| reference.clover(case.kappa / case.anisotropy, case.kappa));
        let clover = from_links.as_deref().or(self.random_clover.as_deref());
        let (apply, parities): (fn(_, &_, _, _, _, _) -> _, _) = match case.operator {
            deck::Operator::Dslash => (Reference::dslash, 1),
            deck::Operator::Matpc => (Reference::matpc, 1),
            deck::Operator::Mat => (Reference::mat, 2),
        };
        let numbers = (parities * SPINOR_REALS * lattice.geometry().volume() / 2) as f64;

        let mut errors = Errors::default();
        for (column, source) in self.sources.iter().enumerate() {
            let parity = usize::from(case.parity == deck::Parity::Odd);
            let expected: Vec<f64> =
                apply(&reference, &source.natural()[..], clover, case.kappa, parity, case.dagger);
            let unit = (norm2(&expected, comm) / numbers).sqrt().max(1.0);
            errors = errors.merge(Errors::of(&self.download(column)?.natural(), &expected, unit));
        }
        let Errors { worst, mut counts } = errors;
        comm.sum(&mut counts);
        row.judge(worst, tolerance(&case));
        row.detail("tolerance", tolerance(&case));
        let decades =
            (1..).zip(counts).map(|(decade, count)| (format!("1e-{decade}"), count.into()));
        row.detail("errors_above", decades.collect::<serde_json::Map<_, _>>());
        let first = (1..).zip(counts).skip_while(|&(_, count)| count == 0).take(2);
        row.detail(
            "largest_errors",
            first.map(|(decade, n)| format!("{n}>1e-{decade}")).collect::<Vec<_>>().join(" "),
        );
        Ok(())
    }

    fn time(&mut self, row: &mut Row, bench: &Bench) -> Result<()> {
        let (case, lattice) = (self.case, self.operator.lattice().clone());
        let bandwidth = bench.stream_bandwidth()?;
        let seconds = bench.seconds_per_call(lattice.stream(), case.repeats, || {
            if !case.transfer {
                return self.apply();
            }
            self.upload()?;
            self.apply()?;
            (0..case.right_hand_sides).try_for_each(|column| self.download(column).map(drop))
        })?;
        // The field's counts for each site of one parity. Columns share the links and the clover term.
        let (hops, flops, spinor_reals) =
            if case.operator == deck::Operator::Dslash { (1, 1320, 192) } else { (2, 2688, 408) };
        let (clovers, columns) =
            (hops * usize::from(case.clover != Clover::Off), case.right_hand_sides);
        let reals = columns * spinor_reals + hops * 8 * case.reconstruct + clovers * CLOVER_REALS;
        let sites = (lattice.geometry().volume() / 2) as f64;
        row.timed(seconds, sites * (reals * self.operator.precision().bytes()) as f64, bandwidth);
        row.gflops = Some(1e-9 * sites * (columns * (flops + 504 * clovers)) as f64 / seconds);
        Ok(())
    }
}

fn options(case: &DslashCase) -> HopOptions {
    HopOptions {
        precision: match case.precision {
            deck::Precision::Double => Precision::Double,
            deck::Precision::Single => Precision::Single,
            deck::Precision::Half => Precision::Half,
        },
        compression: match case.reconstruct {
            8 => Compression::Eight,
            12 => Compression::TwoRows,
            _ => Compression::None,
        },
        spatial_factor: 1.0 / case.anisotropy,
        boundary: case.boundary.map(f64::from),
        twist: [0.0; 4],
        temporal_gauge: case.temporal_gauge,
        blocks: if case.threads_per_block == 0 {
            Blocks::Tuned
        } else {
            Blocks::Threads(case.threads_per_block)
        },
    }
}

/// That of the lower of the two precisions, and ten times as much for links in eight numbers.
fn tolerance(case: &DslashCase) -> f64 {
    let exponent = match (case.precision, case.host_precision) {
        (deck::Precision::Half, _) => 3,
        (deck::Precision::Double, HostPrecision::Double) => 11,
        _ => 4,
    };
    1.0 / 10f64.powi(exponent - i32::from(case.reconstruct == 8))
}

/// Uniform numbers between −½ and ½ in natural order, whatever the split.
fn noise(lattice: &Lattice, components: usize, key: Key, update: u32) -> Result<Vec<f64>> {
    let mut field = Field::new(lattice, Sites::All { halo: 0 }, components);
    field.fill_with_noise(key, update)?;
    let mut numbers = vec![0.0; components * lattice.geometry().local_volume()];
    field.export(&mut numbers, 0)?;
    Ok(numbers)
}
