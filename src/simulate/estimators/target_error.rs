//! Running until a standard error is small enough.

use crate::{Error, Report, Result, Sampler, Simulation, Warning};

const FIRST: u64 = 1 << 14;
/// An error of zero may only mean that a rare event has not come up, so it counts from here on.
const FEWEST_WITHOUT_SPREAD: u64 = 1 << 22;

impl Simulation<'_> {
    /// The most scenarios that a run takes for a target error, where nothing else sets it.
    pub const DEFAULT_MOST_SCENARIOS: u64 = 1 << 32;

    /// Makes [`run`](Self::run) take as many scenarios as `number` needs for this standard error.
    /// It is an output, or a derivative such as `d_price/d_spot`.
    ///
    /// [`scenarios`](Self::scenarios) is then the most to take, and there is a
    /// [`Warning`] if that is not enough. No clock has a say: the report has the bits of a plain
    /// run of its number of scenarios.
    ///
    /// ```
    /// let tape = respool::models::Model::European.record()?;
    /// let report = respool::Simulation::new(&tape).target_error("price", 0.02).run()?;
    /// assert!(report.value("price")?.std_error.unwrap() <= 0.02);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn target_error(self, number: &str, std_error: f64) -> Self {
        Self { target: Some((number.into(), std_error)), ..self }
    }

    /// The number of scenarios asked for, for something that cannot go on until a target.
    pub(crate) fn fixed_count(&self, what: &str) -> Result<Option<u64>> {
        match self.target {
            None => Ok(self.scenarios),
            Some(_) => Err(Error::setting(format!(
                "{what} needs a number of scenarios, not a target error; a run can find that number"
            ))),
        }
    }

    /// Each round starts again from scenario 0, and is sized from the error of the last.
    pub(crate) fn run_until(&self, name: &str, target: f64) -> Result<Report> {
        if !(target > 0.0 && target.is_finite()) {
            return Err(Error::setting(format!(
                "the target error is {target}, but must be positive"
            )));
        }
        let most = self.scenarios.unwrap_or(Self::DEFAULT_MOST_SCENARIOS);
        if self.given.draws.is_some() || !self.given.inputs.is_empty() {
            return Err(Error::setting("given scenarios cannot go on until a target error"));
        }
        self.design.check_count(most)?;
        let prepared = self.prepared()?;
        let names = Vec::from_iter(
            (0..prepared.layout.len_with_gammas()).map(|n| prepared.layout.column(n)),
        );
        let unknown = || Error::unknown("output or derivative", name, names.iter().map(|n| &**n));
        let number = names.iter().position(|known| known == name).ok_or_else(unknown)?;

        let mut count = FIRST.min(most);
        loop {
            let mut report = self.run_exactly(Some(count))?;
            let error = report.estimates[number].std_error.unwrap_or(f64::INFINITY);
            let trusted =
                error > 0.0 || prepared.all_alike() || count >= FEWEST_WITHOUT_SPREAD.min(most);
            if error <= target && trusted {
                return Ok(report);
            }
            if count == most {
                report.warnings.push(Warning::TargetMissed { target });
                return Ok(report);
            }
            let ratio = if error > 0.0 { error / target } else { f64::INFINITY };
            let next = match self.design.sampler {
                // With a margin, since another round would double the cost.
                Sampler::Philox => count as f64 * (1.15 * ratio * ratio).min(64.0),
                // Its error may fall as fast as one over the count.
                Sampler::Sobol => (count as f64 * ratio.min(16.0)).log2().ceil().exp2(),
            };
            count =
                (next as u64).checked_next_multiple_of(FIRST).map_or(most, |next| next.min(most));
        }
    }
}
