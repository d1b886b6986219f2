//! One invocation of a leaf, in parts that an ensemble can interleave.

use super::{
    Invocation, Run,
    controller::{Attempt, Outcome, first_step},
};
use crate::{
    Error, Result,
    ode::{
        methods::Step,
        plan::{LeafNode, Macro, tolerance},
        run_tape::Guide,
    },
    solve_log::{Entry, Kind, ReturnCode},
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
    leads: bool,
    /// Whether its method [reuses](crate::ode::Method::reuses_last) a step's last evaluation.
    reuses: bool,
}

impl<'s> Run<'s> {
    pub(in crate::ode) fn leaf(&mut self, at: Invocation) -> Result<f64> {
        let mut leaf = self.open_leaf(at);
        if self.guide.is_some() {
            self.follow(&mut leaf)?;
        }
        while let Some(attempt) = self.next_attempt(&mut leaf)? {
            let (stepper, u) = (&mut self.machine.stepper, &self.machine.u);
            let error = stepper.attempt(leaf.node, u, attempt.step, self.warm);
            self.conclude(&mut leaf, &attempt, error)?;
        }
        self.close_leaf(&leaf)
    }

    pub(in crate::ode) fn open_leaf(&mut self, at: Invocation) -> LeafRun<'s> {
        let (timeline, leads) =
            (&self.plan.timeline, matches!(self.plan.timeline.mode, Macro::Leaf));
        if !leads {
            let control = &mut self.controls[at.node];
            (control.attempts, control.carry, self.warm) = (0, None, false);
        }
        let length = if leads { timeline.end - timeline.start } else { at.end - at.t };
        let (node, stop) = (self.plan.leaf(at.node), self.stop_for(at));
        let longest = node.settings.dtmax.unwrap_or(length);
        let reuses = node.settings.method.reuses_last();
        LeafRun { node, at, t: at.t, stop, longest, rejected: 0, leads, reuses }
    }

    /// Gives the time that it reached.
    pub(in crate::ode) fn close_leaf(&mut self, leaf: &LeafRun) -> Result<f64> {
        self.commit(leaf.at, &leaf.record(ReturnCode::Success))?;
        Ok(leaf.t)
    }

    /// The step to try next, unless the invocation is done.
    pub(in crate::ode) fn next_attempt(&mut self, run: &mut LeafRun) -> Result<Option<Attempt>> {
        let settings = &run.node.settings;
        while run.t < run.at.end && !(run.leads && run.t > run.at.t) {
            let (longest, control) = (run.longest, &mut self.controls[run.at.node]);
            if settings.dt.is_none() && control.proposal.is_none() {
                let (sweeps, most) =
                    (&mut self.machine.stepper.sweeps, longest.min(run.stop - run.t));
                let estimate = || first_step(run.node, sweeps, &self.machine.u, run.t, most);
                control.proposal = Some(settings.dt0.map_or_else(estimate, |dt| dt.min(longest)));
            }
            let attempt = control
                .attempt(settings, run.t, run.stop, longest)
                .map_err(|code| self.fail(run, code))?;
            if !attempt.step.is_idle() {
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
        self.machine.stepper.sweeps.check_guards()?;
        let (settings, next) = (&run.node.settings, &self.machine.stepper.next);
        let outcome = match error {
            None => Outcome::NotConverged,
            Some(error) if error.is_finite() && !settings.clips && settings.strays(|i| next[i]) => {
                Outcome::OutOfDomain
            }
            Some(error) => Outcome::Error(error),
        };
        self.warm = self.controls[run.at.node]
            .judge(settings, attempt, outcome)
            .map_err(|code| self.fail(run, code))?;
        if !self.warm {
            run.rejected += 1;
            return Ok(false);
        }
        let (next, u) = (&self.machine.stepper.next, &mut self.machine.u);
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
    pub(in crate::ode) fn coast(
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
        let (settings, control) = (&run.node.settings, &mut self.controls[run.at.node]);
        let is_plain = step.first == step.t && !(run.leads && run.rejected > 0);
        if !(is_plain && control.coast(settings, attempt, [error, next])) {
            return false;
        }
        (run.t, control.carry) = (end, run.reuses.then_some(end));
        if run.leads {
            self.tape.push_lone_step(step.t, step.h);
            self.machine.sums[1] += std::mem::take(integral);
            (self.index, self.time, run.at.t) = (self.index + 1, end, end);
        } else {
            self.tape.push(&step_entry(run.at.node, step, Vec::new()));
        }
        true
    }

    /// Takes all the steps from the guide.
    fn follow(&mut self, run: &mut LeafRun) -> Result<()> {
        let (at, settings) = (run.at, &run.node.settings);
        let peek = |guide: Option<Guide>| {
            guide.and_then(|guide| guide.ahead().next()).unwrap_or(at.entry(Kind::Macro))
        };
        while peek(self.guide).kind == Kind::Step {
            let Entry { t, dt: h, integers: clips, .. } =
                self.guide.as_mut().and_then(Guide::take).unwrap_or_default();
            let next = peek(self.guide);
            let end = if next.kind == Kind::Step { next.t } else { at.end };
            let joins = t == run.t
                && t < end
                && end <= run.stop
                && h > 0.0
                && (t + h - end).abs() <= 2.0 * tolerance(t, end);
            let may_clip =
                |&i: &u64| settings.clips && settings.nonnegative.contains(&(i as usize));
            if !joins || !clips.iter().all(may_clip) || run.leads && t > at.t {
                return Err(self.mismatch(
                    at,
                    format!("it cannot take its record's step of {h} from t = {t}"),
                ));
            }
            let (step, before) = (
                Step { t, h, first: self.controls[at.node].carry.unwrap_or(t) },
                self.machine.u.clone(),
            );
            let converged = self.machine.apply(&step_entry(at.node, step, clips.clone()));
            if !converged || !self.state().iter().all(|x| x.is_finite()) {
                self.machine.u = before;
                return Err(self.fail(
                    run,
                    if converged { ReturnCode::Unstable } else { ReturnCode::ConvergenceFailure },
                ));
            }
            self.accept(run, step, end, clips)?;
        }
        let record = peek(self.guide);
        if run.t != at.end
            || record.kind != Kind::Leaf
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
        step: Step<f64>,
        end: f64,
        clips: Vec<u64>,
    ) -> Result<()> {
        let reuses = run.reuses && clips.is_empty() && !step.is_idle();
        self.controls[run.at.node].carry = reuses.then_some(step.t + step.h);
        self.warm &= reuses;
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
    fn record(&self, code: ReturnCode) -> Entry {
        let mut entry = Invocation { end: self.t, ..self.at }.entry(Kind::Leaf);
        if self.rejected > 0 || code != ReturnCode::Success {
            entry.integers = vec![self.rejected, code as u64];
        }
        entry
    }
}

fn step_entry(node: usize, Step { t, h, first }: Step<f64>, clips: Vec<u64>) -> Entry {
    let floats = Vec::from_iter((first != t).then_some(first));
    Entry { integers: clips, floats, ..Entry::new(Kind::Step, node, t, h) }
}
