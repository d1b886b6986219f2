//! `respool run`.

use std::{
    ops::ControlFlow,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use respool::{Engine, InstructionSet, Report, Simulation, models::Model};
use serde::Serialize;

use crate::{
    args::{self, Assignment, Format},
    draws_file, note,
    output::{self, Destination},
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = format!("One of: {}", args::model_names()))]
    model: Model,
    #[arg(long, value_name = "N", value_parser = args::count, allow_negative_numbers = true)]
    #[arg(help = format!("Such as 1e7 or 10_000_000 [default: {}]", Simulation::DEFAULT_SCENARIOS))]
    scenarios: Option<u64>,
    /// The seed of the draws
    #[arg(long, value_name = "S", value_parser = args::count, default_value_t = 0, allow_negative_numbers = true)]
    seed: u64,
    /// Change an input: spot=101, 'forward[3]=0.04', or a whole array as a list. Repeats
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Assignment>,
    /// Read the draws from a CSV file: a row for each scenario, a column for each draw
    #[arg(long, value_name = "FILE")]
    draws: Option<PathBuf>,
    /// Compute the sensitivities to these inputs alone
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    sensitivities: Option<Vec<String>>,
    /// Compute no sensitivities
    #[arg(long, conflicts_with = "sensitivities")]
    prices_only: bool,
    /// auto, scalar, simd or parallel
    #[arg(long, default_value_t)]
    engine: Engine,
    /// Run on exactly this many threads, whatever the engine
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Keep each thread on one core
    #[arg(long)]
    pin_threads: bool,
    /// avx512, avx2, neon or portable
    #[arg(long, value_name = "SET", default_value_t = InstructionSet::best())]
    instruction_set: InstructionSet,
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(args: &Args) -> Result<()> {
    args.destination.check()?;
    let tape = args.model.record()?;
    let draws =
        args.draws.as_ref().map(|path| draws_file::read(path, tape.num_draws())).transpose()?;

    let mut simulation = Simulation::new(&tape)
        .seed(args.seed)
        .engine(args.engine)
        .instruction_set(args.instruction_set)
        .pin_threads(args.pin_threads);
    if let Some(draws) = &draws {
        let rows = (draws.len() / tape.num_draws()) as u64;
        let asked = args.scenarios.unwrap_or(rows);
        ensure!(
            asked == rows,
            "--scenarios is {asked}, but the draws have {rows} rows; leave it out"
        );
        simulation = simulation.draws(draws);
    }
    if let Some(count) = args.scenarios {
        simulation = simulation.scenarios(count);
    }
    if let Some(count) = args.threads {
        simulation = simulation.threads(count);
    }
    if let Some(inputs) = &args.sensitivities {
        simulation = simulation.sensitivities(inputs.iter().map(|name| name.trim()));
    }
    if args.prices_only {
        simulation = simulation.prices_only();
    }
    for Assignment { name, values } in &args.set {
        simulation.set_array(name, values)?;
    }

    let started = Instant::now();
    let report = simulation.progress(progress(started)?).run()?;
    args.destination.write(&match args.format {
        Format::Table => format!("{report}\n"),
        Format::Json => output::json(&report)?,
        Format::Csv => csv(&report)?,
    })?;
    if started.elapsed() > LONG {
        let plural = if report.threads() == 1 { "" } else { "s" };
        note(format_args!("{:.1?} on {} thread{plural}", started.elapsed(), report.threads()));
    }
    Ok(())
}

/// A shorter run shows neither progress nor its time.
const LONG: Duration = Duration::from_millis(500);

/// Shows progress on standard error, as a bar on a terminal and as a line now and then in a log.
/// Cancels the run on Ctrl-C.
fn progress(started: Instant) -> Result<impl FnMut(u64, u64) -> ControlFlow<()>> {
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))?;

    let style = ProgressStyle::with_template(
        "{wide_bar} {human_pos} of {human_len} scenarios, {eta} left",
    )?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let mut next_update = LONG;
    Ok(move |done, total| {
        let elapsed = started.elapsed();
        if elapsed > next_update && bar.is_hidden() {
            note(format_args!("{done} of {total} scenarios"));
            next_update = elapsed + Duration::from_secs(10);
        } else if elapsed > next_update {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
            next_update = elapsed + Duration::from_millis(100);
        }
        if INTERRUPTED.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })
}

fn csv(report: &Report) -> Result<String> {
    #[derive(Serialize)]
    struct Row<'a> {
        output: &'a str,
        /// Empty in the row of the output itself.
        input: &'a str,
        value: f64,
        std_error: Option<f64>,
    }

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
    output::csv(rows)
}
