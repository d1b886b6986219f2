//! Rust's comparison operators on [`Var`], which record guards.

use std::cmp::Ordering;

use super::Var;
use crate::{Mask, num::Number};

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
