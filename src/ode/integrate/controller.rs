//! Choosing a leaf's steps: the first one, landing, and the PI controller.

use serde::{Deserialize, Serialize};

use super::controller_number::ControllerNumber;
use crate::{
    Result,
    ode::{
        methods::TimeStep,
        plan::{shortfall, ulp},
        problem::LeafSettings,
    },
    solve_log::ReturnCode,
};

const SAFETY: f64 = 0.9;
/// The most that a step shrinks, and grows. After a leaf's first it may grow much more.
const MAX_SHRINK: f64 = 5.0;
const MAX_GROWTH: f64 = 10.0;
const MAX_FIRST_GROWTH: f64 = 1e4;
/// An implicit method keeps its step rather than shrink it by less than this.
const DEAD_BAND: f64 = 1.2;
const MIN_ERROR: f64 = 1e-4;

/// What a leaf remembers from one attempt to the next, through all its invocations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StepController {
    pub(super) proposal: Option<f64>,
    /// That of the last accepted step, if there was one.
    last_error: Option<f64>,
    after_acceptance: bool,
    /// Since the count for `maxiters` began.
    pub(super) attempts: u64,
    /// The time of an evaluation that the next step starts from.
    #[serde(rename = "carry")]
    pub(super) fsal_time: Option<f64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Attempt {
    pub(crate) step: TimeStep<f64>,
    /// The time that it reaches.
    pub(crate) end: f64,
    /// The size that the next proposal is made from.
    base: f64,
    longest: f64,
    /// What the controller compares its error with.
    pub(crate) last_error: f64,
}

/// An attempt that has been made, by a leaf that has had a step accepted.
#[derive(Clone, Copy)]
pub(crate) struct ControllerInputs<T> {
    pub(crate) t: T,
    pub(crate) h: T,
    pub(crate) error: T,
    pub(crate) last_error: T,
    pub(crate) stop: T,
    pub(crate) longest: T,
}

#[derive(Clone, Copy)]
pub(super) enum AttemptOutcome {
    /// The size of the error. At a fixed step, only whether it is finite matters.
    Error(f64),
    OutOfDomain,
    NotConverged,
}

impl TimeStep<f64> {
    /// Whether it is too short to change anything but the time.
    pub(super) fn is_negligible(&self) -> bool {
        self.h < ulp(self.t)
    }
}

impl StepController {
    /// The next attempt from `t`, which goes no further than `stop`.
    pub(crate) fn attempt(
        &mut self,
        settings: &LeafSettings,
        t: f64,
        stop: f64,
        longest: f64,
    ) -> Result<Attempt, ReturnCode> {
        let adaptive = settings.dt.is_none();
        self.attempts = self.attempts.saturating_add(1);
        if self.attempts > max_attempts(settings) {
            return Err(ReturnCode::MaxIters);
        }
        let wanted =
            settings.dt.or(self.proposal).filter(|h| !h.is_nan()).ok_or(ReturnCode::DtNaN)?;
        let wanted = if adaptive { wanted.min(longest) } else { wanted };
        let lands = shortfall(t, wanted, stop) <= 0.0;
        let (h, end) = if lands { (wanted.min(stop - t), stop) } else { (wanted, t + wanted) };
        let excused = lands && self.after_acceptance;
        if adaptive && settings.dtmin > 0.0 && h <= settings.dtmin && !excused {
            return Err(ReturnCode::DtLessThanMin);
        } else if !lands && h < ulp(t) {
            return Err(ReturnCode::Unstable);
        }
        let base = if excused { h.max(settings.dtmin).max(ulp(t)) } else { wanted };
        let step = TimeStep { t, h, first: self.fsal_time.unwrap_or(t) };
        Ok(Attempt { step, end, base, longest, last_error: self.last_error.unwrap_or(MIN_ERROR) })
    }

    /// Whether the attempt is accepted.
    pub(super) fn judge(
        &mut self,
        settings: &LeafSettings,
        attempt: &Attempt,
        outcome: AttemptOutcome,
    ) -> Result<bool, ReturnCode> {
        if settings.dt.is_some() {
            return match outcome {
                AttemptOutcome::Error(error) if error.is_finite() => Ok(true),
                AttemptOutcome::Error(_) => Err(ReturnCode::Unstable),
                AttemptOutcome::OutOfDomain => Err(ReturnCode::DomainViolation),
                AttemptOutcome::NotConverged => Err(ReturnCode::ConvergenceFailure),
            };
        }
        let &Attempt { step, end, base, longest, last_error } = attempt;
        let shrink = match outcome {
            AttemptOutcome::Error(error) if error <= 1.0 => {
                let most = if self.last_error.is_some() { MAX_GROWTH } else { MAX_FIRST_GROWTH };
                let q = step_divisor(settings, error, last_error).max(1.0 / most);
                self.remember(error, proposal(settings, base, q, end, longest));
                return Ok(true);
            }
            AttemptOutcome::Error(error) if error.is_finite() => step_divisor(settings, error, 1.0),
            AttemptOutcome::Error(_) | AttemptOutcome::OutOfDomain => MAX_SHRINK,
            AttemptOutcome::NotConverged => 2.0,
        };
        (self.proposal, self.after_acceptance) = (Some(base / shrink), false);
        if base / shrink <= ulp(step.t) { Err(ReturnCode::Unstable) } else { Ok(false) }
    }

    /// Accepts an attempt with this `error`, and replaces it with the next, whose size `h` is its
    /// [`ControllerInputs::next_step_size`]. That is what [`judge`](Self::judge) and [`attempt`](Self::attempt) would
    /// do. Where it might not be, this does nothing and says so.
    #[inline(always)]
    pub(crate) fn accept_fast(
        &mut self,
        settings: &LeafSettings,
        attempt: &mut Attempt,
        [error, h]: [f64; 2],
    ) -> bool {
        let (t, adaptive) = (attempt.end, settings.dt.is_none());
        if self.attempts >= max_attempts(settings) || adaptive && self.last_error.is_none() {
            return false;
        } else if adaptive {
            self.remember(error, h);
        }
        self.attempts += 1;
        let (step, last_error) =
            (TimeStep { t, h, first: t }, self.last_error.unwrap_or(MIN_ERROR));
        *attempt = Attempt { step, end: t + h, base: h, last_error, ..*attempt };
        true
    }

    #[inline(always)]
    fn remember(&mut self, error: f64, proposal: f64) {
        (self.last_error, self.proposal) = (Some(error.max(MIN_ERROR)), Some(proposal));
        self.after_acceptance = true;
    }
}

#[inline(always)]
fn max_attempts(settings: &LeafSettings) -> u64 {
    settings.maxiters.unwrap_or(if settings.dt.is_none() { 1_000_000 } else { u64::MAX })
}

/// What the PI controller would divide a step by, after a finite `error`.
#[inline(always)]
fn step_divisor<T: ControllerNumber>(settings: &LeafSettings, error: T, last_error: T) -> T {
    let order = f64::from(settings.method.order());
    let exponent = error.approx_log2() * (0.7 / order) - last_error.approx_log2() * (0.4 / order);
    (exponent.approx_exp2() * (1.0 / SAFETY)).lesser(error.constant(MAX_SHRINK))
}

/// The step to try after one that was accepted, and reached `end`: about `base` over `q`.
#[inline(always)]
fn proposal<T: ControllerNumber>(
    settings: &LeafSettings,
    base: T,
    mut q: T,
    end: T,
    longest: T,
) -> T {
    let (one, dtmin) = (q.constant(1.0), q.constant(settings.dtmin));
    if settings.method.is_implicit() {
        q = q.if_below(q.constant(DEAD_BAND), q.lesser(one), q);
    }
    // A sliver of an interval between two stops must not fail the next one.
    let longest = dtmin.if_below(longest, longest, q.constant(f64::INFINITY));
    ((end + base / q) - end).lesser(longest).greater(dtmin).greater(ulp(end))
}

impl<T: ControllerNumber> ControllerInputs<T> {
    /// The size of the next attempt, if this one is accepted and neither lands or nears the least
    /// step. Otherwise NaN.
    #[inline(always)]
    pub(crate) fn next_step_size(self, settings: &LeafSettings) -> T {
        let Self { t, h, error, last_error, stop, longest } = self;
        let (end, nan) = (t + h, t.constant(f64::NAN));
        let next = match settings.dt {
            Some(dt) => t.constant(dt),
            None => {
                let q =
                    step_divisor(settings, error, last_error).greater(t.constant(1.0 / MAX_GROWTH));
                proposal(settings, h, q, end, longest).lesser(longest)
            }
        };
        let least = ulp(end).greater(t.constant(settings.dtmin));
        let margin = shortfall(t, h, stop).lesser(shortfall(end, next, stop)).lesser(next - least);
        error.if_below(t.constant(1.0), t.constant(0.0).if_below(margin, next, nan), nan)
    }
}
