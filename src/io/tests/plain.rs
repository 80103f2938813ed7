//! A writer of every format that follows its description word by word, and shares no code with
//! the product. It stores whatever numbers it is given.

use num_complex::Complex64;

use super::{ByteOrder, Encoding, Format, Precision, Target};

/// The file with these links, which are in natural order.
pub fn file(target: impl Into<Target>, size: [usize; 4], all: &[f64]) -> Vec<u8> {
    let Target { format, encoding } = target.into();
    let [x, y, z, t] = size;
    let bits = encoding.precision.bits();
    let rows = encoding.rows;
    let big = encoding.order == ByteOrder::Big;
    let data = links(format, encoding, size, all);
    let bytes_of = |word: u32| if big { word.to_be_bytes() } else { word.to_le_bytes() };
    let word = |bytes: &[u8; 4]| u32::from_be_bytes(bytes_of(u32::from_be_bytes(*bytes)));
    let words = data.as_chunks().0.iter().map(word);
    let head = match format {
        Format::Ildg => {
            let xml = format!(
                "<precision>{bits}</precision><rows>{rows}</rows><lx>{x}</lx><ly>{y}</ly>\
                 <lz>{z}</lz><lt>{t}</lt>"
            );
            return lime_file(&[
                ("ildg-format", xml.as_bytes()),
                ("ildg-binary-data", &data),
                ("scidac-checksum", &scidac_checksum(&data, 3 * rows * bits)),
            ]);
        }
        Format::Scidac => {
            let record = format!("<typesize>{}</typesize><datacount>4</datacount>", 18 * bits / 8);
            return lime_file(&[
                ("scidac-private-file-xml", format!("<dims>{x} {y} {z} {t} </dims>").as_bytes()),
                ("scidac-private-record-xml", record.as_bytes()),
                ("scidac-binary-data", &data),
                ("scidac-checksum", &scidac_checksum(&data, 9 * bits)),
            ]);
        }
        Format::Nersc => format!(
            "BEGIN_HEADER\nDATATYPE = 4D_SU3_GAUGE{}\nDIMENSION_1 = {x}\nDIMENSION_2 = {y}\n\
             DIMENSION_3 = {z}\nDIMENSION_4 = {t}\nCHECKSUM = {:x}\nPLAQUETTE = {:.5}\n\
             FLOATING_POINT = IEEE{bits}{}\nEND_HEADER\n",
            if rows == 3 { "_3x3" } else { "" },
            words.fold(0, u32::wrapping_add),
            stated_plaquette(all, size),
            if big { "BIG" } else { "LITTLE" },
        )
        .into_bytes(),
        Format::Milc => {
            let sum = |n: u32| {
                (0u32..).zip(words.clone()).fold(0, |sum, (i, w)| sum ^ w.rotate_left(i % n))
            };
            let mut header = vec![20103, x as u32, y as u32, z as u32, t as u32];
            header.extend([0; 17].into_iter().chain([sum(29), sum(31)]));
            header.into_iter().flat_map(bytes_of).collect()
        }
        Format::Hirep => {
            let words = [3, t, x, y, z].into_iter().flat_map(|word| bytes_of(word as u32));
            words.chain(stated_plaquette(all, size).to_be_bytes()).collect()
        }
        Format::Openqcd | Format::Ddalphaamg => {
            let extents = if format == Format::Openqcd { [t, x, y, z] } else { [t, z, y, x] };
            let extents = extents.into_iter().flat_map(|extent| bytes_of(extent as u32));
            extents.chain((3.0 * stated_plaquette(all, size)).to_le_bytes()).collect()
        }
    };
    [head, data].concat()
}

/// The bytes of the links alone.
pub fn links(format: Format, encoding: Encoding, size: [usize; 4], all: &[f64]) -> Vec<u8> {
    let mut order = Vec::new();
    for t in 0..size[3] {
        if format == Format::Openqcd {
            for (x, y, z) in triples(size[0], size[1], size[2]) {
                for mu in [3, 0, 1, 2].into_iter().filter(|_| (t + x + y + z) % 2 == 1) {
                    let n = [x, y, z, t];
                    order.extend([(n, mu), (step(n, mu, size[mu] - 1, size), mu)]);
                }
            }
        } else if format == Format::Hirep {
            for (x, y, z) in triples(size[0], size[1], size[2]) {
                order.extend([3, 0, 1, 2].map(|mu| ([x, y, z, t], mu)));
            }
        } else {
            let directions = if format == Format::Ddalphaamg { [3, 2, 1, 0] } else { [0, 1, 2, 3] };
            for (z, y, x) in triples(size[2], size[1], size[0]) {
                order.extend(directions.map(|mu| ([x, y, z, t], mu)));
            }
        }
    }
    let mut bytes = Vec::new();
    for &number in
        order.into_iter().flat_map(|(x, mu)| &link(all, size, x, mu)[..6 * encoding.rows])
    {
        let start = bytes.len();
        match encoding.precision {
            Precision::Single => bytes.extend((number as f32).to_be_bytes()),
            Precision::Double => bytes.extend(number.to_be_bytes()),
        }
        if encoding.order == ByteOrder::Little {
            bytes[start..].reverse();
        }
    }
    bytes
}

/// With the last running fastest.
fn triples(a: usize, b: usize, c: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    (0..a * b * c).map(move |n| (n / (b * c), n / c % b, n % c))
}

fn step(mut x: [usize; 4], mu: usize, by: usize, size: [usize; 4]) -> [usize; 4] {
    x[mu] = (x[mu] + by) % size[mu];
    x
}

fn link(all: &[f64], [lx, ly, lz, _]: [usize; 4], [x, y, z, t]: [usize; 4], mu: usize) -> &[f64] {
    &all[72 * (x + lx * (y + ly * (z + lz * t))) + 18 * mu..][..18]
}

/// The mean of Re tr U_μν / 3, or 0.5 where that is no number.
fn stated_plaquette(all: &[f64], size: [usize; 4]) -> f64 {
    let u = |x, mu, i: usize, j: usize| {
        let reals = &link(all, size, x, mu)[6 * i + 2 * j..];
        Complex64::new(reals[0], reals[1])
    };
    let two_steps = |x, mu, nu, i, j| -> Complex64 {
        (0..3).map(|k| u(x, mu, i, k) * u(step(x, mu, 1, size), nu, k, j)).sum()
    };
    let mut sum = 0.0;
    for t in 0..size[3] {
        for n in triples(size[0], size[1], size[2]).map(|(x, y, z)| [x, y, z, t]) {
            for (mu, nu) in [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)] {
                let term =
                    |(_, i, j)| two_steps(n, mu, nu, i, j) * two_steps(n, nu, mu, i, j).conj();
                sum += triples(1, 3, 3).map(term).sum::<Complex64>().re;
            }
        }
    }
    if sum.is_finite() { sum / (all.len() / 4) as f64 } else { 0.5 }
}

/// The content of a checksum record, from a bitwise CRC and without leading zeros.
pub fn scidac_checksum(data: &[u8], site_bytes: usize) -> Vec<u8> {
    let (mut a, mut b) = (0, 0);
    for (site, bytes) in (0..).zip(data.chunks(site_bytes)) {
        let shift = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
        let crc = !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift));
        a ^= crc.rotate_left(site % 29);
        b ^= crc.rotate_left(site % 31);
    }
    format!("<suma> {a:x} </suma>\n<sumb>{b:X}</sumb>").into_bytes()
}

/// A LIME file of these records, without flags.
pub fn lime_file(records: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = Vec::new();
    for (kind, content) in records {
        file.extend([0x45, 0x67, 0x89, 0xab, 0, 1, 0, 0]);
        file.extend((content.len() as u64).to_be_bytes());
        file.extend(format!("{kind:\0<128}").bytes());
        file.extend(*content);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    file
}

pub fn doubles(numbers: &[f64]) -> Vec<u8> {
    numbers.iter().flat_map(|x| x.to_be_bytes()).collect()
}
