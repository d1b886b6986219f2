//! Packs of `f32`, in which the sampler shapes its normals.

use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::{Simd, prelude::*};

use super::{
    Bits, Element, Lanes, Precision,
    coefficients::QUARTER_SINE,
    pack::{each, unrolled},
};

/// [`Lanes`] of `f32` that may hold random 32-bit words, with what it takes to make numbers of those.
pub(crate) trait Words: Lanes {
    /// The bits, as an integer under 2³¹, to the nearest float.
    fn integer(self) -> Self;

    fn xor_bits(self, other: Self) -> Self;
}

/// sin(π/2 · t) in `f32`, for a size up to 1.
#[inline(always)]
pub(crate) fn quarter_sine<L: Lanes>(t: L) -> L {
    (t * t).polynomial(&QUARTER_SINE) * t
}

/// `N` vectors of `f32`. Every operation rounds as IEEE 754 says, so all instruction sets agree.
#[derive(Clone, Copy)]
pub(crate) struct Singles<S: Simd, const N: usize>([S::f32s; N]);

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<S: Simd, const N: usize> $trait for Singles<S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(each!(i => self.0[i].$method(other.0[i])))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd, const N: usize> Neg for Singles<S, N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(each!(i => -self.0[i]))
    }
}

impl<S: Simd, const N: usize> Singles<S, N> {
    const WIDTH: usize = <S::f32s as SimdBase<S>>::LEN;
    pub(crate) const LANES: usize = N * Self::WIDTH;

    #[inline(always)]
    pub(crate) fn load(simd: S, from: &[f32]) -> Self {
        let from = &from[..Self::LANES];
        Self(each!(i => S::f32s::from_slice(simd, &from[i * Self::WIDTH..][..Self::WIDTH])))
    }

    #[inline(always)]
    pub(crate) fn store(self, to: &mut [f32]) {
        let to = &mut to[..Self::LANES];
        unrolled!(i in 0..N => self.0[i].store_slice(&mut to[i * Self::WIDTH..][..Self::WIDTH]));
    }

    /// Writes the products with `other`, which in `f64` are exact.
    #[inline(always)]
    pub(crate) fn store_product<E: Element>(self, other: Self, to: &mut [E]) {
        if E::PRECISION == Precision::F32 {
            return (self * other).store(bytemuck::cast_slice_mut(to));
        }
        let to: &mut [f64] = bytemuck::cast_slice_mut(&mut to[..Self::LANES]);
        for i in 0..N {
            let (low, high) = to[i * Self::WIDTH..][..Self::WIDTH].split_at_mut(Self::WIDTH / 2);
            let (x, y) = (self.0[i].widen(), other.0[i].widen());
            (x.0 * y.0).store_slice(low);
            (x.1 * y.1).store_slice(high);
        }
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        Self(each!(i => self.0[i].sqrt()))
    }

    #[inline(always)]
    fn bits(self, vector: usize) -> S::u32s {
        self.0[vector].bitcast()
    }
}

impl<S: Simd, const N: usize> Words for Singles<S, N> {
    #[inline(always)]
    fn integer(self) -> Self {
        Self(each!(i => self.0[i].bitcast::<S::i32s>().to_float()))
    }

    #[inline(always)]
    fn xor_bits(self, other: Self) -> Self {
        Self(each!(i => (self.bits(i) ^ other.bits(i)).bitcast()))
    }
}

impl<S: Simd> Singles<S, 1> {
    /// The low halves of the two vectors' lanes, taken in turn.
    #[inline(always)]
    pub(crate) fn interleaved(Bits([evens, odds]): Bits<S, 2>) -> Self {
        let (low, high) =
            if cfg!(target_endian = "little") { (evens, odds) } else { (odds, evens) };
        Self([((low & u64::from(u32::MAX)) | (high << 32)).bitcast()])
    }
}

impl<S: Simd, const N: usize> Lanes for Singles<S, N> {
    #[inline(always)]
    fn precision(self) -> Precision {
        Precision::F32
    }

    #[inline(always)]
    fn pattern(self, bits: u64) -> Self {
        Self([S::f32s::splat(self.0[0].token(), f32::from_bits(bits as u32)); N])
    }

    #[inline(always)]
    fn fused(self, factor: Self, term: Self) -> Self {
        Self(each!(i => self.0[i].mul_add_precise(factor.0[i], term.0[i])))
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        Self(each!(i => self.0[i].simd_lt(limit.0[i]).select(then.0[i], otherwise.0[i])))
    }

    #[inline(always)]
    fn add_bits(self, other: Self) -> Self {
        Self(each!(i => (self.bits(i) + other.bits(i)).bitcast()))
    }

    #[inline(always)]
    fn and_bits(self, other: Self) -> Self {
        Self(each!(i => (self.bits(i) & other.bits(i)).bitcast()))
    }

    #[inline(always)]
    fn to_exponent(self) -> Self {
        Self(each!(i => (self.bits(i) << self.precision().fraction_bits()).bitcast()))
    }

    #[inline(always)]
    fn exponent(self) -> Self {
        Self(each!(i => (self.bits(i) >> self.precision().fraction_bits()).bitcast()))
    }
}
