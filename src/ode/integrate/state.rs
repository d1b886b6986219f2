//! Applying a run tape's entries to a state, in any number type.

use crate::{
    Real,
    ode::{
        Results,
        methods::{RootEquation, StepPurpose, Stepper, TimeStep},
        plan::{ScheduleNode, SolvePlan},
    },
    solve_log::{EntryKind, RunEntry},
};

/// How closely applying a run tape keeps to the run that made it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fidelity {
    /// The same bits, if it starts from the same point.
    Exact,
    /// The same choices, with implicit stages converged to rounding.
    Reconverged,
    /// The same steps, but clipping and a map's branches are decided anew from the numbers, so that
    /// a recording holds at other inputs.
    Unrolled,
}

/// The numbers of a solve. Applying a run tape's entries gives the solution on `f64`, its tangent
/// on duals, and a part of a model on `Var`.
pub(crate) struct RunState<'p, T> {
    pub(crate) plan: &'p SolvePlan,
    pub(super) fidelity: Fidelity,
    pub(crate) stepper: Stepper<T>,
    /// The state, and then the integral over the present invocation.
    pub(crate) u: Vec<T>,
    /// The sum of the observed terms so far.
    pub(super) observed: T,
    /// The integral over the leaf invocations that have finished.
    pub(super) integral: T,
    /// The state at each output time so far, one after another.
    pub(super) outputs: Vec<T>,
}

impl RunEntry {
    /// The step of an entry of that kind.
    pub(crate) fn step(&self) -> TimeStep<f64> {
        TimeStep { t: self.t, h: self.dt, first: self.floats.first().copied().unwrap_or(self.t) }
    }

    pub(crate) fn changes_state(&self) -> bool {
        matches!(self.kind, EntryKind::Map | EntryKind::Solve)
            || self.kind == EntryKind::Step && !self.step().is_negligible()
    }
}

impl<'p, T: Real> RunState<'p, T> {
    pub(crate) fn new(plan: &'p SolvePlan, fidelity: Fidelity, u0: &[T], p: &[T]) -> Self {
        let (zero, stepper) = (T::from(0.0), Stepper::new(plan.num_states, p));
        Self {
            plan,
            fidelity,
            stepper,
            u: [u0, &[zero]].concat(),
            observed: zero,
            integral: zero,
            outputs: Vec::new(),
        }
    }

    /// The state, without the integral.
    pub(crate) fn current(&self) -> &[T] {
        &self.u[..self.plan.num_states]
    }

    pub(crate) fn purpose(&self) -> StepPurpose {
        if self.fidelity == Fidelity::Reconverged {
            StepPurpose::Reconverge
        } else {
            StepPurpose::Replay
        }
    }

    /// Applies one entry. It gives false if Newton's method fails, as it may when the tape is
    /// replayed from another point.
    pub(crate) fn apply(&mut self, entry: &RunEntry) -> bool {
        let (plan, times) = (self.plan, [entry.t, entry.dt]);
        let (purpose, unrolled) = (self.purpose(), self.fidelity == Fidelity::Unrolled);
        let sweeps = &mut self.stepper.sweeps;
        match (entry.kind, plan.nodes.get(entry.label)) {
            (EntryKind::Step, Some(ScheduleNode::Leaf(leaf))) if entry.changes_state() => {
                let TimeStep { t, h, first } = entry.step();
                let step = TimeStep { t: t.into(), h: h.into(), first: first.into() };
                if !self.stepper.step(leaf, &self.u, step, purpose) {
                    return false;
                }
                self.u[..leaf.rhs.len()].copy_from_slice(&self.stepper.next);
                if unrolled {
                    leaf.settings
                        .nonnegative
                        .iter()
                        .for_each(|&i| self.u[i] = self.u[i].lt(0.0).select(0.0, self.u[i]));
                } else {
                    entry.integers.iter().for_each(|&i| self.u[i as usize] = T::from(0.0));
                }
            }
            (EntryKind::Leaf, Some(ScheduleNode::Leaf(leaf)))
                if leaf.rhs.len() > plan.num_states =>
            {
                self.integral += std::mem::replace(&mut self.u[plan.num_states], T::from(0.0));
            }
            (EntryKind::Map, Some(ScheduleNode::Map(map))) => {
                sweeps.forward_along(
                    map,
                    &self.u,
                    times.map(T::from),
                    if unrolled { &[] } else { &entry.integers },
                );
                self.u.iter_mut().zip(sweeps.outputs(map, 0)).for_each(|(to, from)| *to = from);
            }
            (EntryKind::Solve, Some(ScheduleNode::Root(settings, residual))) => {
                let equation = RootEquation { settings, residual, times };
                equation.unknowns().zip(&entry.floats).for_each(|(i, &z)| self.u[i] = z.into());
                if T::ORDER > 0 {
                    equation.correct(&mut self.stepper, &mut self.u, false);
                }
            }
            (EntryKind::Stop, _) => {
                let stop = &plan.timeline.stops[entry.label];
                for term in &stop.terms {
                    sweeps.forward(term, 0, &self.u, [stop.time, 0.0].map(T::from));
                    self.observed += sweeps.outputs(term, 0).sum::<T>();
                }
                self.outputs.extend(&self.u[..if stop.is_output { plan.num_states } else { 0 }]);
            }
            _ => {}
        }
        true
    }

    /// The results so far, with `part` applied to each number.
    pub(crate) fn results<U>(&self, part: impl Fn(T) -> U) -> Results<U> {
        let all = |numbers: &[T]| numbers.iter().copied().map(&part).collect();
        let outputs = self.outputs.chunks(self.plan.num_states).map(all).collect();
        Results {
            u_end: all(self.current()),
            functional: part(self.observed + self.integral),
            outputs,
        }
    }
}

impl RunState<'_, f64> {
    pub(super) fn is_finite(&self) -> bool {
        self.current().iter().all(|x| x.is_finite())
    }
}
