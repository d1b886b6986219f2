//! The discrete adjoint of one step of each family of methods.
//!
//! It has no derivative rules of its own. It only adds vectors, solves with the transposed matrix,
//! and asks the right-hand side's tape for vector-Jacobian products.

use crate::{
    Real,
    ode::{
        methods::{
            MethodFamily, StepPurpose, Stepper, Tableau, TimeStep, add, add_unless_zero, combine,
            set,
        },
        plan::LeafNode,
    },
};

impl<T: Real> Stepper<T> {
    /// Takes the step from `u` again to get its stages, and then turns `lambda` from the cotangent
    /// of its result into that of `u`. The parameters' part is added to `dp`, and the integral's
    /// entry of `lambda` stays as it is.
    pub(crate) fn step_back(
        &mut self,
        leaf: &LeafNode,
        u: &[T],
        step: TimeStep<T>,
        purpose: StepPurpose,
        [lambda, dp]: [&mut [T]; 2],
    ) {
        self.step(leaf, u, step, purpose);
        let (TimeStep { t, h, .. }, f, one) = (step, &leaf.rhs, T::from(1.0));
        let (states, lambda) = (self.num_states, &mut lambda[..f.len()]);
        self.stage_cotangents
            .iter_mut()
            .for_each(|stage_cotangents| stage_cotangents.resize(f.len(), T::from(0.0)));

        let stages = match leaf.settings.method.family() {
            MethodFamily::Explicit(tableau) => {
                let stages = tableau.b.iter().rposition(|&b| b != 0.0).map_or(0, |last| last + 1);
                for i in (0..stages).rev() {
                    self.gather(tableau, i..stages, h, lambda);
                    self.pull_back(leaf, i, dp);
                }
                stages
            }
            MethodFamily::ShuOsher { alpha, beta, c } => {
                // In this form the result is the last stage's state, so `lambda` is that one's
                // cotangent.
                set(&mut self.stage_cotangents[c.len()], lambda);
                for j in (0..c.len()).rev() {
                    set(&mut self.seeds[j], lambda);
                    self.seeds[j].fill(T::from(-0.0));
                    (j..c.len()).for_each(|i| {
                        add_unless_zero(
                            &mut self.seeds[j],
                            h,
                            beta[i][j],
                            &self.stage_cotangents[i + 1],
                        )
                    });
                    self.pull_back(leaf, j, dp);
                    let (own, later) = self.stage_cotangents.split_at_mut(j + 1);
                    (j..c.len()).for_each(|i| {
                        add_unless_zero(&mut own[j], one, alpha[i][j], &later[i - j])
                    });
                }
                return lambda[..states].copy_from_slice(&self.stage_cotangents[0][..states]);
            }
            &MethodFamily::Rosenbrock23 { d, .. } => {
                let [first, second, ..] = &mut self.seeds;
                set(second, lambda);
                second.iter_mut().for_each(|entry| *entry *= h);
                set(first, second);
                self.lu.solve_transposed(second);
                self.sweeps.pull_back(f, 1, second, &mut self.stage_cotangents[1], dp);
                add(first, -one, second);
                add(first, h * 0.5, &self.stage_cotangents[1]);
                self.lu.solve_transposed(first);
                self.sweeps.pull_back(f, 0, first, &mut self.stage_cotangents[0], dp);

                let [k1, k2, ..] = &mut self.k;
                add(k2, -one, k1);
                for (seeds, k, tau) in [(first, k1, one), (second, k2, T::from(0.0))] {
                    seeds.iter_mut().for_each(|entry| *entry *= h * d);
                    self.sweeps.pull_back_tangent(f, (u, t), (k, tau), seeds, [lambda, dp]);
                }
                2
            }
            MethodFamily::Rosenbrock { tableau, coupling, d, .. } => {
                let (stages, rate) = (tableau.b.len(), h.recip());
                for i in (0..stages).rev() {
                    self.gather(tableau, i..stages, one, lambda);
                    let (own, later) = self.seeds.split_at_mut(i + 1);
                    (i + 1..stages)
                        .for_each(|j| add(&mut own[i], rate * coupling[j][i], &later[j - i - 1]));
                    self.lu.solve_transposed(&mut own[i]);
                    self.pull_back(leaf, i, dp);
                }
                self.pull_back_jacobian(leaf, u, step, d, [lambda, dp]);
                stages
            }
            MethodFamily::Esdirk { tableau, gamma } => {
                let stages = tableau.b.len();
                for i in (0..stages).rev() {
                    self.gather(tableau, i..stages, h, lambda);
                    if i > 0 {
                        let state = std::mem::take(&mut self.states[i]);
                        self.linearise(leaf, &state, t + tableau.c[i] * h, false);
                        self.states[i] = state;
                        self.factor(leaf, one, h * *gamma);
                        self.lu.solve_transposed(&mut self.seeds[i]);
                    }
                    self.pull_back(leaf, i, dp);
                }
                stages
            }
        };
        for stage_cotangents in &self.stage_cotangents[..stages] {
            lambda[..states].iter_mut().zip(stage_cotangents).for_each(|(to, &from)| *to += from);
        }
    }

    /// A Rosenbrock step depends on `u` and the parameters through its Jacobian too. This adds that
    /// part: the gradient of the sum over the stages of seed · (J·k + h·d·∂f/∂t).
    fn pull_back_jacobian(
        &mut self,
        leaf: &LeafNode,
        u: &[T],
        TimeStep { t, h, .. }: TimeStep<T>,
        d: &[f64],
        [lambda, dp]: [&mut [T]; 2],
    ) {
        let (f, states, stages) = (&leaf.rhs, self.num_states, 0..d.len());
        let inputs = states + usize::from(f.depends_on_time);
        if inputs >= stages.len() {
            for i in stages {
                let direction = (&self.k[i][..], h * d[i]);
                self.sweeps.pull_back_tangent(f, (u, t), direction, &self.seeds[i], [lambda, dp]);
            }
            return;
        }
        // The sum is bilinear, so one sweep for each input gives the same as one for each stage,
        // and here there are fewer inputs.
        let [axis, seeds, ..] = &mut self.states;
        for input in 0..inputs {
            let along = |other: usize| T::from(f64::from(other == input));
            axis.iter_mut().enumerate().for_each(|(other, entry)| *entry = along(other));
            seeds.fill(T::from(-0.0));
            for i in stages.clone() {
                add(
                    seeds,
                    if input < states { self.k[i][input] } else { h * d[i] },
                    &self.seeds[i],
                );
            }
            self.sweeps.pull_back_tangent(f, (u, t), (axis, along(states)), seeds, [lambda, dp]);
        }
    }

    /// Computes the seed of the first of `stages`: `scale` times the cotangents of the result and
    /// of the later stages, each weighted by its coefficient for this stage.
    fn gather(
        &mut self,
        tableau: &Tableau,
        stages: std::ops::Range<usize>,
        scale: T,
        lambda: &[T],
    ) {
        let (i, seeds) = (stages.start, &mut self.seeds[stages.start]);
        let others = stages.skip(1).map(|j| (tableau.a[j][i], &self.stage_cotangents[j][..]));
        seeds.resize(lambda.len(), T::from(0.0));
        combine(seeds, std::iter::once((tableau.b[i], lambda)).chain(others));
        seeds.iter_mut().for_each(|entry| *entry *= scale);
    }

    fn pull_back(&mut self, leaf: &LeafNode, stage: usize, dp: &mut [T]) {
        self.sweeps.pull_back(
            &leaf.rhs,
            stage,
            &self.seeds[stage],
            &mut self.stage_cotangents[stage],
            dp,
        );
    }
}
