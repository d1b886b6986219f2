//! The contenders that are written in Rust, one to a process. `compare.py` starts them.
//!
//! Usage: `peers describe MODEL`, or `peers CONTENDER MODEL FOLDER [ENGINE]...`

mod echidna_peer;
mod respool_peer;
mod serve;

use std::{env, path::Path};

use anyhow::{Result, bail};
use respool::{Engine, InstructionSet, MappedArray, Tape, models::Model};
use serde_json::json;

/// A model, and the draws that every contender gets.
struct Workload {
    model: Model,
    tape: Tape,
    scenarios: usize,
    /// A row for each scenario.
    draws: Vec<f64>,
}

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["describe", model] => describe(&model.parse::<Model>()?.record()?),
        [contender, model, folder, ref engines @ ..] => {
            let model: Model = model.parse()?;
            let file = MappedArray::open(Path::new(folder).join("draws.npy"))?;
            let (scenarios, draws) = (file.num_rows(), file.to_vec(0..file.num_rows())?);
            let work = Workload { model, tape: model.record()?, scenarios, draws };
            let engines: Vec<Engine> =
                engines.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
            match contender {
                "gradient" => respool_peer::serve(&work, &engines, respool_peer::gradient),
                "price" => respool_peer::serve(&work, &engines, respool_peer::price),
                "bump" => respool_peer::serve(&work, &engines, respool_peer::bump),
                "echidna" => echidna_peer::serve(&work),
                _ => bail!("there is no contender `{contender}`"),
            }
        }
        _ => bail!("run this through benches/peers/run"),
    }
}

fn describe(tape: &Tape) -> Result<()> {
    let description = json!({
        "names": tape.input_names(),
        "inputs": tape.input_values(),
        "draws": tape.num_draws(),
        "instruction_set": InstructionSet::best().name(),
    });
    println!("{description}");
    Ok(())
}
