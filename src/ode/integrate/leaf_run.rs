//! One invocation of a leaf, in parts that an ensemble can interleave.

use super::{
    Invocation, Run,
    controller::{Attempt, AttemptOutcome, initial_step_size},
};
use crate::{
    Error, Result,
    ode::{
        methods::TimeStep,
        plan::{LeafNode, MacroStepping, time_tolerance},
        run_tape::TapeFollower,
    },
    solve_log::{EntryKind, ReturnCode, RunEntry},
};

/// A leaf's invocation in progress.
pub(crate) struct LeafRun<'s> {
    node: &'s LeafNode,
    at: Invocation,
    t: f64,
    /// The time that it must land on next.
    pub(crate) stop: f64,
    /// The longest step.
    pub(crate) longest: f64,
    rejected: u64,
    /// Whether each of its steps is a macro step.
    sets_macro_steps: bool,
    /// Whether its method [reuses](crate::ode::Method::reuses_last) a step's last evaluation.
    is_fsal: bool,
}

impl<'s> Run<'s> {
    pub(in crate::ode) fn leaf(&mut self, at: Invocation) -> Result<f64> {
        let mut leaf = self.open_leaf(at);
        if self.follower.is_some() {
            self.follow(&mut leaf)?;
        }
        while let Some(attempt) = self.next_attempt(&mut leaf)? {
            let (stepper, u) = (&mut self.state.stepper, &self.state.u);
            let error = stepper.attempt(leaf.node, u, attempt.step, self.fsal_ready);
            self.conclude(&mut leaf, &attempt, error)?;
        }
        self.close_leaf(&leaf)
    }

    pub(in crate::ode) fn open_leaf(&mut self, at: Invocation) -> LeafRun<'s> {
        let (timeline, sets_macro_steps) =
            (&self.plan.timeline, matches!(self.plan.timeline.mode, MacroStepping::Leaf));
        if !sets_macro_steps {
            let controller = &mut self.controls[at.node];
            (controller.attempts, controller.fsal_time, self.fsal_ready) = (0, None, false);
        }
        let length = if sets_macro_steps { timeline.end - timeline.start } else { at.end - at.t };
        let (node, stop) = (self.plan.leaf(at.node), self.stop_for(at));
        let longest = node.settings.dtmax.unwrap_or(length);
        let is_fsal = node.settings.method.is_fsal();
        LeafRun { node, at, t: at.t, stop, longest, rejected: 0, sets_macro_steps, is_fsal }
    }

    /// Gives the time that it reached.
    pub(in crate::ode) fn close_leaf(&mut self, leaf: &LeafRun) -> Result<f64> {
        self.commit(leaf.at, &leaf.record(ReturnCode::Success))?;
        Ok(leaf.t)
    }

    /// The step to try next, unless the invocation is done.
    pub(in crate::ode) fn next_attempt(&mut self, run: &mut LeafRun) -> Result<Option<Attempt>> {
        let settings = &run.node.settings;
        while run.t < run.at.end && !(run.sets_macro_steps && run.t > run.at.t) {
            let (longest, controller) = (run.longest, &mut self.controls[run.at.node]);
            if settings.dt.is_none() && controller.proposal.is_none() {
                let (sweeps, most) =
                    (&mut self.state.stepper.sweeps, longest.min(run.stop - run.t));
                let estimate = || initial_step_size(run.node, sweeps, &self.state.u, run.t, most);
                controller.proposal =
                    Some(settings.dt0.map_or_else(estimate, |dt| dt.min(longest)));
            }
            let attempt = controller
                .attempt(settings, run.t, run.stop, longest)
                .map_err(|code| self.fail(run, code))?;
            if !attempt.step.is_negligible() {
                self.check_cancelled()?;
                return Ok(Some(attempt));
            }
            self.accept(run, attempt.step, attempt.end, Vec::new())?;
        }
        Ok(None)
    }

    /// Judges the attempt whose result is the stepper's `next`, and says whether it was accepted. It
    /// has no `error` if Newton's method failed.
    pub(in crate::ode) fn conclude(
        &mut self,
        run: &mut LeafRun,
        attempt: &Attempt,
        error: Option<f64>,
    ) -> Result<bool> {
        self.state.stepper.sweeps.check_guards()?;
        let (settings, next) = (&run.node.settings, &self.state.stepper.next);
        let outcome = match error {
            None => AttemptOutcome::NotConverged,
            Some(error)
                if error.is_finite()
                    && !settings.clips
                    && settings.violates_domain(|i| next[i]) =>
            {
                AttemptOutcome::OutOfDomain
            }
            Some(error) => AttemptOutcome::Error(error),
        };
        self.fsal_ready = self.controls[run.at.node]
            .judge(settings, attempt, outcome)
            .map_err(|code| self.fail(run, code))?;
        if !self.fsal_ready {
            run.rejected += 1;
            return Ok(false);
        }
        let (next, u) = (&self.state.stepper.next, &mut self.state.u);
        u[..next.len()].copy_from_slice(next);
        let negative = settings.nonnegative.iter().filter(|&&i| next[i] < 0.0);
        let clips = Vec::from_iter(negative.map(|&i| i as u64));
        clips.iter().for_each(|&i| u[i as usize] = 0.0);
        self.accept(run, attempt.step, attempt.end, clips).map(|()| true)
    }

    /// The short way from one attempt of the root to the next, which reads no state but the
    /// `integral`. The result must be in its domain, and `next` the [sequel](super::control::Course::sequel)
    /// to the `error`. If the run needs more than that, it does nothing and says so.
    #[inline(always)]
    pub(in crate::ode) fn accept_fast(
        &mut self,
        run: &mut LeafRun,
        attempt: &mut Attempt,
        [error, next]: [f64; 2],
        integral: &mut f64,
    ) -> bool {
        if self.check_cancelled().is_err() {
            return false;
        }
        let Attempt { step, end, .. } = *attempt;
        let (settings, controller) = (&run.node.settings, &mut self.controls[run.at.node]);
        let is_plain = step.first == step.t && !(run.sets_macro_steps && run.rejected > 0);
        if !(is_plain && controller.accept_fast(settings, attempt, [error, next])) {
            return false;
        }
        (run.t, controller.fsal_time) = (end, run.is_fsal.then_some(end));
        if run.sets_macro_steps {
            self.tape.push_lone_step(step.t, step.h);
            self.state.sums[1] += std::mem::take(integral);
            (self.index, self.time, run.at.t) = (self.index + 1, end, end);
        } else {
            self.tape.push(&step_entry(run.at.node, step, Vec::new()));
        }
        true
    }

    /// Takes all the steps from the guide.
    fn follow(&mut self, run: &mut LeafRun) -> Result<()> {
        let (at, settings) = (run.at, &run.node.settings);
        let peek = |follower: Option<TapeFollower>| {
            follower
                .and_then(|follower| follower.ahead().next())
                .unwrap_or(at.entry(EntryKind::Macro))
        };
        while peek(self.follower).kind == EntryKind::Step {
            let RunEntry { t, dt: h, integers: clips, .. } =
                self.follower.as_mut().and_then(TapeFollower::take).unwrap_or_default();
            let next = peek(self.follower);
            let end = if next.kind == EntryKind::Step { next.t } else { at.end };
            let joins = t == run.t
                && t < end
                && end <= run.stop
                && h > 0.0
                && (t + h - end).abs() <= 2.0 * time_tolerance(t, end);
            let may_clip =
                |&i: &u64| settings.clips && settings.nonnegative.contains(&(i as usize));
            if !joins || !clips.iter().all(may_clip) || run.sets_macro_steps && t > at.t {
                return Err(self.mismatch(
                    at,
                    format!("it cannot take its record's step of {h} from t = {t}"),
                ));
            }
            let (step, before) = (
                TimeStep { t, h, first: self.controls[at.node].fsal_time.unwrap_or(t) },
                self.state.u.clone(),
            );
            let converged = self.state.apply(&step_entry(at.node, step, clips.clone()));
            if !converged || !self.state().iter().all(|x| x.is_finite()) {
                self.state.u = before;
                return Err(self.fail(
                    run,
                    if converged { ReturnCode::Unstable } else { ReturnCode::ConvergenceFailure },
                ));
            }
            self.accept(run, step, end, clips)?;
        }
        let record = peek(self.follower);
        if run.t != at.end
            || record.kind != EntryKind::Leaf
            || record.integers.get(1).is_some_and(|&code| code != 0)
        {
            return Err(self.mismatch(at, "its record is missing, or does not reach its end"));
        }
        run.rejected = record.integers.first().copied().unwrap_or(0);
        Ok(())
    }

    /// Writes a step that the state has taken.
    fn accept(
        &mut self,
        run: &mut LeafRun,
        step: TimeStep<f64>,
        end: f64,
        clips: Vec<u64>,
    ) -> Result<()> {
        let is_fsal = run.is_fsal && clips.is_empty() && !step.is_negligible();
        self.controls[run.at.node].fsal_time = is_fsal.then_some(step.t + step.h);
        self.fsal_ready &= is_fsal;
        self.tape.push(&step_entry(run.at.node, step, clips));
        run.t = end;
        // A stop at the invocation's end waits for the end of the macro step.
        if end == run.stop && end < run.at.end {
            self.reach(end)?;
            run.stop = self.stop_for(run.at);
        }
        Ok(())
    }

    fn fail(&mut self, run: &LeafRun, code: ReturnCode) -> Error {
        self.tape.push(&run.record(code));
        self.failure(run.at, run.t, code)
    }

    /// A leaf at the root also lands on the output times inside a macro step.
    fn stop_for(&self, at: Invocation) -> f64 {
        let is_root = at.node == self.plan.root();
        if is_root { at.end.min(self.plan.timeline.stops[self.next_stop].time) } else { at.end }
    }
}

impl LeafRun<'_> {
    fn record(&self, code: ReturnCode) -> RunEntry {
        let mut entry = Invocation { end: self.t, ..self.at }.entry(EntryKind::Leaf);
        if self.rejected > 0 || code != ReturnCode::Success {
            entry.integers = vec![self.rejected, code as u64];
        }
        entry
    }
}

fn step_entry(node: usize, TimeStep { t, h, first }: TimeStep<f64>, clips: Vec<u64>) -> RunEntry {
    let floats = Vec::from_iter((first != t).then_some(first));
    RunEntry { integers: clips, floats, ..RunEntry::new(EntryKind::Step, node, t, h) }
}
