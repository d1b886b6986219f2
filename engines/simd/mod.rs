//! The vector engine: an interpreter that spends each instruction of a `Program` on a whole block
//! of scenarios. It is `simd` on a program of adjoints, and `dual` on one of tangents.

mod kernels;
mod machine;

use std::ops::Range;

use machine::{Code, Machine};

use super::{Engine, Kernel, LANE_MULTIPLE, Worker};
use crate::{
    Result,
    compile::{Compiled, Job, Mode, Program, Prologue},
    lanes::Target,
};

pub(super) struct Simd {
    mode: Mode,
    compiled: Compiled,
    code: Code,
}

impl Simd {
    pub(super) fn new(job: &Job, mode: Mode, target: Target) -> Result<Self> {
        let compiled = Compiled::new(job, mode)?;
        let code = Code::new(&compiled.program, lanes(&compiled.program), target)?;
        Ok(Self { mode, compiled, code })
    }
}

/// Wider blocks spread the cost of an instruction further, and narrower ones stay in the cache.
fn lanes(program: &Program) -> usize {
    match program.num_slots {
        ..=16 => 8 * LANE_MULTIPLE,
        17..=48 => 4 * LANE_MULTIPLE,
        49..=65_536 => 2 * LANE_MULTIPLE,
        _ => LANE_MULTIPLE,
    }
}

impl Kernel for Simd {
    fn engine(&self) -> Engine {
        match self.mode {
            Mode::Reverse => Engine::Simd,
            Mode::Forward => Engine::Dual,
        }
    }

    fn worker(&self, inputs: &[f64]) -> Result<Box<dyn Worker + '_>> {
        let (prologue, uniforms) = self.compiled.start(inputs);
        let machine = Machine::new(&self.code, &uniforms)?;
        Ok(Box::new(Interpreter { program: &self.compiled.program, prologue, machine }))
    }
}

struct Interpreter<'a> {
    program: &'a Program,
    prologue: Prologue<'a>,
    machine: Machine<'a>,
}

impl Worker for Interpreter<'_> {
    fn lanes(&self) -> usize {
        self.machine.lanes()
    }

    fn given(&mut self) -> &mut [f64] {
        self.machine.slots(0, self.program.num_given)
    }

    fn replay(&mut self, count: usize, ahead: &[Range<usize>]) -> &[f64] {
        self.machine.run(count, ahead);
        self.machine.slots(self.program.num_given, self.program.num_results)
    }

    fn take_sums(&mut self, sums: &mut [f64]) {
        self.prologue.sweep_back(self.machine.take_sums(), sums);
    }
}
