//! Driving an engine over groups of scenarios.

use std::ops::Range;

use super::{
    feed::Feed,
    groups::Groups,
    progress::{Meter, Progress},
    request::{Prepared, Purpose, Stage},
};
use crate::{
    Error, Result,
    compile::{Gradients, Job},
    engines::{Columns, Threads, Worker},
};

/// One pass over some scenarios.
pub(super) struct Run<'r> {
    pub(super) prepared: &'r Prepared,
    /// With the coefficients of exercises, and then the weights of controls.
    pub(super) inputs: Vec<f64>,
    /// Those above and below, for each row of gammas that is bumped.
    pub(super) bumps: Vec<[Vec<f64>; 2]>,
    /// Whether a bump holds a rule of exercise that it should move.
    pub(super) bumps_hold_exercise: bool,
    pub(super) feed: Feed<'r>,
    /// Of the whole run, even where this pass takes only a shard.
    pub(super) num_scenarios: u64,
    pub(super) threads: &'r Threads,
    pub(super) progress: Option<&'r Progress<'r>>,
    /// For that: the passes before this one, and all that the call makes.
    pub(super) passes: [u64; 2],
}

/// The results of some consecutive scenarios.
pub(super) struct Block<'a> {
    pub(super) first: u64,
    count: usize,
    lanes: usize,
    results: &'a [f64],
}

impl Block<'_> {
    pub(super) fn column(&self, column: usize) -> &[f64] {
        &self.results[column * self.lanes..][..self.count]
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }
}

impl Run<'_> {
    pub(super) fn stage(&self, gradients: Gradients) -> Result<&Stage> {
        self.prepared.stage(Purpose::from(gradients), self.num_scenarios)
    }

    /// Runs `task` on the number of `some` of the groups, on the run's threads, and reports
    /// progress.
    pub(super) fn over_groups<T: Send, E: From<Error> + Send>(
        &self,
        stage: &Stage,
        groups: &Groups,
        some: Range<u64>,
        task: impl Fn(&mut dyn Worker, u64) -> Result<T, E> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, E> {
        let Range { start, end } = groups.span(some.clone());
        let meter = Meter::new(self.progress, self.passes.map(|n| n.saturating_mul(end - start)));
        let run_group = |worker: &mut Box<dyn Worker + '_>, index| -> Result<T, E> {
            let group = groups.get(index);
            let result = task(&mut **worker, index)?;
            self.feed.release(group.clone());
            meter.advance(group.end - group.start)?;
            Ok(result)
        };
        let worker = || stage.kernel.worker(&self.inputs);
        let result = self.threads.reduce(some, worker, run_group, merge)?;
        // The last group may have found the callback busy.
        meter.advance(0)?;
        Ok(result)
    }

    /// Replays `scenarios` a block at a time, and checks their guards. If `visit` writes rows for
    /// them, `destination` has their addresses.
    pub(super) fn over_blocks(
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
            let guards = job.guard_column().map_or(&[][..], |column| block.column(column));
            if let Some(lane) = guards.iter().position(|&guard| guard != Job::NO_BROKEN_GUARD) {
                return Err(job.tape.guard_error(guards[lane] as usize, Some(first + lane as u64)));
            }
            visit(&block);
        }
        Ok(())
    }
}
