//! A call's price and Greeks, and then the same at another spot without a new recording.

use respool::Simulation;

fn main() -> respool::Result<()> {
    let tape = respool::record(|rec| {
        let spot = rec.input("spot", 100.0);
        let vol = rec.input("vol", 0.2);
        let end = spot * (vol * rec.randn() - 0.5 * vol * vol).exp();
        rec.output("price", (end - 100.0).max(0.0));
    })?;

    let simulation = Simulation::new(&tape).scenarios(10_000_000).seed(42);
    println!("{}", simulation.run()?);

    let report = simulation.set("spot", 110.0)?.run()?;
    println!("\ndelta at 110: {}", report.sensitivity("price", "spot")?);
    Ok(())
}
