//! A book of options on a spot that jumps: a generic model, streams, a Poisson draw, a weighted sum
//! of outputs, and one scenario on its own.

use rand_distr::Poisson;
use respool::{Real, Simulation};

const JUMPS_A_YEAR: f64 = 0.5;

/// Merton's spot after a year, at a zero rate. It runs on `f64` too.
fn spot_at_end<T: Real>(spot: T, vol: T, jump: T, shock: T, jumps: T) -> T {
    let drift = -0.5 * vol * vol - JUMPS_A_YEAR * jump.exp_m1();
    spot * (drift + vol * shock + jump * jumps).exp()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let jumps = Poisson::new(JUMPS_A_YEAR)?;
    let tape = respool::record(|rec| {
        let (spot, vol, jump) =
            (rec.input("spot", 100.0), rec.input("vol", 0.2), rec.input("jump", -0.15));
        let strikes = rec.inputs("strike", &[90.0, 110.0]);
        let end = spot_at_end(spot, vol, jump, rec.randn(), rec.stream(1).draw(jumps));
        rec.output("put", (strikes[0] - end).max(0.0));
        rec.output("call", (end - strikes[1]).max(0.0));
    })?;

    let collar = Simulation::new(&tape)
        .scenarios(1_000_000)
        .weighted_sum("collar", [("put", 1.0), ("call", -1.0)]);
    println!("{}", collar.run()?);
    println!("\nscenario 123456 pays {:.4}", collar.replay(123_456..123_457)?.values("collar")?[0]);
    println!(
        "with no shock and one jump the spot ends at {:.4}",
        spot_at_end(100.0, 0.2, -0.15, 0.0, 1.0)
    );
    Ok(())
}
