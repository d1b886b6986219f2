//! Against solutions and sensitivities from SciPy.

use respool::{
    Var,
    ode::{Leaf, Method, Problem, Schedule},
};
use serde_json::Value;

use crate::support::assert_close;

type Rhs = fn(&[Var], &[Var], Var) -> Vec<Var>;
type Term = fn(&[Var], &[Var], Var) -> Var;

fn diffusion(u: &[Var], p: &[Var], _: Var) -> Vec<Var> {
    let at = |i: usize, shift: usize| u[i / 16 * 16 + (i + shift) % 16];
    (0..32).map(|i| p[2 + i / 16] * 256.0 * (at(i, 15) - 2.0 * u[i] + at(i, 1))).collect()
}

fn reaction(u: &[Var], p: &[Var], _: Var) -> Vec<Var> {
    let exchange = |i: usize| u[i] * u[i] * u[16 + i] - p[1] * u[i];
    (0..16).map(|i| p[0] + exchange(i) - u[i]).chain((0..16).map(|i| -exchange(i))).collect()
}

/// The right-hand side, the point term and the integrand.
fn model(name: &str) -> (Rhs, Term, Term) {
    match name {
        "lotka_volterra" => (
            |u, p, _| vec![p[0] * u[0] - p[1] * u[0] * u[1], p[3] * u[0] * u[1] - p[2] * u[1]],
            |u, _, _| u[0] * u[0] + u[1] * u[1],
            |u, _, _| u[0],
        ),
        "lorenz" => (
            |u, p, _| {
                vec![p[0] * (u[1] - u[0]), u[0] * (p[1] - u[2]) - u[1], u[0] * u[1] - p[2] * u[2]]
            },
            |u, _, _| u[0],
            |u, _, _| u[2],
        ),
        "robertson" => (
            |u, p, _| {
                let [slow, fast, back] = [p[0] * u[0], p[1] * u[1] * u[1], p[2] * u[1] * u[2]];
                vec![back - slow, slow - back - fast, fast]
            },
            |u, _, _| u[2],
            |u, _, _| u[0],
        ),
        "van_der_pol_1000" => (
            |u, p, _| vec![u[1], p[0] * (1.0 - u[0] * u[0]) * u[1] - u[0]],
            |u, _, _| u[0] + 1000.0 * u[1],
            |u, _, _| u[0] * u[0],
        ),
        _ => (
            |u, p, t| {
                diffusion(u, p, t).iter().zip(reaction(u, p, t)).map(|(a, b)| a + b).collect()
            },
            |u, _, _| u[..16].iter().map(|a| a * a).sum::<Var>() / 16.0,
            |u, _, _| u[16..].iter().sum::<Var>() / 16.0,
        ),
    }
}

fn reference(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../../data/ode-problems.json")).unwrap()[name]
        .take()
}

fn list(value: &Value) -> Vec<f64> {
    serde_json::from_value(value.clone()).unwrap()
}

fn problem<'a>(name: &str, schedule: impl Into<Schedule<'a>>) -> Problem<'a> {
    let data = reference(name);
    Problem::new(
        schedule,
        &list(&data["u0"]),
        (0.0, data["t_end"].as_f64().unwrap()),
        &list(&data["parameters"]),
    )
}

/// `part` is `point`, `integral` or `total`.
fn check(name: &str, part: &str, mut problem: Problem, context: impl std::fmt::Debug) {
    let (data, (_, term, integrand)) = (reference(name), model(name));
    if part != "integral" {
        problem = list(&data["point_times"])
            .into_iter()
            .fold(problem, |problem, time| problem.observe(time, term));
    }
    let solution =
        if part == "point" { problem } else { problem.integrate(integrand) }.solve().unwrap();
    let (gradient, expected) = (solution.functional_gradient().unwrap(), &data["result"][part]);
    let found = [solution.u_end(), &[solution.functional()], &gradient.u0, &gradient.p].concat();
    let value = vec![expected["value"].as_f64().unwrap()];
    let expected = [
        list(&data["result"]["u_end"]),
        value,
        list(&expected["grad_u0"]),
        list(&expected["grad_p"]),
    ]
    .concat();
    assert_eq!(found.len(), expected.len());
    for (i, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        assert_close(found, expected, 1e-6, 0.0, (name, part, i, &context));
    }
}

#[test]
fn states_and_gradients_match_the_references() {
    use Method::*;
    for (name, methods) in [
        ("lotka_volterra", &[Tsit5, Bs3, Rodas5P, Rk4, Ssprk33][..]),
        ("lorenz", &[Tsit5, Bs3, Rodas5P, Rk4]),
        ("robertson", &[Rodas5P, Rosenbrock23, TrBdf2]),
        ("van_der_pol_1000", &[Rodas5P, Rosenbrock23, TrBdf2]),
        ("brusselator_16", &[Tsit5, Rodas5P]),
    ] {
        for &method in methods {
            for part in
                if method.order() == 5 { &["point", "integral", "total"][..] } else { &["total"] }
            {
                let leaf = Leaf::new(method, model(name).0).tolerances(1e-11, 1e-15);
                check(
                    name,
                    part,
                    problem(name, if method.is_adaptive() { leaf } else { leaf.dt(5e-4) }),
                    method,
                );
            }
        }
    }
}

#[test]
fn strang_splitting_approaches_the_same_flow() {
    let halves = [reaction, diffusion].map(|rhs| Leaf::new(Method::Rk4, rhs).one_step());
    check(
        "brusselator_16",
        "total",
        problem("brusselator_16", Schedule::strang(halves)).macro_step(1e-4),
        "strang",
    );
}

#[test]
fn the_controller_takes_the_published_numbers_of_steps() {
    for (name, end, stops, accepted) in
        [("van_der_pol_1000", 1.0, &[][..], 123), ("robertson", 40.0, &[0.4, 4.0], 518)]
    {
        let leaf = Leaf::new(Method::Rodas5P, model(name).0).tolerances(1e-13, 1e-13);
        let solution =
            problem(name, leaf).macro_step(end).outputs_at(stops.iter().copied()).solve().unwrap();
        let tape = solution.run_tape();
        assert!(
            tape.accepted().abs_diff(accepted) <= 2 && tape.rejected().abs_diff(3) <= 1,
            "{name}: {} and {}",
            tape.accepted(),
            tape.rejected()
        );
    }
}
