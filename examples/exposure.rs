//! Expected and peak exposure by date, and the CVA with its sensitivities, in one run.

use respool::{Curve, Grid, Result, Simulation, Tape, record};

const QUARTERS: usize = 20;

/// A five-year forward on a currency, with a counterparty that may default.
pub fn model() -> Result<Tape> {
    record(|rec| {
        let (spot, strike) = (rec.input("spot", 1.10), rec.input("strike", 1.08));
        let (vol, rate) = (rec.input("vol", 0.1), rec.input("rate", 0.02));
        let spreads =
            Curve::new(&Grid::new([1.0, 3.0, 5.0])?, &rec.inputs("spread", &[0.01, 0.015, 0.02]))?;
        let survival = |t: f64| (-spreads.at(t) * t / 0.6).exp();

        let (mut level, mut cva) = (spot, rec.constant(0.0));
        for quarter in 1..=QUARTERS {
            let t = quarter as f64 / 4.0;
            level *= (0.5 * vol * rec.randn_at(0, t) - vol * vol / 8.0).exp();
            let exposure = 1e6 * (-rate * (5.0 - t)).exp() * (level - strike).max(0.0);
            rec.output(format!("exposure {t}"), exposure);
            cva += 0.6 * (-rate * t).exp() * exposure * (survival(t - 0.25) - survival(t));
        }
        rec.output("cva", cva);
        Ok(())
    })
}

pub(crate) fn main() -> Result<()> {
    let tape = model()?;
    let dates = &tape.output_names()[..QUARTERS];
    let report = Simulation::new(&tape).outputs(["cva"]).distributions(dates).run()?;

    for (date, exposure) in report.distributions() {
        println!(
            "{date:<14} expected {:.0}, peak {:.0}",
            exposure.mean(),
            exposure.quantile(0.975)?
        );
    }
    println!("cva {}", report.value("cva")?);
    report.gradient("cva")?.for_each(|(input, greek)| println!("  d/d {input:<10} {greek}"));
    Ok(())
}
