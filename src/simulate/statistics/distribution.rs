//! Quantiles, shortfalls and histograms of an output.

use serde::Serialize;

use super::{moments::Moments, sketch::Sketch};
use crate::{Error, Estimate, Result, error::check_finite, simulate::plan::groups::Groups};

/// The independent parts of a run whose spread gives the errors. Under Sobol, the scrambles.
const SECTIONS: u64 = 32;
/// The buckets for the whole run, and for a section.
const FINE: usize = 1 << 14;
const COARSE: usize = 1 << 10;
/// With fewer scenarios in a tail, its spread says too little.
const FEWEST_IN_TAIL: f64 = 10.0;

/// An output over all the scenarios of a run, in at most 2 MB.
///
/// ```
/// let tape = respool::record(|rec| rec.output("loss", rec.randn()))?;
/// let report = respool::Simulation::new(&tape).distributions(["loss"]).run()?;
/// let loss = report.distribution("loss")?;
/// assert!((loss.quantile(0.99)?.value - 2.326).abs() < 0.04);
/// assert!((loss.shortfall(0.975)?.value - 2.338).abs() < 0.04);
/// # Ok::<(), respool::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Distribution {
    whole: Sketch,
    /// In order, each with its number.
    sections: Vec<(u64, Sketch)>,
    /// Nothing varies, so one scenario stands for all.
    exact: bool,
}

/// A number from a [`Distribution`], with both of its errors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Statistic {
    /// The number.
    pub value: f64,
    /// Its standard error. There is none if under 10 scenarios lie beyond its level.
    pub std_error: Option<f64>,
    /// The most by which it can differ from what keeping every scenario would give.
    pub resolution: f64,
}

/// A bar of a histogram.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bin {
    /// Its lower edge, which only the first bin includes.
    pub from: f64,
    /// Its upper edge, which it includes.
    pub to: f64,
    /// Its share of the scenarios.
    pub share: Statistic,
}

pub(crate) fn check_level(level: f64) -> Result<()> {
    if (0.0..=1.0).contains(&level) {
        return Ok(());
    }
    Err(Error::setting(format!("the level {level} is not from 0 to 1")))
}

impl Distribution {
    /// Of the finite `values` of one of the `groups`.
    pub(crate) fn of_group(mut values: Vec<f64>, group: u64, groups: &Groups, exact: bool) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let section = match groups.per_scramble() {
            Some(each) => group / each,
            None => group * SECTIONS / groups.len(),
        };
        let sections = vec![(section, Sketch::new(&values, COARSE))];
        Self { whole: Sketch::new(&values, FINE), sections, exact }
    }

    /// With the groups that come next.
    pub(crate) fn append(mut self, next: Self) -> Self {
        for (number, sketch) in next.sections {
            let sketch = match self.sections.pop_if(|(last, _)| *last == number) {
                Some((_, start)) => start.merge(sketch),
                None => sketch,
            };
            self.sections.push((number, sketch));
        }
        Self { whole: self.whole.merge(next.whole), ..self }
    }

    /// The mean.
    pub fn mean(&self) -> Estimate {
        self.mean_of(Sketch::sum)
    }

    /// The least value that this share of the scenarios does not exceed. Levels 0 and 1 give the
    /// least and the greatest.
    pub fn quantile(&self, level: f64) -> Result<Statistic> {
        check_level(level)?;
        let (value, resolution, _) = self.ranked(level);
        // The error of the share below it, carried back through the distribution.
        let share = self.mean_of(|sketch| sketch.count_up_to(value).0).std_error;
        let width = |error: f64| {
            // At a level such as 1/2, every Sobol scramble has just the same share below.
            let error = error.max(2.0 / self.whole.count() as f64);
            let [low, high] = [(level - 2.0 * error).max(0.0), (level + 2.0 * error).min(1.0)];
            let rise = self.ranked(high).0 - self.ranked(low).0;
            if rise == 0.0 { 0.0 } else { error * rise / (high - low) }
        };
        Ok(Statistic {
            value,
            std_error: share.filter(|_| self.has_tail(level)).map(width),
            resolution,
        })
    }

    /// The expected shortfall: the mean of the scenarios beyond the quantile, in the nearer tail.
    /// So at 0.975 it is the mean of the highest 2.5%, and at 0.025 that of the lowest.
    pub fn shortfall(&self, level: f64) -> Result<Statistic> {
        check_level(level)?;
        let (upward, tail) = (level >= 0.5, level.min(1.0 - level));
        let (quantile, doubt, count) = self.ranked(level);
        if tail * (self.whole.count() as f64) < 1.0 {
            let std_error = self.exact.then_some(0.0);
            return Ok(Statistic {
                value: self.ranked(level.round()).0,
                std_error,
                resolution: 0.0,
            });
        }
        let excess = self.mean_of(|sketch| sketch.excess(quantile, upward));
        Ok(Statistic {
            value: quantile + excess.value / if upward { tail } else { -tail },
            std_error: excess.std_error.filter(|_| self.has_tail(level)).map(|error| error / tail),
            resolution: 2.0 * doubt * count as f64 / (tail * self.whole.count() as f64),
        })
    }

    /// The share of the scenarios between each of `edges`, which increase, and the next.
    pub fn histogram(&self, edges: &[f64]) -> Result<Vec<Bin>> {
        edges.iter().try_for_each(|&edge| check_finite(edge, || "a histogram's edge".into()))?;
        if edges.len() < 2 || !edges.is_sorted_by(|a, b| a < b) {
            return Err(Error::setting("a histogram needs two or more edges, which increase"));
        }
        let bin = |(number, pair): (usize, &[f64])| {
            let (from, to) = (pair[0], pair[1]);
            let below = if number == 0 { from.next_down() } else { from };
            let Estimate { value, std_error } =
                self.mean_of(|sketch| sketch.count_up_to(to).0 - sketch.count_up_to(below).0);
            let doubt = self.whole.count_up_to(to).1 + self.whole.count_up_to(below).1;
            let resolution = doubt / self.whole.count() as f64;
            Bin { from, to, share: Statistic { value, std_error, resolution } }
        };
        Ok(edges.windows(2).enumerate().map(bin).collect())
    }

    /// The edges of up to 10,000 equal `bins` that leave out a thousandth of the scenarios at most
    /// on either side.
    pub fn edges(&self, bins: usize) -> Vec<f64> {
        let (mut low, mut high) = (self.ranked(0.001).0, self.ranked(0.999).0);
        if low == high {
            // Half of the least float is zero.
            let half = if low == 0.0 { 0.5 } else { (0.5 * low.abs()).max(f64::MIN_POSITIVE) };
            (low, high) = ((low - half).max(f64::MIN), (high + half).min(f64::MAX));
        }
        let bins = bins.clamp(1, 10_000);
        let edge = |share: f64| (low * (1.0 - share) + high * share).clamp(low, high);
        let mut edges = Vec::from_iter((0..=bins).map(|i| edge(i as f64 / bins as f64)));
        edges.dedup_by(|next, last| next <= last);
        edges
    }

    fn ranked(&self, level: f64) -> (f64, f64, u64) {
        let count = self.whole.count();
        // Less a little, so that 0.07 of 100 is 7.
        let rank = (level * count as f64 * (1.0 - 2.0 * f64::EPSILON)).ceil();
        self.whole.ranked((rank as u64).clamp(1, count))
    }

    fn has_tail(&self, level: f64) -> bool {
        self.exact || level.min(1.0 - level) * self.whole.count() as f64 >= FEWEST_IN_TAIL
    }

    /// The mean of something whose `sum` over the scenarios a sketch gives.
    fn mean_of(&self, sum: impl Fn(&Sketch) -> f64) -> Estimate {
        let samples =
            self.sections.iter().map(|(_, part)| Moments::of_sum(sum(part), part.count()));
        let moments =
            samples.fold(Moments::default(), Moments::merge).estimate(self.sections.len() as u64);
        let std_error = if self.exact { Some(0.0) } else { moments.std_error };
        Estimate { value: sum(&self.whole) / self.whole.count() as f64, std_error }
    }
}
