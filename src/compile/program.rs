//! Straight-line code over slots: what a fast engine runs.

use super::{Job, Room, fuse::fuse, recompute::fit};
use crate::{Op, Result, Tape};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Slot(u32),
    /// One number that all scenarios share.
    Uniform(u32),
}

impl Source {
    pub(crate) fn slot(self) -> Option<usize> {
        match self {
            Self::Slot(slot) => Some(slot as usize),
            Self::Uniform(_) => None,
        }
    }
}

/// What an instruction does with its sources x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    /// x.
    Copy,
    /// A tape's operation. The table of a pick is the uniforms from x to y.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Program {
    /// Every operation of `body` must vary. Its first inputs are the job's fed ones, and the others
    /// are the first uniforms. Its first outputs are the job's results and `extra` more, and the
    /// others are summed.
    pub(super) fn new(body: Tape, job: &Job, extra: usize, room: Room) -> Result<Self> {
        let (num_fed, num_results) = (job.fed.len(), job.num_results() + extra);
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
        let instructions = fuse(&body, num_given, num_results, source);
        let (num_nodes, num_outputs) = (body.num_nodes(), body.num_outputs());
        let constants = body.constants.clone();
        drop(body);

        // The forward sweep ends where the last of the model's own outputs leaves.
        let outputs = num_given as u32..(num_given + job.sensitivity_columns().start) as u32;
        let leaves =
            |step: &Instruction| step.action == Action::Copy && outputs.contains(&step.target);
        let turn = instructions.iter().rposition(leaves).map_or(0, |last| last + 1);
        let (instructions, num_slots) =
            fit(instructions, turn, num_given + num_results, num_nodes, room)?;
        Ok(Self {
            instructions,
            num_given,
            num_results,
            num_slots,
            num_sums: num_outputs - num_results,
            num_uniforms: num_shared + constants.len(),
            constants,
        })
    }

    /// The program of one operation, whose operands are the given columns.
    pub(crate) fn of_op(op: Op) -> Self {
        let arity = op.arity() as u32;
        let sources = [0, 1, 2].map(|which| Source::Slot(if which < arity { which } else { 0 }));
        Self {
            instructions: vec![Instruction { action: Action::Op(op), target: arity, sources }],
            num_given: op.arity(),
            num_results: 1,
            num_slots: op.arity() + 1,
            num_sums: 0,
            num_uniforms: 0,
            constants: Vec::new(),
        }
    }

    /// A source's value, if no input changes it.
    pub(crate) fn constant(&self, source: Source) -> Option<f64> {
        let Source::Uniform(index) = source else { return None };
        let first = self.num_uniforms - self.constants.len();
        Some(self.constants[(index as usize).checked_sub(first)?])
    }
}
