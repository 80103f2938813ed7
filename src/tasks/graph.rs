//! The order of a configuration's tasks.
//!
//! Every input is made once, just before its first use, and freed right after its last. Only the
//! tasks that the deck asks for, the *goals*, can be done already; their inputs follow from them.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexSet;

use super::definitions::Definitions;
use super::footprint::{Bytes, Footprint, Sizing};
use super::rows::{Row, RowId, Rows};
use super::store::{Context, Store};
use super::task::{Task, Tasks};
use crate::error::{JobError, Result};
use crate::progress::timed;

/// The tasks of a deck.
pub struct Graph<'a> {
    definitions: Definitions<'a>,
    /// In the order of the deck.
    goals: Vec<Rc<dyn Task>>,
}

/// A task at its place in the order.
struct Node {
    task: Rc<dyn Task>,
    /// The identity of its product. A goal has none.
    product: Option<String>,
    /// The identities of its inputs.
    inputs: Vec<String>,
    /// Those of them that no later task needs.
    frees: Vec<String>,
}

/// The nodes of some goals and their inputs.
pub struct Schedule<'a> {
    definitions: Definitions<'a>,
    nodes: Vec<Node>,
}

impl<'a> Graph<'a> {
    pub fn new(definitions: Definitions<'a>, goals: Tasks) -> Self {
        Self { definitions, goals: goals.into_iter().map(Rc::from).collect() }
    }

    /// All rows of a result, in their order.
    pub fn rows(&self) -> Vec<RowId> {
        let schedule = self.in_order(self.goals.iter().collect());
        schedule.nodes.iter().flat_map(|node| node.task.rows()).collect()
    }

    /// For each goal, whether it is done.
    pub fn done(&self, stored: &Rows) -> Vec<bool> {
        self.goals.iter().map(|goal| goal.is_done(stored)).collect()
    }

    /// How many goals a finished result with these rows is taken up again for.
    pub fn lacking(&self, stored: &Rows) -> usize {
        self.goals.iter().filter(|goal| goal.reopens_results() && !goal.is_done(stored)).count()
    }

    /// The schedule of the goals that are not `done`, which may be empty if none is. Those without a
    /// source come first, and then each source in turn.
    pub fn schedule(&self, done: &[bool]) -> Schedule<'a> {
        let is_open = |&(number, _): &(usize, _)| done.get(number) != Some(&true);
        let open = self.goals.iter().enumerate().filter(is_open);
        let mut goals: Vec<_> = open.map(|(_, goal)| goal).collect();
        if !goals.is_empty() {
            goals.retain(|goal| !goal.precedes_all());
            goals.splice(..0, self.goals.iter().filter(|goal| goal.precedes_all()));
        }
        let sources: IndexSet<_> = goals.iter().filter_map(|goal| goal.source()).collect();
        goals.sort_by_key(|goal| goal.source().and_then(|source| sources.get_index_of(source)));
        self.in_order(goals)
    }

    fn in_order(&self, goals: Vec<&Rc<dyn Task>>) -> Schedule<'a> {
        let mut schedule = Schedule { definitions: self.definitions, nodes: Vec::new() };
        let mut made = HashSet::new();
        for goal in goals {
            schedule.add(goal.clone(), None, &mut made);
        }
        let mut is_needed_later = HashSet::new();
        for node in schedule.nodes.iter_mut().rev() {
            node.frees.clone_from(&node.inputs);
            node.frees.retain(|input| is_needed_later.insert(input.clone()));
        }
        schedule
    }
}

impl<'a> Schedule<'a> {
    /// Adds a task, after those of its inputs that are not `made` yet.
    fn add(&mut self, task: Rc<dyn Task>, product: Option<String>, made: &mut HashSet<String>) {
        let mut inputs = Vec::new();
        for input in task.inputs(&self.definitions) {
            let identity = input.identity();
            if made.insert(identity.clone()) {
                self.add(input.into(), Some(identity.clone()), made);
            }
            inputs.push(identity);
        }
        self.nodes.push(Node { task, product, inputs, frees: Vec::new() });
    }

    /// How many goals it has.
    pub fn goals(&self) -> usize {
        self.nodes.iter().filter(|node| node.product.is_none()).count()
    }

    /// What the plan calls its nodes.
    pub fn stages(&self) -> Vec<String> {
        self.nodes.iter().filter_map(|node| node.task.stage()).collect()
    }

    /// The footprint of each node, with all products that are alive then added to its peak.
    pub fn footprints(&self, sizing: &Sizing) -> Vec<Footprint> {
        let mut products = HashMap::new();
        let mut alive = Bytes::default();
        let footprint = |node: &Node| {
            let own = node.task.footprint(&self.definitions, sizing);
            let mut peak = alive + own.peak;
            if own.works_in_place && node.frees.first() == node.inputs.first() {
                peak = peak - own.kept;
            }
            if let Some(identity) = &node.product {
                products.insert(identity.clone(), own.kept);
            }
            if node.product.is_some() || node.task.precedes_all() {
                alive = alive + own.kept;
            }
            alive = node.frees.iter().fold(alive, |alive, identity| alive - products[identity]);
            Footprint { peak, ..own }
        };
        self.nodes.iter().map(footprint).collect()
    }

    /// Runs the tasks, and returns the lines of their summary. After each goal, `keep` gets the new
    /// rows. Collective.
    pub fn run(
        &self,
        context: Context,
        keep: &mut dyn FnMut(Vec<Row>) -> Result<()>,
    ) -> Result<Vec<String>> {
        let replaced = OnceCell::new();
        let mut store = Store::new(self.definitions, context, &replaced);
        for node in &self.nodes {
            store.poll()?;
            node.run(&mut store)?;
            if node.product.is_none() {
                keep(std::mem::take(&mut store.rows))?;
            }
        }
        Ok(store.summary())
    }
}

impl Node {
    fn run(&self, store: &mut Store) -> Result<()> {
        let Context { links, name, .. } = store.context;
        let stage = self.task.stage();
        let earlier_rows = store.rows.len();
        store.last_used.clone_from(&self.frees);
        let outcome = match stage.as_ref().filter(|_| !self.task.times_itself()) {
            Some(stage) => {
                timed(links.lattice().device(), stage, || self.task.run(store)).map(drop)
            }
            None => self.task.run(store),
        };
        let outcome = outcome.and_then(|()| self.require_its_rows(&store.rows[earlier_rows..]));
        self.frees.iter().for_each(|identity| drop(store.products.remove(identity)));
        outcome.map_err(|error| match error {
            JobError::Failed(why) => {
                JobError::Failed(format!("{} on {name}: {why}", stage.unwrap_or_default()))
            }
            other => other,
        })
    }

    /// A task that recorded other rows than it names would run again in every job.
    fn require_its_rows(&self, recorded: &[Row]) -> Result<()> {
        let recorded: HashSet<_> = recorded.iter().map(|row| &row.id).collect();
        match self.task.rows().iter().find(|row| !recorded.contains(row)) {
            Some(row) => Err(JobError::Failed(format!("the task has not recorded {row:?}"))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::deck::Deck;
    use crate::testing::seeded;

    /// A deck with an entry for each source, sink and two or three quarks. Quarks, sources and
    /// sinks share their smeared links.
    fn deck(entries: &[Vec<usize>]) -> Deck {
        let mut text = "gauge.file = 'links'\n".to_owned();
        for i in 0..3 {
            let links = [
                "",
                ", links = { type = 'stout', rho = 0.1 }",
                ", links = { type = 'stout', rho = 0.2 }",
            ][i];
            let smear = format!("smear = {{ width = 1, steps = 1{links} }}");
            text += &format!("quark.q{i} = {{ kappa = 0.1{links} }}\n");
            text += &format!("source.s{i}.{smear}\nsink.k{i}.{smear}\n");
        }
        for entry in entries {
            let (source, sink) = (entry[0], ["point", "k1", "k2"][entry[1]]);
            let quarks: Vec<_> = entry[2..].iter().map(|n| format!("q{n}")).collect();
            text += if quarks.len() == 2 { "[[mesons]]\n" } else { "[[baryons]]\n" };
            text += &format!("quarks = {quarks:?}\nsource = 's{source}'\nsink = '{sink}'\n");
        }
        Deck::parse(&text, "deck", &[]).unwrap()
    }

    #[test]
    fn sources_are_taken_in_turn_and_what_is_done_needs_no_inputs() {
        let deck = deck(&[vec![0, 0, 0, 0], vec![1, 1, 0, 0], vec![0, 0, 0, 0, 0]]);
        let second_source = [
            "smearing links in 1 step(s)",
            "solving q0 from s1",
            "smearing q0 from s1 for the sink k1",
            "contracting q0-q0 from s1 to k1",
        ];
        let first_source = [
            "solving q0 from s0",
            "contracting q0-q0 from s0 to point",
            "contracting q0-q0-q0 from s0 to point",
        ];
        let operator = ["setting up the operator of q0"];
        let stages = |done: &[bool]| deck.graph().schedule(done).stages();
        assert_eq!(stages(&[]), [&operator[..], &first_source, &second_source].concat());
        assert_eq!(stages(&[true, false, true]), [&operator[..], &second_source].concat());
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn everything_is_made_once_and_is_there_when_needed(
            entries in prop::collection::vec(prop::collection::vec(0..3usize, 4..6), 1..8),
            done in prop::collection::vec(any::<bool>(), 8),
        ) {
            let deck = deck(&entries);
            let schedule = deck.graph().schedule(&done);
            let (mut alive, mut made) = <(Vec<&String>, Vec<&String>)>::default();
            for node in &schedule.nodes {
                prop_assert!(node.inputs.iter().all(|input| alive.contains(&input)));
                prop_assert!(node.product.iter().all(|product| !made.contains(&product)));
                alive.retain(|product| !node.frees.contains(product));
                alive.extend(&node.product);
                made.extend(&node.product);
            }
            prop_assert!(alive.is_empty());
            prop_assert_eq!(schedule.goals(), done[..entries.len()].iter().filter(|&&d| !d).count());
        }
    }
}
