//! Numbers: the operations, their derivative rules, and the trait that models are written against.

mod mask;
mod op;
mod real;
mod rules;
mod special;

pub use mask::Mask;
pub use op::Op;
pub(crate) use op::operations;
pub use real::Real;
pub(crate) use real::{Number, real_methods};
pub(crate) use rules::pull_back;
