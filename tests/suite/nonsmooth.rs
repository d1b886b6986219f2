//! Kinks, and the Jacobians around them.

use respool::{Op, Side, Var, record_at};

use crate::support::{assert_all_close, refused};

#[test]
fn kinks_are_listed_with_their_distances() {
    let model = |x: &[Var]| {
        let (_dead, y) = (x[1].abs(), x[0]);
        [y.abs(), y.min(x[1]), y.floor(), y.round(), (y + 1.5).trunc(), y.gt(2.0).select(y, 0.0)]
    };
    let (outputs, kinks) =
        record_at(&[1.0; 2], model).unwrap().forward_nonsmooth(&[-1.25, 3.0]).unwrap();
    assert_eq!(outputs, [1.25, -1.25, -2.0, -1.0, 0.0, 0.0]);
    let expected = [
        (Op::Abs, -1.25, Side::Below),
        (Op::Min, -4.25, Side::Below),
        (Op::Floor, -0.25, Side::Below),
        (Op::Round, 0.25, Side::Above),
        (Op::Trunc, -0.75, Side::Below),
        (Op::Lt, 3.25, Side::Above),
    ];
    assert_eq!(
        Vec::from_iter(kinks.iter().map(|kink| (kink.op, kink.distance, kink.side()))),
        expected
    );
}

#[test]
fn each_limiting_jacobian_is_that_of_a_point_just_to_its_side() {
    let model = |x: &[Var]| {
        let ramp = x[3].lt(0.0).select(x[3].sin(), 3.0 * x[3]);
        let bent = x[0].abs() + x[1].max(0.0) * 2.0 + x[2].min(0.0) * 5.0 + x[4].copysign(-1.0);
        [(bent + ramp).exp(), bent * x[5].abs() + (x[0] + 0.5).floor()]
    };
    let tape = record_at(&[1.0; 6], model).unwrap();
    let (kinks, jacobians) =
        tape.clarke_jacobian(&[0.0, 1e-13, 0.0, -1e-13, 0.0, 2.0], 1e-12, None).unwrap();
    assert_eq!((kinks.len(), jacobians.len()), (5, 32));
    for (choice, jacobian) in jacobians.iter().enumerate() {
        let mut x = [2.0; 6];
        for (k, kink) in kinks.iter().enumerate() {
            x[tape.operands(kink.node).next().unwrap()] = [-1e-10, 1e-10][choice >> k & 1];
        }
        assert_all_close(jacobian.as_slice(), tape.jacobian(&x).unwrap().as_slice(), 1e-8, choice);
    }
    let (none, only) = tape.clarke_jacobian(&[1.0; 6], 0.0, Some(0)).unwrap();
    assert_eq!((none, only), (vec![], vec![tape.jacobian(&[1.0; 6]).unwrap()]));
}

#[test]
fn a_kink_is_found_however_it_is_written_and_leaves_no_domain() {
    let sizes: [fn(Var) -> Var; 6] = [
        |x| x * x.signum(),
        |x| x * Var::from(1.0).copysign(x),
        |x| x * (2.0 * x.floor() + 1.0),
        |x| 0.5 - (x + 0.5 - (x + 0.5).round()).abs(),
        |x| x * (0.5 - (x + 3.0) % 1.0) * 2.0,
        |x| x.abs() + x.abs().powf(1.5),
    ];
    for (size, x) in sizes.into_iter().flat_map(|size| [(size, 0.0), (size, 1e-13), (size, -1e-13)])
    {
        let (_, jacobians) =
            record_at(&[1.0], |x| size(x[0])).unwrap().clarke_jacobian(&[x], 1e-12, None).unwrap();
        assert_all_close(&Vec::from_iter(jacobians.iter().map(|j| j[0][0])), &[-1.0, 1.0], 1e-6, x);
    }
    let cone = record_at(&[1.0; 2], |x| x[0].hypot(x[1])).unwrap();
    refused!(cone.clarke_jacobian(&[0.0; 2], 0.0, None), InvalidSetting, "more than two sides");
}

#[test]
fn a_remainder_steps_in_its_value_and_in_its_slope_by_the_divisor() {
    let tape = record_at(&[1.0; 2], |x| (x[0] % x[1]).exp()).unwrap();
    let (kinks, jacobians) = tape.clarke_jacobian(&[6.0, 2.0], 0.0, None).unwrap();
    assert_eq!((kinks.len(), kinks[0].op), (1, Op::Rem));
    for (jacobian, x) in jacobians.iter().zip([6.0 - 1e-12, 6.0]) {
        assert_all_close(jacobian.as_slice(), &tape.gradient(&[x, 2.0]).unwrap(), 1e-10, x);
    }
    let falling = record_at(&[2.0], |y| -1.0 - y[0] % 1.0).unwrap();
    refused!(falling.ode_taylor_step::<3>(&[2.0]), InvalidSetting, "starts on a jump");
}

#[test]
fn bad_input_is_refused() {
    let (tape, x) =
        (record_at(&[1.0; 70], |x| x.iter().map(|x| x.abs()).sum::<Var>()).unwrap(), [0.0; 70]);
    refused!(
        tape.clarke_jacobian(&x, 0.0, None),
        TooManyKinks,
        "70 kinks are active, but the limit is 20"
    );
    refused!(tape.clarke_jacobian(&x, 0.0, Some(99)), TooLarge, "70 kinks");
    refused!(tape.clarke_jacobian(&x, f64::NAN, None), InvalidSetting, "tolerance");
    refused!(tape.jacobian_limiting(&x, &[(999, Side::Above)]), OutOfRange, "no node 999");
    refused!(
        tape.jacobian_limiting(&x, &[(0, Side::Above)]),
        InvalidSetting,
        "node 0 (input) has no kink"
    );
    refused!(
        tape.jacobian_limiting(&x, &[(70, Side::Above), (70, Side::Below)]),
        InvalidSetting,
        "both sides"
    );

    // The other side of an `if` is not on the tape.
    let guarded = record_at(&[1.0], |x| if x[0] >= 0.0 { x[0] } else { -x[0] }).unwrap();
    refused!(guarded.clarke_jacobian(&[0.0], 0.0, None), BranchChanged, "nonsmooth.rs");
}
