//! The pass that keeps only means, spreads and the shapes of distributions.

use std::ops::Range;

use super::{
    Distribution,
    forest::{Forest, Subtree},
    groups::Groups,
    moments::Moments,
    run::Run,
};
use crate::{
    Error, Result,
    compile::{Gradients, Job},
    engines::Worker,
    io::all_finite,
};

/// What is kept of some consecutive groups.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) forest: Forest,
    pub(super) distributions: Vec<Distribution>,
}

/// Why the pass stopped.
pub(super) enum Stop {
    Error(Error),
    /// In the group that starts at scenario `from`, the mean of this number is not finite.
    NotFinite {
        from: u64,
        number: usize,
    },
    /// A value of the output of this distribution is not.
    BadDistribution(usize),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Run<'_> {
    /// The groups of the whole run. Where all scenarios are alike, one stands for them.
    pub(super) fn statistical_groups(&self) -> Groups {
        match self.prepared.all_alike() {
            true => Groups::of_one(),
            false => {
                let design = self.feed.scheme().design;
                let (nodes, work) = (self.prepared.tape().num_nodes() as u64, self.prepared.work);
                Groups::for_statistics(self.num_scenarios, work, nodes.saturating_sub(work), design)
            }
        }
    }

    /// The tally of `some` of the `groups`, in nodes of up to `largest`.
    pub(super) fn tally(
        &self,
        groups: &Groups,
        some: Range<u64>,
        largest: u64,
    ) -> Result<Tally, Stop> {
        if some.is_empty() {
            return Ok(Tally::default());
        }
        let stage = self.stage(Gradients::Summed)?;
        let leaf =
            |worker: &mut dyn Worker, group| self.tally_group(&stage.job, worker, groups, group);
        let append = |left: Tally, right: Tally| {
            let pairs = left.distributions.into_iter().zip(right.distributions);
            Tally {
                forest: left.forest.append(right.forest, groups, largest),
                distributions: pairs.map(|(left, right)| left.append(right)).collect(),
            }
        };
        self.over_groups(stage, groups, some, leaf, append)
    }

    fn tally_group(
        &self,
        job: &Job,
        worker: &mut dyn Worker,
        groups: &Groups,
        index: u64,
    ) -> Result<Tally, Stop> {
        let (group, each) = (groups.get(index), groups.scenarios_per_point());
        let mut moments = vec![Moments::default(); job.num_reported];
        let (mut kept, mut pairs) =
            (vec![Vec::new(); self.prepared.distributions.len()], Vec::new());
        self.over_blocks(job, worker, group.clone(), 0..0, |block| {
            for (output, moments) in moments.iter_mut().enumerate() {
                let mut points = block.column(output);
                if each == 2 {
                    pairs.clear();
                    pairs.extend(points.as_chunks().0.iter().map(|[a, b]| 0.5 * a + 0.5 * b));
                    points = &pairs;
                }
                *moments = moments.merge(Moments::of_each(points, each));
            }
            for (output, values) in (job.num_reported..).zip(&mut kept) {
                values.extend_from_slice(block.column(output));
            }
        })?;
        let mut sums = vec![0.0; job.num_sensitivities()];
        worker.take_sums(&mut sums);
        sums.extend(self.gamma_sums(&group)?);
        moments.extend(sums.into_iter().map(|sum| Moments::of_sum(sum, group.end - group.start)));

        if let Some(number) = moments.iter().position(|moments| !moments.mean.is_finite()) {
            return Err(Stop::NotFinite { from: group.start, number });
        }
        if let Some(distribution) = kept.iter().position(|values| !all_finite(values)) {
            return Err(Stop::BadDistribution(distribution));
        }
        let shape =
            |values| Distribution::of_group(values, index, groups, self.prepared.all_alike());
        Ok(Tally {
            forest: Forest(vec![Subtree::new(index..index + 1, moments, groups)]),
            distributions: kept.into_iter().map(shape).collect(),
        })
    }
}
