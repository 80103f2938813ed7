//! Meson correlators.
//!
//! One pass over the propagators gives c(x) of one source matrix with all sixteen sink matrices.
//! Those that are wanted are then summed over each time slice, one momentum at a time. So the
//! workspace is 32 reals a site, and a channel's arithmetic is the same whatever else is asked for.

use std::array::from_fn;

use num_complex::Complex64;

use super::{COLUMNS, assert_inside};
use crate::dirac::{SiteSpinor, Spinor};
use crate::gauge::su3::inner;
use crate::lattice::{Field, Parity, Site, Sites};
use crate::math::gamma::GammaProduct;
use crate::runtime::Result;
use crate::runtime::trace::{Complex, Int, Real, Value, repeat};

/// The numbers of sinks that one launch may sum. Each is a kernel of its own.
const BATCHES: [usize; 3] = [16, 4, 1];

/// The correlators `[channel][momentum][t]` of a source at `position` = (x₀, t₀). Collective.
///
/// With S₁ = `first`, S₂ = `second`, a channel [Γ_sink, Γ_source] and p_k = 2πn_k / L_k,
///
/// C(t, n) = Σₓ exp(−ip·(x − x₀)) c(x, t₀ + t),  c = tr[Γ_sink S₁ Γ_source γ₅ S₂† γ₅].
pub fn mesons(
    first: &[Spinor],
    second: &[Spinor],
    position: [usize; 4],
    channels: &[[GammaProduct; 2]],
    momenta: &[[i32; 3]],
) -> Result<Vec<Vec<Vec<Complex64>>>> {
    assert!(first.len() == COLUMNS && second.len() == COLUMNS, "a propagator has 12 columns");
    assert!(channels.as_flattened().iter().all(|gamma| gamma.index < 16), "there are 16 gammas");
    let lattice = first[0].on(Parity::Even).lattice();
    assert_inside(position, lattice.geometry().size());
    let mut densities: [Field; 16] =
        from_fn(|_| Field::new(lattice, Sites::All { halo: 0 }, Complex::REALS));
    let mut correlators = vec![Vec::new(); channels.len()];
    for source in 0..16 {
        let wanted: Vec<usize> =
            (0..channels.len()).filter(|&channel| channels[channel][1].index == source).collect();
        if wanted.is_empty() {
            continue;
        }
        contract(&mut densities, first, second, GammaProduct::new(source))?;
        let mut left = &wanted[..];
        while let Some(count) = BATCHES.into_iter().find(|&count| count <= left.len()) {
            let batch;
            (batch, left) = left.split_at(count);
            let density = |&channel: &usize| &densities[usize::from(channels[channel][0].index)];
            let fields: Vec<&Field> = batch.iter().map(density).collect();
            for &momentum in momenta {
                for (&channel, mut sums) in batch.iter().zip(project(&fields, position, momentum)?)
                {
                    let [sink, source] = channels[channel];
                    if sink.negative != source.negative {
                        // Unlike negation, this makes no negative zeros.
                        sums.iter_mut().for_each(|sum| *sum = Complex64::ZERO - *sum);
                    }
                    correlators[channel].push(sums);
                }
            }
        }
    }
    Ok(correlators)
}

/// Sets `densities[n]` to c(x) with the sink Γ(n).
fn contract(
    densities: &mut [Field; 16],
    first: &[Spinor],
    second: &[Spinor],
    source: GammaProduct,
) -> Result<()> {
    // Four bits for each row of Γ_source γ₅: the element's column, then its power of i.
    let rows = (0..4).map(|row| (row, (source * GammaProduct::FIVE).element(row)));
    let rows =
        rows.map(|(row, (column, power))| (column as u32 + 4 * u32::from(power)) << (4 * row));
    let rows: u32 = rows.sum();
    for parity in Parity::BOTH {
        let mut kernel = first[0].on(parity).lattice().kernel("meson_densities");
        let [first, second] =
            [first, second].map(|columns| kernel.read_each(columns.iter().map(|c| c.on(parity))));
        let to = kernel.update_each(&mut *densities);
        kernel.run_on(parity, |x| {
            let rows = Int::parameter(rows);
            // The colour trace of S₁ Γ_source γ₅ S₂†.
            let spins = repeat(COLUMNS as u32, Value::zero(), |column, sum| {
                let row = rows >> (column / 3 * 4);
                let power = |n: u32| Int::from(((row >> 2) & 3).equals(n));
                let phase = [0, 1].map(|n| (power(n) - power(n + 2)).to_real());
                let a: SiteSpinor = first.at(column).load(x);
                let a = a.map(|colours| colours.map(|z| z * Complex::new(phase[0], phase[1])));
                plus_outer(sum, a, second.at((row & 3) * 3 + column % 3).load(x))
            });
            for sink in 0..16 {
                let term = |row: usize| {
                    let (column, power) =
                        (GammaProduct::FIVE * GammaProduct::new(sink)).element(row);
                    (0..power).fold(spins[column][row], |z, _| z.times_i())
                };
                to.at(u32::from(sink)).store(x, term(0) + term(1) + term(2) + term(3));
            }
        })?;
    }
    Ok(())
}

/// `sum` + ab†, traced over colour.
fn plus_outer(sum: [[Complex; 4]; 4], a: SiteSpinor, b: SiteSpinor) -> [[Complex; 4]; 4] {
    let element = |i: usize, j: usize| {
        if i != j {
            return sum[i][j].plus_dot(a[i].into_iter().zip(b[j].map(Complex::conj)));
        }
        // Fused multiply-adds leave rounding errors in Im a†a. They cancel in this difference, so
        // the pion of equal quarks is exactly real.
        let (z, mirrored) = (inner(b[i], a[i]), inner(a[i], b[i]));
        Complex::new(sum[i][i].re + z.re, (z.im - mirrored.im).mul_add(0.5, sum[i][i].im))
    };
    from_fn(|i| from_fn(|j| element(i, j)))
}

/// For each field, its sums at this momentum over the time slices, from that of `position` on.
fn project(
    fields: &[&Field],
    position: [usize; 4],
    momentum: [i32; 3],
) -> Result<Vec<Vec<Complex64>>> {
    let lattice = fields[0].lattice();
    let size = lattice.geometry().size();
    let mut kernel = lattice.kernel("momentum_sums");
    let from = kernel.read_each(fields.iter().copied());
    let sums = kernel.reductions(2 * fields.len() * size[3]);
    let totals = kernel.run(|x| {
        let (phase, t) = (plane_wave(x, position, momentum, size), x.coordinates()[3]);
        repeat(fields.len() as u32, (), |field, ()| {
            let term = from.at(field).load::<Complex>(x) * phase;
            let slot = (field * Int::parameter(size[3] as u32) + t) * 2;
            sums.add(slot, term.re);
            sums.add(slot + 1, term.im);
        });
    })?;
    let sum = |field: usize, t: usize| {
        let slot = 2 * (field * size[3] + (position[3] + t) % size[3]);
        Complex64::new(totals.sum(slot), totals.sum(slot + 1))
    };
    Ok((0..fields.len()).map(|field| (0..size[3]).map(|t| sum(field, t)).collect()).collect())
}

/// exp(−ip·(x − x₀)). Whole turns are dropped in integers, so a large momentum costs no accuracy.
fn plane_wave(x: Site, origin: [usize; 4], momentum: [i32; 3], size: [usize; 4]) -> Complex {
    let x = x.coordinates();
    let turns = |k: usize| -> Real {
        let n = momentum[k].rem_euclid(size[k] as i32) as usize;
        let [n, start, extent] =
            [n, n * (size[k] - origin[k]) % size[k], size[k]].map(|n| Int::parameter(n as u32));
        // Extents have at most 16 bits, so this does not overflow.
        ((n * x[k] + start) % extent).to_real() / extent.to_real()
    };
    let (sin, cos) = ((turns(0) + turns(1) + turns(2)) * 2.0).sin_cos_pi();
    Complex::new(cos, -sin)
}
