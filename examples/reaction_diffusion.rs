//! The Brusselator on a ring, by Strang splitting. The run stops halfway, and restarts from a file.

use std::{error::Error, f64::consts::TAU};

use respool::{
    Var,
    ode::{Checkpoint, Leaf, Method, Problem, Schedule},
};

const CELLS: usize = 24;

/// The state is the cells of A and then of B. The parameters are a, b and the two diffusivities.
fn reaction(u: &[Var], p: &[Var], _: Var) -> Vec<Var> {
    let exchange = |cell: usize| u[cell] * u[cell] * u[CELLS + cell] - p[1] * u[cell];
    let (a, b) = ((0..CELLS).map(|i| p[0] + exchange(i) - u[i]), (0..CELLS).map(|i| -exchange(i)));
    a.chain(b).collect()
}

fn diffusion(u: &[Var], p: &[Var], _: Var) -> Vec<Var> {
    let bend = |u: &[Var], i: usize| u[(i + CELLS - 1) % CELLS] - 2.0 * u[i] + u[(i + 1) % CELLS];
    let species = u.chunks(CELLS).zip(&p[2..]);
    species
        .flat_map(|(u, rate)| (0..CELLS).map(move |i| rate * (CELLS * CELLS) as f64 * bend(u, i)))
        .collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let wave = |i: usize| (TAU * i as f64 / CELLS as f64).sin();
    let u0 = Vec::from_iter((0..CELLS).map(|i| 1.0 + 0.5 * wave(i)).chain([3.0; CELLS]));
    let p = [1.0, 3.0, 0.02, 0.01];

    let schedule = Schedule::strang([
        Leaf::new(Method::Tsit5, reaction).tolerances(1e-7, 1e-9).reject_negative(0..2 * CELLS),
        Leaf::new(Method::Rodas5P, diffusion).tolerances(1e-7, 1e-9),
    ]);
    let solver = Problem::new(schedule, &u0, (0.0, 4.0), &p)
        .macro_step(0.05)
        .integrate(|u, _, _| u[..CELLS].iter().sum::<Var>() / CELLS as f64)
        .build()?;

    let file = tempfile::NamedTempFile::new()?;
    solver.start(&u0, &p)?.until(2.0)?.checkpoint().save(&file)?;
    let restarted = solver.resume(&Checkpoint::load(&file)?)?.finish()?;

    let whole = solver.solve(&u0, &p)?;
    assert_eq!((restarted.u_end(), restarted.functional()), (whole.u_end(), whole.functional()));
    println!(
        "The restarted run has the bits of the whole one, of {} steps.",
        whole.run_tape().accepted()
    );
    println!("The integral of the mean of A is {:.6}.", whole.functional());
    println!("Its gradient in the parameters is {:.6?}.", whole.functional_gradient()?.p);
    Ok(())
}

#[test]
fn the_restart_has_the_same_bits() {
    main().unwrap();
}
