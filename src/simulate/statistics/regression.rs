//! Linear regression, for control variates and early exercise.

/// A column is taken as collinear with the earlier ones if projecting them out leaves only this
/// fraction of its sum of squares.
const COLLINEAR: f64 = 1e-13;

/// The least-squares fit of `target`: the intercept, and then the coefficient of each of `columns`.
/// All must be finite and equally long. A column that is constant, or collinear with earlier ones,
/// gets zero.
///
/// It uses modified Gram–Schmidt (Björck, "Solving Linear Least Squares Problems by Gram–Schmidt
/// Orthogonalization", 1967). The normal equations would square the condition number, which is
/// large for a basis of powers.
pub(crate) fn regress(mut columns: Vec<Vec<f64>>, target: Vec<f64>) -> Vec<f64> {
    let len = columns.len();
    columns.push(target);
    let scales = Vec::from_iter(columns.iter_mut().map(|column| standardise(column)));
    let sums_of_squares = Vec::from_iter(columns.iter().map(|column| dot(column, column)));

    // `projections[i][j]` is the multiple of orthogonalised column i that is subtracted from column
    // j.
    let mut projections = vec![vec![0.0; len + 1]; len];
    for (i, projections) in projections.iter_mut().enumerate() {
        let (done, later) = columns.split_at_mut(i + 1);
        let (own, left) = (&done[i], dot(&done[i], &done[i]));
        if left > COLLINEAR * sums_of_squares[i] {
            for (column, projection) in later.iter_mut().zip(&mut projections[i + 1..]) {
                *projection = dot(own, column) / left;
                column.iter_mut().zip(own).for_each(|(x, own)| *x -= *projection * own);
            }
        }
    }
    let mut solution = vec![0.0; len];
    for (i, projections) in projections.iter().enumerate().rev() {
        solution[i] = projections[len] - dot(projections, &solution);
    }

    let (centre, scale) = scales[len];
    let mut coefficients = vec![centre];
    for (&part, (own_centre, own_scale)) in solution.iter().zip(scales) {
        let coefficient = part * scale / own_scale;
        coefficients[0] -= coefficient * own_centre;
        coefficients.push(coefficient);
    }
    coefficients
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Centres `values` and scales them to at most 1, and returns the centre and the scale. Values that
/// differ only by rounding become zeros.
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

#[cfg(test)]
mod tests {
    use super::regress;

    #[test]
    fn a_polynomial_is_found_among_repeated_and_constant_columns() {
        let column =
            |f: fn(f64) -> f64| Vec::from_iter((0..200).map(|i| f(30.0 + 0.05 * f64::from(i))));
        let basis: [fn(f64) -> f64; 5] =
            [|x| x, |x| 3.0 * x - 1.0, |_| 7.0, |x| x * x, |x| x * x * x];
        let found = regress(basis.map(column).into(), column(|x| 4.0 - 2.0 * x + 0.5 * x * x * x));
        for (found, truth) in found.iter().zip([4.0, -2.0, 0.0, 0.0, 0.0, 0.5]) {
            assert!((found - truth).abs() < 1e-6, "{found} is not {truth}");
        }
        assert_eq!(regress(Vec::new(), vec![1.0, 2.0, 6.0]), [3.0]);
    }
}
