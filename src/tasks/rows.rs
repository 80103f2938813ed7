//! The rows of a result. Each is known by its section and its labels, and is kept as the text that
//! it was written as.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A key of the result file that tasks fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Section {
    /// The key. A name such as `outer.list` is a key of the section `outer`, which is one object.
    pub name: &'static str,
    /// The fields that tell its rows apart. With none, it is one object instead of a list.
    pub labels: &'static [&'static str],
}

impl Section {
    /// The row whose labels have these values, in their order. `None` is a field that it lacks.
    pub fn row(self, values: impl Serialize) -> RowId {
        let values = serde_json::json!(values);
        assert_eq!(
            values.as_array().map(Vec::len),
            Some(self.labels.len()),
            "a value for each label"
        );
        RowId { section: self, labels: values.to_string() }
    }

    /// The one object of a section without labels.
    pub fn whole(self) -> RowId {
        self.row([(); 0])
    }

    /// The sections of these rows, each once.
    pub(crate) fn all_of<'a>(rows: impl IntoIterator<Item = &'a RowId>) -> Vec<Self> {
        indexmap::IndexSet::<_>::from_iter(rows.into_iter().map(|row| row.section))
            .into_iter()
            .collect()
    }

    fn is_list(self) -> bool {
        !self.labels.is_empty()
    }
}

/// Names a row of a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowId {
    pub(crate) section: Section,
    labels: String,
}

pub(crate) struct Row {
    pub id: RowId,
    pub json: Box<RawValue>,
}

impl Row {
    pub fn parse(section: Section, json: Box<RawValue>) -> serde_json::Result<Self> {
        let fields: HashMap<String, &RawValue> = serde_json::from_str(json.get())?;
        let label = |&name: &&str| {
            fields.get(name).map_or(Ok(Value::Null), |value| serde_json::from_str(value.get()))
        };
        let labels = section.labels.iter().map(label).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { id: section.row(labels), json })
    }
}

/// The fields of a row that stands for a file in the output folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Saved {
    /// From that folder on.
    pub file: PathBuf,
    pub bytes: u64,
}

impl Saved {
    fn is_lost(row: &RawValue, output: &Path) -> bool {
        row.get().contains("\"bytes\"")
            && serde_json::from_str(row.get()).is_ok_and(|Self { file, bytes }| {
                !output.join(file).metadata().is_ok_and(|found| found.len() == bytes)
            })
    }
}

/// What has been measured on a configuration.
#[derive(Default)]
pub struct Rows {
    rows: IndexMap<RowId, Box<RawValue>>,
    /// The sections that the deck in hand does not know.
    others: IndexMap<String, Box<RawValue>>,
}

/// A section as it is written.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Written<'a> {
    List(Vec<&'a RawValue>),
    Whole(&'a RawValue),
    /// An object with lists that are sections of their own.
    Nested(IndexMap<&'a str, Written<'a>>),
}

impl Rows {
    /// Those of a result's `sections`, of which the `known` ones are cut into their rows. A row whose
    /// [`Saved`] file is no longer in the `output` folder is left out, so that it is made again.
    pub(crate) fn read(
        mut sections: IndexMap<String, Box<RawValue>>,
        known: &[Section],
        output: &Path,
    ) -> serde_json::Result<Self> {
        for section in known {
            let Some((outer, key)) = section.name.split_once('.') else { continue };
            let Some(json) = sections.get_mut(outer) else { continue };
            let mut fields: IndexMap<String, Box<RawValue>> = serde_json::from_str(json.get())?;
            let list = fields.shift_remove(key);
            *json = serde_json::value::to_raw_value(&fields)?;
            sections.extend(list.map(|list| (section.name.into(), list)));
        }
        let mut found = Self::default();
        for &section in known {
            let Some(json) = sections.shift_remove(section.name) else { continue };
            let rows =
                if section.is_list() { serde_json::from_str(json.get())? } else { vec![json] };
            for json in rows.into_iter().filter(|json| !Saved::is_lost(json, output)) {
                found.add(Row::parse(section, json)?);
            }
        }
        sections.retain(|_, json| json.get() != "[]");
        Ok(Self { others: sections, ..found })
    }

    /// Whether this row is there.
    pub fn has(&self, id: &RowId) -> bool {
        self.rows.contains_key(id)
    }

    /// The row, if it is there and of this type.
    pub fn get<T: DeserializeOwned>(&self, id: &RowId) -> Option<T> {
        serde_json::from_str(self.rows.get(id)?.get()).ok()
    }

    /// An earlier row of a list stays as it is. A section of one object is replaced.
    pub(crate) fn add(&mut self, Row { id, json }: Row) {
        if id.section.is_list() {
            self.rows.entry(id).or_insert(json);
        } else {
            self.rows.insert(id, json);
        }
    }

    /// Whether there is anything but the `wanted` rows.
    pub(crate) fn has_more_than(&self, wanted: &[RowId]) -> bool {
        let wanted: HashSet<_> = wanted.iter().collect();
        !self.others.is_empty() || self.rows.keys().any(|id| !wanted.contains(id))
    }

    /// All sections: the `wanted` rows in their order, and then the others. The lists called `always`
    /// are there even if they are empty.
    pub(crate) fn sections<'a>(
        &'a self,
        wanted: &'a [RowId],
        always: &[&'a str],
    ) -> IndexMap<&'a str, Written<'a>> {
        let mut sections: IndexMap<_, _> =
            always.iter().map(|&name| (name, Written::List(Vec::new()))).collect();
        let is_wanted: HashSet<_> = wanted.iter().collect();
        let unwanted = self.rows.keys().filter(|id| !is_wanted.contains(id));
        for (id, json) in wanted.iter().chain(unwanted).filter_map(|id| self.rows.get_key_value(id))
        {
            match sections.entry(id.section.name).or_insert(Written::List(Vec::new())) {
                Written::List(rows) if id.section.is_list() => rows.push(json),
                whole => *whole = Written::Whole(json),
            }
        }
        sections.extend(self.others.iter().map(|(name, json)| (&**name, Written::Whole(json))));
        nested(sections)
    }
}

/// Moves each section with a dot in its name into its outer one.
fn nested<'a>(sections: IndexMap<&'a str, Written<'a>>) -> IndexMap<&'a str, Written<'a>> {
    let (inner, mut sections): (IndexMap<_, _>, IndexMap<_, _>) =
        sections.into_iter().partition(|(name, _)| name.contains('.'));
    for (name, list) in inner {
        let (outer, key) = name.split_once('.').expect("it has a dot");
        let outer = sections.entry(outer).or_insert(Written::Nested(IndexMap::new()));
        if let Written::Whole(json) = *outer {
            let fields: IndexMap<&str, &RawValue> =
                serde_json::from_str(json.get()).expect("a row is an object");
            *outer = Written::Nested(
                fields.into_iter().map(|(key, json)| (key, Written::Whole(json))).collect(),
            );
        }
        if let Written::Nested(fields) = outer {
            fields.insert(key, list);
        }
    }
    sections
}
