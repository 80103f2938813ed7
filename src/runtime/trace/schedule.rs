//! Prepares a program for the CPU: drops dead operations, compiles its arithmetic, and packs the
//! other values into few registers, so that a batch of threads stays in the first-level cache.

use rustc_hash::FxHashMap;

use super::lanes::REGISTER_BYTES;
use super::machine::{Cut, MachineCode, Target, Transfer, cut};
use super::program::{Code, Id, Kind, Operand, Program, Statement};
use crate::runtime::{Layout, Storage};

/// The register of an output that nothing reads.
const DISCARD: usize = 0;

/// A program that names fewer values than this, as one on a vector does, gains nothing by compiling.
const WORTH_COMPILING: usize = 64;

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
    /// The code of the steps that are runs.
    pub machine_code: Option<MachineCode>,
    /// The transfers of each run, with their places in registers.
    pub transfers: Vec<Vec<Transfer>>,
}

impl Schedule {
    /// Without a target, every operation is interpreted.
    pub fn new(program: &Program, target: Option<Target>) -> Self {
        let target = target.filter(|_| program.inputs.len() >= WORTH_COMPILING);
        target.and_then(|target| Self::compiled(program, target)).unwrap_or_else(|| {
            let statements = program.live().0.into_iter().map(|op| program.statement(op));
            Self::of(program, &statements.collect::<Vec<_>>(), &program.kinds).0
        })
    }

    fn compiled(program: &Program, target: Target) -> Option<Self> {
        let Cut { statements, kinds, runs } = cut(program, target);
        let (mut schedule, register_of) = Self::of(program, &statements, &kinds);
        let home = |value: usize| {
            (register_of[value] != DISCARD).then(|| REGISTER_BYTES * register_of[value])
        };
        schedule.machine_code = Some(MachineCode::new(target, &runs, &home)?);
        for mut run in runs {
            for transfer in &mut run.transfers {
                transfer.place = transfer.place.map(|id| Id::new(register_of[id.index()]));
            }
            schedule.transfers.push(run.transfers);
        }
        Some(schedule)
    }

    /// Also returns the register of each value.
    fn of(program: &Program, statements: &[Statement], kinds: &[Kind]) -> (Self, Vec<usize>) {
        let (invariants, statements): (Vec<&Statement>, Vec<&Statement>) =
            statements.iter().partition(|statement| statement.code.is_invariant());
        let mut file = RegisterFile::new(kinds.len());
        let fill_once = |statement: &Statement| {
            let value = statement.outputs[0];
            (file.assign(value), kinds[value], statement.code)
        };
        let invariants = invariants.into_iter().map(fill_once).collect();

        let links = loop_links(&statements);
        let constants = program.constants();
        let last_uses = last_uses(kinds.len(), &statements, &links);
        let mut expiring = vec![Vec::new(); statements.len()];
        for (value, position) in last_uses.iter().enumerate() {
            position.iter().for_each(|&position| expiring[position].push(value));
        }
        let mut steps = Vec::new();
        let mut registers = Vec::new();
        let mut binned = Vec::new();
        let thread = statements.iter().find(|s| s.code == Code::Thread).map(|s| s.outputs[0]);
        for (position, &Statement { code, inputs, outputs }) in statements.iter().enumerate() {
            let start = registers.len();
            let in_register = |id: &Id| Id::new(file.of[id.index()]).negated_if(id.is_negated());
            registers.extend(inputs.iter().map(in_register));
            for &value in outputs {
                let register =
                    if last_uses[value].is_some() { file.assign(value) } else { file.of[value] };
                registers.push(Id::new(register));
            }
            expiring[position].iter().for_each(|&value| file.release(value));
            let mut link = links[position];
            if *code == Code::Sum
                && let Some(&slot) = constants.get(&inputs[0].index())
            {
                link = Some(binned.len());
                binned.push(slot as usize);
            }
            let link =
                link.or_else(|| own_array(program, statements[position], &constants, thread));
            let bounds = [start, start + inputs.len(), registers.len()].map(|bound| bound as u32);
            steps.push(Step {
                code: *code,
                bounds,
                link: link.map_or(u32::MAX, |link| link as u32),
            });
        }
        let schedule = Self {
            takes_maxima: statements.iter().any(|statement| statement.code == Code::Maximum),
            cost: program.inputs.len() + program.kinds.len(),
            operands: program.operands.clone(),
            steps,
            registers,
            register_count: file.count,
            invariants,
            binned,
            machine_code: None,
            transfers: Vec::new(),
        };
        (schedule, file.of)
    }
}

/// Deals out the interpreter's registers.
struct RegisterFile {
    /// The register of each value.
    of: Vec<usize>,
    count: usize,
    free: Vec<usize>,
}

impl RegisterFile {
    fn new(values: usize) -> Self {
        Self { of: vec![DISCARD; values], count: DISCARD + 1, free: Vec::new() }
    }

    /// Gives a value the register that was released last, or else a new one.
    fn assign(&mut self, value: usize) -> usize {
        let register = self.free.pop().unwrap_or(self.count);
        self.count = self.count.max(register + 1);
        self.of[value] = register;
        register
    }

    fn release(&mut self, value: usize) {
        self.free.push(self.of[value]);
    }
}

/// The parameter with the array's address, if this moves the thread's own item of plain doubles.
fn own_array(
    program: &Program,
    Statement { code, inputs, .. }: &Statement,
    constants: &FxHashMap<usize, u64>,
    thread: Option<usize>,
) -> Option<usize> {
    let (Code::Load { operand, .. } | Code::Store { operand, .. }) = *code else { return None };
    let Operand { layout, members, parameter } = program.operands[operand];
    let is_own = members == 1
        && layout == Layout::flat(Storage::F64, 1)
        && constants.get(&inputs[0].index()) == Some(&0)
        && Some(inputs[1].index()) == thread;
    is_own.then_some(parameter + 1)
}

/// For each loop and exit the position of its end, and for each end that of its loop.
fn loop_links(statements: &[&Statement]) -> Vec<Option<usize>> {
    let mut links = vec![None; statements.len()];
    let mut ends = Vec::new();
    for (position, statement) in statements.iter().enumerate().rev() {
        match statement.code {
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

/// For each value of a statement, the position after which it is not needed, if it ever is.
fn last_uses(
    values: usize,
    statements: &[&Statement],
    links: &[Option<usize>],
) -> Vec<Option<usize>> {
    let mut defined = vec![None; values];
    let mut last_use = vec![None; values];
    let mut open_loops = Vec::new();
    for (position, statement) in statements.iter().enumerate() {
        for value in statement.inputs.iter().map(|id| id.index()) {
            let Some(definition) = defined[value] else { continue };
            // A value from outside a loop is needed again in the next round.
            let entered = open_loops.iter().find(|&&start| start >= definition);
            let until = entered.and_then(|&start: &usize| links[start]).unwrap_or(position);
            last_use[value] = last_use[value].max(Some(until));
        }
        statement.outputs.iter().for_each(|&value| defined[value] = Some(position));
        match statement.code {
            Code::Loop(_) => open_loops.push(position),
            Code::End => drop(open_loops.pop()),
            _ => {}
        }
    }
    last_use
}
