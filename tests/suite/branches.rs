//! No replay follows a stale branch in silence.

use std::num::FpCategory;

use num_traits::{Float, NumCast, One, ToPrimitive, Zero};
use respool::{DualVec, Error, Simulation, Var, record};

use crate::support::{setups, tape_of};

#[track_caller]
fn assert_changed<T: std::fmt::Debug>(
    result: respool::Result<T>,
    line: u32,
    expected: Option<u64>,
) {
    match result {
        Err(Error::BranchChanged { at, scenario, .. }) => {
            assert_eq!((at.file(), at.line(), scenario), (file!(), line, expected));
        }
        other => panic!("line {line} gave {other:?}"),
    }
}

/// Each is recorded at the first x, goes the same way at the second, and another way at the third.
#[test]
fn every_way_out_of_float_is_guarded_at_its_own_line() {
    type Case<T> = (u32, fn(T) -> bool, [f64; 3]);
    fn cases<T: Float>() -> Vec<Case<T>> {
        vec![
            (line!(), |x| x < T::one(), [0.5, 0.9, 1.0]),
            (line!(), |x| x <= T::one(), [0.5, 1.0, 1.1]),
            (line!(), |x| x > T::one(), [0.5, 1.0, 1.1]),
            (line!(), |x| x >= T::one(), [2.0, 1.0, 0.9]),
            (line!(), |x| x == T::one(), [2.0, 3.0, 1.0]),
            (line!(), |x| x != T::one(), [1.0, 1.0, 3.0]),
            (line!(), |x| x.partial_cmp(&T::one()).is_some(), [0.5, 0.6, 1.0]),
            (line!(), |x| x.partial_cmp(&T::one()).is_some(), [1.0, 1.0, 2.0]),
            (line!(), |x| x.partial_cmp(&T::one()).is_some(), [2.0, 3.0, 1.0]),
            (line!(), |x| x.sqrt().partial_cmp(&x).is_some(), [-1.0, -2.0, 2.0]),
            (line!(), |x| [x + x].iter().any(|y| y > &T::one()), [0.1, 0.2, 0.6]),
            (line!(), |x| (x + x, 0) < (T::one(), 0), [0.1, 0.2, 0.6]),
            (line!(), |x| x.sqrt().is_nan(), [1.0, 2.0, -1.0]),
            (line!(), |x| x.recip().is_infinite(), [1.0, 2.0, 0.0]),
            (line!(), |x| x.ln().is_finite(), [1.0, 2.0, -1.0]),
            (line!(), |x| x.is_normal(), [1.0, -2.0, 1e-310]),
            (line!(), |x| x.is_subnormal(), [1e-310, -1e-320, 0.0]),
            (line!(), |x| x.classify() == FpCategory::Zero, [1.0, -2.0, 0.0]),
            (line!(), |x| x.classify() == FpCategory::Zero, [0.0, -0.0, 1e-310]),
            (line!(), |x| x.is_sign_positive(), [1.0, 0.0, -0.0]),
            (line!(), |x| x.is_sign_negative(), [-1.0, -0.0, 0.0]),
            (line!(), |x| Zero::is_zero(&x), [1.0, 2.0, 0.0]),
            (line!(), |x| One::is_one(&x), [2.0, 3.0, 1.0]),
            (line!(), |x| x.to_f64().is_some(), [1.0, 1.0, 1.5]),
            (line!(), |x| x.to_f64().is_some(), [0.0, 0.0, -0.0]),
            (line!(), |x| x.to_f32().is_some(), [1.0, 1.0, 1.5]),
            (line!(), |x| T::from(x).is_some(), [1.0, 1.0, 1.5]),
            (line!(), |x| x.integer_decode().0 > 0, [1.0, 1.0, 1.5]),
            (line!(), |x| x.to_usize().is_some(), [2.1, 2.9, 3.0]),
            (line!(), |x| x.sqrt().to_i32().is_some(), [-1.0, -2.0, 1.0]),
        ]
    }
    for ((line, branch, [recorded, same, other]), (_, plain, _)) in
        cases::<Var>().into_iter().zip(cases::<f64>())
    {
        let tape = tape_of(recorded, 0.0, |x, y| {
            assert_eq!(branch(x), plain(recorded), "line {line}");
            y
        });
        let tape = tape.optimize();
        assert_eq!(tape.forward(&[same, 7.0]), Ok(vec![7.0]), "line {line}");
        assert_changed(tape.forward(&[other, 7.0]), line, None);
    }
}

#[test]
fn a_comparison_with_f64_on_either_side_is_guarded() {
    let (tape, line) = (tape_of(1.0, 1.0, |x, y| if 0.0 < x && y > 0.0 { x } else { y }), line!());
    assert_changed(tape.gradient(&[-1.0, 1.0]), line, None);
    assert_changed(tape.gradient(&[1.0, -1.0]), line, None);
}

#[test]
fn a_run_names_the_first_scenario_and_its_first_changed_branch() {
    let line = line!() + 3;
    let tape = record(|rec| {
        let (z, limit) = (rec.randn(), rec.input("limit", 50.0));
        assert!(limit > 0.0);
        assert!(z < limit);
        assert!(z < 2.0 * limit);
        assert!(!Float::is_nan((z + limit).sqrt()));
        rec.output("f", z);
    })
    .unwrap();
    let mut draws = vec![0.0; 9_000];
    (draws[4_321], draws[4_322], draws[8_000]) = (200.0, -200.0, -200.0);
    for setup in setups() {
        assert!(setup.simulate(&tape).run().is_ok());
        assert_changed(setup.simulate(&tape).set("limit", -1.0).unwrap().run(), line, Some(0));
        for threads in [1, 3] {
            let simulation = setup.simulate(&tape).draws(setup.given(&draws, 1)).threads(threads);
            assert_changed(simulation.run(), line + 1, Some(4_321));
            assert_changed(simulation.replay(4_322..9_000), line + 3, Some(4_322));
            assert_changed(simulation.prices_only().run(), line + 1, Some(4_321));
        }
    }
}

#[test]
fn replaying_a_tape_inside_a_recording_carries_its_guards_over() {
    let inner = tape_of(1.0, 1.0, |x, y| if x > 0.0 { x } else { y });
    let (outer, line) = (tape_of(2.0, 1.0, |x, y| inner.forward(&[x - y, y]).unwrap()[0]), line!());
    assert_eq!(outer.forward(&[5.0, 1.0]), Ok(vec![4.0]));
    assert_changed(outer.forward(&[1.0, 5.0]), line, None);
}

#[test]
fn a_value_read_as_a_number_has_no_silent_zero_slope() {
    let (tape, line) = (tape_of(2.0, 3.0, |x, y| <Var as NumCast>::from(x).unwrap() * y), line!());
    for result in [
        tape.forward(&DualVec::variables([2.0, 3.0])).map(drop),
        tape.jvp(["x"]).map(drop),
        tape.gradient(&[2.0, 3.0]).map(drop),
        Simulation::new(&tape).run().map(drop),
    ] {
        assert!(matches!(result, Err(Error::DerivativeLost { at, .. }) if at.line() == line));
    }
    let others = Simulation::new(&tape).sensitivities(["y"]).run().unwrap();
    assert_eq!(others.sensitivity("f", "y").unwrap().value, 2.0);

    // An index has no slope to lose.
    let tape = tape_of(1.5, 3.0, |x, y| [x, x * y][x.to_usize().unwrap()]);
    assert_eq!(tape.gradient(&[1.25, 3.0]), Ok(vec![3.0, 1.25]));
}

#[test]
fn branches_on_constants_need_no_guard() {
    let tape = tape_of(1.0, 1.0, |x, y| {
        if Var::one() > Var::zero() && Var::one().to_f64() == Some(1.0) { x } else { y }
    });
    assert_eq!(tape.num_guards(), 0);
}
