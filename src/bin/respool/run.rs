//! `respool run` and `respool merge`.

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use respool::{Partial, Report, Simulation};
use serde::Serialize;

use crate::{
    args::{self, Format, ModelArg},
    note,
    output::{self, Destination},
    progress::{self, LONG, Progress},
    settings::Settings,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    #[arg(long, value_name = "N", value_parser = args::count, allow_negative_numbers = true)]
    #[arg(help = format!("Such as 1e7 or 10_000_000 [default: {}]", Simulation::DEFAULT_SCENARIOS))]
    scenarios: Option<u64>,
    #[command(flatten)]
    settings: Settings,
    /// Run part I of N, counted from 1, and write a partial result for `merge` to --out
    #[arg(long, value_name = "I/N", value_parser = args::shard, requires = "out")]
    shard: Option<(u32, u32)>,
    /// Also write each scenario's results to this .npy file
    #[arg(long, value_name = "FILE", conflicts_with = "shard")]
    per_scenario: Option<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(clap::Args)]
pub struct MergeArgs {
    /// The partial results of every shard, in any order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(clap::Args)]
struct ReportArgs {
    /// The form of the report [default: by the name of --out, or table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(args: &Args) -> Result<()> {
    let (out, each) = (args.report.destination.path(), args.per_scenario.as_deref());
    let read = [args.model.path(), args.settings.point.draws.as_deref()];
    output::check_apart(out, &[read[0], read[1], each])?;
    output::check_apart(each, &read)?;
    args.report.destination.check()?;
    let tape = args.model.tape()?;
    let draws = args.settings.point.draws(&tape)?;
    let simulation = args.settings.simulation(&tape, draws.as_ref(), args.scenarios)?;
    progress::catch_interrupts()?;
    let mut simulation = simulation.progress(Progress::new("scenarios")?.callback());

    if let Some((shard, shards)) = args.shard {
        let path = out.context("a shard needs --out")?;
        return Ok(simulation.run_shard(shard, shards)?.save(path)?);
    }
    if let Some(path) = each {
        // First, so that the file is there to look at if the means fail.
        simulation.replay_to_npy(path)?;
        simulation = simulation.progress(Progress::new("scenarios")?.callback());
    }
    let started = Instant::now();
    let report = simulation.run()?;
    let elapsed = started.elapsed();
    drop(simulation);
    args.report.write(&report)?;
    if elapsed > LONG {
        let plural = if report.threads() == 1 { "" } else { "s" };
        note(format_args!("{elapsed:.1?} on {} thread{plural}", report.threads()));
    }
    Ok(())
}

pub fn merge(args: &MergeArgs) -> Result<()> {
    let files: Vec<_> = args.files.iter().map(|path| Some(&**path)).collect();
    output::check_apart(args.report.destination.path(), &files)?;
    let shards = args.files.iter().map(Partial::load).collect::<Result<Vec<_>, _>>()?;
    args.report.write(&Partial::merge(shards)?)
}

impl ReportArgs {
    fn write(&self, report: &Report) -> Result<()> {
        report.warnings().iter().for_each(|warning| note(format_args!("warning: {warning}")));
        let extension = self.destination.path().and_then(|path| path.extension()?.to_str());
        let by_name = extension.and_then(|name| Format::from_str(name, true).ok());
        self.destination.write(&match self.format.or(by_name).unwrap_or(Format::Table) {
            Format::Table => format!("{report}\n"),
            Format::Json => output::json(report)?,
            Format::Csv => output::csv(rows(report)?)?,
        })
    }
}

/// A number of a report.
#[derive(Serialize)]
pub struct Row<'a> {
    pub output: &'a str,
    /// Empty in the row of the output itself.
    pub input: &'a str,
    pub value: f64,
    pub std_error: Option<f64>,
}

pub fn rows(report: &Report) -> Result<Vec<Row<'_>>> {
    let mut rows = Vec::new();
    for (output, mean) in report.outputs() {
        let estimates = [("", mean)].into_iter().chain(report.gradient(output)?);
        rows.extend(estimates.map(|(input, e)| Row {
            output,
            input,
            value: e.value,
            std_error: e.std_error,
        }));
    }
    Ok(rows)
}
