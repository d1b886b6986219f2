//! A Bermudan put by Longstaff and Schwartz, with its Greeks.

use respool::{Result, Simulation, Tape, record};

const DATES: usize = 73;

/// Exercisable on 73 even dates in a year.
pub fn model() -> Result<Tape> {
    record(|rec| {
        let (spot, strike) = (rec.input("spot", 36.0), rec.input("strike", 40.0));
        let (vol, rate) = (rec.input("vol", 0.2), rec.input("rate", 0.06));
        let dt = 1.0 / DATES as f64;

        let mut path = vec![spot];
        for date in 1..=DATES {
            let z = rec.randn_at(0, date as f64 * dt);
            path.push(path[date - 1] * ((rate - 0.5 * vol * vol) * dt + vol * dt.sqrt() * z).exp());
        }
        let payoff =
            |date: usize| (-rate * date as f64 * dt).exp() * (strike - path[date]).max(0.0);
        let mut value = payoff(DATES);
        for date in (1..DATES).rev() {
            let x = path[date] / strike - 1.0;
            value =
                rec.exercise(payoff(date), value, &[x, x.powi(2), x.powi(3), x.powi(4), x.powi(5)]);
        }
        rec.output("price", value);
    })
}

fn main() -> Result<()> {
    println!("{}", Simulation::new(model()?).scenarios(1_000_000).run()?);
    Ok(())
}
