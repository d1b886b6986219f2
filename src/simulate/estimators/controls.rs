//! Control variates (Glasserman, *Monte Carlo Methods in Financial Engineering*, 2004, §4.1).
//!
//! The weights are regressed in a pilot run with its own seed, so that estimating them does not
//! bias the run. They then enter the tape as extra inputs.

use crate::{
    Error, Op, Result, Sampler, ScenarioResults, Tape,
    simulate::{settings::SimulationSettings, statistics::regression::regress},
    tape::Node,
};

/// With this many scenarios in the pilot, the error in the weights adds about one part in this many
/// to the variance, for each control.
const PILOT_SCENARIOS: u64 = 1 << 12;
/// XORed with a run's seed to give its pilot's.
const PILOT_SEED: u64 = u64::from_be_bytes(*b"controls");

/// An output, and the outputs that control it.
#[derive(Clone, Debug)]
pub(crate) struct ControlVariate {
    pub(crate) output: String,
    pub(crate) controls: Vec<String>,
}

/// The weight of each control in turn, at these `inputs`. `rows` is the number of scenarios that
/// the caller's tables have, if there are any.
pub(crate) fn weights(
    settings: &SimulationSettings,
    inputs: &[f64],
    rows: Option<u64>,
) -> Result<Vec<f64>> {
    let controls = &settings.request().controls;
    if controls.is_empty() {
        return Ok(Vec::new());
    }
    let outputs = controls.iter().flat_map(ControlVariate::names).cloned().collect();
    let mut pilot = settings.values_only(outputs, inputs);
    pilot.seed ^= PILOT_SEED;
    pilot.design.sampler = Sampler::Philox;
    let each = settings.design.scenarios_per_point() as usize;
    let results =
        match ScenarioResults::replay(&pilot, 0..rows.unwrap_or(u64::MAX).min(PILOT_SCENARIOS)) {
            // Leave these errors to the main run, which names a scenario that the user can replay.
            Err(Error::BranchChanged { .. } | Error::OutOfDomain { .. }) => None,
            other => Some(other?),
        };
    let column = |name: &String| -> Option<Vec<f64>> {
        let points = results.as_ref()?.values(name).ok()?.chunks(each);
        points.map(|point| Some(point.iter().sum::<f64>()).filter(|x| x.is_finite())).collect()
    };
    let weights = |control: &ControlVariate| {
        let columns = control.controls.iter().map(|name| column(name).map(zeroed_if_rare));
        let columns = columns.collect::<Option<_>>();
        match columns.zip(column(&control.output)) {
            Some((columns, target)) => regress(columns, target).split_off(1),
            None => vec![0.0; control.controls.len()],
        }
    };
    Ok(controls.iter().flat_map(weights).collect())
}

/// Replaces a control by zeros if a few scenarios make up nearly all of its sum of squares, because
/// its regressed weight would be noise.
fn zeroed_if_rare(values: Vec<f64>) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let largest = values.iter().fold(0.0, |most: f64, x| most.max((x - mean).abs()));
    let squares: f64 = values.iter().map(|x| ((x - mean) / largest).powi(2)).sum();
    if squares > 3.0 { values } else { vec![0.0; values.len()] }
}

impl ControlVariate {
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        [&self.output].into_iter().chain(&self.controls)
    }

    /// Subtracts each control from the output, times a weight that becomes a new input.
    /// `uncontrolled` are the output nodes before any control was applied.
    pub(crate) fn apply_to(&self, tape: &mut Tape, uncontrolled: &[Node]) -> Result<()> {
        let output = tape.output_names.position(&self.output)?;
        let line = tape.line(uncontrolled[output] as usize);
        for (number, name) in self.controls.iter().enumerate() {
            let control = tape.output_names.position(name)?;
            if control == output {
                return Err(Error::setting(format!("`{name}` cannot be its own control")));
            }
            tape.input_names
                .push(&format!("the weight of control {number} of `{}`", self.output))?;
            let weight = tape.push_input(0.0, line);
            let term = tape.push(Op::Mul, &[weight, uncontrolled[control]], line);
            tape.output_nodes[output] =
                tape.push(Op::Sub, &[tape.output_nodes[output], term], line);
        }
        Ok(())
    }
}
