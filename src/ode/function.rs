//! Recorded functions of (u, p, t, dt), and the tape's sweeps on them.

use std::fmt::Display;

use crate::{
    Dual, DualVec, Error, Real, Result, Tape, Var, error::check_length, num::Shape, record,
};

pub(super) type Closure<'a> = Box<dyn FnOnce(&[Var], &[Var], Var, Var) -> Vec<Var> + 'a>;

/// Where closures are recorded.
#[derive(Clone, Copy)]
pub(super) struct Point<'a> {
    pub(super) u: &'a [f64],
    pub(super) p: &'a [f64],
    pub(super) t: f64,
    pub(super) dt: f64,
}

/// A tape whose inputs are the state, the parameters, t and dt.
#[derive(Debug)]
pub(super) struct Operator {
    pub(super) tape: Box<Tape>,
    /// Whether an output depends on t.
    pub(super) ages: bool,
}

impl Operator {
    pub(super) fn record(
        point: Point,
        closure: Closure,
        outputs: usize,
        what: impl Display,
    ) -> Result<Self> {
        let mut found = outputs;
        let tape = record(|rec| {
            let (u, p) = (rec.inputs("u", point.u), rec.inputs("p", point.p));
            let results = closure(&u, &p, rec.input("t", point.t), rec.input("dt", point.dt));
            found = results.len();
            rec.outputs("f", results);
        });
        check_length(what, outputs, found)?;
        let tape = Box::new(tape?.optimize());
        let moved = tape.moved_by(&[tape.num_inputs() - 2]);
        let ages = tape.output_nodes().any(|node| moved[node]);
        Ok(Self { tape, ages })
    }

    pub(super) fn len(&self) -> usize {
        self.tape.num_outputs()
    }

    /// Refuses it if it has no derivatives of this order.
    pub(super) fn check_order(&self, order: usize) -> Result<()> {
        self.tape.check_differentiable(self.tape.activity(), order)
    }

    /// The nodes whose outcomes a run tape records.
    pub(super) fn comparisons(&self) -> impl Iterator<Item = usize> {
        let compares = |&node: &usize| {
            matches!(self.tape.op(node).shape(), Shape::Inequality | Shape::Equality)
        };
        (0..self.tape.num_nodes()).filter(compares)
    }
}

/// The directions in one sweep for a Jacobian.
const DIRECTIONS: usize = 4;

/// Buffers for sweeping any operator at one set of parameters. Values are kept in numbered places,
/// so that a step's stages can each be swept back.
pub(super) struct Sweeps<T> {
    num_states: usize,
    inputs: Vec<T>,
    values: Vec<Vec<T>>,
    adjoints: Vec<T>,
    columns: [Vec<DualVec<DIRECTIONS, T>>; 2],
    duals: [Vec<Dual<T>>; 3],
    /// Of the first guard that failed since the last check.
    broken: Option<Error>,
}

impl<T: Real> Sweeps<T> {
    pub(super) fn new(num_states: usize, p: &[T]) -> Self {
        let zeros = |count| std::iter::repeat_n(T::from(0.0), count);
        let inputs = zeros(num_states).chain(p.iter().copied()).chain(zeros(2)).collect();
        let (values, adjoints, columns, duals) = Default::default();
        Self { num_states, inputs, values, adjoints, columns, duals, broken: None }
    }

    pub(super) fn parameters(&self) -> &[T] {
        &self.inputs[self.num_states..self.inputs.len() - 2]
    }

    pub(super) fn set_parameters(&mut self, p: &[T]) {
        self.inputs[self.num_states..][..p.len()].copy_from_slice(p);
    }

    /// Sweeps `f` forward into a place. Components of `u` past the state's are ignored.
    pub(super) fn forward(&mut self, f: &Operator, place: usize, u: &[T], times: [T; 2]) {
        self.load(place, u, times);
        f.tape.sweep_forward(&self.inputs, &[], &mut self.values[place]);
        self.watch_guards(f, place);
    }

    /// Likewise, with the outcomes of its comparisons given.
    pub(super) fn forward_along(&mut self, f: &Operator, u: &[T], times: [T; 2], outcomes: &[u64]) {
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

    pub(super) fn value(&self, place: usize, node: usize) -> T {
        self.values[place][node]
    }

    pub(super) fn outputs(&self, f: &Operator, place: usize) -> impl Iterator<Item = T> {
        f.tape.output_nodes().map(move |node| self.value(place, node))
    }

    /// Sweeps a right-hand side forward into a place, and copies its outputs to `slopes`.
    pub(super) fn evaluate(&mut self, f: &Operator, place: usize, u: &[T], t: T, slopes: &mut [T]) {
        self.forward(f, place, u, [t, T::from(0.0)]);
        slopes.iter_mut().zip(self.outputs(f, place)).for_each(|(to, from)| *to = from);
    }

    /// Sweeps the values in a place back from `seeds`. Writes the state's part to `du`, with zeros
    /// after it, and adds the parameters' to `dp`.
    pub(super) fn pull(
        &mut self,
        f: &Operator,
        place: usize,
        seeds: &[T],
        du: &mut [T],
        dp: &mut [T],
    ) {
        f.tape.sweep_back(
            &self.values[place],
            seeds[..f.len()].iter().copied().enumerate(),
            &mut self.adjoints,
        );
        let mut adjoints = f.tape.input_nodes().map(|node| self.adjoints[node]);
        let (states, rest) = du.split_at_mut(self.num_states);
        states.iter_mut().zip(adjoints.by_ref()).for_each(|(to, from)| *to = from);
        rest.fill(T::from(0.0));
        dp.iter_mut().zip(adjoints).for_each(|(to, from)| *to += from);
    }

    /// Adds the gradient of `seeds` · (J·w + τ·∂f/∂t) at (u, t) to `du` and `dp`.
    pub(super) fn pull_tangent(
        &mut self,
        f: &Operator,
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

    /// Writes the derivatives of `f` in some components, column after column. Component `None` is t.
    pub(super) fn jacobian(
        &mut self,
        f: &Operator,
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
                // A sweep on `f64` gives no −0. Adding zero makes that true of a recorded one.
                let slope = |node: usize| values[node].tangents[direction] + 0.0;
                columns.extend(f.tape.output_nodes().map(slope));
            }
        }
    }

    /// An error if a sweep since the last check would have taken another branch than the recording.
    pub(super) fn check_guards(&mut self) -> Result<()> {
        self.broken.take().map_or(Ok(()), Err)
    }

    fn watch_guards(&mut self, f: &Operator, place: usize) {
        if let Some(guard) = f.tape.first_broken_guard(&self.values[place]) {
            self.broken.get_or_insert_with(|| f.tape.guard_error(guard, None));
        }
    }

    fn load(&mut self, place: usize, u: &[T], times: [T; 2]) {
        if self.values.len() <= place {
            self.values.resize_with(place + 1, Vec::new);
        }
        let (states, time) = (self.num_states, self.inputs.len() - 2);
        self.inputs[..states].copy_from_slice(&u[..states]);
        self.inputs[time..].copy_from_slice(&times);
    }
}
