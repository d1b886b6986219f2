//! The pass that keeps only means and spreads.

use std::ops::Range;

use super::{
    forest::{Forest, Subtree},
    groups::Groups,
    moments::Moments,
    run::Run,
};
use crate::{
    Error, Result,
    compile::{Gradients, Job},
    engines::Worker,
};

/// Why the pass stopped.
enum Stop {
    Error(Error),
    /// In the group that starts at scenario `from`, the mean of this number is not finite.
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
    /// The groups of a run of `count` scenarios. Where all are alike, one stands for them.
    pub(super) fn statistical_groups(&self, count: u64) -> Groups {
        Groups::for_statistics(
            if self.prepared.all_alike() { 1 } else { count },
            self.prepared.work,
        )
    }

    /// The moments of `some` of the `groups` of a run of `count` scenarios.
    pub(super) fn means(&self, count: u64, groups: &Groups, some: Range<u64>) -> Result<Forest> {
        if some.is_empty() {
            return Ok(Forest::default());
        }
        let stage = self.stage(Gradients::Summed)?;
        let leaf = |worker: &mut dyn Worker, index| {
            let moments = self.group_means(&stage.job, worker, groups.get(index))?;
            Ok(Forest(vec![Subtree { groups: index..index + 1, moments }]))
        };
        let append = |left: Forest, right| left.append(right, groups.len());
        self.over_groups(stage, groups, some.clone(), leaf, append).map_err(|stop| match stop {
            Stop::Error(error) => error,
            Stop::NotFinite { from, number } => {
                let scenarios =
                    if self.prepared.all_alike() { 0..count } else { groups.span(some) };
                self.explain_not_finite(scenarios, from, number)
            }
        })
    }

    fn group_means(
        &self,
        job: &Job,
        worker: &mut dyn Worker,
        group: Range<u64>,
    ) -> Result<Vec<Moments>, Stop> {
        let mut moments = vec![Moments::default(); job.tape.num_outputs()];
        self.over_blocks(job, worker, group.clone(), 0..0, |block| {
            for (output, moments) in moments.iter_mut().enumerate() {
                *moments = moments.merge(Moments::of_each(block.column(output)));
            }
        })?;
        let mut sums = vec![0.0; job.num_sensitivities()];
        worker.take_sums(&mut sums);
        moments.extend(sums.into_iter().map(|sum| Moments::of_sum(sum, group.end - group.start)));
        match moments.iter().position(|moments| !moments.mean.is_finite()) {
            None => Ok(moments),
            Some(number) => Err(Stop::NotFinite { from: group.start, number }),
        }
    }
}
