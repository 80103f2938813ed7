//! A node of a configuration's graph.

use std::any::Any;
use std::fmt::Debug;
use std::rc::Rc;

use super::definitions::{Definitions, Member};
use super::footprint::{Footprint, Sizing};
use super::rows::{RowId, Rows};
use super::store::Store;
use crate::error::Result;

/// Tasks of any kinds.
pub type Tasks = Vec<Box<dyn Task>>;

/// A piece of the work on one configuration. It runs on all ranks together.
pub trait Task: Any + Debug {
    /// What the plan and the log call it, such as "solving light from origin". A task without work
    /// of its own has no name.
    fn stage(&self) -> Option<String>;

    /// Does the work: it takes the products of its inputs from the store, and records its rows or
    /// leaves its own product there. An error must be the same on all ranks, unless it is a device's.
    fn run(&self, store: &mut Store) -> Result<()>;

    /// The tasks whose products it needs.
    fn inputs(&self, _definitions: &Definitions) -> Tasks {
        Vec::new()
    }

    /// The rows that it adds to the result.
    fn rows(&self) -> Vec<RowId> {
        Vec::new()
    }

    /// Whether earlier jobs have left nothing for it to do. Without rows, nothing shows that.
    fn is_done(&self, stored: &Rows) -> bool {
        let rows = self.rows();
        !rows.is_empty() && rows.iter().all(|row| stored.has(row))
    }

    /// Whether a finished result that lacks its rows is taken up again for them.
    fn reopens_results(&self) -> bool {
        true
    }

    /// Its memory, for `latqcd check` and for the refusal of a job that cannot fit.
    fn footprint(&self, _definitions: &Definitions, _sizing: &Sizing) -> Footprint {
        Footprint::default()
    }

    /// The tasks of one source run together, so that its propagators never outlive it.
    fn source(&self) -> Option<&Member> {
        None
    }

    /// The quarks whose operators it uses itself, each with the columns that it solves for.
    fn quarks(&self, _definitions: &Definitions) -> Vec<(String, usize)> {
        Vec::new()
    }

    /// Whether it [replaces the links](Store::replace_links). It then runs first whenever any task does.
    fn precedes_all(&self) -> bool {
        false
    }

    /// Inputs of equal identity are made once, and freed after their last use.
    fn identity(&self) -> String {
        format!("{self:?}")
    }

    /// Whether it logs the times of its stages itself.
    fn times_itself(&self) -> bool {
        false
    }
}

/// A task that leaves something in the store for others.
pub trait Product: Task {
    /// What it leaves.
    type Output: Any;

    /// Leaves the product.
    fn put(&self, store: &mut Store, product: Self::Output) {
        store.products.insert(self.identity(), Rc::new(product));
    }

    /// The product.
    ///
    /// # Panics
    /// Unless this task is among the inputs of the one that is running.
    fn get(&self, store: &Store) -> Rc<Self::Output> {
        let product = store.products.get(&self.identity()).cloned();
        let product = product.and_then(|product| product.downcast().ok());
        product.unwrap_or_else(|| panic!("{self:?} is not among the task's inputs"))
    }

    /// The product itself, if no later task needs it.
    fn take(&self, store: &mut Store) -> Option<Self::Output> {
        let identity =
            Some(self.identity()).filter(|identity| store.last_used.contains(identity))?;
        Rc::into_inner(store.products.remove(&identity)?.downcast().ok()?)
    }
}
