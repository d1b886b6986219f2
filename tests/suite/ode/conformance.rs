//! Replay, restart, dot products, finite differences and orders, for every method and node.

use respool::{
    Var,
    ode::{Checkpoint, Leaf, Method, Problem, RunTape, Schedule},
};

use super::{P, U0, bits, cases, chemistry, leaf, mixing, numbers, problem};
use crate::support::{assert_all_close, assert_close, reference_draws};

const OTHER: ([f64; 3], [f64; 3]) = ([0.8, 0.9, 0.35], [1.2, 1.1, 0.45]);

fn dot(a: &[f64], b: &[f64]) -> [f64; 2] {
    a.iter().zip(b).fold([0.0; 2], |[sum, size], (a, b)| [sum + a * b, size + (a * b).abs()])
}

#[test]
fn a_tape_that_is_written_and_read_replays_to_the_same_bits() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (case, problem) in cases() {
        let solver = problem.build().unwrap();
        let solution = solver.solve(&U0, &P).unwrap();
        solution.run_tape().save(&file).unwrap();
        let tape = RunTape::load(&file).unwrap();
        assert!(
            &tape == solution.run_tape() && tape.difference(solution.run_tape()).is_none(),
            "{case}"
        );
        assert_eq!(tape.to_string().contains("clips"), case.ends_with("clipped"), "{case}");

        let replayed = solver.replay(&tape, &U0, &P).expect(&case);
        assert_eq!(bits(&replayed), bits(&solution), "{case}");
        assert_eq!(replayed.run_tape().to_string(), tape.to_string(), "{case}");
        assert_eq!(replayed.functional_gradient(), solution.functional_gradient(), "{case}");
    }
}

#[test]
fn a_restart_from_any_checkpoint_gives_the_same_records_and_checkpoints() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run_on = |mut run: respool::ode::Run| {
        let mut checkpoints = vec![run.checkpoint()];
        while !run.is_finished() {
            run = run.step().unwrap();
            checkpoints.push(run.checkpoint());
        }
        (checkpoints, run.finish().unwrap())
    };
    for (case, problem) in cases() {
        let solver = problem.build().unwrap();
        let (checkpoints, whole) = run_on(solver.start(&U0, &P).unwrap());
        let records = |text: String| {
            Vec::from_iter(text.lines().map(|line| {
                line.split(",\"model").next().unwrap().trim_end_matches('}').to_owned()
            }))
        };
        for (i, checkpoint) in checkpoints.iter().enumerate() {
            let mut checkpoint = checkpoint.clone();
            if i == 2 {
                checkpoint.save(&file).unwrap();
                checkpoint = Checkpoint::load(&file).unwrap();
            }
            let (later, rest) = run_on(solver.resume(&checkpoint).expect(&case));
            assert_eq!((&*later, bits(&rest)), (&checkpoints[i..], bits(&whole)), "{case} {i}");
            assert!(
                records(whole.run_tape().to_string())
                    .ends_with(&records(rest.run_tape().to_string())),
                "{case} {i}"
            );
        }
    }
}

#[test]
fn adjoints_and_tangents_have_the_same_dot_product() {
    let short = |method, end| {
        (
            format!("{method}, to {end}"),
            Problem::new(leaf(method, chemistry).dt(0.1), &U0, (0.0, end), &P)
                .integrate(|u, _, _| u[0].exp()),
        )
    };
    let steps = Method::ALL.iter().flat_map(|&method| [short(method, 0.1), short(method, 0.3)]);
    let random = reference_draws(9);
    let [weights, du, dp] = [0, 3, 6].map(|start| &random[start..start + 3]);
    for (case, problem) in cases().chain(steps) {
        let solver = problem.build().unwrap();
        for (u0, p) in [(U0, P), OTHER] {
            let solution = solver.solve(&u0, &p).expect(&case);
            let tangent = solution.tangent(du, dp).unwrap();
            for (gradient, [forward, size]) in [
                (solution.gradient(weights).unwrap(), dot(weights, &tangent.u_end)),
                (solution.functional_gradient().unwrap(), dot(&[1.0], &[tangent.functional])),
            ] {
                let [back, other] = dot(&[gradient.u0, gradient.p].concat(), &random[3..]);
                assert!(
                    (forward - back).abs() <= 1e-12 * size.max(other),
                    "{case}: {forward} and {back}"
                );
            }
        }
    }
}

#[test]
fn differences_of_the_frozen_solve_approach_its_derivatives_quadratically() {
    for (case, problem) in cases() {
        let solver = problem.build().unwrap();
        for (u0, p) in [(U0, P), OTHER] {
            let tape = solver.solve(&u0, &p).unwrap().run_tape().clone();
            let (frozen, point) = (solver.replay_at(&tape, &u0, &p).unwrap(), [u0, p].concat());
            let gradient = frozen.functional_gradient().map(|g| [g.u0, g.p].concat()).unwrap();
            let floor = 1e-3 * gradient.iter().fold(0.0, |most: f64, x| most.max(x.abs()));
            for (i, &slope) in gradient.iter().enumerate() {
                let difference = |step: f64| {
                    let [up, down] = [step, -step].map(|step| {
                        let mut x = point.clone();
                        x[i] += step;
                        numbers(&solver.replay_at(&tape, &x[..3], &x[3..]).expect(&case))
                    });
                    Vec::from_iter(up.iter().zip(down).map(|(up, down)| (up - down) / (2.0 * step)))
                };
                let [coarse, fine] = [1e-3, 1e-4]
                    .map(|step| (difference(step)[3] - slope).abs() / slope.abs().max(floor));
                assert!(
                    fine < 1e-7 || fine < coarse / 50.0 && fine < 1e-4,
                    "{case} {i}: {coarse} and {fine}"
                );

                let unit = Vec::from_iter((0..6).map(|j| f64::from(i == j)));
                let tangent = frozen.tangent(&unit[..3], &unit[3..]).unwrap();
                let tangent =
                    [tangent.u_end, vec![tangent.functional], tangent.outputs.concat()].concat();
                assert_all_close(&tangent, &difference(1e-5), 1e-7, (&case, i));
            }
        }
    }
}

/// The slope of ln error against ln step, by least squares.
fn order(error: impl Fn(f64) -> f64) -> f64 {
    let steps = [0.1, 0.05, 0.025, 0.0125];
    let offsets = [1.5, 0.5, -0.5, -1.5].map(|x| x * 2_f64.ln());
    dot(&offsets, &steps.map(|h| error(h).abs().ln()))[0] / dot(&offsets, &offsets)[0]
}

#[test]
fn every_method_has_its_order_and_so_has_its_integral() {
    let exact = 16.0 / 13.0 * (-4_f64).exp() + (2.0 * 6_f64.sin() - 3.0 * 6_f64.cos()) / 13.0;
    let integral = ((1.0 - 6_f64.cos()) / 3.0 - (exact - 1.0)) / 2.0;
    for &method in Method::ALL {
        let solve = |h| {
            let leaf = Leaf::new(method, |u, _, t| [-2.0 * u[0] + (3.0 * t).sin()])
                .dt(h)
                .tolerances(1e-12, 1e-12);
            Problem::new(leaf, &[1.0], (0.0, 2.0), &[]).integrate(|u, _, _| u[0]).solve().unwrap()
        };
        for slope in
            [order(|h| solve(h).u_end()[0] - exact), order(|h| solve(h).functional() - integral)]
        {
            assert!(slope >= f64::from(method.order()) - 0.3, "{method}: {slope}");
        }
    }
}

#[test]
fn a_sequence_splits_at_order_one_and_strang_at_order_two() {
    let tight = |rhs: fn(&[Var], &[Var], Var) -> [Var; 3]| {
        Leaf::new(Method::Tsit5, rhs).tolerances(1e-13, 1e-13)
    };
    let end = |problem: Problem| problem.solve().unwrap().u_end()[1];
    let coupled = end(problem(tight(chemistry).plus(mixing)));
    let split =
        |schedule, h| end(Problem::new(schedule, &U0, (0.5, 2.0), &P).macro_step(h)) - coupled;
    assert_close(
        order(|h| split(Schedule::sequence([tight(chemistry), tight(mixing)]), h)),
        1.0,
        0.15,
        0.0,
        (),
    );
    assert_close(
        order(|h| split(Schedule::strang([tight(chemistry), tight(mixing)]), h)),
        2.0,
        0.05,
        0.0,
        (),
    );
}

#[test]
fn neither_the_integral_nor_the_memory_budget_changes_a_bit() {
    for &method in Method::ALL {
        let plain = || Problem::new(leaf(method, chemistry), &U0, (0.5, 2.0), &P);
        let [with, without] = [plain().integrate(|u, _, _| 1e9 * u[0].exp()), plain()]
            .map(|problem| problem.solve().unwrap());
        assert_eq!(
            (with.u_end(), with.run_tape()),
            (without.u_end(), without.run_tape()),
            "{method}"
        );
    }
    let gradients = |states: usize| {
        let each = problem(leaf(Method::Euler, mixing)).build().unwrap().bytes_per_state();
        Vec::from_iter(cases().map(|(_, problem)| {
            problem.memory_budget(states * each).solve().unwrap().functional_gradient().unwrap()
        }))
    };
    let unlimited = gradients(1 << 20);
    [1, 2, 3, 11]
        .into_iter()
        .for_each(|states| assert_eq!(gradients(states), unlimited, "{states}"));
}
