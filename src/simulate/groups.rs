//! Cutting a run into groups of scenarios.
//!
//! A group is the unit of everything but arithmetic: one task for a thread, one sweep back through
//! the prologue, one sample for the sensitivities' standard errors, one chance to cancel.

use std::ops::Range;

/// With fewer groups, intervals from their spread cover too seldom: this many give 94.6%.
const FEWEST: u64 = 64;
/// With this many, a standard error is itself good to about 4%.
const PLENTY: u64 = 256;
/// Sizes are powers of two from this on, so that groups are whole blocks.
const BLOCK: u64 = 64;
const LARGEST: u64 = 1 << 14;
/// The nodes that a group should compute at most, so that progress stays smooth.
const MOST_WORK: u64 = 1 << 26;

#[derive(Clone, Debug)]
pub(super) struct Groups {
    scenarios: Range<u64>,
    size: u64,
}

impl Groups {
    /// For statistics. The size depends on nothing but the count and the `work` in a scenario.
    pub(super) fn for_statistics(count: u64, work: u64) -> Self {
        let Self { scenarios, size } = Self::new(0..count, work);
        Self { scenarios, size: size.min(count / FEWEST).max(1) }
    }

    pub(super) fn new(scenarios: Range<u64>, work: u64) -> Self {
        let count = scenarios.end - scenarios.start;
        let size = (count / PLENTY).min(MOST_WORK / work).clamp(BLOCK, LARGEST);
        Self { scenarios, size: 1 << size.ilog2() }
    }

    pub(super) fn num_scenarios(&self) -> u64 {
        self.scenarios.end - self.scenarios.start
    }

    pub(super) fn len(&self) -> u64 {
        self.num_scenarios().div_ceil(self.size)
    }

    pub(super) fn get(&self, group: u64) -> Range<u64> {
        let start = self.scenarios.start + group * self.size;
        start..start + self.size.min(self.scenarios.end - start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_tile_the_run_and_are_never_too_few() {
        for count in (1..3000).chain([16_383, 16_385, 1_000_003, 50_000_000]) {
            for work in [1, 50_000, 1 << 28] {
                let groups = Groups::for_statistics(count, work);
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
        let groups = Groups::for_statistics(u64::MAX, 1);
        assert_eq!(groups.get(groups.len() - 1).end, u64::MAX);
    }
}
