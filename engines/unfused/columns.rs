//! Numbers and sets with one entry for each lane of a block.

/// The points in a block: enough to spread the cost of decoding an instruction, and few enough that
/// a chain's value stays in registers.
pub(crate) const LANES: usize = 32;

/// A number for each lane.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(crate) struct LaneColumn(pub(crate) [f64; LANES]);

/// Writes one point's numbers to its lane of the columns.
#[inline(always)]
pub(crate) fn write_lane(all: &mut [LaneColumn], lane: usize, own: &[f64]) {
    all.iter_mut().zip(own).for_each(|(all, &own)| all.0[lane] = own);
}

/// Reads one point's numbers from its lane of the columns.
#[inline(always)]
pub(crate) fn read_lane(all: &[LaneColumn], lane: usize, own: &mut [f64]) {
    own.iter_mut().zip(all).for_each(|(own, all)| *own = all.0[lane]);
}

/// A set of lanes. As an iterator, it gives them in rising order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LaneSet(u32);

const _: () = assert!(LANES == u32::BITS as usize);

impl LaneSet {
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn contains(self, lane: usize) -> bool {
        self.0 & 1 << lane != 0
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// A column that is 1 in these lanes and 0 in the others.
    pub(crate) fn mask(self) -> LaneColumn {
        let mut mask = LaneColumn([1.0; LANES]);
        Self(!self.0).for_each(|lane| mask.0[lane] = 0.0);
        mask
    }

    pub(crate) fn set(&mut self, lane: usize, present: bool) {
        self.0 = self.0 & !(1 << lane) | u32::from(present) << lane;
    }
}

impl Iterator for LaneSet {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lane = (self.0 != 0).then(|| self.0.trailing_zeros() as usize % LANES)?;
        self.0 &= self.0 - 1;
        Some(lane)
    }
}
