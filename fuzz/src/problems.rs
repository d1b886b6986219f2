//! The ODE problems that checkpoints and run tapes are tried on.

use std::sync::LazyLock;

use respool::{
    Var,
    ode::{Leaf, Limits, Method, Problem, Root, RunTape, Schedule, Solution, Solver},
};

use crate::attempt;

pub const U0: [f64; 2] = [1.0, 0.25];
pub const P: [f64; 1] = [0.75];

/// Between them they have every node, each kind of macro step, and each family of methods.
pub static SOLVERS: LazyLock<Vec<Solver>> = LazyLock::new(|| {
    let sinking = leaf(Method::Bs3).plus(|_, _, _| [0.0, -4.0].map(Var::from)).clip_negative([1]);
    let problems = [
        problem(leaf(Method::Tsit5)),
        problem(leaf(Method::TrBdf2)),
        problem(sinking),
        problem(leaf(Method::Rk4).dt(0.2)),
        problem(leaf(Method::Rodas5P)).macro_step(0.5).outputs_at([0.7]),
        problem(every_node(Method::Bs3)).macro_step(0.5),
        problem(every_node(Method::Rosenbrock23)).macro_limits(limits().resolution(0.25)),
    ];
    problems.map(|problem| problem.build().unwrap()).into()
});

/// Any state may come from a file, and a stiff one must not take long to give up on.
fn leaf(method: Method) -> Leaf<'static> {
    let swing = |u: &[Var], p: &[Var], t: Var| [u[1] + t.cos(), -p[0] * u[0].sin() - u[1] * u[0]];
    Leaf::new(method, swing).tolerances(1e-2, 1e-3).maxiters(200)
}

/// With a floor, for the same reason.
fn limits() -> Limits<'static> {
    Limits::new().of_state("speed", |u, _, _| 0.1 + 0.4 / (1.0 + u[1].abs())).constant("cap", 0.4)
}

fn every_node(method: Method) -> Schedule<'static> {
    let kick =
        Schedule::map(|u, p, _, dt| [u[0].gt(1.1).select(0.9 * u[0], u[0] + p[0] * dt), u[1]]);
    let root = Root::new([1], |u, p, _, _| [u[1].powi(3) + u[1] - p[0] * u[0]]);
    Schedule::strang([
        Schedule::sequence([kick.subcycle(2), Schedule::from(root).every(0.6, 0.1)]),
        Schedule::from(leaf(method)).subcycle_within(limits()),
    ])
}

fn problem(schedule: impl Into<Schedule<'static>>) -> Problem<'static> {
    Problem::new(schedule, &U0, (0.0, 1.0), &P)
        .outputs_at([0.0, 0.5])
        .observe(0.5, |u, p, _| u[0] * p[0])
        .integrate(|u, _, t| u[1] * t)
        // So small that a gradient has to replay.
        .memory_budget(256)
}

/// Takes every derivative of a solution, and reads its run tape back.
pub fn use_in_every_way(solution: &Solution) {
    attempt(solution.gradient(&U0));
    attempt(solution.functional_gradient());
    attempt(solution.tangent(&U0, &P));
    prints_and_parses(solution.run_tape());
}

pub fn prints_and_parses(tape: &RunTape) {
    // A run that was resumed at its end has no records.
    let text = tape.to_string();
    if !text.is_empty() {
        let copy: RunTape = text.parse().unwrap();
        assert!(copy == *tape && copy.difference(tape).is_none(), "{text}");
        assert_eq!((copy.accepted(), copy.rejected()), (tape.accepted(), tape.rejected()));
    }
}
