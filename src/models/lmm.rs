//! Swaptions in a one-factor LIBOR market model, after Giles and Glasserman's "Smoking Adjoints".

use super::{Market, Pricer};
use crate::{Real, Result};

/// The length of a period, in years.
const DELTA: f64 = 0.25;
const RATES: usize = 80;
/// The periods to the swaptions' expiry.
const EXPIRY: usize = 40;
/// In periods.
const TENORS: [usize; 5] = [4, 8, 20, 28, 40];
const STRIKES: [f64; 3] = [0.045, 0.05, 0.055];

pub(super) struct Lmm<T> {
    forwards: Vec<T>,
    /// δ·σ, δ·σ²/2 and σ·√δ, by the periods that a rate has left.
    vols: Vec<[T; 3]>,
    /// A scenario's rates.
    rates: Vec<T>,
}

impl<T: Real> Pricer<T> for Lmm<T> {
    fn new(market: &impl Market<T>) -> Result<Self> {
        let forwards = market.inputs("forward", &[0.05; RATES]);
        let vols = market.inputs("vol", &[0.2; RATES - 1]).into_iter();
        let vols =
            vols.map(|vol| [DELTA * vol, DELTA * vol * vol / 2.0, vol * DELTA.sqrt()]).collect();
        Ok(Self { rates: forwards.clone(), forwards, vols })
    }

    #[inline]
    fn price(&mut self, mut draw: impl FnMut() -> T) -> T {
        self.rates.copy_from_slice(&self.forwards);
        for period in 0..EXPIRY {
            let z = draw();
            let mut drift = T::from(-0.0);
            for (rate, &[delta_vol, convexity, diffusion]) in
                self.rates[period + 1..].iter_mut().zip(&self.vols)
            {
                drift += delta_vol * *rate / (1.0 + DELTA * *rate);
                *rate *= (delta_vol * drift - convexity + diffusion * z).exp();
            }
        }

        let (fixed, live) = self.rates.split_at(EXPIRY);
        let (mut bond, mut annuity, mut payoff) = (T::from(1.0), T::from(0.0), T::from(0.0));
        for (tenor, &rate) in (1..).zip(live) {
            bond /= 1.0 + DELTA * rate;
            annuity += DELTA * bond;
            if TENORS.contains(&tenor) {
                payoff += STRIKES
                    .iter()
                    .map(|&strike| 100.0 * (1.0 - bond - strike * annuity).max(0.0))
                    .sum::<T>();
            }
        }
        payoff / fixed.iter().map(|&rate| 1.0 + DELTA * rate).product::<T>()
    }
}
