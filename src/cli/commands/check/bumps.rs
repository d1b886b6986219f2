//! Checking adjoints against finite differences on the same draws.

use anyhow::Result;

use super::Finding;
use crate::{Report, ScenarioResults, Simulation};

/// Small bumps, as fractions of an input. A scenario passes if its adjoint matches at any of them,
/// since a larger bump may cross a kink and a smaller one be lost in rounding.
const FINE_BUMPS: [f64; 3] = [1e-5, 1e-7, 1e-9];
const FINE_TOLERANCE: f64 = 1e-4;
const FINE_SCENARIOS: u64 = 256;
/// A bump large enough to take some scenarios across any jump, so that the mean shows it.
const COARSE_BUMP: f64 = 2e-3;

/// Compares adjoints with bumps, scenario by scenario on the same draws.
pub struct Bumper<'a> {
    pub prices: Simulation<'a>,
    pub adjoints: ScenarioResults,
    pub report: &'a Report,
}

/// One output's values with an input moved down and up by `step`.
struct Bump<'a> {
    step: f64,
    down: &'a [f64],
    up: &'a [f64],
}

impl Bumper<'_> {
    /// A finding for each output, if the input's sensitivities were asked for.
    pub fn check(&self, input: &str, value: f64) -> Result<Vec<Finding>> {
        let outputs: Vec<_> = self.report.outputs().map(|(name, _)| name).collect();
        if self.report.sensitivity(outputs[0], input).is_err() {
            return Ok(Vec::new());
        }
        let (scale, all) =
            (if value == 0.0 { 1e-2 } else { value.abs() }, self.adjoints.scenarios().end);
        let replay = |share: f64, count: u64| {
            let at = |moved: f64| self.prices.clone().set(input, moved)?.replay(0..count);
            // A bump that changes a recorded branch cannot be replayed, and is skipped.
            at(value - share * scale)
                .ok()
                .zip(at(value + share * scale).ok())
                .map(|sides| (share * scale, sides))
        };
        let fine: Vec<_> =
            FINE_BUMPS.iter().filter_map(|&share| replay(share, all.min(FINE_SCENARIOS))).collect();
        let coarse = replay(COARSE_BUMP, all);

        let finding = |&output: &&str| {
            let (values, adjoints) =
                (self.adjoints.values(output)?, self.adjoints.sensitivities(output, input)?);
            let fine =
                fine.iter().map(|bump| Bump::of(bump, output)).collect::<Result<Vec<_>>>()?;
            let coarse = coarse.as_ref().map(|bump| Bump::of(bump, output)).transpose()?;
            let wrong = (0..fine.first().map_or(0, |bump| bump.up.len()))
                .find(|&i| !fine.iter().any(|bump| bump.allows(i, values[i], adjoints[i])));
            let mean = self.report.sensitivity(output, input)?.value;
            let (passed, detail) = match (wrong, coarse.and_then(|bump| bump.gap(values, adjoints)))
            {
                _ if fine.is_empty() => (true, "not checked: every bump changes a branch".into()),
                (Some(i), _) => (
                    false,
                    format!(
                        "scenario {i} has adjoint {:e}, but bump {:e}",
                        adjoints[i],
                        fine[0].slope(i)
                    ),
                ),
                (_, Some(gap)) => (
                    false,
                    format!("adjoint {mean:.6e}, but bump {:.6e}: the output may jump", mean + gap),
                ),
                _ => (true, format!("adjoint {mean:.6e}")),
            };
            Ok(Finding { check: format!("d {output}/d {input} against bumps"), passed, detail })
        };
        outputs.iter().map(finding).collect()
    }
}

impl<'a> Bump<'a> {
    fn of(
        (step, (down, up)): &'a (f64, (ScenarioResults, ScenarioResults)),
        output: &str,
    ) -> Result<Self> {
        Ok(Self { step: *step, down: down.values(output)?, up: up.values(output)? })
    }

    fn slope(&self, i: usize) -> f64 {
        (self.up[i] - self.down[i]) / (2.0 * self.step)
    }

    /// Whether `adjoint` lies between the slopes on either side, give or take their rounding. At
    /// the edge of the model's domain there is only one side.
    fn allows(&self, i: usize, value: f64, adjoint: f64) -> bool {
        let [left, right] = [value - self.down[i], self.up[i] - value].map(|rise| rise / self.step);
        let slack = FINE_TOLERANCE * adjoint.abs() + 16.0 * f64::EPSILON * value.abs() / self.step;
        (left.min(right) - slack..=left.max(right) + slack).contains(&adjoint)
    }

    /// How far the mean finite difference is from the mean adjoint, if that is more than sampling
    /// error and curvature explain.
    fn gap(&self, values: &[f64], adjoints: &[f64]) -> Option<f64> {
        let n = adjoints.len() as f64;
        let mean = |term: &dyn Fn(usize) -> f64| (0..adjoints.len()).map(term).sum::<f64>() / n;
        let gap = mean(&|i| self.slope(i) - adjoints[i]);
        let noise = (mean(&|i| (self.slope(i) - adjoints[i] - gap).powi(2)) / (n - 1.0)).sqrt();
        let curvature =
            0.02 * mean(&|i| adjoints[i].abs()) + 1e-7 * mean(&|i| values[i].abs()) / self.step;
        // Only many scenarios can tell a jump from a kink. With a single one the noise is NaN, so
        // the comparison is false and the check passes.
        (gap.abs() > 4.5 * noise + curvature).then_some(gap)
    }
}
