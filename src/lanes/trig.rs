//! Sine and cosine.

use std::f64::consts::FRAC_2_PI;

use fearless_simd::Simd;

use super::{
    Flags, Lanes, Pack, Precision,
    coefficients::{COS, HALF_PI, SIN},
};

const ROUNDER: f64 = Precision::F64.rounder();

impl<S: Simd, const N: usize> Pack<S, N> {
    #[inline(always)]
    pub(crate) fn sin(self) -> Self {
        let (sine, ordinary) = self.sin_turned(0);
        // The reduction loses the sign of a zero.
        self.eq(0.0).select(self, sine).unless_rare(ordinary, [self; 2], |x, _| x.sin())
    }

    #[inline(always)]
    pub(crate) fn cos(self) -> Self {
        let (cosine, ordinary) = self.sin_turned(1);
        cosine.unless_rare(ordinary, [self; 2], |x, _| x.cos())
    }

    /// sin(self + quarters·π/2), and the lanes in which the reduction kept every digit.
    #[inline(always)]
    fn sin_turned(self, quarters: u64) -> (Self, Flags<S, N>) {
        let rounded = self.mul_add(FRAC_2_PI, ROUNDER);
        let k = rounded - ROUNDER;
        let (head, lost) = k.mul_add(-HALF_PI[0], self).two_sum(k * -HALF_PI[1]);
        let (r, tail) = head.two_sum(k.mul_add(-HALF_PI[2], lost));
        let ordinary = self.abs().le(1e6) & r.abs().ge(self.abs() * 1e-18);

        let (sine, cosine) = r.sin_cos_in_octant();
        let quadrant = rounded.to_bits() + quarters;
        let unsigned =
            (quadrant & 1).eq(0).select(tail.mul_add(cosine, sine), (-tail).mul_add(sine, cosine));
        ((unsigned.to_bits() ^ ((quadrant & 2) << 62)).to_float(), ordinary)
    }

    /// The sine and cosine of an angle no larger than π/4.
    #[inline(always)]
    fn sin_cos_in_octant(self) -> (Self, Self) {
        let z = self * self;
        let sine = (self * z).mul_add(z.polynomial(&SIN), self);
        let cosine = z.polynomial(&COS).mul_add(z, -0.5).mul_add(z, 1.0);
        (sine, cosine)
    }
}
