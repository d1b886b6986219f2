//! The flag that chooses a GPU.

use anyhow::Result;

use crate::{Engine, InstructionSet, Simulation, cli::note, models::Model};

#[derive(clap::Args)]
pub struct DeviceFlag {
    /// The device for the gpu engine, as `respool devices` numbers it, or several to share the run
    /// [default: the first that can be used]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    device: Option<Vec<usize>>,
}

impl DeviceFlag {
    /// Chooses the device, for a simulation on the gpu engine.
    pub fn apply<'a>(&self, simulation: Simulation<'a>) -> Simulation<'a> {
        match &self.device {
            Some(numbers) => simulation.devices(numbers.iter().copied()),
            None => simulation,
        }
    }

    /// Whether `check` and `bench` should include the gpu engine. If the default device does not
    /// work, it is left out with a warning. If a chosen one does not, that is an error.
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
