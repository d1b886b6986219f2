//! Linear regression, for control variates and early exercise.

/// A column adds nothing if the others leave only this share of its sum of squares.
const REPEATED: f64 = 1e-13;

/// The constant, and then the coefficient of each of `columns`, that fit `target` best. All are
/// finite and equally long. A column that is constant, or that earlier ones repeat, gets zero.
///
/// It is the modified Gram-Schmidt method, which does not square the condition of a basis of powers.
pub(crate) fn regress(mut columns: Vec<Vec<f64>>, target: Vec<f64>) -> Vec<f64> {
    let len = columns.len();
    columns.push(target);
    let scales = Vec::from_iter(columns.iter_mut().map(|column| standardise(column)));
    let wholes = Vec::from_iter(columns.iter().map(|column| dot(column, column)));

    // The multiple of what is left of each column that is taken from each later one.
    let mut shares = vec![vec![0.0; len + 1]; len];
    for (i, shares) in shares.iter_mut().enumerate() {
        let (done, later) = columns.split_at_mut(i + 1);
        let (own, left) = (&done[i], dot(&done[i], &done[i]));
        if left > REPEATED * wholes[i] {
            for (column, share) in later.iter_mut().zip(&mut shares[i + 1..]) {
                *share = dot(own, column) / left;
                column.iter_mut().zip(own).for_each(|(x, own)| *x -= *share * own);
            }
        }
    }
    let mut solution = vec![0.0; len];
    for (i, shares) in shares.iter().enumerate().rev() {
        solution[i] = shares[len] - dot(shares, &solution);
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
