//! Running a closure once, and keeping what it computed as a tape.

#[path = "../symbolic/derivative_tapes.rs"]
mod derived;
mod exercise;
mod float;
mod outcome;
mod recorder;
mod recording;
mod var;

pub use outcome::Outcome;
pub(crate) use recorder::record_function;
#[cfg(feature = "calibration")]
pub(crate) use recorder::record_with;
pub use recorder::{Recorder, record, record_at};
pub use recording::with_source;
pub use var::Var;
