//! Sweeping back over a run, with as many states kept as the budget allows.

mod step_back;

use crate::{
    Error, Result,
    ode::{
        Gradient, Solution,
        integrate::Machine,
        methods::Equation,
        plan::{Node, Plan, Stop, Sweeps},
    },
    solve_log::{Cursor, Entry, Kind},
};

/// The cotangents of a state and of the parameters, on their way back.
pub(crate) struct Adjoint<'s> {
    machine: Machine<'s, f64>,
    /// Its last entry is the weight of the functional.
    lambda: Vec<f64>,
    dp: Vec<f64>,
}

/// Where a kept state belongs.
#[derive(Clone, Copy)]
struct Mark {
    /// The actions before it.
    done: u64,
    cursor: Cursor,
}

impl Plan {
    pub(crate) fn bytes_per_state(&self) -> usize {
        size_of::<Mark>() + self.num_states * size_of::<f64>()
    }

    /// Whether the way back has anything to do at this entry.
    fn is_action(&self, entry: &Entry) -> bool {
        entry.changes_state()
            || entry.kind == Kind::Reach && !self.timeline.stops[entry.word].terms.is_empty()
    }

    /// Refuses derivatives of this order, if some recorded function lacks them.
    pub(crate) fn check_order(&self, order: usize) -> Result<()> {
        for node in &self.nodes {
            match node {
                Node::Leaf(leaf) => {
                    let method = leaf.settings.method;
                    // A Rosenbrock step has the Jacobian in it, and an iteration only converges by it.
                    let own = if method.iterates() {
                        order.max(1)
                    } else {
                        order + usize::from(method.is_implicit())
                    };
                    leaf.rhs.check_order(own)
                }
                Node::Map(map) => map.check_order(order),
                Node::Root(_, residual) => residual.check_order(order.max(1)),
                _ => Ok(()),
            }?;
        }
        self.timeline
            .stops
            .iter()
            .flat_map(|stop| &stop.terms)
            .try_for_each(|term| term.check_order(order))
    }
}

impl<'s> Adjoint<'s> {
    /// `seeds` weigh the final state, and then the functional.
    pub(crate) fn new(solution: &'s Solution, seeds: Vec<f64>) -> Result<Self> {
        let Solution { plan, fidelity, start, p, .. } = solution;
        solution.check_differentiable()?;
        Ok(Self {
            machine: Machine::new(plan, *fidelity, start, p),
            lambda: seeds,
            dp: vec![0.0; p.len()],
        })
    }

    /// Goes back over the whole run, on Griewank's binomial schedule.
    pub(crate) fn sweep(mut self, solution: &Solution) -> Result<Gradient> {
        let (plan, tape, states) =
            (self.machine.plan, &solution.tape, self.machine.plan.num_states);
        let mut end = tape.entries().filter(|entry| plan.is_action(entry)).count() as u64;
        let (budget, each) = (plan.memory_budget, plan.bytes_per_state());
        if budget < each {
            return Err(Error::setting(format!(
                "the memory budget is {budget} bytes, but one state takes {each}"
            )));
        }
        let room = (budget / each).min(end as usize).max(1);
        let (mut marks, mut kept) = (Vec::with_capacity(room), Vec::with_capacity(room * states));
        marks.push(Mark { done: 0, cursor: Cursor::default() });
        kept.extend(&solution.start);

        let next_action = |cursor: &mut Cursor| {
            std::iter::from_fn(|| tape.read(cursor)).find(|entry| plan.is_action(entry))
        };
        while let Some(&Mark { done, mut cursor }) = marks.last().filter(|_| end > 0) {
            self.machine.u[..states].copy_from_slice(&kept[kept.len() - states..]);
            let (left, free) = (end - done, (room - marks.len()) as u64);
            let ahead = if free == 0 || left == 1 { left - 1 } else { split(left, free + 1) };
            for entry in
                (0..ahead).filter_map(|_| next_action(&mut cursor)).filter(Entry::changes_state)
            {
                self.machine.apply(&entry);
            }
            if done + ahead + 1 < end {
                marks.push(Mark { done: done + ahead, cursor });
                kept.extend(self.machine.state());
                continue;
            }
            next_action(&mut cursor).iter().for_each(|entry| self.undo(entry));
            end -= 1;
            if end == done {
                marks.pop();
                kept.truncate(kept.len() - states);
            }
        }
        self.lambda.pop();
        Ok(Gradient { u0: self.lambda, p: self.dp })
    }

    /// Goes back over one action, from the state before it.
    fn undo(&mut self, entry: &Entry) {
        let (plan, purpose, times) =
            (self.machine.plan, self.machine.purpose(), [entry.t, entry.dt]);
        let states = plan.num_states;
        let Self { machine: Machine { stepper, u, .. }, lambda, dp } = self;
        match (entry.kind, plan.nodes.get(entry.word)) {
            (Kind::Step, Some(Node::Leaf(leaf))) => {
                // A component that the step clipped does not depend on what came before.
                entry.integers.iter().for_each(|&i| lambda[i as usize] = 0.0);
                stepper.step_back(leaf, u, entry.step(), purpose, [lambda, dp])
            }
            (Kind::Map, Some(Node::Map(map))) => {
                stepper.sweeps.forward_along(map, u, times, &entry.integers);
                stepper.sweeps.pull(map, 0, &lambda.clone(), &mut lambda[..states], dp);
            }
            (Kind::Solve, Some(Node::Root(settings, residual))) => {
                let equation = Equation { settings, residual, times };
                equation.unknowns().zip(&entry.floats).for_each(|(i, &z)| u[i] = z);
                equation.pull(stepper, u, [lambda, dp]);
            }
            _ => plan.timeline.stops[entry.word].pull(&mut stepper.sweeps, u, [lambda, dp]),
        }
    }
}

impl Stop {
    /// Adds the gradients of its terms at `u`, by the weight that is `lambda`'s last entry.
    pub(crate) fn pull(&self, sweeps: &mut Sweeps<f64>, u: &[f64], [lambda, dp]: [&mut [f64]; 2]) {
        let (lambda, weight) = lambda.split_at_mut(lambda.len() - 1);
        let mut pulled = vec![0.0; lambda.len()];
        for term in &self.terms {
            sweeps.forward(term, 0, u, [self.time, 0.0]);
            sweeps.pull(term, 0, weight, &mut pulled, dp);
            lambda.iter_mut().zip(&pulled).for_each(|(to, from)| *to += from);
        }
    }
}

/// How far to go before keeping a state, so that `length` actions are reversed in the fewest steps
/// with `states` kept at once. There are at least two of each.
fn split(length: u64, states: u64) -> u64 {
    // With s states, and each action taken at most r times, C(s + r, r) can be reversed.
    let (length, states) = (u128::from(length), u128::from(states));
    let (mut times, mut before, mut reach) = (0, 0, 1);
    while reach < length {
        times += 1;
        (before, reach) = (reach, reach * (states + times) / times);
    }
    let with_one_less = before * states / (states + times - 1);
    before.min(length - with_one_less) as u64
}

#[cfg(test)]
mod tests {
    use super::split;

    /// Against the least cost by dynamic programming.
    #[test]
    fn the_schedule_takes_the_fewest_steps() {
        let mut least = vec![[0; 7]; 120];
        for (length, states) in
            (2..120).flat_map(|length| (1..7).map(move |states| (length, states)))
        {
            let cost =
                |ahead: usize| ahead + least[length - ahead][states - 1] + least[ahead][states];
            let best = if states == 1 {
                length * (length - 1) / 2
            } else {
                (1..length).map(cost).min().unwrap()
            };
            assert!(
                states == 1 || cost(split(length as u64, states as u64) as usize) == best,
                "{length} {states}"
            );
            least[length][states] = best;
        }
    }
}
