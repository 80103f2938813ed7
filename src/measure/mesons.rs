//! Meson correlators.
//!
//! One pass over the propagators gives c(x) of one source matrix with all sixteen sink matrices.
//! Those that are wanted are then summed over each time slice. So the workspace is 32 reals a site,
//! and a channel's arithmetic is the same whatever else is asked for.

use std::array::from_fn;

use num_complex::Complex64;

use super::COLUMNS;
use super::projection::{Correlators, Densities, Projection, WIDTH, densities};
use super::spin::{Rows, times_power_of_i};
use crate::dirac::{SiteSpinor, Spinor};
use crate::gauge::su3::inner;
use crate::lattice::{Field, Parity};
use crate::math::gamma::GammaProduct;
use crate::runtime::trace::{Complex, Value, repeat};
use crate::runtime::{Error, Result};

/// The correlators of each channel [Γ_sink, Γ_source], from
///
/// c(x) = tr[Γ_sink S₁ Γ_source γ₅ S₂† γ₅].
///
/// `poll` is called between the passes, and may end the work. Collective.
pub fn mesons<E: From<Error>>(
    [first, second]: [&[Spinor]; 2],
    channels: &[[GammaProduct; 2]],
    projection: &mut Projection,
    poll: &dyn Fn() -> Result<(), E>,
) -> Result<Vec<Correlators>, E> {
    assert!(first.len() == COLUMNS && second.len() == COLUMNS, "a propagator has 12 columns");
    assert!(channels.as_flattened().iter().all(|gamma| gamma.index < 16), "there are 16 gammas");
    let mut fields = from_fn(|_| densities(first[0].lattice()));
    let mut correlators = vec![Vec::new(); channels.len()];
    for source in (0..16).filter(|&n| channels.iter().any(|[_, source]| source.index == n)) {
        contract(&mut fields, first, second, Some(GammaProduct::new(source)))?;
        let wanted =
            Vec::from_iter((0..channels.len()).filter(|&n| channels[n][1].index == source));
        let signed = |[sink, source]: [GammaProduct; 2]| if source.negative { -sink } else { sink };
        let sinks = Vec::from_iter(wanted.iter().map(|&n| signed(channels[n])));
        for (n, found) in wanted.into_iter().zip(project(&fields, &sinks, projection)?) {
            correlators[n] = found;
        }
        poll()?;
    }
    Ok(correlators)
}

/// For each Γ, the projection of Σₙ Lₙ†γ₅ Γ Rₙ over any number of columns. Collective.
pub(super) fn local_bilinears(
    [left, right]: [&[Spinor]; 2],
    gammas: &[GammaProduct],
    projection: &mut Projection,
) -> Result<Vec<Correlators>> {
    let mut fields = from_fn(|_| densities(left[0].lattice()));
    contract(&mut fields, right, left, None)?;
    project(&fields, gammas, projection)
}

/// The correlators of these sinks, given the densities of all.
fn project(
    densities: &[Field; 16 / WIDTH],
    sinks: &[GammaProduct],
    projection: &mut Projection,
) -> Result<Vec<Correlators>> {
    let mut sums = [const { None }; 16 / WIDTH];
    let correlators = |sink: &GammaProduct| {
        let (field, place) = (usize::from(sink.index) / WIDTH, usize::from(sink.index) % WIDTH);
        let sums = match &mut sums[field] {
            Some(sums) => sums,
            none => none.insert(projection.of(&densities[field])?),
        };
        let mut found = sums[place].clone();
        if sink.negative {
            // Unlike negation, this makes no negative zeros.
            found.iter_mut().flatten().for_each(|sum| *sum = Complex64::ZERO - *sum);
        }
        Ok(found)
    };
    sinks.iter().map(correlators).collect()
}

/// Sets the densities, in turn, to c(x) with the sinks Γ(0) to Γ(15). Without a `source`, each of any
/// number of columns meets the same column of the other quark, as with γ₅.
fn contract(
    densities: &mut [Field; 16 / WIDTH],
    first: &[Spinor],
    second: &[Spinor],
    source: Option<GammaProduct>,
) -> Result<()> {
    let columns = first.len() as u32;
    for parity in Parity::BOTH {
        let mut kernel = first[0].lattice().kernel("meson_densities");
        let [first, second] =
            [first, second].map(|columns| kernel.read_each(columns.iter().map(|c| c.on(parity))));
        let to = kernel.update_each(&mut *densities);
        kernel.run_on(parity, |x| {
            let source = source.map(|source| Rows::parameter(source * GammaProduct::FIVE));
            // The colour trace of S₁ Γ_source γ₅ S₂†. Equal quarks meet a column twice, and with the
            // spin running fastest it may still be in the cache.
            let spins = repeat(columns, Value::zero(), |n, sum| {
                let Some(source) = source else {
                    return plus_outer(sum, first.at(n).load(x), second.at(n).load(x));
                };
                let (spin, colour) = (n & 3, n >> 2);
                let (partner, phase) = source.element(spin);
                let a: SiteSpinor = first.at(spin * 3 + colour).load(x);
                let a = a.map(|colours| colours.map(|z| z * phase));
                plus_outer(sum, a, second.at(partner * 3 + colour).load(x))
            });
            let density = |sink: usize| {
                let term = |row: usize| {
                    let (column, power) =
                        (GammaProduct::FIVE * GammaProduct::new(sink as u8)).element(row);
                    times_power_of_i(spins[column][row], power)
                };
                term(0) + term(1) + term(2) + term(3)
            };
            for field in 0..16 / WIDTH {
                let densities: Densities = from_fn(|n| density(field * WIDTH + n));
                to.at(field as u32).store(x, densities);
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
