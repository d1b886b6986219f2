//! Driving an engine over groups of scenarios.

use std::{
    ops::{ControlFlow, Range},
    sync::{Mutex, PoisonError},
};

use super::{
    Estimate,
    feed::Feed,
    groups::Groups,
    moments::Moments,
    request::{Prepared, Stage},
};
use crate::{
    Error, Result,
    compile::{Gradients, Job},
    engines::{Threads, Worker, zeros},
};

/// Takes the scenarios done and the total.
pub(super) type Progress<'a> = dyn Fn(u64, u64) -> ControlFlow<()> + Send + Sync + 'a;

/// One call of `run` or `replay`.
pub(super) struct Run<'r> {
    pub(super) prepared: &'r Prepared,
    pub(super) inputs: &'r [f64],
    pub(super) feed: Feed<'r>,
    pub(super) threads: &'r Threads,
    pub(super) progress: Option<&'r Progress<'r>>,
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

/// Why a pass for means stopped.
enum Stop {
    Error(Error),
    /// In the group that starts at this scenario, the mean of this number is not finite.
    NotFinite {
        from: u64,
        number: usize,
    },
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Run<'_> {
    /// The outputs and then the sensitivities, over scenarios `0..count`.
    pub(super) fn estimates(&self, count: u64) -> Result<Vec<Estimate>> {
        let all_alike = self.prepared.stage(Gradients::Summed)?.job.num_given() == 0;
        // If the one fails, the whole run is left to say how many do.
        if all_alike && let Ok(one) = (Run { progress: None, ..*self }).means(1) {
            return Ok(one
                .iter()
                .map(|one| Estimate { value: one.mean, std_error: Some(0.0) })
                .collect());
        }
        Ok(self.means(count)?.into_iter().map(Moments::estimate).collect())
    }

    fn means(&self, count: u64) -> Result<Vec<Moments>> {
        let stage = self.prepared.stage(Gradients::Summed)?;
        let groups = Groups::for_statistics(count, self.prepared.work);
        let merge = |mut left: Vec<Moments>, right: Vec<Moments>| {
            left.iter_mut().zip(right).for_each(|(left, right)| *left = left.merge(right));
            left
        };
        let means = |worker: &mut dyn Worker, group| self.group_means(&stage.job, worker, group);
        match self.over_groups(stage, &groups, means, merge) {
            Ok(moments) => match first_not_finite(&moments) {
                None => Ok(moments),
                Some(number) => Err(Error::Overflow { what: self.prepared.describe(number) }),
            },
            Err(Stop::Error(error)) => Err(error),
            Err(Stop::NotFinite { from, number }) => {
                Err(self.explain_not_finite(from..count, number))
            }
        }
    }

    fn group_means(
        &self,
        job: &Job,
        worker: &mut dyn Worker,
        group: Range<u64>,
    ) -> Result<Vec<Moments>, Stop> {
        let mut moments = vec![Moments::default(); job.tape.num_outputs()];
        self.over_blocks(job, worker, group.clone(), |block| {
            for (output, moments) in moments.iter_mut().enumerate() {
                *moments = moments.merge(Moments::of_each(block.column(output)));
            }
        })?;
        let mut sums = vec![0.0; job.num_sensitivities()];
        worker.take_sums(&mut sums);
        moments.extend(sums.into_iter().map(|sum| Moments::of_sum(sum, group.end - group.start)));
        match first_not_finite(&moments) {
            None => Ok(moments),
            Some(number) => Err(Stop::NotFinite { from: group.start, number }),
        }
    }

    /// A column for each output and then each sensitivity, with an entry for each of `scenarios`.
    pub(super) fn each(&self, scenarios: Range<u64>) -> Result<Vec<f64>> {
        let stage = self.prepared.stage(Gradients::PerScenario)?;
        let rows = usize::try_from(scenarios.end - scenarios.start).unwrap_or(usize::MAX);
        let len = rows.checked_mul(stage.job.number_columns().count());
        let table = Mutex::new(zeros(len, &format!("a table of results for {rows} scenarios"))?);
        let copy = |worker: &mut dyn Worker, group| {
            self.over_blocks(&stage.job, worker, group, |block| {
                let mut table = table.lock().unwrap_or_else(PoisonError::into_inner);
                let row = (block.first - scenarios.start) as usize;
                for (to, column) in table.chunks_exact_mut(rows).zip(stage.job.number_columns()) {
                    to[row..][..block.len()].copy_from_slice(block.column(column));
                }
            })
        };
        self.over_groups(
            stage,
            &Groups::new(scenarios.clone(), self.prepared.work),
            copy,
            |(), ()| (),
        )?;
        Ok(table.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Runs `task` on each group, on the run's threads, and reports progress.
    pub(super) fn over_groups<T: Send, E: From<Error> + Send>(
        &self,
        stage: &Stage,
        groups: &Groups,
        task: impl Fn(&mut dyn Worker, Range<u64>) -> Result<T, E> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, E> {
        // The scenarios done, until the run is cancelled.
        let done = Mutex::new(Some(0));
        let advance = |count: u64| {
            let Some(report) = self.progress else { return Ok(()) };
            let mut done = done.lock().unwrap_or_else(PoisonError::into_inner);
            *done = done
                .map(|done| done + count)
                .filter(|&done| report(done, groups.num_scenarios()).is_continue());
            done.map(drop).ok_or(Error::Cancelled)
        };
        let run_group = |worker: &mut Box<dyn Worker + '_>, index| {
            let group = groups.get(index);
            let result = task(&mut **worker, group.clone())?;
            advance(group.end - group.start)?;
            Ok(result)
        };
        self.threads.reduce(0..groups.len(), || stage.kernel.worker(self.inputs), run_group, merge)
    }

    /// Replays `scenarios` a block at a time, and checks their guards.
    pub(super) fn over_blocks(
        &self,
        job: &Job,
        worker: &mut dyn Worker,
        scenarios: Range<u64>,
        mut visit: impl FnMut(&Block),
    ) -> Result<()> {
        let lanes = worker.lanes();
        for first in scenarios.clone().step_by(lanes) {
            let count = (scenarios.end - first).min(lanes as u64) as usize;
            self.feed.fill(first, count, lanes, worker.given())?;
            let block = Block { first, count, lanes, results: worker.replay(count) };
            let guards = job.guard_column().map_or(&[][..], |column| block.column(column));
            if let Some(lane) = guards.iter().position(|&guard| guard != Job::NO_BROKEN_GUARD) {
                let at = job.tape.guard_source(guards[lane] as usize);
                return Err(Error::BranchChanged { at, scenario: Some(first + lane as u64) });
            }
            visit(&block);
        }
        Ok(())
    }
}

fn first_not_finite(moments: &[Moments]) -> Option<usize> {
    moments.iter().position(|moments| !moments.mean.is_finite())
}
