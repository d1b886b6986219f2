//! A program as a few shapes, each compiled once and driven from a table.
//!
//! A tape is unrolled loops, so the same stretches of instructions come back with other slots and
//! uniforms. A stretch's operations and inner wiring are its **shape**, and the indices that it is
//! applied to are its arguments. The size of the code then follows the model's source, and not the
//! tape's length. A shape that follows itself is a loop, which keeps in registers what it carries
//! from one iteration to the next. For the path `s = s * exp(drift + vol * z)`:
//!
//! | Step | Action | Operands | The table gives |
//! |---|---|---|---|
//! | 0 | x·y + z | `Streamed(0)`, `Invariant(0)`, `Invariant(1)` | z's column in each iteration, and the two uniforms once |
//! | 1 | exp | `Step(0)` | |
//! | 2 | x·y | `Carried(0)`, `Step(1)` | The column of the first s, and of the last |
//!
//! A shape that is used too seldom to fit the budget is left as single instructions. So an
//! interpreter is the limiting case, and the budget bounds the time to compile any program.

mod cut;
mod extract;
mod flow;

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Action, Program};
pub(crate) use flow::on_columns;

/// The code for one iteration. It is correct if each load comes before its first use, and the
/// stores come after the last step, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) steps: Vec<ShapeStep>,
    /// Read once, before the first iteration.
    pub(crate) invariants: Vec<Bank>,
    /// Read before the first iteration, and replaced after each by the value of this step.
    pub(crate) carried: Vec<(Bank, usize)>,
    /// Read in each iteration.
    pub(crate) streamed: Vec<Bank>,
    /// The steps whose values are stored in each iteration.
    pub(crate) stores: Vec<usize>,
    /// The steps whose values are stored only after the last iteration.
    pub(crate) final_stores: Vec<usize>,
}

/// An instruction, as [`on_columns`] gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShapeStep {
    pub(crate) action: Action,
    pub(crate) operands: [StepOperand; 3],
}

/// A position in one of a shape's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StepOperand {
    Step(usize),
    Invariant(usize),
    Carried(usize),
    Streamed(usize),
}

/// What an argument is an index into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bank {
    Columns,
    Uniforms,
}

impl Shape {
    /// A call's arguments start with this many: for the invariants, the carried values and the final
    /// stores.
    pub(crate) fn num_fixed_arguments(&self) -> usize {
        self.invariants.len() + self.carried.len() + self.final_stores.len()
    }

    /// After the fixed arguments come this many for each iteration: for the streamed values and
    /// the stores.
    pub(crate) fn num_iteration_arguments(&self) -> usize {
        self.streamed.len() + self.stores.len()
    }
}

/// Consecutive instructions of the program. Nothing stays in a register from one call to the next.
pub(crate) struct Call {
    pub(crate) instructions: Range<usize>,
    /// The shape that covers them, and its arguments. With none, they run one at a time.
    pub(crate) shape: Option<(usize, Vec<u32>)>,
}

/// A whole program, as its shapes and the calls that run it in order.
pub(crate) struct ShapeSchedule {
    pub(crate) shapes: Vec<Shape>,
    pub(crate) calls: Vec<Call>,
}

/// No call covers more instructions, so that a long program can be paused between calls.
const LONGEST_CALL: usize = 1 << 13;

impl ShapeSchedule {
    /// Keeps the shapes that cover the most instructions for their `cost`, within the `budget`.
    pub(crate) fn new(program: &Program, budget: usize, cost: impl Fn(&Shape) -> usize) -> Self {
        let (shapes, calls) = match budget {
            0 => (
                Vec::new(),
                vec![Call { instructions: 0..program.instructions.len(), shape: None }],
            ),
            _ => every_shape(program),
        };
        let mut covered = vec![0; shapes.len()];
        for Call { instructions, shape } in &calls {
            shape.iter().for_each(|&(shape, _)| covered[shape] += instructions.len());
        }
        let costs = Vec::from_iter(shapes.iter().map(cost));
        let mut ranked = Vec::from_iter(0..shapes.len());
        ranked.sort_by(|&a, &b| (covered[b] * costs[a]).cmp(&(covered[a] * costs[b])));

        let mut schedule = Self { shapes: Vec::new(), calls: Vec::new() };
        let (mut numbers, mut left) = (vec![None; shapes.len()], budget);
        for shape in ranked {
            let Some(rest) = left.checked_sub(costs[shape]) else { continue };
            (numbers[shape], left) = (Some(schedule.shapes.len()), rest);
            schedule.shapes.push(shapes[shape].clone());
        }
        for Call { instructions, shape } in calls {
            match shape.and_then(|(shape, arguments)| Some((numbers[shape]?, arguments))) {
                None => schedule.interpret(instructions),
                shape => schedule.calls.push(Call { instructions, shape }),
            }
        }
        schedule
    }

    fn interpret(&mut self, Range { mut start, end }: Range<usize>) {
        if let Some(before) = self.calls.pop_if(|call| call.shape.is_none()) {
            start = before.instructions.start;
        }
        let call = |start| Call { instructions: start..end.min(start + LONGEST_CALL), shape: None };
        self.calls.extend((start..end).step_by(LONGEST_CALL).map(call));
    }
}

/// The distinct shapes, in the order of their first use, and a call for each chunk.
fn every_shape(program: &Program) -> (Vec<Shape>, Vec<Call>) {
    let flow = flow::DataFlow::new(program);
    let (mut numbers, mut calls) = (FxHashMap::default(), Vec::new());
    for chunk in cut::chunks(&flow) {
        let ((shape, arguments), next) = (extract::shape(&flow, chunk), numbers.len());
        let shape = Some((*numbers.entry(shape).or_insert(next), arguments));
        calls.push(Call { instructions: chunk.start..chunk.end(), shape });
    }
    let mut shapes = Vec::from_iter(numbers);
    shapes.sort_unstable_by_key(|&(_, number)| number);
    (shapes.into_iter().map(|(shape, _)| shape).collect(), calls)
}

#[cfg(test)]
mod tests;
