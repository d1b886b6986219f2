//! Recurrences on the coefficients of power series, as in Griewank and Walther, "Evaluating
//! Derivatives", chapter 13. Past the value, a zero absorbs as it does in the chain rule.

use std::array::from_fn;

use super::{CustomPartial, Op};

/// Σ left(j)·right(j).
#[inline(always)]
fn dot(range: std::ops::Range<usize>, factors: impl Fn(usize) -> (f64, f64)) -> f64 {
    let sum = |op: Op| range.clone().map(&factors).map(|(x, y)| op.evaluate([x, y, x])).sum();
    let plain: f64 = sum(Op::Mul);
    if plain.is_nan() { sum(Op::ChainMul) } else { plain }
}

#[inline(always)]
fn over(x: f64, y: f64) -> f64 {
    Op::ChainDiv.evaluate([x, y, x])
}

/// `op` is the product that gives the value.
#[inline]
pub(super) fn product<const K: usize>(op: Op, x: &[f64; K], y: &[f64; K]) -> [f64; K] {
    let mut r = [0.0; K];
    for j in 0..K {
        (j..K).for_each(|k| r[k] += x[j] * y[k - j]);
    }
    if r.iter().fold(false, |found, r| found | r.is_nan()) {
        r = from_fn(|k| dot(0..k + 1, |j| (x[j], y[k - j])));
    }
    r[0] = op.evaluate([x[0], y[0], x[0]]);
    r
}

#[inline]
pub(super) fn quotient<const K: usize>(op: Op, x: &[f64; K], y: &[f64; K]) -> [f64; K] {
    let mut r = [op.evaluate([x[0], y[0], x[0]]); K];
    for k in 1..K {
        r[k] = over(x[k] - dot(0..k, |j| (r[j], y[k - j])), y[0]);
    }
    r
}

/// The derivative in t. Its last coefficient is not known, and is left zero.
#[inline]
pub(super) fn slope<const K: usize>(x: &[f64; K]) -> [f64; K] {
    from_fn(|k| x.get(k + 1).map_or(0.0, |next| next * (k + 1) as f64))
}

#[inline]
pub(super) fn integral<const K: usize>(value: f64, slope: &[f64; K]) -> [f64; K] {
    from_fn(|k| if k == 0 { value } else { slope[k - 1] / k as f64 })
}

/// Coefficient k of the integral of `factor × slope`.
#[inline(always)]
fn integral_term<const K: usize>(k: usize, factor: &[f64; K], slope: &[f64; K]) -> f64 {
    dot(0..k, |j| (factor[j], slope[k - 1 - j])) * (1.0 / k as f64)
}

#[inline]
pub(super) fn exp<const K: usize>(x: &[f64; K]) -> [f64; K] {
    let (slope, mut r) = (slope(x), [x[0].exp(); K]);
    (1..K).for_each(|k| r[k] = integral_term(k, &r, &slope));
    r
}

#[inline]
pub(super) fn ln<const K: usize>(x: &[f64; K]) -> [f64; K] {
    integral(x[0].ln(), &quotient(Op::ChainDiv, &slope(x), x))
}

#[inline]
pub(super) fn sqrt<const K: usize>(x: &[f64; K]) -> [f64; K] {
    let mut r = [x[0].sqrt(); K];
    for k in 1..K {
        r[k] = over(x[k] - dot(1..k, |j| (r[j], r[k - j])), r[0]) * 0.5;
    }
    r
}

/// The pair s and c with these values, for which s′ = c·x′ and c′ = sign·s·x′.
#[inline]
pub(super) fn wave<const K: usize>(x: &[f64; K], values: [f64; 2], sign: f64) -> [[f64; K]; 2] {
    let (slope, [mut s, mut c]) = (slope(x), values.map(|value| [value; K]));
    for k in 1..K {
        (s[k], c[k]) = (integral_term(k, &c, &slope), sign * integral_term(k, &s, &slope));
    }
    [s, c]
}

/// The first `len` coefficients of xʸ.
pub(super) fn power<const K: usize>(x: &[f64; K], y: &[f64; K], len: usize) -> [f64; K] {
    let mut r: [f64; K] = from_fn(|k| if k == 0 { x[0].powf(y[0]) } else { 0.0 });
    if len == 1 {
        return r;
    }
    // r′ = r × growth + rest.
    let times = |x: &[f64; K], y: &[f64; K]| product(Op::ChainMul, x, y);
    let (mut growth, mut rest) = ([0.0; K], [0.0; K]);
    if x[0] != 0.0 && slope(y) != [0.0; K] {
        growth = times(&ln(x), &slope(y));
    }
    let by_base = times(y, &slope(x));
    if [x[0], r[0]].iter().all(|x| (1e-100..1e100).contains(&x.abs())) {
        let by_base = quotient(Op::ChainDiv, &by_base, x);
        growth = from_fn(|k| growth[k] + by_base[k]);
    } else {
        // Dividing by x would lose the limit at zero, so the power is lowered instead.
        let lower = from_fn(|k| y[k] - f64::from(k == 0));
        rest = times(&by_base, &power(x, &lower, len - 1));
    }
    (1..len).for_each(|k| r[k] = integral_term(k, &r, &growth) + rest[k - 1] / k as f64);
    r
}

/// The first `len` coefficients of a custom operation.
pub(super) fn custom<const K: usize>(
    partial: CustomPartial,
    operands: [&[f64; K]; 2],
    len: usize,
) -> [f64; K] {
    let mut r = [0.0; K];
    r[0] = partial.evaluate(operands[0][0], operands[1][0]);
    for (which, operand) in operands.into_iter().enumerate().take(partial.arity()) {
        let slope = slope(operand);
        if len > 1 && slope != [0.0; K] {
            let lower = if partial.defines(0) { len - 1 } else { 1 };
            let factor = custom(partial.differentiated(which), operands, lower);
            (1..len).for_each(|k| r[k] += integral_term(k, &factor, &slope));
        }
    }
    r
}
