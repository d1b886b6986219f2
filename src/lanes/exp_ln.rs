//! The exponential, the logarithm and powers.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use fearless_simd::Simd;

use super::{
    Flags, Pack,
    coefficients::{EXP, LN, LN_2, LN_LONG, TWO_THIRDS},
};

/// Adding this rounds a small number to an integer, which the sum's low bits then hold.
pub(super) const ROUNDER: f64 = (3_u64 << 51) as f64;

/// Up to here in size, the exponential is a normal number.
const EXP_RANGE: f64 = 708.0;

impl<S: Simd, const N: usize> Pack<S, N> {
    #[inline(always)]
    pub(crate) fn exp(self) -> Self {
        let ordinary = self.abs().le(EXP_RANGE);
        self.exp_in_range(None).unless_rare(ordinary, [self; 2], |x, _| x.exp())
    }

    /// e to the `self + tail`, as 2ᵏ·eʳ.
    #[inline(always)]
    fn exp_in_range(self, tail: Option<Self>) -> Self {
        let rounded = self.mul_add(LOG2_E, ROUNDER);
        let k = rounded - ROUNDER;
        let head = k.mul_add(-LN_2[0], self);
        let r = match tail {
            Some(tail) => head + k.mul_add(-LN_2[1], tail),
            None => k.mul_add(-LN_2[1], head),
        };
        let power = r.polynomial(&EXP).mul_add(r, 1.0).mul_add(r, 1.0);
        (power.to_bits() + (rounded.to_bits() << 52)).to_float()
    }

    #[inline(always)]
    pub(crate) fn ln(self) -> Self {
        self.ln_in_range().unless_rare(self.is_positive_normal(), [self; 2], |x, _| x.ln())
    }

    /// The logarithm of a positive normal number, from ln(1 + f) = 2 atanh(f/(2 + f)).
    #[inline(always)]
    pub(crate) fn ln_in_range(self) -> Self {
        let (k, f) = self.reduce();
        let s = f / (f + 2.0);
        let z = s * s;
        // 2s = f − s·f, so the rounding of s touches only a correction to the exact f.
        let correction = s.mul_add(z.mul_add(z.polynomial(&LN), -f), k * LN_2[1]);
        k.mul_add(LN_2[0], f + correction)
    }

    #[inline(always)]
    pub(crate) fn powf(self, exponent: Self) -> Self {
        // The exponential magnifies an error in its argument up to 708 times.
        let (ln, ln_tail) = self.ln_long();
        let (product, lost) = ln.two_product(exponent);
        let power = product.exp_in_range(Some(ln_tail.mul_add(exponent, lost)));
        let ordinary =
            self.is_positive_normal() & product.abs().le(EXP_RANGE) & exponent.abs().le(1e100);
        power.unless_rare(ordinary, [self, exponent], f64::powf)
    }

    /// The logarithm of a positive normal number as a head and a tail, good to about 64 bits.
    #[inline(always)]
    fn ln_long(self) -> (Self, Self) {
        let (k, f) = self.reduce();
        let divisor = f + 2.0;
        let divisor_tail = f - (divisor - 2.0);
        let s = f / divisor;
        let (back, lost) = s.two_product(divisor);
        let s_tail = ((f - back) - lost - s * divisor_tail) / divisor;

        let (z, z_tail) = s.two_product(s);
        let (cube, lost) = z.two_product(s);
        let cube_tail = z_tail.mul_add(s, lost);
        let (third, lost) = cube.two_product(TWO_THIRDS[0]);
        let third_tail = cube_tail.mul_add(TWO_THIRDS[0], cube.mul_add(TWO_THIRDS[1], lost));
        // The series has slope 2/(1 − z) in s, which carries the tail of s.
        let slope = z.polynomial(&[2.0; 3]);
        let rest = (cube * z).mul_add(z.polynomial(&LN_LONG), s_tail.mul_add(slope, third_tail));

        let (sum, first_lost) = (k * LN_2[0]).two_sum(s + s);
        let (sum, second_lost) = sum.two_sum(third);
        sum.two_sum(k.mul_add(LN_2[1], first_lost + second_lost) + rest)
    }

    /// The k and f for which a positive normal number is 2ᵏ·(1 + f), with √½ ≤ 1 + f < √2.
    #[inline(always)]
    fn reduce(self) -> (Self, Self) {
        const LOWEST: u64 = FRAC_1_SQRT_2.to_bits();
        const FRACTION: u64 = (1 << 52) - 1;
        let shifted = self.to_bits() + (1_f64.to_bits() - LOWEST);
        let k = ((shifted >> 52) | ROUNDER.to_bits()).to_float() - (ROUNDER + 1023.0);
        (k, ((shifted & FRACTION) + LOWEST).to_float() - 1.0)
    }

    #[inline(always)]
    fn is_positive_normal(self) -> Flags<S, N> {
        self.ge(f64::MIN_POSITIVE) & self.le(f64::MAX)
    }
}
