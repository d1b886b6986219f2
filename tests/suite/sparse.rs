//! Patterns, colourings and plans.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use respool::{HessianPlan, JacobianPlan, Mode, Pattern, Tape, Var, record_at};

use crate::support::{assert_all_close, assert_close, reference_draws, refused};

fn entries(pattern: Pattern) -> Vec<(usize, usize)> {
    pattern.entries().collect()
}

#[test]
fn patterns_hold_at_every_point_and_no_more() {
    // Recorded where each product is zero, and one side of each choice is not taken.
    let model = |x: &[Var]| {
        x[0] * x[1]
            + x[2].gt(x[5]).select(x[3].exp(), x[2] / x[4])
            + x[5].floor() * x[0]
            + x[6].abs()
    };
    let tape = record_at(&[0.0; 7], model).unwrap();
    assert_eq!(
        entries(tape.detect_jacobian_sparsity().unwrap()),
        [0, 1, 2, 3, 4, 6].map(|j| (0, j))
    );
    let hessian = tape.detect_sparsity().unwrap();
    assert!(hessian.contains(4, 2) && !hessian.contains(2, 2) && !hessian.contains(9, 0));
    assert_eq!(entries(hessian), [(0, 1), (1, 0), (2, 4), (3, 3), (4, 2), (4, 4)]);

    let dead = record_at(&[1.0; 2], |x| ((x[0] * x[1]).exp(), x[0] * x[0]).1).unwrap();
    assert_eq!(entries(dead.detect_sparsity().unwrap()), [(0, 0)]);
}

#[test]
fn colourings_recover_random_patterns_in_fewer_sweeps() {
    for seed in 0..60 {
        let (mut rng, n) = (SmallRng::seed_from_u64(seed), 10 + 2 * seed as usize);
        let hub = seed.is_multiple_of(3);
        let mut term = |x: &[Var]| {
            let [a, b, c] = [(); 3].map(|()| x[rng.random_range(0..n)]);
            [a * b, (a + b).sin(), a * c.exp(), if hub { x[0] * b } else { c }]
                [rng.random_range(0..4)]
        };
        let x = reference_draws(n);
        let terms = record_at(&x, |x| Vec::from_iter((0..n).map(|_| term(x)))).unwrap();
        let sum = record_at(&x, |x| terms.forward(x).unwrap().into_iter().sum::<Var>()).unwrap();

        let plan = HessianPlan::new(&sum).unwrap();
        let sparse = sum.workspace().sparse_hessian(&plan, &x).unwrap().matrix.to_dense().unwrap();
        assert_all_close(
            sparse.as_slice(),
            sum.hessian(&x).unwrap().matrix.as_slice(),
            1e-14,
            seed,
        );
        assert!(plan.num_colours() <= 9, "{seed}: {}", plan.num_colours());

        let counts = [Mode::Forward, Mode::Reverse, Mode::Auto].map(|mode| {
            let plan = JacobianPlan::new(&terms, mode).unwrap();
            assert!(plan.mode() == mode || mode == Mode::Auto);
            let sparse = terms.workspace().sparse_jacobian(&plan, &x).unwrap().to_dense().unwrap();
            assert_all_close(
                sparse.as_slice(),
                terms.jacobian(&x).unwrap().as_slice(),
                1e-14,
                seed,
            );
            plan.num_colours()
        });
        assert_eq!(counts[2], counts[0].min(counts[1]));
    }
}

fn large(model: impl Fn(&[Var]) -> Vec<Var>) -> (Tape, Vec<f64>) {
    let x = reference_draws(100_000);
    (record_at(&x, model).unwrap(), x)
}

#[test]
fn a_tridiagonal_hessian_of_100_000_inputs_takes_three_colours() {
    let term = |x: &[Var]| 100.0 * (x[1] - x[0] * x[0]).powi(2) + (1.0 - x[0]).powi(2);
    let (tape, x) = large(|x| vec![x.windows(2).map(term).sum()]);
    let (plan, last) = (HessianPlan::new(&tape).unwrap(), x.len() - 1);
    assert_eq!((plan.num_colours(), plan.pattern().num_entries()), (3, 3 * last + 1));
    for (i, j, found) in tape.workspace().sparse_hessian(&plan, &x).unwrap().matrix.entries() {
        let own = || if i < last { 1200.0 * x[i] * x[i] - 400.0 * x[i + 1] + 2.0 } else { 0.0 };
        let expected =
            if i == j { own() + if i > 0 { 200.0 } else { 0.0 } } else { -400.0 * x[i.min(j)] };
        assert_close(found, expected, 1e-13, 1e3, (i, j));
    }
}

/// Each would take 10¹⁰ steps if some part were quadratic.
#[test]
fn a_full_row_or_a_long_recursion_costs_no_more_than_its_length() {
    let (arrow, x) = large(|x| vec![x.iter().map(|y| (x[77] * y).sin()).sum()]);
    assert_eq!(HessianPlan::new(&arrow).unwrap().num_colours(), 2);
    assert_eq!(arrow.sparse_jacobian(&x).unwrap().values(), arrow.gradient(&x).unwrap());

    let (fan, _) = large(|x| x.iter().map(|y| x[0] * y).collect());
    let plan = JacobianPlan::new(&fan, Mode::Auto).unwrap();
    assert_eq!((plan.mode(), plan.num_colours()), (Mode::Forward, 2));

    let (filter, _) =
        large(|x| vec![x.iter().fold((x[0], x[1]), |(a, b), y| (b, 0.5 * (a - b) + y)).1 * x[0]]);
    assert_eq!(filter.detect_sparsity().unwrap().num_entries(), 2 * x.len() - 1);

    let pushed = |[position, speed]: [Var; 2], force: &Var| {
        [position + 0.01 * (speed + force), speed + force]
    };
    let (cart, _) = large(|x| x.iter().fold([x[0]; 2], pushed).into());
    assert_eq!(cart.detect_jacobian_sparsity().unwrap().num_entries(), 2 * x.len());
}

#[test]
fn a_plan_serves_only_tapes_of_its_structure() {
    let tape =
        |scale: f64, other: usize| record_at(&[1.0; 3], |x| scale * x[0] * x[other]).unwrap();
    let (plan, slopes) = (
        HessianPlan::new(&tape(3.0, 1)).unwrap(),
        JacobianPlan::new(&tape(3.0, 1), Mode::Auto).unwrap(),
    );
    assert_eq!(
        tape(5.0, 1).workspace().sparse_hessian(&plan, &[1.0; 3]).unwrap().matrix.values(),
        [5.0; 2]
    );
    refused!(
        tape(3.0, 2).workspace().sparse_hessian(&plan, &[1.0; 3]),
        ForeignPlan,
        "another tape"
    );
    refused!(
        tape(3.0, 2).workspace().sparse_jacobian(&slopes, &[1.0; 3]),
        ForeignPlan,
        "another tape"
    );
}

#[test]
fn inputs_of_one_row_have_different_colours() {
    let tape = record_at(&[1.0; 4], |x| [x[0] * x[1], x[1] * x[2]]).unwrap();
    let plan = JacobianPlan::new(&tape, Mode::Forward).unwrap();
    let colours = plan.colours();
    assert!(
        colours[0] == colours[2] && colours[0] != colours[1] && colours[3].is_none(),
        "{colours:?}"
    );
}
