//! Fits SABR to a smile by least squares, and gives an option's risk to each quoted volatility.

use respool::{Calibration, Real, Recorder, Result, Tape, Var, record};

const EXPIRY: f64 = 2.0;
const BETA: f64 = 0.5;
/// Those that have a quote.
pub const STRIKES: [f64; 5] = [0.015, 0.025, 0.03, 0.035, 0.06];

/// The lognormal volatility of Hagan, Kumar, Lesniewski and Woodward (2002).
pub fn sabr<T: Real>([forward, alpha, nu, rho]: [T; 4], strike: f64) -> T {
    let (scale, log) = ((forward * strike).powf((1.0 - BETA) / 2.0), (forward / strike).ln());
    let z = nu / alpha * scale * log;
    let x = (((1.0 - 2.0 * rho * z + z * z).sqrt() + z - rho) / (1.0 - rho)).ln();
    let near = 1.0 - rho * z / 2.0 + (2.0 - 3.0 * rho * rho) * z * z / 12.0;
    let skew = z.abs().lt(1e-4).select_continuous(near, z / x);

    let wing = ((1.0 - BETA) * log).powi(2);
    let drift = ((1.0 - BETA) * alpha / scale).powi(2) / 24.0
        + rho * BETA * nu * alpha / (4.0 * scale)
        + (2.0 - 3.0 * rho * rho) * nu * nu / 24.0;
    alpha / (scale * (1.0 + wing / 24.0 + wing * wing / 1920.0)) * skew * (1.0 + drift * EXPIRY)
}

fn inputs(rec: &Recorder) -> [Var; 4] {
    [("forward", 0.03), ("alpha", 0.03), ("nu", 0.3), ("rho", 0.0)]
        .map(|(name, x)| rec.input(name, x))
}

/// The model's volatility at each strike, less its quote.
pub fn residuals() -> Result<Tape> {
    record(|rec| {
        let (model, quotes) =
            (inputs(rec), rec.inputs("vol", &[0.348, 0.258, 0.236, 0.218, 0.215]));
        for (strike, quote) in STRIKES.into_iter().zip(quotes) {
            rec.output(format!("strike {strike}"), sabr(model, strike) - quote);
        }
    })
}

/// Black's price of a call at a strike that has no quote.
pub fn call() -> Result<Tape> {
    record(|rec| {
        let (model @ [forward, ..], strike) = (inputs(rec), 0.045);
        let deviation = sabr(model, strike) * EXPIRY.sqrt();
        let d = (forward / strike).ln() / deviation + deviation / 2.0;
        rec.output("price", 1e6 * (forward * d.norm_cdf() - strike * (d - deviation).norm_cdf()));
    })
}

pub(crate) fn main() -> Result<()> {
    let fit = Calibration::new(&residuals()?, ["alpha", "nu", "rho"])?.least_squares()?;
    fit.warnings().iter().for_each(|warning| println!("warning: {warning}"));
    fit.parameters().chain(fit.residuals()).for_each(|(name, x)| println!("{name:<14}{x:>10.6}"));

    let call = fit.by_quote(&call()?)?;
    for (quote, greek) in call.input_names().iter().zip(call.gradient(call.input_values())?) {
        println!("d price/d {quote:<8}{greek:>12.2}");
    }
    Ok(())
}
