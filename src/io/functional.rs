//! Telling openQCD's files with Schrödinger-functional boundaries from damaged ones.
//!
//! Such a lattice ends in a slice of constant diagonal links W_k at time T, which the file leaves
//! out, as it does the kind of boundary. The stated plaquette counts them, so the links, read as
//! periodic, do not give it.

use std::array::from_fn;

use nalgebra::Matrix3;
use num_complex::Complex64;

use crate::gauge::Gauge;
use crate::lattice::coordinates;
use crate::runtime::Result;

/// Whether some W_k would account for the `excess` of a stated mean plaquette over that of the
/// periodic links. Collective.
///
/// With S_k(x) = U_t(x)† U_k(x) U_t(x + k) on the last slice, the boundary puts Σ Re tr S_k W_k†
/// in place of the plaquettes that close the time direction, and adds three unit plaquettes for each
/// site. That sum cannot be larger than Σ_k Σ_j |Σ_x S_k(x)_jj|, which for periodic links is noise.
pub fn explains(gauge: &Gauge, excess: f64) -> Result<bool> {
    let geometry = gauge.lattice().geometry();
    let slice = (geometry.volume() / geometry.size()[3]) as f64;
    // From a mean to the sum of Re tr over six planes and three colours.
    let excess = excess * 18.0 * geometry.volume() as f64;
    // Damage that leaves links in SU(3) changes far less than a slice's worth.
    if excess.abs() < 0.1 * slice {
        return Ok(false);
    }
    let own = last_slice_sums(gauge)?.map(|sum| [sum.re, sum.im]);
    let mut sums = [Complex64::ZERO; 10];
    for part in gauge.lattice().comm().all_gather(bytemuck::bytes_of(&own)) {
        let part: [[f64; 2]; 10] = bytemuck::pod_read_unaligned(&part);
        sums.iter_mut().zip(part).for_each(|(sum, [re, im])| *sum += Complex64::new(re, im));
    }
    let [closing, diagonals @ ..] = sums;
    let needed = excess + closing.re - 9.0 * slice;
    let largest: f64 = diagonals.iter().map(|sum| sum.norm()).sum();
    Ok(needed.abs() <= largest + 1e-9 * slice)
}

/// This rank's part of Σ tr S_k U_k(x + t)†, followed by Σ_x S_k(x)_jj for each k and j.
fn last_slice_sums(gauge: &Gauge) -> Result<[Complex64; 10]> {
    let geometry = gauge.lattice().geometry();
    let links = gauge.on_host()?;
    let (origin, local) = (geometry.origin(), geometry.local());
    let mut sums = [Complex64::ZERO; 10];
    if origin[3] + local[3] < geometry.size()[3] {
        return Ok(sums);
    }
    let link = |x: [isize; 4], mu: usize| {
        let reals = links.at(x, mu);
        Matrix3::from_fn(|i, j| Complex64::new(reals[6 * i + 2 * j], reals[6 * i + 2 * j + 1]))
    };
    let volume = geometry.local_volume();
    for site in volume - volume / local[3]..volume {
        let site = coordinates(site, local);
        let x: [isize; 4] = from_fn(|mu| (origin[mu] + site[mu]) as isize);
        let ahead = |nu: usize| from_fn(|mu| x[mu] + isize::from(mu == nu));
        for k in 0..3 {
            let staple = link(x, 3).adjoint() * (link(x, k) * link(ahead(k), 3));
            sums[0] += (staple * link(ahead(3), k).adjoint()).trace();
            for j in 0..3 {
                sums[1 + 3 * k + j] += staple[(j, j)];
            }
        }
    }
    Ok(sums)
}
