//! A small program on plain tables, which is traced once and becomes part of a kernel of its user's.

use std::sync::OnceLock;

use super::program::{Code, Kind, Operand, Program, Recorder, emit};
use super::schedule::Schedule;
use super::{Array, Arrays, Int, lanes, print};
use crate::runtime::{Device, Layout};

pub struct Routine {
    program: Program,
    /// Made when the CPU first runs it.
    schedule: OnceLock<Schedule>,
}

impl Routine {
    /// `body` gets a thread's number and a table of each layout. It may take no parameters.
    pub fn new<const N: usize>(layouts: [Layout; N], body: impl FnOnce(Int, [Array; N])) -> Self {
        let mut recorder = Recorder::new();
        let tables = layouts.map(|layout| {
            let operands = &mut recorder.program.operands;
            let operand = operands.len();
            operands.push(Operand { layout, members: 1, parameter: 2 * operand });
            Arrays { kernel: recorder.serial, operand, layout, writable: true }.only()
        });
        let Recorder { program, parameters, .. } =
            recorder.record(|| body(Int(emit(Code::Thread, &[], Kind::Int)), tables));
        assert!(parameters.is_empty(), "a routine takes no parameters");
        Self { program, schedule: OnceLock::new() }
    }

    /// All that its code depends on.
    pub fn identity(&self) -> &impl std::hash::Hash {
        &self.program
    }

    /// The function `routine(tables, item)`, where `tables` are as for [`Routine::run_on_cpu`].
    pub fn cuda(&self) -> String {
        print::routine(&self.program)
    }

    /// # Safety
    /// `tables` has the length and the address of each, and no thread touches what another writes.
    pub unsafe fn run_on_cpu(&self, device: &Device, tables: &[u64], threads: usize) {
        let schedule = self.schedule.get_or_init(|| Schedule::new(&self.program, None));
        // SAFETY: the caller vouches for the tables.
        unsafe { lanes::run(device, schedule, tables, threads, 0) };
    }
}
