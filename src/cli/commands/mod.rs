//! The subcommands, one to a file.

mod batch;
mod bench;
mod check;
mod devices;
mod inspect;
mod ladder;
mod merge;
mod run;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use super::flags::model::{ModelArg, model_help};

/// Monte Carlo prices and every sensitivity, from a model recorded once.
#[derive(Parser)]
#[command(name = "respool", version, after_help = model_help())]
pub enum Command {
    /// Estimate the outputs' means and sensitivities, with their standard errors
    Run(run::RunArgs),
    /// Compute the outputs and sensitivities for each row of a file of inputs
    Batch(batch::BatchArgs),
    /// Rerun the model under each of a set of shocks, on the same draws, and report each change
    /// with its standard error
    Ladder(ladder::LadderArgs),
    /// Combine the partial results of `run --shard`
    Merge(merge::MergeArgs),
    /// Write a model's tape to a file
    Save {
        #[command(flatten)]
        model: ModelArg,
        /// The tape file to write
        file: PathBuf,
    },
    /// Check every engine against the scalar one, and the adjoints against finite differences on
    /// the same draws
    Check(check::CheckArgs),
    /// Time the engines against each other and against a plain loop
    Bench(bench::BenchArgs),
    /// Show a model's inputs, outputs, nodes and memory, or list or draw its tape
    Inspect(inspect::InspectArgs),
    /// List the CUDA and OpenCL devices that --engine gpu can run on
    Devices(devices::DevicesArgs),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Run(args) => run::run(&args),
            Self::Batch(args) => batch::batch(&args),
            Self::Ladder(args) => ladder::ladder(&args),
            Self::Merge(args) => merge::merge(&args),
            Self::Save { model, file } => model.tape().and_then(|tape| Ok(tape.save(file)?)),
            Self::Check(args) => check::check(&args),
            Self::Bench(args) => bench::bench(&args),
            Self::Inspect(args) => inspect::inspect(&args),
            Self::Devices(args) => devices::devices(&args),
        }
    }
}
