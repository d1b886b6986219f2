//! A finished solve, and its derivatives.

use std::{fmt, sync::Arc};

use super::{
    adjoint::AdjointSweep,
    integrate::{Fidelity, RunState},
    plan::SolvePlan,
};
use crate::{
    Dual, Error, Result,
    error::{check_finite, check_length},
    solve_log::RunTape,
};

/// What a solve gave, and the choices that it made.
///
/// Its derivatives hold those choices fixed, so they are exact for the numbers that were computed,
/// and approach those of the equation as the steps shorten. Tolerances bound only the state's error:
/// where the state rests, set [`dtmax`](super::Leaf::dtmax). A run that was resumed has none, since
/// a checkpoint does not keep the steps before it.
#[derive(Clone)]
pub struct Solution {
    pub(super) plan: Arc<SolvePlan>,
    pub(super) fidelity: Fidelity,
    pub(super) start: Vec<f64>,
    pub(super) resumed: bool,
    pub(super) p: Vec<f64>,
    pub(super) results: Results,
    pub(super) tape: RunTape,
}

/// The numbers that a solve gives, or their tangents.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Results<T = f64> {
    /// The state at the span's end.
    pub u_end: Vec<T>,
    /// The observed terms plus the integral.
    pub functional: T,
    /// The state at each of [`Solver::output_times`](super::Solver::output_times).
    pub outputs: Vec<Vec<T>>,
}

/// The derivatives of one number with respect to the initial state and the parameters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gradient {
    /// With respect to the initial state.
    pub u0: Vec<f64>,
    /// With respect to the parameters.
    pub p: Vec<f64>,
}

impl Solution {
    /// The state at the span's end.
    pub fn u_end(&self) -> &[f64] {
        &self.results.u_end
    }

    /// The observed terms plus the integral. An integral that is not finite does not stop a solve,
    /// whose states are still right, so it shows here.
    pub fn functional(&self) -> f64 {
        self.results.functional
    }

    /// The state at each of [`Solver::output_times`](super::Solver::output_times).
    pub fn outputs(&self) -> &[Vec<f64>] {
        &self.results.outputs
    }

    /// The choices that the solve made.
    pub fn run_tape(&self) -> &RunTape {
        &self.tape
    }

    /// The gradient of `weights` · `u_end`.
    pub fn gradient(&self, weights: &[f64]) -> Result<Gradient> {
        check_length("weights", self.start.len(), weights.len())?;
        (0..weights.len()).try_for_each(|i| check_finite(weights[i], || format!("weight {i}")))?;
        AdjointSweep::new(self, [weights, &[0.0]].concat())?.sweep(self)
    }

    /// The gradient of the [`functional`](Self::functional), which must have a term, and be finite.
    pub fn functional_gradient(&self) -> Result<Gradient> {
        self.check_functional()?;
        AdjointSweep::new(self, [vec![0.0; self.start.len()], vec![1.0]].concat())?.sweep(self)
    }

    /// The derivative of every result along a change of the initial state and the parameters.
    pub fn tangent(&self, du0: &[f64], dp: &[f64]) -> Result<Results> {
        self.plan.check_point(du0, dp)?;
        self.check_differentiable()?;
        let moving = |x: &[f64], dx: &[f64]| {
            Vec::from_iter(x.iter().zip(dx).map(|(&x, &dx)| Dual::new(x, [dx])))
        };
        let mut state = RunState::new(
            &self.plan,
            self.fidelity,
            &moving(&self.start, du0),
            &moving(&self.p, dp),
        );
        self.tape.entries().for_each(|entry| _ = state.apply(&entry));
        Ok(state.results(|dual| dual.tangents[0]))
    }

    pub(super) fn check_differentiable(&self) -> Result<()> {
        if self.resumed {
            return Err(Error::setting(
                "this solve was resumed from a checkpoint, which does not keep the steps before it, \
                 so it has no derivatives; solve it in one piece",
            ));
        }
        self.plan.check_order(1)
    }

    pub(super) fn check_functional(&self) -> Result<()> {
        if !self.plan.has_functional {
            return Err(Error::setting(
                "the problem has no functional to differentiate; give it `observe` or `integrate`",
            ));
        }
        check_finite(self.functional(), || "the functional".into())
    }

    pub(super) fn with_functional_gradient(self) -> Result<(Self, Gradient)> {
        self.functional_gradient().map(|gradient| (self, gradient))
    }
}

impl fmt::Debug for Solution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Solution")
            .field("results", &self.results)
            .field("run_tape", &self.tape)
            .finish_non_exhaustive()
    }
}
