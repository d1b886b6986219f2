//! Vector arithmetic: packs of lanes, and the elementary functions on them.
//!
//! Each function is written once for every instruction set and width, and a lane's result never
//! depends on its neighbours. Everything here is `#[inline(always)]`, because it only becomes
//! vector code inside a function that has the instruction set enabled: see [`Vectorised`].

mod coefficients;
mod exp_ln;
mod instruction_set;
mod normal;
mod one_lane;
mod pack;
mod powers;
mod precision;
mod singles;
mod trig;

pub(crate) use exp_ln::Lanes;
pub use instruction_set::InstructionSet;
pub(crate) use instruction_set::{Target, Vectorised};
pub(crate) use normal::NORMAL_PEAK;
pub(crate) use pack::{Bits, Flags, Pack};
pub use precision::Precision;
pub(crate) use precision::{Element, convert};
pub(crate) use singles::Singles;
