//! Explaining a mean that is not finite: which scenarios, and which operation.
//!
//! The pass for means sees only that a group's sum is not finite. A second pass, with each
//! scenario's own gradient, counts the scenarios at fault. The tape's scalar sweeps then trace the
//! first of them to an operation.

use std::ops::Range;

use super::{pass::ScenarioPass, rows::RowsPass};
use crate::{Error, NonFiniteRows, Op, Origin, Result, Tape};

/// The error for a pass over `scenarios` in which the mean at `index` of the layout was not finite,
/// first in the group that starts at scenario `from`.
pub(crate) fn explain_not_finite(
    pass: &ScenarioPass,
    scenarios: Range<u64>,
    from: u64,
    index: usize,
) -> Error {
    let layout = &pass.plan.layout;
    let explain = || {
        if !layout.first_order().contains(&index) {
            return Ok(Error::setting(format!(
                "{} is not finite in a scenario from {from} on: either the curvature is \
                     infinite there, or a bump leaves the model's domain and must be smaller",
                layout.describe(index)
            )));
        }
        let Some(NonFiniteRows { count, first, column }) =
            RowsPass::new(pass, from..scenarios.end).find_non_finite()?
        else {
            return Ok(Error::Overflow { what: layout.describe(index) });
        };
        let (what, origin) = (layout.describe(column), origin(pass, first, column)?);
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

/// The operation that made the result at `index` not finite in this scenario.
fn origin(pass: &ScenarioPass, scenario: u64, index: usize) -> Result<Option<Box<Origin>>> {
    let job = pass.plan.job();
    let (tape, given) = (&job.tape, pass.data.scenario(scenario)?);
    let (mut inputs, mut values) = (pass.inputs.clone(), Vec::new());
    job.sweep_forward(&given, &mut inputs, &mut values);

    let (output, input) = pass.plan.layout.locate(index);
    let output = tape.output_nodes[output] as usize;
    let node = match input {
        None => value_origin(tape, &values, output),
        Some(input) => derivative_origin(tape, &values, output, tape.input_node(job.wrt[input])),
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

/// Follows a value that is not finite from `output` back to the node that first made one. An
/// operand that a `select`, `min` or `max` did not choose does no harm, and is not blamed.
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
                        which
                            == if values[tape.operand_table()[node][0] as usize] != 0.0 {
                                1
                            } else {
                                2
                            }
                    }
                    // The result is one of the operands, and is NaN only if an operand is.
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

/// In a reverse sweep from `output`, the node whose derivative rule first made an adjoint not
/// finite on the way to `input`.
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
