//! The forward and reverse sweeps, generic over the number type.

use crate::{
    Error, Op, Real, Result, Tape,
    error::{check_finite, check_length},
    num::{accumulate, each_operand, is_zero, pull_back},
};

impl Tape {
    /// Computes every node into `values`, which is resized to fit and can be used again.
    ///
    /// `inputs` and `draws` are in recording order. On [`DualVec`](crate::DualVec) it is forward
    /// mode, and on [`Var`](crate::Var) it records itself.
    ///
    /// ```
    /// let tape = respool::record(|rec| {
    ///     let (x, y) = (rec.input("x", 1.0), rec.input("y", 1.0));
    ///     rec.output("product", x * y);
    ///     rec.output("shocked", x * rec.randn());
    /// })?;
    /// let (mut values, mut adjoints) = (Vec::new(), Vec::new());
    ///
    /// tape.forward_into(&[2.0, 3.0], &[0.5], &mut values)?;
    /// assert_eq!(tape.output_nodes().map(|n| values[n]).collect::<Vec<f64>>(), [6.0, 1.0]);
    ///
    /// // The gradient of product + 10 × shocked.
    /// tape.reverse_from(&values, &[1.0, 10.0], &mut adjoints)?;
    /// assert_eq!(tape.input_nodes().map(|n| adjoints[n]).collect::<Vec<f64>>(), [8.0, 2.0]);
    /// # Ok::<(), respool::Error>(())
    /// ```
    #[track_caller]
    pub fn forward_into<T: Real>(
        &self,
        inputs: &[T],
        draws: &[T],
        values: &mut Vec<T>,
    ) -> Result<()> {
        check_numbers("inputs", self.num_inputs(), inputs, |i| {
            format!("input `{}`", self.input_names[i])
        })?;
        check_numbers("draws", self.num_draws(), draws, |i| format!("draw {i}"))?;
        if T::HAS_TANGENTS {
            self.check_differentiable(&self.active)?;
        }
        self.sweep_forward(inputs, draws, values);
        match self.first_broken_guard(values) {
            Some(guard) => {
                Err(Error::BranchChanged { at: self.guard_source(guard), scenario: None })
            }
            None => Ok(()),
        }
    }

    /// Sweeps back over the `values` of [`forward_into`](Self::forward_into), from a seed on each
    /// output. `adjoints` is resized to fit, and gets the derivative of Σ seed × output in every
    /// active node. The others get zero.
    #[track_caller]
    pub fn reverse_from<T: Real>(
        &self,
        values: &[T],
        seeds: &[T],
        adjoints: &mut Vec<T>,
    ) -> Result<()> {
        check_length("node values", self.num_nodes(), values.len())?;
        check_numbers("seeds", self.num_outputs(), seeds, |i| {
            format!("the seed of `{}`", self.output_names[i])
        })?;
        self.check_differentiable(&self.active)?;
        self.sweep_back(values, seeds.iter().copied().enumerate(), adjoints);
        Ok(())
    }

    /// The outputs at `inputs`, for a tape without draws.
    #[track_caller]
    pub fn forward<T: Real>(&self, inputs: &[T]) -> Result<Vec<T>> {
        let values = self.values_at(inputs)?;
        Ok(self.output_nodes().map(|node| values[node]).collect())
    }

    /// The gradient at `inputs`, for a tape with one output and no draws.
    #[track_caller]
    pub fn gradient<T: Real>(&self, inputs: &[T]) -> Result<Vec<T>> {
        if self.num_outputs() != 1 {
            return Err(Error::setting(format!(
                "a gradient is of one output, but the tape has {}; \
                 choose one with `keep_outputs`, or seed them in `reverse_from`",
                self.num_outputs()
            )));
        }
        let mut adjoints = Vec::new();
        self.reverse_from(&self.values_at(inputs)?, &[T::from(1.0)], &mut adjoints)?;
        Ok(self.input_nodes().map(|node| adjoints[node]).collect())
    }

    #[track_caller]
    fn values_at<T: Real>(&self, inputs: &[T]) -> Result<Vec<T>> {
        if self.num_draws() > 0 {
            let reason = "the tape has draws; run a `Simulation`, or give them to `forward_into`";
            return Err(Error::setting(reason));
        }
        let mut values = Vec::new();
        self.forward_into(inputs, &[], &mut values)?;
        Ok(values)
    }

    /// The forward sweep, without checks or guards.
    #[track_caller]
    pub(crate) fn sweep_forward<T: Real>(&self, inputs: &[T], draws: &[T], values: &mut Vec<T>) {
        values.resize(self.num_nodes(), T::from(0.0));
        for node in 0..self.num_nodes() {
            values[node] = self.compute(node, inputs, draws, values);
        }
    }

    /// A node's value, from the `values` of those before it.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn compute<T: Real>(
        &self,
        node: usize,
        inputs: &[T],
        draws: &[T],
        values: &[T],
    ) -> T {
        let [x, y, z] = self.operands[node].map(|operand| operand as usize);
        match self.ops[node] {
            Op::Input => inputs[x],
            Op::Const => T::from(self.constants[x]),
            Op::Draw => draws[x],
            op => T::apply(op, [values[x], values[y], values[z]]),
        }
    }

    /// The reverse sweep, without checks. `seeds` pairs the index of an output with its seed.
    pub(crate) fn sweep_back<T: Real>(
        &self,
        values: &[T],
        seeds: impl IntoIterator<Item = (usize, T)>,
        adjoints: &mut Vec<T>,
    ) {
        adjoints.clear();
        adjoints.resize(self.num_nodes(), T::from(0.0));
        for (output, seed) in seeds {
            let node = self.output_nodes[output] as usize;
            if self.active[node] {
                accumulate(&mut adjoints[node], seed);
            }
        }
        for node in (0..self.num_nodes()).rev() {
            self.pull_node(node, values, adjoints[node], |operand, part| {
                accumulate(&mut adjoints[operand], part);
            });
        }
    }

    /// Gives `receive` each active operand of a node, with its part of the node's `adjoint`.
    #[inline(always)]
    pub(crate) fn pull_node<T: Real>(
        &self,
        node: usize,
        values: &[T],
        adjoint: T,
        mut receive: impl FnMut(usize, T),
    ) {
        let op = self.ops[node];
        if is_zero(adjoint) || op.arity() == 0 {
            return;
        }
        let operand_values = self.operands[node].map(|operand| values[operand as usize]);
        each_operand!(which in op => {
            let operand = self.operands[node][which] as usize;
            if self.active[operand]
                && let Some(part) = pull_back(op, which, operand_values, values[node], adjoint)
            {
                receive(operand, part);
            }
        });
    }

    /// The index of the first guard that `values` break.
    #[track_caller]
    pub(crate) fn first_broken_guard<T: Real>(&self, values: &[T]) -> Option<usize> {
        // No closure, which would hide the caller from a recorded guard.
        for (index, guard) in self.guards.iter().enumerate() {
            if T::holds(values[guard.mask as usize], guard.pins) != guard.expected {
                return Some(index);
            }
        }
        None
    }

    /// Refuses derivatives if one of the nodes that `move` with the inputs was read as a number.
    pub(crate) fn check_differentiable(&self, moves: &[bool]) -> Result<()> {
        match self.guards.iter().position(|guard| guard.pins && moves[guard.mask as usize]) {
            Some(guard) => Err(Error::DerivativeLost { at: self.guard_source(guard) }),
            None => Ok(()),
        }
    }
}

fn check_numbers<T: Real>(
    what: &str,
    len: usize,
    numbers: &[T],
    name: impl Fn(usize) -> String,
) -> Result<()> {
    check_length(what, len, numbers.len())?;
    let mut bad = numbers.iter().enumerate().filter_map(|(i, &x)| Some((i, T::not_finite(x)?)));
    bad.try_for_each(|(i, value)| check_finite(value, || name(i)))
}
