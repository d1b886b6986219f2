//! The pass that keeps only means, spreads and the shapes of distributions.

use std::ops::Range;

use super::{pass::Run, progress::Meter};
use crate::{
    Distribution, Error, Result,
    compile::{Gradients, Job},
    engines::{Replayer, Worker, gpu::Summary},
    io::all_finite,
    simulate::{
        plan::groups::Groups,
        statistics::{
            moments::Moments,
            reduction_tree::{Forest, Subtree},
        },
    },
};

/// The most moments that a thread holds for the groups that it takes at once.
const MOST_MOMENTS: usize = 1 << 21;

/// What is kept of some consecutive groups.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) forest: Forest,
    pub(crate) distributions: Vec<Distribution>,
}

/// Why the pass stopped.
pub(crate) enum Stop {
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
    pub(crate) fn statistical_groups(&self) -> Groups {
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
    pub(crate) fn tally(
        &self,
        groups: &Groups,
        some: Range<u64>,
        largest: u64,
    ) -> Result<Tally, Stop> {
        if some.is_empty() {
            return Ok(Tally::default());
        }
        let stage = self.stage(Gradients::Summed)?;
        let leaf = |replayer: &mut Replayer, some, meter: &Meter| {
            self.tally_in_order(&stage.job, replayer, (groups, some), meter)
        };
        let append = |left: Tally, right: Tally| {
            let pairs = left.distributions.into_iter().zip(right.distributions);
            Tally {
                forest: left.forest.append(right.forest, groups, largest),
                distributions: pairs.map(|(left, right)| left.append(right)).collect(),
            }
        };
        let layout = &self.prepared.layout;
        let num_kept = self.prepared.distributions.len() + self.bumps.len().min(1);
        let in_a_wave =
            self.wave_scenarios(stage, num_kept)?.map_or(1, |wave| wave / groups.size());
        let at_once = in_a_wave.min((MOST_MOMENTS / layout.len_with_gammas()) as u64).max(1);
        self.over_groups(stage, groups, (some, at_once), leaf, append)
    }

    /// [`tally_each`](Self::tally_each), with the failure of the earliest group that fails, as if
    /// they had run one at a time.
    fn tally_in_order(
        &self,
        job: &Job,
        replayer: &mut Replayer,
        (groups, some): (&Groups, Range<u64>),
        meter: &Meter,
    ) -> Result<Vec<Tally>, Stop> {
        use Error::{BranchChanged, InShock, NonFiniteInput, OutOfDomain};
        match self.tally_each(job, replayer, (groups, some.clone()), meter) {
            Err(Stop::Error(
                BranchChanged { .. } | InShock { .. } | NonFiniteInput { .. } | OutOfDomain { .. },
            )) if some.end - some.start > 1 => {
                let middle = some.start.midpoint(some.end);
                let mut tallies =
                    self.tally_in_order(job, replayer, (groups, some.start..middle), meter)?;
                tallies.extend(self.tally_in_order(
                    job,
                    replayer,
                    (groups, middle..some.end),
                    meter,
                )?);
                Ok(tallies)
            }
            other => other,
        }
    }

    fn tally_each(
        &self,
        job: &Job,
        replayer: &mut Replayer,
        (groups, some): (&Groups, Range<u64>),
        meter: &Meter,
    ) -> Result<Vec<Tally>, Stop> {
        let spans = Vec::from_iter(some.clone().map(|index| groups.get(index)));
        let kept = job.num_reported..job.num_reported + self.prepared.distributions.len();
        let summaries = match replayer {
            Replayer::Gpu(pass) => pass.summarise(&spans, kept, &self.device_feed(meter))?,
            Replayer::Cpu(worker) => (spans.iter())
                .map(|span| self.summarise(job, &mut **worker, span.clone(), kept.clone()))
                .collect::<Result<_>>()?,
        };
        let gammas = self.gamma_sums(&spans, meter)?;
        let each = some.zip(summaries).zip(gammas);
        each.map(|((index, summary), gammas)| self.tally_group(groups, index, summary, gammas))
            .collect()
    }

    /// What a GPU gives for a group, from the processor's blocks.
    fn summarise(
        &self,
        job: &Job,
        worker: &mut dyn Worker,
        group: Range<u64>,
        outputs: Range<usize>,
    ) -> Result<Summary> {
        let each = self.feed.scheme().design.scenarios_per_point();
        let mut moments = vec![Moments::default(); job.num_reported];
        let (mut kept, mut pairs) = (vec![Vec::new(); outputs.len()], Vec::new());
        self.over_cpu_blocks(job, worker, group, 0..0, |block| {
            for (output, moments) in moments.iter_mut().enumerate() {
                let mut points = block.column(output);
                if each == 2 {
                    pairs.clear();
                    pairs.extend(points.as_chunks().0.iter().map(|[a, b]| 0.5 * a + 0.5 * b));
                    points = &pairs;
                }
                *moments = moments.merge(Moments::of_each(points, each));
            }
            for (output, values) in outputs.clone().zip(&mut kept) {
                values.extend_from_slice(block.column(output));
            }
        })?;
        let mut sums = vec![0.0; job.num_sensitivities()];
        worker.take_sums(&mut sums);
        let moments = moments.into_iter().map(|own| [own.mean, own.spread]).collect();
        Ok(Summary { moments, sums, kept })
    }

    fn tally_group(
        &self,
        groups: &Groups,
        index: u64,
        Summary { moments, sums, kept }: Summary,
        gammas: Vec<f64>,
    ) -> Result<Tally, Stop> {
        let group = groups.get(index);
        let weight = group.end - group.start;
        let outputs = moments.into_iter().map(|[mean, spread]| Moments { weight, mean, spread });
        let derivatives = sums.into_iter().chain(gammas).map(|sum| Moments::of_sum(sum, weight));
        let moments = Vec::from_iter(outputs.chain(derivatives));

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
