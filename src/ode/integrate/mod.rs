//! A solve in progress: walking the schedule, one macro step at a time.

mod checkpoint;
mod controller;
mod controller_number;
mod leaf_run;
mod state;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

pub use checkpoint::Checkpoint;
pub(super) use controller::{Attempt, ControllerInputs};
pub(super) use controller_number::ControllerNumber;
pub(super) use leaf_run::LeafRun;
pub(super) use state::{Fidelity, RunState};

use self::controller::StepController;
use crate::{
    Error, Result,
    ode::{
        Solution,
        methods::RootEquation,
        plan::{
            MacroStepping, RecordedLimits, ScheduleNode, SolvePlan, Timeline, land, next_firing,
        },
        run_tape::TapeFollower,
    },
    solve_log::{EntryKind, Failure, ReturnCode, RunEntry, RunTape, invocation_path},
};

/// A solve that is between two macro steps, where it can give a [`Checkpoint`](crate::ode::Checkpoint).
#[must_use]
pub struct Run<'s> {
    pub(super) plan: &'s Arc<SolvePlan>,
    pub(super) state: RunState<'s, f64>,
    /// The state that the tape starts from.
    pub(super) start: Vec<f64>,
    /// Whether that is a checkpoint's.
    pub(super) resumed: bool,
    pub(super) tape: RunTape,
    /// The tape that makes its choices, if it is a replay.
    pub(super) follower: Option<TapeFollower<'s>>,
    /// Of the macro step to come, or in progress.
    pub(super) index: u64,
    pub(super) time: f64,
    pub(super) next_stop: usize,
    /// By node: a leaf's controller, and the end of an `every`'s last firing.
    pub(super) controls: Vec<StepController>,
    pub(super) firings: Vec<f64>,
    /// By node, in this macro step.
    occurrences: Vec<u64>,
    /// Whether the stepper's last evaluation is the one that the next step starts with.
    pub(super) fsal_ready: bool,
    pub(super) cancelled: Option<&'s AtomicBool>,
}

/// One call of one node.
#[derive(Clone, Copy)]
pub(super) struct Invocation {
    pub(super) node: usize,
    pub(super) occurrence: u64,
    pub(super) t: f64,
    pub(super) end: f64,
}

impl Invocation {
    pub(super) fn entry(self, kind: EntryKind) -> RunEntry {
        RunEntry {
            occurrence: self.occurrence,
            ..RunEntry::new(kind, self.node, self.t, self.end - self.t)
        }
    }
}

impl<'s> Run<'s> {
    /// The time that it has reached.
    pub fn time(&self) -> f64 {
        self.time
    }

    /// The state then.
    pub fn state(&self) -> &[f64] {
        self.state.state()
    }

    /// Whether it has reached the span's end.
    pub fn is_finished(&self) -> bool {
        self.time == self.plan.timeline.end
    }

    /// Takes the next macro step, if there is one.
    pub fn step(self) -> Result<Self> {
        let later = self.time.next_up();
        self.until(later)
    }

    /// Takes macro steps until it is at or past `time`, or finished.
    pub fn until(mut self, time: f64) -> Result<Self> {
        while self.time < time && !self.is_finished() {
            let (end, reason) = self.open_macro_step()?;
            let end = self.invoke(self.plan.root(), self.time, end)?;
            self.close_macro_step(end, reason)?;
        }
        Ok(self)
    }

    /// Goes on to the end.
    pub fn finish(self) -> Result<Solution> {
        let mut run = self.until(f64::INFINITY)?;
        if run.follower.as_mut().and_then(TapeFollower::take).is_some() {
            return Err(Error::RunMismatch {
                reason: "the run tape goes on past the end of the span".into(),
            });
        }
        let Self { plan, state, start, resumed, tape, .. } = run;
        let (results, p) = (state.results(|x| x), state.stepper.sweeps.parameters().to_vec());
        Ok(Solution {
            plan: Arc::clone(plan),
            fidelity: state.fidelity,
            start,
            resumed,
            p,
            results,
            tape,
        })
    }

    /// At the span's start, before any stop there.
    pub(super) fn new(
        plan: &'s Arc<SolvePlan>,
        fidelity: Fidelity,
        u0: &[f64],
        p: &[f64],
    ) -> Result<Self> {
        plan.check_point(u0, p)?;
        let (nodes, time) = (plan.nodes.len(), plan.timeline.start);
        Ok(Self {
            plan,
            state: RunState::new(plan, fidelity, u0, p),
            start: u0.into(),
            resumed: false,
            tape: RunTape::new(Arc::clone(&plan.labels), 0, Some(plan.fingerprint)),
            follower: None,
            index: 0,
            time,
            next_stop: 0,
            controls: vec![StepController::default(); nodes],
            firings: vec![time; nodes],
            occurrences: vec![0; nodes],
            fsal_ready: false,
            cancelled: None,
        })
    }

    pub(super) fn check_cancelled(&self) -> Result<()> {
        let cancelled = self.cancelled.is_some_and(|flag| flag.load(Ordering::Relaxed));
        if cancelled { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Takes the outputs and the terms at `time`, if it is the next stop.
    pub(super) fn reach(&mut self, time: f64) -> Result<()> {
        if self.plan.timeline.stops.get(self.next_stop).is_none_or(|stop| stop.time != time) {
            return self.state.stepper.sweeps.check_guards();
        }
        let entry = RunEntry::new(EntryKind::Stop, self.next_stop, time, 0.0);
        self.state.apply(&entry);
        self.tape.push(&entry);
        self.next_stop += 1;
        self.state.stepper.sweeps.check_guards()?;
        if self.state.sums[0].is_finite() {
            return Ok(());
        }
        let root = Invocation { node: self.plan.root(), occurrence: 0, t: time, end: time };
        Err(self.failure(root, time, ReturnCode::NonFiniteTerm))
    }

    /// The end of the next macro step, or the furthest that it may go, and the reason for it.
    pub(super) fn open_macro_step(&mut self) -> Result<(f64, usize)> {
        let (plan, t) = (self.plan, self.time);
        let (timeline, root) =
            (&plan.timeline, Invocation { node: plan.root(), occurrence: 0, t, end: t });
        self.occurrences.fill(0);
        let firings = plan.nodes.iter().filter_map(|node| match *node {
            ScheduleNode::Every { period, phase, .. } => {
                Some(next_firing(period, phase, t.next_up()))
            }
            _ => None,
        });
        let stop = firings.fold(timeline.stops[self.next_stop].time, f64::min);
        let (end, reason) = match (&timeline.mode, self.follower) {
            (&MacroStepping::Fixed(dt), _) => timeline.boundary(dt, self.index, self.next_stop),
            (_, Some(follower)) => match follower
                .macro_step()
                .map(|(reason, next)| (next.unwrap_or(timeline.end), reason))
            {
                Some((end, reason)) if t < end && end <= stop => (end, reason),
                Some(_) => {
                    return Err(self.mismatch(
                        root,
                        format!("its macro step does not end by the stop at {stop}"),
                    ));
                }
                None => return Err(self.mismatch(root, "its macro step's record is missing")),
            },
            (MacroStepping::Limited(bounds), _) => {
                let (size, reason) = self.limit(bounds, root, t, stop)?;
                (land(t, size, stop), reason)
            }
            (MacroStepping::Leaf, _) => (stop, Timeline::LEAF),
        };
        Ok((end, plan.label(reason)))
    }

    pub(super) fn close_macro_step(&mut self, end: f64, reason: usize) -> Result<()> {
        let root = Invocation { node: self.plan.root(), occurrence: 0, t: self.time, end };
        self.commit(root, &RunEntry { label: reason, ..root.entry(EntryKind::Macro) })?;
        self.reach(end)?;
        (self.index, self.time) = (self.index + 1, end);
        Ok(())
    }

    pub(super) fn invocation(&mut self, node: usize, t: f64, end: f64) -> Invocation {
        self.occurrences[node] += 1;
        Invocation { node, occurrence: self.occurrences[node] - 1, t, end }
    }

    /// Gives the time that it reached, which only a leaf that makes the macro steps chooses.
    fn invoke(&mut self, node: usize, t: f64, end: f64) -> Result<f64> {
        self.check_cancelled()?;
        let (plan, at) = (self.plan, self.invocation(node, t, end));
        match plan.nodes[node] {
            ScheduleNode::Leaf(_) => return self.leaf(at),
            ScheduleNode::Sequence(ref children) => {
                children.iter().try_for_each(|&child| self.invoke(child, t, end).map(drop))?
            }
            ScheduleNode::Strang(ref children) => {
                let ((outer, inner), middle) =
                    (children.split_at(children.len() - 1), t + (end - t) / 2.0);
                let first = outer.iter().map(|&child| (child, t, middle));
                let second = outer.iter().rev().map(|&child| (child, middle, end));
                for (child, t, end) in first.chain([(inner[0], t, end)]).chain(second) {
                    self.invoke(child, t, end)?;
                }
            }
            ScheduleNode::Subcycle(count, child) => {
                let start = |i: u32| {
                    if i == count {
                        end
                    } else {
                        end.min(t + f64::from(i) * ((end - t) / f64::from(count)))
                    }
                };
                (0..count)
                    .try_for_each(|i| self.invoke(child, start(i), start(i + 1)).map(drop))?;
                self.commit(
                    at,
                    &RunEntry { integers: vec![count.into()], ..at.entry(EntryKind::Subcycle) },
                )?;
            }
            ScheduleNode::Limited(ref bounds, child) => self.limited(at, bounds, child)?,
            ScheduleNode::Every { period, phase, child } => {
                let mut entry = at.entry(EntryKind::Every);
                if next_firing(period, phase, t) < end {
                    let since = std::mem::replace(&mut self.firings[node], end);
                    self.invoke(child, since, end)?;
                    entry.floats.push(end - since);
                }
                self.commit(at, &entry)?;
            }
            ScheduleNode::Map(ref map) => {
                let (mut entry, sweeps) =
                    (at.entry(EntryKind::Map), &mut self.state.stepper.sweeps);
                if let Some(follower) = self.follower {
                    entry.integers =
                        follower.ahead().next().map_or(Vec::new(), |next| next.integers);
                    if entry.integers.len() != map.comparisons().count()
                        || entry.integers.iter().any(|&bit| bit > 1)
                    {
                        return Err(self
                            .mismatch(at, "its record is missing, or has a mask for another map"));
                    }
                } else {
                    sweeps.forward(map, 0, &self.state.u, [t, end - t]);
                    entry
                        .integers
                        .extend(map.comparisons().map(|node| sweeps.value(0, node) as u64));
                }
                self.commit_state(at, &entry)?;
            }
            ScheduleNode::Root(ref settings, ref residual) => {
                self.root(at, RootEquation { settings, residual, times: [t, end - t] })?
            }
        }
        Ok(end)
    }

    fn limited(&mut self, at: Invocation, bounds: &'s RecordedLimits, child: usize) -> Result<()> {
        let id = &self.plan.labels[at.node];
        let given = self.follower.map(|follower| {
            (follower, follower.find(EntryKind::Subcycle, id, at.occurrence).unwrap_or_default())
        });
        let (mut entry, mut t) =
            (RunEntry { integers: vec![0], ..at.entry(EntryKind::Subcycle) }, at.t);
        while t < at.end {
            let done = entry.floats.len();
            let (size, reason) = match &given {
                None => self.limit(bounds, at, t, at.end)?,
                Some((follower, given)) => match given.floats.get(done) {
                    Some(&size) if t + size > t => {
                        (size, follower.label(given.integers[1 + done] as usize))
                    }
                    _ => {
                        return Err(self.mismatch(
                            at,
                            "its record is missing, or its substeps do not reach its end",
                        ));
                    }
                },
            };
            t = self.invoke(child, t, land(t, size, at.end))?;
            entry.integers[0] += 1;
            entry.integers.push(self.plan.label(reason) as u64);
            entry.floats.push(size);
        }
        self.commit(at, &entry)
    }

    fn limit(
        &mut self,
        bounds: &'s RecordedLimits,
        at: Invocation,
        t: f64,
        stop: f64,
    ) -> Result<(f64, &'s str)> {
        let length = bounds.length(&mut self.state.stepper.sweeps, &self.state.u, t, stop);
        self.state.stepper.sweeps.check_guards()?;
        length.map_err(|code| self.failure(at, t, code))
    }

    fn root(&mut self, at: Invocation, equation: RootEquation) -> Result<()> {
        let (mut entry, mut u) = (at.entry(EntryKind::Solve), self.state.u.clone());
        if let Some(follower) = self.follower {
            let given = follower.ahead().next().filter(|next| {
                next.kind == EntryKind::Solve && next.floats.len() == equation.residual.len()
            });
            let given = given.ok_or_else(|| {
                self.mismatch(at, "its record is missing, or has another number of unknowns")
            })?;
            equation.unknowns().zip(given.floats).for_each(|(i, z)| u[i] = z);
            entry.integers = given.integers;
        }
        let (reconverges, stepper) =
            (self.state.fidelity == Fidelity::Reconverged, &mut self.state.stepper);
        if self.follower.is_none() || reconverges {
            let iterations = equation.solve(stepper, &mut u);
            (0..if reconverges { 2 } else { 0 })
                .for_each(|_| equation.correct(stepper, &mut u, true));
            stepper.sweeps.check_guards()?;
            entry.integers =
                vec![iterations.ok_or_else(|| self.failure(at, at.t, ReturnCode::SolveFailure))?];
        }
        entry.floats.extend(equation.unknowns().map(|i| u[i]));
        self.commit_state(at, &entry)
    }

    /// Checks a record against the guide's, applies it, and writes it.
    pub(super) fn commit(&mut self, at: Invocation, entry: &RunEntry) -> Result<()> {
        if let Some(Err(reason)) =
            self.follower.as_mut().map(|follower| follower.expect(entry, &self.plan.labels))
        {
            return Err(self.mismatch(at, reason));
        }
        self.state.apply(entry);
        self.tape.push(entry);
        self.state.stepper.sweeps.check_guards()
    }

    /// Likewise for one that changes the state, which must stay finite.
    fn commit_state(&mut self, at: Invocation, entry: &RunEntry) -> Result<()> {
        let before = self.state.u.clone();
        self.commit(at, entry)?;
        if self.state().iter().all(|x| x.is_finite()) {
            return Ok(());
        }
        self.state.u = before;
        Err(self.failure(at, at.t, ReturnCode::Unstable))
    }

    pub(super) fn failure(&self, at: Invocation, time: f64, code: ReturnCode) -> Error {
        let explicit = matches!(&self.plan.nodes[at.node], ScheduleNode::Leaf(leaf) if !leaf.settings.method.is_implicit());
        let (path, run_tape) = (self.path(at), self.tape.clone());
        let (state, outputs) = (self.state().to_vec(), self.state.results(|x| x).outputs);
        Error::SolveStopped {
            failure: Box::new(Failure { code, path, time, state, outputs, run_tape, explicit }),
        }
    }

    pub(super) fn mismatch(&self, at: Invocation, reason: impl fmt::Display) -> Error {
        Error::RunMismatch {
            reason: format!("the run tape does not fit `{}`: {reason}", self.path(at)),
        }
    }

    fn path(&self, at: Invocation) -> String {
        invocation_path(self.index, &self.plan.labels[at.node], at.occurrence)
    }
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("time", &self.time)
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
