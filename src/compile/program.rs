//! Straight-line code over slots: what a fast engine runs.

use super::{
    Job, MemoryBudget, PassObserver, PassSize, SlotLayout, UniformLayout, fuse::fuse,
    rematerialise::assign_slots_within,
};
use crate::{Op, Result, Tape};

/// Instructions for a block of scenarios.
///
/// A *slot* is a column with a lane for each scenario. A *uniform* is one number that all scenarios
/// share. A *sum* is a running total over scenarios, which instructions only add to.
pub(crate) struct Program {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) slots: SlotLayout,
    pub(crate) uniforms: UniformLayout,
    pub(crate) num_sums: usize,
    /// The values of the uniforms that are constants.
    pub(crate) constants: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Instruction {
    pub(crate) action: Action,
    /// The index of its [`Destination`].
    pub(crate) target: u32,
    /// Sources that the action does not read repeat the first. The target slot may be among them.
    pub(crate) sources: [Source; 3],
}

/// The slot that an instruction writes, or the sum that it adds to.
#[derive(Clone, Copy)]
pub(super) enum Destination {
    Slot(usize),
    Sum(usize),
}

impl Instruction {
    pub(super) fn destination(self) -> Destination {
        let index = self.target as usize;
        if self.action.writes_slot() { Destination::Slot(index) } else { Destination::Sum(index) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Slot(u32),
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
    /// A tape's operation, with at least one source in a slot. A pick chooses among the uniforms
    /// from x to y, at the position in slot z.
    Op(Op),
    /// ±x·y ± z, with at most one minus, and one rounding where the processor can. x is a slot.
    /// With `chain`, the product is that of [`Op::ChainMul`].
    Fused { chain: bool, product: Sign, term: Sign },
    /// Adds ±x, over the block's scenarios, to a sum.
    Sum(Sign),
    /// Adds ±x·y to a sum, with the product of [`Op::ChainMul`]. x is a slot.
    Dot(Sign),
}

impl Action {
    pub(crate) fn writes_slot(self) -> bool {
        !matches!(self, Self::Sum(_) | Self::Dot(_))
    }

    pub(super) fn num_sources(self) -> usize {
        match self {
            Self::Copy | Self::Sum(_) => 1,
            Self::Dot(_) => 2,
            Self::Fused { .. } => 3,
            Self::Op(op) => op.arity(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Program {
    /// Chooses the instructions for `body`, every operation of which varies between scenarios.
    ///
    /// The inputs of `body` are the job's per-scenario inputs, and then the computed uniforms. Its
    /// outputs are the job's results, then the columns for the scatters, and then what is summed.
    pub(super) fn new(
        body: Tape,
        job: &Job,
        num_scatter_columns: usize,
        budget: MemoryBudget,
        observe: &mut PassObserver,
    ) -> Result<Self> {
        let (given, results) = (job.given(), job.results());
        let per_scenario = &given.per_scenario_inputs;
        let constants = body.constants().to_vec();
        let uniforms = UniformLayout::new(body.num_inputs() - per_scenario.len(), constants.len());
        // Until slots are assigned, each node has a scratch slot to itself.
        let slots =
            SlotLayout::new(given.len(), results.len() + num_scatter_columns, body.num_nodes());
        let source = |node: usize| {
            let slot = |index: usize| Source::Slot(index as u32);
            let uniform = |index: usize| Source::Uniform(index as u32);
            let index = body.leaf_index(node);
            match body.op(node) {
                Op::Draw => slot(given.draws.start + index),
                Op::Input if index < per_scenario.len() => slot(per_scenario.start + index),
                Op::Input => uniform(uniforms.computed.start + index - per_scenario.len()),
                Op::Const => uniform(uniforms.constants.start + index),
                _ => slot(slots.scratch.start + node),
            }
        };
        let instructions = fuse(&body, slots.results.clone(), source);
        let num_sums = body.num_outputs() - slots.results.len();
        drop(body);
        observe("fuse", PassSize::Instructions(instructions.len()));

        // The forward sweep ends once the model's own outputs and its guard column are written.
        let forward_results = slots.results.start..slots.results.start + results.guard.end;
        let is_forward_result = |own: &Instruction| {
            own.action == Action::Copy && forward_results.contains(&(own.target as usize))
        };
        let forward_len = instructions.iter().rposition(is_forward_result).map_or(0, |at| at + 1);
        let (instructions, num_slots) = assign_slots_within(
            instructions,
            forward_len,
            slots.scratch.start,
            slots.scratch.len(),
            budget,
        )?;
        observe("assign slots", PassSize::Instructions(instructions.len()));

        let slots = SlotLayout { scratch: slots.scratch.start..num_slots, ..slots };
        let program = Self { instructions, slots, uniforms, num_sums, constants };
        debug_assert_eq!(program.verify(), Ok(()));
        Ok(program)
    }

    /// The program of one operation, whose operands are the given columns.
    pub(crate) fn of_op(op: Op) -> Self {
        let arity = op.arity() as u32;
        let sources = [0, 1, 2].map(|which| Source::Slot(if which < arity { which } else { 0 }));
        Self {
            instructions: vec![Instruction { action: Action::Op(op), target: arity, sources }],
            slots: SlotLayout::new(op.arity(), 1, 0),
            uniforms: UniformLayout::new(0, 0),
            num_sums: 0,
            constants: Vec::new(),
        }
    }

    /// A source's value, if no input changes it.
    pub(crate) fn constant(&self, source: Source) -> Option<f64> {
        let Source::Uniform(index) = source else { return None };
        self.constants.get((index as usize).checked_sub(self.uniforms.constants.start)?).copied()
    }
}
