//! The vector arithmetic of steps and their adjoints. Each sum has one fixed order.

use crate::{Real, ode::problem::LeafSettings};

/// The error norm: the root mean square of `error`, with each component divided by its tolerance at
/// the larger of the states `u` and `v`.
pub(crate) fn norm<T: Real>(settings: &LeafSettings, error: &[T], u: &[T], v: &[T]) -> T {
    let square = |(i, &atol): (usize, &f64)| {
        let scaled = error[i] / (u[i].abs().max(v[i].abs()) * settings.rtol + atol);
        scaled * scaled
    };
    (settings.atol.iter().enumerate().map(square).sum::<T>() / settings.atol.len() as f64).sqrt()
}

#[inline]
pub(crate) fn set<T: Copy>(to: &mut Vec<T>, from: &[T]) {
    to.clear();
    to.extend_from_slice(from);
}

/// Adds `factor` × `from`.
#[inline]
pub(crate) fn add<T: Real>(to: &mut [T], factor: T, from: &[T]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to += factor * from);
}

/// Adds `scale` × `weight` × `from`. A zero weight skips `from`, which may be stale or not finite.
#[inline]
pub(crate) fn add_unless_zero<T: Real>(to: &mut [T], scale: T, weight: f64, from: &[T]) {
    if weight != 0.0 {
        add(to, scale * weight, from);
    }
}

/// Writes Σ weight × vector.
#[inline]
pub(crate) fn combine<'a, T: Real + 'a>(to: &mut [T], terms: impl Iterator<Item = (f64, &'a [T])>) {
    to.fill(T::from(-0.0));
    terms.for_each(|(weight, vector)| add_unless_zero(to, T::from(1.0), weight, vector));
}

/// Writes `u` + `scale` × Σ weight × vector.
#[inline]
pub(super) fn advance<T: Real>(
    to: &mut Vec<T>,
    u: &[T],
    scale: T,
    weights: &[f64],
    vectors: &[Vec<T>],
) {
    to.resize(u.len(), T::from(0.0));
    combine(to, weights.iter().copied().zip(vectors.iter().map(Vec::as_slice)));
    to.iter_mut().zip(u).for_each(|(to, &u)| *to = u + scale * *to);
}
