//! The `respool` command.

mod args;
mod batch;
mod bench;
mod chart;
mod check;
mod devices;
mod estimates;
mod files;
mod inspect;
mod ladder;
mod output;
mod progress;
mod report;
mod run;
mod settings;
#[path = "../../io/staged_file.rs"]
mod staged_file;
mod timing;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::Parser;

/// Monte Carlo prices and every sensitivity, from a model recorded once.
#[derive(Parser)]
#[command(name = "respool", version, after_help = args::model_help())]
enum Command {
    /// Monte Carlo means and sensitivities, with their standard errors
    Run(run::Args),
    /// A row of outputs and sensitivities for each row of a file of inputs
    Batch(batch::Args),
    /// A run for each of a set of shocks, on common draws, with the error of each change
    Ladder(ladder::Args),
    /// Combine the partial results of `run --shard`
    Merge(run::MergeArgs),
    /// Write a model's tape to a file
    Save {
        #[command(flatten)]
        model: args::ModelArg,
        /// The tape file to write
        file: PathBuf,
    },
    /// Compare every engine with the scalar one, and adjoints with bumps on the same draws
    Check(check::Args),
    /// Time the engines against each other and against a plain loop
    Bench(bench::Args),
    /// Show a model's inputs, outputs, nodes and memory, or list or draw its tape
    Inspect(inspect::Args),
    /// List the CUDA and OpenCL devices that --engine gpu can run on
    Devices(devices::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::run(&args),
        Command::Batch(args) => batch::batch(&args),
        Command::Ladder(args) => ladder::ladder(&args),
        Command::Merge(args) => run::merge(&args),
        Command::Save { model, file } => model.tape().and_then(|tape| Ok(tape.save(file)?)),
        Command::Check(args) => check::check(&args),
        Command::Bench(args) => bench::bench(&args),
        Command::Inspect(args) => inspect::inspect(&args),
        Command::Devices(args) => devices::devices(&args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    note(format_args!("error: {error:#}"));
    match error.downcast_ref() {
        Some(respool::Error::Cancelled) => ExitCode::from(progress::INTERRUPTED_STATUS),
        _ => ExitCode::FAILURE,
    }
}

/// The reader, such as `head`, has all that it wants.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let kind = match error.downcast_ref() {
        Some(respool::Error::Io { kind, .. }) => Some(*kind),
        _ => error.downcast_ref().map(io::Error::kind),
    };
    kind == Some(io::ErrorKind::BrokenPipe)
}

/// A line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
fn note(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}
