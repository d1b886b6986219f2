//! When each node runs, and what the run tape says of it.

use respool::{
    Dual, DualVec,
    ode::{Leaf, Limits, Method, Problem, RunTape, Schedule},
    record,
};
use serde_json::{Value, json};

use super::{P, U0, bits, chemistry, clipped, leaf, problem};
use crate::support::{assert_all_close, assert_close, refused, setups};

fn records(tape: &RunTape) -> Vec<Value> {
    tape.to_string().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn clock() -> Leaf<'static> {
    Leaf::new(Method::Euler, |_, _, _| [respool::Var::from(1.0)]).one_step()
}

/// Each macro step's end and reason.
fn macro_steps(problem: Problem) -> Vec<(f64, String)> {
    let records = records(problem.solve().unwrap().run_tape());
    let end = |r: &Value| {
        (
            r["t"].as_f64().unwrap() + r["dt"].as_f64().unwrap(),
            r["reason"].as_str().unwrap().to_owned(),
        )
    };
    records.iter().filter(|record| record["node"] == "macro").map(end).collect()
}

#[test]
fn records_have_their_paths_and_fields_in_the_order_of_completion() {
    let flip = Schedule::map(|u, _, _, _| [u[0].gt(0.0).select(-u[0], u[0])]);
    let schedule = Schedule::strang([Schedule::from(clock()).subcycle(2), flip.every(2.0, 1.0)]);
    let records = records(
        Problem::new(schedule, &[0.0], (0.0, 2.0), &[]).macro_step(1.0).solve().unwrap().run_tape(),
    );
    let paths = Vec::from_iter(records.iter().map(|record| record["path"].as_str().unwrap()));
    let expected = "1/root.0.subcycle 1/root.0.subcycle#1 1/root.0 1/root.1.every 1/root.1 1/root.0.subcycle#2 1/root.0.subcycle#3 1/root.0#1 1";
    assert_eq!(paths[8..].join(" "), expected);
    let expected = [
        (3, json!({"path": "0/root.1", "node": "every", "t": 0.0, "dt": 1.0, "fired": false})),
        (
            9,
            json!({"path": "1/root.0.subcycle#1", "node": "leaf", "t": 1.25, "dt": 0.25, "steps": [[1.25, 0.25]], "accepted": 1, "rejected": 0, "retcode": "Success"}),
        ),
        (10, json!({"path": "1/root.0", "node": "subcycle", "t": 1.0, "dt": 0.5, "n": 2})),
        (11, json!({"path": "1/root.1.every", "node": "map", "t": 0.0, "dt": 2.0, "mask": [1]})),
        (
            12,
            json!({"path": "1/root.1", "node": "every", "t": 1.0, "dt": 1.0, "fired": true, "dt_fired": 2.0}),
        ),
        (16, json!({"path": "1", "node": "macro", "t": 1.0, "dt": 1.0, "reason": "step.dt"})),
    ];
    expected.into_iter().for_each(|(line, record)| assert_eq!(records[line], record));
}

#[test]
fn macro_steps_land_on_their_stops() {
    let to = |end| Problem::new(clock(), &[0.0], (0.0, end), &[]);
    let reasons = |steps: Vec<(f64, String)>| {
        Vec::from_iter(steps.into_iter().map(|(_, reason)| reason)).join(" ")
    };
    // 3 × 0.1 is above 0.3, and 0.7 / 0.1 is under 7.
    assert_eq!(reasons(macro_steps(to(0.3).macro_step(0.1))), "step.dt step.dt step.dt");
    assert_eq!(macro_steps(to(0.7).macro_step(0.1)).len(), 7);
    assert_eq!(reasons(macro_steps(to(0.25).macro_step(0.1))), "step.dt step.dt tstop");

    let limits = Limits::new()
        .constant("a", 0.5)
        .constant("b", 0.5)
        .of_state("late", |u, _, _| u[0].gt(1.0).select(0.3, 9.0));
    let steps = macro_steps(to(1.6).macro_limits(limits.resolution(0.125)).outputs_at([0.5, 0.75]));
    assert_eq!(Vec::from_iter(steps.iter().map(|&(end, _)| end)), [0.5, 0.75, 1.25, 1.5, 1.6]);
    assert_eq!(reasons(steps), "a tstop a late tstop");
    assert_eq!(
        to(1.0).macro_step(0.5).outputs_at([0.0, 0.7]).solve().unwrap().outputs(),
        [[0.0], [0.7]]
    );
}

#[test]
fn an_observation_sees_a_map_only_if_that_fired_strictly_earlier() {
    for (firing, sees) in [(0.7_f64.next_down(), true), (0.7, false), (0.7_f64.next_up(), false)] {
        for method in [Method::Tsit5, Method::Rodas5P] {
            let dose = Schedule::map(|u, p, _, _| [u[0] + p[1]]).every(9.0, firing);
            let decay = Leaf::new(method, |u, p, _| [-p[0] * u[0]]).tolerances(1e-11, 1e-11);
            let problem = Problem::new(
                Schedule::sequence([dose, decay.into()]),
                &[1.0],
                (0.0, 1.0),
                &[2.0, 5.0],
            );
            let solver =
                problem.macro_limits(Limits::new()).observe(0.7, |u, _, _| u[0]).build().unwrap();
            let solution = solver.solve(&[1.0], &[2.0, 5.0]).unwrap();
            let (seen, end, left) = (
                solution.functional_gradient().unwrap(),
                solution.gradient(&[1.0]).unwrap(),
                (-1.4_f64).exp(),
            );
            let expected = [
                left + 5.0 * f64::from(sees),
                left,
                -0.7 * left,
                f64::from(sees),
                (-0.6_f64).exp(),
            ];
            assert_all_close(
                &[solution.functional(), seen.u0[0], seen.p[0], seen.p[1], end.p[1]],
                &expected,
                1e-9,
                firing,
            );
            assert_eq!(
                bits(&solver.replay(solution.run_tape(), &[1.0], &[2.0, 5.0]).unwrap()),
                bits(&solution)
            );
        }
    }
}

#[test]
fn a_frozen_map_keeps_its_branch() {
    let cap = Schedule::map(|u, _, _, _| [u[0].gt(1.0).select(1.0, 3.0 * u[0])]);
    let solver = Problem::new(cap, &[0.0], (0.0, 1.0), &[]).macro_step(1.0).build().unwrap();
    let tape = solver.solve(&[1.0], &[]).unwrap().run_tape().clone();
    assert_eq!(solver.solve(&[2.0], &[]).unwrap().u_end(), [1.0]);
    assert_eq!(solver.replay_at(&tape, &[2.0], &[]).unwrap().u_end(), [6.0]);
}

#[test]
fn a_rejecting_domain_shortens_the_steps_that_would_leave_it() {
    let decay = || Leaf::new(Method::Bs3, |u, _, _| [-50.0 * u[0]]).tolerances(0.1, 0.1);
    let least = |leaf: Leaf| {
        let solver = Problem::new(leaf, &[1.0], (0.0, 1.0), &[]).build().unwrap();
        let runs = std::iter::successors(solver.start(&[1.0], &[]).ok(), |run| {
            (!run.is_finished()).then(|| solver.resume(&run.checkpoint()).unwrap().step().unwrap())
        });
        runs.map(|run| run.state()[0]).fold(1.0, f64::min)
    };
    assert!(
        least(decay()) < 0.0
            && least(decay().reject_negative([0])) > 0.0
            && least(decay().clip_negative([0])) == 0.0
    );
}

#[test]
fn tapes_compare_by_path_and_count_and_keep_every_float() {
    let tape = |p| {
        problem(leaf(Method::Tsit5, chemistry))
            .macro_step(0.25)
            .build()
            .unwrap()
            .solve(&U0, p)
            .unwrap()
            .run_tape()
            .clone()
    };
    let (usual, near, far) = (tape(&P), tape(&[0.9 + 1e-9, 1.7, 0.3]), tape(&[90.0, 1.7, 0.3]));
    assert!(usual != near && usual.difference(&near).is_none());
    assert!(usual.difference(&far).unwrap().starts_with("line 1: `0/root` (leaf, accepted"));

    let line = r#"{"path":"7/root#3","node":"solve","t":-0.0,"dt":5e-324,"z":["NaN","Infinity","-Infinity",0.1],"iterations":2,"recover":[]}"#;
    assert_eq!(line.parse::<RunTape>().unwrap().to_string().trim_end(), line);
}

#[test]
fn a_fixed_step_solve_records_inside_a_monte_carlo_model() {
    let draws = [0.3, -1.0, 0.8];
    for method in [Method::Rk4, Method::Ssprk33, Method::Rosenbrock23, Method::Rodas5P] {
        let kick = Schedule::map(|u, _, _, _| [u[0].gt(1.2).select(1.0, u[0]), u[1], u[2]]);
        let schedule = Schedule::sequence([kick, clipped(method).dt(0.125).into()]);
        let solver = problem(schedule).macro_step(0.25).build().unwrap();
        let tape = record(|rec| {
            let u0 = [U0[0] + 0.5 * rec.randn(), U0[1].into(), U0[2].into()];
            rec.output("f", solver.unroll(&u0, &rec.inputs("p", &P)).unwrap().functional);
        })
        .unwrap();
        for setup in setups() {
            let results = setup.simulate(&tape).draws(&draws).replay(0..3).unwrap();
            for (row, z) in draws.iter().enumerate() {
                let alone = solver.solve(&[U0[0] + 0.5 * z, U0[1], U0[2]], &P).unwrap();
                assert_close(
                    results.values("f").unwrap()[row],
                    alone.functional(),
                    1e-11,
                    1.0,
                    (method, setup),
                );
                let slope = alone.functional_gradient().unwrap().p[1];
                assert_close(
                    results.sensitivities("f", "p[1]").unwrap()[row],
                    slope,
                    1e-10,
                    1.0,
                    (method, setup),
                );
            }
        }
    }
    refused!(
        problem(leaf(Method::TrBdf2, chemistry)).build().unwrap().unroll(&U0, &P),
        InvalidSetting,
        "`root` cannot be unrolled"
    );
}

#[test]
fn a_solve_unrolls_to_the_same_numbers_in_every_type() {
    let solver = problem(leaf(Method::Rk4, chemistry)).build().unwrap();
    let solution = solver.solve(&U0, &P).unwrap();
    let slope = solution.tangent(&[0.0; 3], &[1.0; 3]).unwrap().functional;
    assert_eq!(solver.unroll(&U0, &P).unwrap().functional, solution.functional());

    let dual = solver.unroll(&U0.map(Dual::from), &P.map(|p| Dual::new(p, [1.0])));
    assert_eq!(dual.unwrap().functional.tangents, [slope]);
    let wide = solver.unroll(&U0.map(DualVec::from), &P.map(|p| DualVec::new(p, [1.0, 0.0])));
    assert_eq!(wide.unwrap().functional.tangents, [slope, 0.0]);
    let moving = |p: f64| Dual::new(Dual::from(p), [Dual::<f64>::from(1.0)]);
    let nested = solver.unroll(&U0.map(Dual::from), &P.map(moving));
    assert_eq!(nested.unwrap().functional.tangents[0].value, slope);
}

#[test]
fn an_adaptive_solve_records_for_its_own_point_alone() {
    for method in [Method::Tsit5, Method::Rodas5P] {
        let solver = problem(leaf(method, chemistry)).build().unwrap();
        let tape =
            respool::record_at(&P, |p| solver.unroll(&U0.map(Into::into), p).unwrap().functional);
        let (tape, solution) = (tape.unwrap(), solver.solve(&U0, &P).unwrap());
        assert_close(tape.forward(&P).unwrap()[0], solution.functional(), 1e-12, 1.0, method);
        let slopes = solution.functional_gradient().unwrap().p;
        crate::support::assert_all_close(&tape.gradient(&P).unwrap(), &slopes, 1e-10, method);
        refused!(tape.forward(&P.map(|p| 1.001 * p)), OutOfDomain, "give its leaves a fixed `dt`");
        refused!(tape.forward(&P.map(|p| 1.001 * p)), OutOfDomain, "schedules.rs");
    }
}

#[test]
fn output_times_that_would_be_sorted_or_merged_are_refused() {
    let at = |times: [f64; 2]| problem(leaf(Method::Tsit5, chemistry)).outputs_at(times).build();
    refused!(at([1.5, 1.2]), InvalidSetting, "must increase, but 1.2 follows 1.5");
    refused!(at([1.5, 1.5]), InvalidSetting, "must increase");
}

#[test]
fn an_output_a_rounding_before_the_end_adds_no_macro_step() {
    let count = Schedule::map(|u, _, _, _| [u[0] + 1.0]);
    let solution = Problem::new(count, &[0.0], (0.0, 0.9), &[])
        .macro_step(0.3)
        .outputs_at((1..=3).map(|k| f64::from(k) * 0.3))
        .solve();
    assert_eq!(solution.unwrap().u_end(), [3.0]);
}

#[test]
fn a_sliver_between_two_stops_does_not_break_dtmin() {
    let dose = Schedule::map(|u, _, _, _| [u[0] + 1.0]).every(0.1, 0.0);
    let drift = Leaf::new(Method::Tsit5, |_, p, _| [p[0]]).dtmin(1e-10);
    let solution =
        Problem::new(Schedule::sequence([dose, drift.into()]), &[0.0], (0.0, 0.45), &[1.0])
            .macro_limits(Limits::new())
            .observe(0.3, |u, _, _| u[0])
            .solve();
    assert!((solution.unwrap().u_end()[0] - 5.45).abs() < 1e-12);
}

#[test]
fn a_singular_integrand_leaves_the_states_gradient_alone() {
    for method in [Method::Tsit5, Method::Rosenbrock23, Method::Rodas5P, Method::TrBdf2] {
        let solution =
            Problem::new(Leaf::new(method, |_, p, _| [p[0]]), &[0.0], (0.0, 1.0), &[1.0])
                .integrate(|u, _, _| u[0].sqrt())
                .solve();
        let gradient = solution.unwrap().gradient(&[1.0]).unwrap();
        assert!((gradient.u0[0] - 1.0).abs() + (gradient.p[0] - 1.0).abs() < 1e-9, "{method}");
    }
}
