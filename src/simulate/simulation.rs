//! The settings of a run.

use std::{
    borrow::Cow,
    fmt,
    ops::{ControlFlow, Range},
    sync::{Arc, Mutex, OnceLock, TryLockError},
};

use super::{
    feed::Given,
    progress::Progress,
    request::{Prepared, Request, WeightedSum},
};
use crate::{
    Engine, Error, InstructionSet, Precision, Result, Sampler, Table, Tape, engines::Threads,
    sample::Design, tape::owned,
};

/// Replays a tape over many scenarios.
///
/// Each setting takes the simulation and gives it back. The first run compiles the tape, and later
/// ones reuse that. So do clones, which are cheap, whatever their inputs or their seed.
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
/// let simulation = Simulation::new(&tape).scenarios(1_000_000).seed(42);
/// let delta = simulation.run()?.sensitivity("price", "spot")?;
/// assert!((delta.value - 0.5398).abs() < 0.002);
///
/// let in_the_money = simulation.clone().set("spot", 120.0)?.run()?;
/// assert!(in_the_money.sensitivity("price", "spot")?.value > 0.8);
/// # Ok::<(), respool::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Simulation<'a> {
    pub(super) tape: Arc<Cow<'a, Tape>>,
    pub(super) inputs: Vec<f64>,
    pub(super) scenarios: Option<u64>,
    pub(super) seed: u64,
    pub(super) design: Design,
    pub(super) given: Given<'a>,
    /// A number's name as a column, and the standard error that it is to reach.
    pub(super) target: Option<(String, f64)>,
    pub(super) gamma_bump: f64,
    pub(super) levels: Arc<[f64]>,
    pub(super) regression_paths: usize,
    pub(super) progress: Option<Arc<Progress<'a>>>,

    pub(super) request: Request,
    /// Made from `request`.
    pub(super) prepared: Arc<OnceLock<Result<Prepared>>>,

    pub(super) threads: Option<usize>,
    pub(super) pin: bool,
    /// Made from the engine, `threads` and `pin`, if either of those two is set or the engine is a GPU.
    pub(super) pool: Arc<OnceLock<Threads>>,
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
        let tape = Arc::new(tape.into());
        Self {
            inputs: tape.input_values().to_vec(),
            tape,
            scenarios: None,
            seed: 0,
            design: Design::default(),
            given: Given::default(),
            target: None,
            gamma_bump: Self::DEFAULT_GAMMA_BUMP,
            levels: Self::DEFAULT_LEVELS.into(),
            regression_paths: Self::DEFAULT_REGRESSION_PATHS,
            progress: None,
            request: Request::default(),
            prepared: Arc::default(),
            threads: None,
            pin: false,
            pool: Arc::default(),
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

    /// Where the draws come from. The default is [`Sampler::Philox`].
    pub fn sampler(self, sampler: Sampler) -> Self {
        Self { design: Design { sampler, ..self.design }, ..self }
    }

    /// Whether each odd scenario mirrors the normal and uniform draws of the one before. The number
    /// of scenarios must then be even, and in standard errors a pair counts as one.
    pub fn antithetic(self, antithetic: bool) -> Self {
        Self { design: Design { antithetic, ..self.design }, ..self }
    }

    /// The values of an input, or of an array's entries, as they are now.
    pub fn get(&self, input: &str) -> Result<&[f64]> {
        Ok(&self.inputs[self.tape.input_names.span(input)?])
    }

    /// The tape, as if it had been recorded at the inputs as they are now.
    pub fn to_tape(&self) -> Tape {
        Tape::clone(&self.tape).with_input_values(self.inputs.clone())
    }

    /// Changes an input, or one entry of an array such as `forward[3]`.
    pub fn set(self, input: &str, value: f64) -> Result<Self> {
        self.set_array(input, &[value])
    }

    /// Changes every entry of an array input.
    pub fn set_array(mut self, input: &str, values: &[f64]) -> Result<Self> {
        self.settable(input)?;
        let span = self.tape.check_assignment(input, values)?;
        self.inputs[span].copy_from_slice(values);
        Ok(self)
    }

    /// The positions of an input that all scenarios share.
    pub(super) fn settable(&self, input: &str) -> Result<Range<usize>> {
        let names = &self.tape.input_names;
        let span = names.span(input)?;
        let mut fed = self.request.fed.iter().flatten().filter_map(|name| names.span(name).ok());
        if fed.any(|fed| fed.start < span.end && span.start < fed.end) {
            return Err(Error::setting(format!(
                "input `{input}` varies by scenario, so it cannot be set"
            )));
        }
        Ok(span)
    }

    /// Gives an input a value of its own in each scenario. Its sensitivity in a
    /// [`Report`](crate::Report) is then to a shift of all of them.
    ///
    /// ```
    /// let tape = respool::record(|rec| rec.output("y", rec.input("x", 1.0).powi(2)))?;
    /// let simulation = respool::Simulation::new(&tape).vary("x", &[1.0, 2.0, 6.0]);
    /// assert_eq!(simulation.replay(0..3)?.sensitivities("y", "x")?, [2.0, 4.0, 12.0]);
    /// assert_eq!(simulation.run()?.sensitivity("y", "x")?.value, 6.0);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn vary(self, input: &str, values: impl Into<Table<'a>>) -> Self {
        self.vary_together([input], values)
    }

    /// Likewise for several inputs, from the columns of one table.
    pub fn vary_together(
        mut self,
        inputs: impl IntoIterator<Item: AsRef<str>>,
        values: impl Into<Table<'a>>,
    ) -> Self {
        let inputs = owned(inputs);
        if let Some(known) = self.request.fed.iter().position(|names| *names == inputs) {
            self.given.inputs[known] = values.into();
            return self;
        }
        self.given.inputs.push(values.into());
        self.recompile(|request| request.fed.push(inputs))
    }

    /// Takes the draws from `rows` instead of making them: a row for each scenario, with the tape's
    /// draws in recording order.
    pub fn draws(mut self, rows: impl Into<Table<'a>>) -> Self {
        self.given.draws = Some(rows.into());
        self
    }

    /// Computes these outputs alone.
    pub fn outputs(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.recompile(|request| request.outputs = Some(owned(names)))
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
        terms: impl IntoIterator<Item = (impl AsRef<str>, f64)>,
    ) -> Self {
        let terms =
            terms.into_iter().map(|(output, weight)| (output.as_ref().into(), weight)).collect();
        self.recompile(|request| request.sums.push(WeightedSum { name: name.into(), terms }))
    }

    /// Computes the sensitivities to these inputs alone. An array's name stands for all its
    /// entries.
    pub fn sensitivities(self, inputs: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.recompile(|request| request.wanted = Some(owned(inputs)))
    }

    /// Computes no sensitivities.
    pub fn prices_only(self) -> Self {
        self.recompile(|request| request.wanted = Some(Vec::new()))
    }

    /// The engine. The default is [`Engine::Auto`].
    pub fn engine(self, engine: Engine) -> Self {
        Self { pool: Arc::default(), ..self }.recompile(|request| request.options.engine = engine)
    }

    /// The [device](crate::devices) that [`Engine::Gpu`] runs on. The default is the first that can
    /// be used. With another engine, a run is then an error.
    pub fn device(self, number: usize) -> Self {
        self.devices([number])
    }

    /// Likewise for several, which share a run by groups of scenarios. That changes no bit.
    pub fn devices(self, numbers: impl IntoIterator<Item = usize>) -> Self {
        let numbers = Some(Arc::from_iter(numbers));
        Self { pool: Arc::default(), ..self }.recompile(|request| request.options.devices = numbers)
    }

    /// Uses this instruction set rather than the best, say to get the bits of another machine.
    pub fn instruction_set(self, set: InstructionSet) -> Self {
        self.recompile(|request| request.options.instruction_set = set)
    }

    /// The format of each scenario's arithmetic. [`Precision::F32`] needs [`Engine::Jit`] or
    /// [`Engine::Gpu`]. Where the JIT cannot run, an engine that chooses for itself takes `f64`, and
    /// the report says so.
    pub fn precision(self, precision: Precision) -> Self {
        self.recompile(|request| request.options.precision = precision)
    }

    /// The most memory that each thread may take for the values of its scenarios. To stay within
    /// it, the reverse sweep computes parts of the model again, which changes no scenario's result.
    /// If that is not enough, a run is an error that says how much it needs. On a GPU, it bounds the
    /// values of all the scenarios in a launch.
    ///
    /// ```
    /// let tape = respool::record(|rec| {
    ///     let end = (0..10_000).fold(rec.input("x", 1.0) + rec.randn(), |x, _| x.sin());
    ///     rec.output("end", end);
    /// })?;
    /// let simulation = || respool::Simulation::new(&tape);
    /// assert_eq!(simulation().memory_budget(100_000).replay(0..5)?, simulation().replay(0..5)?);
    /// assert!(simulation().memory_budget(1_000).replay(0..5).is_err());
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn memory_budget(self, bytes: usize) -> Self {
        self.recompile(|request| request.options.memory_budget = Some(bytes))
    }

    /// Leaves machine code only this many vector registers, or three if that is more, so that tests
    /// can make it spill.
    #[doc(hidden)]
    pub fn registers(self, count: usize) -> Self {
        self.recompile(|request| request.options.registers = count)
    }

    /// Lets the shapes of a GPU's kernel cost this much, however short the run, so that tests can
    /// choose between its own kernel and the interpreter.
    #[doc(hidden)]
    pub fn shape_budget(self, cost: usize) -> Self {
        self.recompile(|request| request.options.shape_budget = Some(cost))
    }

    /// Runs on exactly this many threads, whatever the engine. Otherwise a parallel run uses
    /// rayon's current pool.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), pool: Arc::default(), ..self }
    }

    /// Whether each thread is kept on one core. The calling thread is never pinned.
    pub fn pin_threads(self, pin: bool) -> Self {
        Self { pin, pool: Arc::default(), ..self }
    }

    /// Calls `report` with the scenarios done and the total, from any thread, after each group of
    /// them unless it is still busy. If it breaks, the run ends with [`Error::Cancelled`]. A GPU does
    /// many groups at once, and may report the same count again while it works on them.
    ///
    /// ```
    /// use std::ops::ControlFlow::{Break, Continue};
    ///
    /// let tape = respool::record(|rec| rec.output("z", rec.randn()))?;
    /// let endless = respool::Simulation::new(&tape).scenarios(u64::MAX);
    /// let enough = |done, _| if done < 100_000 { Continue(()) } else { Break(()) };
    /// let result = endless.progress(enough).run();
    /// assert_eq!(result.unwrap_err(), respool::Error::Cancelled);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn progress(self, report: impl FnMut(u64, u64) -> ControlFlow<()> + Send + 'a) -> Self {
        // The lock goes inside the box, where it does not make `'a` invariant.
        let report = Mutex::new(report);
        let shared = move |done, total| match report.try_lock() {
            Ok(mut report) => report(done, total),
            Err(TryLockError::Poisoned(report)) => report.into_inner()(done, total),
            Err(TryLockError::WouldBlock) => ControlFlow::Continue(()),
        };
        Self { progress: Some(Arc::new(shared)), ..self }
    }

    pub(super) fn recompile(mut self, change: impl FnOnce(&mut Request)) -> Self {
        change(&mut self.request);
        Self { prepared: Arc::default(), ..self }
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
