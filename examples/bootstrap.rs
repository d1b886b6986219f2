//! Bootstraps a zero curve from par swap rates, and gives a swaption's risk to each of those.

use respool::{Calibration, Curve, Grid, Recorder, Result, Simulation, Tape, Var, record};

const TENORS: [u32; 5] = [1, 2, 3, 5, 10];
const QUOTES: [f64; 5] = [0.030, 0.032, 0.033, 0.035, 0.037];

fn curve(rec: &Recorder) -> Result<Curve<Var>> {
    Curve::new(&Grid::new(TENORS.map(f64::from))?, &rec.inputs("zero", &[0.0; 5]))
}

/// The par rate and the annuity of a yearly swap.
fn swap(zeros: &Curve<Var>, start: u32, end: u32) -> (Var, Var) {
    let bond = |year: u32| (-zeros.at(f64::from(year)) * f64::from(year)).exp();
    let annuity: Var = (start + 1..=end).map(bond).sum();
    ((bond(start) - bond(end)) / annuity, annuity)
}

/// Each swap's par rate on the curve, less its quote.
pub fn residuals() -> Result<Tape> {
    record(|rec| {
        let zeros = curve(rec)?;
        for (tenor, quote) in TENORS.into_iter().zip(QUOTES) {
            let name = format!("swap {tenor}y");
            rec.output(&name, swap(&zeros, 0, tenor).0 - rec.input(&name, quote));
        }
        Ok(())
    })
}

/// The right in two years to pay fixed for five, where the swap rate is normal.
pub fn swaption() -> Result<Tape> {
    record(|rec| {
        let (forward, annuity) = swap(&curve(rec)?, 2, 7);
        let rate = forward + rec.input("vol", 0.01) * 2_f64.sqrt() * rec.randn();
        rec.output("price", 1e6 * annuity * (rate - 0.036).max(0.0));
        Ok(())
    })
}

pub(crate) fn main() -> Result<()> {
    let fit = Calibration::new(&residuals()?, ["zero"])?.root()?;
    println!("zero rates {:.6?}", fit.get("zero")?);
    println!("{}", Simulation::new(fit.by_quote(&swaption()?)?).run()?);
    Ok(())
}
