//! Cutting a run into groups of scenarios.
//!
//! A group is the unit of everything but arithmetic: one task for a thread, one sweep back through
//! the prologue, one sample for the sensitivities' standard errors, one chance to cancel.

use std::ops::Range;

use crate::sample::Design;

/// With fewer groups, intervals from their spread cover too seldom: this many give 94.6%.
const FEWEST: u64 = 64;
/// With this many, a standard error is itself good to about 4%.
const PLENTY: u64 = 256;
/// A node of the prologue costs some ten of a scenario, so groups grow until it has this many each.
const WORK_PER_PROLOGUE_NODE: u64 = 512;
/// This many nodes are lost in a group's other costs.
const SLIGHT_PROLOGUE: u64 = 256;
/// Sizes are powers of two from this on, so that groups are whole blocks.
const BLOCK: u64 = 64;
const LARGEST: u64 = 1 << 14;
/// The nodes that a group should compute at most, so that progress stays smooth.
const MOST_WORK: u64 = 1 << 26;
/// And at least, so that handing it out costs next to nothing.
const LEAST_WORK: u64 = 1 << 16;

#[derive(Clone, Debug)]
pub(crate) struct Groups {
    scenarios: Range<u64>,
    size: u64,
    design: Design,
    /// Under Sobol, the scrambles and the groups in each, a power of two. Groups are then as equal
    /// as they can be, and from one to two times the size.
    scrambles: Option<(u64, u64)>,
}

/// The numbers of independent samples that standard errors rest on.
#[derive(Clone, Copy)]
pub(crate) struct SampleCounts {
    /// For an output: scenarios, antithetic pairs or Sobol scrambles.
    pub(crate) values: u64,
    /// For a derivative, which is known only as a sum over each group: groups or Sobol scrambles.
    pub(crate) derivatives: u64,
}

impl SampleCounts {
    pub(crate) fn both(count: u64) -> Self {
        Self { values: count, derivatives: count }
    }
}

impl Groups {
    /// For statistics. The size depends on nothing but the count, the `work` in a scenario, and the
    /// nodes that are `shared`.
    pub(crate) fn for_statistics(count: u64, work: u64, prologue: u64, design: Design) -> Self {
        let each = design.scenarios_per_point();
        let prologue = prologue.saturating_sub(SLIGHT_PROLOGUE);
        let size =
            (count / PLENTY).max((WORK_PER_PROLOGUE_NODE * prologue / work).min(count / FEWEST));
        let size = whole_blocks(size, work).min(count / FEWEST);
        Self::of_run(count, (size / each).max(1) * each, design)
    }

    /// `size` and `count` are whole points of the design.
    pub(crate) fn of_run(count: u64, size: u64, design: Design) -> Self {
        let each = |scrambles: u64| (scrambles, 1 << (count / scrambles / size).max(1).ilog2());
        Self { scenarios: 0..count, size, design, scrambles: design.scrambles(count).map(each) }
    }

    /// For a run in which one scenario stands for all.
    pub(crate) fn of_one() -> Self {
        Self::of_run(1, 1, Design::default())
    }

    /// Where there need only be enough to go round the threads.
    pub(crate) fn for_rows(scenarios: Range<u64>, work: u64) -> Self {
        let size = ((scenarios.end - scenarios.start) / FEWEST).max(LEAST_WORK / work);
        Self::of_size(scenarios, whole_blocks(size, work))
    }

    pub(crate) fn of_size(scenarios: Range<u64>, size: u64) -> Self {
        Self { scenarios, size, design: Design::default(), scrambles: None }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// The scenarios that make one sample of an output, unless only scrambles are independent.
    fn scenarios_per_point(&self) -> u64 {
        self.design.scenarios_per_point()
    }

    /// How many groups make one scramble, within which their spread says nothing of the error.
    pub(crate) fn per_scramble(&self) -> Option<u64> {
        self.scrambles.map(|(_, groups)| groups)
    }

    /// The independent samples behind an output's spread, and those behind a derivative's.
    pub(crate) fn samples(&self) -> SampleCounts {
        match self.scrambles {
            Some((scrambles, _)) => SampleCounts::both(scrambles),
            None => SampleCounts {
                values: self.scenarios.end / self.scenarios_per_point(),
                derivatives: self.len(),
            },
        }
    }

    /// The groups of one of `count` shards, which are numbered from one.
    pub(crate) fn of_shard(&self, shard: u32, count: u32) -> Range<u64> {
        let end =
            |shard: u32| (u128::from(self.len()) * u128::from(shard) / u128::from(count)) as u64;
        end(shard - 1)..end(shard)
    }

    /// The scenarios of some groups, of which there is at least one.
    pub(crate) fn span(&self, groups: Range<u64>) -> Range<u64> {
        self.get(groups.start).start..self.get(groups.end - 1).end
    }

    pub(crate) fn len(&self) -> u64 {
        match self.scrambles {
            Some((scrambles, groups)) => scrambles * groups,
            None => (self.scenarios.end - self.scenarios.start).div_ceil(self.size),
        }
    }

    pub(crate) fn get(&self, group: u64) -> Range<u64> {
        if self.scrambles.is_some() {
            let each = self.scenarios_per_point();
            let points = u128::from(self.scenarios.end / each);
            let start = |group: u64| (u128::from(group) * points / u128::from(self.len())) as u64;
            return start(group) * each..start(group + 1) * each;
        }
        let start = self.scenarios.start + group * self.size;
        start..start + self.size.min(self.scenarios.end - start)
    }
}

/// The power of two at or below `size`, within the limits.
fn whole_blocks(size: u64, work: u64) -> u64 {
    1 << size.min(MOST_WORK / work).clamp(BLOCK, LARGEST).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_tile_the_run_and_are_never_too_few() {
        for count in (1..3000).chain([16_383, 16_385, 1_000_003, 50_000_000]) {
            for work in [1, 50_000, 1 << 28] {
                let groups = Groups::for_statistics(count, work, 20_000, Design::default());
                assert!(groups.len() >= FEWEST.min(count), "{groups:?}");
                let end = (0..groups.len()).map(|g| groups.get(g)).fold(0, |next, group| {
                    assert!(group.start == next && !group.is_empty(), "{groups:?}");
                    group.end
                });
                assert_eq!(end, count);
            }
        }
    }

    #[test]
    fn the_largest_run_does_not_overflow() {
        let groups = Groups::for_statistics(u64::MAX, 1, 0, Design::default());
        assert_eq!(groups.get(groups.len() - 1).end, u64::MAX);
    }
}
