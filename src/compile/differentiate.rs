//! Making the derivative a tape, by recording the sweeps.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Gradients, Job, PassObserver, PassSize, split::Split, tables::Scatter};
use crate::{
    DualVec, Error, Limit, Op, Result, Tape, Var,
    num::{accumulate, is_zero},
    record::record_function,
};

/// The directions in one forward sweep. A value is kept from sweep to sweep, and a tangent is not.
pub(crate) const DIRECTIONS: usize = 8;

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
    /// From the frontier and the draws to the job's results, then to the columns of the scatters,
    /// and then to what is summed.
    pub(super) derivative: Tape,
    pub(super) summed: Summed,
}

/// Where the sums over scenarios belong.
#[derive(Default)]
pub(super) struct Summed {
    /// Whether places are in the frontier, rather than among the wanted inputs.
    pub(super) at_frontier: bool,
    /// For each output, the places of the program's sums, in their order.
    pub(super) sums: Vec<Vec<usize>>,
    /// And those of the bins, to which the scatters add, a table at a time.
    pub(super) bins: Vec<Vec<Range<usize>>>,
    pub(super) num_bins: usize,
    pub(super) scatters: Vec<Scatter>,
    pub(super) num_columns: usize,
}

/// An output's derivatives.
#[derive(Clone, Default)]
struct Row {
    /// In each variable, but for what the picks add.
    entries: Vec<Var>,
    /// The inputs that are a table, the position in it, and the adjoint.
    picks: Vec<(Range<usize>, usize, Var)>,
}

impl Stages {
    /// `model` is the job's tape, with its guards as an output.
    pub(super) fn new(
        job: &Job,
        model: &Tape,
        mode: Mode,
        observe: &mut PassObserver,
    ) -> Result<Self> {
        let at_frontier = (job.gradients, mode) == (Gradients::Summed, Mode::Reverse);
        let (Split { prologue, mut body }, variables) = if at_frontier {
            split_at_shared_work(job, model)
        } else {
            split_at_inputs(job, model)
        };
        observe("hoist prologue", PassSize::Nodes(body.num_nodes()));
        // The reverse sweep then leaves alone what no wanted input moves.
        body.restrict_activity(&variables);
        let (sums, bins) = (vec![Vec::new(); job.num_reported], vec![Vec::new(); job.num_reported]);
        let mut summed = Summed { at_frontier, sums, bins, ..Summed::default() };
        let derivative = record_function(&body, 0, |inputs, draws| {
            // Tangents come first, so that each is recorded beside its value and neither is stored.
            let forward =
                (mode == Mode::Forward).then(|| tangents(&body, inputs, draws, &variables));
            let mut values = Vec::new();
            body.sweep_forward(inputs, draws, &mut values);
            let mut results: Vec<_> = body.output_nodes().map(|node| values[node]).collect();
            let rows: Box<dyn Iterator<Item = Row>> = match forward {
                _ if variables.is_empty() => return results,
                Some(rows) => Box::new(rows.into_iter()),
                None => Box::new(
                    (0..).map(|output| adjoints(&body, &values, output, &variables, at_frontier)),
                ),
            };
            let (mut columns, mut sums) = (Vec::new(), Vec::new());
            for (output, Row { entries, picks }) in rows.take(job.num_reported).enumerate() {
                summed.add_scatters(output, picks, &values, &mut columns);
                for (place, entry) in entries.into_iter().enumerate() {
                    if job.gradients == Gradients::PerScenario {
                        results.push(entry);
                    } else if !is_zero(entry) {
                        sums.push(entry);
                        summed.sums[output].push(if at_frontier {
                            variables[place]
                        } else {
                            place
                        });
                    }
                }
            }
            summed.num_columns = columns.len();
            [results, columns, sums].concat()
        })
        .map_err(|error| match error {
            Error::TooLarge { what, limit } => {
                Error::TooLarge { what: format!("with its derivatives, {what}"), limit }
            }
            other => other,
        })?;
        Limit::TableSums.check(summed.num_bins, "the work of the look-ups' derivatives")?;
        observe("differentiate", PassSize::Nodes(derivative.num_nodes()));
        Ok(Self { prologue, derivative, summed })
    }
}

impl Summed {
    /// Gives each of an output's tables its bins, and each position and adjoint a column.
    fn add_scatters(
        &mut self,
        output: usize,
        picks: Vec<(Range<usize>, usize, Var)>,
        values: &[Var],
        columns: &mut Vec<Var>,
    ) {
        if picks.is_empty() {
            return;
        }
        let (mut tables, mut known) = (FxHashMap::default(), FxHashMap::default());
        let mut column = |value| {
            columns.push(value);
            columns.len() - 1
        };
        for (table, position, adjoint) in picks {
            let first = *tables.entry(table.clone()).or_insert_with(|| {
                self.bins[output].push(table.clone());
                self.num_bins += table.len();
                self.num_bins - table.len()
            });
            let positions = *known.entry(position).or_insert_with(|| column(values[position]));
            self.scatters.push(Scatter {
                positions,
                adjoints: column(adjoint),
                first,
                len: table.len(),
            });
        }
    }
}

/// The chain rule is linear in the adjoint, so for means the frontier's adjoints can be summed over
/// scenarios first, and carried through the prologue once. Also gives the frontier nodes that move.
fn split_at_shared_work(job: &Job, model: &Tape) -> (Split, Vec<usize>) {
    let split = Split::new(model, &job.fed);
    let prologue = &split.prologue;
    let moves = prologue.downstream(job.wanted.iter().map(|&input| prologue.input_ids()[input]));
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

/// An output's derivatives in `variables`. To `scatter` is to leave picks, whose tables are then
/// inputs, to the caller.
fn adjoints(tape: &Tape, values: &[Var], output: usize, variables: &[usize], scatter: bool) -> Row {
    let (mut adjoints, mut picks) = (vec![Var::from(0.0); tape.num_nodes()], Vec::new());
    let end = tape.output_nodes[output] as usize;
    adjoints[end] = Var::from(f64::from(tape.is_active(end)));
    for node in (0..=end).rev() {
        let adjoint = adjoints[node];
        if !(scatter && tape.op(node) == Op::Pick) {
            tape.pull_node(node, values, adjoint, |n, part| accumulate(&mut adjoints[n], part));
            continue;
        }
        let (table, position) = tape.table(node);
        if !is_zero(adjoint) && tape.is_active(table.end - 1) {
            let first = tape.leaf_index(table.start);
            picks.push((first..first + table.len(), position, adjoint));
        }
    }
    let entries = variables.iter().map(|&input| adjoints[tape.input_node(input)]);
    Row { entries: entries.collect(), picks }
}

/// Every output's, in forward mode. The sweeps record their values again, and the recorder shares
/// them.
fn tangents(tape: &Tape, inputs: &[Var], draws: &[Var], variables: &[usize]) -> Vec<Row> {
    let still = |numbers: &[Var]| {
        numbers.iter().map(|&x| DualVec::<DIRECTIONS, _>::moving(x, None)).collect::<Vec<_>>()
    };
    let (mut rows, mut values) = (vec![Row::default(); tape.num_outputs()], Vec::new());
    for variables in variables.chunks(DIRECTIONS) {
        let mut duals = still(inputs);
        for (direction, &input) in variables.iter().enumerate() {
            duals[input] = DualVec::moving(inputs[input], Some(direction));
        }
        tape.sweep_forward(&duals, &still(draws), &mut values);
        for (row, node) in rows.iter_mut().zip(tape.output_nodes()) {
            row.entries.extend(&values[node].tangents[..variables.len()]);
        }
    }
    rows
}
