//! Prints a program as CUDA.

use std::collections::BTreeSet;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::program::{Code, Id, IntOp, Kind, Op, Operand, Program};
use crate::runtime::cuda::EXACT;
use crate::runtime::{Layout, Storage};

/// The part of a launch's shape that enters the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    pub block: usize,
    pub resident: Option<usize>,
    /// Whether a thread takes many items, and keeps the reductions whose slot is a constant in
    /// registers.
    pub striding: bool,
}

/// The source of the kernel `name`.
pub fn cuda(name: &str, program: &Program, Form { block, resident, striding }: Form) -> String {
    let mut printer = Printer::new(program, striding);
    let (mut before, body) = printer.invariants_and_body();
    let mut after = String::new();
    for slot in &printer.sums {
        let _ = writeln!(before, "Bins bins{slot};");
        let _ = writeln!(after, "bins{slot}.drain(a.totals, {slot});");
    }
    for slot in &printer.maxima {
        let _ = writeln!(before, "u64 maximum{slot} = 0;");
        let _ = writeln!(after, "raise_maximum(a.totals, {slot}, maximum{slot});");
    }
    let over_items = if striding {
        "_Pragma(\"unroll 4\") for (u64 item = thread_index(); item < a.items; item += thread_count())"
    } else {
        "const u64 item = thread_index();\nif (item < a.items)"
    };
    let parameters = program.parameters + 1;
    let bounds = resident.map_or(block.to_string(), |blocks| format!("{block}, {blocks}"));
    format!(
        "{EXACT}struct Arguments {{ Accumulators totals; u64 items, p[{parameters}]; }};\n\n\
         KERNEL __launch_bounds__({bounds}) {name}(const __grid_constant__ Arguments a) {{\n\
         {before}{over_items} {{\n{body}}}\n{after}}}\n"
    )
}

/// The source of the function `routine`, for a program without reductions.
pub fn routine(program: &Program) -> String {
    let (before, body) = Printer::new(program, false).invariants_and_body();
    format!(
        "INLINE void routine(const u64* tables, unsigned item) {{\n\
         const struct {{ const u64* p; }} a = {{tables}};\n{before}{body}}}\n"
    )
}

struct Printer<'a> {
    program: &'a Program,
    used: Vec<bool>,
    constants: FxHashMap<usize, u64>,
    striding: bool,
    /// The slots that are kept in registers.
    sums: BTreeSet<u64>,
    maxima: BTreeSet<u64>,
}

fn name(id: &Id) -> String {
    if id.is_negated() { format!("(-v{})", id.index()) } else { format!("v{}", id.index()) }
}

fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Real => "double",
        Kind::Int => "unsigned",
    }
}

impl<'a> Printer<'a> {
    fn new(program: &'a Program, striding: bool) -> Self {
        Self {
            program,
            used: program.live().1,
            constants: program.constants(),
            striding,
            sums: BTreeSet::new(),
            maxima: BTreeSet::new(),
        }
    }

    fn invariants_and_body(&mut self) -> (String, String) {
        let ops = self.program.live().0;
        let (invariants, rest): (Vec<&Op>, _) = ops.iter().partition(|op| op.code.is_invariant());
        let mut print = |ops: Vec<&Op>| ops.iter().map(|op| self.statement(op) + "\n").collect();
        (print(invariants), print(rest))
    }

    fn statement(&mut self, op: &Op) -> String {
        let ids = self.program.inputs(op);
        let names: Vec<String> = ids.iter().map(name).collect();
        let [a, b, c] = [0, 1, 2].map(|i| names.get(i).map_or("", String::as_str));
        let out = op.outputs.start;
        let kind = self.program.kinds.get(out).copied().unwrap_or(Kind::Int);
        let value = match op.code {
            Code::Constant(bits) if kind == Kind::Int => format!("{bits}u"),
            Code::Constant(bits) => format!("__longlong_as_double({bits:#x}ull)"),
            Code::Parameter(index) if kind == Kind::Int => format!("(unsigned)a.p[{index}]"),
            Code::Parameter(index) => format!("__longlong_as_double(a.p[{index}])"),
            Code::Thread => "(unsigned)item".into(),
            Code::Add => format!("{a} + {b}"),
            Code::Mul => format!("{a} * {b}"),
            Code::Div => format!("{a} / {b}"),
            Code::MulAdd => format!("fma({a}, {b}, {c})"),
            Code::Sqrt => format!("sqrt({a})"),
            Code::Abs => format!("fabs({a})"),
            Code::Round => format!("rint({a})"),
            Code::Less => format!("{a} < {b}"),
            Code::LessOrEqual => format!("{a} <= {b}"),
            Code::Equal => format!("{a} == {b}"),
            Code::Select(_) => format!("{a} ? {b} : {c}"),
            Code::Int(operation) => integer(operation, a, b),
            Code::ToReal => format!("(double)(int){a}"),
            Code::ToInt => format!("{a} == {a} ? __double2int_rz({a}) : 0"),
            Code::Exponent => format!("(unsigned)(__double_as_longlong({a}) >> 52 & 0x7ff) - 1023"),
            Code::PowerOfTwo => format!("__longlong_as_double((u64)(({a} + 1023) & 0x7ff) << 52)"),
            Code::Variable(_) => a.into(),
            Code::ComplexDot => return complex_dot(out, &names),
            Code::Philox => {
                let [w, x, y, z] = [0, 1, 2, 3].map(|i| format!("v{}", out + i));
                let [d, k0, k1] = [3, 4, 5].map(|i| &names[i]);
                return format!(
                    "unsigned {w} = {a}, {x} = {b}, {y} = {c}, {z} = {d}; \
                     philox({w}, {x}, {y}, {z}, {k0}, {k1});"
                );
            }
            Code::Load { operand, first } => return self.load(op, operand, first, a, b),
            Code::Store { operand, first } => return self.store(operand, first, a, b, &names[2..]),
            Code::Sum | Code::Maximum => return self.reduction(op.code, ids[0], a, b),
            Code::Assign(_) => return format!("{a} = {b};"),
            Code::Loop(count) => {
                let counting = format!("unsigned v{out} = 0; v{out} < {count}u; v{out}++");
                return format!("_Pragma(\"unroll 1\") for ({counting}) {{");
            }
            Code::ExitIf => return format!("if ({a}) break;"),
            Code::End => return "}".into(),
            Code::Run(_) => unreachable!("a trace has no runs"),
        };
        format!("{} v{out} = {value};", type_name(kind))
    }

    fn reduction(&mut self, code: Code, slot: Id, index: &str, x: &str) -> String {
        let check = format!("if ({index} >= a.totals.slots) __trap();");
        match (self.constants.get(&slot.index()).filter(|_| self.striding), code) {
            (Some(&slot), Code::Sum) => {
                self.sums.insert(slot);
                format!("{check} bins{slot}.add(a.totals, {slot}, {x});")
            }
            (Some(&slot), _) => {
                self.maxima.insert(slot);
                format!("{check} if (ordered({x}) > maximum{slot}) maximum{slot} = ordered({x});")
            }
            (None, Code::Sum) => format!("{check} add_exact(a.totals, {index}, {x});"),
            (None, _) => format!("{check} raise_maximum(a.totals, {index}, ordered({x}));"),
        }
    }

    /// Checks an item's index, and declares `p` as its first chunk.
    fn locate(&self, operand: usize, member: &str, item: &str) -> String {
        let Operand { layout, members, parameter } = self.program.operands[operand];
        let chunk = format!("Chunk<{}, {}>", layout.storage.cuda_type(), layout.chunk);
        let base = format!("a.p[{} + {member}]", parameter + 1);
        let address = if layout.is_flat() {
            format!("({chunk}*){base} + {item}")
        } else {
            let Layout { lanes, block_bytes: block, start, .. } = layout;
            format!(
                "({chunk}*)({base} + (u64)({item} / {lanes}) * {block} + {start}) + {item} % {lanes}"
            )
        };
        format!(
            "if ({member} >= {members} || {item} >= (unsigned)a.p[{parameter}]) __trap(); \
             auto* p = as_global({address});"
        )
    }

    fn load(&self, op: &Op, operand: usize, first: usize, member: &str, item: &str) -> String {
        let layout = self.program.operands[operand].layout;
        let kind = type_name(self.program.kinds[op.outputs.start]);
        let mut declarations = String::new();
        let mut loads = String::new();
        let mut loaded = None;
        for (value, component) in op.outputs.clone().zip(first..).filter(|(v, _)| self.used[*v]) {
            let (chunk, within) = (component / layout.chunk, component % layout.chunk);
            if loaded.replace(chunk) != Some(chunk) {
                let _ = write!(loads, "\n  const auto c{chunk} = p[{}];", chunk * layout.lanes);
            }
            let _ = write!(declarations, "{kind} v{value}; ");
            let _ = write!(loads, " v{value} = c{chunk}.v[{within}];");
        }
        format!("{declarations}\n{{ {}{loads} }}", self.locate(operand, member, item))
    }

    fn store(
        &self,
        operand: usize,
        first: usize,
        member: &str,
        item: &str,
        values: &[String],
    ) -> String {
        let layout = self.program.operands[operand].layout;
        let stored = |component: usize| match (layout.storage, &values[component - first]) {
            (Storage::I16, value) => format!("(short)__double2int_rz(rint({value}))"),
            (storage, value) => format!("({}){value}", storage.cuda_type()),
        };
        let mut text = self.locate(operand, member, item);
        let mut component = first;
        while component < first + values.len() {
            let (at, within) = (component / layout.chunk * layout.lanes, component % layout.chunk);
            if within == 0 && component + layout.chunk <= first + values.len() {
                let whole: Vec<String> =
                    (component..component + layout.chunk).map(stored).collect();
                let _ = write!(text, "\n  p[{at}] = {{{{{}}}}};", whole.join(", "));
                component += layout.chunk;
            } else {
                let _ = write!(text, "\n  p[{at}].v[{within}] = {};", stored(component));
                component += 1;
            }
        }
        format!("{{ {text} }}")
    }
}

fn integer(operation: IntOp, a: &str, b: &str) -> String {
    match operation {
        IntOp::Add => format!("{a} + {b}"),
        IntOp::Sub => format!("{a} - {b}"),
        IntOp::Mul => format!("{a} * {b}"),
        IntOp::Div => format!("{a} / ({b} ? {b} : 1)"),
        IntOp::Rem => format!("{a} % ({b} ? {b} : 1)"),
        IntOp::And => format!("{a} & {b}"),
        IntOp::Or => format!("{a} | {b}"),
        IntOp::Xor => format!("{a} ^ {b}"),
        IntOp::Shl => format!("{a} << ({b} & 31)"),
        IntOp::Shr => format!("{a} >> ({b} & 31)"),
        IntOp::Less => format!("{a} < {b}"),
        IntOp::Equal => format!("{a} == {b}"),
    }
}

fn complex_dot(out: usize, inputs: &[String]) -> String {
    let (start, terms) = inputs.split_at(inputs.len() % 4);
    let mut sum = start.first_chunk().cloned();
    for [ar, ai, br, bi] in terms.as_chunks().0 {
        let [re, im] = match sum {
            Some([re, im]) => [format!("fma({ar}, {br}, {re})"), format!("fma({ar}, {bi}, {im})")],
            None => [format!("{ar} * {br}"), format!("{ar} * {bi}")],
        };
        sum = Some([format!("fma(-{ai}, {bi}, {re})"), format!("fma({ai}, {br}, {im})")]);
    }
    let [re, im] = sum.expect("a dot product has a term");
    format!("double v{out} = {re};\ndouble v{} = {im};", out + 1)
}
