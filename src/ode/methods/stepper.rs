//! One step of each family of methods, in any number type.
//!
//! A replay must give the same bits as the solve. So sums go in order of stage and skip zero
//! coefficients, no product is fused into a sum, and a step's result depends on nothing but its
//! start.

use super::{
    lu::Lu,
    tableaus::{MethodFamily, Tableau},
    vectors::{add, add_unless_zero, advance, combine, norm, set},
};
use crate::{
    Real,
    ode::{
        plan::{FunctionSweeps, LeafNode},
        problem::LeafSettings,
    },
};

/// The most stages of any method.
const MAX_STAGES: usize = 8;

/// A step of size `h` from the time `t`.
#[derive(Clone, Copy)]
pub(crate) struct TimeStep<T> {
    pub(crate) t: T,
    pub(crate) h: T,
    /// The time of the first stage. It is `t`, unless that stage was the last of the step before
    /// (FSAL), whose time may differ from `t` by a rounding.
    pub(crate) first: T,
}

/// Why a step is taken, which decides how much of it is computed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StepPurpose {
    /// A new step, with its error estimate. With `fsal_ready`, the stepper still holds the last
    /// stage of the step before, and uses it as this one's first.
    Attempt { fsal_ready: bool },
    /// A step that was accepted before, so it needs no error estimate.
    Replay,
    /// A replay that iterates implicit stages until only rounding error is left.
    Reconverge,
}

/// The working memory for taking steps. Its vectors have the state's components, and one more if
/// the leaf carries the integral.
pub(crate) struct Stepper<T> {
    pub(crate) sweeps: FunctionSweeps<T>,
    pub(crate) num_states: usize,
    /// For each stage, its slope or increment, and the state that it was evaluated at.
    pub(crate) k: [Vec<T>; MAX_STAGES],
    pub(crate) states: [Vec<T>; MAX_STAGES],
    /// For each stage, in the adjoint: the cotangent of its evaluation of the right-hand side, and
    /// that of its state.
    pub(crate) seeds: [Vec<T>; MAX_STAGES],
    pub(crate) stage_cotangents: [Vec<T>; MAX_STAGES],
    /// The Jacobian's columns, and then ∂f/∂t.
    pub(crate) columns: Vec<T>,
    pub(crate) lu: Lu<T>,
    /// The state at the step's end.
    pub(crate) next: Vec<T>,
    /// The estimate of the local error. During Newton iterations it holds the residual.
    error: Vec<T>,
}

impl<T: Real> Stepper<T> {
    pub(crate) fn new(num_states: usize, p: &[T]) -> Self {
        let (k, states, seeds, stage_cotangents) = Default::default();
        let (columns, next, error) = Default::default();
        let sweeps = FunctionSweeps::new(num_states, p);
        Self {
            sweeps,
            num_states,
            k,
            states,
            seeds,
            stage_cotangents,
            columns,
            lu: Lu::new(),
            next,
            error,
        }
    }

    /// Takes a step from `u`, and leaves the result in `next`. It gives false if Newton's method
    /// fails.
    pub(crate) fn step(
        &mut self,
        leaf: &LeafNode,
        u: &[T],
        step: TimeStep<T>,
        purpose: StepPurpose,
    ) -> bool {
        let u = &u[..leaf.rhs.len()];
        for vector in self.k.iter_mut().chain([&mut self.next, &mut self.error]) {
            vector.resize(u.len(), T::from(0.0));
        }
        match leaf.settings.method.family() {
            MethodFamily::Explicit(tableau) => self.explicit(leaf, tableau, u, step, purpose),
            MethodFamily::ShuOsher { alpha, beta, c } => {
                set(&mut self.states[0], u);
                for i in 0..c.len() {
                    self.sweeps.evaluate(
                        &leaf.rhs,
                        i,
                        &self.states[i],
                        step.t + c[i] * step.h,
                        &mut self.k[i],
                    );
                    self.next.fill(T::from(-0.0));
                    for j in 0..=i {
                        add_unless_zero(&mut self.next, T::from(1.0), alpha[i][j], &self.states[j]);
                        add_unless_zero(&mut self.next, step.h, beta[i][j], &self.k[j]);
                    }
                    set(&mut self.states[i + 1], &self.next);
                }
            }
            &MethodFamily::Rosenbrock23 { d, c32 } => {
                self.rosenbrock23(leaf, [d, c32], u, step, purpose)
            }
            MethodFamily::Rosenbrock { tableau, gamma, coupling, d } => {
                let (TimeStep { t, h, .. }, Tableau { a, b, c, e }) = (step, tableau);
                self.linearise(leaf, u, t, true);
                let rate = h.recip();
                self.factor(leaf, rate * gamma.recip(), T::from(1.0));
                for i in 0..b.len() {
                    advance(&mut self.states[i], u, T::from(1.0), a[i], &self.k);
                    let (earlier, own) = self.k.split_at_mut(i);
                    self.sweeps.evaluate(&leaf.rhs, i, &self.states[i], t + c[i] * h, &mut own[0]);
                    if d[i] != 0.0 {
                        add(&mut own[0], h * d[i], &self.columns[self.num_states * u.len()..]);
                    }
                    for (&weight, k) in coupling[i].iter().zip(&*earlier) {
                        add(&mut own[0], rate * weight, k);
                    }
                    self.lu.solve(&mut own[0]);
                }
                self.finish(u, T::from(1.0), [b, e], purpose);
            }
            MethodFamily::Esdirk { tableau, gamma } => {
                return self.esdirk(leaf, tableau, *gamma, u, step, purpose);
            }
        }
        true
    }

    /// Takes a step, and gives its error norm, which is acceptable up to 1. The norm is NaN if the
    /// result is not finite, and otherwise 0 at a fixed step. `None` means that Newton's method
    /// failed.
    pub(crate) fn attempt(
        &mut self,
        leaf: &LeafNode,
        u: &[T],
        step: TimeStep<T>,
        fsal_ready: bool,
    ) -> Option<T> {
        let converged = self.step(leaf, u, step, StepPurpose::Attempt { fsal_ready });
        converged.then(|| self.error(&leaf.settings, u))
    }

    fn error(&self, settings: &LeafSettings, u: &[T]) -> T {
        // This is zero, or NaN if a component is not finite. Unlike a branch, it can be recorded.
        let poison = self.next[..self.num_states].iter().map(|&x| x * 0.0).sum::<T>();
        if settings.dt.is_some() {
            return poison;
        }
        let error = norm(settings, &self.error, u, &self.next) + poison;
        // A singular matrix gives an error above 1, so the step is rejected.
        if settings.method.is_implicit() { self.lu.singular.select(2.0, error) } else { error }
    }

    fn explicit(
        &mut self,
        leaf: &LeafNode,
        tableau: &Tableau,
        u: &[T],
        step: TimeStep<T>,
        purpose: StepPurpose,
    ) {
        let Tableau { a, b, c, e } = tableau;
        let last = b.len() - 1;
        if purpose == (StepPurpose::Attempt { fsal_ready: true }) {
            self.k.swap(0, last);
        } else {
            self.sweeps.evaluate(&leaf.rhs, 0, u, step.first, &mut self.k[0]);
        }
        // A last stage of weight zero does not change the result, so a replay skips it.
        let estimates = matches!(purpose, StepPurpose::Attempt { .. });
        for i in (1..=last).filter(|&i| i < last || b[i] != 0.0 || estimates) {
            advance(&mut self.states[i], u, step.h, a[i], &self.k);
            self.sweeps.evaluate(
                &leaf.rhs,
                i,
                &self.states[i],
                step.t + c[i] * step.h,
                &mut self.k[i],
            );
        }
        self.finish(u, step.h, [b, e], purpose);
    }

    /// In the notation of Shampine and Reichelt, `k` holds k₁, k₂ and k₃, and then f₀, f₁ and f₂.
    fn rosenbrock23(
        &mut self,
        leaf: &LeafNode,
        [d, c32]: [f64; 2],
        u: &[T],
        step: TimeStep<T>,
        purpose: StepPurpose,
    ) {
        let (TimeStep { t, h, first }, one) = (step, T::from(1.0));
        self.linearise(leaf, u, t, true);
        self.factor(leaf, one, h * d);
        let (df_dt, [k1, k2, k3, f0, f1, f2, ..]) =
            (&self.columns[self.num_states * u.len()..], &mut self.k);
        if purpose == (StepPurpose::Attempt { fsal_ready: true }) {
            std::mem::swap(f0, f2);
        } else {
            self.sweeps.evaluate(&leaf.rhs, 0, u, first, f0);
        }
        set(k1, f0);
        add(k1, h * d, df_dt);
        self.lu.solve(k1);

        set(&mut self.states[1], u);
        add(&mut self.states[1], h * 0.5, k1);
        self.sweeps.evaluate(&leaf.rhs, 1, &self.states[1], t + h * 0.5, f1);
        set(k2, f1);
        add(k2, -one, k1);
        self.lu.solve(k2);
        add(k2, one, k1);
        set(&mut self.next, u);
        add(&mut self.next, h, k2);

        if matches!(purpose, StepPurpose::Attempt { .. }) {
            self.sweeps.evaluate(&leaf.rhs, 2, &self.next, t + h, f2);
            for i in 0..u.len() {
                k3[i] = f2[i] - c32 * (k2[i] - f1[i]) - 2.0 * (k1[i] - f0[i]) + h * d * df_dt[i];
            }
            self.lu.solve(k3);
            (0..u.len()).for_each(|i| self.error[i] = h / 6.0 * (k1[i] - 2.0 * k2[i] + k3[i]));
        }
    }

    /// Here `k` holds each stage's increment z = h·f. It gives false if Newton's method fails.
    fn esdirk(
        &mut self,
        leaf: &LeafNode,
        tableau: &Tableau,
        gamma: f64,
        u: &[T],
        step: TimeStep<T>,
        purpose: StepPurpose,
    ) -> bool {
        let (Tableau { a, b, c, e }, TimeStep { t, h, .. }, one) = (tableau, step, T::from(1.0));
        self.linearise(leaf, u, t, false);
        self.factor(leaf, one, h * gamma);
        if T::known(self.lu.singular.0) != Some(0.0) {
            self.next.fill(T::from(f64::NAN));
            return true;
        }
        self.sweeps.evaluate(&leaf.rhs, 0, u, t, &mut self.k[0]);
        self.k[0].iter_mut().for_each(|z| *z *= h);
        let mut rate = 1.0;
        for i in 1..b.len() {
            let (earlier, own) = self.k.split_at_mut(i);
            advance(&mut self.next, u, one, a[i], earlier);
            if i == 1 {
                own[0].fill(T::from(0.0))
            } else {
                set(&mut own[0], &earlier[i - 1])
            }
            let stage = ImplicitStage { leaf, index: i, gamma, t: t + c[i] * h, h };
            if !self.converge(stage, u, &mut rate) {
                return false;
            }
            // Derivatives must be those of the stage's equation, not of the iterations that solved
            // it.
            if purpose == StepPurpose::Reconverge || T::ORDER > 0 {
                self.polish(stage, purpose);
                self.linearise(leaf, u, t, false);
                self.factor(leaf, one, h * gamma);
            }
            self.residual(stage);
            if u.len() > self.num_states {
                self.k[i][self.num_states] =
                    h * self.sweeps.outputs(&leaf.rhs, i).last().unwrap_or(one);
            }
        }
        self.finish(u, one, [b, e], purpose);
        self.lu.solve(&mut self.error);
        true
    }

    /// Solves an implicit stage by simplified Newton iterations, which keep the matrix from the
    /// step's start. `rate` is the ratio by which the corrections have been shrinking, and passes
    /// from stage to stage. See Hairer and Wanner, "Solving Ordinary Differential Equations II",
    /// section IV.8.
    fn converge(&mut self, stage: ImplicitStage<T>, u: &[T], rate: &mut f64) -> bool {
        let (settings, mut before) = (&stage.leaf.settings, f64::NAN);
        for iteration in 0..10 {
            self.residual(stage);
            self.lu.solve(&mut self.error);
            let size = T::primal(norm(settings, &self.error, u, &self.states[stage.index]));
            let (first, theta) = (iteration == 0, f64::max(0.3 * *rate, size / before));
            let theta = if first { *rate } else { theta };
            if !first && (theta - 1.0).abs() <= 100.0 * 0.5_f64.powi(26) {
                return size <= 1.0;
            } else if !size.is_finite() || !first && theta > 2.0 {
                return false;
            }
            add(&mut self.k[stage.index], T::from(1.0), &self.error);
            (*rate, before) = (theta, size);
            let trusts_rate = theta < 1.0 && !(first && settings.dt.is_some());
            if first && size < 1e-5 || trusts_rate && size * theta / (1.0 - theta) < 0.01 {
                return true;
            }
        }
        false
    }

    /// Takes Newton steps with a fresh Jacobian on a stage that has converged. The last step
    /// changes no value, but gives the stage the derivatives of the implicit function theorem. To
    /// reconverge, three steps that do move the values come first.
    fn polish(&mut self, stage: ImplicitStage<T>, purpose: StepPurpose) {
        for round in (0..if purpose == StepPurpose::Reconverge { 4 } else { 1 }).rev() {
            self.residual(stage);
            let state = std::mem::take(&mut self.states[stage.index]);
            self.linearise(stage.leaf, &state, stage.t, false);
            self.states[stage.index] = state;
            self.factor(stage.leaf, T::from(1.0), stage.h * stage.gamma);
            if round == 0 {
                self.error.iter_mut().for_each(|entry| *entry -= T::primal(*entry));
            }
            self.lu.solve(&mut self.error);
            add(&mut self.k[stage.index], T::from(1.0), &self.error);
        }
    }

    /// Evaluates an implicit stage, whose explicit part is in `next`. Leaves h·f − z in `error`.
    fn residual(&mut self, ImplicitStage { leaf, index, gamma, t, h }: ImplicitStage<T>) {
        set(&mut self.states[index], &self.next);
        add(&mut self.states[index], T::from(gamma), &self.k[index]);
        self.sweeps.evaluate(&leaf.rhs, index, &self.states[index], t, &mut self.error);
        self.error.iter_mut().zip(&self.k[index]).for_each(|(entry, &z)| *entry = h * *entry - z);
    }

    /// Weighs the stages by `b` into the result and, for an attempt, by `e` into the error
    /// estimate.
    fn finish(&mut self, u: &[T], scale: T, [b, e]: [&[f64]; 2], purpose: StepPurpose) {
        advance(&mut self.next, u, scale, b, &self.k);
        if matches!(purpose, StepPurpose::Attempt { .. }) {
            combine(&mut self.error, e.iter().copied().zip(self.k.iter().map(Vec::as_slice)));
            self.error.iter_mut().for_each(|entry| *entry *= scale);
        }
    }

    /// Writes the Jacobian at (u, t) to `columns`, followed by ∂f/∂t if `with_time`.
    pub(crate) fn linearise(&mut self, leaf: &LeafNode, u: &[T], t: T, with_time: bool) {
        let components = (0..self.num_states).map(Some).chain(with_time.then_some(None));
        self.sweeps.jacobian(&leaf.rhs, u, [t, T::from(0.0)], components, &mut self.columns);
    }

    /// Factors `diagonal`·I − `scale`·J.
    pub(crate) fn factor(&mut self, leaf: &LeafNode, diagonal: T, scale: T) {
        self.lu.factor(diagonal, scale, &self.columns, [self.num_states, leaf.rhs.len()]);
    }
}

/// An implicit stage, whose increment z solves z = h·f(explicit part + γ·z, t).
#[derive(Clone, Copy)]
struct ImplicitStage<'a, T> {
    leaf: &'a LeafNode,
    index: usize,
    gamma: f64,
    t: T,
    h: T,
}
