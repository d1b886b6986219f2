//! The discrete adjoint: a reverse sweep over a run tape, which gives the exact gradient of the
//! steps that were taken.
//!
//! An *action* is an entry that the sweep has work to do at: a step, a map, a root, or a stop with
//! observed terms. Reversing one needs the state before it. The sweep keeps as many states as the
//! memory budget allows, and recomputes the others.

mod binomial;
mod step_back;

use self::binomial::binomial_split;
use crate::{
    Error, Result,
    ode::{
        Gradient, Solution,
        integrate::RunState,
        methods::RootEquation,
        plan::{FunctionSweeps, ScheduleNode, SolvePlan, StopTime},
    },
    solve_log::{EntryCursor, EntryKind, RunEntry},
};

/// A reverse sweep in progress.
pub(crate) struct AdjointSweep<'s> {
    state: RunState<'s, f64>,
    /// The cotangent of the state, followed by the weight of the functional.
    lambda: Vec<f64>,
    /// The cotangent of the parameters.
    dp: Vec<f64>,
}

/// The position in the run tape of a state that is kept.
#[derive(Clone, Copy)]
struct Snapshot {
    /// The number of actions before it.
    done: u64,
    cursor: EntryCursor,
}

impl SolvePlan {
    pub(crate) fn bytes_per_state(&self) -> usize {
        size_of::<Snapshot>() + self.num_states * size_of::<f64>()
    }

    /// Whether the reverse sweep has work to do at this entry.
    fn is_action(&self, entry: &RunEntry) -> bool {
        entry.changes_state()
            || entry.kind == EntryKind::Stop && !self.timeline.stops[entry.label].terms.is_empty()
    }
}

impl<'s> AdjointSweep<'s> {
    /// `seeds` weigh the final state, and then the functional.
    pub(crate) fn new(solution: &'s Solution, seeds: Vec<f64>) -> Result<Self> {
        let Solution { plan, fidelity, start, p, .. } = solution;
        solution.check_differentiable()?;
        Ok(Self {
            state: RunState::new(plan, *fidelity, start, p),
            lambda: seeds,
            dp: vec![0.0; p.len()],
        })
    }

    /// Reverses the whole run, last action first.
    pub(crate) fn sweep(mut self, solution: &Solution) -> Result<Gradient> {
        let (plan, tape, states) = (self.state.plan, &solution.tape, self.state.plan.num_states);
        let mut end = tape.entries().filter(|entry| plan.is_action(entry)).count() as u64;
        let (budget, each) = (plan.memory_budget, plan.bytes_per_state());
        if budget < each {
            return Err(Error::setting(format!(
                "the memory budget is {budget} bytes, but one state takes {each}"
            )));
        }
        let capacity = (budget / each).min(end as usize).max(1);
        let (mut snapshots, mut states_kept) =
            (Vec::with_capacity(capacity), Vec::with_capacity(capacity * states));
        snapshots.push(Snapshot { done: 0, cursor: EntryCursor::default() });
        states_kept.extend(&solution.start);

        let next_action = |cursor: &mut EntryCursor| {
            std::iter::from_fn(|| tape.read(cursor)).find(|entry| plan.is_action(entry))
        };
        // The first `end` actions are still to be reversed. Each iteration goes forward from the
        // latest snapshot, and then either keeps another or reverses the last of them.
        while let Some(&Snapshot { done, mut cursor }) = snapshots.last().filter(|_| end > 0) {
            self.state.u[..states].copy_from_slice(&states_kept[states_kept.len() - states..]);
            let (left, free) = (end - done, (capacity - snapshots.len()) as u64);
            let ahead =
                if free == 0 || left == 1 { left - 1 } else { binomial_split(left, free + 1) };
            for entry in
                (0..ahead).filter_map(|_| next_action(&mut cursor)).filter(RunEntry::changes_state)
            {
                self.state.apply(&entry);
            }
            if done + ahead + 1 < end {
                snapshots.push(Snapshot { done: done + ahead, cursor });
                states_kept.extend(self.state.current());
                continue;
            }
            next_action(&mut cursor).iter().for_each(|entry| self.undo(entry));
            end -= 1;
            if end == done {
                snapshots.pop();
                states_kept.truncate(states_kept.len() - states);
            }
        }
        self.lambda.pop();
        Ok(Gradient { u0: self.lambda, p: self.dp })
    }

    /// Reverses one action, given the state before it.
    fn undo(&mut self, entry: &RunEntry) {
        let (plan, purpose, times) = (self.state.plan, self.state.purpose(), [entry.t, entry.dt]);
        let states = plan.num_states;
        let Self { state: RunState { stepper, u, .. }, lambda, dp } = self;
        match (entry.kind, plan.nodes.get(entry.label)) {
            (EntryKind::Step, Some(ScheduleNode::Leaf(leaf))) => {
                // A component that the step clipped does not depend on what came before.
                entry.integers.iter().for_each(|&i| lambda[i as usize] = 0.0);
                stepper.step_back(leaf, u, entry.step(), purpose, [lambda, dp])
            }
            (EntryKind::Map, Some(ScheduleNode::Map(map))) => {
                stepper.sweeps.forward_along(map, u, times, &entry.integers);
                stepper.sweeps.pull_back(map, 0, &lambda.clone(), &mut lambda[..states], dp);
            }
            (EntryKind::Solve, Some(ScheduleNode::Root(settings, residual))) => {
                let equation = RootEquation { settings, residual, times };
                equation.unknowns().zip(&entry.floats).for_each(|(i, &z)| u[i] = z);
                equation.pull_back(stepper, u, [lambda, dp]);
            }
            _ => plan.timeline.stops[entry.label].pull_back(&mut stepper.sweeps, u, [lambda, dp]),
        }
    }
}

impl StopTime {
    /// Adds the gradients of the terms observed here to `lambda` and `dp`. They are weighted by
    /// `lambda`'s last entry, the functional's weight.
    pub(crate) fn pull_back(
        &self,
        sweeps: &mut FunctionSweeps<f64>,
        u: &[f64],
        [lambda, dp]: [&mut [f64]; 2],
    ) {
        let (lambda, weight) = lambda.split_at_mut(lambda.len() - 1);
        let mut pulled = vec![0.0; lambda.len()];
        for term in &self.terms {
            sweeps.forward(term, 0, u, [self.time, 0.0]);
            sweeps.pull_back(term, 0, weight, &mut pulled, dp);
            lambda.iter_mut().zip(&pulled).for_each(|(to, from)| *to += from);
        }
    }
}
