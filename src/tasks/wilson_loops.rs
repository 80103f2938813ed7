//! `[wilson_loops]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::definitions::Definitions;
use super::footprint::{Bytes, Footprint, LINKS, MATRIX, Sizing};
use super::links::SmearLinks;
use super::measurement::Measurement;
use super::rows::{RowId, Section};
use super::store::Store;
use super::task::{Task, Tasks};
use crate::error::Result;
use crate::gauge::LinkSmearing;
use crate::lattice::{AXES, MAX_EXTENT};
use crate::params::{As, Checked, Count, Fault};

const LOOPS: Section = Section { name: "wilson_loops", labels: &["r", "t"] };
/// The smeared links that the loops are made of.
const SMEARED: Section = Section { name: "wilson_loops_links", labels: &[] };

/// The exact sums that take the most scratch.
const MOST_SUMS: usize = 4096;

/// Rectangular loops along space and time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WilsonLoops {
    /// The largest r and t.
    #[serde(with = "As::<[Count<1, MAX_EXTENT>; 2]>")]
    pub max: [usize; 2],
    /// Smears the links first.
    pub links: Option<LinkSmearing>,
}

/// A row of `wilson_loops`.
#[derive(Serialize, Deserialize)]
pub struct WilsonLoop {
    pub r: usize,
    pub t: usize,
    pub value: f64,
}

impl Measurement for WilsonLoops {
    const TABLE: &str = "wilson_loops";
    const EXTENT: &[&str] = &["max"];
    const IS_GAUGE_INVARIANT: bool = true;

    fn tasks(&self, _: &Definitions) -> Tasks {
        vec![Box::new(*self)]
    }

    fn settle(&mut self, _: &Definitions) -> Checked<()> {
        LinkSmearing::settle(&mut self.links)
    }

    fn fits(&self, size: [usize; 4]) -> Checked<()> {
        let Some(mu) = (0..4).find(|&mu| self.max[mu / 3] > size[mu]) else { return Ok(()) };
        let side = self.max[mu / 3];
        let extent = size[mu];
        let axis = AXES[mu];
        let message = format!("a side of {side} is longer than the {extent} sites along {axis}");
        Err(Fault::new(message).within(mu / 3).within("max"))
    }

    fn numbers(&self, _: &Definitions, _: usize) -> usize {
        3 * self.max[0] * self.max[1]
    }
}

impl Task for WilsonLoops {
    fn stage(&self) -> Option<String> {
        Some("measuring Wilson loops".into())
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        SmearLinks::inputs_for(self.links)
    }

    fn rows(&self) -> Vec<RowId> {
        let sizes = (1..=self.max[0]).flat_map(|r| (1..=self.max[1]).map(move |t| [r, t]));
        sizes.map(|size| LOOPS.row(size)).chain(self.links.map(|_| SMEARED.whole())).collect()
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let links = SmearLinks::links(self.links, store);
        for (r, row) in (1..).zip(links.wilson_loops(self.max, store.context.poll)?) {
            for (t, value) in (1..).zip(row) {
                store.record(LOOPS, &WilsonLoop { r, t, value })?;
                if [r, t] == self.max {
                    store.summarise(LOOPS, || {
                        format!("Wilson loops up to W({r}, {t}) = {value:.5e}")
                    });
                }
            }
        }
        if self.links.is_none() {
            return Ok(());
        }
        let plaquette = links.plaquette()?;
        let description = json!({
            "plaquette": plaquette.total,
            "plaquette_spatial": plaquette.spatial,
            "plaquette_temporal": plaquette.temporal,
            "link_trace": links.link_trace()?,
            "polyakov": links.polyakov()?,
        });
        store.record(SMEARED, &description)
    }

    fn footprint(&self, _: &Definitions, _: &Sizing) -> Footprint {
        // Four matrices along each direction of space, of which plaquettes leave one unused.
        let matrices = if self.max == [1, 1] { 3 } else { 4 };
        let work = Bytes::with_halo(3 * matrices * MATRIX);
        Footprint {
            operands: work + Bytes::with_halo(LINKS),
            sums: MOST_SUMS,
            ..Footprint::of_work(work)
        }
    }
}
