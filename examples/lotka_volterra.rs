//! Fits the Lotka-Volterra equations to observations, with gradients from the adjoint.

use respool::{
    Result, Var,
    ode::{Leaf, Method, Problem},
};

const START: [f64; 2] = [1.0, 1.0];
const TRUTH: [f64; 4] = [1.5, 1.0, 3.0, 1.0];

fn problem(p: &[f64]) -> Problem<'static> {
    let rhs = |u: &[Var], p: &[Var], _| [(p[0] - p[1] * u[1]) * u[0], (p[3] * u[0] - p[2]) * u[1]];
    Problem::new(Leaf::new(Method::Tsit5, rhs).tolerances(1e-9, 1e-9), &START, (0.0, 5.0), p)
}

fn fit() -> Result<Vec<f64>> {
    let times = (1..=20).map(|i| 0.25 * f64::from(i));
    let observed = problem(&TRUTH).outputs_at(times.clone()).solve()?.outputs().to_vec();

    let mut p = vec![1.3, 0.8, 2.6, 0.8];
    let misfit = times.zip(observed).fold(problem(&p), |problem, (time, seen)| {
        problem.observe(time, move |u, _, _| (u[0] - seen[0]).powi(2) + (u[1] - seen[1]).powi(2))
    });
    let solver = misfit.build()?;

    // Gradient descent, with the step lengths of Barzilai and Borwein.
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut length, mut before): (f64, Option<Vec<f64>>) = (1e-4, None);
    for round in 0..1_000 {
        let solution = solver.solve(&START, &p)?;
        let slope = solution.functional_gradient()?.p;
        if round % 20 == 0 {
            println!("round {round:>3}: misfit {:.2e} at {p:.4?}", solution.functional());
        }
        if solution.functional() < 1e-12 {
            break;
        }
        if let Some(before) = before {
            let change = Vec::from_iter(before.iter().zip(&slope).map(|(a, b)| a - b));
            length *= (dot(&before, &change) / dot(&change, &change)).abs();
        }
        p.iter_mut().zip(&slope).for_each(|(p, slope)| *p -= length * slope);
        before = Some(slope);
    }
    Ok(p)
}

fn main() -> Result<()> {
    println!("fitted {:.6?}, made with {TRUTH:?}", fit()?);
    Ok(())
}

#[test]
fn the_fit_finds_the_parameters_that_made_the_data() {
    fit()
        .unwrap()
        .iter()
        .zip(TRUTH)
        .for_each(|(found, truth)| assert!((found - truth).abs() < 1e-5));
}
