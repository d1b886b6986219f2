//! The error of the vector functions, in ulps, against mpmath.

use respool::{Engine, Var};

use crate::support::{setups, tape_of};

type Function = fn(Var, Var) -> Var;

/// The bounds that `docs/numerics.md` states.
const BOUNDS: [(&str, Function, f64); 28] = [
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
    ("exp2", |x, _| x.exp2(), 2.0),
    ("exp_m1", |x, _| x.exp_m1(), 2.0),
    ("log2", |x, _| x.log2(), 2.0),
    ("log10", |x, _| x.log10(), 2.0),
    ("ln_1p", |x, _| x.ln_1p(), 2.0),
    ("cbrt", |x, _| x.cbrt(), 2.0),
    ("tan", |x, _| x.tan(), 2.0),
    ("asin", |x, _| x.asin(), 2.0),
    ("acos", |x, _| x.acos(), 2.0),
    ("atan", |x, _| x.atan(), 2.0),
    ("sinh", |x, _| x.sinh(), 2.0),
    ("cosh", |x, _| x.cosh(), 2.0),
    ("tanh", |x, _| x.tanh(), 2.0),
    ("asinh", |x, _| x.asinh(), 2.0),
    ("acosh", |x, _| x.acosh(), 2.0),
    ("atanh", |x, _| x.atanh(), 2.0),
    ("hypot", |x, y| x.hypot(y), 2.0),
    ("atan2", |y, x| y.atan2(x), 2.0),
];

/// The scalar engine leaves most functions to the system's library, whose error is not ours to bound.
/// It is held to the bounds only for this many, from the first, which models use the most.
const COMMONEST: usize = 10;

/// `FUNCTION_VALUES` may name a larger table. `--nocapture` shows the worst errors.
#[test]
fn vector_functions_are_within_their_stated_ulps() {
    let table = match std::env::var("FUNCTION_VALUES") {
        Ok(path) => std::fs::read_to_string(path).unwrap(),
        Err(_) => include_str!("../data/functions.tsv").into(),
    };
    let mut failures = Vec::new();
    for (number, (name, function, bound)) in BOUNDS.into_iter().enumerate() {
        let rows = table
            .lines()
            .map(|line| line.split('\t').collect::<Vec<_>>())
            .filter(|row| row[0] == name);
        let column =
            |i: usize| rows.clone().map(|row| row[i].parse().unwrap()).collect::<Vec<f64>>();
        let [xs, ys, nearest, above] = [1, 2, 3, 4].map(column);
        let tape = tape_of(0.5, 0.5, function);
        for setup in setups().filter(|setup| setup.engine != Engine::Scalar || number < COMMONEST) {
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

/// People take `floor(log10(x))`, so a result that is a whole number must be exactly that.
#[test]
fn whole_results_are_exact() {
    let cases: [(Function, Vec<[f64; 2]>); 5] = [
        (|x, _| x.log10(), (0..=22).map(|k| [10_f64.powi(k), k.into()]).collect()),
        (|x, _| x.log2(), (-1074..1024).map(|k| [libm::ldexp(1.0, k), k.into()]).collect()),
        (|x, _| x.exp2(), (-1074..1024).map(|k| [k.into(), libm::ldexp(1.0, k)]).collect()),
        (|x, _| x.cbrt(), (-1000..1000).map(|k| [(k * k * k).into(), k.into()]).collect()),
        (|x, _| x.hypot(x * 0.75), (0..1000).map(|k| [(4 * k).into(), (5 * k).into()]).collect()),
    ];
    for (function, pairs) in cases {
        let (tape, xs) = (tape_of(0.5, 0.5, function), Vec::from_iter(pairs.iter().map(|p| p[0])));
        for setup in setups() {
            let simulation = setup.simulate(&tape).prices_only().vary("x", &xs);
            let results = simulation.replay(0..xs.len() as u64).unwrap();
            for (found, [x, exact]) in results.values("f").unwrap().iter().zip(&pairs) {
                assert_eq!(found, exact, "at {x} on {setup:?}\n{tape}");
            }
        }
    }
}
