//! Finding what a deck's tasks use.

use std::any::Any;
use std::collections::{HashMap, HashSet};

use super::definitions::{Definitions, Usage};
use super::propagators::Load;
use super::solve::Solve;
use super::task::{Task, Tasks};
use crate::measure::COLUMNS;
use crate::params::{Checked, table_name};
use crate::quarks::shares_a_solve;

/// The usage of these tasks and their inputs. It refuses a name that is not defined.
pub fn usage_of(tasks: Tasks, definitions: &Definitions) -> Checked<Usage> {
    let mut usage = Usage::default();
    for load in tasks.iter().filter_map(|task| downcast::<Load>(&**task)) {
        let Solve { quark, source, .. } = &load.solve;
        usage.loads.insert((quark.clone(), source.name.clone()), load.from.clone());
    }
    let (mut solved, mut followed) = (HashSet::new(), HashSet::new());
    let mut pending: Tasks = tasks.into_iter().rev().collect();
    while let Some(task) = pending.pop() {
        if let Some(solve) = downcast::<Solve>(&*task) {
            let is_new =
                solved.insert((solve.quark.clone(), solve.source.clone(), solve.is_reversed));
            usage.add_solve(solve, is_new, definitions)?;
            continue;
        }
        usage.add_operators(&*task, definitions)?;
        let mut inputs = task.inputs(definitions);
        inputs.retain(|input| {
            downcast::<Solve>(&**input).is_some() || followed.insert(input.identity())
        });
        pending.extend(inputs.into_iter().rev());
    }
    usage.lightest = lightest_of(&usage, definitions);
    let plain =
        solved.into_iter().filter(|(_, source, is_reversed)| source.index == 0 && !is_reversed);
    usage.masses = shared_solves(plain.map(|(quark, source, _)| (quark, source.name)), definitions);
    Ok(usage)
}

fn downcast<T: Task>(task: &dyn Task) -> Option<&T> {
    (task as &dyn Any).downcast_ref()
}

impl Usage {
    /// Notes the quarks whose operators a task uses itself.
    fn add_operators(&mut self, task: &dyn Task, definitions: &Definitions) -> Checked<()> {
        for (quark, columns) in task.quarks(definitions) {
            let quark = table_name(&quark).to_owned();
            definitions.require_operator(&quark)?;
            if columns > 0 {
                *self.propagators.entry(quark.clone()).or_default() += columns.div_ceil(COLUMNS);
            }
            self.quarks.insert(quark);
        }
        Ok(())
    }

    /// Notes the names of a solve. It `is_new` unless one to any sink has been noted.
    fn add_solve(&mut self, solve: &Solve, is_new: bool, definitions: &Definitions) -> Checked<()> {
        let source = &solve.source.name;
        definitions.require_quark(&solve.quark)?;
        definitions.require_source(source)?;
        if self.sinks.insert(solve.sink.clone()) {
            definitions.require_sink(&solve.sink)?;
        }
        let quark = table_name(&solve.quark).to_owned();
        self.quarks.insert(quark.clone());
        self.sources.insert(source.clone());
        self.sources.insert(definitions.placer(source).0.into());
        let is_loaded = self.loads.contains_key(&(solve.quark.clone(), source.clone()));
        if is_new && (solve.is_reversed || !is_loaded) {
            *self.propagators.entry(quark).or_default() += 1;
        }
        Ok(())
    }
}

/// [`Usage::masses`], given the quark and the source of each solve.
fn shared_solves(
    solves: impl Iterator<Item = (String, String)>,
    definitions: &Definitions,
) -> HashMap<(String, String), Vec<String>> {
    let (quarks, mut families) = (definitions.quarks, HashMap::<_, Vec<String>>::new());
    for (name, source) in solves.filter(|(name, _)| quarks[name].action().shares_links()) {
        let family = format!("{} {:?}", quarks[&name].family(), quarks[&name].solver);
        families.entry((family, source)).or_default().push(name);
    }
    let mut shared = HashMap::new();
    for ((_, source), mut names) in families {
        names.sort_by(|a, b| quarks[a].m0().total_cmp(&quarks[b].m0()).then(a.cmp(b)));
        let masses = Vec::from_iter(names.iter().map(|name| quarks[name].m0()));
        if shares_a_solve(&quarks[&names[0]], &masses) {
            shared.extend(names.iter().map(|name| ((name.clone(), source.clone()), names.clone())));
        }
    }
    shared
}

/// For each quark, the lightest of those that differ from it only in their masses, and have the same method
/// and multigrid.
fn lightest_of(usage: &Usage, definitions: &Definitions) -> HashMap<String, String> {
    let quark = |name: &str| &definitions.quarks[name];
    let family = |name: &str| {
        let quark = quark(name);
        format!("{} {:?} {:?}", quark.family(), quark.solver.method, quark.solver.multigrid)
    };
    let mut names = Vec::from_iter(usage.propagators.keys());
    names.sort_by(|a, b| quark(a).heaviness().total_cmp(&quark(b).heaviness()).then(a.cmp(b)));
    let mut lightest = HashMap::new();
    let pair = |name: &'_ String| {
        (name.clone(), lightest.entry(family(name)).or_insert_with(|| name.clone()).clone())
    };
    names.into_iter().map(pair).collect()
}
