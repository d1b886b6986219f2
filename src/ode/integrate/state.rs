//! Applying a run tape's entries to a state, in any number type.

use crate::{
    Real,
    ode::{
        Results,
        methods::{Equation, Purpose, Step, Stepper},
        plan::{Node, Plan},
    },
    solve_log::{Entry, Kind},
};

/// How closely a machine keeps to the run that it repeats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fidelity {
    /// To the bit.
    Exact,
    /// The same choices, with implicit stages converged to rounding.
    Reconverged,
    /// The same steps, with clips and a map's branches left to the numbers.
    Unrolled,
}

pub(crate) struct Machine<'p, T> {
    pub(crate) plan: &'p Plan,
    pub(crate) fidelity: Fidelity,
    pub(crate) stepper: Stepper<T>,
    /// The state, and then the integral over the present invocation.
    pub(crate) u: Vec<T>,
    /// The sums of the observed terms, and of the integral's finished parts.
    pub(super) sums: [T; 2],
    pub(crate) outputs: Vec<T>,
}

impl Entry {
    pub(crate) fn step(&self) -> Step<f64> {
        Step { t: self.t, h: self.dt, first: self.floats.first().copied().unwrap_or(self.t) }
    }

    pub(crate) fn changes_state(&self) -> bool {
        matches!(self.kind, Kind::Map | Kind::Solve)
            || self.kind == Kind::Step && !self.step().is_idle()
    }
}

impl<'p, T: Real> Machine<'p, T> {
    pub(crate) fn new(plan: &'p Plan, fidelity: Fidelity, u0: &[T], p: &[T]) -> Self {
        let (zero, stepper) = (T::from(0.0), Stepper::new(plan.num_states, p));
        Self {
            plan,
            fidelity,
            stepper,
            u: [u0, &[zero]].concat(),
            sums: [zero; 2],
            outputs: Vec::new(),
        }
    }

    pub(crate) fn state(&self) -> &[T] {
        &self.u[..self.plan.num_states]
    }

    pub(crate) fn purpose(&self) -> Purpose {
        if self.fidelity == Fidelity::Reconverged { Purpose::Reconverge } else { Purpose::Replay }
    }

    /// Says whether it could: Newton's method may fail at another point than the run's.
    pub(crate) fn apply(&mut self, entry: &Entry) -> bool {
        let (plan, times) = (self.plan, [entry.t, entry.dt]);
        let (purpose, unrolled) = (self.purpose(), self.fidelity == Fidelity::Unrolled);
        let sweeps = &mut self.stepper.sweeps;
        match (entry.kind, plan.nodes.get(entry.word)) {
            (Kind::Step, Some(Node::Leaf(leaf))) if entry.changes_state() => {
                let Step { t, h, first } = entry.step();
                let step = Step { t: t.into(), h: h.into(), first: first.into() };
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
            (Kind::Leaf, Some(Node::Leaf(leaf))) if leaf.rhs.len() > plan.num_states => {
                self.sums[1] += std::mem::replace(&mut self.u[plan.num_states], T::from(0.0));
            }
            (Kind::Map, Some(Node::Map(map))) => {
                sweeps.forward_along(
                    map,
                    &self.u,
                    times.map(T::from),
                    if unrolled { &[] } else { &entry.integers },
                );
                self.u.iter_mut().zip(sweeps.outputs(map, 0)).for_each(|(to, from)| *to = from);
            }
            (Kind::Solve, Some(Node::Root(settings, residual))) => {
                let equation = Equation { settings, residual, times };
                equation.unknowns().zip(&entry.floats).for_each(|(i, &z)| self.u[i] = z.into());
                if T::ORDER > 0 {
                    equation.correct(&mut self.stepper, &mut self.u, false);
                }
            }
            (Kind::Reach, _) => {
                let stop = &plan.timeline.stops[entry.word];
                for term in &stop.terms {
                    sweeps.forward(term, 0, &self.u, [stop.time, 0.0].map(T::from));
                    self.sums[0] += sweeps.outputs(term, 0).sum::<T>();
                }
                self.outputs.extend(&self.u[..if stop.is_output { plan.num_states } else { 0 }]);
            }
            _ => {}
        }
        true
    }

    /// What it has come to, as `part` makes each number.
    pub(crate) fn results<U>(&self, part: impl Fn(T) -> U) -> Results<U> {
        let all = |numbers: &[T]| numbers.iter().copied().map(&part).collect();
        let outputs = self.outputs.chunks(self.plan.num_states).map(all).collect();
        Results { u_end: all(self.state()), functional: part(self.sums[0] + self.sums[1]), outputs }
    }
}
