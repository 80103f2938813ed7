//! Prepares a program for the CPU: drops dead operations, and packs values into few registers so
//! that a batch of threads stays in the first-level cache.

use super::program::{Code, Id, Kind, Op, Operand, Program};
use crate::runtime::{Layout, Storage};

/// The register of an output that nothing reads.
const DISCARD: usize = 0;

pub struct Step {
    pub code: Code,
    /// Where the inputs, then the outputs, start in [`Schedule::registers`], and where they end.
    pub bounds: [u32; 3],
    /// For a loop and its exit, the step of its end; for the end, that of the loop. For a sum into
    /// a constant slot, its place in [`Schedule::binned`]. For a load or store of the thread's own
    /// item of a plain array of doubles, the parameter that holds the array's address. Otherwise
    /// `u32::MAX`.
    pub link: u32,
}

pub struct Schedule {
    pub steps: Vec<Step>,
    /// The registers of each step. No output shares one with an input of its step.
    pub registers: Vec<Id>,
    pub register_count: usize,
    /// The registers that are filled once, and what with.
    pub invariants: Vec<(usize, Kind, Code)>,
    pub operands: Vec<Operand>,
    /// The slots whose sums go through floating-point bins.
    pub binned: Vec<usize>,
    pub takes_maxima: bool,
    /// Roughly the operations that one thread does.
    pub cost: usize,
}

impl Schedule {
    pub fn new(program: &Program) -> Self {
        let (live, used) = program.live();
        let (invariants, ops): (Vec<&Op>, Vec<&Op>) =
            live.iter().partition(|op| op.code.is_invariant());
        let mut register_of = vec![DISCARD; program.kinds.len()];
        let mut register_count = DISCARD + 1;
        let mut fill_once = |op: &&Op| {
            register_of[op.outputs.start] = register_count;
            register_count += 1;
            (register_count - 1, program.kinds[op.outputs.start], op.code)
        };
        let invariants = invariants.iter().map(&mut fill_once).collect();

        let (links, constants) = (loop_links(&ops), program.constants());
        let expiring = expiring_values(program, &ops, &links);
        let (mut steps, mut registers, mut free) = (Vec::new(), Vec::new(), Vec::new());
        let mut binned = Vec::new();
        let thread = ops.iter().find(|op| op.code == Code::Thread).map(|op| op.outputs.start);
        for (position, op) in ops.iter().enumerate() {
            let (start, inputs) = (registers.len(), program.inputs(op));
            registers
                .extend(inputs.iter().map(|id| Id(Id::new(register_of[id.index()]).0 | id.0 & 1)));
            for value in op.outputs.clone() {
                if used[value] {
                    register_of[value] = free.pop().unwrap_or_else(|| {
                        register_count += 1;
                        register_count - 1
                    });
                }
                registers.push(Id::new(register_of[value]));
            }
            free.extend(expiring[position].iter().map(|&value| register_of[value]));
            let mut link = links[position];
            if op.code == Code::Sum
                && let Some(&slot) = constants.get(&inputs[0].index())
            {
                link = Some(binned.len());
                binned.push(slot as usize);
            }
            if let Code::Load { operand, .. } | Code::Store { operand, .. } = op.code
                && let Operand { layout, members: 1, parameter } = program.operands[operand]
                && layout == Layout::flat(Storage::F64, 1)
                && constants.get(&inputs[0].index()) == Some(&0)
                && Some(inputs[1].index()) == thread
            {
                link = Some(parameter + 1);
            }
            let bounds = [start, start + inputs.len(), registers.len()].map(|bound| bound as u32);
            steps.push(Step {
                code: op.code,
                bounds,
                link: link.map_or(u32::MAX, |link| link as u32),
            });
        }
        Self {
            takes_maxima: ops.iter().any(|op| op.code == Code::Maximum),
            cost: registers.len(),
            operands: program.operands.clone(),
            steps,
            registers,
            register_count,
            invariants,
            binned,
        }
    }
}

/// For each loop and exit the position of its end, and for each end that of its loop.
fn loop_links(ops: &[&Op]) -> Vec<Option<usize>> {
    let mut links = vec![None; ops.len()];
    let mut ends = Vec::new();
    for (position, op) in ops.iter().enumerate().rev() {
        match op.code {
            Code::End => ends.push(position),
            Code::ExitIf => links[position] = ends.last().copied(),
            Code::Loop(_) => {
                let end = ends.pop().expect("every loop ends");
                (links[position], links[end]) = (Some(end), Some(position));
            }
            _ => {}
        }
    }
    links
}

/// For each position, the values that are not needed after it.
fn expiring_values(program: &Program, ops: &[&Op], links: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut defined = vec![None; program.kinds.len()];
    let mut last_use = vec![None; program.kinds.len()];
    let mut open_loops = Vec::new();
    for (position, op) in ops.iter().enumerate() {
        for value in program.inputs(op).iter().map(|id| id.index()) {
            let Some(definition) = defined[value] else { continue };
            // A value from outside a loop is needed again in the next round.
            let entered = open_loops.iter().find(|&&start| start >= definition);
            let until = entered.and_then(|&start: &usize| links[start]).unwrap_or(position);
            last_use[value] = last_use[value].max(Some(until));
        }
        op.outputs.clone().for_each(|value| defined[value] = Some(position));
        match op.code {
            Code::Loop(_) => open_loops.push(position),
            Code::End => drop(open_loops.pop()),
            _ => {}
        }
    }
    let mut expiring = vec![Vec::new(); ops.len()];
    for (value, position) in last_use.into_iter().enumerate() {
        position.into_iter().for_each(|position| expiring[position].push(value));
    }
    expiring
}
