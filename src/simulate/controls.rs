//! Control variates, whose weights come from a pilot run on other draws.

use super::{Simulation, regression::regress, request::Request};
use crate::{Error, Op, Result, Sampler, Tape, sample::Design, tape::Node, tape::owned};

/// The error in the weights then adds about one part in this many to the variance, for each control.
const PILOT_SCENARIOS: u64 = 1 << 12;
/// Turns a run's seed into its pilot's.
const PILOT_SEED: u64 = u64::from_be_bytes(*b"controls");

#[derive(Clone, Debug)]
pub(super) struct Control {
    pub(super) output: String,
    pub(super) controls: Vec<String>,
}

impl Simulation<'_> {
    /// Takes from `output` the multiples of the outputs `controls` that leave it the least variance.
    ///
    /// A control's true mean must be zero at any inputs: a payoff less its closed form, with both
    /// recorded. Then the sensitivities gain too. Controls are always reported, and if one's numbers
    /// are too far from zero there is a [`Warning`](crate::Warning).
    ///
    /// ```
    /// let tape = respool::record(|rec| {
    ///     let (spot, z) = (rec.input("spot", 100.0), rec.randn());
    ///     let end = spot * (0.2 * z - 0.02).exp();
    ///     rec.output("call", (end - 80.0).max(0.0));
    ///     rec.output("stock", end - spot);
    /// })?;
    /// let error = |run: respool::Simulation| run.run()?.value("call").map(|call| call.std_error.unwrap());
    /// let plain = || respool::Simulation::new(&tape);
    /// assert!(error(plain().control("call", ["stock"]))? < 0.2 * error(plain())?);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn control(self, output: &str, controls: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let controls = owned(controls);
        self.recompile(|request| {
            request.controls.retain(|known| known.output != output);
            request.controls.push(Control { output: output.into(), controls });
        })
    }

    /// The weight of each control in turn, at these `inputs`. `rows` is the number given, if any.
    pub(super) fn control_weights(&self, inputs: &[f64], rows: Option<u64>) -> Result<Vec<f64>> {
        let controls = &self.request.controls;
        if controls.is_empty() {
            return Ok(Vec::new());
        }
        let pilot = Simulation {
            seed: self.seed ^ PILOT_SEED,
            design: Design { sampler: Sampler::Philox, ..self.design },
            ..self.values_of(controls.iter().flat_map(Control::names).cloned().collect(), inputs)
        };
        let each = self.design.scenarios_per_point() as usize;
        let results = match pilot.replay(0..rows.unwrap_or(u64::MAX).min(PILOT_SCENARIOS)) {
            // The run itself reports these, by the number of a scenario that can be replayed.
            Err(Error::BranchChanged { .. } | Error::OutOfDomain { .. }) => None,
            other => Some(other?),
        };
        let column = |name: &String| -> Option<Vec<f64>> {
            let points = results.as_ref()?.values(name).ok()?.chunks(each);
            points.map(|point| Some(point.iter().sum::<f64>()).filter(|x| x.is_finite())).collect()
        };
        let weights = |control: &Control| {
            let columns = control.controls.iter().map(|name| column(name).map(unless_rare));
            let columns = columns.collect::<Option<_>>();
            match columns.zip(column(&control.output)) {
                Some((columns, target)) => regress(columns, target).split_off(1),
                None => vec![0.0; control.controls.len()],
            }
        };
        Ok(controls.iter().flat_map(weights).collect())
    }

    /// A plain simulation of the same scenarios, for the values of these `outputs` alone.
    pub(super) fn values_of(&self, outputs: Vec<String>, inputs: &[f64]) -> Simulation<'_> {
        let Request { sums, fed, options, .. } = self.request.clone();
        let (outputs, wanted) = (Some(outputs), Some(Vec::new()));
        Simulation {
            inputs: inputs[..self.inputs.len()].to_vec(),
            scenarios: self.scenarios,
            seed: self.seed,
            design: self.design,
            given: self.given.clone(),
            threads: self.threads,
            request: Request { outputs, wanted, sums, fed, options, ..Request::default() },
            ..Simulation::new(&**self.tape)
        }
    }
}

/// Zeros in place of a control whose spread is that of a few scenarios: its weight would be noise.
fn unless_rare(values: Vec<f64>) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let largest = values.iter().fold(0.0, |most: f64, x| most.max((x - mean).abs()));
    let squares: f64 = values.iter().map(|x| ((x - mean) / largest).powi(2)).sum();
    if squares > 3.0 { values } else { vec![0.0; values.len()] }
}

impl Control {
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        [&self.output].into_iter().chain(&self.controls)
    }

    /// Gives each control a weight, as one more input. `raw` are the outputs before any control.
    pub(super) fn apply_to(&self, tape: &mut Tape, raw: &[Node]) -> Result<()> {
        let output = tape.output_names.position(&self.output)?;
        let line = tape.line(raw[output] as usize);
        for (number, name) in self.controls.iter().enumerate() {
            let control = tape.output_names.position(name)?;
            if control == output {
                return Err(Error::setting(format!("`{name}` cannot be its own control")));
            }
            tape.input_names
                .push(&format!("the weight of control {number} of `{}`", self.output))?;
            let weight = tape.push_input(0.0, line);
            let term = tape.push(Op::Mul, &[weight, raw[control]], line);
            tape.output_nodes[output] =
                tape.push(Op::Sub, &[tape.output_nodes[output], term], line);
        }
        Ok(())
    }
}
