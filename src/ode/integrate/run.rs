//! The public handle on a solve in progress.

use std::fmt;

use super::{
    checkpoint::Checkpoint, macro_step::MacroStep, trajectory::Trajectory, walker::ScheduleWalker,
};
use crate::{
    Result,
    ode::{Solution, Solver},
};

/// A solve that is between two macro steps, where it can give a [`Checkpoint`].
#[must_use]
pub struct Run<'s> {
    trajectory: Trajectory<'s>,
    walker: ScheduleWalker,
}

impl<'s> Run<'s> {
    /// The time that it has reached.
    pub fn time(&self) -> f64 {
        self.trajectory.time
    }

    /// The state at that time.
    pub fn state(&self) -> &[f64] {
        self.trajectory.state.current()
    }

    /// Whether it has reached the span's end.
    pub fn is_finished(&self) -> bool {
        self.trajectory.is_finished()
    }

    /// Takes the next macro step, if there is one.
    pub fn step(self) -> Result<Self> {
        let later = self.time().next_up();
        self.until(later)
    }

    /// Takes macro steps until it is at or past `time`, or finished.
    pub fn until(mut self, time: f64) -> Result<Self> {
        while self.time() < time && !self.is_finished() {
            let macro_step = MacroStep::open(&mut self.trajectory)?;
            let reached = self.walker.walk(&mut self.trajectory, macro_step.end)?;
            macro_step.close(&mut self.trajectory, reached)?;
        }
        Ok(self)
    }

    /// Goes on to the end.
    pub fn finish(self) -> Result<Solution> {
        self.until(f64::INFINITY)?.trajectory.into_solution()
    }

    /// All that is needed to go on from here later, or in another process.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::capture(&self.trajectory, &self.walker)
    }

    /// For a trajectory that is at the span's start.
    pub(in crate::ode) fn new(trajectory: Trajectory<'s>) -> Self {
        Self { walker: ScheduleWalker::new(trajectory.plan), trajectory }
    }

    pub(in crate::ode) fn resume(solver: &'s Solver, checkpoint: &Checkpoint) -> Result<Self> {
        let (trajectory, walker) = checkpoint.restore(solver)?;
        Ok(Self { trajectory, walker })
    }
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("time", &self.time())
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
