//! `respool devices`, and the flag that chooses one.

use anyhow::Result;
use respool::{Engine, InstructionSet, Simulation, models::Model};

use crate::{
    args::Format,
    note,
    output::{self, Destination},
};

#[derive(clap::Args)]
pub struct Args {
    /// The form of the list
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    destination: Destination,
}

pub fn devices(args: &Args) -> Result<()> {
    let found = respool::devices()?;
    args.destination.write(&match args.format {
        Format::Table => format!("{found}\n"),
        Format::Json => output::json(&found)?,
        Format::Csv => output::csv(&found.devices)?,
    })
}

#[derive(clap::Args)]
pub struct DeviceArg {
    /// The gpu engine's device, as `respool devices` numbers it, or several that share the run
    /// [default: the first that can be used]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    device: Option<Vec<usize>>,
}

impl DeviceArg {
    /// Chooses the device, for a simulation on the gpu engine.
    pub fn apply<'a>(&self, simulation: Simulation<'a>) -> Simulation<'a> {
        match &self.device {
            Some(numbers) => simulation.devices(numbers.iter().copied()),
            None => simulation,
        }
    }

    /// Whether the gpu engine joins the others. A device that nobody asked for, and that does not
    /// work, is left out with a warning.
    pub fn is_ready(&self) -> Result<bool> {
        if self.device.is_none() && !Engine::Gpu.is_available(InstructionSet::best()) {
            return Ok(false);
        }
        let trial = Simulation::new(Model::European.record()?).engine(Engine::Gpu).scenarios(1);
        match self.apply(trial).run() {
            Err(error) if self.device.is_none() => {
                note(format_args!("warning: the gpu engine is left out: {error}"));
                Ok(false)
            }
            result => Ok(result.map(|_| true)?),
        }
    }
}
