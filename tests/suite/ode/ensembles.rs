//! Many members at once.

use respool::{
    Error,
    ode::{Leaf, Method, Problem, ReturnCode},
};

use super::{P, U0, cases, numbers};
use crate::support::{reference_draws, refused};

#[test]
fn each_member_has_the_steps_and_results_that_it_has_alone() {
    let shifts = reference_draws(6 * 21);
    let member = |z: &[f64]| {
        ([0, 1, 2].map(|i| U0[i] + 0.1 * z[i]), [0, 1, 2].map(|i| P[i] * (0.5 * z[3 + i]).exp()))
    };
    let members = Vec::from_iter(shifts.chunks(6).map(member));
    // The smaller budget leaves no room to keep a member's states.
    for (case, problem) in
        cases().chain(cases().map(|(case, problem)| (case, problem.memory_budget(2_000))))
    {
        let solver = problem.build().unwrap();
        let together =
            solver.ensemble_gradients(&members).into_iter().zip(solver.ensemble(&members));
        for ((u0, p), (with_gradient, plain)) in members.iter().zip(together) {
            let (alone, (solution, gradient)) =
                (solver.solve(u0, p).expect(&case), with_gradient.unwrap());
            assert_eq!(
                (numbers(&solution), solution.run_tape()),
                (numbers(&alone), alone.run_tape()),
                "{case}"
            );
            assert_eq!(
                (numbers(&plain.unwrap()), gradient),
                (numbers(&alone), alone.functional_gradient().unwrap()),
                "{case}"
            );
        }
    }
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
