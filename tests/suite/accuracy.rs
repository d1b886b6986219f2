//! The error of the vector functions, in ulps, against mpmath.

use respool::Var;

use crate::support::{setups, tape_of};

type Function = fn(Var, Var) -> Var;

/// The bounds that `docs/numerics.md` states.
const BOUNDS: [(&str, Function, f64); 10] = [
    ("exp", |x, _| x.exp(), 2.0),
    ("ln", |x, _| x.ln(), 2.0),
    ("sin", |x, _| x.sin(), 2.0),
    ("cos", |x, _| x.cos(), 2.0),
    ("powf", |x, y| x.powf(y), 2.0),
    ("erf", |x, _| x.erf(), 2.0),
    ("erfc", |x, _| x.erfc(), 5.0),
    ("norm_cdf", |x, _| x.norm_cdf(), 5.0),
    ("norm_pdf", |x, _| x.norm_pdf(), 4.0),
    ("norm_inv", |x, _| x.norm_inv(), 8.0),
];

/// `FUNCTION_VALUES` may name a larger table. `--nocapture` shows the worst errors.
#[test]
fn vector_functions_are_within_their_stated_ulps() {
    let table = match std::env::var("FUNCTION_VALUES") {
        Ok(path) => std::fs::read_to_string(path).unwrap(),
        Err(_) => include_str!("../data/functions.tsv").into(),
    };
    let mut failures = Vec::new();
    for (name, function, bound) in BOUNDS {
        let rows = table
            .lines()
            .map(|line| line.split('\t').collect::<Vec<_>>())
            .filter(|row| row[0] == name);
        let column =
            |i: usize| rows.clone().map(|row| row[i].parse().unwrap()).collect::<Vec<f64>>();
        let [xs, ys, nearest, above] = [1, 2, 3, 4].map(column);
        let tape = tape_of(0.5, 0.5, function);
        for setup in setups() {
            let simulation = setup.simulate(&tape).prices_only().vary("x", &xs).vary("y", &ys);
            let results = simulation.replay(0..xs.len() as u64).unwrap();
            let errors = results.values("f").unwrap().iter().enumerate().map(|(i, found)| {
                let ulp = nearest[i].abs().next_up() - nearest[i].abs();
                (((found - nearest[i]) / ulp - above[i]).abs(), xs[i])
            });
            let (worst, x) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            println!("{name:<9} {:<8} {:<8} {worst:.2} at {x:e}", setup.engine, setup.set);
            if worst > bound || worst.is_nan() {
                failures.push((name, setup, worst, x));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:?}");
}
