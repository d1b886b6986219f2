//! A leaf's step and its adjoint, recorded as programs for the unfused engine.
//!
//! They are made by running the stepper on `Var`, so it is the same code that steps on `f64`.
//! Recording folds in the tableau's constants and the Jacobian's zeros, shares what the stages
//! repeat, and drops what no result needs.

use std::{ops::Range, sync::OnceLock};

use crate::{
    Mask, Var,
    engines::unfused::UnfusedProgram,
    ode::{
        Solver,
        methods::{StepPurpose, Stepper, TimeStep},
        plan::{LeafNode, ScheduleNode, SolvePlan},
    },
    record_at,
};

/// Fewer members than this are solved faster one at a time.
pub(super) const MIN_MEMBERS: usize = 4;
/// The most nodes in a right-hand side whose step is recorded. The step has about thirty times as
/// many.
const MAX_NODES: usize = 1 << 17;
/// The largest state for which an implicit step is recorded. Its LU factorisation needs a `select`
/// for every row exchange that might be made, which for n components is about 2n³ nodes.
const MAX_IMPLICIT_STATES: usize = 100;

/// The positions of the two programs' inputs. The attempt has only `start` and `parameters`, and
/// the step back has them all.
#[derive(Clone, Copy)]
pub(super) struct StepLayout {
    pub(super) num_states: usize,
    pub(super) num_parameters: usize,
}

impl StepLayout {
    pub(super) fn of(plan: &SolvePlan) -> Self {
        Self { num_states: plan.num_states, num_parameters: plan.num_parameters }
    }

    /// The state, and then the integral.
    pub(super) fn u(self) -> Range<usize> {
        0..self.num_states + 1
    }

    /// The fields of a [`TimeStep`], in order.
    pub(super) fn step(self) -> Range<usize> {
        after(self.u(), 3)
    }

    /// What an attempt starts from: `u` and `step` together.
    pub(super) fn start(self) -> Range<usize> {
        0..self.step().end
    }

    pub(super) fn parameters(self) -> Range<usize> {
        after(self.start(), self.num_parameters)
    }

    /// The cotangents of `u`.
    pub(super) fn lambda(self) -> Range<usize> {
        after(self.parameters(), self.u().len())
    }

    /// The cotangents of the parameters.
    pub(super) fn dp(self) -> Range<usize> {
        after(self.lambda(), self.num_parameters)
    }

    /// `lambda` and `dp` together.
    pub(super) fn cotangents(self) -> Range<usize> {
        self.lambda().start..self.dp().end
    }

    /// One mask, of the lanes whose step was accepted. In the others, the cotangents stay as they
    /// are.
    pub(super) fn taken(self) -> Range<usize> {
        after(self.dp(), 1)
    }
}

fn after(before: Range<usize>, len: usize) -> Range<usize> {
    before.end..before.end + len
}

/// The programs of a schedule that is one leaf. Each is recorded when an ensemble first needs it,
/// and is `None` if it cannot be.
#[derive(Debug, Default)]
pub(crate) struct StepPrograms {
    attempt: OnceLock<Option<UnfusedProgram>>,
    step_back: OnceLock<Option<UnfusedProgram>>,
}

impl Solver {
    /// Whether recording and running the programs costs less than solving this many members one at
    /// a time.
    pub(super) fn lanes_pay_off(&self, members: usize) -> bool {
        let is_implicit = self.only_leaf().is_some_and(|leaf| leaf.settings.method.is_implicit());
        members >= MIN_MEMBERS && !(is_implicit && members < (self.plan.num_states / 8).pow(2))
    }

    /// The program that attempts a step. Its outputs are the new state, and then the error norm.
    pub(super) fn attempt_program(&self) -> Option<&UnfusedProgram> {
        let leaf = self.only_leaf()?;
        let make = || leaf.record_attempt(StepLayout::of(&self.plan));
        self.programs.attempt.get_or_init(make).as_ref()
    }

    /// The program for a step's adjoint. Its outputs are the new cotangents.
    pub(super) fn step_back_program(&self) -> Option<&UnfusedProgram> {
        let leaf = self.only_leaf()?;
        self.plan.check_order(1).ok()?;
        let make = || leaf.record_step_back(StepLayout::of(&self.plan));
        self.programs.step_back.get_or_init(make).as_ref()
    }

    fn only_leaf(&self) -> Option<&LeafNode> {
        if let [ScheduleNode::Leaf(leaf)] = &self.plan.nodes[..] { Some(leaf) } else { None }
    }
}

impl LeafNode {
    fn record_attempt(&self, layout: StepLayout) -> Option<UnfusedProgram> {
        self.record(layout, layout.parameters().end, |stepper, step, x| {
            let error = stepper.attempt(self, &x[layout.u()], step, false);
            stepper.next.iter().copied().chain(error).collect()
        })
    }

    fn record_step_back(&self, layout: StepLayout) -> Option<UnfusedProgram> {
        self.record(layout, layout.taken().end, |stepper, step, x| {
            let (u, old) = (&x[layout.u()], &x[layout.cotangents()]);
            let mut new = old.to_vec();
            let (lambda, dp) = new.split_at_mut(u.len());
            if self.settings.clips {
                // Taking the step again gives the same bits, so it shows which components were
                // clipped.
                stepper.step(self, u, step, StepPurpose::Replay);
                for &i in &self.settings.nonnegative {
                    lambda[i] = stepper.next[i].lt(0.0).select(0.0, lambda[i]);
                }
            }
            stepper.step_back(self, u, step, StepPurpose::Replay, [lambda, dp]);
            let taken = Mask(x[layout.taken().start]);
            new.iter().zip(old).map(|(&new, &old)| taken.select(new, old)).collect()
        })
    }

    /// Records `outputs` as a program. It gives `None` if the method iterates, the engine cannot
    /// run the right-hand side, or the program would be too large.
    fn record(
        &self,
        layout: StepLayout,
        num_inputs: usize,
        outputs: impl FnOnce(&mut Stepper<Var>, TimeStep<Var>, &[Var]) -> Vec<Var>,
    ) -> Option<UnfusedProgram> {
        let (method, tape) = (self.settings.method, &self.rhs.tape);
        let too_large = tape.num_nodes() > MAX_NODES
            || method.is_implicit() && layout.num_states > MAX_IMPLICIT_STATES;
        if method.iterates() || !UnfusedProgram::can_run(tape) || too_large {
            return None;
        }
        // Recording calls custom operations, so they need sensible arguments: a tiny step from
        // where the problem was recorded.
        let (u, rest) = tape.input_values().split_at(layout.num_states);
        let (p, t) = (&rest[..layout.num_parameters], rest[layout.num_parameters]);
        let mut example = [u, &[0.0, t, f64::EPSILON, t], p].concat();
        example.resize(num_inputs, 0.0);

        let tape = record_at(&example, |x| {
            let [t, h, first] = std::array::from_fn(|i| x[layout.step()][i]);
            let mut stepper = Stepper::new(layout.num_states, &x[layout.parameters()]);
            outputs(&mut stepper, TimeStep { t, h, first }, x)
        });
        Some(UnfusedProgram::new(&tape.ok()?))
    }
}
