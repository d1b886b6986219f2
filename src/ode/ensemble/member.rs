//! One solve of an ensemble, paused at each attempt so that its batch can compute the step.

use crate::{
    Result,
    ode::{
        Solver,
        integrate::{Attempt, Fidelity, LeafRun, MacroStep, StepController, Trajectory},
    },
};

/// A solve whose schedule is one leaf. It makes the same calls as [`Run`](crate::ode::Run) does, but
/// leaves the arithmetic of each attempt to its caller.
pub(super) struct Member<'s> {
    pub(super) trajectory: Trajectory<'s>,
    macro_step: MacroStep,
    pub(super) leaf: LeafRun<'s>,
    /// The attempt that it waits to have computed, or `None` once it has finished.
    pub(super) attempt: Option<Attempt>,
}

impl<'s> Member<'s> {
    pub(super) fn new(solver: &'s Solver, u0: &[f64], p: &[f64]) -> Result<Self> {
        let mut trajectory = Trajectory::begin(solver, Fidelity::Exact, u0, p, None)?;
        let (macro_step, leaf) = open_macro_step(&mut trajectory, StepController::default())?;
        let mut member = Self { trajectory, macro_step, leaf, attempt: None };
        member.advance()?;
        Ok(member)
    }

    /// Accepts or rejects the attempt whose result is in the stepper's `next`, and chooses another.
    /// Says whether it was accepted.
    pub(super) fn conclude(&mut self, error: f64) -> Result<bool> {
        let Some(attempt) = self.attempt else { return Ok(false) };
        let accepted = self.leaf.conclude(&mut self.trajectory, &attempt, Some(error))?;
        self.advance().map(|()| accepted)
    }

    /// Goes on, across macro steps if need be, until it has an attempt or has finished.
    fn advance(&mut self) -> Result<()> {
        let Self { trajectory, macro_step, leaf, attempt } = self;
        loop {
            *attempt = leaf.next_attempt(trajectory)?;
            if attempt.is_some() {
                return Ok(());
            }
            let reached = leaf.close(trajectory)?;
            macro_step.close(trajectory, reached)?;
            if trajectory.is_finished() {
                return Ok(());
            }
            (*macro_step, *leaf) = open_macro_step(trajectory, leaf.controller)?;
        }
    }
}

fn open_macro_step<'s>(
    trajectory: &mut Trajectory<'s>,
    controller: StepController,
) -> Result<(MacroStep, LeafRun<'s>)> {
    let macro_step = MacroStep::open(trajectory)?;
    let at = trajectory.root_invocation(macro_step.end);
    Ok((macro_step, LeafRun::open(trajectory, at, controller)))
}
