//! x
mod compile;
#[path = "../engines/mod.rs"]
mod engines;
mod error;
mod lanes;
pub mod models;
mod num;
mod record;
mod sample;
mod simulate;
mod sweep;
mod tape;

pub use engines::Engine;
pub use error::{Error, Origin, Result, SourceLine};
pub use lanes::InstructionSet;
pub use num::{Mask, Op, Real};
pub use record::{Recorder, Var, record};
pub use sample::ScenarioRng;
pub use simulate::{Estimate, Report, ScenarioResults, Simulation};
pub use tape::Tape;
