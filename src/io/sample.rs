//! What parts of a file tell, on one thread and before there is a lattice to load it into.

use std::array::from_fn;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use num_complex::Complex64;

use super::payload::Payload;
use super::share::Share;
use crate::gauge::Link;
use crate::lattice::{coordinates, natural};

/// Plaquettes are summed in boxes of this shape, or what is left of it at the lattice's end.
const TILE: [usize; 4] = [4, 2, 2, 1];

type Matrix = [Complex64; 9];

/// Whether the time links of the last slice are zero, as three of its sites show.
///
/// A sound file has all of them or none. Damage can leave zeros too, but not between other links.
pub fn is_open_in_time(file: &File, payload: &Payload) -> io::Result<bool> {
    let [x, y, z, t] = payload.size.map(|extent| extent - 1);
    let is_zero = |site, mu| link_at(file, payload, site, mu).map(|link| link == [0.0; 18]);
    for site in [[0, 0, 0, t], [x / 2, y / 2, z / 2, t], [x, y, z, t]] {
        if !is_zero(site, 3)? || is_zero(site, 0)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// U_μ(x), read on its own.
fn link_at(file: &File, payload: &Payload, x: [usize; 4], mu: usize) -> io::Result<Link> {
    let Payload { size, encoding, offset, .. } = *payload;
    let arrangement = payload.arrangement();
    let (item, slot) = arrangement.place(size, x, mu);
    let number = natural(item, arrangement.item(size)) * arrangement.slots() + slot;
    let mut bytes = vec![0; encoding.link_bytes()];
    file.read_exact_at(&mut bytes, offset + (number * encoding.link_bytes()) as u64)?;
    let mut link = [0.0; 18];
    encoding.decode(&bytes, &mut link);
    Ok(link)
}

/// The mean plaquette of at most this number of tiles, spread evenly over the lattice.
pub fn plaquette(file: &File, payload: &Payload, most: usize) -> io::Result<f64> {
    let Payload { size, encoding, .. } = *payload;
    let arrangement = payload.arrangement();
    let grid = from_fn(|mu| size[mu].div_ceil(TILE[mu]));
    let tiles: usize = grid.iter().product();
    let taken = tiles.min(most);
    let mut sum = 0.0;
    let mut sites = 0;
    let mut bytes = Vec::new();
    let mut buffer = Vec::new();
    for tile in 0..taken {
        let tile = coordinates((tile as u128 * tiles as u128 / taken as u128) as usize, grid);
        let corner: [usize; 4] = from_fn(|mu| tile[mu] * TILE[mu]);
        let extents: [usize; 4] = from_fn(|mu| TILE[mu].min(size[mu] - corner[mu]));
        let share = Share::new(file, payload, corner, extents.map(|extent| extent + 1));
        bytes.clear();
        for chunk in 0..share.window.chunks() {
            share.read(chunk, &mut buffer)?;
            bytes.extend_from_slice(&buffer);
        }
        let link = |x, mu| {
            let ((item, slot), mut u) = (arrangement.place(size, x, mu), [0.0; 18]);
            let number = share.window.number(item) * arrangement.slots() + slot;
            encoding.decode(&bytes[number * encoding.link_bytes()..], &mut u);
            from_fn(|i| Complex64::new(u[2 * i], u[2 * i + 1]))
        };
        let count = extents.iter().product();
        let at = |site| {
            let x = coordinates(site, extents);
            site_sum(link, size, from_fn(|mu| corner[mu] + x[mu]))
        };
        sum += (0..count).map(at).sum::<f64>();
        sites += count;
    }
    // Six planes and three colours.
    Ok(sum / (18 * sites) as f64)
}

/// Σ Re tr U_μν(x) over the six planes.
fn site_sum(link: impl Fn([usize; 4], usize) -> Matrix, size: [usize; 4], x: [usize; 4]) -> f64 {
    let path = |mu: usize, nu: usize| -> Matrix {
        let mut y = x;
        y[mu] = (x[mu] + 1) % size[mu];
        let (a, b) = (link(x, mu), link(y, nu));
        from_fn(|n| (0..3).map(|k| a[n / 3 * 3 + k] * b[3 * k + n % 3]).sum())
    };
    let planes = (0..4).flat_map(|mu| (0..mu).map(move |nu| (mu, nu)));
    let terms = planes.flat_map(|(mu, nu)| path(mu, nu).into_iter().zip(path(nu, mu)));
    terms.map(|(there, back)| (there * back.conj()).re).sum()
}
