//! Vectors, matrices and tensors of any rank, as [`ndarray`]'s arrays of any [`Real`].
//!
//! They record wherever their numbers do: [`Tracked`] in a window, or [`Var`] in a model. `mapv` gives
//! any function of one number. `ndarray`'s own operators work too, but they panic on shapes that do
//! not fit, where these give an [`Error::ShapeMismatch`].
//!
//! ```
//! use respool::{Tracked, tensor::{self, ndarray::array}, window};
//!
//! let weights = array![[1.0, 2.0], [-3.0, 1.0]].mapv(Tracked::new);
//! let x = array![0.5, 1.0].mapv(Tracked::new);
//! let (loss, window) = window(|| Ok(tensor::sum(&tensor::relu(&tensor::matvec(&weights, &x)?))))?;
//! let gradients = window.backward(loss?)?;
//! assert_eq!(weights.mapv(|w| gradients.of(w)), array![[0.5, 1.0], [0.0, 0.0]]);
//! # Ok::<(), respool::Error>(())
//! ```

pub use ndarray;
use ndarray::{
    Array, Array1, Array2, ArrayD, ArrayRef, ArrayRef1, ArrayRef2, ArrayView1, Axis, DimMax,
    Dimension, IxDyn, ScalarOperand, Zip,
};

use crate::{Error, Limit, Plain, Real, Result, Tracked, Var, error::check_index};

impl ScalarOperand for Var {}
impl<F: Plain> ScalarOperand for Tracked<F> {}

/// An array of the higher of two ranks.
pub type Broadcast<T, D, E> = Array<T, <D as DimMax<E>>::Output>;

/// `f` of each two entries. The shapes are broadcast as in NumPy: matched from the last axis, with
/// one of length 1 repeated.
pub fn zip_with<T: Real, D: Dimension + DimMax<E>, E: Dimension>(
    a: &ArrayRef<T, D>,
    b: &ArrayRef<T, E>,
    f: impl FnMut(T, T) -> T,
) -> Result<Broadcast<T, D, E>> {
    broadcast("combine", a, b, f)
}

macro_rules! arithmetic {
    ($($(#[$doc:meta])* $name:ident $verb:literal $operator:tt;)*) => {$(
        $(#[$doc])*
        pub fn $name<T: Real, D: Dimension + DimMax<E>, E: Dimension>(
            a: &ArrayRef<T, D>,
            b: &ArrayRef<T, E>,
        ) -> Result<Broadcast<T, D, E>> {
            broadcast($verb, a, b, |a, b| a $operator b)
        }
    )*};
}
arithmetic! {
    /// The sum of each two entries, broadcast as in [`zip_with`].
    add "add" +;
    /// Their difference.
    sub "subtract" -;
    /// Their product.
    mul "multiply" *;
    /// Their quotient.
    div "divide" /;
}

/// The sum of all entries.
pub fn sum<T: Real, D: Dimension>(a: &ArrayRef<T, D>) -> T {
    pairwise(&mut a.iter().copied(), a.len())
}

/// Their mean, which an empty array has not.
pub fn mean<T: Real, D: Dimension>(a: &ArrayRef<T, D>) -> Result<T> {
    match a.len() {
        0 => Err(Error::setting(format!("an array of shape {:?} has no mean", a.shape()))),
        count => Ok(pairwise_mean(&mut a.iter().copied(), count)),
    }
}

/// The inner product of two vectors.
pub fn dot<T: Real>(a: &ArrayRef1<T>, b: &ArrayRef1<T>) -> Result<T> {
    Ok(contract(a, b)?[[]])
}

/// A matrix times a vector.
pub fn matvec<T: Real>(matrix: &ArrayRef2<T>, vector: &ArrayRef1<T>) -> Result<Array1<T>> {
    Ok(contract(matrix, vector)?.into_iter().collect())
}

/// A matrix times a matrix.
pub fn matmul<T: Real>(a: &ArrayRef2<T>, b: &ArrayRef2<T>) -> Result<Array2<T>> {
    contract(a, b)?.into_dimensionality().map_err(|_| mismatch("multiply", a, b))
}

/// The product in any rank: the last axis of `a` is summed against the first of `b`, and the result
/// has the other axes of both.
pub fn contract<T: Real, D: Dimension, E: Dimension>(
    a: &ArrayRef<T, D>,
    b: &ArrayRef<T, E>,
) -> Result<ArrayD<T>> {
    let refused = || mismatch("take the product of", a, b);
    let ((inner, rows), (other, columns)) =
        a.shape().split_last().zip(b.shape().split_first()).ok_or_else(refused)?;
    if inner != other {
        return Err(refused());
    }
    check_size(&[rows, columns].concat())?;
    let mut entries = Vec::new();
    for row in a.lanes(Axis(rows.len())) {
        let product = |column: ArrayView1<T>| {
            pairwise(&mut row.iter().zip(&column).map(|(&a, &b)| a * b), *inner)
        };
        entries.extend(b.lanes(Axis(0)).into_iter().map(product));
    }
    Array::from_shape_vec(IxDyn(&[rows, columns].concat()), entries).map_err(|_| refused())
}

/// The hyperbolic tangent of each entry.
pub fn tanh<T: Real, D: Dimension>(a: &ArrayRef<T, D>) -> Array<T, D> {
    a.mapv(T::tanh)
}

/// 1/(1 + e⁻ˣ) of each entry.
pub fn sigmoid<T: Real, D: Dimension>(a: &ArrayRef<T, D>) -> Array<T, D> {
    a.mapv(|x| {
        // The exponent is never positive, so no type overflows.
        let negative = x.lt(0.0);
        let small = negative.select(x, -x).exp();
        negative.select(small, 1.0) / (small + 1.0)
    })
}

/// The larger of each entry and zero. As for any `max`, the slope at zero is ½.
pub fn relu<T: Real, D: Dimension>(a: &ArrayRef<T, D>) -> Array<T, D> {
    a.mapv(|x| x.max(0.0))
}

/// The exponential of each entry, over the sum of those along `axis`.
pub fn softmax<T: Real, D: Dimension>(a: &ArrayRef<T, D>, axis: usize) -> Result<Array<T, D>> {
    check_index("axis", axis, a.ndim())?;
    let mut result = a.to_owned();
    for mut lane in result.lanes_mut(Axis(axis)) {
        let Some(largest) = lane.iter().copied().reduce(T::max) else { continue };
        lane.mapv_inplace(|x| (x - largest).exp());
        let total = sum(&lane);
        lane.mapv_inplace(|x| x / total);
    }
    Ok(result)
}

/// Adds `count` terms in halves, so that a narrow type's sum does not stall once it dwarfs each.
fn pairwise<T: Real>(terms: &mut impl Iterator<Item = T>, count: usize) -> T {
    match count {
        ..=8 => terms.take(count).reduce(|sum, term| sum + term).unwrap_or_else(|| T::from(0.0)),
        _ => pairwise(terms, count / 2) + pairwise(terms, count - count / 2),
    }
}

/// Likewise for their mean, without the sum or the count, which a narrow type may not hold.
fn pairwise_mean<T: Real>(terms: &mut impl Iterator<Item = T>, count: usize) -> T {
    if count <= 8 {
        return pairwise(&mut terms.take(count).map(|term| term / count as f64), count);
    }
    let (left, right) = (pairwise_mean(terms, count / 2), pairwise_mean(terms, count - count / 2));
    let share = (count / 2) as f64 / count as f64;
    left * share + right * (1.0 - share)
}

fn broadcast<T: Real, D: Dimension + DimMax<E>, E: Dimension>(
    operation: &'static str,
    a: &ArrayRef<T, D>,
    b: &ArrayRef<T, E>,
    mut f: impl FnMut(T, T) -> T,
) -> Result<Broadcast<T, D, E>> {
    let mut shape = <D as DimMax<E>>::Output::zeros(a.ndim().max(b.ndim()));
    for (back, len) in shape.slice_mut().iter_mut().rev().enumerate() {
        let mut lens =
            [a.shape(), b.shape()].into_iter().filter_map(|shape| shape.iter().nth_back(back));
        *len = *lens.find(|&&len| len != 1).unwrap_or(&1);
    }
    let views = a.broadcast(shape.clone()).zip(b.broadcast(shape));
    let (a, b) = views.ok_or_else(|| mismatch(operation, a, b))?;
    check_size(a.shape())?;
    Ok(Zip::from(a).and(b).map_collect(|&a, &b| f(a, b)))
}

/// A result may have as many entries as a tape may have nodes.
fn check_size(shape: &[usize]) -> Result<()> {
    let size = shape.iter().fold(1_usize, |size, &len| size.saturating_mul(len));
    Limit::Nodes.check(size, format_args!("an array of shape {shape:?}"))
}

fn mismatch<T, D: Dimension, E: Dimension>(
    operation: &'static str,
    a: &ArrayRef<T, D>,
    b: &ArrayRef<T, E>,
) -> Error {
    Error::ShapeMismatch { operation, left: a.shape().into(), right: b.shape().into() }
}
