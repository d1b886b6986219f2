//! Exponentials, logarithms and powers of a pack.

use fearless_simd::Simd;

use super::{
    Flags, Lanes, Pack, Precision,
    coefficients::{LN_2, LN_LONG, TWO_THIRDS},
    exp_ln::ln_parts,
};

const EXP_RANGE: f64 = Precision::F64.exp_range();

impl<S: Simd, const N: usize> Pack<S, N> {
    #[inline(always)]
    pub(crate) fn exp(self) -> Self {
        if self.abs().le(EXP_RANGE).all() { self.exp_in_range(None) } else { self.exp_anywhere() }
    }

    #[inline(always)]
    pub(crate) fn ln(self) -> Self {
        if self.is_positive_normal().all() { self.ln_in_range() } else { self.ln_anywhere() }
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
        let (k, f) = ln_parts(self);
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

    #[inline(always)]
    fn is_positive_normal(self) -> Flags<S, N> {
        self.ge(f64::MIN_POSITIVE) & self.le(f64::MAX)
    }
}
