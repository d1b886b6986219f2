//! Where a result keeps each of its numbers, and what each is called.

use super::{Estimate, forest::Forest, moments::Moments};
use crate::{Error, Result, tape::Names};

/// The outputs come first, and then the sensitivities of each output in turn.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layout {
    pub(super) outputs: Names,
    /// The inputs that have sensitivities.
    pub(super) inputs: Names,
    /// Those and the others.
    pub(super) all_inputs: Names,
}

impl Layout {
    pub(super) fn len(&self) -> usize {
        self.gradient(self.outputs.len())
    }

    pub(super) fn value(&self, output: &str) -> Result<usize> {
        self.outputs.position(output)
    }

    /// The first of an output's sensitivities.
    pub(super) fn gradient(&self, output: usize) -> usize {
        self.outputs.len() + output * self.inputs.len()
    }

    pub(super) fn sensitivity(&self, output: &str, input: &str) -> Result<usize> {
        let gradient = self.gradient(self.value(output)?);
        let input = &self.all_inputs[self.all_inputs.position(input)?];
        let left_out =
            |_| Error::setting(format!("the run was not asked for the sensitivity to `{input}`"));
        Ok(gradient + self.inputs.position(input).map_err(left_out)?)
    }

    /// A number's output, and for a sensitivity its place in `inputs`.
    pub(super) fn locate(&self, number: usize) -> (usize, Option<usize>) {
        match number.checked_sub(self.outputs.len()) {
            None => (number, None),
            Some(entry) => (entry / self.inputs.len(), Some(entry % self.inputs.len())),
        }
    }

    /// A number's name in a message.
    pub(super) fn describe(&self, number: usize) -> String {
        match self.names(number) {
            (output, None) => format!("output `{output}`"),
            (output, Some(input)) => format!("the sensitivity of `{output}` to `{input}`"),
        }
    }

    /// The numbers' names as the columns of a table.
    pub(super) fn columns(&self) -> Vec<String> {
        let column = |number| match self.names(number) {
            (output, None) => output.into(),
            (output, Some(input)) => format!("d_{output}/d_{input}"),
        };
        (0..self.len()).map(column).collect()
    }

    fn names(&self, number: usize) -> (&str, Option<&str>) {
        let (output, input) = self.locate(number);
        (&self.outputs[output], input.map(|input| &*self.inputs[input]))
    }

    /// From the `forest` of a whole run, which is one tree. If it is `exact`, there is no error.
    pub(super) fn estimates(&self, forest: &Forest, exact: bool) -> Result<Vec<Estimate>> {
        let moments = forest.0.iter().flat_map(|tree| &tree.moments);
        let estimate = |(number, moments): (usize, &Moments)| match moments.estimate() {
            Estimate { value, .. } if !value.is_finite() => {
                Err(Error::Overflow { what: self.describe(number) })
            }
            Estimate { value, .. } if exact => Ok(Estimate { value, std_error: Some(0.0) }),
            estimate => Ok(estimate),
        };
        moments.enumerate().map(estimate).collect()
    }
}
