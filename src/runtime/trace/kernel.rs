//! Launching a traced kernel: its operands, its reductions and its shape.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::machine::Target;
use super::print::Form;
use super::program::{Code, Kind, Operand, Program, Recorder, emit};
use super::schedule::Schedule;
use super::{Array, Arrays, Int, Reductions, lanes, print};
use crate::runtime::driver::{Grid, Handle};
use crate::runtime::reduction::copies_for;
use crate::runtime::{Access, Buffer, Layout, Result, Stream, Totals, lock};

/// The most threads of one launch: a thread's index is an [`Int`].
const MAX_THREADS: usize = 1 << 31;

/// The most reduction slots: a GPU counts their words in 32 bits.
const MAX_SLOTS: usize = 1 << 24;

/// The programs that a device has compiled.
#[derive(Default)]
pub struct Plans {
    /// Whether the CPU makes no machine code.
    interprets: bool,
    cpu: FxHashMap<Program, Arc<Schedule>>,
    gpu: FxHashMap<(Program, Form), Handle>,
    /// The [fixed](Kernel::fix) kernels, with their parameters.
    fixed: FxHashMap<Fixed, Arc<(Compiled, Vec<u64>)>>,
}

#[derive(Clone)]
enum Compiled {
    Cpu(Arc<Schedule>),
    Gpu { kernel: Handle, takes_maxima: bool },
}

/// All that decides the trace of a fixed kernel.
#[derive(PartialEq, Eq, Hash)]
struct Fixed {
    name: &'static str,
    variant: Vec<u64>,
    operands: Vec<Operand>,
    lengths: Vec<u64>,
}

impl Plans {
    pub fn new(interprets: bool) -> Self {
        Self { interprets, ..Self::default() }
    }
}

/// How a GPU runs a kernel. No shape changes a result, and the CPU ignores it.
#[derive(Clone, Copy, Debug)]
pub struct LaunchShape {
    /// The threads of a block, a multiple of 32.
    pub block: usize,
    /// With a number, that many blocks stride over the items; without, each item has a thread.
    pub blocks: Option<usize>,
    /// The copies of the accumulators over which blocks spread their atomics.
    pub copies: Option<usize>,
    /// The blocks that must fit on a multiprocessor together, which limits a thread's registers.
    pub resident: Option<usize>,
}

impl Default for LaunchShape {
    fn default() -> Self {
        Self { block: 128, blocks: None, copies: None, resident: None }
    }
}

/// A launch in preparation. It borrows its buffers, and opens them when it runs.
pub struct Kernel<'a> {
    stream: &'a Stream,
    name: &'static str,
    pub shape: LaunchShape,
    recorder: Recorder,
    /// Each buffer, and the parameter that receives its address.
    buffers: Vec<(&'a Buffer, Access, usize)>,
    slots: usize,
    variant: Option<Vec<u64>>,
}

impl<'a> Kernel<'a> {
    /// `name`, an identifier, shows in profiles and errors.
    pub fn new(stream: &'a Stream, name: &'static str) -> Self {
        // It becomes part of the CUDA source.
        let is_identifier = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        assert!(
            is_identifier,
            "a kernel's name holds ASCII letters, digits and _, unlike {name:?}"
        );
        Self {
            stream,
            name,
            shape: LaunchShape::default(),
            recorder: Recorder::new(),
            buffers: Vec::new(),
            slots: 0,
            variant: None,
        }
    }

    pub fn read(&mut self, buffer: &'a Buffer, layout: Layout, items: usize) -> Array {
        self.operand([buffer], Access::Read, layout, items).only()
    }

    /// No thread may read an item that another writes.
    pub fn write(
        &mut self,
        buffer: &'a mut Buffer,
        access: Access,
        layout: Layout,
        items: usize,
    ) -> Array {
        self.operand([&*buffer], access, layout, items).only()
    }

    pub fn read_each(
        &mut self,
        buffers: impl IntoIterator<Item = &'a Buffer>,
        layout: Layout,
        items: usize,
    ) -> Arrays {
        self.operand(buffers, Access::Read, layout, items)
    }

    /// No thread may read an item that another writes.
    pub fn write_each(
        &mut self,
        buffers: impl IntoIterator<Item = &'a mut Buffer>,
        access: Access,
        layout: Layout,
        items: usize,
    ) -> Arrays {
        self.operand(buffers.into_iter().map(|buffer| &*buffer), access, layout, items)
    }

    /// The buffers of `arrays`, seen through another layout.
    pub fn alias(&mut self, arrays: Arrays, layout: Layout) -> Arrays {
        let operand = self.recorder.program.operands[arrays.operand];
        let items = self.recorder.parameters[operand.parameter] as usize;
        let members = operand.parameter + 1..=operand.parameter + operand.members;
        for (buffer, _, parameter) in &self.buffers {
            let is_member = members.contains(parameter);
            assert!(!is_member || layout.bytes(items) <= buffer.bytes(), "a buffer is too short");
        }
        self.recorder.program.operands.push(Operand { layout, ..operand });
        Arrays { operand: self.recorder.program.operands.len() - 1, layout, ..arrays }
    }

    /// The kernel's reduction slots, numbered from 0.
    pub fn reductions(&mut self, slots: usize) -> Reductions {
        assert!(slots <= MAX_SLOTS, "a kernel has at most 2^24 reduction slots, not {slots}");
        assert_eq!(self.slots, 0, "a kernel asks for its reduction slots once");
        self.slots = slots;
        Reductions(())
    }

    /// For callers that hold a unique borrow whenever `access` writes. They may name one buffer as
    /// both an input and an output, if its layout is flat.
    pub(in crate::runtime) fn operand(
        &mut self,
        buffers: impl IntoIterator<Item = &'a Buffer>,
        access: Access,
        layout: Layout,
        items: usize,
    ) -> Arrays {
        let Recorder { serial, program, parameters, .. } = &mut self.recorder;
        let parameter = parameters.len();
        parameters.push(u32::try_from(items).expect("an item's index is an Int").into());
        for buffer in buffers {
            assert!(layout.bytes(items) <= buffer.bytes(), "a buffer is too short for its items");
            self.buffers.push((buffer, access, parameters.len()));
            parameters.push(0);
        }
        let members = parameters.len() - parameter - 1;
        assert!(members > 0, "an operand has at least one buffer");
        program.operands.push(Operand { layout, members, parameter });
        let operand = program.operands.len() - 1;
        let writable = access != Access::Read;
        Arrays { kernel: *serial, operand, layout, writable }
    }

    /// Promises that the kernel's name, its operands and these numbers decide its whole trace, parameters
    /// included. It is then traced only once, which matters where that takes longer than it runs.
    pub fn fix(&mut self, variant: impl IntoIterator<Item = u64>) {
        self.variant.get_or_insert_default().extend(variant);
    }

    /// Adds to the numbers of a kernel that is [fixed](Kernel::fix).
    pub fn vary(&mut self, numbers: impl IntoIterator<Item = usize>) {
        if let Some(variant) = &mut self.variant {
            variant.extend(numbers.into_iter().map(|number| number as u64));
        }
    }

    /// Runs `body` for each index below `threads`, and returns this rank's totals. A kernel with
    /// reductions waits for them; any other is only queued.
    pub fn run(mut self, threads: usize, body: impl FnOnce(Int)) -> Result<Totals> {
        assert!(threads <= MAX_THREADS, "a launch has at most 2^31 threads");
        let recorder = std::mem::take(&mut self.recorder);
        let plans = self.stream.device().plans();
        let fixed = self.variant.take().map(|variant| Fixed {
            name: self.name,
            variant,
            operands: recorder.program.operands.clone(),
            lengths: recorder.parameters.clone(),
        });
        let known = fixed.as_ref().and_then(|fixed| lock(plans).fixed.get(fixed).cloned());
        // The unit tests hold every fixed kernel to its promise.
        if let Some((compiled, parameters)) = known.as_deref().filter(|_| !cfg!(test)) {
            return self.launch(threads, parameters.clone(), |_, _| compiled.clone());
        }
        let Recorder { mut program, parameters, .. } =
            recorder.record(|| body(Int(emit(Code::Thread, &[], Kind::Int))));
        program.parameters = parameters.len();
        let fixed = fixed.map(|fixed| (fixed, parameters.clone()));
        self.launch(threads, parameters, |kernel, with_addresses| {
            let compiled = kernel.compile(program, with_addresses, threads);
            if let Some((fixed, parameters)) = fixed {
                let is_kept =
                    known.is_none_or(|known| known.0.is(&compiled) && known.1 == parameters);
                assert!(is_kept, "the trace of the fixed kernel {} has changed", kernel.name);
                lock(plans).fixed.insert(fixed, Arc::new((compiled.clone(), parameters)));
            }
            compiled
        })
    }

    /// A unit test runs a new program at once, with these `parameters` and `threads`.
    #[cfg_attr(not(test), expect(unused_variables))]
    fn compile(&self, program: Program, parameters: &[u64], threads: usize) -> Compiled {
        let device = self.stream.device();
        if let Some(gpu) = device.cuda() {
            let LaunchShape { block, blocks, resident, .. } = self.shape;
            let takes_maxima = program.ops.iter().any(|op| op.code == Code::Maximum);
            let key = (program, Form { block, resident, striding: blocks.is_some() });
            let compile = |key: &(Program, Form)| {
                let name = format!("traced_{}", self.name);
                gpu.compile(&name, &print::cuda(&name, &key.0, key.1))
            };
            let kernel = *lock(device.plans()).gpu.entry(key).or_insert_with_key(compile);
            return Compiled::Gpu { kernel, takes_maxima };
        }
        if let Some(schedule) = lock(device.plans()).cpu.get(&program) {
            return Compiled::Cpu(schedule.clone());
        }
        let target = Target::of(device.level()).filter(|_| !lock(device.plans()).interprets);
        let schedule = Arc::new(Schedule::new(&program, target));
        #[cfg(test)]
        super::tests::compare_with_interpreter(
            self.name,
            &program,
            &schedule,
            (&self.buffers, parameters),
            // SAFETY: as for the launch.
            &|schedule| unsafe { lanes::run(device, schedule, parameters, threads, self.slots) },
        );
        Compiled::Cpu(lock(device.plans()).cpu.entry(program).or_insert(schedule).clone())
    }

    /// `compiled` gets the parameters with the buffers' addresses.
    fn launch(
        mut self,
        threads: usize,
        mut parameters: Vec<u64>,
        compiled: impl FnOnce(&Self, &[u64]) -> Compiled,
    ) -> Result<Totals> {
        self.buffers.sort_by_key(|&(_, access, _)| access != Access::Read);
        let mut views = Vec::with_capacity(self.buffers.len());
        for (buffer, access, place) in &self.buffers {
            let view = buffer.open_device(*access, self.stream)?;
            parameters[*place] = view.address() as u64;
            views.push(view);
        }
        let device = self.stream.device();
        let (kernel, takes_maxima) = match compiled(&self, &parameters) {
            Compiled::Cpu(schedule) => {
                // SAFETY: the views keep every operand in place, and `operand` checked their lengths.
                return Ok(unsafe {
                    lanes::run(device, &schedule, &parameters, threads, self.slots)
                });
            }
            Compiled::Gpu { kernel, takes_maxima } => (kernel, takes_maxima),
        };
        let gpu = device.cuda().expect("the kernel was compiled for it");
        let LaunchShape { block, blocks, copies, .. } = self.shape;
        let blocks = threads.div_ceil(block).min(blocks.unwrap_or(usize::MAX));
        let copies = copies.unwrap_or(copies_for(self.slots)).min(blocks).max(1);
        let mut totals = gpu.reduce(self.stream, self.slots, copies, |[address, shape]| {
            let arguments = [&[address, shape, threads as u64], &parameters[..], &[0]].concat();
            // SAFETY: `print` declares these arguments, and the kernel checks every index against
            // the lengths that `operand` checked.
            unsafe { gpu.launch(self.stream, kernel, Grid::new(blocks, block), &arguments) }
        })?;
        if !takes_maxima {
            totals.maxima.clear();
        }
        Ok(totals)
    }
}

impl Compiled {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Cpu(a), Self::Cpu(b)) => Arc::ptr_eq(a, b),
            (Self::Gpu { kernel: a, .. }, Self::Gpu { kernel: b, .. }) => a.0 == b.0,
            _ => false,
        }
    }
}
