//! Derivatives at a single point, beside echidna. Each library's fastest way counts, and the
//! results must agree.
//!
//! `benches/peers/run point`

use std::{hint::black_box, ops::Add, time::Instant};

use anyhow::{Result, ensure};
use num_traits::Float;
use respool::{HessianPlan, Tracked};

#[derive(Clone, Copy, Debug)]
enum Function {
    /// Only arithmetic, and a tridiagonal Hessian.
    Rosenbrock,
    /// Coupled pendulums: sines, and a tridiagonal Hessian.
    Pendulums,
    /// Exponentials, and a full Hessian.
    LogSumExp,
}

/// A macro, since the number types of the two libraries share no trait.
macro_rules! evaluate {
    ($function:expr, $x:expr) => {{
        let pairs = $x.windows(2).map(|x| (x[0], x[1]));
        match $function {
            Function::Rosenbrock => sum(pairs.map(|(a, b)| {
                let (valley, offset) = (b - a * a, 1.0 - a);
                100.0 * valley * valley + offset * offset
            })),
            Function::Pendulums => sum(pairs.map(|(a, b)| (a - b).cos() * 0.3 + a.sin() * b)),
            Function::LogSumExp => sum(pairs.map(|(a, b)| (a * b / (a * a + 1.0)).exp())).ln(),
        }
    }};
}

fn sum<T: Add<Output = T>>(terms: impl Iterator<Item = T>) -> T {
    terms.reduce(T::add).unwrap()
}

/// A way to compute something, which gives one number of it to compare.
type Way<'a> = &'a mut dyn FnMut() -> f64;

/// Prints the fastest time of each side. They run in turn, so that a slow spell falls on both.
fn race(case: &str, ours: Way, theirs: &mut [Way]) -> Result<()> {
    let time = |way: Way, calls: u32| {
        let started = Instant::now();
        (0..calls).for_each(|_| _ = black_box(way()));
        1e6 * started.elapsed().as_secs_f64() / f64::from(calls)
    };
    let (expected, mut fastest) = (ours(), [f64::INFINITY; 2]);
    for way in &mut *theirs {
        let found = way();
        ensure!(
            (found - expected).abs() <= 1e-9 * expected.abs(),
            "{case}: {found} is not {expected}"
        );
    }
    let calls = (3e3 / time(ours, 3)).ceil() as u32;
    for _ in 0..15 {
        fastest[0] = fastest[0].min(time(ours, calls));
        theirs.iter_mut().for_each(|way| fastest[1] = fastest[1].min(time(*way, calls)));
    }
    let [ours, theirs] = fastest;
    println!("| {case} | {ours:.1} | {theirs:.1} | {:.1} |", theirs / ours);
    Ok(())
}

fn compare(function: Function, n: usize) -> Result<()> {
    let x = &Vec::from_iter((0..n).map(|i| 0.5 + (i as f64).sin() / 3.0))[..];
    let (tape, (mut peer, _)) = (
        respool::record_at(x, |x| evaluate!(function, x))?,
        echidna::record(|x| evaluate!(function, x), x),
    );
    let (mut workspace, mut adjoints) = (tape.workspace(), Vec::new());
    let case = |what| format!("{function:?} | {what}");

    race(
        &case("Gradient"),
        &mut || workspace.gradient(x).unwrap()[1],
        &mut [&mut || peer.gradient_with_buf(x, &mut adjoints)[1]],
    )?;

    let mut eager = || {
        let x = Vec::from_iter(x.iter().copied().map(Tracked::new));
        let (y, window) = respool::window(|| evaluate!(function, x)).unwrap();
        let gradients = window.backward(y).unwrap();
        black_box(Vec::from_iter(x.iter().map(|&x| gradients.of(x))))[1]
    };
    race(
        &case("Record and walk"),
        &mut eager,
        &mut [&mut || echidna::grad(|x| evaluate!(function, x), x)[1]],
    )?;

    let dense: &mut [Way] = &mut [
        &mut || peer.hessian(x).2[1][0],
        &mut || peer.hessian_vec::<4>(x).2[1][0],
        &mut || peer.hessian_vec::<8>(x).2[1][0],
        &mut || peer.hessian_vec::<16>(x).2[1][0],
    ];
    race(&case("Hessian"), &mut || tape.workspace().hessian(x).unwrap().matrix[1][0], dense)?;
    race(&case("Hessian, reused"), &mut || workspace.hessian(x).unwrap().matrix[1][0], dense)?;

    if !matches!(function, Function::LogSumExp) {
        race(
            &case("Sparse Hessian"),
            &mut || tape.sparse_hessian(x).unwrap().matrix.values()[0],
            &mut [&mut || peer.sparse_hessian(x).3[0], &mut || {
                peer.sparse_hessian_vec::<4>(x).3[0]
            }],
        )?;
        let (plan, pattern) = (HessianPlan::new(&tape)?, peer.detect_sparsity());
        let (colours, count) = echidna::sparse::greedy_coloring(&pattern);
        race(
            &case("Sparse Hessian, reused"),
            &mut || workspace.sparse_hessian(&plan, x).unwrap().matrix.values()[0],
            &mut [
                &mut || peer.sparse_hessian_with_pattern(x, &pattern, &colours, count).2[0],
                &mut || peer.sparse_hessian_vec::<4>(x).3[0],
            ],
        )?;
    }

    macro_rules! taylor {
        ($($len:literal)*) => {$(
            let (mut values, mut adjoints) = (Vec::new(), Vec::new());
            race(
                &case(concat!("`taylor_grad::<", $len, ">`")),
                &mut || workspace.taylor_grad::<$len>(x, x).unwrap().1[1].coefficients[2],
                &mut [&mut || peer.taylor_grad_with_buf::<$len>(x, x, &mut values, &mut adjoints).1[1].coeff(2)],
            )?;
        )*};
    }
    taylor!(4 8);
    Ok(())
}

fn main() -> Result<()> {
    println!(
        "| Function | Derivative | respool, µs | echidna, µs | Ratio |\n|---|---|--:|--:|--:|"
    );
    [Function::Rosenbrock, Function::Pendulums, Function::LogSumExp]
        .into_iter()
        .try_for_each(|f| compare(f, 100))
}
