//! Where a result keeps each of its numbers.

use super::request::Prepared;
use crate::{Error, Result, tape::Names};

/// The outputs come first, and then the sensitivities of each output in turn.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layout {
    pub(super) outputs: Names,
    /// The inputs that have sensitivities.
    pub(super) inputs: Names,
    /// Those and the others.
    all_inputs: Names,
}

impl Layout {
    pub(super) fn new(prepared: &Prepared) -> Self {
        let tape = prepared.tape();
        Self {
            outputs: tape.output_names.clone(),
            inputs: prepared.wanted.clone(),
            all_inputs: tape.input_names.clone(),
        }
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
}
