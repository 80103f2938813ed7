//! Values with units: sizes of memory and lengths of time.

use std::time::Duration;

use serde::Serializer;

use super::error::Checked;
use super::limits::MAX_WALL_DAYS;
use super::read::text;
use super::tree::{Node, Value};

pub(super) fn bytes(node: &Node) -> Checked<usize> {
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
    let bytes = match &node.value {
        Value::Integer(bytes) => Some(*bytes as f64),
        Value::Text(text) => with_unit(text.trim()),
        _ => None,
    };
    bytes.filter(|bytes| (1.0..=1e15).contains(bytes)).map(|bytes| bytes as usize).ok_or_else(
        || {
            node.expected("a size from 1 byte to 1000 TB")
                .help("write \"20GiB\", \"1.5 GB\" or a whole number of bytes")
        },
    )
}

const DAY: f64 = 86_400.0;

pub(super) fn duration(node: &Node) -> Checked<Duration> {
    let written = match &node.value {
        Value::Date(unquoted) => Some(unquoted.clone()),
        _ => text(node).ok(),
    };
    let seconds = written.and_then(|text| on_clock(text.trim()).or_else(|| with_units(&text)));
    let milliseconds = seconds.map(|seconds| (1e3 * seconds).round());
    (milliseconds.filter(|ms| (1.0..=1e3 * DAY * MAX_WALL_DAYS as f64).contains(ms)))
        .map(|ms| Duration::from_millis(ms as u64))
        .ok_or_else(|| {
            node.expected(&format!("a time above 0 and up to {MAX_WALL_DAYS} days")).help(
                "write \"11:30:00\", \"2-12:00:00\", \"11h30m\" or \"90s\"; schedulers differ on \
                 the meaning of \"11:30\" and of a bare number",
            )
        })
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

/// Writes a time as [`duration`] reads it.
pub(super) fn seconds<S: Serializer>(time: &Option<Duration>, out: S) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => out.collect_str(&format_args!("{}s", time.as_millis() as f64 / 1e3)),
        None => out.serialize_none(),
    }
}
