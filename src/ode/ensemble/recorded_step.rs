//! A leaf's step and its adjoint, recorded as programs.
//!
//! Recording folds the tableau and the Jacobian's zeros, shares what the stages repeat, and drops
//! what no result needs. No rule is written here: it is the same code that steps on `f64`.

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

/// Fewer go faster one at a time.
pub(super) const MIN_MEMBERS: usize = 4;
/// A recorded step has some thirty nodes for each of the right-hand side's.
const MAX_NODES: usize = 1 << 17;
/// A recorded factorisation selects at every exchange of rows that might be made, so it has about
/// twice the cube of this many nodes.
const MAX_IMPLICIT_STATES: usize = 100;

/// Where the programs' inputs are. The attempt has only the `start` and the `parameters`.
#[derive(Clone, Copy)]
pub(crate) struct StepLayout {
    pub(crate) num_states: usize,
    pub(crate) num_parameters: usize,
}

impl StepLayout {
    pub(super) fn of(plan: &SolvePlan) -> Self {
        Self { num_states: plan.num_states, num_parameters: plan.num_parameters }
    }

    /// The state, and then the integral.
    pub(crate) fn u(self) -> Range<usize> {
        0..self.num_states + 1
    }

    /// The fields of a [`TimeStep`], in order.
    pub(crate) fn step(self) -> Range<usize> {
        after(self.u(), 3)
    }

    /// Both of those.
    pub(crate) fn start(self) -> Range<usize> {
        0..self.step().end
    }

    pub(crate) fn parameters(self) -> Range<usize> {
        after(self.start(), self.num_parameters)
    }

    /// The cotangents of `u`.
    pub(crate) fn lambda(self) -> Range<usize> {
        after(self.parameters(), self.u().len())
    }

    pub(crate) fn dp(self) -> Range<usize> {
        after(self.lambda(), self.num_parameters)
    }

    /// Both of those.
    pub(super) fn cotangents(self) -> Range<usize> {
        self.lambda().start..self.dp().end
    }

    /// A mask. Where it does not hold, the cotangents stay as they are.
    pub(super) fn taken(self) -> Range<usize> {
        after(self.dp(), 1)
    }
}

fn after(before: Range<usize>, len: usize) -> Range<usize> {
    before.end..before.end + len
}

/// The root's programs, each recorded when an ensemble first asks for it.
#[derive(Debug, Default)]
pub(crate) struct StepPrograms {
    attempt: OnceLock<Option<UnfusedProgram>>,
    step_back: OnceLock<Option<UnfusedProgram>>,
}

impl Solver {
    /// Whether the programs, and making them, cost less than solving so many members one at a time.
    pub(super) fn lanes_pay_off(&self, members: usize) -> bool {
        let factors = matches!(&self.plan.nodes[..], [ScheduleNode::Leaf(leaf)] if leaf.settings.method.is_implicit());
        members >= MIN_MEMBERS && !(factors && members < (self.plan.num_states / 8).pow(2))
    }

    /// Its outputs are the result, and then the size of the error.
    pub(super) fn attempt_program(&self) -> Option<&UnfusedProgram> {
        let [ScheduleNode::Leaf(leaf)] = &self.plan.nodes[..] else { return None };
        self.programs
            .attempt
            .get_or_init(|| leaf.record_attempt(StepLayout::of(&self.plan)))
            .as_ref()
    }

    /// Its outputs are the new `cotangents`.
    pub(super) fn step_back_program(&self) -> Option<&UnfusedProgram> {
        let [ScheduleNode::Leaf(leaf)] = &self.plan.nodes[..] else { return None };
        self.plan.check_order(1).ok()?;
        self.programs
            .step_back
            .get_or_init(|| leaf.record_step_back(StepLayout::of(&self.plan)))
            .as_ref()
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
                // The result has the bits that it had, so it shows what was clipped.
                stepper.step(self, u, step, StepPurpose::Replay);
                for &i in &self.settings.nonnegative {
                    lambda[i] = stepper.next[i].lt(0.0).select(0.0, lambda[i]);
                }
            }
            stepper.step_back(self, u, step, StepPurpose::Replay, [lambda, dp]);
            new.iter()
                .zip(old)
                .map(|(&new, &old)| Mask(x[layout.taken().start]).select(new, old))
                .collect()
        })
    }

    /// `None` if what a step does depends on the numbers, no program runs it, or it is too long.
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
        // A short step from where the problem was recorded, since custom operations are called.
        let (u, rest) = tape.input_values().split_at(layout.num_states);
        let (p, t) = (&rest[..layout.num_parameters], rest[layout.num_parameters]);
        let mut example = [u, &[0.0, t, f64::EPSILON, t], p].concat();
        example.resize(num_inputs, 0.0);

        let tape = record_at(&example, |x| {
            let [t, h, first] = std::array::from_fn(|i| x[layout.step()][i]);
            outputs(
                &mut Stepper::new(layout.num_states, &x[layout.parameters()]),
                TimeStep { t, h, first },
                x,
            )
        });
        Some(UnfusedProgram::new(&tape.ok()?))
    }
}
