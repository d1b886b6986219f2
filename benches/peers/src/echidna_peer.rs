//! echidna: its bytecode tape, its eager tape, and its forward mode.

use std::{array::from_fn, iter::once};

use anyhow::{Result, bail};
use echidna::{DualVec, Scalar};
use respool::models::Model;

use crate::{
    Workload,
    serve::{Variant, answer},
};

/// Scenarios that share a tape, and so the terms that do not depend on the draws.
const BATCHES: [usize; 2] = [1, 8];

pub fn serve(work: &Workload) -> Result<()> {
    let mut variants = Vec::new();
    for batch in BATCHES {
        variants.extend([bytecode(work, batch), eager(work, batch)]);
    }
    match work.model {
        Model::Asian => variants.push(forward::<5>(work)),
        Model::Heston => variants.push(forward::<7>(work)),
        // Forward mode would carry 159 tangents.
        Model::Lmm => {}
        other => bail!("{other} is not written for echidna"),
    }
    answer(variants)
}

/// Recorded once. Only inputs can change in a replay, so the draws are inputs too.
fn bytecode(work: &Workload, batch: usize) -> Variant<'_> {
    let count = work.tape.num_inputs();
    let first = &work.draws[..batch * work.tape.num_draws()];
    let mut point = [work.tape.input_values(), first].concat();
    let (mut tape, _) =
        echidna::record(|x| total(work.model, &x[..count], &x[count..], |z| z), &point);
    tape.optimize();
    let mut adjoints = Vec::new();
    averaged("bytecode tape", work, batch, move |draws| {
        point[count..].copy_from_slice(draws);
        let gradient = tape.gradient_with_buf(&point, &mut adjoints);
        (tape.output_value(), gradient)
    })
}

fn eager(work: &Workload, batch: usize) -> Variant<'_> {
    averaged("eager tape", work, batch, move |draws| {
        let mut price = 0.0;
        let gradient = echidna::grad(
            |x| {
                let output = total(work.model, x, draws, Scalar::from_f);
                price = output.value();
                output
            },
            work.tape.input_values(),
        );
        (price, gradient)
    })
}

/// With no tape to outgrow the cache, it takes all the scenarios at once.
fn forward<const N: usize>(work: &Workload) -> Variant<'_> {
    let inputs: [DualVec<f64, N>; N] =
        from_fn(|i| DualVec::with_tangent(work.tape.input_values()[i], i));
    averaged("forward mode, DualVec", work, work.scenarios, move |draws| {
        let output = total(work.model, &inputs, draws, Scalar::from_f);
        (output.re, output.eps.to_vec())
    })
}

/// The variant that takes the mean of `sums`, the total price and gradient of a batch.
fn averaged<'a>(
    formulation: &str,
    work: &'a Workload,
    batch: usize,
    mut sums: impl FnMut(&[f64]) -> (f64, Vec<f64>) + 'a,
) -> Variant<'a> {
    let pass = move || {
        let mut totals = vec![0.0; 1 + work.tape.num_inputs()];
        for draws in work.draws.chunks(batch * work.tape.num_draws()) {
            let (price, gradient) = sums(draws);
            totals.iter_mut().zip(once(price).chain(gradient)).for_each(|(total, x)| *total += x);
        }
        Ok(totals.iter().map(|total| total / work.scenarios as f64).collect())
    };
    Variant { formulation: formulation.into(), batch, pass: Box::new(pass) }
}

trait Number: Scalar<Float = f64> {}

impl<T: Scalar<Float = f64>> Number for T {}

/// The sum of the prices over rows of `draws`, each of which `lift` makes a number.
fn total<T: Number, Z: Copy>(model: Model, inputs: &[T], draws: &[Z], lift: impl Fn(Z) -> T) -> T {
    match model {
        Model::Asian => asian(inputs, draws, lift),
        Model::Heston => heston(inputs, draws, lift),
        _ => lmm(inputs, draws, lift),
    }
}

fn asian<T: Number, Z: Copy>(inputs: &[T], draws: &[Z], lift: impl Fn(Z) -> T) -> T {
    let [start, strike, vol, rate, maturity] = from_fn(|i| inputs[i]);
    let c = T::from_f;
    let dt = maturity / c(252.0);
    let (drift, diffusion) = ((rate - vol * vol / c(2.0)) * dt, vol * dt.sqrt());
    let mut total = c(0.0);
    for row in draws.chunks(252) {
        let (mut spot, mut spots) = (start, c(0.0));
        for &z in row {
            spot = spot * (drift + diffusion * lift(z)).exp();
            spots = spots + spot;
        }
        total = total + (spots / c(252.0) - strike).max(c(0.0));
    }
    (-rate * maturity).exp() * total
}

/// echidna lets a zero absorb the infinite slope of `sqrt` at 0, so that needs no guard.
fn heston<T: Number, Z: Copy>(inputs: &[T], draws: &[Z], lift: impl Fn(Z) -> T) -> T {
    let [start, v0, kappa, theta, xi, rho, rate] = from_fn(|i| inputs[i]);
    let c = T::from_f;
    let (zero, half, dt) = (c(0.0), c(0.5), c(0.01));
    let (x0, rho_complement) = (start.ln(), (c(1.0) - rho * rho).sqrt());
    let (growth, pull) = (rate * dt, kappa * dt);
    let dates = [25.0, 50.0, 75.0, 100.0].map(|steps| (c(steps), (-growth * c(steps)).exp()));
    let mut total = zero;
    for row in draws.chunks(200) {
        let (mut x, mut v, mut spot, mut spots) = (x0, v0, zero, zero);
        for (period, (steps, discount)) in row.chunks(50).zip(dates) {
            for &[a, b] in period.as_chunks().0 {
                let (a, b, variance) = (lift(a), lift(b), v.max(zero));
                let spread = variance * dt;
                let sd = spread.sqrt();
                x = x + growth - half * spread + sd * (rho * a + rho_complement * b);
                v = v + pull * (theta - variance) + xi * sd * a;
                spot = x.exp();
                spots = spots + spot;
            }
            let strangle = (spot - c(105.0)).max(zero) + (c(95.0) - spot).max(zero);
            total = total + discount * (strangle + (spots / steps - c(100.0)).max(zero));
        }
    }
    total
}

fn lmm<T: Number, Z: Copy>(inputs: &[T], draws: &[Z], lift: impl Fn(Z) -> T) -> T {
    let (forwards, vols) = inputs.split_at(80);
    let c = T::from_f;
    let (zero, one, delta) = (c(0.0), c(1.0), c(0.25));
    let terms = |&vol: &T| [delta * vol, delta * vol * vol / c(2.0), vol * delta.sqrt()];
    let vols: Vec<_> = vols.iter().map(terms).collect();
    let mut total = zero;
    for row in draws.chunks(40) {
        let mut rates: [T; 80] = from_fn(|i| forwards[i]);
        for (period, &z) in row.iter().enumerate() {
            let (z, mut drift) = (lift(z), zero);
            for (rate, &[delta_vol, convexity, diffusion]) in
                rates[period + 1..].iter_mut().zip(&vols)
            {
                drift = drift + delta_vol * *rate / (one + delta * *rate);
                *rate = *rate * (delta_vol * drift - convexity + diffusion * z).exp();
            }
        }
        let (mut bond, mut annuity, mut payoff) = (one, zero, zero);
        for (tenor, &rate) in (1..).zip(&rates[40..]) {
            bond = bond / (one + delta * rate);
            annuity = annuity + delta * bond;
            if [4, 8, 20, 28, 40].contains(&tenor) {
                for strike in [0.045, 0.05, 0.055] {
                    payoff = payoff + (one - bond - c(strike) * annuity).max(zero);
                }
            }
        }
        total =
            total + rates[..40].iter().fold(payoff, |value, &rate| value / (one + delta * rate));
    }
    c(100.0) * total
}
