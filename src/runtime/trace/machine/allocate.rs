//! Gives the values of a run the processor's registers.
//!
//! The code is straight, so the future is known: the value that is needed last gives way (Belady,
//! 1966). One that would itself be the next to give way is read from memory in place. A loaded
//! number stays in its field until it is needed, and never has to be spilled.

use rustc_hash::FxHashMap;

use super::{
    Base, Binary, Instruction, Memory, Node, Operation, POINTERS, Run, Source, Target, Unary,
    Update,
};

/// Where a value is in memory.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    /// This far into the interpreter's registers.
    Interpreter(usize),
    Spill(usize),
    Field {
        transfer: usize,
        component: usize,
    },
}

/// The next use of a value that has none.
const NEVER: usize = usize::MAX;

#[derive(Default)]
struct Value {
    /// The nodes that have yet to read it, the next one last.
    uses: Vec<usize>,
    register: Option<usize>,
    home: Option<Home>,
}

struct Allocator<'a> {
    target: Target,
    run: &'a Run,
    values: FxHashMap<usize, Value>,
    /// The value in each register.
    registers: Vec<Option<usize>>,
    /// The registers that the present node is using.
    pinned: Vec<usize>,
    /// Each pointer's number and its transfer, the one that was used longest ago first.
    pointers: Vec<(usize, Option<usize>)>,
    slots: usize,
    free_slots: Vec<usize>,
    code: Vec<Instruction>,
}

/// The run's code, and the number of slots that it spills to.
pub fn instructions(
    target: Target,
    run: &Run,
    in_interpreter: &dyn Fn(usize) -> Option<usize>,
) -> (Vec<Instruction>, usize) {
    let mut values = FxHashMap::<usize, Value>::default();
    for (position, node) in run.nodes.iter().enumerate().rev() {
        for &input in &node.inputs {
            let value = values.entry(input).or_default();
            value.uses.push(position);
            value.home = in_interpreter(input).map(Home::Interpreter);
        }
        if let Some(output) = node.output {
            values.entry(output).or_default().home = None;
        }
    }
    let mut allocator = Allocator {
        target,
        run,
        values,
        registers: vec![None; target.registers],
        pinned: Vec::new(),
        pointers: (0..POINTERS).map(|pointer| (pointer, None)).collect(),
        slots: 0,
        free_slots: Vec::new(),
        code: Vec::new(),
    };
    for node in &run.nodes {
        node.inputs.iter().for_each(|input| _ = allocator.value(*input).uses.pop());
        allocator.emit(node);
        if let Some(output) = node.output
            && let Some(offset) = in_interpreter(output)
        {
            allocator.save(output, Home::Interpreter(offset));
        }
        allocator.pinned.clear();
        node.inputs.iter().chain(&node.output).for_each(|&value| allocator.free_if_dead(value));
    }
    (allocator.code, allocator.slots)
}

impl Allocator<'_> {
    fn emit(&mut self, node: &Node) {
        let mut x = node.inputs.clone();
        if !matches!(node.operation, Operation::Store { .. }) {
            let held = x.iter().filter_map(|input| self.values[input].register);
            self.pinned = held.collect();
        }
        let commutes = matches!(
            node.operation,
            Operation::Binary(Binary::Add | Binary::Mul) | Operation::Update(Update::MulAdd { .. })
        );
        // Only the second input can stay in memory.
        if commutes && self.urgency(x[0]) > self.urgency(x[1]) {
            x.swap(0, 1);
        }
        match node.operation {
            Operation::Unary(unary) => {
                let a = self.source(x[0]);
                let result = self.result(node, &x);
                self.code.push(Instruction::Unary(unary, result, a));
            }
            Operation::Binary(binary) => {
                let a = self.in_register(x[0]);
                let b = self.source(x[1]);
                let result = self.result(node, &x);
                self.code.push(Instruction::Binary(binary, result, a, b));
            }
            Operation::Update(update) => {
                let a = self.in_register(x[0]);
                let b = self.source(x[1]);
                let addend = self.source(x[2]);
                let is_a_factor = x[..2].contains(&x[2]);
                let result = self.result(node, if is_a_factor { &[] } else { &x[2..] });
                if addend != Source::Register(result) {
                    self.code.push(Instruction::Unary(Unary::Copy, result, addend));
                }
                self.code.push(Instruction::Update(update, result, a, b));
            }
            Operation::Load { transfer, component } => {
                let output = node.output.expect("a load has an output");
                self.value(output).home = Some(Home::Field { transfer, component });
            }
            Operation::Store { transfer, component } => self.store(x[0], transfer, component),
            Operation::Assign => {
                let register = self.in_register(x[1]);
                let home = self.value(x[0]).home.expect("a variable is in the interpreter");
                let memory = self.memory(home);
                self.code.push(Instruction::Store(memory, register));
                self.leave_register(x[0]);
            }
        }
    }

    fn store(&mut self, value: usize, transfer: usize, component: usize) {
        // What was loaded from there, and is still needed, must move out.
        let transfers = &self.run.transfers;
        let is_overwritten = |value: &Value| {
            matches!(value.home, Some(Home::Field { transfer: from, component: same })
                if same == component && transfers[from].operand == transfers[transfer].operand)
        };
        let homeless = self.values.iter().filter(|(_, value)| is_overwritten(value));
        let homeless: Vec<usize> = homeless.map(|(&value, _)| value).collect();
        for value in homeless {
            self.in_register(value);
            self.value(value).home = None;
            self.pinned.clear();
        }
        let register = self.in_register(value);
        let memory = self.memory(Home::Field { transfer, component });
        self.code.push(if self.run.transfers[transfer].is_single {
            Instruction::StoreLowerHalf(memory, register)
        } else {
            Instruction::Store(memory, register)
        });
    }

    fn value(&mut self, value: usize) -> &mut Value {
        self.values.get_mut(&value).expect("a value is known until it is dead")
    }

    fn next_use(&self, value: usize) -> usize {
        self.values[&value].uses.last().copied().unwrap_or(NEVER)
    }

    /// The smaller, the more reason there is to have the value in a register.
    fn urgency(&self, value: usize) -> usize {
        if self.values[&value].register.is_some() { 0 } else { self.next_use(value) }
    }

    /// A register that is free, or else that of the value that is needed last, with that moment.
    fn cheapest_register(&self) -> (usize, usize) {
        let available =
            (0..self.target.registers).filter(|register| !self.pinned.contains(register));
        let needed_at =
            |register: usize| self.registers[register].map_or(NEVER, |v| self.next_use(v));
        let register =
            available.max_by_key(|&register| needed_at(register)).expect("few are pinned");
        (register, needed_at(register))
    }

    fn source(&mut self, value: usize) -> Source {
        let Value { register, home, .. } = self.values[&value];
        match home {
            Some(home)
                if register.is_none()
                    && !self.is_single(home)
                    && self.next_use(value) >= self.cheapest_register().1 =>
            {
                Source::Memory(self.memory(home))
            }
            _ => Source::Register(self.in_register(value)),
        }
    }

    fn in_register(&mut self, value: usize) -> usize {
        if let Some(register) = self.values[&value].register {
            self.pinned.push(register);
            return register;
        }
        let register = self.vacate();
        let home = self.values[&value].home.expect("a value is in a register or in memory");
        let memory = self.memory(home);
        self.code.push(if self.is_single(home) {
            Instruction::Widen(register, memory)
        } else {
            Instruction::Unary(Unary::Copy, register, Source::Memory(memory))
        });
        self.occupy(register, value)
    }

    /// The register for the node's output: that of a dead one of these inputs, if there is any.
    fn result(&mut self, node: &Node, inputs: &[usize]) -> usize {
        let dead = inputs.iter().filter(|&&input| self.next_use(input) == NEVER);
        let taken = dead.filter_map(|&input| Some((input, self.values[&input].register?))).next();
        let register = match taken {
            Some((input, register)) => {
                self.leave_register(input);
                register
            }
            None => self.vacate(),
        };
        self.occupy(register, node.output.expect("arithmetic has an output"))
    }

    fn vacate(&mut self) -> usize {
        let (register, _) = self.cheapest_register();
        if let Some(value) = self.registers[register] {
            if self.values[&value].home.is_none() {
                let slot = self.free_slots.pop().unwrap_or(self.slots);
                self.slots = self.slots.max(slot + 1);
                let memory = self.memory(Home::Spill(slot));
                self.code.push(Instruction::Store(memory, register));
                self.value(value).home = Some(Home::Spill(slot));
            }
            self.leave_register(value);
        }
        register
    }

    fn occupy(&mut self, register: usize, value: usize) -> usize {
        self.registers[register] = Some(value);
        self.value(value).register = Some(register);
        self.pinned.push(register);
        register
    }

    fn leave_register(&mut self, value: usize) {
        if let Some(register) = self.value(value).register.take() {
            self.registers[register] = None;
        }
    }

    fn save(&mut self, value: usize, home: Home) {
        let register = self.in_register(value);
        let memory = self.memory(home);
        self.code.push(Instruction::Store(memory, register));
        self.value(value).home = Some(home);
    }

    fn free_if_dead(&mut self, value: usize) {
        if self.values.contains_key(&value) && self.next_use(value) == NEVER {
            self.leave_register(value);
            if let Some(Value { home: Some(Home::Spill(slot)), .. }) = self.values.remove(&value) {
                self.free_slots.push(slot);
            }
        }
    }

    fn is_single(&self, home: Home) -> bool {
        matches!(home, Home::Field { transfer, .. } if self.run.transfers[transfer].is_single)
    }

    /// It stays right for the rest of the node, which has fewer inputs than there are pointers.
    fn memory(&mut self, home: Home) -> Memory {
        let bytes = self.target.bytes;
        match home {
            Home::Interpreter(offset) => Memory { base: Base::Registers, offset },
            Home::Spill(slot) => Memory { base: Base::Spills, offset: slot * bytes },
            Home::Field { transfer, component } => {
                let held = self.pointers.iter().position(|&(_, held)| held == Some(transfer));
                let (pointer, _) = self.pointers.remove(held.unwrap_or(0));
                self.pointers.push((pointer, Some(transfer)));
                if held.is_none() {
                    self.code.push(Instruction::Point { pointer, transfer });
                }
                let offset = (component - self.run.transfers[transfer].components.start) * bytes;
                Memory { base: Base::Pointer(pointer), offset }
            }
        }
    }
}
