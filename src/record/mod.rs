//! Running a closure once, and keeping what it computed as a tape.

mod comparisons;
mod float;
mod recorder;
mod recording;
mod tangent;
mod var;

pub(crate) use recorder::record_function;
pub use recorder::{Recorder, record};
pub use var::Var;
