//! Taking a chunk apart into its shape and its arguments.

use super::{Bank, Shape, ShapeStep, StepOperand, cut::Chunk, flow::DataFlow, on_columns};
use crate::compile::Source;

/// A chunk's shape, and its arguments in the order that [`Shape::num_fixed_arguments`] describes.
pub(super) fn shape(flow: &DataFlow, chunk: Chunk) -> (Shape, Vec<u32>) {
    let mut outer = OuterOperands {
        flow,
        chunk,
        invariants: Vec::new(),
        carried: Vec::new(),
        streamed: Vec::new(),
        read_back: vec![false; chunk.period],
    };
    let step = |step: usize| ShapeStep {
        action: flow.program.instructions[chunk.start + step].action,
        operands: [0, 1, 2].map(|which| outer.operand(step, which)),
    };
    let steps = Vec::from_iter((0..chunk.period).map(step));

    let (last, mut stores, mut final_stores) = (chunk.iterations - 1, Vec::new(), Vec::new());
    for step in 0..chunk.period {
        let escapes = |iteration| flow.outlives(outer.at(iteration, step), chunk.end());
        if outer.read_back[step] || (0..last).any(escapes) {
            stores.push(step);
        } else if escapes(last) {
            final_stores.push(step);
        }
    }

    let target = |iteration, step| on_columns(flow.program, outer.at(iteration, step)).target;
    let initial = outer.invariants.iter().chain(outer.carried.iter().map(|(source, _)| source));
    let mut arguments = Vec::from_iter(initial.map(|&source| index(source)));
    arguments.extend(final_stores.iter().map(|&step| target(last, step)));
    for iteration in 0..chunk.iterations {
        arguments.extend(outer.streamed.iter().map(|sources| index(sources[iteration])));
        arguments.extend(stores.iter().map(|&step| target(iteration, step)));
    }
    let shape = Shape {
        steps,
        invariants: outer.invariants.into_iter().map(bank).collect(),
        carried: outer.carried.into_iter().map(|(source, step)| (bank(source), step)).collect(),
        streamed: outer.streamed.into_iter().map(|sources| bank(sources[0])).collect(),
        stores,
        final_stores,
    };
    (shape, arguments)
}

/// The values that a chunk reads from outside an iteration, collected as its steps are visited.
struct OuterOperands<'a> {
    flow: &'a DataFlow<'a>,
    chunk: Chunk,
    invariants: Vec<Source>,
    /// Each one's source in the first iteration, and the step that gives it for the next.
    carried: Vec<(Source, usize)>,
    /// Each one's source in every iteration.
    streamed: Vec<Vec<Source>>,
    /// For each step, whether a later iteration streams its value from memory.
    read_back: Vec<bool>,
}

impl OuterOperands<'_> {
    fn at(&self, iteration: usize, step: usize) -> usize {
        self.chunk.start + iteration * self.chunk.period + step
    }

    fn operand(&mut self, step: usize, which: usize) -> StepOperand {
        let (flow, Chunk { start, period, iterations }) = (self.flow, self.chunk);
        let at = |iteration| start + iteration * period + step;
        let source = |iteration| on_columns(flow.program, at(iteration)).sources[which];
        // Counted from the start of the chunk.
        let writer = |iteration| Some(flow.writer_since(start, at(iteration), which)? - start);

        if let Some(step) = writer(0) {
            return StepOperand::Step(step);
        }
        if iterations > 1 {
            if (1..iterations).all(|n| writer(n).is_none() && source(n) == source(0)) {
                return StepOperand::Invariant(position(&mut self.invariants, source(0)));
            }
            if let Some(step) = writer(1)
                && (2..iterations).all(|n| writer(n) == Some((n - 1) * period + step))
            {
                return StepOperand::Carried(position(&mut self.carried, (source(0), step)));
            }
        }
        (1..iterations).filter_map(writer).for_each(|at| self.read_back[at % period] = true);
        StepOperand::Streamed(position(&mut self.streamed, (0..iterations).map(source).collect()))
    }
}

/// Where `item` is in `list`, to which it is added if it is new.
fn position<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

fn bank(source: Source) -> Bank {
    source.slot().map_or(Bank::Uniforms, |_| Bank::Columns)
}

fn index(source: Source) -> u32 {
    let (Source::Slot(index) | Source::Uniform(index)) = source;
    index
}
