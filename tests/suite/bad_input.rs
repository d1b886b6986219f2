//! Each mistake gets a typed error that names its cause.

use respool::{Engine, InstructionSet, Simulation, Tape, Var, models::Model, record};

use crate::support::{refused, tape_of};

fn tape() -> Tape {
    record(|rec| {
        let forwards = rec.inputs("forward", &[1.0, 2.0]);
        rec.output("price", rec.input("spot", 1.0) * rec.randn() + forwards[0] * rec.randn());
        rec.output("cost", forwards[1]);
    })
    .unwrap()
}

#[test]
fn an_unknown_name_suggests_the_nearest() {
    let tape = tape();
    let new = || Simulation::new(&tape).scenarios(10);
    refused!(new().set("Spto", 1.0), UnknownName, "no input `Spto`; did you mean `spot`?");
    refused!(new().set("forward[11]", 1.0), UnknownName, "`forward[1]`?");
    refused!(new().sensitivities(["forwards"]).run(), UnknownName, "`forward`?");
    refused!(new().vary("sopt", &[1.0; 10]).run(), UnknownName, "`spot`?");
    refused!(
        new().outputs(["prize"]).run(),
        UnknownName,
        "no output `prize`; did you mean `price`?"
    );
    refused!(new().weighted_sum("book", [("costs", 1.0)]).run(), UnknownName, "`cost`?");
    refused!(new().run().unwrap().sensitivity("price", "sport"), UnknownName, "`spot`?");
    refused!(new().replay(0..1).unwrap().values("Price"), UnknownName, "`price`?");
    refused!(tape.keep_outputs(["coast"]), UnknownName, "`cost`?");
    refused!("hesston".parse::<Model>(), UnknownName, "`heston`?");
    refused!("smid".parse::<Engine>(), UnknownName, "`simd`?");
    refused!("AVX-512".parse::<InstructionSet>(), UnknownName, "`avx512`?");
}

#[test]
fn a_known_name_in_the_wrong_place_says_so() {
    let tape = tape();
    let report = Simulation::new(&tape).sensitivities(["forward"]).run().unwrap();
    refused!(
        report.sensitivity("price", "spot"),
        InvalidSetting,
        "not asked for the sensitivity to `spot`"
    );
    refused!(report.sensitivity("price", "forward"), InvalidSetting, "such as `forward[0]`");
    refused!(
        Simulation::new(&tape).vary("spot", &[1.0]).set("spot", 2.0),
        InvalidSetting,
        "varies by scenario"
    );
}

#[test]
fn names_must_be_distinct() {
    refused!(
        record(|rec| rec.output("y", rec.input("x", 1.0) + rec.input("x", 2.0))),
        DuplicateName,
        "`x`"
    );
    refused!(
        record(|rec| rec.output("y", rec.input("x", 1.0) + rec.inputs("x", &[2.0])[0])),
        DuplicateName,
        "`x`"
    );
    refused!(
        record(|rec| rec.output("y", rec.input("x[0]", 1.0) + rec.inputs("x", &[2.0])[0])),
        DuplicateName,
        "`x[0]`"
    );
    refused!(
        record(|rec| (0..2).for_each(|_| rec.output("y", 1.0))),
        DuplicateName,
        "output name `y`"
    );
    refused!(record(|rec| rec.output("", 1.0)), InvalidSetting, "needs a name");
    refused!(
        Simulation::new(tape()).weighted_sum("cost", [("price", 1.0)]).run(),
        DuplicateName,
        "`cost`"
    );
}

#[test]
fn wrong_lengths_are_refused() {
    let (tape, buffer) = (tape(), &mut Vec::new());
    let new = || Simulation::new(&tape);
    refused!(
        tape.forward_into(&[1.0; 2], &[0.0; 2], buffer),
        WrongLength,
        "inputs: expected 3 values, found 2"
    );
    refused!(tape.forward_into(&[1.0; 3], &[0.0; 3], buffer), WrongLength, "draws: expected 2");
    refused!(tape.reverse_from(&[1.0], &[1.0; 2], buffer), WrongLength, "node values");
    refused!(
        tape.reverse_from(&vec![1.0; tape.num_nodes()], &[1.0], buffer),
        WrongLength,
        "seeds: expected 2"
    );
    refused!(new().set("forward", 1.0), WrongLength, "input `forward`: expected 2 values, found 1");
    refused!(
        new().draws(&[0.0; 5]).run(),
        WrongLength,
        "3 scenarios of 2 each: expected 6 values, found 5"
    );
    refused!(new().draws(&[0.0; 4]).scenarios(3).run(), WrongLength, "expected 6 values, found 4");
    refused!(new().draws(&[0.0; 4]).vary("spot", &[1.0; 3]).run(), WrongLength, "`spot`");
    refused!(new().draws(&[0.0; 4]).replay(1..3), InvalidSetting, "past the 2 given");
    refused!(
        Simulation::new(tape_of(1.0, 1.0, Var::max)).draws(&[1.0]).run(),
        WrongLength,
        "of 0 each"
    );
    refused!(Model::Asian.plain_loop_on(1, &[0.0; 251]), WrongLength, "expected 252");
    refused!(tape.gradient(&[1.0; 3]), InvalidSetting, "the tape has 2");
    refused!(tape.forward(&[1.0; 3]), InvalidSetting, "the tape has draws");
}

#[test]
fn numbers_that_are_not_finite_are_refused() {
    let (tape, buffer) = (tape(), &mut Vec::new());
    let new = || Simulation::new(&tape);
    for bad in [f64::NAN, f64::INFINITY] {
        refused!(
            record(|rec| rec.output("y", rec.inputs("x", &[1.0, bad])[0])),
            NonFiniteInput,
            "input `x[1]`"
        );
        refused!(
            tape.forward_into(&[1.0, 1.0, bad], &[0.0; 2], buffer),
            NonFiniteInput,
            "input `spot`"
        );
        refused!(tape.forward_into(&[1.0; 3], &[0.0, bad], buffer), NonFiniteInput, "draw 1");
        refused!(
            tape.reverse_from(&vec![1.0; tape.num_nodes()], &[1.0, bad], buffer),
            NonFiniteInput,
            "`cost`"
        );
        refused!(new().set("spot", bad), NonFiniteInput, "input `spot`");
        refused!(
            new().vary("spot", &[1.0, bad, bad]).run(),
            NonFiniteInput,
            "`spot` in scenario 1"
        );
        refused!(
            new().draws(&[0.0, 0.0, 0.0, bad]).replay(0..2),
            NonFiniteInput,
            "draw 1 of scenario 1"
        );
        refused!(
            new().weighted_sum("book", [("cost", bad)]).run(),
            NonFiniteInput,
            "weight of `cost`"
        );
    }
}

#[test]
fn an_error_from_main_reads_as_its_message() {
    let error = Simulation::new(tape()).set("spto", 1.0).unwrap_err();
    assert_eq!(format!("{error:?}"), "there is no input `spto`; did you mean `spot`?");
}

#[test]
fn a_run_needs_scenarios_outputs_and_threads() {
    let tape = tape();
    let new = || Simulation::new(&tape);
    refused!(new().scenarios(0).run(), NoScenarios, "at least one");
    refused!(new().draws(&[]).run(), NoScenarios, "at least one");
    refused!(new().replay(3..3), NoScenarios, "at least one");
    refused!(record(|rec| _ = rec.input("x", 1.0)), NoOutput, "no output");
    refused!(new().outputs([""; 0]).run(), NoOutput, "no output");
    refused!(new().weighted_sum("book", [("", 0.0); 0]).run(), InvalidSetting, "no terms");
    refused!(new().threads(0).run(), InvalidSetting, "one thread");
    refused!(new().threads(usize::MAX).run(), TooLarge, "4096 threads");
    refused!(new().replay(0..u64::MAX), OutOfMemory, "table of results");
    refused!(new().replay(0..1 << 55), OutOfMemory, "table of results");
    // No processor has both.
    let absent = [InstructionSet::Neon, InstructionSet::Avx2]
        .into_iter()
        .find(|&set| InstructionSet::available().all(|s| s != set));
    refused!(
        new().instruction_set(absent.unwrap()).run(),
        UnavailableInstructionSet,
        absent.unwrap().name()
    );
}

#[test]
fn a_var_from_another_recording_is_refused_at_the_line_that_uses_it() {
    let mut kept = None;
    tape_of(1.0, 1.0, |x, _| *kept.insert(x));
    let old = kept.unwrap();
    let uses = [
        (line!(), record(|rec| rec.output("y", rec.input("x", 1.0) * old))),
        (line!(), record(|rec| rec.output("y", old))),
        (line!(), record(|rec| rec.output("y", if old > 0.0 { 1.0 } else { 2.0 }))),
    ];
    for (line, result) in uses {
        refused!(result, ForeignVar, &format!("{}:{line}:", file!()));
    }

    // Arithmetic between recordings does not launder it.
    let derived = old.exp() * 2.0;
    refused!(record(|rec| rec.output("y", derived)), ForeignVar, "another recording");

    let outer = record(|outer| {
        let x = outer.input("x", 1.0);
        refused!(record(|inner| inner.output("y", x)), ForeignVar, "another recording");
        refused!(record(|inner| inner.output("y", outer.randn())), ForeignVar, "another recording");
        outer.output("y", x);
    });
    assert_eq!(outer.unwrap().num_nodes(), 1);
}

#[test]
fn a_var_that_an_inner_recording_refused_is_refused_by_the_outer_one_too() {
    let outer = record(|outer| {
        let mut x = outer.input("x", 1.0);
        refused!(record(|_| x *= 2.0), ForeignVar, "another recording");
        outer.output("y", x + 1.0);
    });
    refused!(outer, ForeignVar, "another recording");
}

#[test]
fn a_jacobian_too_large_to_hold_is_refused() {
    let tape = record(|rec| {
        for (i, &x) in rec.inputs("x", &[1.0; 5_000]).iter().enumerate() {
            rec.output(i.to_string(), x * rec.randn());
        }
    });
    let simulation = Simulation::new(tape.unwrap()).scenarios(64);
    refused!(simulation.run(), TooLarge, "5000 outputs by 5000 inputs");
    assert!(simulation.sensitivities(["x[7]"]).run().is_ok());
}

#[test]
fn a_model_past_the_node_limit_is_refused() {
    let endless = record(|rec| {
        let x = rec.input("x", 1.0);
        rec.output("y", (0..respool::Limit::Nodes.most()).fold(x, |sum, _| sum + x));
    });
    refused!(endless, TooLarge, "67108864 nodes");
}
