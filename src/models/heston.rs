//! A call, a put and an Asian call at each of four dates, in Heston's model by full truncation.

use super::{Market, Pricer};
use crate::{Real, Result};

const DT: f64 = 0.01;
const STEPS_PER_DATE: usize = 25;

pub(super) struct Heston<T> {
    ln_spot: T,
    v0: T,
    kappa: T,
    theta: T,
    xi: T,
    rho: T,
    rho_complement: T,
    rate: T,
    discounts: [T; 4],
}

impl<T: Real> Pricer<T> for Heston<T> {
    fn factors(&self) -> u32 {
        2
    }

    fn new(market: &impl Market<T>) -> Result<Self> {
        let spot = market.input("spot", 100.0);
        let v0 = market.input("v0", 0.04);
        let kappa = market.input("kappa", 1.5);
        let theta = market.input("theta", 0.04);
        let xi = market.input("xi", 0.5);
        let rho = market.input("rho", -0.7);
        let rate = market.input("rate", 0.03);
        let discounts =
            [1, 2, 3, 4].map(|date| (-rate * (date * STEPS_PER_DATE) as f64 * DT).exp());
        let rho_complement = (1.0 - rho * rho).sqrt();
        Ok(Self { ln_spot: spot.ln(), v0, kappa, theta, xi, rho, rho_complement, rate, discounts })
    }

    #[inline]
    fn price(&mut self, mut draw: impl FnMut() -> T) -> T {
        let (mut x, mut v) = (self.ln_spot, self.v0);
        let [mut spot, mut spots, mut price] = [T::from(0.0); 3];
        for (date, discount) in (1..).zip(self.discounts) {
            for _ in 0..STEPS_PER_DATE {
                let (a, b) = (draw(), draw());
                let variance = v.max(0.0);
                let sd = (variance * DT).sqrt();
                x = x
                    + (self.rate - variance / 2.0) * DT
                    + sd * (self.rho * a + self.rho_complement * b);
                v = v + self.kappa * (self.theta - variance) * DT + self.xi * sd * a;
                spot = x.exp();
                spots += spot;
            }
            let mean = spots / (date * STEPS_PER_DATE) as f64;
            price += discount
                * ((spot - 105.0).max(0.0) + (95.0 - spot).max(0.0) + (mean - 100.0).max(0.0));
        }
        price
    }
}
