//! TOML text with its overrides, from which tables are read and in which faults are underlined.

use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::fault::{Checked, Fault};
use super::problem::{DeckError, Text};
use super::reader::Reader;
use super::set;
use super::tree::{Node, Place, Value};

/// The most bytes in a deck, and in all its overrides together.
pub const MAX_BYTES: usize = 1 << 20;

pub struct Document {
    texts: Vec<Text>,
    root: Node,
}

impl Document {
    /// Parses `text`, which messages call `name`, and applies overrides of the form `KEY=VALUE`.
    /// `arrays` names the arrays of tables, which an override creates with one entry.
    pub fn parse(
        text: &str,
        name: &str,
        overrides: &[String],
        arrays: &[&str],
    ) -> Result<Self, DeckError> {
        check_size(name, text.len())?;
        let content = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut texts = vec![Text { name: name.into(), content }];
        texts.extend(overrides.iter().map(|assignment| set::text(assignment)));
        let root = (Place { text: 0, offset: 0 }.document(&texts[0].content))
            .and_then(|mut root| set::apply(&mut root, overrides, arrays).map(|()| root))
            .map_err(|problem| problem.render(&texts))?;
        Ok(Self { texts, root })
    }

    /// The keys of the top level that belong to `T`, and the other keys that are there. Unless they
    /// are among those `expected`, the first is in the fault, which the caller may ignore.
    pub fn read_part<T: DeserializeOwned>(
        &self,
        expected: &[&'static str],
    ) -> (Checked<T>, Option<Fault>) {
        let known = RefCell::new(Vec::new());
        let part = T::deserialize(Reader::sharing(&self.root, &known));
        let known = [&known.borrow()[..], expected].concat();
        let Value::Table(entries) = &self.root.value else { unreachable!("a document is a table") };
        let unknown = entries.iter().find(|entry| !known.contains(&entry.key.as_str()));
        (part, unknown.map(|entry| Fault::unknown_key(&entry.key, &known)))
    }

    /// The value of a key of the top level, if it is there.
    pub fn read<T: DeserializeOwned>(&self, key: &str) -> Checked<Option<T>> {
        let value = self.root.find(&[key]).map(|node| T::deserialize(Reader::of(node)));
        value.transpose().map_err(|fault| fault.within(key))
    }

    /// The whole of it as one table, held to `settle`.
    pub fn whole<T: DeserializeOwned>(
        &self,
        settle: impl FnOnce(&mut T) -> Checked<()>,
    ) -> Result<T, DeckError> {
        let read = T::deserialize(Reader::of(&self.root));
        let settled = read.and_then(|mut table| settle(&mut table).map(|()| table));
        settled.map_err(|fault| self.underline(fault))
    }

    /// Whether the text or an override gives this key.
    pub fn has(&self, path: &[&str]) -> bool {
        self.root.find(path).is_some()
    }

    /// The finished message.
    pub fn underline(&self, fault: Fault) -> DeckError {
        fault.locate(&self.root).render(&self.texts)
    }
}

/// Reads the keys of one table from TOML text.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, DeckError> {
    Document::parse(text, "parameters", &[], &[])?.whole(|_| Ok(()))
}

/// A table that a program has built, held to the same rules as one that was typed, and to `settle`.
pub fn checked<T: Serialize + DeserializeOwned>(
    table: &T,
    settle: impl FnOnce(&mut T) -> Checked<()>,
) -> Result<T, DeckError> {
    let text = toml::to_string(table).map_err(|error| DeckError::plain(error.to_string()))?;
    Document::parse(&text, "parameters", &[], &[])?.whole(settle)
}

/// The TOML of a table, without the keys that are absent.
pub fn to_toml(table: &impl Serialize) -> String {
    fn drop_nulls(value: &mut Json) {
        match value {
            Json::Object(keys) => {
                keys.retain(|_, value| !value.is_null());
                keys.values_mut().for_each(drop_nulls);
            }
            Json::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    let mut table = serde_json::json!(table);
    drop_nulls(&mut table);
    toml::to_string(&table).expect("a table holds only values that were read from TOML")
}

pub fn check_size(name: &str, bytes: usize) -> Result<(), DeckError> {
    if bytes > MAX_BYTES {
        return Err(DeckError::plain(format!("the deck {name} is past the limit of 1 MiB")));
    }
    Ok(())
}
