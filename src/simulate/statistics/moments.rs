//! Means and spreads that keep their digits.

use crate::Estimate;

/// The mean and spread of weighted samples. Only deviations are ever squared, so a large mean
/// costs no digits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    /// The scenarios behind the samples. A sample that is a mean of n has weight n.
    pub(crate) weight: u64,
    pub(crate) mean: f64,
    /// √(Σ weight·(sample − mean)²), which neither overflows nor underflows as its square might.
    pub(crate) root_sum_squares: f64,
}

impl Moments {
    /// One sample: the mean of `count` scenarios that add up to `sum`.
    pub(crate) fn of_sum(sum: f64, count: u64) -> Self {
        Self { weight: count, mean: sum / count as f64, root_sum_squares: 0.0 }
    }

    /// A sample for each of `values`, which must not be empty, and are each a mean of `weight`.
    pub(crate) fn of_each(values: &[f64], weight: u64) -> Self {
        let count = values.len() as u64;
        // From the first value, so that equal values have no spread at all.
        let mean = values[0] + sum(values, |x| x - values[0]) / count as f64;
        let root_sum_squares = norm(values, |x| x - mean) * (weight as f64).sqrt();
        Self { weight: count * weight, mean, root_sum_squares }
    }

    /// The moments of both sets of samples, by the formula of Chan, Golub and LeVeque.
    pub(crate) fn merge(self, other: Self) -> Self {
        let weight = self.weight + other.weight;
        let (gap, share) = (other.mean - self.mean, other.weight as f64 / weight as f64);
        let between = gap * (self.weight as f64 * share).sqrt();
        Self {
            weight,
            mean: self.mean + gap * share,
            root_sum_squares: norm(
                &[self.root_sum_squares, other.root_sum_squares, between],
                |x| x,
            ),
        }
    }

    /// Where the spread is that of this many independent `samples`.
    pub(crate) fn estimate(self, samples: u64) -> Estimate {
        let std_error = self.root_sum_squares / ((samples - 1) as f64 * self.weight as f64).sqrt();
        Estimate { value: self.mean, std_error: std_error.is_finite().then_some(std_error) }
    }
}

/// Σ term(x), in interleaved parts so that it becomes vector code.
#[inline]
fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut parts = [0.0; 8];
    for chunk in chunks {
        parts = std::array::from_fn(|i| parts[i] + term(chunk[i]));
    }
    parts.into_iter().chain(rest.iter().map(|&x| term(x))).sum()
}

/// √(Σ term(x)²), scaled where the squares would leave the range of `f64`.
#[inline]
fn norm(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    const HUGE: f64 = f64::from_bits((1023 + 600) << 52);
    let squares = |scale: f64| sum(values, |x| (term(x) * scale).powi(2));
    match squares(1.0) {
        ..1e-280 => squares(HUGE).sqrt() / HUGE,
        f64::INFINITY => squares(1.0 / HUGE).sqrt() * HUGE,
        plain => plain.sqrt(),
    }
}
