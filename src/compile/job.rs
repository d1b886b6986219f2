//! What an engine is asked to compute.

use std::ops::Range;

use crate::Tape;

/// A tape, and what is wanted of it. It holds no input values, so one job serves many runs.
///
/// An engine works on columns, which have a lane for each scenario of a block.
///
/// - It is given the draws, and then the fed inputs.
/// - It gives the outputs; then, if the tape has guards, the index of the first that the scenario
///   breaks; and then, if gradients are per scenario, the sensitivities of each output in turn.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) tape: Tape,
    /// How many of the outputs, from the first, have sensitivities and a place in a row of results.
    pub(crate) num_reported: usize,
    /// The inputs that vary by scenario.
    pub(crate) fed: Vec<usize>,
    /// The inputs whose sensitivities are wanted.
    pub(crate) wanted: Vec<usize>,
    pub(crate) gradients: Gradients,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gradients {
    /// Only their sum over a group of scenarios is needed, which is far cheaper.
    Summed,
    PerScenario,
}

impl Job {
    /// In the guard column of a scenario that breaks none.
    pub(crate) const NO_BROKEN_GUARD: f64 = -1.0;

    pub(crate) fn num_given(&self) -> usize {
        self.tape.num_draws() + self.fed.len()
    }

    pub(crate) fn num_sensitivities(&self) -> usize {
        self.num_reported * self.wanted.len()
    }

    pub(crate) fn guard_column(&self) -> Option<usize> {
        (self.tape.num_guards() > 0).then_some(self.tape.num_outputs())
    }

    pub(crate) fn sensitivity_columns(&self) -> Range<usize> {
        let start = self.guard_column().map_or(self.tape.num_outputs(), |column| column + 1);
        match self.gradients {
            Gradients::Summed => start..start,
            Gradients::PerScenario => start..start + self.num_sensitivities(),
        }
    }

    pub(crate) fn num_results(&self) -> usize {
        self.sensitivity_columns().end
    }

    /// Sweeps the tape for one scenario, whose `given` numbers overwrite the fed `inputs`.
    pub(crate) fn sweep_forward(&self, given: &[f64], inputs: &mut [f64], values: &mut Vec<f64>) {
        let (draws, fed) = given.split_at(self.tape.num_draws());
        self.fed.iter().zip(fed).for_each(|(&input, &value)| inputs[input] = value);
        self.tape.sweep_forward(inputs, draws, values);
    }

    /// The columns of the outputs, and then of the sensitivities.
    pub(crate) fn number_columns(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.num_reported).chain(self.sensitivity_columns())
    }
}
