//! Repeating a solve's steps in another number type, such as `Var` inside a recording.

use super::state::{Fidelity, RunState};
use crate::{
    Error, Real, Result,
    ode::{
        Results,
        plan::{LeafNode, RecordedLimits, ScheduleNode, SolvePlan},
    },
    solve_log::RunTape,
};

impl SolvePlan {
    /// Refuses a schedule that has Newton iterations, whose number no recording could keep right.
    pub(crate) fn check_unrollable(&self) -> Result<()> {
        let iterates = |node: &ScheduleNode| match node {
            ScheduleNode::Leaf(leaf) => leaf.settings.method.iterates(),
            node => matches!(node, ScheduleNode::Root(..)),
        };
        let Some(node) = self.nodes.iter().position(iterates) else { return Ok(()) };
        Err(Error::setting(format!(
            "the schedule's node `{}` cannot be unrolled, since it iterates by Newton's method; \
             for a stiff problem, use `Method::Rodas5P`",
            self.labels[node]
        )))
    }

    /// Whether another initial state or other parameters could give other steps.
    pub(crate) fn steps_depend_on_point(&self) -> bool {
        let adapts = |node: &ScheduleNode| match node {
            ScheduleNode::Leaf(LeafNode { settings, .. }) => {
                settings.dt.is_none() || !settings.clips && !settings.nonnegative.is_empty()
            }
            ScheduleNode::Limited(limits, _) => limits.depend_on_state(),
            _ => false,
        };
        self.nodes.iter().any(adapts)
            || self.timeline.macro_limits().is_some_and(RecordedLimits::depend_on_state)
    }
}

/// Takes the steps of `tape` from `u0` and `p`.
pub(crate) fn unroll_tape<T: Real>(
    plan: &SolvePlan,
    tape: &RunTape,
    u0: &[T],
    p: &[T],
) -> Result<Results<T>> {
    let mut state = RunState::new(plan, Fidelity::Unrolled, u0, p);
    tape.entries().for_each(|entry| _ = state.apply(&entry));
    state.stepper.sweeps.check_guards()?;
    Ok(state.results(|number| number))
}
