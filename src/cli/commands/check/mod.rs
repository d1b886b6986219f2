//! `respool check`.

mod bumps;

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use self::bumps::Bumper;
use crate::{
    Engine, InstructionSet, Report,
    cli::{
        flags::{
            device::DeviceFlag,
            model::ModelArg,
            settings::ScenarioFlags,
            values::{self, TextFormat},
        },
        render::{
            self,
            rows::{ReportRow, report_rows},
        },
        write::destination::OutFlag,
    },
};

/// The largest relative difference between engines that is put down to rounding.
const ENGINE_TOLERANCE: f64 = 1e-7;

#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    model: ModelArg,
    /// The number of scenarios. More of them find smaller jumps [default: 1,000 to 20,000, by the
    /// model's size]
    #[arg(long, value_name = "N", value_parser = values::count)]
    scenarios: Option<u64>,
    #[command(flatten)]
    scenario: ScenarioFlags,
    #[command(flatten)]
    device: DeviceFlag,
    /// The format of the report
    #[arg(long, value_enum, default_value_t = TextFormat::Table)]
    format: TextFormat,
    #[command(flatten)]
    destination: OutFlag,
}

#[derive(Serialize)]
pub struct Finding {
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

pub fn check(args: &CheckArgs) -> Result<()> {
    args.destination.check()?;
    let tape = args.model.tape()?;
    let draws = args.scenario.draws(&tape)?;
    let affordable = 10_000_000_000 / (tape.num_nodes() as u64 * tape.num_inputs().max(1) as u64);
    let scenarios = args.scenarios.or(draws.is_none().then_some(affordable.clamp(1_000, 20_000)));
    // Regress early exercise once, so that bumps and adjoints use the same exercise rule.
    let tape = args.scenario.simulation(&tape, None, None)?.regress()?.to_tape();
    let simulation = || args.scenario.simulation(&tape, draws.as_deref(), scenarios);

    let mut checks = Vec::new();
    for set in InstructionSet::available() {
        // The reference runs on the same instruction set, so that its draws have the same bits.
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
        TextFormat::Table => findings.to_string(),
        TextFormat::Json => render::json(&findings)?,
        TextFormat::Csv => render::csv(&findings.checks)?,
    });
    let failed = findings.checks.iter().filter(|check| !check.passed).count();
    ensure!(failed == 0, "{failed} of {} checks found a mismatch", findings.checks.len());
    written
}

/// Whether two reports differ only by rounding, and by how much.
fn compare(found: &Report, reference: &Report) -> Result<(bool, String)> {
    let (found, reference) = (report_rows(found, &[])?, report_rows(reference, &[])?);
    let mut worst = (0.0, &reference[0]);
    for (found, reference) in found
        .chunk_by(|a, b| a.output == b.output)
        .zip(reference.chunk_by(|a, b| a.output == b.output))
    {
        // A result that cancels to nearly zero still carries the rounding error of the output's
        // larger results, so the difference is measured against a floor.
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
    let (difference, ReportRow { output, input, .. }) = worst;
    let place =
        if input.is_empty() { format!("`{output}`") } else { format!("d {output}/d {input}") };
    Ok((difference <= ENGINE_TOLERANCE, format!("within {difference:.0e}, at worst in {place}")))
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
