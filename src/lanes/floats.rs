//! What the elementary functions are written against, so that each has one definition: a `Pack`
//! computes it on the processor, and the GPU engine traces it into source code.

use std::ops::{Add, BitAnd, BitOr, Mul, Not, Sub};

use super::{Lanes, Precision};

/// An operand that is either a `P` already, or one number to put in every lane of it.
pub(crate) trait Spread<P>: Copy {
    fn spread(self, like: P) -> P;
}

impl<T: Floats> Spread<T> for T {
    #[inline(always)]
    fn spread(self, _: T) -> T {
        self
    }
}

impl<T: Floats> Spread<T> for f64 {
    #[inline(always)]
    fn spread(self, like: T) -> T {
        like.constant(self)
    }
}

/// [`Lanes`] that can also be compared, rounded and chosen between. Every required method is exact
/// or correctly rounded, so all implementations that fuse multiply-adds give the same bits.
pub(crate) trait Floats:
    Lanes + Add<f64, Output = Self> + Sub<f64, Output = Self> + Mul<f64, Output = Self>
{
    type Flags: Condition<Self>;

    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    fn copysign(self, sign: impl Spread<Self>) -> Self;
    /// Fused where the instruction set can.
    fn mul_add(self, factor: impl Spread<Self>, term: impl Spread<Self>) -> Self;
    /// Always fused, in software if need be.
    fn mul_add_exact(self, factor: impl Spread<Self>, term: impl Spread<Self>) -> Self;

    fn lt(self, other: impl Spread<Self>) -> Self::Flags;
    fn le(self, other: impl Spread<Self>) -> Self::Flags;
    fn gt(self, other: impl Spread<Self>) -> Self::Flags;
    fn ge(self, other: impl Spread<Self>) -> Self::Flags;
    fn eq(self, other: impl Spread<Self>) -> Self::Flags;
    fn ne(self, other: impl Spread<Self>) -> Self::Flags;
    fn is_nan(self) -> Self::Flags;

    /// False only if no lane is NaN. It lets a formula skip the handling of NaN.
    fn may_hold_nan(self) -> bool;

    /// Whether [`mul_add`](Self::mul_add) rounds once.
    fn fuses(self) -> bool;

    fn exp(self) -> Self;
    fn ln(self) -> Self;

    /// Whether [`Lanes::exp_in_range`] is valid.
    #[inline(always)]
    fn is_in_exp_range(self) -> Self::Flags {
        self.abs().le(self.precision().exp_range())
    }

    /// Whether [`Lanes::ln_in_range`] is valid.
    #[inline(always)]
    fn is_positive_normal(self) -> Self::Flags {
        let precision: Precision = self.precision();
        self.ge(precision.least_normal()) & self.le(precision.choose(f64::MAX, f32::MAX as f64))
    }

    /// The number, moved to within `size` of zero. NaN stays NaN.
    #[inline(always)]
    fn within(self, size: f64) -> Self {
        self.constant(-size).greater(self.constant(size).lesser(self))
    }

    /// The rounded sum, and what the rounding lost (Knuth's TwoSum).
    #[inline(always)]
    fn two_sum(self, other: impl Spread<Self>) -> (Self, Self) {
        let other = other.spread(self);
        let sum = self + other;
        let share = sum - self;
        (sum, (self - (sum - share)) + (other - share))
    }

    /// The rounded product, and what the rounding lost.
    #[inline(always)]
    fn two_product(self, other: impl Spread<Self>) -> (Self, Self) {
        let other = other.spread(self);
        let product = self * other;
        if self.fuses() {
            return (product, self.mul_add(other, -product));
        }
        // Dekker's method: halves multiply exactly.
        let ((a, b), (c, d)) = (halves(self), halves(other));
        (product, (a * c - product) + a * d + b * c + b * d)
    }
}

#[inline(always)]
fn halves<T: Floats>(x: T) -> (T, T) {
    let scaled = x * 134_217_729.0; // 2²⁷ + 1
    let head = scaled - (scaled - x);
    (head, x - head)
}

/// A truth value for each lane of a `T`.
pub(crate) trait Condition<T: Floats>:
    Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
    fn select(self, then: impl Spread<T>, otherwise: impl Spread<T>) -> T;

    /// `usual` where it holds, and elsewhere what `rare` gives, which is computed only if some lane
    /// needs it. The closure must be `#[inline(always)]`, or it loses the instruction set.
    fn or_else<const K: usize>(self, usual: [T; K], rare: impl FnOnce() -> [T; K]) -> [T; K];

    /// 1 where true, and 0 elsewhere.
    #[inline(always)]
    fn to_number(self) -> T {
        self.select(1.0, 0.0)
    }
}
