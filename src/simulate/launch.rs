//! The ways to start a simulation.

use std::{ops::Range, path::Path};

use super::{
    Batch, NonFiniteRows, Partial, Report, ScenarioResults, Simulation, Warning,
    feed::Feed,
    partial::{Header, Identity},
    request::Prepared,
    run::Run,
};
use crate::{Error, Result, compile::Gradients, engines::Threads, error::cached};

impl<'a> Simulation<'a> {
    /// The means of the outputs and sensitivities, with their standard errors.
    ///
    /// A scenario that is not finite, or that takes another branch than the recording, is an error.
    pub fn run(&self) -> Result<Report> {
        let (run, scenarios) = self.start_all()?;
        let (prepared, groups) = (run.prepared, run.statistical_groups(scenarios));
        let forest = run.means(scenarios, &groups, 0..groups.len())?;
        let kernel = &run.stage(Gradients::Summed)?.kernel;
        let as_asked = kernel.precision() == prepared.options.precision;
        Ok(Report {
            estimates: prepared.layout.estimates(&forest, prepared.all_alike())?,
            layout: prepared.layout.clone(),
            scenarios,
            seed: self.seed,
            draws_given: self.given.draws.is_some(),
            engine: kernel.engine(),
            instruction_set: prepared.options.instruction_set,
            precision: kernel.precision(),
            threads: run.threads.count(),
            warnings: Vec::from_iter((!as_asked).then_some(Warning::SingleUnavailable)),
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
        let (run, scenarios) = self.start_all()?;
        let (prepared, groups) = (run.prepared, run.statistical_groups(scenarios));
        let (job, kernel) = (prepared.job(), &run.stage(Gradients::Summed)?.kernel);
        let identity = Identity {
            model: job.tape.fingerprint(),
            data: run.feed.fingerprint(),
            outputs: job.tape.output_names().to_vec(),
            inputs: job
                .tape
                .input_names()
                .iter()
                .cloned()
                .zip(self.inputs.iter().copied())
                .collect(),
            wanted: job.wanted.clone(),
            fed: job.fed.clone(),
            scenarios,
            seed: self.seed,
            draws_given: self.given.draws.is_some(),
            precision: kernel.precision(),
            all_alike: prepared.all_alike(),
            group_size: groups.size(),
            shards,
        };

        Ok(Partial {
            header: Header {
                run: identity,
                shard,
                engine: kernel.engine(),
                instruction_set: prepared.options.instruction_set,
            },
            forest: run.means(scenarios, &groups, groups.of_shard(shard, shards))?,
        })
    }

    /// The outputs and sensitivities of each of these scenarios, as they are, finite or not.
    ///
    /// They are the scenarios that [`run`](Self::run) averages, and any can be replayed alone.
    pub fn replay(&self, scenarios: Range<u64>) -> Result<ScenarioResults> {
        if scenarios.is_empty() {
            return Err(Error::NoScenarios);
        }
        let run = self.start(self.feed()?, &scenarios)?;
        Ok(ScenarioResults {
            columns: run.columns(scenarios.clone())?,
            layout: run.prepared.layout.clone(),
            scenarios,
        })
    }

    /// Writes the results of every scenario to a mapped `.npy` file, a row each as in a [`Batch`].
    pub fn replay_to_npy(&self, path: impl AsRef<Path>) -> Result<Option<NonFiniteRows>> {
        let (run, scenarios) = self.start_all()?;
        run.rows_to_npy(0..scenarios, path.as_ref())
    }

    /// A batch for tables whose columns are these inputs. The others keep their values here, and
    /// work that depends on them alone is not done for each row.
    pub fn batch(self, inputs: impl IntoIterator<Item: Into<String>>) -> Result<Batch<'a>> {
        let simulation = self
            .recompile(|request| request.fed.push(inputs.into_iter().map(Into::into).collect()));
        Ok(Batch { columns: simulation.prepared()?.layout.columns(), simulation, first: 0 })
    }

    fn prepared(&self) -> Result<&Prepared> {
        cached(&self.prepared, || self.request.prepare(&self.tape))
    }

    pub(super) fn feed(&self) -> Result<Feed<'_>> {
        Feed::new(self.prepared()?, &self.given, self.seed, self.scenarios)
    }

    /// A pass over every scenario, and their number.
    fn start_all(&self) -> Result<(Run<'_>, u64)> {
        let feed = self.feed()?;
        match feed.rows().or(self.scenarios).unwrap_or(Self::DEFAULT_SCENARIOS) {
            0 => Err(Error::NoScenarios),
            count => Ok((self.start(feed, &(0..count))?, count)),
        }
    }

    pub(super) fn start<'r>(&'r self, feed: Feed<'r>, scenarios: &Range<u64>) -> Result<Run<'r>> {
        feed.check_covers(scenarios)?;
        let (prepared, engine) = (self.prepared()?, self.request.options.engine);
        let num_scenarios = scenarios.end - scenarios.start;
        let threads = if self.threads.is_some() || self.pin {
            let usual =
                || if engine.takes_every_core(u64::MAX) { Threads::Ambient.count() } else { 1 };
            // Not made inside the cell: while rayon waits for a new pool, it may hand this thread
            // another task that wants the cell too.
            match self.pool.get() {
                Some(pool) => pool,
                None => {
                    let pool = Threads::exactly(self.threads.unwrap_or_else(usual), self.pin)?;
                    self.pool.get_or_init(|| pool)
                }
            }
        } else if engine.takes_every_core(num_scenarios.saturating_mul(prepared.work)) {
            &Threads::Ambient
        } else {
            &Threads::Caller
        };
        Ok(Run {
            prepared,
            inputs: &self.inputs,
            feed,
            num_scenarios,
            threads,
            progress: self.progress.as_deref(),
        })
    }
}
