//! `respool devices`.

use anyhow::Result;

use crate::cli::{flags::values::TextFormat, render, write::destination::OutFlag};

#[derive(clap::Args)]
pub struct DevicesArgs {
    /// The format of the list
    #[arg(long, value_enum, default_value_t = TextFormat::Table)]
    format: TextFormat,
    #[command(flatten)]
    destination: OutFlag,
}

pub fn devices(args: &DevicesArgs) -> Result<()> {
    let found = crate::devices()?;
    args.destination.write(&match args.format {
        TextFormat::Table => format!("{found}\n"),
        TextFormat::Json => render::json(&found)?,
        TextFormat::Csv => render::csv(&found.devices)?,
    })
}
