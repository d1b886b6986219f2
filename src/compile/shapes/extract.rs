//! Taking a segment apart into its shape and its arguments.

use super::{Bank, Operand, Shape, Step, cut::Segment, flow::Flow, on_columns};
use crate::compile::Source;

/// The arguments are in the order that [`Shape::num_fixed_arguments`] describes.
pub(super) fn shape(flow: &Flow, segment: Segment) -> (Shape, Vec<u32>) {
    let mut parts = Parts {
        flow,
        segment,
        invariants: Vec::new(),
        carried: Vec::new(),
        streamed: Vec::new(),
        read_back: vec![false; segment.period],
    };
    let step = |step: usize| Step {
        action: flow.program.instructions[segment.start + step].action,
        operands: [0, 1, 2].map(|which| parts.operand(step, which)),
    };
    let steps = Vec::from_iter((0..segment.period).map(step));

    let (last, mut stores, mut final_stores) = (segment.iterations - 1, Vec::new(), Vec::new());
    for step in 0..segment.period {
        let escapes = |iteration| flow.outlives(parts.at(iteration, step), segment.end());
        if parts.read_back[step] || (0..last).any(escapes) {
            stores.push(step);
        } else if escapes(last) {
            final_stores.push(step);
        }
    }

    let target = |iteration, step| on_columns(flow.program, parts.at(iteration, step)).target;
    let initial = parts.invariants.iter().chain(parts.carried.iter().map(|(source, _)| source));
    let mut arguments = Vec::from_iter(initial.map(|&source| index(source)));
    arguments.extend(final_stores.iter().map(|&step| target(last, step)));
    for iteration in 0..segment.iterations {
        arguments.extend(parts.streamed.iter().map(|sources| index(sources[iteration])));
        arguments.extend(stores.iter().map(|&step| target(iteration, step)));
    }
    let shape = Shape {
        steps,
        invariants: parts.invariants.into_iter().map(bank).collect(),
        carried: parts.carried.into_iter().map(|(source, step)| (bank(source), step)).collect(),
        streamed: parts.streamed.into_iter().map(|sources| bank(sources[0])).collect(),
        stores,
        final_stores,
    };
    (shape, arguments)
}

/// The values that a segment reads from outside an iteration, as far as they are known.
struct Parts<'a> {
    flow: &'a Flow<'a>,
    segment: Segment,
    invariants: Vec<Source>,
    /// Each one's source in the first iteration, and the step that gives it for the next.
    carried: Vec<(Source, usize)>,
    /// Each one's source in every iteration.
    streamed: Vec<Vec<Source>>,
    /// For each step, whether a later iteration streams its value from memory.
    read_back: Vec<bool>,
}

impl Parts<'_> {
    fn at(&self, iteration: usize, step: usize) -> usize {
        self.segment.start + iteration * self.segment.period + step
    }

    fn operand(&mut self, step: usize, which: usize) -> Operand {
        let (flow, Segment { start, period, iterations }) = (self.flow, self.segment);
        let at = |iteration| start + iteration * period + step;
        let source = |iteration| on_columns(flow.program, at(iteration)).sources[which];
        // Counted from the start of the segment.
        let writer = |iteration| Some(flow.writer_since(start, at(iteration), which)? - start);

        if let Some(step) = writer(0) {
            return Operand::Step(step);
        }
        if iterations > 1 {
            if (1..iterations).all(|n| writer(n).is_none() && source(n) == source(0)) {
                return Operand::Invariant(position(&mut self.invariants, source(0)));
            }
            if let Some(step) = writer(1)
                && (2..iterations).all(|n| writer(n) == Some((n - 1) * period + step))
            {
                return Operand::Carried(position(&mut self.carried, (source(0), step)));
            }
        }
        (1..iterations).filter_map(writer).for_each(|at| self.read_back[at % period] = true);
        Operand::Streamed(position(&mut self.streamed, (0..iterations).map(source).collect()))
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
