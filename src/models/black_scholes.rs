//! Calls on a lognormal spot.

use std::f64::consts::FRAC_1_SQRT_2;

use super::{Market, Pricer};
use crate::{Real, Result};

fn inputs<T>(market: &impl Market<T>) -> [T; 5] {
    [("spot", 100.0), ("strike", 100.0), ("vol", 0.2), ("rate", 0.03), ("maturity", 1.0)]
        .map(|(name, value)| market.input(name, value))
}

/// A call on the mean of the spot at evenly spaced dates. With one date it is European.
pub(super) struct Asian<T, const DATES: usize> {
    spot: T,
    strike: T,
    drift: T,
    diffusion: T,
    discount: T,
}

impl<T: Real, const DATES: usize> Pricer<T> for Asian<T, DATES> {
    fn new(market: &impl Market<T>) -> Result<Self> {
        let [spot, strike, vol, rate, maturity] = inputs(market);
        let dt = maturity / DATES as f64;
        let drift = (rate - vol * vol / 2.0) * dt;
        Ok(Self {
            spot,
            strike,
            drift,
            diffusion: vol * dt.sqrt(),
            discount: (-rate * maturity).exp(),
        })
    }

    #[inline]
    fn price(&mut self, mut draw: impl FnMut() -> T) -> T {
        let mut spot = self.spot;
        let path = (0..DATES).map(|_| {
            spot *= (self.drift + self.diffusion * draw()).exp();
            spot
        });
        self.discount * (path.sum::<T>() / DATES as f64 - self.strike).max(0.0)
    }
}

/// Black and Scholes's formula for the European call.
pub(super) struct ClosedForm<T>([T; 5]);

impl<T: Real> Pricer<T> for ClosedForm<T> {
    fn new(market: &impl Market<T>) -> Result<Self> {
        Ok(Self(inputs(market)))
    }

    #[inline]
    fn price(&mut self, _: impl FnMut() -> T) -> T {
        let [spot, strike, vol, rate, maturity] = self.0;
        let deviation = vol * maturity.sqrt();
        let d1 = ((spot / strike).ln() + (rate + vol * vol / 2.0) * maturity) / deviation;
        spot * d1.norm_cdf() - strike * (-rate * maturity).exp() * (d1 - deviation).norm_cdf()
    }
}

/// The price of `black-scholes` as one would write it by hand, for the plain loop over a batch. The
/// inputs are the spot, strike, vol, rate and maturity.
#[inline]
pub fn plain_black_scholes([spot, strike, vol, rate, maturity]: [f64; 5]) -> f64 {
    let cdf = |x: f64| 0.5 * libm::erfc(-x * FRAC_1_SQRT_2);
    let deviation = vol * maturity.sqrt();
    let d1 = ((spot / strike).ln() + rate * maturity) / deviation + 0.5 * deviation;
    spot * cdf(d1) - strike * (-rate * maturity).exp() * cdf(d1 - deviation)
}
