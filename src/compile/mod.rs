//! From a tape to a [`Program`]: hoist what does not vary, differentiate the rest, assign slots.
//!
//! ```text
//! inputs ── prologue ─→ frontier ── setup ─→ uniforms ─┐
//!                                          draws, fed ─┴─ program ─→ results, sums
//! gradient ←─ prologue, swept back ←─ frontier's adjoints ←───────────────────┘
//! ```

mod differentiate;
mod explain;
mod fuse;
mod job;
mod layout;
mod listing;
mod program;
mod rematerialise;
mod shapes;
mod slots;
mod split;
mod tables;
mod verify;

pub(crate) use differentiate::{DIRECTIONS, Mode};
use differentiate::{Differentiated, SumPlan};
pub(crate) use explain::explain;
use explain::{PassObserver, PassSize};
pub(crate) use job::{Gradients, Job};
use layout::{GivenLayout, ResultLayout, SlotLayout, UniformLayout};
use program::Destination;
pub(crate) use program::{Action, Instruction, Program, Sign, Source};
pub(crate) use rematerialise::Room;
pub(crate) use shapes::{Bank, Call, Operand, Schedule, Shape, on_columns};
use split::Split;
pub(crate) use tables::Scatter;
use tables::{Bins, without_varying_tables};

use crate::{Op, Result, Tape};

/// What is left of a job beside its [`Program`]: the work that all scenarios share.
pub(crate) struct Compiled {
    /// From the inputs to the frontier, where what does not vary meets what does.
    prologue: Tape,
    /// From the frontier to the program's uniforms: what the derivative adds that does not vary.
    setup: Tape,
    /// The values of the uniforms that are constants.
    constants: Vec<f64>,
    sums: SumPlan,
    /// The prologue's nodes for the inputs whose sensitivities are wanted.
    wanted: Vec<usize>,
    num_fed: usize,
}

/// The part of a run that is computed once.
pub(crate) struct Prologue<'a> {
    compiled: &'a Compiled,
    values: Vec<f64>,
    adjoints: Vec<f64>,
    bins: Bins,
}

impl Compiled {
    pub(crate) fn new(job: &Job, mode: Mode, room: Room) -> Result<(Self, Program)> {
        Self::observed(job, mode, room, &mut |_, _| {})
    }

    /// Runs the passes in order, and tells `observe` as each ends.
    fn observed(
        job: &Job,
        mode: Mode,
        room: Room,
        observe: &mut PassObserver,
    ) -> Result<(Self, Program)> {
        let model = with_guard_output(&job.tape);
        observe("lower guards", PassSize::Nodes(model.num_nodes()));
        let model = without_varying_tables(model, &job.fed)?;
        observe("lower tables", PassSize::Nodes(model.num_nodes()));
        let Differentiated { prologue, derivative, sums } =
            Differentiated::new(job, &model, mode, observe)?;
        drop(model);
        let Split { prologue: setup, body } =
            Split::new(&derivative, &Vec::from_iter(0..job.fed.len()));
        drop(derivative);
        observe("hoist setup", PassSize::Nodes(body.num_nodes()));
        let (constants, num_fed) = (body.constants().to_vec(), job.fed.len());
        let wanted = job.wanted.iter().map(|&input| prologue.input_node(input)).collect();
        let program = Program::new(body, job, sums.num_scatter_columns, room, observe)?;
        Ok((Self { prologue, setup, constants, sums, wanted, num_fed }, program))
    }

    /// How the program's last results are to be added to the entries of tables.
    pub(crate) fn scatters(&self) -> &[Scatter] {
        &self.sums.scatters
    }

    /// Runs the prologue at `inputs`.
    pub(crate) fn start(&self, inputs: &[f64]) -> Prologue<'_> {
        let mut values = Vec::new();
        self.prologue.sweep_forward(inputs, &[], &mut values);
        Prologue {
            compiled: self,
            values,
            adjoints: Vec::new(),
            bins: Bins::new(self.sums.num_bins),
        }
    }
}

impl Prologue<'_> {
    /// The program's uniforms.
    pub(crate) fn uniforms(&self) -> Vec<f64> {
        let Compiled { prologue, setup, constants, num_fed, .. } = self.compiled;
        let frontier: Vec<_> = prologue.output_nodes().map(|node| self.values[node]).collect();
        let mut values = Vec::new();
        setup.sweep_forward(&frontier, &[], &mut values);
        let shared = setup.output_nodes().skip(*num_fed).map(|node| values[node]);
        shared.chain(constants.iter().copied()).collect()
    }

    /// Whether a slope of the prologue is not finite. Then adjoints must not be summed before it:
    /// they might cancel to a zero, which would absorb what each scenario has.
    pub(crate) fn is_singular(&mut self) -> bool {
        let Compiled { prologue, sums: plan, wanted, .. } = self.compiled;
        if !plan.at_frontier || wanted.is_empty() {
            return false;
        }
        // Seeds that no model's own coefficients cancel.
        let entries = plan.tables.iter().flatten().cloned().flatten();
        let places = plan.places.iter().flatten().copied().chain(entries);
        let seeds = places.map(|place| (place, 2.0 + (place as f64).sin()));
        prologue.sweep_back(&self.values, seeds, &mut self.adjoints);
        wanted.iter().any(|&node| !self.adjoints[node].is_finite())
    }

    /// Takes from a block's `results` those that are not the job's: the adjoints of its look-ups.
    pub(crate) fn scatter(&mut self, results: &[f64], lanes: usize, count: usize) {
        let plan = &self.compiled.sums;
        let columns = &results[results.len() - plan.num_scatter_columns * lanes..];
        self.bins.add(&plan.scatters, columns, lanes, count);
    }

    /// Takes those adjoints from an engine that has added them up itself, a sum for each bin.
    pub(crate) fn add_to_bins(&mut self, sums: &[f64]) {
        self.bins.add_sums(sums);
    }

    /// Carries the program's `sums`, and what was scattered, back to the inputs: a row of
    /// `gradients` for each output.
    pub(crate) fn sweep_back(
        &mut self,
        mut sums: impl Iterator<Item = f64>,
        gradients: &mut [f64],
    ) {
        let Compiled { prologue, sums: plan, wanted, .. } = self.compiled;
        let (mut bins, rows) = (self.bins.take(), gradients.chunks_exact_mut(wanted.len().max(1)));
        for ((places, tables), row) in plan.places.iter().zip(&plan.tables).zip(rows) {
            let sums = places.iter().copied().zip(&mut sums);
            if plan.at_frontier && places.len() + tables.len() > 0 {
                let seeds = sums.chain(tables.iter().cloned().flatten().zip(&mut bins));
                prologue.sweep_back(&self.values, seeds, &mut self.adjoints);
                row.iter_mut().zip(wanted).for_each(|(entry, &node)| *entry = self.adjoints[node]);
            } else {
                row.fill(0.0);
                sums.for_each(|(place, sum)| row[place] = sum);
            }
        }
    }
}

/// Turns the guards into one more output, as [`Job`] describes it, so that engines need not know
/// them.
fn with_guard_output(tape: &Tape) -> Tape {
    let mut model = tape.clone();
    let guards = std::mem::take(&mut model.guards);
    if guards.is_empty() {
        return model;
    }
    let mut first = model.push_constant(Job::NO_BROKEN_GUARD, 0);
    for (index, guard) in guards.iter().enumerate().rev() {
        let index = model.push_constant(index as f64, guard.line);
        let [then, otherwise] = if guard.expected { [first, index] } else { [index, first] };
        first = model.push(Op::Select, &[guard.mask, then, otherwise], guard.line);
    }
    model.output_nodes.push(first);
    model
}
