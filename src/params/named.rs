//! Tables under names of the user's choosing, such as `[quark.light]`.

use std::ops::Index;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Checked;

/// Tables by their names, in the order of the deck. Indexing takes any name that the deck refers to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Named<T>(
    #[schemars(with = "std::collections::BTreeMap<String, T>")] IndexMap<String, T>,
);

/// A name without its part.
pub(crate) fn table_name(name: &str) -> &str {
    name.split_once('/').map_or(name, |(table, _)| table)
}

/// A name with its part, as it goes into a file's: `heavy.01`.
pub(crate) fn in_file_name(name: &str) -> String {
    name.replace('/', ".")
}

impl<T> Named<T> {
    /// The names and their tables.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(name, table)| (name.as_str(), table))
    }

    /// The table of this name. What follows a slash names a part of it, as in `heavy/01`.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.get(table_name(name))
    }

    /// Whether the deck defines none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All names.
    pub fn names(&self) -> Vec<&str> {
        self.iter().map(|(name, _)| name).collect()
    }

    /// Checks and completes each table.
    pub(crate) fn settle(&mut self, settle: impl Fn(&mut T) -> Checked<()>) -> Checked<()> {
        self.0.iter_mut().try_for_each(|(name, table)| settle(table).map_err(|f| f.within(name)))
    }
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

impl<T> FromIterator<(String, T)> for Named<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(tables: I) -> Self {
        Self(tables.into_iter().collect())
    }
}

impl<T> Index<&str> for Named<T> {
    type Output = T;

    fn index(&self, name: &str) -> &T {
        self.get(name).expect("the deck's references were checked when it was read")
    }
}
