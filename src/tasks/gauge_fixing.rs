//! `[gauge_fixing]`

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::definitions::Definitions;
use super::footprint::{Bytes, Footprint, LINKS, Sizing};
use super::measurement::Measurement;
use super::rows::{RowId, Saved, Section};
use super::store::Store;
use super::task::{Task, Tasks};
use crate::error::{Poll, Result};
use crate::gauge::{Fixing, Gauge, GaugeCondition};
use crate::io::{self, Format, Save};
use crate::params::{As, Count, Fraction, count};
use crate::progress::Progress;

/// The folder of fixed links within the output folder.
pub const FOLDER: &str = "gauge_fixed";

const FIXING: Section = Section { name: "gauge_fixing", labels: &[] };
const FILES: Section = Section { name: "gauge_fixing.files", labels: &["format"] };

/// Brings each configuration into a gauge before anything is measured on it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GaugeFixing {
    /// Which.
    pub gauge: GaugeCondition,
    /// On theta, the mean square of the gauge condition.
    #[serde(default = "tolerance", with = "As::<Fraction>")]
    pub tolerance: f64,
    /// A fixing that needs more fails.
    #[serde(default = "count::<10_000>", with = "As::<Count<1>>")]
    pub max_iterations: usize,
    /// The format in which the fixed links are kept.
    #[serde(default = "nothing")]
    pub(crate) save: Save,
}

fn tolerance() -> f64 {
    1e-14
}

fn nothing() -> Save {
    Save::None
}

impl GaugeFixing {
    /// With the deck's defaults.
    pub fn new(gauge: GaugeCondition) -> Self {
        Self { gauge, tolerance: tolerance(), max_iterations: 10_000, save: nothing() }
    }

    /// The links in this gauge. Collective.
    pub(crate) fn apply(&self, links: &Gauge, poll: Poll) -> Result<(Gauge, Fixing)> {
        let mut progress = Progress::new("fixing the gauge".into(), self.max_iterations);
        links.in_gauge(self.gauge, self.tolerance, self.max_iterations, &mut |iteration, theta| {
            progress.report(iteration, format_args!("theta {theta:.1e}"));
            poll()
        })
    }
}

impl Measurement for GaugeFixing {
    const TABLE: &str = "gauge_fixing";
    const EXTENT: &[&str] = &["max_iterations", "save"];

    fn tasks(&self, _: &Definitions) -> Tasks {
        let mut tasks: Tasks = vec![Box::new(*self)];
        if let Some(format) = self.save.format() {
            tasks.push(Box::new(SaveFixed { save: self.save, format }));
        }
        tasks
    }
}

impl Task for GaugeFixing {
    fn stage(&self) -> Option<String> {
        Some(format!("fixing the {} gauge", self.gauge))
    }

    fn precedes_all(&self) -> bool {
        true
    }

    fn rows(&self) -> Vec<RowId> {
        vec![FIXING.whole()]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let (links, fixing) = self.apply(store.links(), store.context.poll)?;
        store.replace_links(links);
        let Fixing { gauge, functional, theta, iterations } = fixing;
        store.summarise(FIXING, || format!("{gauge} gauge: functional {functional:.9}, theta {theta:.1e}, {iterations} iterations"));
        store.record(FIXING, &fixing)
    }

    fn footprint(&self, _: &Definitions, _: &Sizing) -> Footprint {
        let kept = Bytes::with_halo(LINKS);
        // Two rotations in two rows, a direction, two iterates in single precision, and two gradients.
        let work = Bytes::with_halo(2 * 96 + 64 + 2 * 32) + Bytes::on_sites(2 * 64);
        Footprint { peak: kept + work, kept, operands: kept + kept, ..Footprint::default() }
    }
}

#[derive(Debug)]
struct SaveFixed {
    save: Save,
    format: Format,
}

impl Task for SaveFixed {
    fn stage(&self) -> Option<String> {
        Some("saving the fixed links".into())
    }

    fn rows(&self) -> Vec<RowId> {
        vec![FILES.row([self.save])]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let file = Path::new(FOLDER).join(self.save.to_string()).join(store.context.name);
        let (path, Saved { file, bytes }) =
            store.save(file, |path| Ok(io::write_gauge(path, self.format, store.links())?))?;
        let path = path.display().to_string();
        store.summarise(FILES, || format!("wrote {path}"));
        store.record(
            FILES,
            &json!({"format": self.save, "path": path, "file": file, "bytes": bytes}),
        )
    }

    fn footprint(&self, _: &Definitions, _: &Sizing) -> Footprint {
        Footprint { mirrored: Bytes::with_halo(LINKS), ..Footprint::default() }
    }
}
