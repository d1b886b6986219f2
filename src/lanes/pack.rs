//! Several hardware vectors that act as one, so that their latencies overlap.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use fearless_simd::{Simd, prelude::*};

use super::{Lanes, Precision};

/// `N` vectors of `f64`.
#[derive(Clone, Copy)]
pub(crate) struct Pack<S: Simd, const N: usize>([S::f64s; N]);

/// The lanes of a [`Pack`], as `u64`.
#[derive(Clone, Copy)]
pub(crate) struct Bits<S: Simd, const N: usize>(pub(super) [S::u64s; N]);

/// A truth value for each lane of a [`Pack`].
#[derive(Clone, Copy)]
pub(crate) struct Flags<S: Simd, const N: usize>([S::mask64s; N]);

/// `array::from_fn` without the closure, which might be compiled without the instruction set.
macro_rules! each {
    ($i:ident => $vector:expr) => {{
        let $i = 0;
        let mut vectors = [$vector; N];
        for $i in 1..N {
            vectors[$i] = $vector;
        }
        vectors
    }};
}
pub(super) use each;

/// An operand that is either a `P` already, or one number to put in every lane of it.
pub(crate) trait Spread<P>: Copy {
    fn spread(self, like: P) -> P;
}

macro_rules! spread {
    ($pack:ident, $number:ty, $vector:ident) => {
        impl<S: Simd, const N: usize> $pack<S, N> {
            #[inline(always)]
            pub(crate) fn splat(simd: S, number: $number) -> Self {
                Self([S::$vector::splat(simd, number); N])
            }
        }
        impl<S: Simd, const N: usize> Spread<Self> for $pack<S, N> {
            #[inline(always)]
            fn spread(self, _: Self) -> Self {
                self
            }
        }
        impl<S: Simd, const N: usize> Spread<$pack<S, N>> for $number {
            #[inline(always)]
            fn spread(self, like: $pack<S, N>) -> $pack<S, N> {
                $pack::splat(like.0[0].token(), self)
            }
        }
    };
}
spread!(Pack, f64, f64s);
spread!(Bits, u64, u64s);

impl<S: Simd, const N: usize> Spread<Self> for Flags<S, N> {
    #[inline(always)]
    fn spread(self, _: Self) -> Self {
        self
    }
}

macro_rules! operators {
    ($pack:ident: $($trait:ident $method:ident),*) => {$(
        impl<S: Simd, const N: usize, R: Spread<Self>> $trait<R> for $pack<S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: R) -> Self {
                let other = other.spread(self);
                Self(each!(i => self.0[i].$method(other.0[i])))
            }
        }
    )*};
}
operators!(Pack: Add add, Sub sub, Mul mul, Div div);
operators!(Bits: Add add, Sub sub, Mul mul, BitAnd bitand, BitOr bitor, BitXor bitxor);
operators!(Flags: BitAnd bitand, BitOr bitor);

macro_rules! shifts {
    ($($trait:ident $method:ident),*) => {$(
        impl<S: Simd, const N: usize> $trait<u32> for Bits<S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, places: u32) -> Self {
                Self(each!(i => self.0[i].$method(places)))
            }
        }
    )*};
}
shifts!(Shl shl, Shr shr);

impl<S: Simd, const N: usize> Neg for Pack<S, N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(each!(i => -self.0[i]))
    }
}

impl<S: Simd, const N: usize> Not for Flags<S, N> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Self(each!(i => !self.0[i]))
    }
}

/// Methods that hand each vector to the method of `fearless_simd` named after the `=`.
macro_rules! lanewise {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),*) -> $result:ident = $method:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name(self $(, $operand: impl Spread<Self>)*) -> $result<S, N> {
            $(let $operand = $operand.spread(self);)*
            $result(each!(i => self.0[i].$method($($operand.0[i]),*)))
        }
    )*};
}

impl<S: Simd, const N: usize> Pack<S, N> {
    const WIDTH: usize = <S::f64s as SimdBase<S>>::LEN;
    pub(crate) const LANES: usize = N * Self::WIDTH;

    lanewise! {
        abs() -> Pack = abs;
        sqrt() -> Pack = sqrt;
        floor() -> Pack = floor;
        ceil() -> Pack = ceil;
        trunc() -> Pack = trunc;
        copysign(sign) -> Pack = copysign;
        /// Fused where the instruction set can.
        mul_add(factor, term) -> Pack = mul_add;
        /// Always fused, in software if need be.
        mul_add_exact(factor, term) -> Pack = mul_add_precise;
        lt(other) -> Flags = simd_lt;
        le(other) -> Flags = simd_le;
        gt(other) -> Flags = simd_gt;
        ge(other) -> Flags = simd_ge;
        eq(other) -> Flags = simd_eq;
        ne(other) -> Flags = simd_ne;
        is_nan() -> Flags = is_nan;
        to_bits() -> Bits = bitcast;
    }

    /// Reads the first [`Self::LANES`] numbers.
    #[inline(always)]
    pub(crate) fn load(simd: S, from: &[f64]) -> Self {
        let from = &from[..Self::LANES];
        Self(each!(i => S::f64s::from_slice(simd, &from[i * Self::WIDTH..][..Self::WIDTH])))
    }

    /// Writes the first [`Self::LANES`] numbers.
    #[inline(always)]
    pub(crate) fn store(self, to: &mut [f64]) {
        let to = &mut to[..Self::LANES];
        for i in 0..N {
            self.0[i].store_slice(&mut to[i * Self::WIDTH..][..Self::WIDTH]);
        }
    }

    #[inline(always)]
    pub(crate) fn lane(&self, lane: usize) -> f64 {
        self.0[lane / Self::WIDTH][lane % Self::WIDTH]
    }

    /// The first `count` lanes, and zero in the others.
    #[inline(always)]
    pub(crate) fn first(self, count: usize) -> Self {
        // Floats in [1, 2) are ordered as their fractions are.
        let lanes = Bits::<S, N>::lane_numbers(self.0[0].token()) | 1_f64.to_bits();
        lanes.to_float().lt(f64::from_bits(1_f64.to_bits() + count as u64)).select(self, 0.0)
    }

    /// The sum of the `N` vectors.
    #[inline(always)]
    pub(crate) fn fold(mut self) -> Pack<S, 1> {
        const { assert!(N.is_power_of_two()) };
        let mut half = N / 2;
        while half > 0 {
            for i in 0..half {
                self.0[i] += self.0[i + half];
            }
            half /= 2;
        }
        Pack([self.0[0]])
    }

    /// True if a lane is NaN, and perhaps if infinities of both signs occur. Cheaper than asking
    /// each vector.
    #[inline(always)]
    pub(crate) fn may_hold_nan(self) -> bool {
        self.fold().is_nan().any()
    }

    /// The rounded sum, and what the rounding lost.
    #[inline(always)]
    pub(crate) fn two_sum(self, other: Self) -> (Self, Self) {
        let sum = self + other;
        let share = sum - self;
        (sum, (self - (sum - share)) + (other - share))
    }

    /// The rounded product, and what the rounding lost.
    #[inline(always)]
    pub(crate) fn two_product(self, other: impl Spread<Self>) -> (Self, Self) {
        let other = other.spread(self);
        let product = self * other;
        if !matches!(self.0[0].token().level(), fearless_simd::Level::Fallback(_)) {
            return (product, self.mul_add(other, -product));
        }
        // Dekker's method: halves multiply exactly.
        let ((a, b), (c, d)) = (self.halves(), other.halves());
        (product, (a * c - product) + a * d + b * c + b * d)
    }

    #[inline(always)]
    fn halves(self) -> (Self, Self) {
        let scaled = self * 134_217_729.0; // 2²⁷ + 1
        let head = scaled - (scaled - self);
        (head, self - head)
    }

    /// Keeps the `ordinary` lanes, and asks `scalar` for the others. This lets a vector function
    /// leave overflow, NaN and the like to the standard library.
    #[inline(always)]
    pub(crate) fn unless_rare(
        self,
        ordinary: Flags<S, N>,
        [x, y]: [Self; 2],
        scalar: fn(f64, f64) -> f64,
    ) -> Self {
        if ordinary.all() {
            return self;
        }
        // Copies, so that only this path needs the vectors in memory.
        let mut patched = Self(each!(i => self.0[i]));
        let operands = [Self(each!(i => x.0[i])), Self(each!(i => y.0[i]))];
        patched.patch(&ordinary.to_number(), &operands, scalar);
        patched
    }

    #[cold]
    #[inline(never)]
    fn patch(&mut self, keep: &Self, [x, y]: &[Self; 2], scalar: fn(f64, f64) -> f64) {
        for lane in (0..Self::LANES).filter(|&lane| keep.lane(lane) == 0.0) {
            self.0[lane / Self::WIDTH][lane % Self::WIDTH] = scalar(x.lane(lane), y.lane(lane));
        }
    }
}

impl<S: Simd, const N: usize> Lanes for Pack<S, N> {
    #[inline(always)]
    fn precision(self) -> Precision {
        Precision::F64
    }

    #[inline(always)]
    fn pattern(self, bits: u64) -> Self {
        f64::from_bits(bits).spread(self)
    }

    #[inline(always)]
    fn fused(self, factor: Self, term: Self) -> Self {
        self.mul_add(factor, term)
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        self.lt(limit).select(then, otherwise)
    }

    #[inline(always)]
    fn add_bits(self, other: Self) -> Self {
        (self.to_bits() + other.to_bits()).to_float()
    }

    #[inline(always)]
    fn and_bits(self, other: Self) -> Self {
        (self.to_bits() & other.to_bits()).to_float()
    }

    #[inline(always)]
    fn to_exponent(self) -> Self {
        (self.to_bits() << self.precision().fraction_bits()).to_float()
    }

    #[inline(always)]
    fn exponent(self) -> Self {
        (self.to_bits() >> self.precision().fraction_bits()).to_float()
    }
}

impl<S: Simd, const N: usize> Bits<S, N> {
    lanewise! {
        eq(other) -> Flags = simd_eq;
        to_float() -> Pack = bitcast;
    }

    /// 0, 1, 2, … across the lanes.
    #[inline(always)]
    pub(crate) fn lane_numbers(simd: S) -> Self {
        let width = Pack::<S, N>::WIDTH;
        let first = S::u64s::from_slice(simd, &[0, 1, 2, 3, 4, 5, 6, 7][..width]);
        Self(each!(i => first + (i * width) as u64))
    }
}

impl<S: Simd> Bits<S, 2> {
    /// The even numbers across the first vector, and the odd ones across the second.
    #[inline(always)]
    pub(crate) fn alternate_lane_numbers(simd: S) -> Self {
        let evens = Self::lane_numbers(simd).0[0] << 1;
        Self([evens, evens + 1])
    }
}

impl<S: Simd, const N: usize> Flags<S, N> {
    #[inline(always)]
    pub(crate) fn select(
        self,
        then: impl Spread<Pack<S, N>>,
        otherwise: impl Spread<Pack<S, N>>,
    ) -> Pack<S, N> {
        let like = Pack::splat(self.0[0].token(), 0.0);
        let (then, otherwise) = (then.spread(like), otherwise.spread(like));
        Pack(each!(i => self.0[i].select(then.0[i], otherwise.0[i])))
    }

    /// 1 where true, and 0 elsewhere.
    #[inline(always)]
    pub(crate) fn to_number(self) -> Pack<S, N> {
        self.select(1.0, 0.0)
    }

    #[inline(always)]
    pub(crate) fn any(self) -> bool {
        let mut any = self.0[0];
        for i in 1..N {
            any |= self.0[i];
        }
        any.any_true()
    }

    #[inline(always)]
    pub(crate) fn all(self) -> bool {
        let mut all = self.0[0];
        for i in 1..N {
            all &= self.0[i];
        }
        all.all_true()
    }
}
