//! Named ranges for the columns, slots and uniforms that the compiler and the engines agree on.

use std::ops::Range;

/// The columns that an engine is given for each block of scenarios.
#[derive(Clone, Debug)]
pub(crate) struct GivenLayout {
    pub(crate) draws: Range<usize>,
    /// The inputs that differ between scenarios, in the job's order.
    pub(crate) per_scenario_inputs: Range<usize>,
}

/// The columns that an engine computes for each block of scenarios.
#[derive(Clone, Debug)]
pub(crate) struct ResultLayout {
    pub(crate) outputs: Range<usize>,
    /// The index of the first guard that the scenario breaks. It is empty if the tape has no guards.
    pub(crate) guard: Range<usize>,
    /// The sensitivities of each reported output in turn. It is empty if only their sums are needed.
    pub(crate) sensitivities: Range<usize>,
}

/// The slots of a [`Program`](super::Program).
#[derive(Clone, Debug)]
pub(crate) struct SlotLayout {
    /// The columns of a [`GivenLayout`]. The program only reads them.
    pub(crate) given: Range<usize>,
    /// The columns of a [`ResultLayout`], and then those that [`Scatter`](super::Scatter)s read.
    pub(crate) results: Range<usize>,
    /// Intermediate values. A slot here is reused once its value is dead.
    pub(crate) scratch: Range<usize>,
}

/// The uniforms of a [`Program`](super::Program).
#[derive(Clone, Debug)]
pub(crate) struct UniformLayout {
    /// Computed from the inputs, once for a run.
    pub(crate) computed: Range<usize>,
    /// Known when the program is compiled.
    pub(crate) constants: Range<usize>,
}

impl GivenLayout {
    pub(super) fn new(draws: usize, per_scenario_inputs: usize) -> Self {
        let [draws, per_scenario_inputs] = end_to_end([draws, per_scenario_inputs]);
        Self { draws, per_scenario_inputs }
    }

    pub(crate) fn len(&self) -> usize {
        self.per_scenario_inputs.end
    }
}

impl ResultLayout {
    pub(super) fn new(outputs: usize, has_guards: bool, sensitivities: usize) -> Self {
        let [outputs, guard, sensitivities] =
            end_to_end([outputs, has_guards.into(), sensitivities]);
        Self { outputs, guard, sensitivities }
    }

    pub(crate) fn len(&self) -> usize {
        self.sensitivities.end
    }
}

impl SlotLayout {
    pub(super) fn new(given: usize, results: usize, scratch: usize) -> Self {
        let [given, results, scratch] = end_to_end([given, results, scratch]);
        Self { given, results, scratch }
    }

    pub(crate) fn len(&self) -> usize {
        self.scratch.end
    }
}

impl UniformLayout {
    pub(super) fn new(computed: usize, constants: usize) -> Self {
        let [computed, constants] = end_to_end([computed, constants]);
        Self { computed, constants }
    }

    pub(crate) fn len(&self) -> usize {
        self.constants.end
    }
}

/// Consecutive ranges of these lengths, starting at zero.
fn end_to_end<const N: usize>(lengths: [usize; N]) -> [Range<usize>; N] {
    let mut end = 0;
    lengths.map(|len| {
        end += len;
        end - len..end
    })
}
