//! Making the derivative a tape, by recording the sweeps.

use super::{Gradients, Job, split::Split};
use crate::{DualVec, Error, Result, Tape, Var, num::is_zero, record::record_function};

/// The directions in one forward sweep. A value is kept from sweep to sweep, and a tangent is not.
const DIRECTIONS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// A sweep of adjoints for each output.
    Reverse,
    /// Likewise, but each scenario's adjoints go all the way to the inputs. It is slower, and is for
    /// inputs at which [`Prologue::is_singular`](super::Prologue::is_singular).
    ReverseToInputs,
    /// A tangent for each input.
    Forward,
}

pub(super) struct Stages {
    /// From the inputs to the frontier, which starts with the fed inputs.
    pub(super) prologue: Tape,
    /// From the frontier and the draws to the job's results, and then to what is summed.
    pub(super) derivative: Tape,
    pub(super) summed: Summed,
}

/// For each output, what its derivatives are summed in, in the order of the sums.
pub(super) enum Summed {
    /// Places in the frontier.
    AtFrontier(Vec<Vec<usize>>),
    /// Places among the wanted inputs.
    AtInputs(Vec<Vec<usize>>),
}

impl Stages {
    /// `model` is the job's tape, with its guards as an output.
    pub(super) fn new(job: &Job, model: &Tape, mode: Mode) -> Result<Self> {
        let at_frontier = (job.gradients, mode) == (Gradients::Summed, Mode::Reverse);
        let (Split { prologue, mut body }, variables) = if at_frontier {
            split_at_shared_work(job, model)
        } else {
            split_at_inputs(job, model)
        };
        // The reverse sweep then leaves alone what no wanted input moves.
        body.active = body.moved_by(&variables);
        let mut summed = vec![Vec::new(); job.tape.num_outputs()];
        let derivative = record_function(&body, 0, |inputs, draws| {
            let mut values = Vec::new();
            body.sweep_forward(inputs, draws, &mut values);
            let mut results: Vec<_> = body.output_nodes().map(|node| values[node]).collect();
            let rows: Box<dyn Iterator<Item = Vec<Var>>> = match mode {
                _ if variables.is_empty() => return results,
                Mode::Forward => Box::new(tangents(&body, inputs, draws, &variables).into_iter()),
                Mode::Reverse | Mode::ReverseToInputs => {
                    Box::new(adjoints(&body, &values, &variables))
                }
            };
            // The guard output comes last, and has no place in `summed`.
            for (summed, row) in summed.iter_mut().zip(rows) {
                for (place, entry) in row.into_iter().enumerate() {
                    if job.gradients == Gradients::PerScenario {
                        results.push(entry);
                    } else if !is_zero(entry) {
                        results.push(entry);
                        summed.push(if at_frontier { variables[place] } else { place });
                    }
                }
            }
            results
        })
        .map_err(|error| match error {
            Error::TooLarge { what } => {
                Error::TooLarge { what: format!("with its derivatives, {what}") }
            }
            other => other,
        })?;
        let summed =
            if at_frontier { Summed::AtFrontier(summed) } else { Summed::AtInputs(summed) };
        Ok(Self { prologue, derivative, summed })
    }
}

/// The chain rule is linear in the adjoint, so for means the frontier's adjoints can be summed over
/// scenarios first, and carried through the prologue once. Also gives the frontier nodes that move.
fn split_at_shared_work(job: &Job, model: &Tape) -> (Split, Vec<usize>) {
    let split = Split::new(model, &job.fed);
    let prologue = &split.prologue;
    let moves = prologue.downstream(job.wanted.iter().map(|&input| prologue.input_nodes[input]));
    let moving = prologue
        .output_nodes()
        .enumerate()
        .filter(|&(_, node)| moves[node])
        .map(|(place, _)| place)
        .collect();
    (split, moving)
}

/// A prologue that only puts the fed inputs first. Also gives the places of the wanted ones.
fn split_at_inputs(job: &Job, model: &Tape) -> (Split, Vec<usize>) {
    let mut order = job.fed.clone();
    let mut places = vec![None; model.num_inputs()];
    order.iter().enumerate().for_each(|(place, &input)| places[input] = Some(place));
    for (input, place) in places.iter_mut().enumerate().filter(|(_, place)| place.is_none()) {
        *place = Some(order.len());
        order.push(input);
    }
    (Split::new(model, &order), job.wanted.iter().filter_map(|&input| places[input]).collect())
}

/// For each output, its derivatives in `variables`. A sweep is recorded only when its row is taken.
fn adjoints(tape: &Tape, values: &[Var], variables: &[usize]) -> impl Iterator<Item = Vec<Var>> {
    let mut adjoints = Vec::new();
    (0..tape.num_outputs()).map(move |output| {
        tape.sweep_back(values, [(output, Var::from(1.0))], &mut adjoints);
        variables.iter().map(|&input| adjoints[tape.input_nodes[input] as usize]).collect()
    })
}

/// The same rows in forward mode. The sweeps record their values again, and the recorder shares
/// them.
fn tangents(tape: &Tape, inputs: &[Var], draws: &[Var], variables: &[usize]) -> Vec<Vec<Var>> {
    let still = |numbers: &[Var]| {
        numbers.iter().map(|&x| DualVec::<DIRECTIONS, _>::moving(x, None)).collect::<Vec<_>>()
    };
    let (mut rows, mut values) = (vec![Vec::new(); tape.num_outputs()], Vec::new());
    for variables in variables.chunks(DIRECTIONS) {
        let mut duals = still(inputs);
        for (direction, &input) in variables.iter().enumerate() {
            duals[input] = DualVec::moving(inputs[input], Some(direction));
        }
        tape.sweep_forward(&duals, &still(draws), &mut values);
        for (row, node) in rows.iter_mut().zip(tape.output_nodes()) {
            row.extend(&values[node].tangents[..variables.len()]);
        }
    }
    rows
}
