//! Values with units: sizes of memory and lengths of time.

use std::time::Duration;

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Deserializer, Serializer};

use crate::params::{Rule, Scalar, scalar};

const MAX_WALL_DAYS: usize = 1000;

/// A number of bytes, with a unit or without.
pub struct ByteSize;

impl Rule for ByteSize {
    type Value = usize;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
        let what = "a size from 1 byte to 1000 TB\n\
                    write \"20GiB\", \"1.5 GB\" or a whole number of bytes";
        scalar(from, &what, bytes)
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        let with_unit = r"^\s*\+?[0-9.]+([eE][+-]?[0-9]+)?\s*(([kKmMgGtT][iI]?)?[bB])?\s*$";
        json_schema!({"anyOf": [
            {"type": "integer", "minimum": 1, "maximum": 10u64.pow(15)},
            {"type": "string", "pattern": with_unit, "examples": ["20GiB", "1.5 GB"]},
        ]})
    }
}

fn bytes(written: Scalar) -> Option<usize> {
    const UNITS: [(&str, f64); 10] = [
        ("", 1.0),
        ("B", 1.0),
        ("kB", 1e3),
        ("MB", 1e6),
        ("GB", 1e9),
        ("TB", 1e12),
        ("KiB", (1u64 << 10) as f64),
        ("MiB", (1u64 << 20) as f64),
        ("GiB", (1u64 << 30) as f64),
        ("TiB", (1u64 << 40) as f64),
    ];
    let with_unit = |text: &str| {
        let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit =
            UNITS.iter().find(|(unit, _)| unit.eq_ignore_ascii_case(&text[number.len()..]))?;
        let bytes = number.trim().parse::<f64>().ok()? * unit.1;
        // "1.5" has lost its unit; it does not mean two bytes.
        (unit.1 > 1.0 || bytes.fract() == 0.0).then_some(bytes.round())
    };
    let bytes = match written {
        Scalar::Integer(bytes) => bytes as f64,
        Scalar::Text(text) => with_unit(text.trim())?,
        _ => return None,
    };
    (1.0..=1e15).contains(&bytes).then_some(bytes as usize)
}

const DAY: f64 = 86_400.0;

/// A length of time, as on a clock or with units.
pub(super) struct WallTime;

impl Rule for WallTime {
    type Value = Duration;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        let what = format_args!(
            "a time above 0 and up to {MAX_WALL_DAYS} days\n\
             write \"11:30:00\", \"2-12:00:00\", \"11h30m\" or \"90s\"; schedulers differ on the meaning \
             of \"11:30\" and of a bare number"
        );
        scalar(from, &what, |written| {
            let Scalar::Text(text) = written else { return None };
            let milliseconds = (1e3 * on_clock(text.trim()).or_else(|| with_units(&text))?).round();
            let is_allowed = (1.0..=1e3 * DAY * MAX_WALL_DAYS as f64).contains(&milliseconds);
            is_allowed.then(|| Duration::from_millis(milliseconds as u64))
        })
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        let pattern = r"^\s*(([0-9.]+-)?[0-9.]+:[0-9.]+:[0-9.]+\s*|([0-9.]+\s*[dhms]\s*)+)$";
        json_schema!({"type": "string", "pattern": pattern, "examples": ["11:30:00", "11h30m"]})
    }

    fn write<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{}s", time.as_millis() as f64 / 1e3))
    }
}

/// Digits, with a fraction or without.
fn decimal(text: &str) -> Option<f64> {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.splitn(2, '.').all(digits).then(|| text.parse().ok())?
}

/// The seconds of `H:M:S` or `D-H:M:S`.
fn on_clock(text: &str) -> Option<f64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts: Vec<_> = clock.split(':').map(decimal).collect::<Option<_>>()?;
    let [hours, minutes, seconds] = parts[..] else { return None };
    Some(DAY * decimal(days)? + 3600.0 * hours + 60.0 * minutes + seconds)
}

/// The seconds of `1d 2h 3m 4s`, of which any part may be left out.
fn with_units(mut rest: &str) -> Option<f64> {
    let mut total = 0.0;
    for (unit, seconds) in [('d', DAY), ('h', 3600.0), ('m', 60.0), ('s', 1.0)] {
        if let Some((number, tail)) = rest.split_once(unit) {
            total += seconds * decimal(number.trim())?;
            rest = tail;
        }
    }
    rest.trim().is_empty().then_some(total)
}
