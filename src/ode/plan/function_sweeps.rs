//! Evaluating and differentiating a recorded function, by the sweeps of its tape.

use super::recorded_function::RecordedFunction;
use crate::{Dual, DualVec, Error, Real, Result};

/// The columns of a Jacobian that one forward-mode sweep computes.
const DIRECTIONS: usize = 4;

/// The working memory for sweeping any recorded function at one set of parameters.
///
/// A forward sweep leaves its node values in a numbered buffer. Each stage of a step has its own,
/// so that all of them can be swept back afterwards.
pub(crate) struct FunctionSweeps<T> {
    num_states: usize,
    /// The tape's inputs: the state, the parameters, t and dt.
    inputs: Vec<T>,
    values: Vec<Vec<T>>,
    adjoints: Vec<T>,
    /// The inputs and node values of `jacobian`.
    columns: [Vec<DualVec<DIRECTIONS, T>>; 2],
    /// The inputs, node values and adjoints of `pull_back_tangent`.
    duals: [Vec<Dual<T>>; 3],
    /// The error of the first guard that has failed since `check_guards`.
    broken: Option<Error>,
}

impl<T: Real> FunctionSweeps<T> {
    pub(crate) fn new(num_states: usize, p: &[T]) -> Self {
        let zeros = |count| std::iter::repeat_n(T::from(0.0), count);
        let inputs = zeros(num_states).chain(p.iter().copied()).chain(zeros(2)).collect();
        let (values, adjoints, columns, duals) = Default::default();
        Self { num_states, inputs, values, adjoints, columns, duals, broken: None }
    }

    pub(crate) fn parameters(&self) -> &[T] {
        &self.inputs[self.num_states..self.inputs.len() - 2]
    }

    pub(crate) fn set_parameters(&mut self, p: &[T]) {
        self.inputs[self.num_states..][..p.len()].copy_from_slice(p);
    }

    /// Evaluates `f` into a buffer, where `times` is t and dt. If `u` ends with the integral, that
    /// is ignored.
    pub(crate) fn forward(&mut self, f: &RecordedFunction, buffer: usize, u: &[T], times: [T; 2]) {
        self.load(buffer, u, times);
        f.tape.sweep_forward(&self.inputs, &[], &mut self.values[buffer]);
        self.watch_guards(f, buffer);
    }

    /// Evaluates `f` into buffer 0, with its comparisons forced to these `outcomes`. Those past the
    /// last outcome are computed as usual.
    pub(crate) fn forward_along(
        &mut self,
        f: &RecordedFunction,
        u: &[T],
        times: [T; 2],
        outcomes: &[u64],
    ) {
        self.load(0, u, times);
        let (values, mut forced) = (&mut self.values[0], f.comparisons().zip(outcomes).peekable());
        values.clear();
        for node in 0..f.tape.num_nodes() {
            values.push(match forced.next_if(|&(at, _)| at == node) {
                Some((_, &outcome)) => T::from(outcome as f64),
                None => f.tape.compute(node, &self.inputs, &[], values),
            });
        }
        self.watch_guards(f, 0);
    }

    pub(crate) fn value(&self, buffer: usize, node: usize) -> T {
        self.values[buffer][node]
    }

    pub(crate) fn outputs(&self, f: &RecordedFunction, buffer: usize) -> impl Iterator<Item = T> {
        f.tape.output_nodes().map(move |node| self.value(buffer, node))
    }

    /// Evaluates a right-hand side into a buffer, and copies its outputs to `slopes`.
    pub(crate) fn evaluate(
        &mut self,
        f: &RecordedFunction,
        buffer: usize,
        u: &[T],
        t: T,
        slopes: &mut [T],
    ) {
        self.forward(f, buffer, u, [t, T::from(0.0)]);
        slopes.iter_mut().zip(self.outputs(f, buffer)).for_each(|(to, from)| *to = from);
    }

    /// The vector-Jacobian product of `seeds` with `f`, at the values in a buffer. It writes the
    /// state's part to `du`, with zeros after it, and adds the parameters' part to `dp`.
    pub(crate) fn pull_back(
        &mut self,
        f: &RecordedFunction,
        buffer: usize,
        seeds: &[T],
        du: &mut [T],
        dp: &mut [T],
    ) {
        f.tape.sweep_back(
            &self.values[buffer],
            seeds[..f.len()].iter().copied().enumerate(),
            &mut self.adjoints,
        );
        let mut adjoints = f.tape.input_nodes().map(|node| self.adjoints[node]);
        let (states, rest) = du.split_at_mut(self.num_states);
        states.iter_mut().zip(adjoints.by_ref()).for_each(|(to, from)| *to = from);
        rest.fill(T::from(0.0));
        dp.iter_mut().zip(adjoints).for_each(|(to, from)| *to += from);
    }

    /// Adds the gradient of `seeds` · (J·w + τ·∂f/∂t) at (u, t) to `du` and `dp`, where J is ∂f/∂u.
    /// These second derivatives come from one reverse sweep on duals.
    pub(crate) fn pull_back_tangent(
        &mut self,
        f: &RecordedFunction,
        (u, t): (&[T], T),
        (w, tau): (&[T], T),
        seeds: &[T],
        [du, dp]: [&mut [T]; 2],
    ) {
        self.load(0, u, [t, T::from(0.0)]);
        let (states, [inputs, values, adjoints]) = (self.num_states, &mut self.duals);
        inputs.clear();
        inputs.extend(self.inputs.iter().map(|&input| Dual::moving(input, None)));
        inputs.iter_mut().zip(&w[..states]).for_each(|(input, &w)| input.tangents = [w]);
        inputs[self.inputs.len() - 2].tangents = [tau];
        f.tape.sweep_forward(inputs, &[], values);
        let seeds = seeds[..f.len()].iter().map(|&seed| Dual::moving(seed, None));
        f.tape.sweep_back(values, seeds.enumerate(), adjoints);
        for (to, node) in du[..states].iter_mut().chain(dp).zip(f.tape.input_nodes()) {
            *to += adjoints[node].tangents[0];
        }
    }

    /// Writes the Jacobian's columns for these components of the state, one after another.
    /// Component `None` is t.
    pub(crate) fn jacobian(
        &mut self,
        f: &RecordedFunction,
        u: &[T],
        times: [T; 2],
        components: impl Iterator<Item = Option<usize>>,
        columns: &mut Vec<T>,
    ) {
        self.load(0, u, times);
        let mut moving =
            components.map(|component| component.unwrap_or(self.inputs.len() - 2)).peekable();
        let [inputs, values] = &mut self.columns;
        columns.clear();
        while moving.peek().is_some() {
            inputs.clear();
            inputs.extend(self.inputs.iter().map(|&input| DualVec::moving(input, None)));
            let seed = |(direction, input): (usize, usize)| {
                inputs[input].tangents[direction] = T::from(1.0)
            };
            let count = moving.by_ref().take(DIRECTIONS).enumerate().map(seed).count();
            f.tape.sweep_forward(inputs, &[], values);
            for direction in 0..count {
                // A sweep on `f64` never gives −0 here. Adding zero makes a recorded sweep agree
                // with it.
                let slope = |node: usize| values[node].tangents[direction] + 0.0;
                columns.extend(f.tape.output_nodes().map(slope));
            }
        }
    }

    /// An error if a sweep since the last check would have taken another branch than the recording.
    pub(crate) fn check_guards(&mut self) -> Result<()> {
        self.broken.take().map_or(Ok(()), Err)
    }

    fn watch_guards(&mut self, f: &RecordedFunction, buffer: usize) {
        if let Some(guard) = f.tape.first_broken_guard(&self.values[buffer]) {
            self.broken.get_or_insert_with(|| f.tape.guard_error(guard, None));
        }
    }

    fn load(&mut self, buffer: usize, u: &[T], times: [T; 2]) {
        if self.values.len() <= buffer {
            self.values.resize_with(buffer + 1, Vec::new);
        }
        let (states, time) = (self.num_states, self.inputs.len() - 2);
        self.inputs[..states].copy_from_slice(&u[..states]);
        self.inputs[time..].copy_from_slice(&times);
    }
}
