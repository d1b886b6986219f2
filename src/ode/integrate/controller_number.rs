//! The step-size controller's arithmetic, on one number or on vectors.
//!
//! No product is fused into a sum, and no function comes from the platform's maths library. So a
//! member of an ensemble takes the steps that it takes alone, on every instruction set.

use std::{
    f64::consts::{FRAC_1_SQRT_2, LN_2},
    ops::{Add, Mul, Sub},
};

use fearless_simd::Simd;

use crate::{
    Precision,
    lanes::{Lanes, Pack},
};

const FRACTION_BITS: u32 = Precision::F64.fraction_bits();
/// Adding this rounds a small number to an integer, which the sum's low bits then hold.
const ROUNDER: f64 = Precision::F64.rounder();

/// A number whose arithmetic has the same bits alone and in a vector. The methods of [`Lanes`] that
/// are built on `fused` would break that, and must not be used on it.
pub(crate) trait ControllerNumber:
    Lanes + Add<f64, Output = Self> + Sub<f64, Output = Self> + Mul<f64, Output = Self>
{
    /// The absolute value.
    #[inline(always)]
    fn size(self) -> Self {
        self.and_bits(self.pattern(u64::MAX >> 1))
    }

    /// The logarithm to base 2, to nine places, of a finite number that is not negative. At and near
    /// zero it stays about −1023.
    #[inline(always)]
    fn approx_log2(self) -> Self {
        // Write the number as 2ᵏ·m, with m from √½ to √2.
        let shifted = self.add_bits(self.pattern(1_f64.to_bits() - FRAC_1_SQRT_2.to_bits()));
        let k = shifted.exponent().add_bits(self.constant(ROUNDER)) - (ROUNDER + 1023.0);
        let fraction = shifted.and_bits(self.pattern((1 << FRACTION_BITS) - 1));
        let m = fraction.add_bits(self.constant(FRAC_1_SQRT_2));
        // ln m = 2·atanh s.
        let s = (m - 1.0) / (m + 1.0);
        let tail = s * s * cubic(s * s, [1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0]);
        k + s * (2.0 / LN_2) * (tail + 1.0)
    }

    /// 2 to a power under 1000 in size, to nine digits.
    #[inline(always)]
    fn approx_exp2(self) -> Self {
        let rounded = self + ROUNDER;
        let r = (self - (rounded - ROUNDER)) * LN_2;
        let low = cubic(r, [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0]);
        let high = cubic(r, [1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40320.0]);
        (r * (low + high * ((r * r) * (r * r))) + 1.0).add_bits(rounded.to_exponent())
    }
}

/// A cubic in `x`, with coefficients from the lowest power up. Estrin's scheme has a shorter
/// latency than Horner's.
#[inline(always)]
fn cubic<T: ControllerNumber>(x: T, [a, b, c, d]: [f64; 4]) -> T {
    (x * b + a) + (x * d + c) * (x * x)
}

impl<S: Simd, const N: usize> ControllerNumber for Pack<S, N> {}

impl ControllerNumber for f64 {}

#[cfg(test)]
mod tests {
    use super::ControllerNumber;

    #[test]
    fn the_logarithm_and_the_power_have_nine_digits() {
        for x in (-99_000..99_000).map(|i| f64::from(i) * 0.0101) {
            assert!((x.approx_exp2() / x.exp2() - 1.0).abs() < 1e-9, "{x}");
            assert!((x.exp2().approx_log2() - x).abs() < 2e-9, "{x}");
        }
        assert_eq!([0.0, 1.0].map(f64::approx_log2), [-1023.0, 0.0]);
        assert!((f64::MAX.approx_log2() - 1024.0).abs() < 2e-9);
    }
}
