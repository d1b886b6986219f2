//! The Brownian bridge: a path's end first, then its middle, and so on, so that the first few
//! normals decide most of it.

use std::collections::VecDeque;

/// Places one point of the path between two that are known. Point 0 is the start, where it is 0.
pub(crate) struct Leg {
    pub(crate) point: usize,
    pub(crate) ends: [usize; 2],
    pub(crate) weights: [f64; 2],
    pub(crate) deviation: f64,
}

/// The legs for these `times`, which start at 0 and increase, in the order of their importance.
pub(super) fn legs(times: &[f64]) -> Vec<Leg> {
    let last = times.len() - 1;
    let mut legs =
        vec![Leg { point: last, ends: [0; 2], weights: [0.0; 2], deviation: times[last].sqrt() }];
    let mut gaps = VecDeque::from([[0, last]]);
    while let Some([left, right]) = gaps.pop_front() {
        if right - left < 2 {
            continue;
        }
        let point = left.midpoint(right);
        let (before, after) = (times[point] - times[left], times[right] - times[point]);
        let weights = [after, before].map(|part| part / (times[right] - times[left]));
        legs.push(Leg {
            point,
            ends: [left, right],
            weights,
            deviation: (before * weights[0]).sqrt(),
        });
        gaps.extend([[left, point], [point, right]]);
    }
    legs
}
