//! A plain `f64` as one lane.

use super::{Lanes, Precision};

const FRACTION_BITS: u32 = Precision::F64.fraction_bits();

impl Lanes for f64 {
    #[inline(always)]
    fn precision(self) -> Precision {
        Precision::F64
    }

    #[inline(always)]
    fn pattern(self, bits: u64) -> Self {
        Self::from_bits(bits)
    }

    #[inline(always)]
    fn fused(self, factor: Self, term: Self) -> Self {
        self.mul_add(factor, term)
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        if self < limit { then } else { otherwise }
    }

    #[inline(always)]
    fn add_bits(self, other: Self) -> Self {
        Self::from_bits(self.to_bits().wrapping_add(other.to_bits()))
    }

    #[inline(always)]
    fn and_bits(self, other: Self) -> Self {
        Self::from_bits(self.to_bits() & other.to_bits())
    }

    #[inline(always)]
    fn to_exponent(self) -> Self {
        Self::from_bits(self.to_bits() << FRACTION_BITS)
    }

    #[inline(always)]
    fn exponent(self) -> Self {
        Self::from_bits(self.to_bits() >> FRACTION_BITS)
    }
}
