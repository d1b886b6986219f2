//! An up-and-out call, with a soft barrier, on a local volatility surface.

use super::{Market, Pricer};
use crate::{Curve, Grid, Real, Result, Surface};

const STEPS: usize = 156;
const MATURITY: f64 = 3.0;
const DT: f64 = MATURITY / STEPS as f64;

pub(super) struct LocalVol<T> {
    ln_spot: T,
    /// The volatility by log-spot, at the start of each step.
    smiles: Vec<Curve<T>>,
}

impl<T: Real> Pricer<T> for LocalVol<T> {
    fn new(market: &impl Market<T>) -> Result<Self> {
        let times = Grid::even(0.0, MATURITY, 36)?;
        let ln_spots = Grid::even(50_f64.ln(), 200_f64.ln(), 30)?;
        let row = |&time: &f64| {
            ln_spots.points().iter().map(move |x| 0.2 - 0.1 * (x - 100_f64.ln()) + 0.01 * time)
        };
        let spot = market.input("spot", 100.0);
        let vols = market.inputs("vol", &Vec::from_iter(times.points().iter().flat_map(row)));
        let surface = Surface::new(&times, &ln_spots, &vols)?;
        let smiles = (0..STEPS).map(|step| surface.slice(step as f64 * DT)).collect();
        Ok(Self { ln_spot: spot.ln(), smiles })
    }

    #[inline]
    fn price(&mut self, mut draw: impl FnMut() -> T) -> T {
        let (mut x, mut alive) = (self.ln_spot, T::from(1.0));
        for smile in &self.smiles {
            let vol = smile.at(x);
            x = x - vol * vol * (DT / 2.0) + vol * (DT.sqrt() * draw());
            alive *= ((151.0 - x.exp()) / 2.0).clamp(0.0, 1.0);
        }
        alive * (x.exp() - 110.0).max(0.0)
    }
}
