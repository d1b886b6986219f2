//! Whether given rows are in some order.
//!
//! A sensitivity's error comes from the spread between groups of consecutive scenarios. Sorted rows
//! make that too wide, and rows that repeat a pattern make it too narrow, or nothing at all.

use std::ops::Range;

use super::moments::Moments;
use crate::{Table, engines::LANE_MULTIPLE, lanes::Target};

/// The stretches of consecutive rows that are compared, from all over the table.
const STRETCHES: usize = 32;
/// The fewest and the most rows in one.
const ROWS: [usize; 2] = [8, 64];
/// Within those, the numbers in one, so that looking at a wide table costs little beside the run.
const NUMBERS: usize = 512;
/// The variance between stretches over that within them. Independent normals leave this range less
/// than once in 10⁹, and its top leaves room for heavy tails.
const BY_CHANCE: Range<f64> = 0.1..10.0;

/// The first column of a table of this size whose rows are plainly not independent.
pub(crate) fn ordered_column(
    table: &Table,
    [rows, width]: [usize; 2],
    target: Target,
) -> Option<usize> {
    let stride = rows / STRETCHES;
    if stride < ROWS[0] {
        return None;
    }
    // A power of two, as groups mostly are, so that the same patterns cancel in it.
    let len: usize = 1 << NUMBERS.checked_div(width)?.clamp(ROWS[0], ROWS[1]).min(stride).ilog2();
    let lanes = len.next_multiple_of(LANE_MULTIPLE);
    let mut columns = vec![0.0_f64; width * lanes];
    let mut spreads = vec![[Moments::default(); 2]; width];
    for first in (0..STRETCHES).map(|stretch| stretch * stride) {
        table.copy(first..first + len, width, lanes, &mut columns, target);
        table.release(first..first + stride);
        for ([between, within], column) in spreads.iter_mut().zip(columns.chunks(lanes)) {
            let own = Moments::of_each(&column[..len], 1);
            *between = between.merge(Moments { root_sum_squares: 0.0, ..own });
            *within = within.merge(Moments { mean: 0.0, ..own });
        }
    }
    let freedom = (STRETCHES * (len - 1)) as f64 / (STRETCHES - 1) as f64;
    spreads.iter().position(|[between, within]| {
        // A constant column gives NaN, and has no order.
        let ratio = freedom * (between.root_sum_squares / within.root_sum_squares).powi(2);
        !ratio.is_nan() && !BY_CHANCE.contains(&ratio)
    })
}
