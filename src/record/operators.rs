//! Rust's operators on [`Var`].

use std::{
    cmp::Ordering,
    iter::{Product, Sum},
    ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign},
};

use super::Var;
use crate::{Mask, Op, num::Number};

impl From<&Var> for Var {
    fn from(var: &Var) -> Self {
        *var
    }
}

impl From<&f64> for Var {
    fn from(value: &f64) -> Self {
        Self::from(*value)
    }
}

macro_rules! arithmetic {
    ($($op:ident $method:ident $assign:ident $assign_method:ident,)*) => {$(
        arithmetic!(@binary $op $method, Var: Var, &Var, f64, &f64);
        arithmetic!(@binary $op $method, &Var: Var, &Var, f64, &f64);
        arithmetic!(@binary $op $method, f64: Var, &Var);
        arithmetic!(@binary $op $method, &f64: Var, &Var);

        impl<R: Into<Var>> $assign<R> for Var {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                *self = self.$method(other.into());
            }
        }
    )*};
    (@binary $op:ident $method:ident, $left:ty: $($right:ty),*) => {$(
        impl $op<$right> for $left {
            type Output = Var;
            #[track_caller]
            fn $method(self, other: $right) -> Var {
                Var::apply(Op::$op, [self.into(), other.into(), other.into()])
            }
        }
    )*};
}
arithmetic! {
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign,
    Rem rem RemAssign rem_assign,
}

impl Neg for Var {
    type Output = Var;
    #[track_caller]
    fn neg(self) -> Var {
        Var::apply(Op::Neg, [self; 3])
    }
}

impl Neg for &Var {
    type Output = Var;
    #[track_caller]
    fn neg(self) -> Var {
        -*self
    }
}

macro_rules! folds {
    ($($trait:ident $method:ident $identity:literal $assign:tt,)*) => {$(
        impl<T: Into<Var>> $trait<T> for Var {
            #[track_caller]
            fn $method<I: Iterator<Item = T>>(items: I) -> Var {
                let mut total = Var::from($identity);
                for item in items {
                    total $assign item;
                }
                total
            }
        }
    )*};
}
// A sum starts from −0.0, as that of `f64` does: only that zero folds away.
folds! {
    Sum sum -0.0 +=,
    Product product 1.0 *=,
}

impl Mask<Var> {
    /// The answer in the recorded run, with a guard that holds every replay to it.
    #[track_caller]
    pub(super) fn branch(self) -> bool {
        Var::holds(self.0, false)
    }
}

/// Every method is written out, because a provided one would report the standard library's line.
macro_rules! comparisons {
    ($($left:ty, $right:ty;)*) => {$(
        /// Records a guard: see [`Var`].
        #[allow(clippy::partialeq_ne_impl)]
        impl PartialEq<$right> for $left {
            comparisons!(@methods $right: eq ne);
        }

        /// Records a guard: see [`Var`].
        impl PartialOrd<$right> for $left {
            comparisons!(@methods $right: lt le gt ge);

            #[track_caller]
            fn partial_cmp(&self, other: &$right) -> Option<Ordering> {
                let (x, y) = (Var::from(self), Var::from(other));
                let order = x.value.partial_cmp(&y.value);
                match order {
                    Some(Ordering::Less) => x.lt(y),
                    Some(Ordering::Equal) => x.eq(y),
                    Some(Ordering::Greater) => x.gt(y),
                    None => x.le(y) | x.gt(y),
                }
                .branch();
                order
            }
        }
    )*};
    (@methods $right:ty: $($method:ident)*) => {$(
        #[track_caller]
        fn $method(&self, other: &$right) -> bool {
            Var::from(self).$method(other).branch()
        }
    )*};
}
comparisons! {
    Var, Var;
    Var, f64;
    f64, Var;
}
