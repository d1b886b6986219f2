//! A book of calls: a row of Greeks for each trade, from a tape that went through a file.

use respool::{Simulation, Tape, models::Model};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("call.tape");
    Model::BlackScholes.record()?.save(&path)?;

    let batch = Simulation::new(Tape::load(&path)?)
        .sensitivities(["spot", "vol"])
        .batch(["strike", "maturity"])?;
    let trades = [[90.0, 0.5], [100.0, 1.0], [110.0, 2.0]];
    let mut results = [[0.0; 3]; 3];
    batch.replay_into(trades.as_flattened(), results.as_flattened_mut())?;

    println!("{:?}", batch.columns());
    results.iter().for_each(|row| println!("{row:.4?}"));
    Ok(())
}
