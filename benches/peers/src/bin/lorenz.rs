//! respool's side of `lorenz.py`.
//!
//! `lorenz MEMBERS.npy TOLERANCE` prints `[seconds, rows]`. A member is a row of `u0` and then `p`,
//! and its result a row of the value and then the gradient in those.

use std::{env, time::Instant};

use anyhow::{Result, bail};
use respool::{
    MappedArray, Var,
    ode::{Leaf, Method, Problem},
};
use serde_json::json;

fn lorenz(u: &[Var], p: &[Var], _: Var) -> [Var; 3] {
    [p[0] * (u[1] - u[0]), u[0] * (p[1] - u[2]) - u[1], u[0] * u[1] - p[2] * u[2]]
}

fn main() -> Result<()> {
    let [_, path, tolerance] = &Vec::from_iter(env::args())[..] else {
        bail!("run this through benches/peers/run")
    };
    let (file, tolerance) = (MappedArray::open(path)?, tolerance.parse()?);
    let numbers: Vec<f64> = file.to_vec(0..file.num_rows())?;
    let members = Vec::from_iter(numbers.chunks(6).map(|member| member.split_at(3)));

    let leaf = Leaf::new(Method::Tsit5, lorenz).tolerances(tolerance, tolerance);
    let (u0, p) = members[0];
    let solver = Problem::new(leaf, u0, (0.0, 1.0), p).observe(1.0, |u, _, _| u[0]).build()?;
    let pass = || -> Result<_> {
        let (started, mut rows) = (Instant::now(), Vec::new());
        for member in solver.ensemble_gradients(&members) {
            let (solution, gradient) = member?;
            rows.push([&[solution.functional()], &gradient.u0[..], &gradient.p].concat());
        }
        Ok((started.elapsed().as_secs_f64(), rows))
    };
    // The process is new, so the first pass only warms it.
    pass()?;
    println!("{}", json!(pass()?));
    Ok(())
}
