//! What the interpreter and the JIT share: compiling a job to a `Program`, and its prologue.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{Columns, Engine, Kernel, LANE_MULTIPLE, Options, Worker};
use crate::{
    Precision, Result,
    compile::{Compiled, Job, Mode, Program, Prologue, Room},
    error::cached,
};

/// A way to run a [`Program`].
pub(super) trait Evaluator: Send + Sync + Sized {
    /// The engine that it is in this mode.
    fn engine(mode: Mode) -> Engine;

    /// A block has at most `most_lanes` lanes, which is a multiple of [`LANE_MULTIPLE`].
    fn new(program: Program, most_lanes: usize, options: Options) -> Result<Self>;

    /// One thread's memory. Its sums are the program's own, and not yet sensitivities.
    fn machine(&self, uniforms: &[f64]) -> Result<Box<dyn Worker + '_>>;
}

pub(super) struct CompiledKernel<E> {
    job: Arc<Job>,
    mode: Mode,
    options: Options,
    usual: Executable<E>,
    /// For inputs at which the usual one's prologue is singular.
    to_inputs: OnceLock<Result<Executable<E>>>,
}

struct Executable<E> {
    compiled: Compiled,
    evaluator: E,
    num_sums: usize,
}

impl<E: Evaluator> CompiledKernel<E> {
    pub(super) fn new(job: &Arc<Job>, mode: Mode, options: Options) -> Result<Self> {
        let usual = Executable::new(job, mode, options)?;
        Ok(Self { job: Arc::clone(job), mode, options, usual, to_inputs: OnceLock::new() })
    }
}

impl<E: Evaluator> Executable<E> {
    fn new(job: &Job, mode: Mode, options: Options) -> Result<Self> {
        let room = Room {
            slot_bytes: LANE_MULTIPLE * options.precision.bytes(),
            budget: options.memory_budget,
        };
        let (compiled, program) = Compiled::new(job, mode, room)?;
        let (num_sums, narrowest) = (program.num_sums, program.num_slots * room.slot_bytes);
        let multiples = room.budget.map_or(usize::MAX, |budget| budget / narrowest);
        // A power of two, so that groups are whole blocks.
        let most_lanes = LANE_MULTIPLE << multiples.min(1 << 10).ilog2();
        Ok(Self { compiled, evaluator: E::new(program, most_lanes, options)?, num_sums })
    }
}

impl<E: Evaluator> Kernel for CompiledKernel<E> {
    fn engine(&self) -> Engine {
        E::engine(self.mode)
    }

    fn precision(&self) -> Precision {
        self.options.precision
    }

    fn worker(&self, inputs: &[f64]) -> Result<Box<dyn Worker + '_>> {
        let mut executable = &self.usual;
        let mut prologue = executable.compiled.start(inputs);
        if prologue.is_singular() {
            let compile = || Executable::new(&self.job, Mode::ReverseToInputs, self.options);
            executable = cached(&self.to_inputs, compile)?;
            prologue = executable.compiled.start(inputs);
        }
        let machine = executable.evaluator.machine(&prologue.uniforms())?;
        Ok(Box::new(WithPrologue { prologue, machine, sums: vec![0.0; executable.num_sums] }))
    }
}

/// Carries a machine's sums back to the inputs.
struct WithPrologue<'a> {
    prologue: Prologue<'a>,
    machine: Box<dyn Worker + 'a>,
    sums: Vec<f64>,
}

impl Worker for WithPrologue<'_> {
    fn lanes(&self) -> usize {
        self.machine.lanes()
    }

    fn given(&mut self) -> Columns<'_> {
        self.machine.given()
    }

    fn replay(&mut self, count: usize, ahead: &[Range<usize>]) -> Result<&[f64]> {
        let lanes = self.machine.lanes();
        let results = self.machine.replay(count, ahead)?;
        self.prologue.scatter(results, lanes, count);
        Ok(results)
    }

    fn take_sums(&mut self, sums: &mut [f64]) {
        self.machine.take_sums(&mut self.sums);
        self.prologue.sweep_back(self.sums.iter().copied(), sums);
    }
}
