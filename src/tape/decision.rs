//! What a tape keeps of a right to exercise early, so that a run can regress its continuation value
//! (Longstaff and Schwartz, 2001).

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{InputId, Node, Tape};
use crate::{Error, Result};

/// One call of [`Recorder::exercise`](crate::Recorder::exercise). Its nodes come before those of its
/// coefficients.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decision {
    /// The first of its inputs, which is the regression's constant term. The next are a coefficient
    /// for each term of the basis, and the last is the level that a payoff must pass to be considered.
    pub(crate) coefficients: InputId,
    pub(crate) payoff: Node,
    /// What the scenario pays if it does not exercise, whose expectation is the continuation value.
    pub(crate) hold: Node,
    pub(crate) basis: Vec<Node>,
}

impl Decision {
    pub(crate) fn inputs(&self) -> Range<usize> {
        let first = self.coefficients.0 as usize;
        first..first + 2 + self.basis.len()
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = Node> {
        [self.payoff, self.hold].into_iter().chain(self.basis.iter().copied())
    }

    /// Whether its coefficients are still the zeros that it was recorded with.
    pub(crate) fn is_open(&self, inputs: &[f64]) -> bool {
        inputs[self.inputs()].iter().all(|&coefficient| coefficient == 0.0)
    }
}

impl Tape {
    /// The model's own inputs, without those that hold the coefficients of its exercise rules.
    pub(crate) fn inputs_other_than_coefficients(&self) -> Vec<usize> {
        let mut own = vec![true; self.num_inputs()];
        self.decisions.iter().for_each(|decision| own[decision.inputs()].fill(false));
        (0..own.len()).filter(|&input| own[input]).collect()
    }

    /// Fails if a decision has no coefficients yet. A caller that cannot regress them would otherwise
    /// exercise at the first chance.
    pub(crate) fn check_regressed(&self, inputs: &[f64]) -> Result<()> {
        let Some(open) = self.decisions.iter().find(|decision| decision.is_open(inputs)) else {
            return Ok(());
        };
        Err(Error::setting(format!(
            "{}: this exercise has no coefficients yet, and they cannot be regressed here; \
             call `Simulation::regress` first",
            self.source(self.input_node(open.inputs().start))
        )))
    }
}
