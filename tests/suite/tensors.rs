//! Arrays of tracked and recorded numbers.

use half::f16;
use respool::{
    Real, Result, Tracked, record_at,
    tensor::{
        self,
        ndarray::{Array, Array1, Array2, ArrayView1, Ix3, arr0, array, s},
    },
    window,
};

use crate::support::{assert_all_close, assert_close, reference_draws, refused, slope};

/// Uses every function, on 31 numbers.
fn model<T: Real>(x: &[T]) -> Result<T> {
    let x = ArrayView1::from(x);
    let cube = x.slice(s![..24]).into_shape_with_order((2, 3, 4)).unwrap();
    let (four, three) = (x.slice(s![24..28]), x.slice(s![28..]));
    let matrix: Array2<T> = tensor::contract(&cube, &four)?.into_dimensionality().unwrap();
    let gram = tensor::matmul(&matrix.t(), &tensor::tanh(&matrix))?;
    let gated = tensor::mul(&tensor::sigmoid(&gram), &tensor::relu(&tensor::sub(&gram, &three)?))?;
    let scores = tensor::matvec(&tensor::add(&gated, &gram)?, &three)?;
    let spread =
        tensor::div(&tensor::softmax(&cube, 1)?, &tensor::zip_with(&four, &cube, T::hypot)?)?;
    Ok(tensor::dot(&tensor::softmax(&scores, 0)?, &three)?
        + tensor::mean(&spread)? * tensor::sum(&gated))
}

#[test]
fn a_window_and_a_recording_have_the_slopes_of_bumps() {
    let x = reference_draws(31);
    let bumped = |i| {
        slope(|x| vec![model(x).unwrap()], &x, &Vec::from_iter((0..31).map(|j| f64::from(i == j))))
            [0]
    };
    let expected = Vec::from_iter((0..31).map(bumped));

    let variables = Vec::from_iter(x.iter().copied().map(Tracked::new));
    let (loss, window) = window(|| model(&variables).unwrap()).unwrap();
    let gradients = window.backward(loss).unwrap();
    assert_all_close(
        &Vec::from_iter(variables.iter().map(|&x| gradients.of(x))),
        &expected,
        1e-7,
        "window",
    );
    let tape = record_at(&[1.0; 31], |x| model(x).unwrap()).unwrap();
    assert_all_close(&tape.gradient(&x).unwrap(), &expected, 1e-7, "tape");
    assert_eq!(loss.value(), model(&x).unwrap());
}

#[test]
fn values_match_ndarray_and_closed_forms() {
    let numbers = |shape: (usize, usize)| {
        Array::from_shape_vec(shape, reference_draws(shape.0 * shape.1)).unwrap()
    };
    let (a, b) = (numbers((5, 19)), numbers((3, 19)));
    let flat = |array: Array2<f64>| Vec::from_iter(array);
    assert_all_close(&flat(tensor::matmul(&a, &b.t()).unwrap()), &flat(a.dot(&b.t())), 1e-14, ());
    assert_close(tensor::mean(&a).unwrap(), a.mean().unwrap(), 1e-14, 1.0, ());
    assert_eq!(
        tensor::add(&array![[1.0], [2.0]], &array![10.0, 20.0]).unwrap(),
        array![[11.0, 21.0], [12.0, 22.0]]
    );
    assert_eq!(
        tensor::matmul(&numbers((2, 0)), &numbers((0, 3))).unwrap(),
        Array2::<f64>::zeros((2, 3))
    );

    // Stored with its axes reversed.
    let cube = Array::from_shape_fn(Ix3(4, 3, 2), |(k, j, i)| (100 * i + 10 * j + k) as f64)
        .reversed_axes();
    assert_eq!(
        tensor::contract(&array![0.0, 1.0], &cube).unwrap(),
        cube.slice(s![1, .., ..]).into_dyn()
    );
    assert_eq!(
        tensor::contract(&cube, &array![0.0, 0.0, 1.0, 0.0]).unwrap(),
        cube.slice(s![.., .., 2]).into_dyn()
    );

    assert_eq!(tensor::sigmoid(&array![-800.0, 0.0, 800.0]), array![0.0, 0.5, 1.0]);
    let chances = tensor::softmax(&array![[1000.0, 1000.0], [0.0, 3_f64.ln()]], 1).unwrap();
    assert_all_close(&flat(chances), &[0.5, 0.5, 0.25, 0.75], 1e-15, ());
}

#[test]
fn long_sums_of_halves_neither_stall_nor_overflow() {
    let ones = |len| Array1::from_shape_simple_fn(len, || Tracked::new(f16::ONE));
    assert_eq!(tensor::sum(&ones(8_192)).value(), f16::from_f32(8_192.0));
    assert_close(tensor::mean(&(ones(8) * 1e4)).unwrap().value().into(), 1e4, 1e-3, 0.0, ());
    assert_close(tensor::mean(&ones(100_001)).unwrap().value().into(), 1.0, 5e-3, 0.0, ());
}

#[test]
fn ndarrays_own_arithmetic_records_too() {
    let (v, scale) = (array![2.0, 3.0].mapv(Tracked::new), Tracked::new(4.0));
    let (loss, window) = window(|| (&v * scale).dot(&v) + (&v + 1.0).sum()).unwrap();
    let gradients = window.backward(loss).unwrap();
    assert_eq!([v[0], v[1], scale].map(|x| gradients.of(x)), [17.0, 25.0, 13.0]);
}

#[test]
fn a_mismatch_names_both_shapes() {
    let (matrix, vector) = (Array2::<f64>::zeros((2, 3)), Array1::<f64>::zeros(2));
    refused!(
        tensor::add(&matrix, &vector),
        ShapeMismatch,
        "cannot add arrays of shapes [2, 3] and [2]"
    );
    refused!(tensor::matmul(&matrix, &matrix), ShapeMismatch, "[2, 3] and [2, 3]");
    refused!(tensor::matvec(&matrix, &vector), ShapeMismatch, "[2, 3] and [2]");
    refused!(tensor::dot(&vector, &matrix.row(0)), ShapeMismatch, "[2] and [3]");
    refused!(tensor::contract(&arr0(1.0), &vector), ShapeMismatch, "[] and [2]");
    let column = Array2::<f64>::zeros((1_000_000, 1));
    refused!(tensor::sub(&column, &column.t()), TooLarge, "[1000000, 1000000]");
    refused!(tensor::matmul(&column, &column.t()), TooLarge, "[1000000, 1000000]");
    refused!(tensor::softmax(&matrix, 2), OutOfRange, "no axis 2");
    refused!(tensor::mean(&Array1::<f64>::zeros(0)), InvalidSetting, "no mean");
}
