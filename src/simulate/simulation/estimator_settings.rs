//! The settings of the estimators: controls, gammas, distributions, early exercise, target errors.

use std::sync::Arc;

use crate::{
    Simulation,
    simulate::estimators::{controls::ControlVariate, target_error::TargetError},
    tape::owned,
};

impl Simulation<'_> {
    /// Takes from `output` the multiples of the outputs `controls` that leave it the least variance.
    ///
    /// A control's true mean must be zero at any inputs: a payoff less its closed form, with both
    /// recorded. Then the sensitivities gain too. Controls are always reported, and if one's numbers
    /// are too far from zero there is a [`Warning`](crate::Warning).
    ///
    /// ```
    /// let tape = respool::record(|rec| {
    ///     let (spot, z) = (rec.input("spot", 100.0), rec.randn());
    ///     let end = spot * (0.2 * z - 0.02).exp();
    ///     rec.output("call", (end - 80.0).max(0.0));
    ///     rec.output("stock", end - spot);
    /// })?;
    /// let error = |run: respool::Simulation| run.run()?.value("call").map(|call| call.std_error.unwrap());
    /// let plain = || respool::Simulation::new(&tape);
    /// assert!(error(plain().control("call", ["stock"]))? < 0.2 * error(plain())?);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn control(self, output: &str, controls: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let controls = owned(controls);
        self.recompile(|request| {
            request.controls.retain(|known| known.output != output);
            request.controls.push(ControlVariate { output: output.into(), controls });
        })
    }

    /// The usual share of an input by which [`gamma`](Self::gamma) bumps it.
    pub const DEFAULT_GAMMA_BUMP: f64 = 0.01;

    /// Also computes the derivative of every sensitivity in each of these inputs: their gammas and
    /// cross-gammas. An array's name stands for all its entries.
    ///
    /// It takes second-order adjoints, unless the input moves a kink such as `max`. Then it takes
    /// central differences of the adjoints, on the same draws.
    ///
    /// ```
    /// let tape = respool::models::Model::European.record()?;
    /// let report = respool::Simulation::new(&tape).scenarios(1_000_000).gamma(["spot"]).run()?;
    /// assert!((report.gamma("price", "spot", "spot")?.value - 0.0193).abs() < 0.0005);
    /// assert!((report.gamma("price", "spot", "vol")?.value + 0.097).abs() < 0.02);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn gamma(self, inputs: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.recompile(|request| request.gammas = owned(inputs))
    }

    /// The share of its value by which an input is bumped either way, or of 0.01 if it is zero. The
    /// bias grows with its square, and the standard error with one over its root.
    pub fn gamma_bump(self, share: f64) -> Self {
        self.with(|settings| settings.gamma_bump = share)
    }

    /// The levels that a report prints, where nothing else sets them.
    pub const DEFAULT_LEVELS: &'static [f64] = &[0.01, 0.05, 0.5, 0.95, 0.99];

    /// Also keeps the [`Distribution`](crate::Distribution) of each of these outputs. They need not be among the
    /// [`outputs`](Self::outputs), and then cost no reverse sweep.
    pub fn distributions(self, outputs: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let outputs = owned(outputs);
        self.recompile(|request| request.distributions = outputs)
    }

    /// The levels at which the report's table and JSON give quantiles and shortfalls.
    pub fn levels(self, levels: impl IntoIterator<Item = f64>) -> Self {
        self.with(|settings| settings.levels = Arc::from_iter(levels))
    }

    /// The number of paths that exercises are regressed on, where nothing else sets it.
    pub const DEFAULT_REGRESSION_PATHS: usize = 100_000;

    /// The number of paths that [exercises](crate::Recorder::exercise) are regressed on. They are
    /// apart from the run's scenarios.
    pub fn regression_paths(self, paths: usize) -> Self {
        self.with(|settings| settings.regression_paths = paths)
    }

    /// The most scenarios that a run takes for a target error, where nothing else sets it.
    pub const DEFAULT_MOST_SCENARIOS: u64 = 1 << 32;

    /// Makes [`run`](Self::run) take as many scenarios as `number` needs for this standard error.
    /// It is an output, or a derivative such as `d_price/d_spot`.
    ///
    /// [`scenarios`](Self::scenarios) is then the most to take, and there is a
    /// [`Warning`](crate::Warning) if that is not enough. No clock has a say: the report has the bits of a plain
    /// run of its number of scenarios.
    ///
    /// ```
    /// let tape = respool::models::Model::European.record()?;
    /// let report = respool::Simulation::new(&tape).target_error("price", 0.02).run()?;
    /// assert!(report.value("price")?.std_error.unwrap() <= 0.02);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn target_error(self, number: &str, std_error: f64) -> Self {
        let target = TargetError { estimate: number.into(), std_error };
        self.with(|settings| settings.target = Some(target))
    }
}
