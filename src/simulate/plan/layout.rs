//! Where a result keeps each of its numbers, and what each is called.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, tape::Names};

/// The outputs come first, and then the sensitivities of each output in turn. A report goes on
/// with as many again for each row of gammas.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    pub(crate) outputs: Names,
    /// The inputs that have sensitivities.
    pub(crate) inputs: Names,
    /// Those and the others.
    pub(crate) all_inputs: Names,
    pub(crate) gammas: Vec<GammaRow>,
}

/// The derivatives of all the sensitivities in one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GammaRow {
    /// Its place among the inputs that have sensitivities.
    pub(crate) input: usize,
    /// Whether it moves a kink, so that second-order adjoints will not do.
    pub(crate) bumped: bool,
    /// How many its bump might cross, if that can be told.
    pub(crate) kinks: Option<usize>,
}

impl Layout {
    /// Without the gammas.
    pub(crate) fn len(&self) -> usize {
        self.gradient(self.outputs.len())
    }

    pub(crate) fn len_with_gammas(&self) -> usize {
        self.gamma_row(self.gammas.len(), 0)
    }

    pub(crate) fn value(&self, output: &str) -> Result<usize> {
        self.outputs.position(output)
    }

    /// The first of an output's sensitivities.
    pub(crate) fn gradient(&self, output: usize) -> usize {
        self.outputs.len() + output * self.inputs.len()
    }

    pub(crate) fn sensitivity(&self, output: &str, input: &str) -> Result<usize> {
        let gradient = self.gradient(self.value(output)?);
        let input = &self.all_inputs[self.all_inputs.position(input)?];
        let left_out =
            |_| Error::setting(format!("the run was not asked for the sensitivity to `{input}`"));
        Ok(gradient + self.inputs.position(input).map_err(left_out)?)
    }

    /// The first of the second derivatives of an output in the input of this row of `gammas`.
    pub(crate) fn gamma_row(&self, row: usize, output: usize) -> usize {
        self.len() + (row * self.outputs.len() + output) * self.inputs.len()
    }

    pub(crate) fn gamma(&self, output: &str, first: &str, second: &str) -> Result<usize> {
        let gradient = self.gradient(self.value(output)?);
        let place = |input| self.sensitivity(output, input).map(|number| number - gradient);
        let (a, b) = (place(first)?, place(second)?);
        let row = |a: usize, b| Some((self.gammas.iter().position(|row| row.input == a)?, b));
        let (row, column) = row(a, b).or(row(b, a)).ok_or_else(|| {
            let other = if first == second { String::new() } else { format!(" or `{second}`") };
            Error::setting(format!("the run was not asked for gamma in `{first}`{other}"))
        })?;
        Ok(self.gamma_row(row, self.value(output)?) + column)
    }

    /// A number's output, and for a derivative the place in `inputs` of its last input.
    pub(crate) fn locate(&self, number: usize) -> (usize, Option<usize>) {
        match number.checked_sub(self.outputs.len()) {
            None => (number, None),
            Some(entry) => {
                (entry / self.inputs.len() % self.outputs.len(), Some(entry % self.inputs.len()))
            }
        }
    }

    /// A number's name in a message.
    pub(crate) fn describe(&self, number: usize) -> String {
        match self.names(number) {
            (output, _, None) => format!("output `{output}`"),
            (output, None, Some(input)) => format!("the sensitivity of `{output}` to `{input}`"),
            (output, Some(a), Some(b)) => format!("the gamma of `{output}` in `{a}` and `{b}`"),
        }
    }

    /// A number's name as the column of a table.
    pub(crate) fn column(&self, number: usize) -> String {
        match self.names(number) {
            (output, _, None) => output.into(),
            (output, None, Some(input)) => format!("d_{output}/d_{input}"),
            (output, Some(a), Some(b)) => format!("d2_{output}/d_{a}/d_{b}"),
        }
    }

    /// Its output, the input of its row of gammas, and its last input.
    fn names(&self, number: usize) -> (&str, Option<&str>, Option<&str>) {
        let (output, input) = self.locate(number);
        let row = number.checked_sub(self.len()).map(|i| i / (self.len() - self.outputs.len()));
        let name = |input: usize| &*self.inputs[input];
        (&self.outputs[output], row.map(|row| name(self.gammas[row].input)), input.map(name))
    }
}
