//! Tracked values and their windows.

use half::{bf16, f16};
use respool::{CustomOp, Plain, Real, Simulation, Tracked, fixed_window, window};

use crate::{
    random_tapes::{model, plain_tape},
    support::{assert_all_close, refused, setups},
};

/// The loss that `body` gives, and then its gradient.
fn walk<F: Plain>(variables: &[Tracked<F>], body: impl FnOnce() -> Tracked<F>) -> Vec<F> {
    let (loss, window) = window(body).unwrap();
    let gradients = window.backward(loss).unwrap();
    [loss.value()].into_iter().chain(variables.iter().map(|&x| gradients.of(x))).collect()
}

fn cube<T: Real>(z: T) -> T {
    z * z * z
}

/// Every number is a small dyadic fraction, so each type has them exactly.
fn dyadic_examples<F: Plain + Into<f64>>() {
    let walk = |variables: &[Tracked<F>], body: &dyn Fn() -> _| {
        Vec::<f64>::from_iter(walk(variables, body).into_iter().map(F::into))
    };
    let [mut x, y, z, w] = [0.0, 2.0, 5.0, 1.0].map(Tracked::<F>::from);
    x.set(Tracked::<F>::from(3.0).value());
    assert_eq!(x.value().into(), 3.0);
    assert_eq!(walk(&[x], &|| x * x), [9.0, 6.0]);
    assert_eq!(walk(&[x, y, z], &|| x * y + x * z)[1..], [7.0, 3.0, 3.0]);
    assert_eq!(walk(&[w, y], &|| x * x)[1..], [0.0, 0.0]);

    let v = [2.0, 3.0].map(Tracked::<F>::from);
    assert_eq!(walk(&v, &|| 10.0 * v[0] + 100.0 * v[1])[1..], [10.0, 100.0]);
    assert_eq!(v.map(|entry| entry.value().into()), [2.0, 3.0]);

    x /= 2.0;
    assert_eq!(walk(&[x], &|| cube(x)), [3.375, 6.75]);
    assert_eq!(cube(x).value().into(), 3.375);
}

#[test]
fn the_pair_the_window_and_the_walk_give_exact_digits_in_every_type() {
    dyadic_examples::<f64>();
    dyadic_examples::<f32>();
    dyadic_examples::<f16>();
    dyadic_examples::<bf16>();
}

#[test]
fn a_narrow_type_rounds_as_its_own_arithmetic_does() {
    let (a, b) = (f16::from_f32(0.1), f16::from_f32(7.3));
    let [x, y] = [a, b].map(Tracked::new);
    assert_eq!(walk(&[x], || x * y + x / y)[0], a * b + a / b);
    let x = Tracked::new(0.1_f32);
    assert_eq!(walk(&[x], || (x * 0.3).sqrt())[0], (0.1_f32 * 0.3).sqrt());
}

#[test]
fn random_models_have_the_gradients_of_their_tapes_with_or_without_an_arena() {
    for seed in 0..200 {
        let (tape, point) = plain_tape(seed);
        let x = Vec::from_iter(point.iter().copied().map(Tracked::new));
        let body = || model(seed, &x[..4], &x[4..])[2];
        let found = walk(&x, body);
        assert_eq!(found[0], tape.forward(&point).unwrap()[2]);
        assert_all_close(&found[1..], &tape.jacobian(&point).unwrap()[2], 1e-13, seed);

        let nodes = window(body).unwrap().1.num_nodes();
        refused!(
            fixed_window(nodes - 1, body),
            WindowFull,
            &format!("room for {} nodes", nodes - 1)
        );
        let (loss, window) = fixed_window(nodes, body).unwrap();
        let frozen =
            window.freeze(tape.input_names().iter().zip(x.clone()), [("c", loss)]).unwrap();
        assert_all_close(&frozen.gradient(&point).unwrap(), &found[1..], 1e-13, seed);
        let gradients = window.backward(loss).unwrap();
        assert_eq!(Vec::from_iter(x.iter().map(|&x| gradients.of(x))), found[1..]);
    }
}

#[test]
fn a_copy_carries_its_history_and_an_assignment_starts_a_new_one() {
    let x = Tracked::new(3.0);
    let (copy, mut assigned) = (x, x);
    assigned.set(3.0);
    assert_eq!(walk(&[x, copy, assigned], || x * copy * assigned), [27.0, 18.0, 18.0, 9.0]);
    assert_eq!(walk(&[x], || x * x.value()), [9.0, 3.0]);
}

#[test]
fn a_value_from_another_window_never_reads_this_ones_adjoints() {
    let x = Tracked::new(3.0);
    let (old, first) = window(|| [x * x, x * x * x]).unwrap();
    let before = first.backward(old[1]).unwrap();
    assert_eq!(walk(&old, || (x + 1.0) * x * 5.0)[1..], [0.0; 2]);
    // Used again, it is a variable without a past.
    assert_eq!(walk(&[old[0], x], || old[0] * 2.0), [18.0, 2.0, 0.0]);

    let (new, second) = window(|| x * 7.0).unwrap();
    assert_eq!([before.of(x), before.of(new), before.of(old[1])], [27.0, 0.0, 1.0]);
    refused!(second.backward(old[0]), InvalidSetting, "not computed in this window");
    let (loss, third) = window(|| x * x).unwrap();
    refused!(third.backward(loss * 2.0), InvalidSetting, "not computed in this window");
    assert_eq!(walk(&[x], || Tracked::from(2.0) * 3.0), [6.0, 0.0]);

    let (constants, _) =
        window(|| [Tracked::<f64>::from(2.0) * 3.0, Tracked::from(1.0), Tracked::from(1.0)])
            .unwrap();
    assert_eq!(walk(&constants, || constants[0] * constants[1]), [6.0, 1.0, 6.0, 0.0]);
}

#[test]
fn a_nested_window_a_panic_or_an_overflow_leaves_the_next_one_whole() {
    let x = Tracked::new(3.0);
    let outer = walk(&[x], || {
        let square = x * x;
        refused!(window(|| x), NestedWindow, "tracked.rs");
        square * x
    });
    assert_eq!(outer, [27.0, 27.0]);
    std::panic::catch_unwind(|| window(|| panic!("{}", x * x))).unwrap_err();
    refused!(fixed_window(0, || x * x), WindowFull, "tracked.rs");
    refused!(fixed_window(usize::MAX, || x), TooLarge, "a window");
    assert_eq!(walk(&[x], || x * x), [9.0, 6.0]);

    let rough = CustomOp::unary("rough", 0, |x, _| x).unwrap();
    let (loss, window) = window(|| rough.apply([x])).unwrap();
    refused!(window.backward(loss), OrderNotDefined, "tracked.rs");
}

#[test]
fn each_thread_has_a_window_of_its_own() {
    let both_open = &std::sync::Barrier::new(2);
    let slope = move |at: f64| {
        let x = Tracked::new(at);
        walk(&[x], || (x * x, both_open.wait(), x).0 * x)[1]
    };
    let slopes = std::thread::scope(|scope| {
        [1.0, 2.0].map(|at| scope.spawn(move || slope(at))).map(|t| t.join().unwrap())
    });
    assert_eq!(slopes, [3.0, 12.0]);
}

#[test]
fn a_solver_with_its_own_control_flow_freezes_with_guards() {
    let [a, unused] = [2.0, 0.0].map(Tracked::new);
    let newton = || {
        std::iter::successors(Some(a), |&x| ((x * x - a).abs() > 1e-9).then(|| (x + a / x) / 2.0))
    };
    let (root, closed) = window(|| newton().last().unwrap()).unwrap();
    let tape = closed.freeze([("unused", unused), ("a", a)], [("root", root)]).unwrap();
    let tape: respool::Tape = serde_json::from_str(&serde_json::to_string(&tape).unwrap()).unwrap();
    for setup in setups() {
        let results = setup.simulate(&tape).vary("a", &[1.96, 2.25]).replay(0..2).unwrap();
        assert_all_close(
            results.sensitivities("root", "a").unwrap(),
            &[0.5 / 1.4, 0.5 / 1.5],
            1e-8,
            setup,
        );
    }
    refused!(Simulation::new(&tape).vary("a", &[900.0]).run(), BranchChanged, "tracked.rs");

    refused!(closed.freeze([("a", a), ("b", a)], [("y", root)]), InvalidSetting, "`b` is a copy");
    refused!(closed.freeze([("a", root)], [("y", root)]), InvalidSetting, "inside the window");
    refused!(
        closed.freeze([("a", a)], [("y", root + 1.0)]),
        InvalidSetting,
        "output `y` was not computed"
    );

    let (product, closed) = window(|| a * a.value()).unwrap();
    let tape = closed.freeze([("a", a)], [("y", product)]).unwrap();
    refused!(tape.forward(&[3.0]), BranchChanged, "tracked.rs");
    refused!(tape.gradient(&[2.0]), DerivativeLost, "tracked.rs");

    let x = Tracked::new(0.3_f32);
    let ((y, _), closed) = window(|| (x * 0.7, (x * 0.7).value())).unwrap();
    refused!(closed.freeze([("x", x)], [("y", y)]), InvalidSetting, "computes in f64");
}

#[test]
fn a_frozen_window_keeps_the_sign_of_a_zero_and_the_librarys_demands() {
    let [zero, width] = [0.0, 0.5].map(Tracked::new);
    let (y, closed) = window(|| zero + (1.0 / zero.value()).atan()).unwrap();
    let tape = closed.freeze([("zero", zero)], [("y", y)]).unwrap();
    assert!(tape.forward(&[0.0]).is_ok());
    refused!(tape.forward(&[-0.0]), BranchChanged, "tracked.rs");

    let (y, closed) = window(|| zero.smooth_step(width)).unwrap();
    let tape = closed.freeze([("width", width)], [("y", y)]).unwrap();
    refused!(tape.forward(&[-1.0]), OutOfDomain, "width of the step");
    let nested = respool::record_at(&[0.5], |width| tape.forward(width).unwrap()).unwrap();
    refused!(nested.forward(&[-1.0]), OutOfDomain, "width of the step");
}
