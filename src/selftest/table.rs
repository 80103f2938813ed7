//! The rows of tests as the tables that a run prints.

use serde_json::Value;

use super::Row;

/// An aligned table for each test. Options that all its rows share stand in its title.
pub fn table(rows: &[Row]) -> String {
    let of = |test| rows.iter().filter(|row| row.test == test).collect::<Vec<_>>();
    let tests = distinct(rows.iter().map(|row| row.test));
    tests.into_iter().map(|test| one_table(&of(test))).collect::<Vec<_>>().join("\n")
}

fn one_table(rows: &[&Row]) -> String {
    let is_shared =
        |key: &String| rows.iter().all(|row| row.options.get(key) == rows[0].options.get(key));
    let shared = rows[0].options.iter().filter(|(key, _)| is_shared(key));
    let mut title: Vec<String> = shared.map(|(key, v)| format!("{key} = {}", text(v))).collect();
    if let Some(stream) = rows.iter().find_map(|row| row.stream_gbytes_per_second) {
        title.push(format!("stream {} GB/s", number(stream)));
    }

    let cells_of = |row: &&Row| {
        let varying = row.options.iter().filter(|(key, _)| !is_shared(key));
        varying.map(|(key, value)| (key.clone(), text(value))).chain(figures(row)).collect()
    };
    let cells: Vec<Vec<(String, String)>> = rows.iter().map(cells_of).collect();
    let mut lines = vec![String::new(); rows.len() + 1];
    for heading in distinct(cells.iter().flatten().map(|(key, _)| key.as_str())) {
        let found = cells.iter().map(|row| row.iter().find(|(key, _)| key == heading));
        let texts = found.map(|cell| cell.map_or("-", |(_, text)| text));
        let column: Vec<&str> = [heading].into_iter().chain(texts).collect();
        let width = column.iter().map(|text| text.chars().count()).max().unwrap_or(0);
        for (line, text) in lines.iter_mut().zip(column) {
            *line += &format!("  {text:>width$}");
        }
    }
    format!("[{}] {}\n{}\n", rows[0].test, title.join(", "), lines.join("\n"))
}

/// In the order of their first appearance.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

/// The heading and the text of each figure.
fn figures(row: &Row) -> Vec<(String, String)> {
    let share = row.gbytes_per_second.zip(row.stream_gbytes_per_second);
    let fixed = [
        ("result", Some(if row.failed() { "FAILED" } else { "passed" }.into())),
        ("error", Some(number(row.error))),
        ("evictions", Some(row.evictions.to_string())),
        ("seconds", row.seconds.map(|seconds| format!("{seconds:.2e}"))),
        ("GFLOP/s", row.gflops.map(number)),
        ("GB/s", row.gbytes_per_second.map(number)),
        ("of stream", share.map(|(ours, stream)| format!("{:.0}%", 100.0 * ours / stream))),
    ];
    let fixed = fixed.into_iter().filter_map(|(key, text)| Some((key.into(), text?)));
    let details = row.details.iter().filter(|(_, v)| !v.is_array() && !v.is_object());
    let figure = |value: &Value| match value.as_f64() {
        Some(x) if value.is_f64() => number(x),
        _ => text(value),
    };
    fixed.chain(details.map(|(key, value)| (key.clone(), figure(value)))).collect()
}

fn number(x: f64) -> String {
    match x.abs() {
        0.0 => "0".into(),
        0.1..10.0 => format!("{x:.2}"),
        10.0..1e6 => format!("{x:.1}"),
        _ => format!("{x:.1e}"),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selftest::row::tests::row;

    #[test]
    fn tables_have_columns_for_what_varies() {
        let mut rows = [row(3, 0.0), row(1000, 0.02)];
        rows[1].timed(1e-3, 2e7, 40.0);
        let expected = [
            "[vector_test] policy = default, stream 40.0 GB/s",
            "  length  result   error  evictions  seconds  GB/s  of stream",
            "       3  passed       0          0        -     -          -",
            "    1000  FAILED  2.0e-2          0  1.00e-3  20.0        50%",
        ];
        assert_eq!(table(&rows).lines().collect::<Vec<_>>(), expected);
    }
}
