//! One invocation of a leaf, in parts that an ensemble can interleave.

use super::{
    ReturnCode, Run,
    control::{Attempt, Outcome, first_step},
    guide::Guide,
    run::Invocation,
    run_tape::{Entry, Kind},
    step::{Purpose, Step},
    timeline::{Macro, tolerance},
};
use crate::{Error, Result};

/// A leaf's invocation in progress.
pub(super) struct LeafRun {
    pub(super) at: Invocation,
    pub(super) t: f64,
    rejected: u64,
}

impl Run<'_> {
    pub(super) fn leaf(&mut self, at: Invocation) -> Result<f64> {
        let mut leaf = self.open_leaf(at);
        if self.guide.is_some() {
            self.follow(&mut leaf)?;
        }
        while let Some(attempt) = self.next_attempt(&mut leaf)? {
            self.attempt(&mut leaf, &attempt)?;
        }
        self.close_leaf(&leaf)
    }

    pub(super) fn open_leaf(&mut self, at: Invocation) -> LeafRun {
        if !self.leaf_leads() {
            let control = &mut self.controls[at.node];
            (control.attempts, control.carry, self.warm) = (0, None, false);
        }
        LeafRun { at, t: at.t, rejected: 0 }
    }

    /// Gives the time that it reached.
    pub(super) fn close_leaf(&mut self, leaf: &LeafRun) -> Result<f64> {
        self.commit(leaf.at, &leaf.record(ReturnCode::Success))?;
        Ok(leaf.t)
    }

    /// The step to try next, unless the invocation is done.
    pub(super) fn next_attempt(&mut self, run: &mut LeafRun) -> Result<Option<Attempt>> {
        let (leaf, timeline) = (self.plan.leaf(run.at.node), &self.plan.timeline);
        while run.t < run.at.end && !(self.leaf_leads() && run.t > run.at.t) {
            let (settings, stop) = (&leaf.settings, self.stop_for(run));
            let length = if self.leaf_leads() {
                timeline.end - timeline.start
            } else {
                run.at.end - run.at.t
            };
            let (longest, control) =
                (settings.dtmax.unwrap_or(length), &mut self.controls[run.at.node]);
            if settings.dt.is_none() && control.proposal.is_none() {
                let (sweeps, most) = (&mut self.machine.stepper.sweeps, longest.min(stop - run.t));
                let estimate = || first_step(leaf, sweeps, &self.machine.u, run.t, most);
                control.proposal = Some(settings.dt0.map_or_else(estimate, |dt| dt.min(longest)));
            }
            let attempt = control
                .attempt(settings, run.t, stop, longest)
                .map_err(|code| self.fail(run, code))?;
            if !attempt.step.is_idle() {
                return Ok(Some(attempt));
            }
            self.accept(run, attempt.step, attempt.end, Vec::new())?;
        }
        Ok(None)
    }

    pub(super) fn attempt(&mut self, run: &mut LeafRun, attempt: &Attempt) -> Result<()> {
        let (leaf, stepper) = (self.plan.leaf(run.at.node), &mut self.machine.stepper);
        let converged =
            stepper.step(leaf, &self.machine.u, attempt.step, Purpose::Attempt { warm: self.warm });
        let error = converged.then(|| {
            leaf.settings.dt.map_or_else(|| stepper.error(&leaf.settings, &self.machine.u), |_| 0.0)
        });
        self.conclude(run, attempt, error)
    }

    /// Accepts or rejects the attempt whose result is the stepper's `next`. It has no `error` if
    /// Newton's method failed.
    pub(super) fn conclude(
        &mut self,
        run: &mut LeafRun,
        attempt: &Attempt,
        error: Option<f64>,
    ) -> Result<()> {
        self.machine.stepper.sweeps.check_guards()?;
        let (settings, next) = (&self.plan.leaf(run.at.node).settings, &self.machine.stepper.next);
        let negative = Vec::from_iter(
            settings.nonnegative.iter().filter(|&&i| next[i] < 0.0).map(|&i| i as u64),
        );
        let outcome = match error {
            None => Outcome::NotConverged,
            Some(_)
                if settings.dt.is_some()
                    && !next[..self.plan.num_states].iter().all(|x| x.is_finite()) =>
            {
                Outcome::Error(f64::NAN)
            }
            Some(_) if !negative.is_empty() && !settings.clips => Outcome::OutOfDomain,
            Some(_) if settings.dt.is_some() => Outcome::Error(0.0),
            Some(error) => Outcome::Error(error),
        };
        self.warm = self.controls[run.at.node]
            .judge(settings, attempt, outcome)
            .map_err(|code| self.fail(run, code))?;
        if !self.warm {
            run.rejected += 1;
            return Ok(());
        }
        let next = &self.machine.stepper.next;
        self.machine.u[..next.len()].copy_from_slice(next);
        negative.iter().for_each(|&i| self.machine.u[i as usize] = 0.0);
        self.accept(run, attempt.step, attempt.end, negative)
    }

    /// Takes all the steps from the guide.
    fn follow(&mut self, run: &mut LeafRun) -> Result<()> {
        let (at, settings) = (run.at, &self.plan.leaf(run.at.node).settings);
        let peek = |guide: Option<Guide>| {
            guide.and_then(|guide| guide.ahead().next()).unwrap_or(at.entry(Kind::Macro))
        };
        while peek(self.guide).kind == Kind::Step {
            let Entry { t, dt: h, integers: clips, .. } =
                self.guide.as_mut().and_then(Guide::take).unwrap_or_default();
            let (stop, next) = (self.stop_for(run), peek(self.guide));
            let end = if next.kind == Kind::Step { next.t } else { at.end };
            let joins = t == run.t
                && t < end
                && end <= stop
                && h > 0.0
                && (t + h - end).abs() <= 2.0 * tolerance(t, end);
            let may_clip =
                |&i: &u64| settings.clips && settings.nonnegative.contains(&(i as usize));
            if !joins || !clips.iter().all(may_clip) || self.leaf_leads() && t > at.t {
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
        let reuses = self.plan.leaf(run.at.node).settings.method.reuses_last()
            && clips.is_empty()
            && !step.is_idle();
        self.controls[run.at.node].carry = reuses.then_some(step.t + step.h);
        self.warm &= reuses;
        self.tape.push(&step_entry(run.at.node, step, clips));
        run.t = end;
        // A stop at the invocation's end waits for the end of the macro step.
        if end < run.at.end && self.is_root(run) { self.reach(end) } else { Ok(()) }
    }

    fn fail(&mut self, run: &LeafRun, code: ReturnCode) -> Error {
        self.tape.push(&run.record(code));
        self.failure(run.at, run.t, code)
    }

    /// A leaf at the root also lands on the output times inside a macro step.
    fn stop_for(&self, run: &LeafRun) -> f64 {
        if self.is_root(run) {
            run.at.end.min(self.plan.timeline.stops[self.next_stop].time)
        } else {
            run.at.end
        }
    }

    fn is_root(&self, run: &LeafRun) -> bool {
        run.at.node == self.plan.root()
    }

    /// Whether each of the leaf's steps is a macro step.
    fn leaf_leads(&self) -> bool {
        matches!(self.plan.timeline.mode, Macro::Leaf)
    }
}

impl LeafRun {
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
