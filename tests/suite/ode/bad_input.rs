//! What is refused, and how a solve stops.

use respool::{
    CustomOp, Error, Result, Var,
    ode::{
        self, Checkpoint, Failure, Leaf, Limits, Method, Problem, ReturnCode, Root, RunTape,
        Schedule, Solution,
    },
};

use super::{P, U0, bits, chemistry, clipped, every_node, leaf, mixing, problem};
use crate::{
    support::refused,
    tape_files::{header_and_body, sealed},
};

fn tsit5() -> Leaf<'static> {
    leaf(Method::Tsit5, chemistry)
}

#[test]
fn bad_settings_name_their_node() {
    let second = |node: Schedule<'static>| {
        problem(Schedule::sequence([tsit5().into(), node])).macro_step(0.25).build()
    };
    for (node, message) in [
        (Schedule::from(Leaf::new(Method::Rk4, mixing)), "`root.1`: rk4 has no error estimate"),
        (tsit5().tolerances(-1.0, 1.0).into(), "relative tolerance is -1"),
        (tsit5().tolerances(0.1, f64::NAN).into(), "absolute tolerance is NaN"),
        (tsit5().tolerances_by_component(0.1, &[1.0; 2]).into(), "2 absolute tolerances for 3"),
        (Schedule::from(tsit5().dt(0.0)).subcycle(2), "`root.1.subcycle`: dt is 0"),
        (tsit5().dtmin(2.0).dtmax(1.0).into(), "dtmin is 2"),
        (tsit5().clip_negative([3]).into(), "no component 3"),
        (Schedule::from(tsit5()).subcycle(0), "at least one part"),
        (Schedule::map(|u, _, _, _| u.to_vec()).every(0.0, 0.0), "period 0"),
        (Schedule::map(|u, _, _, _| u.to_vec()).every(1e-300, 0.0), "the period is 1e-300"),
        (tsit5().dt(1e-300).into(), "`root.1`: dt is 1e-300"),
        (
            Schedule::from(tsit5()).subcycle_within(Limits::new().constant("cap", 1e-15)),
            "`root.1`: the limit `cap` is 1e-15",
        ),
        (Schedule::from(tsit5()).every(1.0, 0.0), "not under `every`"),
        (Schedule::strang(Vec::<Leaf>::new()), "no children"),
        (Root::new([1, 1], |u, _, _, _| [u[0]; 2]).into(), "each once"),
    ] {
        refused!(second(node), InvalidSetting, message);
    }
    refused!(
        second(tsit5().plus(|u, _, _| [u[0]]).into()),
        WrongLength,
        "right-hand side of `root.1`: expected 3 values, found 1"
    );
    refused!(second(Schedule::map(|_, _, _, _| [])), WrongLength, "the map `root.1`");
    refused!(
        second(Root::new([0], |u, _, _, _| u.to_vec()).into()),
        WrongLength,
        "residual of `root.1`"
    );

    refused!(problem(Schedule::sequence([tsit5()])).build(), InvalidSetting, "needs `macro_step`");
    refused!(problem(tsit5()).macro_step(0.4).build(), InvalidSetting, "1.25 is no boundary");
    refused!(problem(tsit5()).macro_step(1e-300).build(), InvalidSetting, "must be at least");
    let tiny = || Limits::new().constant("cap", 1e-15);
    refused!(problem(tsit5()).macro_limits(tiny()).build(), InvalidSetting, "`cap` is 1e-15");
    assert!(problem(tsit5()).macro_limits(tiny().resolution(0.1)).solve().is_ok());
    refused!(problem(tsit5()).outputs_at([f64::NAN]).build(), InvalidSetting, "outside the span");
    for span in [(1.0, 1.0), (1.0, 0.0), (0.0, f64::INFINITY), (f64::NAN, 1.0), (1e15, 1e15 + 10.0)]
    {
        refused!(ode::solve(chemistry, &U0, span, &P, 1e-6), InvalidSetting, "the span");
    }
    let solver = problem(tsit5()).memory_budget(8).build().unwrap();
    refused!(solver.solve(&U0, &P[1..]), WrongLength, "p: expected 3");
    refused!(solver.solve(&[1.0, f64::NAN, 1.0], &P), NonFiniteInput, "u0[1]");
    refused!(solver.solve(&U0, &P).unwrap().gradient(&[1.0]), WrongLength, "weights");
    refused!(solver.solve(&U0, &P).unwrap().gradient(&U0), InvalidSetting, "memory budget is 8");
}

#[test]
fn a_branch_or_a_missing_derivative_is_never_passed_over() {
    let falling = |u: &[Var], _: &[Var], _| [Var::from(if u[0] > 0.0 { -1.0 } else { 0.0 })];
    refused!(ode::solve(falling, &[1.0], (0.0, 2.0), &[], 1e-6), BranchChanged, "bad_input.rs");

    let sine = CustomOp::unary("sine", 1, |x, k| [x.sin(), x.cos()][k]).unwrap();
    let solve = |method| {
        Problem::new(Leaf::new(method, |u, _, _| [sine.apply([u[0]])]), &[1.0], (0.0, 1.0), &[])
            .solve()
            .unwrap()
    };
    assert!(solve(Method::TrBdf2).gradient(&[1.0]).unwrap().u0[0].is_finite());
    refused!(solve(Method::Rodas5P).gradient(&[1.0]), OrderNotDefined, "order 2 is needed");
}

fn failure(result: Result<Solution>) -> Failure {
    match result {
        Err(Error::SolveStopped { failure, .. }) => *failure,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_failed_solve_says_when_and_why_and_keeps_its_last_good_state() {
    let run = |schedule: Schedule| {
        failure(Problem::new(schedule, &[1.0], (0.0, 4.0), &[]).macro_step(2.0).solve())
    };
    let blowing = |method| Leaf::new(method, |u, _, _| [u[0] * u[0]]).tolerances(1e-8, 1e-8);
    let falling = |method| Leaf::new(method, |_, _, _| [Var::from(-0.4)]);
    for (schedule, code, times) in [
        (Schedule::from(blowing(Method::Tsit5)), ReturnCode::Unstable, 0.9999..1.0001),
        (blowing(Method::Rodas5P).dtmin(1e-5).into(), ReturnCode::DtLessThanMin, 0.99..1.0),
        (blowing(Method::Tsit5).maxiters(20).into(), ReturnCode::MaxIters, 0.1..1.0),
        (blowing(Method::Rk4).dt(0.1).into(), ReturnCode::Unstable, 1.0..2.0),
        (blowing(Method::TrBdf2).dt(0.5).into(), ReturnCode::ConvergenceFailure, 0.0..1.0),
        (
            falling(Method::Euler).dt(1.0).reject_negative([0]).into(),
            ReturnCode::DomainViolation,
            2.0..2.1,
        ),
        (
            Schedule::from(falling(Method::Bs3))
                .subcycle_within(Limits::new().of_state("root", |u, _, _| u[0].sqrt() + 1.0)),
            ReturnCode::DtNaN,
            2.5..4.0,
        ),
        (
            Root::new([0], |u, _, _, _| [u[0] * u[0] + 1.0]).into(),
            ReturnCode::SolveFailure,
            0.0..0.1,
        ),
        (Schedule::map(|u, _, _, _| [u[0] / 0.0]), ReturnCode::Unstable, 0.0..0.1),
    ] {
        let failure = run(schedule);
        assert!(
            failure.code == code && times.contains(&failure.time) && failure.state[0].is_finite(),
            "{failure}"
        );
    }

    let stiff = Leaf::new(Method::Tsit5, |u, _, t| [-1e7 * (u[0] - t.cos())]).maxiters(1_000);
    let stopped = run(Schedule::sequence([stiff]));
    assert!(
        stopped.to_string().starts_with("`0/root.0` stopped at t = ")
            && stopped.to_string().contains("Rodas5P")
    );
    assert!(
        (stopped.state[0] - 1.0).abs() < 1e-2
            && stopped.run_tape.to_string().contains(r#""retcode":"MaxIters""#)
    );
}

#[test]
fn a_functional_that_is_not_finite_has_no_gradient_and_such_a_term_stops_the_solve() {
    let falling = || {
        let leaf = Leaf::new(Method::Tsit5, |_, _, _| [Var::from(-1.0)]).dtmax(0.1);
        Problem::new(leaf, &[1.0], (0.0, 4.0), &[])
    };
    let members = [([1.0], []), ([9.0], [])].repeat(3);
    for time in [0.0, 2.0] {
        let solver = falling().observe(time, |u, _, _| (u[0] - 1.0).ln()).build().unwrap();
        let (alone, together) = (failure(solver.solve(&[1.0], &[])), solver.ensemble(&members));
        assert_eq!((alone.code, alone.time), (ReturnCode::NonFiniteTerm, time));
        assert!(failure(together[0].clone()) == alone && together[1].is_ok());
    }

    let solver = falling().integrate(|u, _, _| u[0].sqrt()).build().unwrap();
    let (alone, together) = (solver.solve(&[1.0], &[]), solver.ensemble_gradients(&members));
    refused!(alone.unwrap().functional_gradient(), NonFiniteInput, "the functional is NaN");
    refused!(together[0].clone(), NonFiniteInput, "the functional is NaN");
    assert!(together[1].is_ok());
}

#[test]
fn a_derivative_that_would_be_partial_or_empty_is_refused() {
    let decay = || Leaf::new(Method::Tsit5, |u, p, _| [-p[0] * u[0]]);
    let problem = || Problem::new(decay(), &[1.0], (0.0, 2.0), &[1.0]);
    let solver = problem().integrate(|u, _, _| u[0]).build().unwrap();
    let checkpoint = solver.start(&[1.0], &[1.0]).unwrap().until(1.0).unwrap().checkpoint();
    let resumed = solver.resume(&checkpoint).unwrap().finish().unwrap();
    refused!(resumed.gradient(&[1.0]), InvalidSetting, "resumed from a checkpoint");
    refused!(resumed.functional_gradient(), InvalidSetting, "resumed from a checkpoint");
    refused!(resumed.tangent(&[1.0], &[0.0]), InvalidSetting, "resumed from a checkpoint");

    let solver = problem().build().unwrap();
    for members in [1, 8] {
        for member in solver.ensemble_gradients(&vec![([1.0], [1.0]); members]) {
            refused!(member, InvalidSetting, "no functional");
        }
    }
}

#[test]
fn a_tape_or_a_checkpoint_of_another_model_is_refused() {
    let [solver, other] = [Method::Bs3, Method::Tsit5]
        .map(|method| problem(every_node(method)).macro_step(0.25).build().unwrap());
    let (solution, checkpoint) = (
        solver.solve(&U0, &P).unwrap(),
        solver.start(&U0, &P).unwrap().until(1.0).unwrap().checkpoint(),
    );
    refused!(other.replay(solution.run_tape(), &U0, &P), RunMismatch, "another model");
    refused!(other.resume(&checkpoint), RunMismatch, "macro step 2 is of another model");
    refused!(
        solver.replay(solver.resume(&checkpoint).unwrap().finish().unwrap().run_tape(), &U0, &P),
        RunMismatch,
        "starts at macro step 2"
    );

    let (text, file) = (solution.run_tape().to_string(), tempfile::NamedTempFile::new().unwrap());
    let replay = |text: String| solver.replay(&text.parse()?, &U0, &P);
    let without = |path: &str| {
        text.lines().filter(|line| !line.contains(path)).collect::<Vec<_>>().join("\n")
    };
    refused!(replay(without(r#""1/root.0.subcycle#1""#)), RunMismatch, "`1/root.0.subcycle#1`");
    refused!(
        replay(text.replacen(r#""dt":0.125,"n""#, r#""dt":0.12,"n""#, 1)),
        RunMismatch,
        "`0/root.0`: it has t = 0.5 and dt = 0.125"
    );
    std::fs::write(&file, text.replacen(r#""n":2"#, r#""n":"#, 1)).unwrap();
    refused!(RunTape::load(&file), InvalidFile, "line 3: ");
    refused!(Checkpoint::load(&file), InvalidFile, "not a respool checkpoint");
}

/// A change to one line is refused or changes nothing, unless it is to a root, which is only data.
#[test]
fn no_damage_to_a_tape_makes_a_replay_panic_or_skip_a_record() {
    for problem in [
        problem(every_node(Method::Bs3)).macro_limits(Limits::new()),
        problem(clipped(Method::Rosenbrock23)),
    ] {
        let solver = problem.build().unwrap();
        let solution = solver.solve(&U0, &P).unwrap();
        let text = solution.run_tape().to_string();
        let lines = Vec::from_iter(text.lines());
        for (i, line) in lines.iter().enumerate().step_by(3) {
            let replay = |new: &[&str]| {
                solver.replay(
                    &[&lines[..i], new, &lines[i + 1..]].concat().join("\n").parse()?,
                    &U0,
                    &P,
                )
            };
            assert!(replay(&[]).is_err() && replay(&[line, line]).is_err(), "{line}");
            for (at, _) in line.match_indices([':', '[']) {
                for insert in ["9", "-", "1e99,"] {
                    if let Ok(replayed) =
                        replay(&[&[&line[..=at], insert, &line[at + 1..]].concat()])
                    {
                        assert!(
                            bits(&replayed) == bits(&solution) || line.contains("\"z\""),
                            "{line} at {at}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn a_checkpoint_whose_controller_no_run_could_have_is_refused() {
    let solver = problem(tsit5()).build().unwrap();
    let checkpoint = solver.start(&U0, &P).unwrap().until(1.1).unwrap().checkpoint();
    let file = checkpoint.to_bytes();
    assert_eq!(Checkpoint::from_bytes(&file), Ok(checkpoint));
    let resume = |field: &str, value: f64| {
        let (mut header, body) = header_and_body(&file);
        header["controls"][0][field] = value.into();
        solver.resume(&Checkpoint::from_bytes(&sealed(&file, &header, &body))?)
    };
    refused!(resume("proposal", -0.5), InvalidFile, "a step of -0.5, which is not positive");
    refused!(resume("proposal", 0.0), InvalidFile, "not positive");
    refused!(resume("carry", 0.6), RunMismatch, "another model");
}

#[test]
fn a_long_record_is_read_whole_from_a_file() {
    let solution = problem(tsit5().dt(1e-4)).solve().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = solution.run_tape().to_string();
    assert!(text.lines().any(|line| line.len() > 100_000));
    std::fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n\n"))).unwrap();
    assert_eq!(&RunTape::load(&file).unwrap(), solution.run_tape());
}
