//! Running a closure once, and keeping what it computed as a tape.

mod derived;
mod exercise;
mod float;
mod recorder;
mod recording;
mod var;

pub(crate) use recorder::record_function;
pub use recorder::{Outcome, Recorder, record, record_at};
pub use recording::with_source;
pub use var::Var;
