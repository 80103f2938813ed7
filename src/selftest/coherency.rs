//! `[coherency_test]`: random reads and writes on both sides, each field shadowed by a number.
//!
//! Every rank has fields and a sequence of its own. The row's error is the number of wrong reads.

use std::time::Instant;

use super::{Bench, GiveUp, Row, noise};
use crate::comm::agree;
use crate::deck::CoherencyCase;
use crate::runtime::trace::{Int, Kernel, Real};
use crate::runtime::{Access, Input, Layout, Result, Storage, Traffic, Vector, VectorSpace};

/// The reals of a field: 4,096 complex numbers, or 64 KiB.
const REALS: usize = 8192;

struct Workload {
    /// Each field, and the value of all its reals.
    fields: Vec<(Vector, f64)>,
    /// For each real, the reads on the device that found it right. Counting there needs no wait,
    /// and a count of what is right cannot pass by being lost.
    right: Vector,
    device_reads: u64,
    wrong_on_host: u64,
    wrong_on_device: u64,
}

impl Workload {
    /// One access to a random field: by a vector operation, on the host, or by a kernel. A write adds `z`.
    fn step(&mut self, bits: u64, z: f64) -> Result<()> {
        let k = (bits >> 32) as usize % self.fields.len();
        let (a, shadow) = &mut self.fields[k];
        let writes = bits & 1 == 1;
        match ((bits as u32 >> 1) % 3, writes) {
            (0, true) => {
                *shadow = *shadow + z - *shadow + *shadow;
                a.assign("add_by_expression", [z], [Input::Itself], |[z], [a]| a + z - a + a)
            }
            (0, false) => a.assign("keep", [], [Input::Itself], |[], [a]| a + a - a),
            (1, true) => {
                *shadow += z;
                a.host_mut().map(|mut a| a.iter_mut().for_each(|a| *a += z))
            }
            (1, false) => self.read_on_host(k),
            (_, true) => {
                *shadow += z;
                let stream = a.space().stream().clone();
                let flat = Layout::flat(Storage::F64, 1);
                let mut kernel = Kernel::new(&stream, "add_by_loop");
                let a = kernel.write(a.buffer_mut(), Access::Write, flat, REALS);
                let add = |i| a.store(i, 0, &[a.load::<Real>(i, 0) + Real::parameter(z)]);
                kernel.run(REALS, add).map(drop)
            }
            (_, false) => {
                self.device_reads += 1;
                let inputs = [Input::Itself, Input::Other(&*a)];
                self.right.assign("count_right", [*shadow], inputs, |[shadow], [right, a]| {
                    right + Int::from(a.equals(shadow)).to_real()
                })
            }
        }
    }

    fn read_on_host(&mut self, k: usize) -> Result<()> {
        let (a, shadow) = &self.fields[k];
        self.wrong_on_host += u64::from(a.host()?.iter().fold(false, |all, a| all | (a != shadow)));
        Ok(())
    }

    fn collect_device_reads(&mut self) -> Result<()> {
        let reads = std::mem::take(&mut self.device_reads);
        let wrong = |&right: &f64| reads.abs_diff(right as u64).min(reads);
        self.wrong_on_device += self.right.host()?.iter().map(wrong).max().unwrap_or(0);
        self.right.fill(0.0)
    }
}

/// Collective.
pub fn coherency_test(case: &CoherencyCase, bench: &Bench, give_up: GiveUp) -> Result<Row> {
    let Bench { device, comm, .. } = bench;
    let start = Instant::now();
    let space = VectorSpace::new(device, REALS, Default::default())?;
    let before = device.traffic();
    let mut work = Workload {
        fields: space.vectors(case.fields).into_iter().map(|field| (field, 0.0)).collect(),
        right: Vector::new(&space),
        device_reads: 0,
        wrong_on_host: 0,
        wrong_on_device: 0,
    };
    let mut audit = Ok(());
    for epoch in (0..case.epochs).take_while(|_| !give_up()) {
        let seed = noise::bits(comm.rank() as u64, epoch as u64);
        for step in 0..case.steps {
            work.step(noise::bits(seed, step as u64), (step + 1) as f64)?;
        }
        work.collect_device_reads()?;
        audit = audit.and(device.audit().map_err(|fault| format!("epoch {}: {fault}", epoch + 1)));
    }
    (0..case.fields).try_for_each(|k| work.read_on_host(k))?;
    let wrong = [work.wrong_on_host, work.wrong_on_device];
    drop(work);
    let audit = agree(&**comm, audit.and(device.audit()));

    let after = device.traffic();
    let grown = |counter: fn(&Traffic) -> u64| counter(&after) - counter(&before);
    let counts = [
        ("wrong_host_reads", wrong[0]),
        ("wrong_device_reads", wrong[1]),
        ("uploads", grown(|t| t.uploads)),
        ("uploaded_bytes", grown(|t| t.uploaded_bytes)),
        ("downloads", grown(|t| t.downloads)),
        ("downloaded_bytes", grown(|t| t.downloaded_bytes)),
        ("frees", grown(|t| t.frees)),
    ];
    let mut totals = counts.map(|(_, count)| count as i64);
    comm.sum(&mut totals);

    let mut row = Row::new("coherency_test", case);
    row.judge((totals[0] + totals[1]) as f64, 0.0);
    row.passed &= audit.is_ok();
    row.evictions = grown(|t| t.evictions);
    row.seconds = Some(bench.seconds_since(start) / case.epochs as f64 / case.steps as f64);
    row.detail("audit", audit.err().unwrap_or("clean".into()));
    counts.iter().zip(totals).for_each(|((key, _), total)| row.detail(key, total));
    row.agree(&**comm);
    Ok(row)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comm::on_threads;
    use crate::selftest::table;
    use crate::testing::Backend;

    #[test]
    fn the_workload_passes_and_evicts() {
        let case = CoherencyCase { fields: 16, epochs: 2, steps: 300 };
        for backend in [Backend::all()[0], Backend::Gpu] {
            for (ranks, memory) in [(1, None), (1, Some(4 << 16)), (3, Some(2 << 16))] {
                let rows = on_threads(ranks, |comm| {
                    coherency_test(&case, &Bench::quick(&backend.open(memory), &comm), &|| false)
                        .unwrap()
                });
                assert!(
                    rows.iter().all(|row| !row.failed() && *row == rows[0]),
                    "{}",
                    table(&rows)
                );
                assert_eq!(rows[0].evictions > 0, memory.is_some());
            }
        }
    }
}
