//! Detecting given rows that are not in random order, by a one-way analysis of variance.
//!
//! A sensitivity's standard error comes from the variance between groups of consecutive scenarios.
//! Sorted rows inflate that variance, and rows that repeat a pattern shrink it, even to zero.

use std::ops::Range;

use super::moments::Moments;
use crate::{Table, engines::LANE_MULTIPLE, lanes::Target};

/// The number of stretches of consecutive rows that are compared, evenly spaced over the table.
const STRETCHES: usize = 32;
/// The fewest and the most rows in a stretch.
const ROWS: [usize; 2] = [8, 64];
/// Within those bounds, the cells in a stretch, so that checking a wide table costs little.
const NUMBERS: usize = 512;
/// The accepted range of the F ratio: the variance between stretches over that within them.
/// Independent normals fall outside it less than once in 10⁹, and its top allows for heavy tails.
const BY_CHANCE: Range<f64> = 0.1..10.0;

/// The first column whose rows are clearly not independent, in a table of this size.
pub(crate) fn ordered_column(
    table: &Table,
    [rows, width]: [usize; 2],
    target: Target,
) -> Option<usize> {
    let stride = rows / STRETCHES;
    if stride < ROWS[0] {
        return None;
    }
    // The length is a power of two, as that of a group usually is, so that the same periodic
    // patterns cancel in both.
    let len: usize = 1 << NUMBERS.checked_div(width)?.clamp(ROWS[0], ROWS[1]).min(stride).ilog2();
    let lanes = len.next_multiple_of(LANE_MULTIPLE);
    let mut columns = vec![0.0_f64; width * lanes];
    let mut variations = vec![[Moments::default(); 2]; width];
    for first in (0..STRETCHES).map(|stretch| stretch * stride) {
        table.copy(first..first + len, width, lanes, &mut columns, target);
        table.release(first..first + stride);
        for ([between, within], column) in variations.iter_mut().zip(columns.chunks(lanes)) {
            let own = Moments::of_each(&column[..len], 1);
            *between = between.merge(Moments { root_sum_squares: 0.0, ..own });
            *within = within.merge(Moments { mean: 0.0, ..own });
        }
    }
    let freedom = (STRETCHES * (len - 1)) as f64 / (STRETCHES - 1) as f64;
    variations.iter().position(|[between, within]| {
        // A constant column gives NaN, and has no order.
        let ratio = freedom * (between.root_sum_squares / within.root_sum_squares).powi(2);
        !ratio.is_nan() && !BY_CHANCE.contains(&ratio)
    })
}
