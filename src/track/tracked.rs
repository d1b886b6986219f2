//! The number that records inside a window, and computes plainly outside.

use std::{fmt, marker::PhantomData, panic::Location};

use num_traits::{One, Zero};

use super::transcript::{
    Branch, RawValue, Transcript, ValueId, in_window, is_constant, new_leaf, record,
};
use crate::{
    Op, Plain, Real,
    num::{Demand, Number, comparisons, constant, operations, operators, pin, real_methods},
};

/// A value and an identity. Inside a [`window`](crate::window) its arithmetic is recorded, and
/// outside it is plain.
///
/// Whatever comes from outside the open window is a variable with a gradient of its own. A copy is
/// the same variable, so make an array with `map(Tracked::new)` rather than by repeating one.
///
/// ```
/// use respool::{Tracked, window};
///
/// let mut x = Tracked::new(5.0);
/// for _ in 0..100 {
///     let (loss, window) = window(|| (x - 3.0).powi(2))?;
///     x -= 0.25 * window.backward(loss)?.of(x);
/// }
/// assert_eq!(x.value(), 3.0);
/// # Ok::<(), respool::Error>(())
/// ```
///
/// It stays on its thread, since another thread's work would not reach the window:
///
/// ```compile_fail,E0277
/// let x = respool::Tracked::new(2.0);
/// respool::window(|| std::thread::spawn(move || (x * x).value()).join());
/// ```
#[derive(Clone, Copy)]
pub struct Tracked<F = f64> {
    value: F,
    id: ValueId,
    not_send: PhantomData<*const ()>,
}

impl<F: Plain> Tracked<F> {
    /// A new variable.
    #[inline]
    pub fn new(value: F) -> Self {
        Self { value, id: new_leaf(), not_send: PhantomData }
    }

    /// The value, as plain data, which has no history. If a window reads it so, the tape that it is
    /// [frozen](crate::Window::freeze) into replays only where the value is the same.
    #[inline]
    #[track_caller]
    pub fn value(self) -> F {
        pin(self);
        self.value
    }

    /// Assigns plain data. That makes it a new variable, apart from its copies, so read its gradient
    /// first.
    #[inline]
    pub fn set(&mut self, value: F) {
        *self = Self::new(value);
    }

    operations!(real_methods, pub);

    #[inline]
    #[track_caller]
    fn guard(self, expected: bool, pins: bool, demand: Option<Demand>) {
        let at = Location::caller();
        in_window(|transcript| {
            transcript.branch(self.raw(), at, |mask| Branch { mask, expected, pins, demand, at });
            self.id
        });
    }

    #[inline(always)]
    pub(super) fn raw(self) -> RawValue {
        RawValue { value: self.value.widen(), id: self.id }
    }
}

operators!([F: Plain] Tracked<F>);
comparisons!([F: Plain] Tracked<F>);

impl<F: Plain> Real for Tracked<F> {}

impl<F: Plain> Number for Tracked<F> {
    const RECORDS: bool = true;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn apply(op: Op, [x, y, z]: [Self; 3]) -> Self {
        let (at, [x, y, z]) = (Location::caller(), [x.raw(), y.raw(), z.raw()]);
        let value = F::narrow(op.evaluate([x.value, y.value, z.value]));
        let id = match op.arity() {
            1 => record(op, [x], value.widen(), at),
            2 => record(op, [x, y], value.widen(), at),
            _ => record(op, [x, y, z], value.widen(), at),
        };
        Self { value, id, not_send: PhantomData }
    }

    fn known(number: Self) -> Option<f64> {
        is_constant(number.id).then(|| number.value.widen())
    }

    fn primal(number: Self) -> f64 {
        number.value.widen()
    }

    fn not_finite(number: Self) -> Option<f64> {
        f64::not_finite(number.value.widen())
    }

    #[inline]
    fn holds(mask: Self, pins: bool) -> bool {
        let holds = mask.value.widen() != 0.0;
        mask.guard(holds, pins, None);
        holds
    }

    fn demand(mask: Self, demand: Demand) {
        mask.guard(true, false, Some(demand));
    }
}

impl<F: Plain> From<f64> for Tracked<F> {
    /// The nearest value: a constant inside a window, and a new variable outside.
    #[inline]
    fn from(value: f64) -> Self {
        Self {
            value: constant(value),
            id: in_window(Transcript::new_constant),
            not_send: PhantomData,
        }
    }
}

impl<F: Plain> Default for Tracked<F> {
    fn default() -> Self {
        Self::zero()
    }
}

impl<F: Plain> Zero for Tracked<F> {
    fn zero() -> Self {
        Self::from(0.0)
    }

    #[track_caller]
    fn is_zero(&self) -> bool {
        *self == 0.0
    }
}

impl<F: Plain> One for Tracked<F> {
    fn one() -> Self {
        Self::from(1.0)
    }
}

impl<F: fmt::Debug> fmt::Debug for Tracked<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracked").field(&self.value).finish()
    }
}

/// The value. Printing it leaves no trace in a window.
impl<F: fmt::Display> fmt::Display for Tracked<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
