//! The traits of `num_traits`, so that existing generic code can be recorded.
//!
//! Every way out of them to a `bool` or a plain number leaves a guard.

use std::num::FpCategory;

use num_traits::{Float, FloatConst, FromPrimitive, Num, NumCast, One, ToPrimitive, Zero};

use super::Var;
use crate::num::{operations, pin};

macro_rules! constants {
    ($($name:ident)*) => {$(
        fn $name() -> Self {
            f64::$name().into()
        }
    )*};
}

/// Hands a method of `Float` to the inherent one of the same name.
macro_rules! inherent {
    ([] functions {
        $($(#[$doc:meta])* $op:ident $name:ident($first:ident $(, $operand:ident)*) = $value:expr;)*
    } $($other_groups:tt)*) => {
        inherent!($($name($($operand: Self),*))*);
    };
    ($($name:ident($($operand:ident: $type:ty),*))*) => {$(
        #[track_caller]
        fn $name(self $(, $operand: $type)*) -> Self {
            Var::$name(self $(, $operand)*)
        }
    )*};
}

/// As everywhere on a tape, `min` and `max` pass a NaN on, where those of `f64` drop it.
impl Float for Var {
    constants!(nan infinity neg_infinity neg_zero min_value min_positive_value max_value epsilon);
    operations!(inherent,);
    inherent!(powi(exponent: i32) recip() fract() log(base: Self) clamp(low: Self, high: Self));

    #[track_caller]
    fn abs_sub(self, other: Self) -> Self {
        self.le(other).select(0.0, self - other)
    }

    #[track_caller]
    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    #[track_caller]
    fn to_degrees(self) -> Self {
        self * 1_f64.to_degrees()
    }

    #[track_caller]
    fn to_radians(self) -> Self {
        self * 1_f64.to_radians()
    }

    #[track_caller]
    fn is_nan(self) -> bool {
        self.ne(self).branch()
    }

    #[track_caller]
    fn is_infinite(self) -> bool {
        self.abs() == f64::INFINITY
    }

    #[track_caller]
    fn is_finite(self) -> bool {
        self.abs() < f64::INFINITY
    }

    #[track_caller]
    fn is_normal(self) -> bool {
        (self.abs().ge(f64::MIN_POSITIVE) & self.abs().lt(f64::INFINITY)).branch()
    }

    #[track_caller]
    fn is_subnormal(self) -> bool {
        (self.abs().lt(f64::MIN_POSITIVE) & self.ne(0.0)).branch()
    }

    #[track_caller]
    fn classify(self) -> FpCategory {
        let category = self.value.classify();
        match category {
            FpCategory::Nan => self.is_nan(),
            FpCategory::Infinite => self.is_infinite(),
            FpCategory::Zero => self.is_zero(),
            FpCategory::Subnormal => self.is_subnormal(),
            FpCategory::Normal => self.is_normal(),
        };
        category
    }

    #[track_caller]
    fn is_sign_positive(self) -> bool {
        !self.is_sign_negative()
    }

    #[track_caller]
    fn is_sign_negative(self) -> bool {
        Var::one().copysign(self) < 0.0
    }

    #[track_caller]
    fn integer_decode(self) -> (u64, i16, i8) {
        pin(self).integer_decode()
    }
}

impl FloatConst for Var {
    constants!(E PI TAU SQRT_2 LN_2 LN_10 LOG2_E LOG2_10 LOG10_E LOG10_2);
    constants!(FRAC_1_PI FRAC_2_PI FRAC_2_SQRT_PI FRAC_1_SQRT_2);
    constants!(FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8);
}

impl Zero for Var {
    constants!(zero);

    #[track_caller]
    fn is_zero(&self) -> bool {
        *self == 0.0
    }
}

impl One for Var {
    constants!(one);

    #[track_caller]
    fn is_one(&self) -> bool {
        *self == 1.0
    }
}

impl Num for Var {
    type FromStrRadixErr = <f64 as Num>::FromStrRadixErr;

    fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
        f64::from_str_radix(text, radix).map(Into::into)
    }
}

macro_rules! conversions {
    ($($name:ident $type:ty),*; $value:expr) => {$(
        #[track_caller]
        fn $name(&self) -> Option<$type> {
            $value(*self).$name()
        }
    )*};
}

/// An integer is flat in the inputs, so it needs only a guard on the integer part.
#[track_caller]
fn integer_part(x: Var) -> f64 {
    if x.value.is_nan() {
        x.is_nan()
    } else {
        x.trunc() == x.value.trunc()
    };
    x.value
}

impl ToPrimitive for Var {
    conversions!(to_f32 f32, to_f64 f64; pin);
    conversions!(to_i8 i8, to_i16 i16, to_i32 i32, to_i64 i64, to_i128 i128, to_isize isize; integer_part);
    conversions!(to_u8 u8, to_u16 u16, to_u32 u32, to_u64 u64, to_u128 u128, to_usize usize; integer_part);
}

impl NumCast for Var {
    #[track_caller]
    fn from<N: ToPrimitive>(number: N) -> Option<Self> {
        number.to_f64().map(Into::into)
    }
}

impl FromPrimitive for Var {
    fn from_i64(number: i64) -> Option<Self> {
        NumCast::from(number)
    }

    fn from_u64(number: u64) -> Option<Self> {
        NumCast::from(number)
    }

    fn from_f64(number: f64) -> Option<Self> {
        NumCast::from(number)
    }
}
