//! The engines. Three things are kept apart: the [`Kernel`] that computes a block of scenarios, the
//! [`Threads`] that share out the blocks, and the source of the blocks' data, which is the
//! caller's.

mod compiled;
mod jit;
mod memory;
mod parallel;
mod scalar;
mod simd;

use std::{
    fmt,
    ops::{Range, RangeInclusive},
    str::FromStr,
    sync::Arc,
};

use compiled::CompiledKernel;
pub(crate) use memory::zeros;
pub(crate) use parallel::Threads;
use serde::{Deserialize, Serialize};

use crate::{
    Error, InstructionSet, Precision, Result,
    compile::{Job, Mode},
    error::by_name,
};

/// How a [`Simulation`](crate::Simulation) replays its tape.
///
/// With [`threads`](crate::Simulation::threads), any engine runs in parallel. The number of threads
/// never changes a bit of the result.
///
/// ```
/// use respool::{Engine, Simulation};
///
/// let tape = respool::record(|rec| rec.output("y", rec.randn().exp()))?;
/// let run = |threads| Simulation::new(&tape).engine(Engine::Scalar).threads(threads).run();
/// assert_eq!(run(1)?.value("y")?, run(3)?.value("y")?);
/// # Ok::<(), respool::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Engine {
    /// The fastest. That is `Jit`, if it can run and the run is long enough to repay compiling.
    /// Otherwise it is `Dual` if the outputs outnumber the inputs whose sensitivities are wanted,
    /// and `Simd` if not. It takes every core, unless the run is too small to gain from that.
    #[default]
    Auto,
    /// The reference: the tape's own sweeps, a scenario at a time, on one thread.
    Scalar,
    /// The tape and its adjoints, compiled for vector instructions, on one thread.
    Simd,
    /// Likewise in forward mode, whose cost grows with the inputs rather than the outputs.
    Dual,
    /// The program of `Simd` or `Dual`, as `Auto` chooses between them, in machine code for AVX2 or
    /// AVX-512, on one thread.
    Jit,
    /// What `Auto` chooses, always on every core.
    Parallel,
    /// `Parallel`, under the name that it has when it reads a [`MappedArray`](crate::MappedArray).
    /// Where the data comes from is apart from the arithmetic, so the others can read one too.
    Mapped,
}

impl Engine {
    /// Every engine.
    pub const ALL: &[Self] = &[
        Self::Auto,
        Self::Scalar,
        Self::Simd,
        Self::Dual,
        Self::Jit,
        Self::Parallel,
        Self::Mapped,
    ];

    /// The name in reports and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Scalar => "scalar",
            Self::Simd => "simd",
            Self::Dual => "dual",
            Self::Jit => "jit",
            Self::Parallel => "parallel",
            Self::Mapped => "mapped",
        }
    }

    /// Whether it can run on this machine with these instructions. Only `Jit` may not: it needs
    /// x86-64 vectors, and a system that grants executable memory.
    pub fn is_available(self, set: InstructionSet) -> bool {
        set.target().is_ok() && (self != Self::Jit || jit::probe(set).is_ok())
    }

    /// Whether it takes every core, unless told otherwise, to compute `work` nodes in all.
    pub(crate) fn takes_every_core(self, work: u64) -> bool {
        /// About a tenth of a millisecond: less does not pay for waking a thread.
        const WORTH_SHARING: u64 = 1 << 18;
        matches!(self, Self::Parallel | Self::Mapped) || self == Self::Auto && work >= WORTH_SHARING
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("engine", name, Self::ALL, Self::name)
    }
}

/// Everything but the job that decides which kernel runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) engine: Engine,
    pub(crate) instruction_set: InstructionSet,
    pub(crate) precision: Precision,
    /// The most bytes that one thread's block of scenarios may take.
    pub(crate) memory_budget: Option<usize>,
    /// The most vector registers that machine code may use.
    pub(crate) registers: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            engine: Engine::Auto,
            instruction_set: InstructionSet::best(),
            precision: Precision::F64,
            memory_budget: None,
            registers: usize::MAX,
        }
    }
}

impl Options {
    /// Whether to try machine code for a whole run of `scenarios`, each of `work` nodes. The rule
    /// looks at no clock and no shard, so every part of a run chooses alike.
    pub(crate) fn wants_jit(&self, scenarios: u64, work: u64) -> bool {
        /// Compiling costs what up to 20,000 scenarios save on one thread, and it is not shared out.
        const FEWEST_SCENARIOS: u64 = 1 << 16;
        /// A shorter tape has nothing to gain, and a longer one's code outgrows the caches.
        const WORK: RangeInclusive<u64> = 32..=1 << 17;
        match self.engine {
            Engine::Jit => true,
            Engine::Scalar | Engine::Simd | Engine::Dual => false,
            Engine::Auto | Engine::Parallel | Engine::Mapped => {
                self.precision == Precision::F32
                    || scenarios >= FEWEST_SCENARIOS && WORK.contains(&work)
            }
        }
    }

    /// `jit` is what [`wants_jit`](Self::wants_jit) said.
    pub(crate) fn kernel(self, job: &Arc<Job>, jit: bool) -> Result<Box<dyn Kernel>> {
        let few_inputs = (1..job.num_reported).contains(&job.wanted.len());
        let mode = match self.engine {
            engine if !jit && self.precision == Precision::F32 => {
                return Err(Error::setting(format!(
                    "the {engine} engine computes in f64 only; f32 needs jit, or auto"
                )));
            }
            Engine::Scalar => return Ok(Box::new(scalar::Scalar(Arc::clone(job)))),
            Engine::Simd => Mode::Reverse,
            Engine::Dual => Mode::Forward,
            _ if few_inputs => Mode::Forward,
            _ => Mode::Reverse,
        };
        if jit {
            let compile = || CompiledKernel::<jit::Jit>::new(job, mode, self);
            match jit::probe(self.instruction_set).and_then(|()| compile()) {
                Err(Error::UnavailableEngine { .. }) if self.engine != Engine::Jit => {}
                kernel => return Ok(Box::new(kernel?)),
            }
        }
        let options = Self { precision: Precision::F64, ..self };
        Ok(Box::new(CompiledKernel::<simd::Code>::new(job, mode, options)?))
    }
}

/// A [`Job`], prepared once for any inputs and any number of threads.
pub(crate) trait Kernel: Send + Sync {
    /// The engine that names it in a report.
    fn engine(&self) -> Engine;

    fn precision(&self) -> Precision {
        Precision::F64
    }

    /// One thread's buffers, for a run at these inputs.
    fn worker(&self, inputs: &[f64]) -> Result<Box<dyn Worker + '_>>;
}

/// Computes blocks of scenarios. Columns are in the order that [`Job`] gives, one after another.
pub(crate) trait Worker: Send {
    /// The length of a column: the most scenarios in a block, and a multiple of [`LANE_MULTIPLE`].
    fn lanes(&self) -> usize;

    /// The given columns, to be filled before each block.
    fn given(&mut self) -> Columns<'_>;

    /// Computes the first `count` lanes, and returns the result columns. The caller will soon touch
    /// the addresses `ahead`, which a kernel may fetch into the cache as it goes.
    fn replay(&mut self, count: usize, ahead: &[Range<usize>]) -> Result<&[f64]>;

    /// Writes the sum of each sensitivity over the blocks since the last call, and starts again.
    fn take_sums(&mut self, sums: &mut [f64]);
}

/// Whole packs of every instruction set fit in this many lanes.
pub(crate) const LANE_MULTIPLE: usize = 32;

/// Columns in a kernel's own precision.
pub(crate) enum Columns<'a> {
    F64(&'a mut [f64]),
    F32(&'a mut [f32]),
}
