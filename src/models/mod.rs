//! The built-in models: examples to try, and the workloads of the benchmarks.
//!
//! ```
//! use respool::{Simulation, models::Model};
//!
//! let tape = "black-scholes".parse::<Model>()?.record()?;
//! let price = Simulation::new(&tape).scenarios(1).run()?.value("price")?;
//! assert!((price.value - 9.413403).abs() < 1e-6);
//! # Ok::<(), respool::Error>(())
//! ```

mod black_scholes;
mod cva;
mod heston;
mod lmm;
mod localvol;

use std::hint::black_box;

pub use black_scholes::plain_black_scholes;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rand_distr::StandardNormal;

use crate::{Error, Real, Recorder, Result, Tape, Var, error::check_length, named::named, record};

/// A built-in model. Each has one output, `price`, and its draws are standard normal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Model {
    /// A European call under Black-Scholes: 5 inputs, 1 draw.
    European,
    /// An arithmetic Asian call on 252 dates: 5 inputs, 252 draws.
    Asian,
    /// Twelve options on 100 steps of Heston's model: 7 inputs, 200 draws.
    Heston,
    /// Fifteen swaptions in a LIBOR market model: 159 inputs, 40 draws.
    Lmm,
    /// The credit valuation adjustment of 20 swaps under Hull-White: 40 inputs, 39 draws.
    Cva,
    /// An up-and-out call on 156 steps of a local volatility surface: 1,081 inputs, 156 draws.
    LocalVol,
    /// The closed form of the European call: 5 inputs, no draws.
    BlackScholes,
}

/// A model in two stages. `new` computes what all scenarios share, so on `f64` it is also the loop
/// that a careful user would write by hand.
trait Pricer<T: Real>: Sized {
    fn new(market: &impl Market<T>) -> Result<Self>;

    /// The draws in each of its even steps.
    fn factors(&self) -> u32 {
        1
    }

    fn price(&mut self, draw: impl FnMut() -> T) -> T;
}

/// Where a model declares its inputs, with their default values.
trait Market<T> {
    fn input(&self, name: &str, value: f64) -> T;

    fn inputs(&self, name: &str, values: &[f64]) -> Vec<T>;
}

impl Market<Var> for Recorder {
    #[track_caller]
    fn input(&self, name: &str, value: f64) -> Var {
        self.input(name, value)
    }

    #[track_caller]
    fn inputs(&self, name: &str, values: &[f64]) -> Vec<Var> {
        self.inputs(name, values)
    }
}

/// The default values, hidden from the optimiser as a user's would be.
struct Defaults;

impl Market<f64> for Defaults {
    fn input(&self, _: &str, value: f64) -> f64 {
        black_box(value)
    }

    fn inputs(&self, _: &str, values: &[f64]) -> Vec<f64> {
        black_box(values.to_vec())
    }
}

/// Evaluates `$body` with `$pricer` bound to the model on this market.
macro_rules! with_pricer {
    ($model:expr, $market:expr, |$pricer:ident| $body:expr) => {
        with_pricer!(@ $model, $market, $pricer, $body,
            European black_scholes::Asian<_, 1>,
            Asian black_scholes::Asian<_, 252>,
            Heston heston::Heston<_>,
            Lmm lmm::Lmm<_>,
            Cva cva::Cva<_>,
            LocalVol localvol::LocalVol<_>,
            BlackScholes black_scholes::ClosedForm<_>
        )
    };
    (@ $model:expr, $market:expr, $pricer:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $model {$(
            Model::$variant => {
                let mut $pricer = <$type>::new($market)?;
                $body
            }
        )*}
    };
}

named! {
    Model, "model":
    European "european",
    Asian "asian",
    Heston "heston",
    Lmm "lmm",
    Cva "cva",
    LocalVol "localvol",
    BlackScholes "black-scholes",
}

impl Model {
    /// The model's tape.
    pub fn record(self) -> Result<Tape> {
        record(|rec| {
            with_pricer!(self, rec, |pricer| {
                let (factors, mut count) = (pricer.factors(), 0);
                let draw = || {
                    let (step, factor) = (count / factors, count % factors);
                    count += 1;
                    rec.randn_at(factor, f64::from(step + 1))
                };
                rec.output("price", pricer.price(draw));
            });
            Ok(())
        })
    }

    /// The mean price by the plain loop, against which speed is measured: scalar `f64` and no tape,
    /// with shared terms computed once, and draws from `StandardNormal` on `SmallRng`.
    pub fn plain_loop(self, scenarios: u64, seed: u64) -> Result<f64> {
        let mut rng = SmallRng::seed_from_u64(seed);
        self.mean_price(scenarios, || rng.sample(StandardNormal))
    }

    /// Likewise on given draws, a row for each scenario.
    pub fn plain_loop_on(self, scenarios: u64, draws: &[f64]) -> Result<f64> {
        let mut width = 0_usize;
        self.mean_price(1, || {
            width += 1;
            0.0
        })?;
        let rows = usize::try_from(scenarios).unwrap_or(usize::MAX);
        check_length("draws", rows.saturating_mul(width), draws.len())?;
        let mut draws = draws.iter();
        self.mean_price(scenarios, || draws.next().copied().unwrap_or(f64::NAN))
    }

    fn mean_price(self, scenarios: u64, mut draw: impl FnMut() -> f64) -> Result<f64> {
        if scenarios == 0 {
            return Err(Error::NoScenarios);
        }
        let total: f64 = with_pricer!(self, &Defaults, |pricer| (0..scenarios)
            .map(|_| pricer.price(&mut draw))
            .sum());
        Ok(total / scenarios as f64)
    }
}
