//! Driving an engine over groups of scenarios.

use std::ops::Range;

use super::{
    progress::{Meter, Progress},
    scenario_data::{DeviceFeed, Feed},
};
use crate::{
    Error, Result,
    compile::{Gradients, Job},
    engines::{Columns, Executor, Replayer, Threads, Worker},
    simulate::plan::{
        groups::Groups,
        request::{Prepared, Purpose, Stage},
    },
};

/// One pass over some scenarios.
pub(crate) struct Run<'r> {
    pub(crate) prepared: &'r Prepared,
    /// With the coefficients of exercises, and then the weights of controls.
    pub(crate) inputs: Vec<f64>,
    /// Those above and below, for each row of gammas that is bumped.
    pub(crate) bumps: Vec<[Vec<f64>; 2]>,
    /// Whether a bump holds a rule of exercise that it should move.
    pub(crate) bumps_hold_exercise: bool,
    pub(crate) feed: Feed<'r>,
    /// Of the whole run, even where this pass takes only a shard.
    pub(crate) num_scenarios: u64,
    pub(crate) threads: &'r Threads,
    pub(crate) progress: Option<&'r Progress<'r>>,
    /// For that: the passes before this one, and all that the call makes.
    pub(crate) passes: [u64; 2],
}

/// The results of some consecutive scenarios.
pub(crate) struct Block<'a> {
    pub(crate) first: u64,
    count: usize,
    lanes: usize,
    results: &'a [f64],
}

impl Block<'_> {
    pub(crate) fn column(&self, column: usize) -> &[f64] {
        &self.results[column * self.lanes..][..self.count]
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    fn check_guards(&self, job: &Job) -> Result<()> {
        let guards = job.guard_column().map_or(&[][..], |column| self.column(column));
        match guards.iter().position(|&guard| guard != Job::NO_BROKEN_GUARD) {
            Some(lane) => {
                Err(job.tape.guard_error(guards[lane] as usize, Some(self.first + lane as u64)))
            }
            None => Ok(()),
        }
    }
}

impl Run<'_> {
    pub(crate) fn stage(&self, gradients: Gradients) -> Result<&Stage> {
        self.prepared.stage(Purpose::from(gradients), self.num_scenarios)
    }

    /// The scenarios that a GPU takes at once, if this many results of each come back. `None` on the
    /// processor.
    pub(crate) fn wave_scenarios(&self, stage: &Stage, num_kept: usize) -> Result<Option<u64>> {
        let Executor::Gpu(gpu) = &stage.executor else { return Ok(None) };
        gpu.wave_scenarios(num_kept, &self.device_feed(&Meter::new(None, [0; 2]))).map(Some)
    }

    pub(crate) fn device_feed<'a>(&'a self, meter: &'a Meter) -> DeviceFeed<'a> {
        DeviceFeed { feed: &self.feed, meter }
    }

    /// Runs `task` on the numbers of `some` of the groups, up to `at_once` at a time, on the run's
    /// threads, and reports progress. It gives a result for each group.
    pub(crate) fn over_groups<T: Send, E: From<Error> + Send>(
        &self,
        stage: &Stage,
        groups: &Groups,
        (some, at_once): (Range<u64>, u64),
        task: impl Fn(&mut Replayer, Range<u64>, &Meter) -> Result<Vec<T>, E> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, E> {
        let Range { start, end } = groups.span(some.clone());
        let meter = Meter::new(self.progress, self.passes.map(|n| n.saturating_mul(end - start)));
        let run_groups = |replayer: &mut Replayer, numbers: Range<u64>| -> Result<Vec<T>, E> {
            let scenarios = groups.span(numbers.clone());
            let results = task(replayer, numbers, &meter)?;
            self.feed.release(scenarios.clone());
            meter.advance(scenarios.end - scenarios.start)?;
            Ok(results)
        };
        let replayer = || stage.executor.replayer(&self.inputs);
        let result = self.threads.reduce((some, at_once), replayer, run_groups, merge)?;
        // The last group may have found the callback busy.
        meter.advance(0)?;
        Ok(result)
    }

    /// Replays `scenarios` a block at a time, and checks their guards. If `visit` writes rows for
    /// them, `destination` has their addresses.
    pub(crate) fn over_blocks(
        &self,
        job: &Job,
        (replayer, meter): (&mut Replayer, &Meter),
        scenarios: Range<u64>,
        destination: Range<usize>,
        mut visit: impl FnMut(&Block),
    ) -> Result<()> {
        let lanes = replayer.lanes();
        match replayer {
            Replayer::Cpu(worker) => {
                self.over_cpu_blocks(job, &mut **worker, scenarios, destination, visit)
            }
            Replayer::Gpu(pass) => {
                pass.replay(scenarios, &self.device_feed(meter), |first, count, results| {
                    let block = Block { first, count, lanes, results };
                    block.check_guards(job).map(|()| visit(&block))
                })
            }
        }
    }

    pub(crate) fn over_cpu_blocks(
        &self,
        job: &Job,
        worker: &mut dyn Worker,
        scenarios: Range<u64>,
        destination: Range<usize>,
        mut visit: impl FnMut(&Block),
    ) -> Result<()> {
        let (lanes, mut ahead) = (worker.lanes(), Vec::new());
        let row_bytes = destination.len() / (scenarios.end - scenarios.start) as usize;
        for first in scenarios.clone().step_by(lanes) {
            let count = (scenarios.end - first).min(lanes as u64) as usize;
            match worker.given() {
                Columns::F64(columns) => self.feed.fill(first, count, lanes, columns)?,
                Columns::F32(columns) => self.feed.fill(first, count, lanes, columns)?,
            }
            let next = first + count as u64;
            ahead.clear();
            let rows = destination.start + (first - scenarios.start) as usize * row_bytes;
            ahead.push(rows..rows + count * row_bytes);
            ahead.extend(
                self.feed.addresses(next..scenarios.end.min(next.saturating_add(lanes as u64))),
            );
            let block = Block { first, count, lanes, results: worker.replay(count, &ahead)? };
            block.check_guards(job)?;
            visit(&block);
        }
        Ok(())
    }
}
