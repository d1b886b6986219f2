//! Many solves at once: each member runs as it would alone, and only its steps share vector lanes.

use rayon::prelude::*;

use super::{
    Gradient, Run, Solution, Solver,
    adjoint::Adjoint,
    control::Attempt,
    lanes::{LANES, Members},
    leaf_run::LeafRun,
    plan::{LeafNode, Node},
    run_tape::{Entry, Kind},
    step::{Purpose, Step, Stepper},
};
use crate::Result;

/// Fewer members than this go faster one at a time.
const FEWEST: usize = 4;

impl Solver {
    /// Solves from each pair of an initial state and parameters, on every core.
    ///
    /// Each member takes its own steps, and has the result that [`solve`](Self::solve) gives it,
    /// whatever the others do. If the schedule is one explicit or Rosenbrock leaf, they also share
    /// vector lanes.
    ///
    /// ```
    /// use respool::ode::{Leaf, Method, Problem};
    ///
    /// let leaf = Leaf::new(Method::Tsit5, |u, p, _| [p[0] * u[0] * u[0]]);
    /// let solver = Problem::new(leaf, &[1.0], (0.0, 2.0), &[0.0]).build()?;
    /// let solutions = solver.ensemble(&[([1.0], [-1.0]), ([1.0], [1.0])]);
    /// assert!(solutions[0].is_ok() && solutions[1].is_err());
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn ensemble<U, P>(&self, members: &[(U, P)]) -> Vec<Result<Solution>>
    where
        U: AsRef<[f64]> + Sync,
        P: AsRef<[f64]> + Sync,
    {
        self.in_batches(members, false, |batch| {
            batch.forward().into_iter().map(|member| Ok(member?.0)).collect()
        })
    }

    /// Likewise, with each one's [`functional_gradient`](Solution::functional_gradient).
    pub fn ensemble_gradients<U, P>(&self, members: &[(U, P)]) -> Vec<Result<(Solution, Gradient)>>
    where
        U: AsRef<[f64]> + Sync,
        P: AsRef<[f64]> + Sync,
    {
        self.in_batches(members, true, |batch| batch.with_gradients())
    }

    fn in_batches<T: Send>(
        &self,
        members: &[(impl AsRef<[f64]> + Sync, impl AsRef<[f64]> + Sync)],
        keeps_states: bool,
        solve: impl Fn(&mut Batch) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let batch = |members: &[(_, _)]| {
            let points =
                Vec::from_iter(members.iter().map(|(u0, p)| [AsRef::as_ref(u0), AsRef::as_ref(p)]));
            solve(&mut Batch::new(self, &points, keeps_states))
        };
        members.par_chunks(LANES).flat_map_iter(batch).collect()
    }
}

/// Up to [`LANES`] members.
struct Batch<'a> {
    solver: &'a Solver,
    points: &'a [[&'a [f64]; 2]],
    /// The root, if lanes can take its steps.
    leaf: Option<&'a LeafNode>,
    /// The most numbers that a member keeps for the way back.
    room: usize,
    stepper: Stepper<Members>,
    u: Vec<Members>,
    step: Step<Members>,
}

/// A member on its way forward.
struct Member<'s> {
    run: Run<'s>,
    /// The invocation in progress, and its macro step's reason.
    open: Option<(LeafRun, usize)>,
    /// The state before each step, unless they outgrew their room.
    states: Option<Vec<f64>>,
}

impl Member<'_> {
    fn next_attempt(&mut self) -> Result<Option<Attempt>> {
        loop {
            if let Some((leaf, reason)) = &mut self.open {
                if let Some(attempt) = self.run.next_attempt(leaf)? {
                    return Ok(Some(attempt));
                }
                let end = self.run.close_leaf(leaf)?;
                self.run.close_macro_step(end, *reason)?;
            }
            self.open = None;
            if self.run.is_finished() {
                return Ok(None);
            }
            let (end, reason) = self.run.open_macro_step()?;
            let at = self.run.invocation(self.run.plan.root(), self.run.time, end);
            self.open = Some((self.run.open_leaf(at), reason));
        }
    }

    /// Has `take` make the attempt, and keeps the state that it started from if it is accepted.
    fn advance(
        &mut self,
        room: usize,
        take: impl FnOnce(&mut Run, &mut LeafRun) -> Result<()>,
    ) -> Result<()> {
        let Self { run, open: Some((leaf, _)), states } = self else { return Ok(()) };
        let before = leaf.t;
        states.take_if(|states| states.len() + run.state().len() > room);
        states.iter_mut().for_each(|states| states.extend(run.state()));
        take(run, leaf)?;
        if let Some(states) = states.as_mut().filter(|_| leaf.t == before) {
            states.truncate(states.len() - run.state().len());
        }
        Ok(())
    }
}

/// A solution, and its states if they were kept.
type Solved = Result<(Solution, Option<Vec<f64>>)>;

impl<'a> Batch<'a> {
    fn new(solver: &'a Solver, points: &'a [[&'a [f64]; 2]], keeps_states: bool) -> Self {
        let (plan, zero) = (&*solver.plan, Members::from(0.0));
        let leaf = match &plan.nodes[plan.root()] {
            Node::Leaf(leaf)
                if !leaf.settings.method.iterates() && leaf.rhs.tape.num_guards() == 0 =>
            {
                Some(leaf)
            }
            _ => None,
        };
        let mut p = vec![zero; plan.num_parameters];
        points.iter().enumerate().for_each(|(lane, [_, own])| put(&mut p, lane, own));
        // On the way back each step has its entry too.
        let step_bytes = plan.num_states * size_of::<f64>() + size_of::<Entry>();
        let steps = if keeps_states { plan.memory_budget / LANES / step_bytes } else { 0 };
        Self {
            solver,
            points,
            leaf,
            room: steps * plan.num_states,
            stepper: Stepper::new(plan.num_states, &p),
            u: vec![zero; plan.num_states + 1],
            step: Step { t: zero, h: 1.0.into(), first: zero },
        }
    }

    fn forward(&mut self) -> Vec<Solved> {
        let Some(leaf) = self.leaf else {
            return self
                .points
                .iter()
                .map(|[u0, p]| Ok((self.solver.solve(u0, p)?, None)))
                .collect();
        };
        let start = |[u0, p]: &[&[f64]; 2]| {
            Ok(Member { run: self.solver.start(u0, p)?, open: None, states: Some(Vec::new()) })
        };
        let mut members: Vec<Result<_>> = self.points.iter().map(start).collect();
        let mut attempts = Vec::with_capacity(LANES);
        loop {
            attempts.clear();
            for (lane, member) in members.iter_mut().enumerate() {
                match member.as_mut().map(Member::next_attempt) {
                    Ok(Ok(attempt)) => attempts.extend(attempt.map(|attempt| (lane, attempt))),
                    Ok(Err(error)) => *member = Err(error),
                    Err(_) => {}
                }
            }
            if attempts.is_empty() {
                return members
                    .into_iter()
                    .map(|member| {
                        member.and_then(|member| Ok((member.run.finish()?, member.states)))
                    })
                    .collect();
            }

            let errors = (attempts.len() >= FEWEST).then(|| {
                for &(lane, attempt) in &attempts {
                    members[lane]
                        .iter()
                        .for_each(|member| self.load(lane, &member.run.machine.u, attempt.step));
                }
                self.stepper.step(leaf, &self.u, self.step, Purpose::Attempt { warm: false });
                self.stepper.error(&leaf.settings, &self.u)
            });
            for (lane, attempt) in &attempts {
                let take = |run: &mut Run, open: &mut LeafRun| {
                    let Some(errors) = &errors else { return run.attempt(open, attempt) };
                    run.machine.stepper.next.resize(leaf.rhs.len(), 0.0);
                    get(&self.stepper.next, *lane, &mut run.machine.stepper.next);
                    run.conclude(open, attempt, Some(errors.0[*lane]))?;
                    // The member's own stepper has not seen this step.
                    run.warm = false;
                    Ok(())
                };
                if let Ok(Err(error)) =
                    members[*lane].as_mut().map(|member| member.advance(self.room, take))
                {
                    members[*lane] = Err(error);
                }
            }
        }
    }

    fn with_gradients(&mut self) -> Vec<Result<(Solution, Gradient)>> {
        let solved = self.forward();
        let mut returning: Vec<_> = solved.iter().enumerate().filter_map(Returning::new).collect();
        if let Some(leaf) = self.leaf {
            self.backward(leaf, &mut returning);
        }
        let mut gradients = vec![None; solved.len()];
        returning
            .into_iter()
            .for_each(|member| gradients[member.lane] = Some(member.adjoint.finish()));
        let finish = |(solved, gradient): (Solved, Option<Gradient>)| {
            let (solution, _) = solved?;
            gradient
                .map_or_else(|| solution.functional_gradient(), Ok)
                .map(|gradient| (solution, gradient))
        };
        solved.into_iter().zip(gradients).map(finish).collect()
    }

    fn backward(&mut self, leaf: &LeafNode, members: &mut [Returning]) {
        let (mut lambda, mut dp) = (self.u.clone(), self.stepper.sweeps.parameters().to_vec());
        let mut steps = Vec::with_capacity(LANES);
        loop {
            steps.clear();
            steps.extend(
                members
                    .iter_mut()
                    .enumerate()
                    .filter_map(|(i, member)| Some((i, member.next_step()?))),
            );
            if steps.is_empty() {
                return;
            } else if steps.len() < FEWEST {
                steps.iter().for_each(|(i, entry)| members[*i].adjoint.undo(entry));
                continue;
            }
            for (i, entry) in &steps {
                let Returning { lane, adjoint, .. } = &mut members[*i];
                adjoint.unclip(entry);
                self.load(*lane, &adjoint.machine.u, entry.step());
                put(&mut lambda, *lane, &adjoint.lambda);
                put(&mut dp, *lane, &adjoint.dp);
            }
            self.stepper.step_back(
                leaf,
                &self.u,
                self.step,
                Purpose::Replay,
                [&mut lambda, &mut dp],
            );
            for (i, _) in &steps {
                let Returning { lane, adjoint, .. } = &mut members[*i];
                get(&lambda, *lane, &mut adjoint.lambda);
                get(&dp, *lane, &mut adjoint.dp);
            }
        }
    }

    fn load(&mut self, lane: usize, u: &[f64], Step { t, h, first }: Step<f64>) {
        put(&mut self.u, lane, u);
        (self.step.t.0[lane], self.step.h.0[lane], self.step.first.0[lane]) = (t, h, first);
    }
}

/// A member on its way back.
struct Returning<'s> {
    lane: usize,
    adjoint: Adjoint<'s>,
    /// Those still to undo, and the state before each step among them.
    actions: Vec<Entry>,
    states: &'s [f64],
}

impl<'s> Returning<'s> {
    fn new((lane, solved): (usize, &'s Solved)) -> Option<Self> {
        let (solution, states) = solved.as_ref().ok()?;
        let (states, mut adjoint) = (states.as_deref()?, solution.functional_adjoint().ok()?);
        adjoint.machine.u[..solution.start.len()].copy_from_slice(solution.u_end());
        let actions =
            solution.tape.entries().filter(|entry| solution.plan.is_action(entry)).collect();
        Some(Self { lane, adjoint, actions, states })
    }

    /// Undoes the terms after the last step, and puts the state back before that.
    fn next_step(&mut self) -> Option<Entry> {
        while let Some(terms) = self.actions.pop_if(|entry| entry.kind != Kind::Step) {
            self.adjoint.undo(&terms);
        }
        let (step, len) = (self.actions.pop()?, self.adjoint.machine.plan.num_states);
        self.adjoint.machine.u[..len]
            .copy_from_slice(self.states.split_off(self.states.len() - len..)?);
        Some(step)
    }
}

fn put(all: &mut [Members], lane: usize, own: &[f64]) {
    all.iter_mut().zip(own).for_each(|(all, &own)| all.0[lane] = own);
}

fn get(all: &[Members], lane: usize, own: &mut [f64]) {
    own.iter_mut().zip(all).for_each(|(own, all)| *own = all.0[lane]);
}
