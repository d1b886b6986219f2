//! The vector engine: an interpreter that spends each instruction of a `Program` on a whole block
//! of scenarios. It is `simd` on a program of adjoints, and `dual` on one of tangents.

mod kernels;
mod machine;

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use machine::{Code, Machine};

use super::{Engine, Kernel, LANE_MULTIPLE, Worker};
use crate::{
    Result,
    compile::{Compiled, Job, Mode, Program, Prologue},
    error::cached,
    lanes::Target,
};

pub(super) struct Simd {
    job: Arc<Job>,
    mode: Mode,
    target: Target,
    usual: Executable,
    /// For inputs at which the usual one's prologue is singular.
    careful: OnceLock<Result<Executable>>,
}

struct Executable {
    compiled: Compiled,
    code: Code,
}

impl Simd {
    pub(super) fn new(job: &Arc<Job>, mode: Mode, target: Target) -> Result<Self> {
        let usual = Executable::new(job, mode, target)?;
        Ok(Self { job: Arc::clone(job), mode, target, usual, careful: OnceLock::new() })
    }
}

impl Executable {
    fn new(job: &Job, mode: Mode, target: Target) -> Result<Self> {
        let compiled = Compiled::new(job, mode)?;
        let code = Code::new(&compiled.program, lanes(&compiled.program), target)?;
        Ok(Self { compiled, code })
    }

    fn start(&self, inputs: &[f64]) -> Result<Interpreter<'_>> {
        let (prologue, uniforms) = self.compiled.start(inputs);
        let machine = Machine::new(&self.code, &uniforms)?;
        Ok(Interpreter { program: &self.compiled.program, prologue, machine })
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
            Mode::Reverse | Mode::ReverseToInputs => Engine::Simd,
            Mode::Forward => Engine::Dual,
        }
    }

    fn worker(&self, inputs: &[f64]) -> Result<Box<dyn Worker + '_>> {
        let mut interpreter = self.usual.start(inputs)?;
        if interpreter.prologue.is_singular() {
            let careful = || Executable::new(&self.job, Mode::ReverseToInputs, self.target);
            interpreter = cached(&self.careful, careful)?.start(inputs)?;
        }
        Ok(Box::new(interpreter))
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
