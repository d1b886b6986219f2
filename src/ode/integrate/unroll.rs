//! Repeating a solve's steps in another number type, such as `Var` inside a recording.

use std::any::Any;

use super::state::{Fidelity, RunState};
use crate::{
    Dual, Error, Real, Result, Var,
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
///
/// A generic function is compiled anew in each crate that calls it, and this one would bring every
/// stepper and sweep with it. So the common number types go through a function that is not generic.
pub(crate) fn unroll_tape<T: Real>(
    plan: &SolvePlan,
    tape: &RunTape,
    u0: &[T],
    p: &[T],
) -> Result<Results<T>> {
    // The condition must be a constant, or the compiler would instantiate both branches.
    if const { T::IS_COMMON } {
        let results = apply_in_common_type(plan, tape, &[u0.to_vec(), p.to_vec()]);
        *results.downcast().expect("the results have the type of the point")
    } else {
        apply_entries(plan, tape, u0, p)
    }
}

/// [`apply_entries`] at a `point` that is a `[Vec<T>; 2]`, for `T` one of `f64`, `Dual` and `Var`.
fn apply_in_common_type(plan: &SolvePlan, tape: &RunTape, point: &dyn Any) -> Box<dyn Any> {
    fn apply_if<T: Real>(
        plan: &SolvePlan,
        tape: &RunTape,
        point: &dyn Any,
    ) -> Option<Box<dyn Any>> {
        let [u0, p] = point.downcast_ref::<[Vec<T>; 2]>()?;
        Some(Box::new(apply_entries(plan, tape, u0, p)))
    }
    [apply_if::<f64>, apply_if::<Dual>, apply_if::<Var>]
        .into_iter()
        .find_map(|apply| apply(plan, tape, point))
        .expect("these are the common number types")
}

fn apply_entries<T: Real>(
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
