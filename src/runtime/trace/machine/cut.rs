//! Parts a program into runs of real arithmetic, and the statements that the interpreter keeps.
//!
//! Runs should be long, since values pass between them through memory. So a statement that needs
//! nothing of the run in the making goes before it, and one that only has an effect goes after it.
//! On the way, what is computed twice is computed once.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::program::{Code, Id, Kind, Op, Program, Statement};
use super::{Binary, Node, Operation, Run, Target, Transfer, Unary, Update};
use crate::runtime::Storage;

/// A run is executed for several registers of threads in a row. Up to about this many operations
/// stay in the processor's cache of decoded instructions meanwhile.
const LONGEST_RUN: usize = 1500;

/// A program with runs. Each is one statement, whose inputs and outputs are the values that enter
/// and leave it.
pub struct Cut {
    pub statements: Vec<Statement>,
    /// Those of the program's values, and of the ones that were added.
    pub kinds: Vec<Kind>,
    pub runs: Vec<Run>,
}

pub fn cut(program: &Program, target: Target) -> Cut {
    let (ops, used) = program.live();
    let mut read_as_integer = vec![false; program.kinds.len()];
    for op in &ops {
        let skipped = usize::from(op.code == Code::Select(Kind::Real));
        program.inputs(op)[skipped..].iter().for_each(|id| read_as_integer[id.index()] = true);
    }
    let mut cutter = Cutter {
        program,
        target,
        used,
        read_as_integer,
        cut: Cut { statements: Vec::new(), kinds: program.kinds.clone(), runs: Vec::new() },
        names: (0..program.kinds.len()).map(Id::new).collect(),
        masks: FxHashMap::default(),
        run: Run::default(),
        set_in_run: FxHashSet::default(),
        after_run: Vec::new(),
        known_nodes: FxHashMap::default(),
        known_statements: FxHashMap::default(),
    };
    ops.into_iter().for_each(|op| cutter.take(op));
    cutter.end_run();
    cutter.cut.drop_dead_values();
    cutter.cut
}

struct Cutter<'a> {
    program: &'a Program,
    target: Target,
    used: Vec<bool>,
    /// Whether a value does anything but choose between reals.
    read_as_integer: Vec<bool>,
    cut: Cut,
    /// What stands for each value of the program.
    names: Vec<Id>,
    /// The mask of each flag that compares reals.
    masks: FxHashMap<usize, usize>,
    run: Run,
    /// The values that the run defines or assigns.
    set_in_run: FxHashSet<usize>,
    after_run: Vec<Statement>,
    /// The outputs of what has been computed since a variable last changed.
    known_nodes: FxHashMap<(Operation, Vec<usize>), usize>,
    known_statements: FxHashMap<(Code, Vec<Id>), Vec<usize>>,
}

impl Cutter<'_> {
    fn take(&mut self, op: &Op) {
        if self.run.nodes.len() >= LONGEST_RUN {
            self.end_run();
        }
        let name = |id: &Id| self.names[id.index()].negated_if(id.is_negated());
        let x: Vec<Id> = self.program.inputs(op).iter().map(name).collect();
        let out = op.outputs.start;
        let value = match op.code {
            Code::Add => self.add(x[0], x[1]),
            Code::Mul => self.product(Binary::Mul, x[0], x[1]),
            Code::Div => self.product(Binary::Div, x[0], x[1]),
            Code::MulAdd => self.mul_add(x[0], x[1], x[2]),
            Code::Sqrt => self.on_signed(Operation::Unary(Unary::Sqrt), &x),
            Code::Round => self.on_signed(Operation::Unary(Unary::Round), &x),
            Code::Abs => {
                let sign = self.constant(-0.0);
                self.node(Operation::Binary(Binary::AndNot), vec![sign, x[0].index()])
            }
            Code::Select(Kind::Real) => {
                let mask = self.mask(x[0]);
                self.on_signed(Operation::Update(Update::Select), &[mask, x[1], x[2]])
            }
            Code::Variable(Kind::Real) => {
                let inputs = vec![self.signed(x[0])];
                Id::new(self.fresh_node(Operation::Unary(Unary::Copy), inputs))
            }
            Code::Assign(Kind::Real) => return self.assign(x[0], x[1]),
            Code::Less => return self.compare(op, Binary::Less, x),
            Code::LessOrEqual => return self.compare(op, Binary::LessOrEqual, x),
            Code::Equal => return self.compare(op, Binary::Equal, x),
            Code::ComplexDot => return self.complex_dot(out, &x),
            Code::Load { operand, first } if self.is_in_registers(operand) => {
                return self.load(op, operand, first, [x[0], x[1]]);
            }
            Code::Store { operand, first } if self.is_in_registers(operand) => {
                return self.store(operand, first, [x[0], x[1]], &x[2..]);
            }
            _ => return self.keep(op, x),
        };
        self.names[out] = value;
    }

    fn add(&mut self, a: Id, b: Id) -> Id {
        let (a, b) = if a.is_negated() { (b, a) } else { (a, b) };
        let operation = if b.is_negated() { Binary::Sub } else { Binary::Add };
        // −(a + b) would give a zero the wrong sign.
        let a = self.signed(a);
        self.node(Operation::Binary(operation), vec![a, b.index()])
    }

    fn product(&mut self, operation: Binary, a: Id, b: Id) -> Id {
        let magnitude = self.node(Operation::Binary(operation), vec![a.index(), b.index()]);
        magnitude.negated_if(a.is_negated() != b.is_negated())
    }

    fn mul_add(&mut self, a: Id, b: Id, c: Id) -> Id {
        let negates_product = a.is_negated() != b.is_negated();
        let update = Update::MulAdd { negates_product, negates_addend: c.is_negated() };
        self.node(Operation::Update(update), vec![a.index(), b.index(), c.index()])
    }

    fn complex_dot(&mut self, out: usize, inputs: &[Id]) {
        let (start, terms) = inputs.split_at(inputs.len() % 4);
        let mut sum = start.first_chunk().copied();
        for &[ar, ai, br, bi] in terms.as_chunks().0 {
            let [re, im] = match sum {
                Some([re, im]) => [self.mul_add(ar, br, re), self.mul_add(ar, bi, im)],
                None => [br, bi].map(|b| self.product(Binary::Mul, ar, b)),
            };
            // In this order, `br` and `bi` are each needed for the shortest time.
            let im = self.mul_add(ai, br, im);
            sum = Some([self.mul_add(ai.negated(), bi, re), im]);
        }
        [self.names[out], self.names[out + 1]] = sum.expect("a dot product has a term");
    }

    fn compare(&mut self, op: &Op, comparison: Binary, inputs: Vec<Id>) {
        let mask = self.on_signed(Operation::Binary(comparison), &inputs);
        if self.read_as_integer[op.outputs.start] {
            self.keep(op, inputs);
        }
        self.masks.insert(self.names[op.outputs.start].index(), mask.index());
    }

    fn mask(&mut self, flag: Id) -> Id {
        if let Some(&mask) = self.masks.get(&flag.index()) {
            return Id::new(mask);
        }
        let fresh = vec![self.new_value()];
        let real = self.interpret(Code::ToReal, vec![flag], fresh)[0];
        let zero = self.constant(0.0);
        self.node(Operation::Binary(Binary::Less), vec![zero, real])
    }

    fn assign(&mut self, variable: Id, value: Id) {
        if !self.after_run.is_empty() {
            self.end_run();
        }
        let inputs = vec![variable.index(), self.signed(value)];
        self.run.nodes.push(Node { operation: Operation::Assign, inputs, output: None });
        self.set_in_run.insert(variable.index());
        self.forget();
    }

    /// Whether each component of a block of the operand is one register of reals, and no other
    /// operand has its buffers.
    fn is_in_registers(&self, operand: usize) -> bool {
        let operands = &self.program.operands;
        let layout = operands[operand].layout;
        matches!(layout.storage, Storage::F64 | Storage::F32)
            && (layout.chunk, layout.start) == (1, 0)
            && layout.lanes.checked_mul(layout.storage.bytes()) == Some(self.target.bytes)
            && operands
                .iter()
                .filter(|other| other.parameter == operands[operand].parameter)
                .count()
                == 1
    }

    /// Lanes that are not adjacent are gathered before a run and scattered after it, so nothing may
    /// follow a store to the same components within one.
    fn transfer(&mut self, operand: usize, place: [Id; 2], first: usize, count: usize) -> Transfer {
        let components = first..first + count;
        let overlaps = |earlier: &Transfer| {
            (earlier.stores && earlier.operand == operand)
                && earlier.components.start < components.end
                && components.start < earlier.components.end
        };
        if self.run.transfers.iter().any(overlaps) {
            self.end_run();
        }
        let is_single = self.program.operands[operand].layout.storage == Storage::F32;
        Transfer { operand, place, components, stores: false, is_single }
    }

    fn load(&mut self, op: &Op, operand: usize, first: usize, place: [Id; 2]) {
        let new = self.transfer(operand, place, first, op.outputs.len());
        let transfers = &mut self.run.transfers;
        let is_same = |old: &Transfer| !old.stores && (old.operand, old.place) == (operand, place);
        let transfer = transfers.iter().position(is_same).unwrap_or(transfers.len());
        match transfers.get_mut(transfer) {
            Some(Transfer { components: old, .. }) => {
                *old = old.start.min(first)..old.end.max(new.components.end);
            }
            None => transfers.push(new),
        }
        for (value, component) in op.outputs.clone().zip(first..) {
            if self.used[value] {
                self.names[value] = self.node(Operation::Load { transfer, component }, Vec::new());
            }
        }
    }

    fn store(&mut self, operand: usize, first: usize, place: [Id; 2], values: &[Id]) {
        let new = Transfer { stores: true, ..self.transfer(operand, place, first, values.len()) };
        let transfer = self.run.transfers.len();
        let is_single = new.is_single;
        self.run.transfers.push(new);
        for (&value, component) in values.iter().zip(first..) {
            let mut inputs = vec![self.signed(value)];
            if is_single {
                inputs = vec![self.fresh_node(Operation::Unary(Unary::Narrow), inputs)];
            }
            let operation = Operation::Store { transfer, component };
            self.run.nodes.push(Node { operation, inputs, output: None });
        }
    }

    /// Leaves an operation to the interpreter.
    fn keep(&mut self, op: &Op, inputs: Vec<Id>) {
        let outputs = self.interpret(op.code, inputs, op.outputs.clone().collect());
        op.outputs.clone().zip(outputs).for_each(|(old, new)| self.names[old] = Id::new(new));
    }

    /// Places a statement, and returns its outputs, or those of an earlier one that is the same.
    fn interpret(&mut self, code: Code, inputs: Vec<Id>, outputs: Vec<usize>) -> Vec<usize> {
        let statement = Statement { code, inputs: inputs.clone(), outputs: outputs.clone() };
        let loads_reals =
            matches!(code, Code::Load { .. }) && self.cut.kinds[outputs[0]] == Kind::Real;
        match code {
            Code::Store { .. } | Code::Sum | Code::Maximum => {
                self.after_run.push(statement);
                return outputs;
            }
            Code::Loop(_) | Code::End | Code::ExitIf | Code::Assign(_) => {
                self.end_run();
                self.forget();
            }
            // An integer and a real constant may have the same bits.
            Code::Variable(_) | Code::Constant(_) => {}
            _ if loads_reals => {}
            _ => {
                let known = self.known_statements.entry((code, inputs.clone()));
                let known = known.or_insert_with(|| outputs.clone());
                if *known != outputs {
                    return known.clone();
                }
            }
        }
        let is_store = |later: &Statement| matches!(later.code, Code::Store { .. });
        if inputs.iter().any(|id| self.set_in_run.contains(&id.index()))
            || loads_reals && self.after_run.iter().any(is_store)
        {
            self.end_run();
        }
        self.cut.statements.push(statement);
        outputs
    }

    fn constant(&mut self, x: f64) -> usize {
        let key = (Code::Constant(x.to_bits()), Vec::new());
        if let Some(known) = self.known_statements.get(&key) {
            return known[0];
        }
        let fresh = vec![self.new_value()];
        let outputs = self.interpret(key.0, Vec::new(), fresh);
        self.known_statements.entry(key).or_insert(outputs)[0]
    }

    /// A value that has the sign of this name.
    fn signed(&mut self, id: Id) -> usize {
        if !id.is_negated() {
            return id.index();
        }
        let sign = self.constant(-0.0);
        self.node(Operation::Binary(Binary::Xor), vec![id.index(), sign]).index()
    }

    fn on_signed(&mut self, operation: Operation, inputs: &[Id]) -> Id {
        let inputs = inputs.iter().map(|&id| self.signed(id)).collect();
        self.node(operation, inputs)
    }

    fn node(&mut self, operation: Operation, inputs: Vec<usize>) -> Id {
        let key = (operation, inputs);
        if let Some(&known) = self.known_nodes.get(&key) {
            return Id::new(known);
        }
        let output = self.fresh_node(operation, key.1.clone());
        self.known_nodes.insert(key, output);
        Id::new(output)
    }

    fn fresh_node(&mut self, operation: Operation, inputs: Vec<usize>) -> usize {
        let output = self.new_value();
        self.run.nodes.push(Node { operation, inputs, output: Some(output) });
        self.set_in_run.insert(output);
        output
    }

    fn new_value(&mut self) -> usize {
        self.cut.kinds.push(Kind::Real);
        self.cut.kinds.len() - 1
    }

    fn forget(&mut self) {
        self.known_nodes.clear();
        self.known_statements.clear();
    }

    fn end_run(&mut self) {
        let run = std::mem::take(&mut self.run);
        if !run.nodes.is_empty() {
            let code = Code::Run(self.cut.runs.len());
            self.cut.statements.push(Statement { code, inputs: Vec::new(), outputs: Vec::new() });
            self.cut.runs.push(run);
        }
        self.cut.statements.append(&mut self.after_run);
        self.set_in_run.clear();
        self.known_nodes.retain(|(operation, _), _| !matches!(operation, Operation::Load { .. }));
    }
}

impl Cut {
    /// Also finds what enters and leaves each run.
    fn drop_dead_values(&mut self) {
        let mut is_read = vec![false; self.kinds.len()];
        let mut live = Vec::new();
        for mut statement in std::mem::take(&mut self.statements).into_iter().rev() {
            if let Code::Run(run) = statement.code {
                (statement.inputs, statement.outputs) = self.runs[run].drop_dead_nodes(&is_read);
            } else if !statement.code.has_effect() && !statement.outputs.iter().any(|&v| is_read[v])
            {
                continue;
            }
            statement.inputs.iter().for_each(|id| is_read[id.index()] = true);
            live.push(statement);
        }
        live.reverse();
        self.statements = live;
    }
}

impl Run {
    /// Given the values that are read after it, returns those that enter and leave it.
    fn drop_dead_nodes(&mut self, is_read: &[bool]) -> (Vec<Id>, Vec<usize>) {
        let mut needed = FxHashSet::default();
        let mut outputs = Vec::new();
        self.nodes.reverse();
        self.nodes.retain(|node| {
            let leaves = node.output.filter(|&value| is_read[value]);
            let is_live = node.output.is_none_or(|value| needed.remove(&value)) || leaves.is_some();
            outputs.extend(leaves);
            needed.extend(node.inputs.iter().copied().filter(|_| is_live));
            is_live
        });
        self.nodes.reverse();
        let places = self.transfers.iter().flat_map(|transfer| transfer.place);
        (needed.into_iter().map(Id::new).chain(places).collect(), outputs)
    }
}
