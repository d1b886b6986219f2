//! Many members at once.

use respool::{
    Curve, CustomOp, Error, Grid, Result, Var,
    ode::{Gradient, Leaf, Limits, Method, Problem, ReturnCode, RunTape, Solution, Solver},
};

use super::{P, U0, bits, cases, chemistry, clipped, problem};
use crate::support::{reference_draws, refused};

type Member = ([f64; 3], [f64; 3]);

fn scattered(count: usize) -> Vec<Member> {
    let member = |z: &[f64]| {
        ([0, 1, 2].map(|i| U0[i] + 0.1 * z[i]), [0, 1, 2].map(|i| P[i] * (0.5 * z[3 + i]).exp()))
    };
    reference_draws(6 * count).chunks(6).map(member).collect()
}

fn everything((solution, gradient): (Solution, Gradient)) -> (Vec<u64>, RunTape) {
    let slopes = gradient.u0.iter().chain(&gradient.p).map(|slope| slope.to_bits());
    (bits(&solution).into_iter().chain(slopes).collect(), solution.run_tape().clone())
}

/// Checks each member against its own solve, and gives the errors that they have.
fn check(solver: &Solver, members: &[Member], case: &str) -> Vec<Error> {
    let together = solver.ensemble_gradients(members).into_iter().zip(solver.ensemble(members));
    let mut errors = Vec::new();
    for ((u0, p), (with_gradient, plain)) in members.iter().zip(together) {
        let alone = solver.solve(u0, p);
        assert_eq!(plain.as_ref().map(bits), alone.as_ref().map(bits), "{case}");
        let alone: Result<_> =
            alone.and_then(|alone| Ok((alone.clone(), alone.functional_gradient()?)));
        errors.extend(alone.clone().err());
        assert_eq!(with_gradient.map(everything), alone.map(everything), "{case}");
    }
    errors
}

#[test]
fn each_member_has_the_steps_and_results_that_it_has_alone() {
    // The smaller budgets leave no room to keep the states, or none to keep them all.
    for budget in [1 << 28, 20_000, 2_000] {
        for (case, problem) in cases() {
            let solver = problem.memory_budget(budget).build().unwrap();
            assert_eq!(check(&solver, &scattered(21), &case), []);
        }
    }
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let solver = problem(clipped(Method::Tsit5).tolerances(1e-8, 1e-8)).build().unwrap();
    for threads in [1, 3, 40] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_eq!(pool.install(|| check(&solver, &scattered(70), "clipped")), []);
    }
}

/// Most of these steps are plain ones, between which a member's run does next to nothing.
#[test]
fn a_long_run_of_steps_ends_at_each_bound_as_it_does_alone() {
    use ReturnCode::*;
    let sinking = |_: &[Var], p: &[Var], _| [0.0.into(), 0.0.into(), -2.0 * p[2]];
    let pole = |_: &[Var], p: &[Var], t: Var| [(t - p[1]).powi(-2), 0.0.into(), 0.0.into()];
    for method in [Method::Bs3, Method::Tsit5, Method::Rosenbrock23, Method::Rodas5P] {
        let tolerance = if method.order() == 5 { 1e-10 } else { 1e-6 };
        let leaf = || Leaf::new(method, chemistry).tolerances(tolerance, tolerance);
        let steps = problem(leaf()).solve().unwrap().run_tape().accepted();
        let floored = || leaf().plus(sinking).reject_negative([2]);
        for (problem, code) in [
            (problem(leaf().dtmax(0.01).dt0(1e-9)), None),
            (problem(leaf()).macro_step(0.25).outputs_at([1.6]), None),
            (
                problem(leaf()).macro_limits(Limits::new().of_state("slow", |u, _, _| u[0] * 0.3)),
                None,
            ),
            (problem(leaf().dt(0.01).dtmax(0.001)), None),
            (problem(leaf().maxiters(steps)), Some(MaxIters)),
            (problem(leaf().dt(0.01).maxiters(60)), Some(MaxIters)),
            (problem(leaf().plus(pole).dtmin(1e-4)), Some(DtLessThanMin)),
            (problem(floored().dtmin(1e-7)), Some(DtLessThanMin)),
            (problem(floored().dt(0.01)), Some(DomainViolation)),
        ] {
            let case = format!("{method}, {code:?}");
            let errors = check(&problem.build().unwrap(), &scattered(12), &case);
            assert_eq!(errors.is_empty(), code.is_none(), "{case}");
            for error in errors {
                let Error::SolveStopped { failure, .. } = error else { panic!("{case}: {error}") };
                assert_eq!(Some(failure.code), code, "{case}");
            }
        }
    }
}

#[test]
fn zeros_keep_their_signs_and_absorb_infinite_slopes() {
    let mut members = scattered(8);
    (members[1].0[1], members[2].0[2], members[2].1[2]) = (0.0, -0.0, 0.0);
    for method in [Method::Tsit5, Method::Rosenbrock23, Method::Rodas5P] {
        let leaf = Leaf::new(method, |u, p, t| {
            [-p[0] * u[0], u[1].sqrt() * p[1], -(u[2] * u[2] + t * p[2])]
        });
        let problem = Problem::new(leaf.dt(0.1), &U0, (0.0, 1.0), &P);
        let solver = problem.observe(1.0, |u, _, _| u[0]).build().unwrap();
        check(&solver, &members, method.name());
        if !method.is_implicit() {
            assert_eq!(solver.ensemble_gradients(&members)[1].as_ref().unwrap().1.u0[1], 0.0);
        }
    }
}

#[test]
fn a_look_up_gives_each_member_its_own_entries() {
    let grid = Grid::even(0.0, 2.0, 21).unwrap();
    for method in [Method::Tsit5, Method::Rodas5P] {
        let leaf = Leaf::new(method, |u, p, t| {
            let rates = Vec::from_iter(grid.points().iter().map(|x| p[1] * x.cos()));
            let curve = Curve::new(&grid, &rates).unwrap();
            [curve.at(u[1]), curve.at(t), -u[2]]
        });
        assert_eq!(check(&problem(leaf).build().unwrap(), &scattered(8), method.name()), []);
    }
}

/// With more components than stages, and rows that some members exchange and others do not.
#[test]
fn a_larger_stiff_system_pivots_in_each_lane_as_it_does_alone() {
    let ring = |u: &[Var], p: &[Var], t: Var| {
        Vec::from_iter(
            (0..10).map(|i| p[0] * (u[(i + 1) % 10] - u[(i + 9) % 10]) - u[i].powi(3) * t),
        )
    };
    let u0 = Vec::from_iter((0..10).map(|i| f64::from(i).sin()));
    let problem = Problem::new(Leaf::new(Method::Rodas5P, ring).dt(0.1), &u0, (0.0, 1.0), &[1.0]);
    let solver = problem.observe(1.0, |u, _, _| u[0]).build().unwrap();
    let members = [0.1, 300.0, 2.0, 60.0, 1e4].map(|speed| (&u0, [speed]));
    for (found, (u0, p)) in solver.ensemble_gradients(&members).into_iter().zip(members) {
        let alone = solver.solve(u0, &p).unwrap();
        let gradient = alone.functional_gradient().unwrap();
        assert_eq!(everything(found.unwrap()), everything((alone, gradient)), "{p:?}");
    }
}

/// Lanes write a denser run tape, which every reader must take as the usual one.
#[test]
fn a_members_solution_replays_and_differentiates_like_any_other() {
    let leaf = Leaf::new(Method::Tsit5, chemistry).tolerances(1e-11, 1e-11);
    let problem = Problem::new(leaf, &U0, (-0.7, 2.0), &P).memory_budget(1_000);
    let (solver, members) = (problem.build().unwrap(), scattered(6));
    for (found, (u0, p)) in solver.ensemble(&members).into_iter().zip(&members) {
        let (found, alone) = (found.unwrap(), solver.solve(u0, p).unwrap());
        assert!(found.run_tape().memory() < alone.run_tape().memory());
        assert_eq!(bits(&solver.replay(found.run_tape(), u0, p).unwrap()), bits(&alone));
        assert_eq!(found.gradient(&U0), alone.gradient(&U0));
        assert_eq!(found.tangent(&U0, &P), alone.tangent(&U0, &P));
    }
}

#[test]
fn a_branch_or_a_missing_derivative_is_each_members_own_error() {
    let sine = CustomOp::unary("sine", 1, |x, k| [x.sin(), x.cos()][k]).unwrap();
    let curved = Leaf::new(Method::Rodas5P, |u, _, _| [sine.apply([u[0]]), u[0], u[1]]);
    let errors = check(&problem(curved).build().unwrap(), &scattered(8), "sine");
    assert!(errors.len() == 8 && matches!(errors[0], Error::OrderNotDefined { .. }));

    let branching = Leaf::new(Method::Tsit5, |u, p, _| [if p[0] < 1.0 { u[1] } else { u[2] }; 3]);
    let errors = check(&problem(branching).build().unwrap(), &scattered(12), "branch");
    assert!(errors.len() < 12 && matches!(errors[0], Error::BranchChanged { .. }));
}

#[test]
fn a_member_that_blows_up_or_is_malformed_fails_alone() {
    for method in [Method::Tsit5, Method::Rosenbrock23, Method::Rodas5P] {
        let leaf = Leaf::new(method, |u, p, _| [p[0] * u[0] * u[0] + (u[0] + 2.0).ln()])
            .tolerances(1e-7, 1e-7);
        let solver = Problem::new(leaf, &[1.0], (0.0, 2.0), &[0.0])
            .observe(2.0, |u, _, _| u[0])
            .build()
            .unwrap();
        let mut members = Vec::from_iter((1..=12).map(|i| (vec![1.0], [-f64::from(i)])));
        (members[2].1, members[5].0, members[7].0) = ([1.0], vec![-3.0], vec![]);
        let results = solver.ensemble_gradients(&members);
        refused!(results[7].clone(), WrongLength, "u0");
        for ((u0, p), found) in members.iter().zip(results) {
            let alone = solver.solve(u0, p).and_then(|solution| solution.functional_gradient());
            assert_eq!(found.map(|(_, gradient)| gradient), alone, "{method}");
            match alone {
                Err(Error::SolveStopped { failure, .. }) => {
                    assert!(failure.code == ReturnCode::Unstable && failure.time < 1.0)
                }
                _ => assert!(p[0] < 0.0 && u0[..] != [-3.0]),
            }
        }
    }
}
