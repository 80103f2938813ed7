//! `[[saved_links]]`

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::definitions::Definitions;
use super::flow::FlowTable;
use super::footprint::{Bytes, Footprint, LINKS, Sizing};
use super::links::SmearLinks;
use super::measurement::Measurement;
use super::rows::{RowId, Saved, Section};
use super::store::Store;
use super::task::{Task, Tasks};
use crate::error::Result;
use crate::gauge::{Flow, Gauge, LinkSmearing};
use crate::io::{self, Format};
use crate::params::{As, Checked, Name, one_of};

/// Their folder within the output folder.
pub const FOLDER: &str = "links";

const SAVED: Section = Section { name: "saved_links", labels: &["name"] };

/// Saves a smeared or a flowed copy of each configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = [{"required": ["links"]}, {"required": ["flow"]}]))]
pub struct SavedLinks {
    /// That of their folder.
    #[serde(with = "As::<Name>")]
    pub name: String,
    /// How they are smeared.
    pub links: Option<LinkSmearing>,
    /// How they are flowed.
    pub flow: Option<FlowTable>,
    /// Of the files.
    #[serde(default = "ildg")]
    pub format: Format,
}

fn ildg() -> Format {
    Format::Ildg
}

impl SavedLinks {
    fn flowed(table: FlowTable, store: &Store) -> Result<Arc<Gauge>> {
        let mut flow = Flow::new(store.links(), table.action, table.step)?;
        for _ in 0..table.steps() {
            flow.step()?;
            store.poll()?;
        }
        Ok(Arc::new(flow.links()?))
    }
}

impl Measurement for SavedLinks {
    const TABLE: &str = "saved_links";
    const IS_ARRAY: bool = true;

    fn tasks(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.clone())]
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        one_of(&[("links", self.links.is_some()), ("flow", self.flow.is_some())])?;
        LinkSmearing::settle(&mut self.links)?;
        self.flow
            .iter_mut()
            .try_for_each(|flow| flow.settle(definitions))
            .map_err(|f| f.within("flow"))
    }

    fn fits(&self, size: [usize; 4]) -> Checked<()> {
        self.flow.iter().try_for_each(|flow| flow.fits(size)).map_err(|f| f.within("flow"))
    }

    fn defining_keys(&self, _: bool) -> Vec<(String, Value)> {
        let keys = [
            ("links", json!(self.links)),
            ("flow", json!(self.flow)),
            ("format", json!(self.format)),
        ];
        keys.map(|(key, value)| (format!("{}.{}.{key}", Self::TABLE, self.name), value)).into()
    }
}

impl Task for SavedLinks {
    fn stage(&self) -> Option<String> {
        Some(format!("saving the links {}", self.name))
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        SmearLinks::inputs_for(self.links)
    }

    fn rows(&self) -> Vec<RowId> {
        vec![SAVED.row([&self.name])]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let links = match self.flow {
            Some(table) => Self::flowed(table, store)?,
            None => SmearLinks::links(self.links, store),
        };
        let file = Path::new(FOLDER).join(&self.name).join(store.context.name);
        let (path, Saved { file, bytes }) =
            store.save(file, |path| Ok(io::write_gauge(path, self.format, &links)?))?;
        store.summarise(SAVED, || format!("wrote {}", path.display()));
        let path = path.display().to_string();
        let plaquette = links.plaquette()?.total;
        store.record(SAVED, &json!({"name": self.name, "path": path, "file": file, "bytes": bytes, "plaquette": plaquette}))
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let mirrored = Bytes::with_halo(LINKS);
        let Some(flow) = self.flow else { return Footprint { mirrored, ..Footprint::default() } };
        let flow = flow.footprint(definitions, sizing);
        Footprint { peak: flow.peak + mirrored, mirrored, ..flow }
    }
}
