//! One result of a test, as `tests.json` holds it.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::comm::Communicator;

/// The outcome of one case. JSON has no NaN, so an error that is not finite is written as `null`,
/// and its row has failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// The name of the deck's table.
    pub test: &'static str,
    /// What the case ran with, under the deck's keys.
    pub options: Map<String, Value>,
    pub passed: bool,
    /// The worst deviation from what was expected.
    pub error: f64,
    /// The evictions during the case.
    pub evictions: u64,
    /// Per call.
    pub seconds: Option<f64>,
    pub gflops: Option<f64>,
    pub gbytes_per_second: Option<f64>,
    /// The machine's bandwidth in the same run.
    pub stream_gbytes_per_second: Option<f64>,
    /// Further fields of this test. Tables show all but lists and objects.
    pub details: Map<String, Value>,
}

impl Row {
    /// A row that has not yet passed, with the fields of `case` as its options.
    pub fn new(test: &'static str, case: &impl Serialize) -> Self {
        let Value::Object(options) = json!(case) else { panic!("a case is a structure") };
        Self { test, options, ..Self::default() }
    }

    /// Adds a field that is particular to the test.
    pub fn detail(&mut self, key: &str, value: impl Serialize) {
        self.details.insert(key.into(), json!(value));
    }

    /// Records the error, and passes if it is within the tolerance.
    pub fn judge(&mut self, error: f64, tolerance: f64) {
        self.error = error;
        self.passed = error <= tolerance;
    }

    /// Records the time of a call that moves `bytes` on all ranks together, beside the machine's
    /// bandwidth in GB/s.
    pub fn timed(&mut self, seconds: f64, bytes: f64, stream_bandwidth: f64) {
        self.seconds = Some(seconds);
        self.gbytes_per_second = Some(1e-9 * bytes / seconds);
        self.stream_gbytes_per_second = Some(stream_bandwidth);
    }

    /// Passes only if every rank has, takes the worst error, and adds up the evictions. Collective.
    pub fn agree(&mut self, comm: &dyn Communicator) {
        // Doubles without a sign are ordered as their bits, with NaN last.
        let mut worst = [i64::from(self.failed()), self.error.abs().to_bits() as i64];
        let mut evictions = [self.evictions as i64];
        comm.max(&mut worst);
        comm.sum(&mut evictions);
        self.passed = worst[0] == 0;
        self.error = f64::from_bits(worst[1] as u64);
        self.evictions = evictions[0] as u64;
    }

    /// Whether the row has not passed, or has an error that is not finite.
    pub fn failed(&self) -> bool {
        !self.passed || !self.error.is_finite()
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut row = Map::from_iter([("test".into(), json!(self.test))]);
        row.extend(self.options.clone());
        row.insert("passed".into(), json!(!self.failed()));
        row.insert("error".into(), json!(self.error));
        row.insert("evictions".into(), json!(self.evictions));
        let timing = [
            ("seconds", self.seconds),
            ("gflops", self.gflops),
            ("gbytes_per_second", self.gbytes_per_second),
            ("stream_gbytes_per_second", self.stream_gbytes_per_second),
        ];
        row.extend(timing.into_iter().filter_map(|(key, x)| Some((key.into(), json!(x?)))));
        row.extend(self.details.clone());
        row.serialize(out)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::comm::on_threads;

    pub fn row(length: usize, error: f64) -> Row {
        let mut row = Row::new("vector_test", &json!({"length": length, "policy": "default"}));
        row.judge(error, 1e-3);
        row
    }

    #[test]
    fn a_nan_is_written_and_fails() {
        let mut row = Row { passed: true, ..row(3, f64::NAN) };
        row.detail("steps", 7);
        assert_eq!(
            serde_json::to_string(&row).unwrap(),
            r#"{"test":"vector_test","length":3,"policy":"default","passed":false,"error":null,"evictions":0,"steps":7}"#
        );
    }

    #[test]
    fn one_rank_fails_all() {
        for bad in [0.5, -f64::NAN] {
            for row in on_threads(3, |comm| {
                let error = if comm.rank() == 1 { bad } else { 1e-9 };
                let mut row = Row { evictions: 2, ..row(3, error) };
                row.agree(&*comm);
                row
            }) {
                assert_eq!((row.passed, row.evictions), (false, 6));
                assert_eq!(row.error.to_string(), bad.to_string());
            }
        }
    }
}
