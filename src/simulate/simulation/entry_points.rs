//! The ways to start a simulation.

use std::{ops::Range, path::Path};

use crate::{
    Batch, Engine, Error, KernelListing, NonFiniteRows, Partial, Report, Result, ScenarioResults,
    Simulation,
    engines::{Options, Threads, gpu},
    error::cached,
    simulate::{
        estimators::gamma::check_bump,
        execute::{
            means::{Stop, Tally},
            pass::Run,
            scenario_data::Feed,
        },
        plan::{
            groups::Groups,
            layout::Layout,
            request::{Prepared, Request},
        },
        statistics::distribution::check_level,
    },
    tape::owned,
};

impl<'a> Simulation<'a> {
    /// The means of the outputs and sensitivities, with their standard errors.
    ///
    /// A scenario that is not finite, or that takes another branch than the recording, is an error.
    pub fn run(&self) -> Result<Report> {
        match &self.target {
            Some((number, error)) => self.run_until(number, *error),
            None => self.run_exactly(self.scenarios),
        }
    }

    pub(crate) fn run_exactly(&self, asked: Option<u64>) -> Result<Report> {
        let run = self.start_all(asked, &self.inputs)?;
        let groups = run.statistical_groups();
        self.report(&run, self.tally(&run, &groups, 0..groups.len(), u64::MAX)?)
    }

    /// [`Run::tally`], with the error explained if a number is not finite.
    pub(crate) fn tally(
        &self,
        run: &Run,
        groups: &Groups,
        some: Range<u64>,
        largest: u64,
    ) -> Result<Tally> {
        run.tally(groups, some.clone(), largest).map_err(|stop| match stop {
            Stop::Error(error) => error,
            Stop::NotFinite { from, number } => {
                let all = 0..run.num_scenarios;
                let scenarios = if run.prepared.all_alike() { all } else { groups.span(some) };
                run.explain_not_finite(scenarios, from, number)
            }
            Stop::BadDistribution(which) => {
                let name = &run.prepared.distributions[which];
                let alone = self.values_of(vec![name.clone()], &run.inputs);
                let unexplained = Error::setting(format!("output `{name}` is not always finite"));
                alone.run_exactly(Some(run.num_scenarios)).err().unwrap_or(unexplained)
            }
        })
    }

    /// Part number `shard`, counted from one, of a run cut into `shards`. Each can be run anywhere,
    /// with the same settings, and [`Partial::merge`] gives the report of [`run`](Self::run).
    pub fn run_shard(&self, shard: u32, shards: u32) -> Result<Partial> {
        if !(1..=shards).contains(&shard) {
            return Err(Error::setting(format!(
                "there is no shard {shard} of {shards}; they count from 1"
            )));
        }
        if !self.request.distributions.is_empty() {
            return Err(Error::setting("a shard cannot keep distributions; run it in one piece"));
        }
        let run = self.start_all(self.fixed_count("a shard")?, &self.inputs)?;
        let (mut header, groups) = (self.header(&run)?, run.statistical_groups());
        header.shard = shard;
        header.run.shards = shards;
        header.run.model = run.prepared.tape().fingerprint();
        header.run.data = run.feed.fingerprint();
        let tally = self.tally(&run, &groups, groups.of_shard(shard, shards), u64::MAX)?;
        Ok(Partial { header, forest: tally.forest })
    }

    /// The outputs and sensitivities of each of these scenarios, as they are, finite or not.
    ///
    /// They are the scenarios that [`run`](Self::run) averages, and any can be replayed alone.
    pub fn replay(&self, scenarios: Range<u64>) -> Result<ScenarioResults> {
        if scenarios.is_empty() {
            return Err(Error::NoScenarios);
        }
        let run =
            self.start(self.feed(self.fixed_count("a replay")?)?, &scenarios, &self.inputs)?;
        Ok(ScenarioResults {
            columns: run.columns(scenarios.clone())?,
            layout: Layout::clone(&run.prepared.layout),
            scenarios,
        })
    }

    /// Writes the results of every scenario to a mapped `.npy` file, a row each as in a [`Batch`].
    pub fn replay_to_npy(&self, path: impl AsRef<Path>) -> Result<Option<NonFiniteRows>> {
        let run = self.start_all(self.fixed_count("a replay")?, &self.inputs)?;
        run.rows_to_npy(0..run.num_scenarios, path.as_ref())
    }

    /// A batch for tables whose columns are these inputs. The others keep their values here, and
    /// work that depends on them alone is not done for each row.
    pub fn batch(self, inputs: impl IntoIterator<Item: AsRef<str>>) -> Result<Batch<'a>> {
        let Request { controls, gammas, distributions, .. } = &self.request;
        if controls.len() + gammas.len() + distributions.len() > 0 || self.target.is_some() {
            return Err(Error::setting(
                "a batch has no means, so it takes no gamma, control, distribution or target error",
            ));
        }
        let simulation = self.recompile(|request| request.fed.push(owned(inputs)));
        let layout = &simulation.prepared()?.layout;
        let columns = (0..layout.len()).map(|number| layout.column(number)).collect();
        Ok(Batch { columns, simulation, first: 0 })
    }

    /// The kernel that [`run`](Self::run) would compile for a long run on the GPU. It needs no device.
    #[doc(hidden)]
    pub fn gpu_kernel(&self) -> Result<KernelListing> {
        let prepared = self.prepared()?;
        KernelListing::new(prepared.job(), prepared.work, &prepared.options)
    }

    pub(crate) fn prepared(&self) -> Result<&Prepared> {
        cached(&self.prepared, || self.request.prepare(&self.tape))
    }

    pub(crate) fn feed(&self, asked: Option<u64>) -> Result<Feed<'_>> {
        Feed::new(self.prepared()?, &self.given, (self.design, self.seed), asked)
    }

    /// A pass over every scenario, at these `inputs`.
    pub(crate) fn start_all(&self, asked: Option<u64>, inputs: &[f64]) -> Result<Run<'_>> {
        check_bump(self.gamma_bump)?;
        self.levels.iter().try_for_each(|&level| check_level(level))?;
        let feed = self.feed(asked)?;
        let mut run = match feed.scheme().scenarios {
            0 => return Err(Error::NoScenarios),
            count => self.start(feed, &(0..count), inputs)?,
        };
        run.bumps = self.bumps(&run, inputs)?;
        let held = run.prepared.tape().decisions.iter().any(|decision| !decision.is_open(inputs));
        run.bumps_hold_exercise = held && !run.bumps.is_empty();
        Ok(run)
    }

    pub(crate) fn start<'r>(
        &'r self,
        feed: Feed<'r>,
        scenarios: &Range<u64>,
        inputs: &[f64],
    ) -> Result<Run<'r>> {
        feed.check_covers(scenarios)?;
        let (prepared, options @ &Options { engine, .. }) =
            (self.prepared()?, &self.request.options);
        let num_scenarios = scenarios.end - scenarios.start;
        let every_core = engine.takes_every_core(num_scenarios.saturating_mul(prepared.work));
        let threads = if self.threads.is_some() || self.pin || every_core && engine == Engine::Gpu {
            let usual = || match engine {
                Engine::Gpu => {
                    gpu::num_threads(options.devices.as_deref(), Threads::Ambient.count())
                }
                _ if engine.takes_every_core(u64::MAX) => Threads::Ambient.count(),
                _ => 1,
            };
            // Not made inside the cell: while rayon waits for a new pool, it may hand this thread
            // another task that wants the cell too.
            match self.pool.get() {
                Some(pool) => pool,
                None => {
                    let pool = Threads::exactly(self.threads.unwrap_or_else(usual), self.pin)?;
                    self.pool.get_or_init(|| pool)
                }
            }
        } else if every_core {
            &Threads::Ambient
        } else {
            &Threads::Caller
        };
        let mut inputs = inputs.to_vec();
        if !prepared.job().fed.is_empty() {
            // A regression could not know how those inputs vary.
            prepared.tape().check_regressed(&inputs)?;
        }
        self.regress_open(prepared.tape(), &mut inputs)?;
        inputs.extend(self.control_weights(&inputs, feed.rows())?);
        Ok(Run {
            prepared,
            inputs,
            bumps: Vec::new(),
            bumps_hold_exercise: false,
            passes: [0, 1],
            feed,
            num_scenarios,
            threads,
            progress: self.progress.as_deref(),
        })
    }
}
