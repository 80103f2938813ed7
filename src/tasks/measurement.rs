//! A table of the deck that asks for a measurement.

use std::any::Any;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::definitions::Definitions;
use super::task::Tasks;
use crate::params::{Checked, Document, schema_of};

/// A measurement's parameters. Their derives give its reader and its schema: see [`crate::params`].
///
/// The parameters of a single table define its results, so an output folder refuses a change to
/// them. Those of an array of tables must all be labels of its rows.
pub trait Measurement: Serialize + DeserializeOwned + JsonSchema + Any + Send + Sync {
    /// Its name in the deck.
    const TABLE: &'static str;

    /// Whether it is written `[[TABLE]]`, and may be repeated.
    const IS_ARRAY: bool = false;

    /// The keys that say only how much is measured, and so may grow. They must add rows, or else
    /// count in [`Task::is_done`](super::Task::is_done).
    const EXTENT: &'static [&'static str] = &[];

    /// Whether its rows and files are the same in every gauge, given their sources. If not, an output folder
    /// refuses a change to `[gauge_fixing]`.
    const IS_GAUGE_INVARIANT: bool = false;

    /// Whether at least their mean over its noise is. Its rows then need not be in the gauge that their
    /// result names.
    const HAS_GAUGE_INVARIANT_MEAN: bool = false;

    /// Whether it draws random numbers of its own. An output folder then refuses a change to the seed.
    const IS_RANDOM: bool = false;

    /// What it does on each configuration, in the order of its rows.
    fn tasks(&self, definitions: &Definitions) -> Tasks;

    /// Checks that its keys agree with each other and with the deck, and completes them.
    fn settle(&mut self, _definitions: &Definitions) -> Checked<()> {
        Ok(())
    }

    /// Refuses what cannot be done on a lattice of this size.
    fn fits(&self, _size: [usize; 4]) -> Checked<()> {
        Ok(())
    }

    /// The same for what depends on the deck's quarks, sources or boundaries too.
    fn fits_with(&self, _definitions: &Definitions, size: [usize; 4]) -> Checked<()> {
        self.fits(size)
    }

    /// For an array of tables, the keys beside the labels that define its rows, each as
    /// `table.name.key`. An output folder refuses a change to them. The deck `has_own_links` unless it
    /// only takes a cold or a hot start.
    fn defining_keys(&self, _has_own_links: bool) -> Vec<(String, Value)> {
        Vec::new()
    }

    /// What it asks for to no effect, or to a doubtful one.
    fn warnings(&self, _definitions: &Definitions) -> Vec<String> {
        Vec::new()
    }

    /// How many tasks it has, without making them.
    fn task_count(&self, _definitions: &Definitions) -> usize {
        1
    }

    /// About how many reals it measures on a lattice with this many time slices.
    fn numbers(&self, _definitions: &Definitions, slices: usize) -> usize {
        slices
    }
}

/// A [`Measurement`] of any type.
pub(crate) trait AnyMeasurement: Any + Send + Sync {
    fn parameters(&self) -> Value;
    fn tasks(&self, definitions: &Definitions) -> Tasks;
    fn fits(&self, definitions: &Definitions, size: [usize; 4]) -> Checked<()>;
    fn defining_keys(&self, has_own_links: bool) -> Vec<(String, Value)>;
    fn warnings(&self, definitions: &Definitions) -> Vec<String>;
    fn task_count(&self, definitions: &Definitions) -> usize;
    fn numbers(&self, definitions: &Definitions, slices: usize) -> usize;
}

impl<M: Measurement> AnyMeasurement for M {
    fn parameters(&self) -> Value {
        serde_json::json!(self)
    }

    fn tasks(&self, definitions: &Definitions) -> Tasks {
        Measurement::tasks(self, definitions)
    }

    fn fits(&self, definitions: &Definitions, size: [usize; 4]) -> Checked<()> {
        self.fits_with(definitions, size)
    }

    fn defining_keys(&self, has_own_links: bool) -> Vec<(String, Value)> {
        Measurement::defining_keys(self, has_own_links)
    }

    fn warnings(&self, definitions: &Definitions) -> Vec<String> {
        Measurement::warnings(self, definitions)
    }

    fn task_count(&self, definitions: &Definitions) -> usize {
        Measurement::task_count(self, definitions)
    }

    fn numbers(&self, definitions: &Definitions, slices: usize) -> usize {
        Measurement::numbers(self, definitions, slices)
    }
}

type Tables = Vec<Arc<dyn AnyMeasurement>>;

/// A type of [`Measurement`] that decks may ask for.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub table: &'static str,
    pub is_array: bool,
    pub extent: &'static [&'static str],
    pub is_gauge_invariant: bool,
    pub has_gauge_invariant_mean: bool,
    pub is_random: bool,
    /// Its tables in a deck.
    pub read: fn(&Document, &Definitions) -> Checked<Tables>,
    pub schema: fn() -> Value,
}

impl Kind {
    pub fn of<M: Measurement>() -> Self {
        let schema = if M::IS_ARRAY { schema_of::<Vec<M>> } else { schema_of::<M> };
        Self {
            table: M::TABLE,
            is_array: M::IS_ARRAY,
            extent: M::EXTENT,
            is_gauge_invariant: M::IS_GAUGE_INVARIANT,
            has_gauge_invariant_mean: M::HAS_GAUGE_INVARIANT_MEAN,
            is_random: M::IS_RANDOM,
            read: read::<M>,
            schema,
        }
    }

    /// Puts a fault of its table of this `number` in its place in the deck.
    pub fn locate<T>(&self, number: usize, outcome: Checked<T>) -> Checked<T> {
        let in_array = outcome.map_err(|f| if self.is_array { f.within(number) } else { f });
        in_array.map_err(|fault| fault.within(self.table))
    }
}

fn read<M: Measurement>(document: &Document, definitions: &Definitions) -> Checked<Tables> {
    let tables: Vec<M> = match M::IS_ARRAY {
        true => document.read(M::TABLE)?.unwrap_or_default(),
        false => document.read(M::TABLE)?.into_iter().collect(),
    };
    let settle = |(number, mut table): (usize, M)| {
        Kind::of::<M>().locate(number, table.settle(definitions))?;
        Ok(Arc::new(table) as Arc<dyn AnyMeasurement>)
    };
    tables.into_iter().enumerate().map(settle).collect()
}
