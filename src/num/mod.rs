//! Numbers: the operations, their derivative rules, and the trait that models are written against.

mod dual;
mod mask;
mod op;
mod operators;
mod real;
mod rules;
mod special;

pub use dual::{Dual, DualVec};
pub use mask::Mask;
pub use op::Op;
pub(crate) use op::operations;
pub(crate) use operators::operators;
pub use real::Real;
pub(crate) use real::{Number, real_methods};
pub(crate) use rules::{accumulate, each_operand, is_zero, pull_back};
