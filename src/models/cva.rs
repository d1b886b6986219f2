//! The credit valuation adjustment of a book of swaps, in Hull-White's linear Gauss-Markov form.

use std::array::from_fn;

use super::{Market, Pricer};
use crate::{Curve, Grid, Real, Result};

/// The last date, in quarters.
const END: usize = 40;
/// The zero curve's dates, in years.
const PILLARS: [f64; 12] = [0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0];

pub(super) struct Cva<T> {
    /// Today's bond P and the factor loading H, by quarter.
    bonds: Vec<(T, T)>,
    /// Quarters 1 to 39.
    dates: Vec<Date<T>>,
    /// A quarter's coupon on swap j, which ends at quarter 2(j + 1).
    coupons: Vec<T>,
    lgd: T,
}

struct Date<T> {
    /// Of the state's step to this date.
    deviation: T,
    /// H²·ζ/2 for each bond from this date on.
    convexities: Vec<T>,
    /// The chance of default since the last date.
    default: T,
}

impl<T: Real> Pricer<T> for Cva<T> {
    fn new(market: &impl Market<T>) -> Result<Self> {
        let zeros = market.inputs("zero", &from_fn::<_, 12, _>(|i| 0.02 + 0.001 * i as f64));
        let a = market.input("reversion", 0.05);
        let sigma = market.input("sigma", 0.01);
        let hazards = market.inputs("hazard", &from_fn::<_, 5, _>(|j| 0.01 + 0.002 * j as f64));
        let lgd = market.input("lgd", 0.6);
        let fixed = market.inputs("fixed", &from_fn::<_, 20, _>(|j| 0.022 + 0.0005 * j as f64));

        let years = |quarter: usize| quarter as f64 / 4.0;
        let zeta = |t: f64| sigma * sigma * (2.0 * a * t).exp_m1() / (2.0 * a);
        let survival = |t: f64| {
            let exposures = (0..).map(|j| (t - 2.0 * f64::from(j)).clamp(0.0, 2.0));
            (-hazards.iter().zip(exposures).map(|(&hazard, years)| hazard * years).sum::<T>()).exp()
        };
        let zero_rates = Curve::new(&Grid::new(PILLARS)?, &zeros)?;
        let bonds: Vec<_> = (0..=END)
            .map(years)
            .map(|t| ((-zero_rates.at(t) * t).exp(), -(-a * t).exp_m1() / a))
            .collect();
        let dates = (1..END).map(|k| {
            let (before, now) = (years(k - 1), years(k));
            Date {
                deviation: (zeta(now) - zeta(before)).sqrt(),
                convexities: bonds[k..].iter().map(|&(_, h)| h * h * zeta(now) / 2.0).collect(),
                default: survival(before) - survival(now),
            }
        });
        Ok(Self {
            dates: dates.collect(),
            bonds,
            coupons: fixed.iter().map(|&rate| rate * 0.25).collect(),
            lgd,
        })
    }

    #[inline]
    fn price(&mut self, mut draw: impl FnMut() -> T) -> T {
        let (mut x, mut loss) = (T::from(-0.0), T::from(-0.0));
        for (k, date) in (1..).zip(&self.dates) {
            x += date.deviation * draw();
            let deflated = |m: usize| {
                let (bond, h) = self.bonds[m];
                bond * (-h * x - date.convexities[m - k]).exp()
            };
            let first = deflated(k);
            let (mut annuity, mut book) = (T::from(-0.0), T::from(-0.0));
            for m in k + 1..=END {
                let last = deflated(m);
                annuity += last;
                if m % 2 == 0 {
                    let j = m / 2 - 1;
                    let notional = [1e6, -1e6][j % 2] * (1 + j % 3) as f64;
                    book += notional * (first - last - self.coupons[j] * annuity);
                }
            }
            loss += book.max(0.0) * date.default;
        }
        self.lgd * loss
    }
}
