//! The deck's tests, and `tests.json`.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use tracing::info;

use super::context::Job;
use crate::error::{JobError, Result};
use crate::export::stored::FORMAT;
use crate::gauge::Gauge;
use crate::progress::{Progress, print};
use crate::selftest::{self, Bench, Row};

/// Runs the deck's tests, if it has any; those of the operator on `gauge`. Collective.
pub fn run(job: &Job, gauge: Option<Arc<Gauge>>) -> Result<()> {
    let (bench, start) = (Bench::new(&job.device, job.comm), Instant::now());
    let mut rows = Vec::new();
    if let Some(gauge) = gauge {
        let cases: Vec<_> = job.deck.dslash_tests.iter().flat_map(|test| test.cases()).collect();
        let mut progress = Progress::new("testing the operator".into(), cases.len());
        for case in &cases {
            job.stop.poll()?;
            progress
                .report(rows.len(), format_args!("now {} in {}", case.operator, case.precision));
            rows.push(selftest::dslash_test(*case, &gauge, job.deck.run.seed, &bench)?);
        }
    }
    rows.extend(of_the_runtime(job, &bench)?);
    if rows.is_empty() {
        return Ok(());
    }
    info!("the tests took {:.2} s", start.elapsed().as_secs_f64());

    let path = job.output.path("tests.json");
    print(&**job.comm, &selftest::table(&rows))?;
    job.output.write_json(&path, &json!({"format": FORMAT, "run": job.record(), "tests": rows}))?;
    let (path, count) = (path.display(), rows.len());
    match rows.iter().filter(|row| row.failed()).count() {
        0 => print(&**job.comm, &format!("\n{count} of {count} tests passed; wrote {path}\n")),
        failed => Err(JobError::Failed(format!("{failed} of {count} tests failed; see {path}"))),
    }
}

/// Runs the tests of coherency, vectors, fills and scratch. Collective.
fn of_the_runtime(job: &Job, bench: &Bench) -> Result<Vec<Row>> {
    let deck = job.deck;
    let stop = &job.stop;
    let mut rows = Vec::new();
    for case in deck.coherency_test.iter().flat_map(|test| test.cases()) {
        rows.push(selftest::coherency_test(&case, bench, &|| stop.is_due())?);
        stop.poll()?;
    }
    for case in deck.vector_test.iter().flat_map(|test| test.cases()) {
        stop.poll()?;
        rows.push(selftest::vector_test(&case, bench)?);
    }
    for case in deck.fill_test.iter().flat_map(|test| test.cases()) {
        stop.poll()?;
        rows.extend(selftest::fill_test(&case, bench)?);
    }
    for case in deck.scratch_test.iter().flat_map(|test| test.cases()) {
        rows.push(selftest::scratch_test(&case, bench, &|| stop.is_due())?);
        stop.poll()?;
    }
    Ok(rows)
}
