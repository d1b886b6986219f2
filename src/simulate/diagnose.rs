//! Explaining a mean that is not finite: which scenarios, and which operation.
//!
//! The fast pass only sees that a group's sum went wrong. A second pass, with each scenario's own
//! gradient, counts the culprits, and the tape's scalar sweeps then take the first one apart.

use std::ops::Range;

use super::{NonFiniteRows, run::Run};
use crate::{Error, Op, Origin, Result, Tape};

impl Run<'_> {
    /// The error for a pass over `scenarios` in which, `from` one on, the mean of `number` failed.
    pub(super) fn explain_not_finite(
        &self,
        scenarios: Range<u64>,
        from: u64,
        number: usize,
    ) -> Error {
        let layout = &self.prepared.layout;
        let explain = || {
            if number >= layout.len() {
                return Ok(Error::setting(format!(
                    "{} is not finite in a scenario from {from} on: either the curvature is \
                     infinite there, or a bump leaves the model's domain and must be smaller",
                    layout.describe(number)
                )));
            }
            let Some(NonFiniteRows { count, first, column }) = self.census(from..scenarios.end)?
            else {
                return Ok(Error::Overflow { what: layout.describe(number) });
            };
            let (what, origin) = (layout.describe(column), self.origin(first, column)?);
            Ok(Error::NonFiniteScenarios {
                count,
                scenarios: scenarios.end - scenarios.start,
                first,
                what,
                origin,
            })
        };
        explain().unwrap_or_else(|error| error)
    }

    fn origin(&self, scenario: u64, number: usize) -> Result<Option<Box<Origin>>> {
        let job = self.prepared.job();
        let (tape, given) = (&job.tape, self.feed.scenario(scenario)?);
        let (mut inputs, mut values) = (self.inputs.clone(), Vec::new());
        job.sweep_forward(&given, &mut inputs, &mut values);

        let (output, input) = self.prepared.layout.locate(number);
        let output = tape.output_nodes[output] as usize;
        let node = match input {
            None => value_origin(tape, &values, output),
            Some(input) => {
                derivative_origin(tape, &values, output, tape.input_node(job.wanted[input]))
            }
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
        let (op, operands) = tape.resolved(tape.op(node), node, values);
        let operands = match tape.op(node) {
            Op::Pick => [tape.table(node).1, operands[1] as usize, 0],
            _ => operands.map(|operand| operand as usize),
        };
        let suspects =
            operands.into_iter().take(op.arity()).enumerate().filter(|&(which, operand)| {
                let matters = match tape.op(node).unmarked() {
                    Op::Entry => which == 1,
                    Op::Select => {
                        let mask = values[tape.operand_table()[node][0] as usize];
                        which == if mask != 0.0 { 1 } else { 2 }
                    }
                    // These give NaN only if given it.
                    Op::Min | Op::Max => {
                        values[operand] == values[node] || values[operand].is_nan()
                    }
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
