//! Explaining a mean that is not finite: which scenarios, and which operation.
//!
//! The fast pass only sees that a group's sum went wrong. A second pass, with each scenario's own
//! gradient, counts the culprits, and the tape's scalar sweeps then take the first one apart.

use std::ops::Range;

use super::{groups::Groups, run::Run};
use crate::{
    Error, Op, Origin, Result, Tape,
    compile::{Gradients, Job},
    engines::{LANE_MULTIPLE, Worker},
};

/// The scenarios that are not finite.
#[derive(Clone, Copy, Default)]
struct Census {
    count: u64,
    /// The first of them, and its first such number.
    first: Option<(u64, usize)>,
}

impl Census {
    fn merge(self, later: Self) -> Self {
        Self { count: self.count + later.count, first: self.first.or(later.first) }
    }
}

impl Run<'_> {
    /// The error for a run in which the mean of `number` failed. `suspects` reach to its end.
    pub(super) fn explain_not_finite(&self, suspects: Range<u64>, number: usize) -> Error {
        let scenarios = suspects.end;
        let explain = || {
            let stage = self.prepared.stage(Gradients::PerScenario)?;
            let groups = Groups::new(suspects, self.prepared.work);
            let census = |worker: &mut dyn Worker, group| self.census(&stage.job, worker, group);
            let Census { count, first } =
                self.over_groups(stage, &groups, census, Census::merge)?;
            let Some((first, number)) = first else {
                return Ok(Error::Overflow { what: self.prepared.describe(number) });
            };
            let (what, origin) =
                (self.prepared.describe(number), self.origin(&stage.job, first, number)?);
            Ok(Error::NonFiniteScenarios { count, scenarios, first, what, origin })
        };
        explain().unwrap_or_else(|error| error)
    }

    fn census(&self, job: &Job, worker: &mut dyn Worker, group: Range<u64>) -> Result<Census> {
        let mut census = Census::default();
        self.over_blocks(job, worker, group, |block| {
            for lane in 0..block.len() {
                if let Some(number) =
                    job.number_columns().position(|c| !block.column(c)[lane].is_finite())
                {
                    census = census.merge(Census {
                        count: 1,
                        first: Some((block.first + lane as u64, number)),
                    });
                }
            }
        })?;
        Ok(census)
    }

    fn origin(&self, job: &Job, scenario: u64, number: usize) -> Result<Option<Box<Origin>>> {
        let tape = &job.tape;
        let mut columns = vec![0.0; job.num_given() * LANE_MULTIPLE];
        self.feed.fill(scenario, 1, LANE_MULTIPLE, &mut columns)?;
        let given: Vec<_> = columns.into_iter().step_by(LANE_MULTIPLE).collect();
        let (mut inputs, mut values) = (self.inputs.to_vec(), Vec::new());
        job.sweep_forward(&given, &mut inputs, &mut values);

        let (output, input) = self.prepared.locate(number);
        let output = tape.output_nodes[output] as usize;
        let node = match input {
            None => value_origin(tape, &values, output),
            Some(input) => derivative_origin(
                tape,
                &values,
                output,
                tape.input_nodes[job.wanted[input]] as usize,
            ),
        };
        Ok(node.map(|node| {
            Box::new(Origin {
                operation: tape.op(node).name(),
                operands: tape.operands(node).map(|operand| values[operand]).collect(),
                in_derivative: input.is_some(),
                at: tape.source(node).clone(),
            })
        }))
    }
}

/// Follows what is not finite from `output` back to the node that made it. One in a losing branch,
/// which does no harm, is not blamed.
fn value_origin(tape: &Tape, values: &[f64], output: usize) -> Option<usize> {
    let cause = |&node: &usize| {
        let suspects = tape.operands(node).enumerate().filter(|&(which, operand)| {
            let matters = match tape.op(node) {
                Op::Select => {
                    which == if values[tape.operands[node][0] as usize] != 0.0 { 1 } else { 2 }
                }
                // These give NaN only if given it.
                Op::Min | Op::Max => values[operand] == values[node] || values[operand].is_nan(),
                _ => true,
            };
            matters && !values[operand].is_finite() && tape.op(operand) != Op::Const
        });
        suspects.map(|(_, operand)| operand).min_by_key(|&operand| !values[operand].is_nan())
    };
    std::iter::successors((!values[output].is_finite()).then_some(output), cause).last()
}

/// The node whose rule first made what reaches `input` not finite, in a sweep back from `output`.
fn derivative_origin(tape: &Tape, values: &[f64], output: usize, input: usize) -> Option<usize> {
    let mut adjoints = vec![0.0; tape.num_nodes()];
    let mut blame = vec![None; tape.num_nodes()];
    adjoints[output] = 1.0;
    for node in (0..=output).rev() {
        tape.pull_node(node, values, adjoints[node], |operand, part| {
            adjoints[operand] += part;
            if !adjoints[operand].is_finite() && blame[operand].is_none() {
                blame[operand] = blame[node].or(Some(node));
            }
        });
    }
    blame[input]
}
