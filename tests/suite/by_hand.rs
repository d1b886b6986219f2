//! Tapes built node by node.

use respool::{Op, TapeBuilder, record_at};

use crate::support::refused;

#[test]
fn a_built_tape_is_the_recorded_one() -> respool::Result<()> {
    let mut builder = TapeBuilder::with_capacity(16);
    let (x, y) = (builder.new_input(1.5_f32), builder.new_input(2.0));
    let sine = builder.push_op(Op::Sin, &[x])?;
    let power = builder.push_powi(y, -3)?;
    let sum = builder.push_op(Op::MulAdd, &[sine, power, x])?;
    builder.set_output(sine)?;
    builder.set_outputs(&[sum, y])?;
    assert_eq!(builder.values()[sum], 1.5_f64.sin() / 8.0 + 1.5);

    let built = builder.finish()?;
    built.validate()?;
    let recorded = record_at(&[1.5, 2.0], |x| [x[0].sin().mul_add(x[1].powi(-3), x[0]), x[1]])?;
    assert_eq!((built.ops(), built.operand_table()), (recorded.ops(), recorded.operand_table()));
    assert_eq!(built.output_names(), ["y[0]", "y[1]"]);
    assert!([&built, &recorded].iter().all(|tape| tape.source(0).file().ends_with("by_hand.rs")));
    Ok(())
}

#[test]
fn pushing_folds_only_what_is_exact_at_every_input() -> respool::Result<()> {
    let mut builder = TapeBuilder::new();
    let (x, zero, one) = (builder.new_input(3.0), builder.push_const(0.0), builder.push_const(1.0));
    assert_eq!(builder.push_op(Op::Exp, &[zero])?, one);
    assert_eq!(
        [builder.push_op(Op::Mul, &[one, x])?, builder.push_powi(x, 1)?, builder.push_powi(x, 0)?],
        [x, x, one]
    );
    let ratio = builder.push_op(Op::Div, &[x, x])?;
    assert_eq!(builder.push_op(Op::Div, &[x, x])?, ratio);
    builder.set_output(ratio)?;
    assert!(builder.finish()?.forward(&[0.0_f64])?[0].is_nan());
    Ok(())
}

#[test]
fn bad_input_is_refused_and_nothing_is_lost() {
    let mut builder = TapeBuilder::with_capacity(usize::MAX);
    let x = builder.new_input(1.0);
    refused!(builder.push_op(Op::Add, &[x]), WrongLength, "operands of `add`: expected 2");
    refused!(builder.push_op(Op::Neg, &[1]), OutOfRange, "there is no node 1");
    refused!(builder.push_op(Op::Draw, &[]), InvalidSetting, "not an operation");
    refused!(builder.push_powi(7, 0), OutOfRange, "node 7");
    builder.set_output(x).unwrap();
    refused!(builder.set_outputs(&[x, 1]), OutOfRange, "node 1");
    assert_eq!(builder.finish().unwrap().forward(&[4.0]).unwrap(), [4.0]);
    refused!(TapeBuilder::new().finish(), NoOutput, "no output");
}
