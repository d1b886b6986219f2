//! The settings of a run, and starting it.

use std::{
    borrow::Cow,
    fmt,
    ops::{ControlFlow, Range},
    sync::{Mutex, OnceLock, PoisonError},
};

use super::{
    Report, ScenarioResults,
    feed::{Feed, Given},
    layout::Layout,
    request::{Prepared, Request, WeightedSum, cached},
    run::{Progress, Run},
};
use crate::{
    Engine, Error, InstructionSet, Result, Tape,
    compile::Gradients,
    engines::Threads,
    error::{check_finite, check_length},
};

/// Replays a tape over many scenarios.
///
/// The first run compiles the tape. Later ones reuse that, whatever the inputs, seed or count.
///
/// ```
/// use respool::Simulation;
///
/// let tape = respool::record(|rec| {
///     let spot = rec.input("spot", 100.0);
///     let vol = rec.input("vol", 0.2);
///     let end = spot * (vol * rec.randn() - 0.5 * vol * vol).exp();
///     rec.output("price", (end - 100.0).max(0.0));
/// })?;
/// let mut simulation = Simulation::new(&tape).scenarios(1_000_000).seed(42);
/// let delta = simulation.run()?.sensitivity("price", "spot")?;
/// assert!((delta.value - 0.5398).abs() < 0.002);
///
/// let in_the_money = simulation.set("spot", 120.0)?.run()?;
/// assert!(in_the_money.sensitivity("price", "spot")?.value > 0.8);
/// # Ok::<(), respool::Error>(())
/// ```
#[must_use]
pub struct Simulation<'a> {
    tape: Cow<'a, Tape>,
    inputs: Vec<f64>,
    scenarios: Option<u64>,
    seed: u64,
    given: Given<'a>,
    progress: Option<Box<Progress<'a>>>,

    request: Request,
    /// Made from `request`.
    prepared: OnceLock<Result<Prepared>>,

    threads: Option<usize>,
    pin: bool,
    /// Made from the engine, `threads` and `pin`, if either of those two is set.
    pool: OnceLock<Result<Threads>>,
}

impl<'a> From<&'a Tape> for Cow<'a, Tape> {
    fn from(tape: &'a Tape) -> Self {
        Cow::Borrowed(tape)
    }
}

impl From<Tape> for Cow<'_, Tape> {
    fn from(tape: Tape) -> Self {
        Cow::Owned(tape)
    }
}

impl<'a> Simulation<'a> {
    /// The number of scenarios, where nothing else sets it.
    pub const DEFAULT_SCENARIOS: u64 = 100_000;

    /// A simulation of every output and sensitivity at the recorded inputs, with seed 0. It borrows
    /// a `&Tape`, or keeps a `Tape`.
    pub fn new(tape: impl Into<Cow<'a, Tape>>) -> Self {
        let tape = tape.into();
        Self {
            inputs: tape.input_values().to_vec(),
            tape,
            scenarios: None,
            seed: 0,
            given: Given::default(),
            progress: None,
            request: Request::default(),
            prepared: OnceLock::new(),
            threads: None,
            pin: false,
            pool: OnceLock::new(),
        }
    }

    /// The number of scenarios. With [`draws`](Self::draws) or [`vary`](Self::vary) the data sets
    /// it, and a different number here is an error.
    pub fn scenarios(self, count: u64) -> Self {
        Self { scenarios: Some(count), ..self }
    }

    /// The seed of the draws.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Changes an input, or one entry of an array such as `forward[3]`, for the runs that follow.
    pub fn set(&mut self, input: &str, value: f64) -> Result<&mut Self> {
        self.set_array(input, &[value])
    }

    /// Changes every entry of an array input. On an error, none changes.
    pub fn set_array(&mut self, input: &str, values: &[f64]) -> Result<&mut Self> {
        let names = &self.tape.input_names;
        let span = names.span(input)?;
        check_length(format_args!("input `{input}`"), span.len(), values.len())?;
        for (name, &value) in names[span.clone()].iter().zip(values) {
            check_finite(value, || format!("input `{name}`"))?;
            if self.request.fed.contains(name) {
                return Err(Error::setting(format!(
                    "input `{name}` varies by scenario, so it cannot be set"
                )));
            }
        }
        self.inputs[span].copy_from_slice(values);
        Ok(self)
    }

    /// Gives an input a value of its own in each scenario. Its sensitivity in a [`Report`] is then
    /// to a shift of all of them.
    ///
    /// ```
    /// let tape = respool::record(|rec| rec.output("y", rec.input("x", 1.0).powi(2)))?;
    /// let simulation = respool::Simulation::new(&tape).vary("x", &[1.0, 2.0, 6.0]);
    /// assert_eq!(simulation.replay(0..3)?.sensitivities("y", "x")?, [2.0, 4.0, 12.0]);
    /// assert_eq!(simulation.run()?.sensitivity("y", "x")?.value, 6.0);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn vary(mut self, input: &str, values: &'a [f64]) -> Self {
        if let Some(known) = self.request.fed.iter().position(|name| name == input) {
            self.given.inputs[known] = values;
            return self;
        }
        self.given.inputs.push(values);
        self.recompile(|request| request.fed.push(input.into()))
    }

    /// Takes the draws from `rows` instead of making them: a row for each scenario, with the tape's
    /// draws in recording order.
    pub fn draws(mut self, rows: &'a [f64]) -> Self {
        self.given.draws = Some(rows);
        self
    }

    /// Computes these outputs alone.
    pub fn outputs(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.recompile(|request| {
            request.outputs = Some(names.into_iter().map(Into::into).collect())
        })
    }

    /// Adds the output `name`: a weighted sum of others, such as a book of trades, for the cost of
    /// one reverse sweep. The tape's own outputs are then reported only if
    /// [`outputs`](Self::outputs) names them.
    ///
    /// ```
    /// let tape = respool::record(|rec| {
    ///     let end = rec.input("spot", 100.0) + 10.0 * rec.randn();
    ///     rec.output("call", (end - 90.0).max(0.0));
    ///     rec.output("put", (90.0 - end).max(0.0));
    /// })?;
    /// let book = [("call", 2.0), ("put", -2.0)];
    /// let report = respool::Simulation::new(&tape).weighted_sum("forwards", book).run()?;
    /// assert_eq!(report.sensitivity("forwards", "spot")?.value, 2.0);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn weighted_sum(
        self,
        name: &str,
        terms: impl IntoIterator<Item = (impl Into<String>, f64)>,
    ) -> Self {
        let terms = terms.into_iter().map(|(output, weight)| (output.into(), weight)).collect();
        self.recompile(|request| request.sums.push(WeightedSum { name: name.into(), terms }))
    }

    /// Computes the sensitivities to these inputs alone. An array's name stands for all its entries.
    pub fn sensitivities(self, inputs: impl IntoIterator<Item: Into<String>>) -> Self {
        self.recompile(|request| {
            request.wanted = Some(inputs.into_iter().map(Into::into).collect())
        })
    }

    /// Computes no sensitivities.
    pub fn prices_only(self) -> Self {
        self.recompile(|request| request.wanted = Some(Vec::new()))
    }

    /// The engine. The default is [`Engine::Auto`].
    pub fn engine(self, engine: Engine) -> Self {
        Self { pool: OnceLock::new(), ..self }.recompile(|request| request.engine = engine)
    }

    /// Uses this instruction set rather than the best, say to get the bits of another machine.
    pub fn instruction_set(self, set: InstructionSet) -> Self {
        self.recompile(|request| request.instruction_set = Some(set))
    }

    /// Runs on exactly this many threads, whatever the engine. Otherwise a parallel run uses rayon's
    /// current pool.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), pool: OnceLock::new(), ..self }
    }

    /// Whether each thread is kept on one core. The calling thread is never pinned.
    pub fn pin_threads(self, pin: bool) -> Self {
        Self { pin, pool: OnceLock::new(), ..self }
    }

    /// Calls `report` with the scenarios done and the total, after each group of them and from any
    /// thread. If it breaks, the run ends with [`Error::Cancelled`].
    ///
    /// ```
    /// use std::ops::ControlFlow::{Break, Continue};
    ///
    /// let tape = respool::record(|rec| rec.output("z", rec.randn()))?;
    /// let endless = respool::Simulation::new(&tape).scenarios(u64::MAX);
    /// let result = endless.progress(|done, _| if done < 100_000 { Continue(()) } else { Break(()) }).run();
    /// assert_eq!(result.unwrap_err(), respool::Error::Cancelled);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn progress(self, report: impl FnMut(u64, u64) -> ControlFlow<()> + Send + 'a) -> Self {
        // The lock goes inside the box, where it does not make `'a` invariant.
        let report = Mutex::new(report);
        let shared =
            move |done, total| report.lock().unwrap_or_else(PoisonError::into_inner)(done, total);
        Self { progress: Some(Box::new(shared)), ..self }
    }

    /// The means of the outputs and sensitivities, with their standard errors.
    ///
    /// A scenario that is not finite, or that takes another branch than the recording, is an error.
    pub fn run(&self) -> Result<Report> {
        let prepared = self.prepared()?;
        let rows = self.feed(prepared).rows(self.scenarios)?;
        let scenarios = rows.or(self.scenarios).unwrap_or(Self::DEFAULT_SCENARIOS);
        let run = self.start(prepared, scenarios)?;
        Ok(Report {
            estimates: run.estimates(scenarios)?,
            layout: Layout::new(prepared),
            scenarios,
            seed: self.seed,
            draws_given: self.given.draws.is_some(),
            engine: prepared.stage(Gradients::Summed)?.kernel.engine(),
            instruction_set: prepared.instruction_set,
            threads: run.threads.count(),
        })
    }

    /// The outputs and sensitivities of each of these scenarios, as they are, finite or not.
    ///
    /// They are the scenarios that [`run`](Self::run) averages, and any can be replayed alone.
    pub fn replay(&self, scenarios: Range<u64>) -> Result<ScenarioResults> {
        let prepared = self.prepared()?;
        if let Some(rows) =
            self.feed(prepared).rows(self.scenarios)?.filter(|&rows| rows < scenarios.end)
        {
            return Err(Error::setting(format!(
                "scenarios {scenarios:?} go past the {rows} given"
            )));
        }
        let run = self.start(prepared, scenarios.end.saturating_sub(scenarios.start))?;
        Ok(ScenarioResults {
            columns: run.each(scenarios.clone())?,
            layout: Layout::new(prepared),
            scenarios,
        })
    }

    fn recompile(mut self, change: impl FnOnce(&mut Request)) -> Self {
        change(&mut self.request);
        Self { prepared: OnceLock::new(), ..self }
    }

    fn prepared(&self) -> Result<&Prepared> {
        cached(&self.prepared, || self.request.prepare(&self.tape))
    }

    fn feed<'r>(&'r self, prepared: &'r Prepared) -> Feed<'r> {
        Feed {
            given: &self.given,
            fed_names: &self.request.fed,
            sampler: &prepared.sampler,
            seed: self.seed,
            num_draws: self.tape.num_draws(),
        }
    }

    fn start<'r>(&'r self, prepared: &'r Prepared, scenarios: u64) -> Result<Run<'r>> {
        if scenarios == 0 {
            return Err(Error::NoScenarios);
        }
        let engine = self.request.engine;
        let threads = if self.threads.is_some() || self.pin {
            let usual =
                || if engine.takes_every_core(u64::MAX) { Threads::Ambient.count() } else { 1 };
            cached(&self.pool, || Threads::exactly(self.threads.unwrap_or_else(usual), self.pin))?
        } else if engine.takes_every_core(scenarios.saturating_mul(prepared.work)) {
            &Threads::Ambient
        } else {
            &Threads::Caller
        };
        let progress = self.progress.as_deref();
        Ok(Run { prepared, inputs: &self.inputs, feed: self.feed(prepared), threads, progress })
    }
}

impl fmt::Debug for Simulation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("tape", &self.tape)
            .field("scenarios", &self.scenarios)
            .field("seed", &self.seed)
            .field("request", &self.request)
            .finish_non_exhaustive()
    }
}
