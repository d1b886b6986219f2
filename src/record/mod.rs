//! Running a closure once, and keeping what it computed as a tape.

mod float;
mod operators;
mod recorder;
mod recording;
mod var;

pub(crate) use recorder::record_function;
pub use recorder::{Recorder, record};
pub use var::Var;
