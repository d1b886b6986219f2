//! The `respool` command.

mod args;
mod bench;
mod draws_file;
mod inspect;
mod output;
mod run;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::Parser;

/// Monte Carlo prices and every sensitivity, from a model recorded once.
#[derive(Parser)]
#[command(version, after_help = format!("Models: {}", args::model_names()))]
enum Command {
    /// Monte Carlo means and sensitivities, with their standard errors
    Run(run::Args),
    /// Time the engines against each other and against a plain loop
    Bench(bench::Args),
    /// Show a model's inputs, outputs, nodes and memory, or list or draw its tape
    Inspect(inspect::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::run(&args),
        Command::Bench(args) => bench::bench(&args),
        Command::Inspect(args) => inspect::inspect(&args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    note(format_args!("error: {error:#}"));
    match error.downcast_ref() {
        // As shells report an interrupt.
        Some(respool::Error::Cancelled) => ExitCode::from(130),
        _ => ExitCode::FAILURE,
    }
}

/// A line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
fn note(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}
