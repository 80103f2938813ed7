//! Distillation (Peardon and others, 2009): quarks within the lowest modes V(t) of each slice's Laplacian.
//!
//! τ(t) = V(t)† D⁻¹ V(t₀),   Φ(t) = V(t)† exp(−ip·x) V(t)
//!
//! Everything here is collective.

use std::array::from_fn;

use num_complex::Complex64;

use super::channel::Channel;
use super::inverter::Inverter;
use super::polling::polled;
use super::source::quark_slices;
use crate::dirac::{SiteSpinor, Spinor};
use crate::error::{JobError, Poll, Result};
use crate::gauge::Gauge;
use crate::gauge::su3::ColourVector;
use crate::lattice::{Block, Domain, Field, Lattice, Packing, Parity, coordinates, natural};
use crate::math::dense::{Dense, product};
use crate::math::gamma::GammaProduct;
use crate::math::random::Key;
use crate::measure::{COLUMNS, Laplacian, Wave};
use crate::params::{Checked, Fault};
use crate::progress::Progress;
use crate::runtime;
use crate::runtime::trace::{Value, number};
use crate::solver::eigen::{Hermitian, lowest};

/// The residuals of the Laplacian's eigenvectors. Its spectrum reaches up to 12.
const TOLERANCE: f64 = 1e-11;

/// The vectors of which a copy with a momentum's phases is made at once.
pub const COPIED: usize = 24;

/// The lowest eigenvectors of the Laplacian on every time slice.
pub struct Distillation {
    eigenvalues: Vec<Vec<f64>>,
    residuals: Vec<Vec<f64>>,
    vectors: Block,
    /// That of the configuration's links, if it is known.
    pub(crate) link_trace: Option<f64>,
}

/// A quark's propagator between the vectors of one slice and those of all.
pub struct Perambulator {
    /// t₀.
    time: usize,
    /// For each slice. The index of a row or a column is spin · vectors + vector.
    matrices: Vec<Dense>,
}

/// Φ(t) of one momentum.
pub struct Elementals(Vec<Dense>);

impl Distillation {
    /// Refuses more `vectors` than a slice of a lattice of this size has.
    pub(crate) fn check_vectors(vectors: usize, size: [usize; 4]) -> Checked<()> {
        let most = size[..3].iter().copied().fold(3, usize::saturating_mul);
        let refusal =
            || Fault::at("vectors", format!("a time slice has only {most} vectors, not {vectors}"));
        (vectors <= most).then_some(()).ok_or_else(refusal)
    }

    /// Refuses a slice on which no quark can start.
    pub(crate) fn check_time(time: usize, slices: usize, is_open: bool) -> Checked<()> {
        let allowed = quark_slices(slices, is_open);
        let refusal = || {
            Fault::new(format!(
                "quarks start on the slices from {} to {}, not on {time}",
                allowed.start,
                allowed.end - 1
            ))
        };
        allowed.contains(&time).then_some(()).ok_or_else(refusal)
    }

    /// On `links` that are smeared already.
    pub(crate) fn find(links: &Gauge, count: usize, poll: Poll) -> Result<Self> {
        let laplacian = Laplacian(links);
        let mut found = polled(poll, &mut |_, _| (), |progress| {
            lowest(&laplacian, count, &|_| TOLERANCE, progress)
        })?;
        // Phases that follow from the links alone let the files of several jobs be used together.
        let reference = laplacian.noise(Key::new(0, "phases of eigenvectors", ""), 0)?;
        let phases = |overlaps: Dense| {
            Dense::from_diagonal(&overlaps.column(0).map(|z| z / z.norm_sqr().sqrt()))
        };
        let phases =
            Vec::from_iter(found.vectors.gram(&reference, Domain::Slice)?.into_iter().map(phases));
        found.vectors.rotate(&phases, Domain::Slice)?;
        Ok(Self {
            eigenvalues: found.values,
            residuals: found.residuals,
            vectors: found.vectors,
            link_trace: None,
        })
    }

    /// The lattice of its links.
    pub fn lattice(&self) -> &Lattice {
        self.vectors.lattice()
    }

    /// As `[t][n]`, rising with n.
    pub fn eigenvalues(&self) -> &[Vec<f64>] {
        &self.eigenvalues
    }

    /// The norms of Δv − λv, likewise.
    pub fn residuals(&self) -> &[Vec<f64>] {
        &self.residuals
    }

    /// For each n, a field of three complex colours that is normalised on every slice.
    pub fn vectors(&self) -> &[Field] {
        &self.vectors.0[0]
    }

    /// The vectors of the slice `t` as `[n][z][y][x][colour]`, on every rank. Collective.
    pub fn vectors_on(&self, t: usize) -> Result<Vec<Complex64>> {
        let (geometry, count) = (self.lattice().geometry(), self.vectors.len());
        let (size, local, origin) = (geometry.size(), geometry.local(), geometry.origin());
        if t >= size[3] {
            return Err(JobError::Input(format!(
                "the time slices run from 0 to {}, and there is no {t}",
                size[3] - 1
            )));
        }
        // Each site travels after its number on the slice.
        let mut own = Vec::new();
        if let Some(slice) = t.checked_sub(origin[3]).filter(|&slice| slice < local[3]) {
            let packing = Packing { room: 3 * count, place: |n, colour| 3 * n + colour };
            let sites = packing.on_host(&Vec::from_iter(self.vectors()))?;
            let each = geometry.local_volume() / local[3];
            own.resize(each * (1 + 6 * count), 0.0);
            for (site, reals) in own.chunks_mut(1 + 6 * count).enumerate() {
                let x = coordinates(site, local);
                reals[0] =
                    natural(from_fn(|k| if k < 3 { origin[k] + x[k] } else { 0 }), size) as f64;
                sites.copy(slice * each + site, &mut reals[1..]);
            }
        }
        let sites = geometry.volume() / size[3];
        let mut numbers = vec![Complex64::ZERO; 3 * count * sites];
        for bytes in self.lattice().comm().all_gather(bytemuck::cast_slice(&own)) {
            for site in bytes.as_chunks().0.chunks(1 + 6 * count) {
                let real = |k: usize| f64::from_ne_bytes(site[k]);
                for k in 0..3 * count {
                    numbers[3 * (k / 3 * sites + real(0) as usize) + k % 3] =
                        Complex64::new(real(2 * k + 1), real(2 * k + 2));
                }
            }
        }
        Ok(numbers)
    }

    /// Those of a momentum in units of 2π/L. Collective.
    pub fn elementals(&self, momentum: [i32; 3]) -> Result<Elementals> {
        let wave = Wave::in_space(momentum, [0; 4]).reversed();
        let count = self.vectors.len();
        let mut matrices = vec![Dense::zeros(count, count); self.eigenvalues.len()];
        for (n, vectors) in self.vectors().chunks(COPIED).enumerate() {
            let moving = Block(vec![
                vectors.iter().map(|vector| wave.times(vector)).collect::<Result<_, _>>()?,
            ]);
            for (matrix, part) in
                matrices.iter_mut().zip(self.vectors.gram(&moving, Domain::Slice)?)
            {
                matrix.columns_mut(n * COPIED, vectors.len()).copy_from(&part);
            }
        }
        Ok(Elementals(matrices))
    }

    /// The perambulator of the inverter's quark from the slice `time`. The log calls the work `stage`.
    pub(crate) fn solve(
        &self,
        inverter: &Inverter,
        time: usize,
        stage: &str,
        poll: Poll,
    ) -> Result<Perambulator> {
        let count = self.vectors.len();
        let mut matrices = vec![Dense::zeros(4 * count, 4 * count); self.eigenvalues.len()];
        let mut progress = Progress::new(stage.into(), count);
        for first in (0..count).step_by(COLUMNS / 4) {
            progress.report(first, format_args!("four spins of each vector"));
            let columns = COLUMNS.min(4 * (count - first));
            let source = |c: usize| in_one_spin(&self.vectors()[first + c / 4], time, c % 4);
            let mut spins = Vec::new();
            for solution in inverter.solve_every_slice(columns, &source, stage, poll)? {
                spins.extend(Wave::default().times_spins(&solution)?);
            }
            for (matrix, part) in
                matrices.iter_mut().zip(self.vectors.gram(&Block(vec![spins]), Domain::Slice)?)
            {
                for (n, overlaps) in part.column_iter().enumerate() {
                    let (c, sink_spin) = (n / 4, n % 4);
                    matrix
                        .view_mut((sink_spin * count, c % 4 * count + first + c / 4), (count, 1))
                        .copy_from(&overlaps);
                }
            }
        }
        Ok(Perambulator { time, matrices })
    }

    /// For each channel, tr[Φ(t) Γ_sink τ₁(t) Φ(t₀)† Γ_source γ₅ τ₂(t)† γ₅] from t₀ on.
    pub(crate) fn contract(
        &self,
        [first, second]: [&Perambulator; 2],
        Elementals(elementals): &Elementals,
        channels: &[Channel],
    ) -> Result<Vec<Vec<Complex64>>> {
        let (count, slices) = (self.vectors.len(), elementals.len());
        let fits = |matrices: &[Dense], size: usize| {
            matrices.len() == self.eigenvalues.len() && matrices[0].nrows() == size
        };
        if first.time != second.time
            || !(fits(&first.matrices, 4 * count)
                && fits(&second.matrices, 4 * count)
                && fits(elementals, count))
        {
            return Err(JobError::Input(
                "the perambulators of a meson need one set of vectors, and one slice to start on"
                    .into(),
            ));
        }
        let at_source = elementals[first.time].adjoint();
        let block = |matrix: &Dense, spins: usize| {
            matrix.view((spins / 4 * count, spins % 4 * count), (count, count)).into_owned()
        };
        // The trace over the vectors, for each pair of spins of Φ τ₁ Φ† and each of τ₂.
        let traces = Domain::Slice.each(self.lattice(), |t| {
            let dressed: [Dense; 16] = from_fn(|spins| {
                product(&product(&elementals[t], &block(&first.matrices[t], spins)), &at_source)
            });
            let others: [Dense; 16] = from_fn(|spins| block(&second.matrices[t], spins));
            Dense::from_fn(16, 16, |i, j| others[j].dotc(&dressed[i]))
        });
        let correlator = |channel: &Channel| {
            let (left, right) =
                (GammaProduct::FIVE * channel.sink, channel.source * GammaProduct::FIVE);
            let term = |traces: &Dense, spins: usize| {
                let ((row, a), (column, b)) = (left.element(spins / 4), right.element(spins % 4));
                traces[(4 * row + spins % 4, spins / 4 * 4 + column)]
                    * Complex64::I.powu((a + b).into())
            };
            (0..slices)
                .map(|t| (0..16).map(|spins| term(&traces[(first.time + t) % slices], spins)).sum())
                .collect()
        };
        Ok(channels.iter().map(correlator).collect())
    }
}

impl Perambulator {
    /// The slice that it starts on.
    pub fn time(&self) -> usize {
        self.time
    }

    /// Its numbers as `[t][sink spin][source spin][sink vector][source vector]`, with the lattice's own t.
    pub fn numbers(&self) -> impl Iterator<Item = Complex64> {
        let count = self.matrices[0].nrows() / 4;
        let place = move |n: usize| {
            let (spins, vectors) = (n / (count * count), n % (count * count));
            (spins / 4 * count + vectors / count, spins % 4 * count + vectors % count)
        };
        self.matrices
            .iter()
            .flat_map(move |matrix| (0..matrix.len()).map(move |n| matrix[place(n)]))
    }
}

impl Elementals {
    /// Their numbers as `[t][row][column]`.
    pub fn numbers(&self) -> impl Iterator<Item = Complex64> {
        self.0.iter().flat_map(|matrix| {
            (0..matrix.len()).map(|n| matrix[(n / matrix.ncols(), n % matrix.ncols())])
        })
    }
}

/// The spinor that is a colour vector in one spin and on one slice.
fn in_one_spin(vector: &Field, slice: usize, spin: usize) -> runtime::Result<Spinor> {
    let mut source = Spinor::zero(vector.lattice());
    for parity in Parity::BOTH {
        let mut kernel = vector.lattice().kernel("distilled_source");
        let (from, to) = (kernel.read(vector), kernel.update(source.on_mut(parity)));
        kernel.run_on_slice(slice, Some(parity), |x| {
            let (colours, spin): (ColourVector, _) = (from.load(x), number(spin));
            let psi: SiteSpinor = from_fn(|s| spin.equals(s as u32).select(colours, Value::zero()));
            to.store(x, psi);
        })?;
    }
    Ok(source)
}
