//! Linear regression, for control variates and early exercise.

use nalgebra::{DMatrix, DVector};

/// The constant, and then the coefficient of each of `columns`, that fit `target` best. All are
/// finite and equally long. A column that is constant, or that others repeat, does no harm.
pub(super) fn regress(mut columns: Vec<Vec<f64>>, mut target: Vec<f64>) -> Vec<f64> {
    let (centre, scale) = standardise(&mut target);
    let scales = Vec::from_iter(columns.iter_mut().map(|column| standardise(column)));
    let (len, dot) =
        (columns.len(), |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum());
    if len == 0 {
        return vec![centre];
    }
    let gram =
        DMatrix::from_fn(len, len, |i, j| if j <= i { dot(&columns[i], &columns[j]) } else { 0.0 });
    let right = DVector::from_fn(len, |i, _| dot(&columns[i], &target));
    let eigen = gram.symmetric_eigen();
    let floor = 1e-13 * eigen.eigenvalues.max();
    let solve = |part: f64, value: f64| if value > floor { part / value } else { 0.0 };
    let solution =
        &eigen.eigenvectors * eigen.eigenvectors.tr_mul(&right).zip_map(&eigen.eigenvalues, solve);

    let mut coefficients = vec![centre];
    for (&part, (own_centre, own_scale)) in solution.iter().zip(scales) {
        let coefficient = part * scale / own_scale;
        coefficients[0] -= coefficient * own_centre;
        coefficients.push(coefficient);
    }
    coefficients
}

/// Takes out a centre and a scale, and gives those. What is only rounding becomes zero.
fn standardise(values: &mut [f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let centre = values[0] + values.iter().map(|x| (x - values[0]) / count).sum::<f64>();
    let scale = values.iter().fold(0.0, |most: f64, x| most.max((x - centre).abs()));
    if !(scale.is_normal() && scale > 1e-13 * centre.abs()) {
        values.fill(0.0);
        return (centre, 1.0);
    }
    values.iter_mut().for_each(|x| *x = (*x - centre) / scale);
    (centre, scale)
}
