//! Straight-line code over slots: what a fast engine runs.

use super::{fuse::fuse, slots::assign_slots};
use crate::{Op, Tape};

/// Instructions for a block of scenarios.
///
/// A slot is a column with a lane for each scenario, and is used again once its value is dead. The
/// first slots are a [`Job`](super::Job)'s given columns, and the next are its results.
pub(crate) struct Program {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) num_given: usize,
    pub(crate) num_results: usize,
    pub(crate) num_slots: usize,
    pub(crate) num_sums: usize,
    pub(crate) num_uniforms: usize,
    /// The last of the uniforms.
    pub(crate) constants: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Instruction {
    pub(crate) action: Action,
    /// The slot written, or the sum added to.
    pub(crate) target: u32,
    /// Those that the action does not read repeat the first. The target may be among them.
    pub(crate) sources: [Source; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Slot(u32),
    /// One number that all scenarios share.
    Uniform(u32),
}

/// What an instruction does with its sources x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// x.
    Copy,
    /// A tape's operation.
    Op(Op),
    /// ±x·y ± z, with at most one minus, and one rounding where the processor can. x is a slot.
    /// With `chain`, the product is that of [`Op::ChainMul`].
    Fused { chain: bool, product: Sign, term: Sign },
    /// Adds ±x, over the block's scenarios, to a sum.
    Sum(Sign),
    /// Likewise for ±x·y, by [`Op::ChainMul`]. x is a slot.
    Dot(Sign),
}

impl Action {
    pub(crate) fn writes_slot(self) -> bool {
        !matches!(self, Self::Sum(_) | Self::Dot(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Program {
    /// Every operation of `body` must vary. Its first `num_fed` inputs do too, and the others are
    /// the first uniforms. Its first `num_results` outputs are the results, and the others are
    /// summed.
    pub(super) fn new(body: &Tape, num_fed: usize, num_results: usize) -> Self {
        let num_given = body.num_draws() + num_fed;
        let num_shared = body.num_inputs() - num_fed;
        let source = |node: usize| {
            let index = body.leaf_index(node);
            match body.op(node) {
                Op::Draw => Source::Slot(index as u32),
                Op::Input if index < num_fed => Source::Slot((body.num_draws() + index) as u32),
                Op::Input => Source::Uniform((index - num_fed) as u32),
                Op::Const => Source::Uniform((num_shared + index) as u32),
                _ => Source::Slot((num_given + num_results + node) as u32),
            }
        };
        let mut instructions = fuse(body, num_given, num_results, source);
        let num_slots = assign_slots(&mut instructions, num_given + num_results, body.num_nodes());
        Self {
            instructions,
            num_given,
            num_results,
            num_slots,
            num_sums: body.num_outputs() - num_results,
            num_uniforms: num_shared + body.constants.len(),
            constants: body.constants.clone(),
        }
    }
}
