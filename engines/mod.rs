//! The engines. Three things are kept apart: the [`Kernel`] that computes a block of scenarios, the
//! [`Threads`] that share out the blocks, and the source of the blocks' data, which is the
//! caller's.

mod parallel;
mod scalar;
mod simd;

use std::{fmt, ops::Range, str::FromStr, sync::Arc};

pub(crate) use parallel::Threads;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    compile::{Job, Mode},
    error::by_name,
    lanes::Target,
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
    /// The fastest: `Dual` if the outputs outnumber the inputs whose sensitivities are wanted, and
    /// otherwise `Simd`. It takes every core, unless the run is too small to gain from that.
    #[default]
    Auto,
    /// The reference: the tape's own sweeps, a scenario at a time, on one thread.
    Scalar,
    /// The tape and its adjoints, compiled for vector instructions, on one thread.
    Simd,
    /// Likewise in forward mode, whose cost grows with the inputs rather than the outputs.
    Dual,
    /// What `Auto` chooses, always on every core.
    Parallel,
    /// `Parallel`, under the name that it has when it reads a [`MappedArray`](crate::MappedArray).
    /// Where the data comes from is apart from the arithmetic, so the others can read one too.
    Mapped,
}

impl Engine {
    /// Every engine.
    pub const ALL: &[Self] =
        &[Self::Auto, Self::Scalar, Self::Simd, Self::Dual, Self::Parallel, Self::Mapped];

    /// The name in reports and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Scalar => "scalar",
            Self::Simd => "simd",
            Self::Dual => "dual",
            Self::Parallel => "parallel",
            Self::Mapped => "mapped",
        }
    }

    pub(crate) fn kernel(self, job: &Arc<Job>, target: Target) -> Result<Box<dyn Kernel>> {
        let few_inputs = (1..job.tape.num_outputs()).contains(&job.wanted.len());
        let mode = match self {
            Self::Scalar => return Ok(Box::new(scalar::Scalar(Arc::clone(job)))),
            Self::Dual => Mode::Forward,
            Self::Auto | Self::Parallel | Self::Mapped if few_inputs => Mode::Forward,
            Self::Simd | Self::Auto | Self::Parallel | Self::Mapped => Mode::Reverse,
        };
        Ok(Box::new(simd::Simd::new(job, mode, target)?))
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

/// A [`Job`], prepared once for any inputs and any number of threads.
pub(crate) trait Kernel: Send + Sync {
    /// The engine that names it in a report.
    fn engine(&self) -> Engine;

    /// One thread's buffers, for a run at these inputs.
    fn worker(&self, inputs: &[f64]) -> Result<Box<dyn Worker + '_>>;
}

/// Computes blocks of scenarios. Columns are in the order that [`Job`] gives, one after another.
pub(crate) trait Worker: Send {
    /// The length of a column: the most scenarios in a block, and a multiple of [`LANE_MULTIPLE`].
    fn lanes(&self) -> usize;

    /// The given columns, to be filled before each block.
    fn given(&mut self) -> &mut [f64];

    /// Computes the first `count` lanes, and returns the result columns. The caller will soon touch
    /// the addresses `ahead`, which a kernel may fetch into the cache as it goes.
    fn replay(&mut self, count: usize, ahead: &[Range<usize>]) -> &[f64];

    /// Writes the sum of each sensitivity over the blocks since the last call, and starts again.
    fn take_sums(&mut self, sums: &mut [f64]);
}

/// Whole packs of every instruction set fit in this many lanes.
pub(crate) const LANE_MULTIPLE: usize = 32;

/// `len` zeros, or an error where the allocator would abort.
pub(crate) fn zeros(len: Option<usize>, what: &str) -> Result<Vec<f64>> {
    let zeros = len.and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok());
    zeros.ok_or_else(|| Error::TooLarge { what: what.into() })
}
