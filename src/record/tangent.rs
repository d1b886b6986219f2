//! A tape's Jacobian-vector product, as another tape.

use super::{Var, recorder::record_function, recording::Recording};
use crate::{Dual, Result, Tape};

impl Tape {
    /// The tape of the Jacobian-vector product in these inputs, which runs and saves like any
    /// other.
    ///
    /// After this tape's own inputs and outputs, it has an input `d_x` for each `x` named, recorded
    /// as 0, and an output `d_y` for each output `y`: the derivative of `y` in that direction.
    ///
    /// ```
    /// let tape = respool::record(|rec| {
    ///     rec.output("area", rec.input("w", 2.0) * rec.input("h", 5.0));
    /// })?;
    /// let moved = tape.jvp(&["w", "h"])?;
    /// assert_eq!(moved.input_names(), ["w", "h", "d_w", "d_h"]);
    /// assert_eq!(moved.forward(&[2.0, 5.0, 1.0, 0.25])?, [10.0, 5.5]);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn jvp(&self, inputs: &[impl AsRef<str>]) -> Result<Self> {
        let (mut moving, mut input_names) = (Vec::new(), self.input_names.clone());
        for name in inputs.iter().map(AsRef::as_ref) {
            let span = self.input_names.span(name)?;
            match &self.input_names[span.clone()] {
                [scalar] if scalar == name => input_names.push(&format!("d_{name}"))?,
                entries => input_names.push_array(&format!("d_{name}"), entries.len())?,
            }
            moving.extend(span);
        }
        self.check_differentiable(&self.downstream(moving.iter().map(|&i| self.input_nodes[i])))?;
        let mut output_names = self.output_names.clone();
        self.output_names.iter().try_for_each(|name| output_names.push(&format!("d_{name}")))?;

        let tape = record_function(self, moving.len(), |inputs, draws| {
            let still = |&value: &Var| Dual::moving(value, None);
            let (inputs, direction) = inputs.split_at(self.num_inputs());
            let (mut inputs, draws): (Vec<_>, Vec<_>) =
                (inputs.iter().map(still).collect(), draws.iter().map(still).collect());
            moving
                .iter()
                .zip(direction)
                .for_each(|(&input, &step)| inputs[input].tangents = [step]);

            // Node by node, so that errors in the new tape name the lines of the model.
            let mut values = Vec::with_capacity(self.num_nodes());
            for node in 0..self.num_nodes() {
                Recording::attribute_to(self.lines[node]);
                values.push(self.compute(node, &inputs, &draws, &values));
            }
            for guard in &self.guards {
                Recording::attribute_to(guard.line);
                // What the mask is at the draws of this recording does not matter.
                Var::guard(values[guard.mask as usize].value, guard.expected, guard.pins);
            }
            let outputs = || self.output_nodes().map(|node| values[node]);
            outputs().map(|y| y.value).chain(outputs().map(|y| y.tangents[0])).collect()
        })?;
        Ok(Self { input_names, output_names, ..tape }.optimize())
    }
}
