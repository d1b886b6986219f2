//! A number for each of several members of an ensemble.

use crate::{
    Op, Real,
    num::{Number, operators, specialised},
};

/// Enough to spread the cost of a sweep's every node, and few enough to stay in the cache.
pub(super) const LANES: usize = 16;

/// Each lane has the bits that `f64` gives alone. The compiler makes vector code of the arithmetic.
#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
pub(super) struct Members(pub(super) [f64; LANES]);

operators!([] Members);

impl From<f64> for Members {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self([value; LANES])
    }
}

impl Real for Members {}

impl Number for Members {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn apply(op: Op, operands: [Self; 3]) -> Self {
        specialised!(op => each_lane(op, &operands), else each_lane_apart(op, &operands);
            Add Sub Mul Div Neg ChainMul ChainDiv Abs Max Sqrt Lt Select)
    }

    #[inline]
    fn known(number: Self) -> Option<f64> {
        number.0.iter().all(|&lane| lane == number.0[0]).then_some(number.0[0])
    }

    fn primal(number: Self) -> f64 {
        number.0[0]
    }

    fn holds(_: Self, _: bool) -> bool {
        unreachable!("a tape with guards is solved one member at a time")
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn each_lane(op: Op, [x, y, z]: &[Members; 3]) -> Members {
    let mut result = *x;
    for lane in 0..LANES {
        result.0[lane] = op.evaluate([x.0[lane], y.0[lane], z.0[lane]]);
    }
    result
}

#[inline(never)]
fn each_lane_apart(op: Op, operands: &[Members; 3]) -> Members {
    each_lane(op, operands)
}
