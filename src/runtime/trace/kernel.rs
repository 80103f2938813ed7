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
}

impl Plans {
    pub fn new(interprets: bool) -> Self {
        Self { interprets, ..Self::default() }
    }
}

/// How a GPU runs a kernel. No shape changes a result, and the CPU ignores it.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The threads of a block, a multiple of 32.
    pub block: usize,
    /// With a number, that many blocks stride over the items; without, each item has a thread.
    pub blocks: Option<usize>,
    /// The copies of the accumulators over which blocks spread their atomics.
    pub copies: Option<usize>,
    /// The blocks that must fit on a multiprocessor together, which limits a thread's registers.
    pub resident: Option<usize>,
}

impl Default for Shape {
    fn default() -> Self {
        Self { block: 128, blocks: None, copies: None, resident: None }
    }
}

/// A launch in preparation. It borrows its buffers, and opens them when it runs.
pub struct Kernel<'a> {
    stream: &'a Stream,
    name: &'static str,
    pub shape: Shape,
    recorder: Recorder,
    /// Each buffer, and the parameter that receives its address.
    buffers: Vec<(&'a Buffer, Access, usize)>,
    slots: usize,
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
        let (shape, recorder) = (Shape::default(), Recorder::new());
        Self { stream, name, shape, recorder, buffers: Vec::new(), slots: 0 }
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
        let (operand, writable) = (program.operands.len() - 1, access != Access::Read);
        Arrays { kernel: *serial, operand, layout, writable }
    }

    /// Runs `body` for each index below `threads`, and returns this rank's totals. A kernel with
    /// reductions waits for them; any other is only queued.
    pub fn run(mut self, threads: usize, body: impl FnOnce(Int)) -> Result<Totals> {
        let recorder = std::mem::take(&mut self.recorder);
        self.recorder = recorder.record(|| body(Int(emit(Code::Thread, &[], Kind::Int))));
        self.launch(threads)
    }

    fn launch(mut self, threads: usize) -> Result<Totals> {
        assert!(threads <= MAX_THREADS, "a launch has at most 2^31 threads");
        let Recorder { mut program, mut parameters, .. } = self.recorder;
        program.parameters = parameters.len();
        self.buffers.sort_by_key(|&(_, access, _)| access != Access::Read);
        let mut views = Vec::with_capacity(self.buffers.len());
        for (buffer, access, place) in &self.buffers {
            let view = buffer.open_device(*access, self.stream)?;
            parameters[*place] = view.address() as u64;
            views.push(view);
        }
        let device = self.stream.device();
        let Some(gpu) = device.cuda() else {
            let run = |schedule: &Schedule| {
                // SAFETY: the views keep every operand in place, and `operand` checked their lengths.
                unsafe { lanes::run(device, schedule, &parameters, threads, self.slots) }
            };
            let known = lock(device.plans()).cpu.get(&program).cloned();
            if let Some(schedule) = known {
                return Ok(run(&schedule));
            }
            let target = Target::of(device.level()).filter(|_| !lock(device.plans()).interprets);
            let schedule = Arc::new(Schedule::new(&program, target));
            #[cfg(test)]
            super::tests::compare_with_interpreter(
                self.name,
                &program,
                &schedule,
                (&self.buffers, &parameters),
                &run,
            );
            lock(device.plans()).cpu.insert(program, schedule.clone());
            return Ok(run(&schedule));
        };

        let Shape { block, blocks, copies, resident } = self.shape;
        let takes_maxima = program.ops.iter().any(|op| op.code == Code::Maximum);
        let key = (program, Form { block, resident, striding: blocks.is_some() });
        let name = format!("traced_{}", self.name);
        let compile =
            |key: &(Program, Form)| gpu.compile(&name, &print::cuda(&name, &key.0, key.1));
        let kernel = *lock(device.plans()).gpu.entry(key).or_insert_with_key(compile);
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
