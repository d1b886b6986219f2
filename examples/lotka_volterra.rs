//! Fits the Lotka-Volterra equations and their start to noisy counts, with standard errors.

use respool::{
    Fit, Recorder, Result, Var,
    ode::{Leaf, Method, Problem},
};

const START: [f64; 2] = [1.0, 1.0];
const RATES: [f64; 4] = [1.5, 1.0, 3.0, 1.0];

fn fit() -> Result<Fit> {
    let rhs = |u: &[Var], p: &[Var], _| [(p[0] - p[1] * u[1]) * u[0], (p[3] * u[0] - p[2]) * u[1]];
    let solver = Problem::new(Leaf::new(Method::Tsit5, rhs), &START, (0.0, 5.0), &RATES)
        .outputs_at((1..=20).map(|i| 0.25 * f64::from(i)))
        .build()?;
    let exact = solver.solve(&START, &RATES)?.outputs().concat();
    let counts = Vec::from_iter((0..).zip(exact).map(|(i, u)| u + 0.05 * f64::from(i * i).sin()));

    let misfit = |rec: &Recorder| {
        let (start, rates) =
            (rec.inputs("start", &[1.2, 0.8]), rec.inputs("rate", &[1.3, 0.8, 2.6, 0.8]));
        let states = solver.unroll(&start, &rates)?.outputs.concat();
        rec.outputs("error", states.iter().zip(&counts).map(|(u, count)| u - *count));
        Ok(())
    };
    respool::least_squares(misfit, ["start", "rate"])
}

fn main() -> Result<()> {
    println!("{}\nmade with {START:?} and {RATES:?}", fit()?);
    Ok(())
}

#[test]
fn the_fit_finds_the_numbers_that_made_the_data() {
    let fit = fit().unwrap();
    for ((name, found), truth) in fit.parameters().zip([&START[..], &RATES].concat()) {
        let error = fit.value(name).unwrap().std_error.unwrap();
        assert!((found - truth).abs() < 3.0 * error && error < 0.03 * truth, "{fit}");
    }
}
