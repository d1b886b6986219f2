//! `respool check`.

use std::fmt;

use anyhow::{Result, ensure};
use respool::{Engine, InstructionSet, Report, ScenarioResults, Simulation};
use serde::Serialize;

use crate::{
    args::{self, Format, ModelArg},
    devices::DeviceArg,
    output::{self, Destination},
    report::{Row, rows},
    settings::Point,
};

/// Engines differ only by rounding.
const ENGINE_TOLERANCE: f64 = 1e-7;
/// Small bumps, as shares of an input. A scenario passes if its adjoint matches at any of them,
/// since one may cross a kink and another drown in rounding.
const FINE_BUMPS: [f64; 3] = [1e-5, 1e-7, 1e-9];
const FINE_TOLERANCE: f64 = 1e-4;
const FINE_SCENARIOS: u64 = 256;
/// A bump that enough scenarios cross a jump in for the mean to show it.
const COARSE_BUMP: f64 = 2e-3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    /// More find smaller jumps [default: 1,000 to 20,000, by the model's size]
    #[arg(long, value_name = "N", value_parser = args::count)]
    scenarios: Option<u64>,
    #[command(flatten)]
    point: Point,
    #[command(flatten)]
    device: DeviceArg,
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    passed: bool,
    detail: String,
}

#[derive(Serialize)]
struct Findings {
    scenarios: u64,
    passed: bool,
    checks: Vec<Finding>,
}

pub fn check(args: &Args) -> Result<()> {
    args.destination.check()?;
    let tape = args.model.tape()?;
    let draws = args.point.draws(&tape)?;
    let affordable = 10_000_000_000 / (tape.num_nodes() as u64 * tape.num_inputs().max(1) as u64);
    let scenarios = args.scenarios.or(draws.is_none().then_some(affordable.clamp(1_000, 20_000)));
    // Bumps and adjoints then see one rule of exercise.
    let tape = args.point.simulation(&tape, None, None)?.regress()?.to_tape();
    let simulation = || args.point.simulation(&tape, draws.as_deref(), scenarios);

    let mut checks = Vec::new();
    for set in InstructionSet::available() {
        // On the same set, so that the draws have the same bits.
        let run = |engine| {
            Ok::<_, anyhow::Error>(simulation()?.engine(engine).instruction_set(set).run()?)
        };
        let reference = run(Engine::Scalar)?;
        let on_cpu = |engine: &&Engine| ![Engine::Scalar, Engine::Gpu].contains(engine);
        let engines = Engine::ALL.iter().filter(on_cpu).filter(|engine| engine.is_available(set));
        let mut reports = Vec::from_iter(engines.map(|&engine| (engine, run(engine))));
        if set == InstructionSet::best() && args.device.is_ready()? {
            let gpu = args.device.apply(simulation()?.engine(Engine::Gpu));
            reports.push((Engine::Gpu, gpu.run().map_err(Into::into)));
        }
        for (engine, report) in reports {
            let report = report?;
            let (passed, detail) = compare(&report, &reference)?;
            let place = report.device().unwrap_or(set.name());
            checks.push(Finding {
                check: format!("{engine} on {place} against scalar"),
                passed,
                detail,
            });
        }
    }

    let adjoint = simulation()?.engine(Engine::Simd);
    let report = adjoint.run()?;
    let scenarios = if tape.num_draws() == 0 { 1 } else { report.scenarios() };
    let bumper = Bumper {
        prices: simulation()?.prices_only(),
        adjoints: adjoint.replay(0..scenarios)?,
        report: &report,
    };
    for (name, &value) in tape.input_names().iter().zip(tape.input_values()) {
        checks.extend(bumper.check(name, value)?);
    }

    let findings = Findings {
        scenarios: report.scenarios(),
        passed: checks.iter().all(|check| check.passed),
        checks,
    };
    let written = args.destination.write(&match args.format {
        Format::Table => findings.to_string(),
        Format::Json => output::json(&findings)?,
        Format::Csv => output::csv(&findings.checks)?,
    });
    let failed = findings.checks.iter().filter(|check| !check.passed).count();
    ensure!(failed == 0, "{failed} of {} checks found a mismatch", findings.checks.len());
    written
}

/// Whether two reports differ only by rounding, and by how much.
fn compare(found: &Report, reference: &Report) -> Result<(bool, String)> {
    let (found, reference) = (rows(found, &[])?, rows(reference, &[])?);
    let mut worst = (0.0, &reference[0]);
    for (found, reference) in found
        .chunk_by(|a, b| a.output == b.output)
        .zip(reference.chunk_by(|a, b| a.output == b.output))
    {
        // A number that cancels to nearly nothing has the rounding of the larger ones.
        let floor =
            1e-6 * reference.iter().map(|row| row.value.abs()).fold(f64::MIN_POSITIVE, f64::max);
        for (found, row) in found.iter().zip(reference) {
            let difference = (found.value - row.value).abs()
                / row.value.abs().max(row.std_error.unwrap_or(0.0)).max(floor);
            if difference > worst.0 {
                worst = (difference, row);
            }
        }
    }
    let (difference, Row { output, input, .. }) = worst;
    let place =
        if input.is_empty() { format!("`{output}`") } else { format!("d {output}/d {input}") };
    Ok((difference <= ENGINE_TOLERANCE, format!("within {difference:.0e}, at worst in {place}")))
}

/// Compares adjoints with bumps, scenario by scenario on the same draws.
struct Bumper<'a> {
    prices: Simulation<'a>,
    adjoints: ScenarioResults,
    report: &'a Report,
}

/// One output's values with an input moved down and up by `step`.
struct Bump<'a> {
    step: f64,
    down: &'a [f64],
    up: &'a [f64],
}

impl Bumper<'_> {
    /// A finding for each output, if the input's sensitivities were asked for.
    fn check(&self, input: &str, value: f64) -> Result<Vec<Finding>> {
        let outputs: Vec<_> = self.report.outputs().map(|(name, _)| name).collect();
        if self.report.sensitivity(outputs[0], input).is_err() {
            return Ok(Vec::new());
        }
        let (scale, all) =
            (if value == 0.0 { 1e-2 } else { value.abs() }, self.adjoints.scenarios().end);
        let replay = |share: f64, count: u64| {
            let at = |moved: f64| self.prices.clone().set(input, moved)?.replay(0..count);
            // A bump that breaks a guard tells nothing.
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

    /// How far the mean bump is from the mean adjoint, if that is more than noise and curvature
    /// explain.
    fn gap(&self, values: &[f64], adjoints: &[f64]) -> Option<f64> {
        let n = adjoints.len() as f64;
        let mean = |term: &dyn Fn(usize) -> f64| (0..adjoints.len()).map(term).sum::<f64>() / n;
        let gap = mean(&|i| self.slope(i) - adjoints[i]);
        let noise = (mean(&|i| (self.slope(i) - adjoints[i] - gap).powi(2)) / (n - 1.0)).sqrt();
        let curvature =
            0.02 * mean(&|i| adjoints[i].abs()) + 1e-7 * mean(&|i| values[i].abs()) / self.step;
        // Only over many scenarios does a jump tell itself from a kink. One has no noise, and
        // passes.
        (gap.abs() > 4.5 * noise + curvature).then_some(gap)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.checks.iter().map(|finding| finding.check.len()).max().unwrap_or(0);
        writeln!(f, "{} scenarios", self.scenarios)?;
        for Finding { check, passed, detail } in &self.checks {
            writeln!(
                f,
                "{:<8}  {check:<width$}  {detail}",
                if *passed { "ok" } else { "MISMATCH" }
            )?;
        }
        Ok(())
    }
}
