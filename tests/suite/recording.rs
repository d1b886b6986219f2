//! What a recording leaves on the tape.

use std::panic::catch_unwind;

use num_traits::{Float, FloatConst};
use respool::{Op, Simulation, Tape, Var, record};

use crate::support::{assert_close, tape_of};

fn ops(tape: &Tape) -> Vec<Op> {
    (0..tape.num_nodes()).map(|node| tape.op(node)).collect()
}

#[test]
fn a_tape_can_be_walked_by_position() {
    let line = line!() + 3;
    let tape = record(|rec| {
        let x = rec.input("x", 3.0);
        let y = (x + 2.0) * rec.randn().exp();
        rec.output("y", y);
    })
    .unwrap();
    assert_eq!(ops(&tape), [Op::Input, Op::Const, Op::Add, Op::Draw, Op::Exp, Op::Mul]);
    assert_eq!(
        (0..6).map(|node| tape.is_active(node)).collect::<Vec<_>>(),
        [true, false, true, false, false, true]
    );
    assert_eq!(tape.varying(), [false, false, false, true, true, true]);
    assert!(tape.operands(5).eq([2, 4]) && tape.operands(4).eq([3]) && tape.operands(3).eq([0; 0]));
    assert_eq!((tape.constant(1), tape.constant(2)), (Some(2.0), None));
    assert_eq!((tape.source(5).file(), tape.source(5).line()), (file!(), line));
}

#[test]
fn inactive_nodes_get_no_adjoint() {
    let tape =
        record(|rec| rec.output("y", (rec.input("x", 3.0) + 2.0) * rec.randn().exp())).unwrap();
    let (mut values, mut adjoints) = (vec![9.0; 2], vec![9.0; 20]);
    tape.forward_into(&[3.0], &[0.0], &mut values).unwrap();
    tape.reverse_from(&values, &[2.0], &mut adjoints).unwrap();
    assert_eq!(adjoints, [2.0, 0.0, 2.0, 0.0, 0.0, 2.0]);
}

#[test]
fn arrays_name_their_entries() {
    let tape = record(|rec| {
        let weights = rec.inputs("w", &[1.0, 2.0]);
        let total = weights.iter().map(|w| w * 3.0).sum::<Var>() + weights.iter().product::<Var>();
        rec.output("total", total * rec.input("scale", 1.0));
    })
    .unwrap();
    assert_eq!(tape.input_names(), ["w[0]", "w[1]", "scale"]);
    assert_eq!(tape.gradient(tape.input_values()).unwrap(), [5.0, 4.0, 11.0]);
}

#[test]
fn a_var_mixes_with_f64_on_either_side() {
    macro_rules! formula {
        ($x:expr) => {{
            let mut y = (1.0 + $x) * (2.0 - $x) / (3.0 * $x) + (4.0 / $x - 5.0) % 0.7 + 6.0 % $x;
            y += 1.5;
            y -= $x;
            y *= 2.5;
            y /= $x;
            y %= 9.0;
            y
        }};
    }
    assert_eq!(
        tape_of(1.0, 0.0, |x, _| formula!(x)).forward(&[0.35, 0.0]).unwrap(),
        [formula!(0.35)]
    );
}

#[test]
fn code_written_against_float_records_what_it_computes() {
    fn model<T: Float + FloatConst>(x: T, y: T) -> T {
        let half = T::from(0.5).unwrap();
        let (sin, cos) = (x * T::PI()).sin_cos();
        let angles = x.to_degrees() * y.to_radians() + x.atan2(y);
        let kinks =
            y.abs_sub(x) + x.abs_sub(y) + x.max(y) + y.clamp(T::zero(), half) + x.copysign(-y);
        sin * cos
            + angles
            + kinks
            + x.powi(3)
            + y.log(x)
            + x.recip().fract()
            + x.mul_add(y, T::epsilon())
    }
    let tape = tape_of(0.9, 0.1, model);
    assert_eq!(tape.num_guards(), 0);
    let (x, y) = (0.3, 0.8);
    assert_close(tape.forward(&[x, y]).unwrap()[0], model(x, y), 1e-15, 0.0, ());
    let bumped = (model(x + 1e-6, y) - model(x - 1e-6, y)) / 2e-6;
    assert_close(tape.gradient(&[x, y]).unwrap()[0], bumped, 1e-8, 0.0, ());
}

#[test]
fn constants_fold() {
    let tape = tape_of(1.0, 1.0, |x, _| x * (Var::from(2.0).powi(3) + 1.0).sqrt());
    assert_eq!(ops(&tape), [Op::Input, Op::Input, Op::Const, Op::Mul]);
    assert_eq!(tape.constant(2), Some(3.0));
}

#[test]
fn exact_identities_leave_no_node() {
    let identities: [fn(Var) -> Var; 9] = [
        |x| x * 1.0,
        |x| 1.0 * x,
        |x| x / 1.0,
        |x| x + -0.0,
        |x| x - 0.0,
        |x| -(-x),
        |x| x.powi(1).powf(1.0),
        |x| x.gt(3.0).select(x, x),
        |x| Var::from(1.0).gt(0.0).select(x, 7.0),
    ];
    for (i, identity) in identities.into_iter().enumerate() {
        assert_eq!(ops(&tape_of(2.0, 1.0, |x, _| identity(x)).optimize()), [Op::Input; 2], "{i}");
    }
}

#[test]
#[allow(clippy::eq_op, clippy::neg_multiply)]
fn rewrites_keep_every_bit_at_special_values() {
    macro_rules! check {
        ($x:ident, $y:ident; $($formula:expr),*) => {$(
            // Quotients, since inputs must be finite.
            let tape = record(|rec| {
                let parts = rec.inputs("parts", &[1.0; 4]);
                #[allow(unused_variables)]
                let ($x, $y) = (parts[0] / parts[1], parts[2] / parts[3]);
                rec.output("f", $formula);
            })
            .unwrap();
            let specials = [[0.0, 1.0], [-0.0, 1.0], [1.0, 0.0], [-1.0, 0.0], [0.0, 0.0], [3.0, 7.0], [5e-324, 1.0]];
            for (a, b) in specials.into_iter().flat_map(|a| specials.map(|b| (a, b))) {
                #[allow(unused_variables)]
                let ($x, $y): (f64, f64) = (a[0] / a[1], b[0] / b[1]);
                let (found, expected): (f64, f64) = (tape.forward(&[a, b].concat()).unwrap()[0], $formula);
                let same = found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
                assert!(same, "{} at {a:?} {b:?}: {found} is not {expected}", stringify!($formula));
            }
        )*};
    }
    check!(x, y; x * 0.0, x - x, x / x, x + 0.0, x - -0.0, 0.0 - x, -0.0 + x, 0.0 / x, x * -1.0, x / 4.0, x / 3.0,
        x / 5e-324, x + -y, -x + y, x - -y, -x - y, -x * 3.0, -(x - y));
}

#[test]
fn repeated_subexpressions_are_shared_but_draws_are_not() {
    let tape = tape_of(1.0, 2.0, |x, y| (x * y).exp() / (y * x).exp() + (x - y) * (y - x));
    let count = |tape: &Tape, op| ops(tape).into_iter().filter(|&found| found == op).count();
    assert_eq!([Op::Exp, Op::Mul, Op::Sub].map(|op| count(&tape, op)), [1, 2, 2]);
    let tape = record(|rec| rec.output("y", rec.randn() - rec.randn())).unwrap();
    assert_eq!(count(&tape, Op::Draw), 2);
}

#[test]
fn dead_code_goes_but_inputs_draws_and_guards_stay() {
    let tape = record(|rec| {
        let (x, y) = (rec.input("x", 1.0), rec.input("y", 2.0));
        rec.output("first", y.sin() * rec.randn());
        assert!(x.exp() < 100.0);
        rec.output("second", x * rec.randn());
    })
    .unwrap();
    let second = tape.keep_outputs(["second"]).unwrap();
    second.validate().unwrap();
    assert_eq!(
        ops(&second),
        [Op::Input, Op::Input, Op::Draw, Op::Exp, Op::Const, Op::Lt, Op::Draw, Op::Mul]
    );
    assert_eq!(
        (second.input_values(), second.output_names()),
        (tape.input_values(), &tape.output_names()[1..])
    );
    let mean = |tape| Simulation::new(tape).run().unwrap().value("second").unwrap();
    assert_eq!(mean(&second), mean(&tape));
    assert!(second.forward_into(&[5.0, 2.0], &[0.0; 2], &mut Vec::new()).is_err());
}

#[test]
fn a_panic_in_the_closure_leaves_recording_usable() {
    let fail = || record::<()>(|rec| panic!("at {}", rec.input("x", 1.0).exp()));
    assert!(catch_unwind(fail).is_err());
    // Also in the middle of another recording.
    let tape = tape_of(1.0, 1.0, |x, y| {
        let before = x * y;
        assert!(catch_unwind(fail).is_err());
        before * x
    });
    assert_eq!(tape.gradient(&[2.0, 3.0]).unwrap(), [12.0, 4.0]);
}

#[test]
fn a_model_may_record_and_run_another() {
    let tape = tape_of(1.0, 1.0, |x, y| {
        let inner = tape_of(1.0, 1.0, |a, b| a * a * b);
        let three =
            Simulation::new(&inner).set("y", 3.0).unwrap().run().unwrap().value("f").unwrap().value;
        three * inner.forward(&[x + y, y]).unwrap()[0]
    });
    assert_eq!(tape.forward(&[1.0, 2.0]).unwrap(), [54.0]);
}

#[test]
fn threads_record_apart_and_share_a_tape() {
    let shared = tape_of(1.0, 1.0, |x, y| x * y);
    let (shared, both_recording) = (&shared, &std::sync::Barrier::new(2));
    std::thread::scope(|scope| {
        for factor in [2.0, 3.0] {
            scope.spawn(move || {
                let tape = tape_of(1.0, 1.0, |x, y| {
                    both_recording.wait();
                    factor * shared.forward(&[x, y]).unwrap()[0]
                });
                assert_eq!(tape.gradient(&[1.0, 5.0]).unwrap(), [5.0 * factor, factor]);
            });
        }
    });
}
