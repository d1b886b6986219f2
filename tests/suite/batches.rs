//! A row of results for each row of inputs.

use respool::{
    Error, Simulation, Table, Tape,
    models::{Model, plain_black_scholes},
    record,
};

use crate::support::{assert_close, closed_form_call, refused, setups};

/// x·y·k and x/y + eᵏ.
fn two_outputs() -> Tape {
    record(|rec| {
        let (x, k, y) = (rec.input("x", 1.0), rec.input("k", 2.0), rec.input("y", 1.0));
        rec.output("a", x * y * k);
        rec.output("b", x / y + k.exp());
    })
    .unwrap()
}

/// Rows of y and x.
fn table(rows: usize) -> Vec<f64> {
    (0..2 * rows).map(|i| 1.5 + (i as f64).sin()).collect()
}

#[test]
fn every_engine_gives_each_rows_jacobian() {
    let (tape, k) = (two_outputs(), 0.5_f64);
    for (setup, rows) in setups().flat_map(|setup| [0, 1, 33, 70_001].map(|rows| (setup, rows))) {
        let mut batch = setup.simulate(&tape).batch(["y", "x"]).unwrap();
        batch = batch.set("k", k).unwrap();
        assert_eq!(
            batch.columns(),
            ["a", "b", "d_a/d_x", "d_a/d_k", "d_a/d_y", "d_b/d_x", "d_b/d_k", "d_b/d_y"]
        );
        let (inputs, mut results) = (table(rows), vec![f64::NAN; 8 * rows]);
        assert_eq!(batch.replay_into(setup.given(&inputs, 2), &mut results), Ok(None));
        for (&[y, x], found) in inputs.as_chunks().0.iter().zip(results.chunks(8)) {
            let expected =
                [x * y * k, x / y + k.exp(), y * k, x * y, x * k, 1.0 / y, k.exp(), -x / (y * y)];
            found
                .iter()
                .zip(expected)
                .for_each(|(&found, expected)| assert_close(found, expected, 1e-15, 0.0, setup));
        }
    }
}

#[test]
fn every_engine_gives_each_rows_jacobian_vector_product() {
    let (tape, inputs) = (two_outputs().jvp(["x", "y"]).unwrap(), table(50));
    for setup in setups() {
        // One part of the direction is shared, and the other comes with each row.
        let mut simulation = setup.simulate(&tape).prices_only().outputs(["d_a", "d_b"]);
        simulation = simulation.set("d_y", 3.0).unwrap();
        let mut results = [0.0; 100];
        simulation
            .batch(["d_x", "x"])
            .unwrap()
            .replay_into(setup.given(&inputs, 2), &mut results)
            .unwrap();
        for (&[d_x, x], found) in inputs.as_chunks().0.iter().zip(results.chunks(2)) {
            assert_close(found[0], 2.0 * d_x + 2.0 * x * 3.0, 1e-15, 1.0, setup);
            assert_close(found[1], d_x - x * 3.0, 1e-15, 1.0, setup);
        }
    }
}

#[test]
fn a_jvp_keeps_the_models_draws_guards_and_lines() {
    let line = line!() + 3;
    let tape = record(|rec| {
        let x = rec.input("x", 2.0);
        assert!(x > 1.0);
        rec.output("y", (x + rec.stream(2).randu()).ln() * (5.0 - x).sqrt());
    })
    .unwrap();
    let jvp = tape.jvp(["x"]).unwrap();
    jvp.validate().unwrap();
    let simulation = Simulation::new(&jvp).prices_only();
    let slope =
        simulation.clone().set("d_x", 1.0).unwrap().run().unwrap().value("d_y").unwrap().value;
    assert_close(
        slope,
        Simulation::new(&tape).run().unwrap().sensitivity("y", "x").unwrap().value,
        1e-12,
        0.0,
        (),
    );
    refused!(
        simulation.clone().set("x", 0.5).unwrap().run(),
        BranchChanged,
        &format!("{}:{line}:", file!())
    );
    refused!(
        simulation.set("x", 6.0).unwrap().run(),
        NonFiniteScenarios,
        &format!("sqrt(-1.0) at {}:{}", file!(), line + 1)
    );
}

#[test]
fn a_black_scholes_batch_matches_the_closed_form_and_the_plain_loop() {
    let tape = Model::BlackScholes.record().unwrap();
    let rows = [[100.0, 100.0, 0.2, 0.03, 1.0], [80.0, 120.0, 0.45, -0.01, 3.0]];
    for setup in setups() {
        let mut results = [0.0; 12];
        setup
            .simulate(&tape)
            .batch(tape.input_names())
            .unwrap()
            .replay_into(rows.as_flattened(), &mut results)
            .unwrap();
        results
            .iter()
            .zip(closed_form_call())
            .for_each(|(&found, truth)| assert_close(found, truth, 1e-13, 0.0, setup));
        assert_close(results[6], plain_black_scholes(rows[1]), 1e-13, 0.0, setup);
    }
}

#[test]
fn threads_layouts_and_parts_change_no_bit() {
    let tape = Model::European.record().unwrap();
    let inputs = table(30_000);
    let by_columns: Vec<_> =
        inputs.iter().step_by(2).chain(inputs[1..].iter().step_by(2)).copied().collect();
    let replay = |threads, first, table: Table, rows: usize| {
        let batch = Simulation::new(&tape).threads(threads).batch(["spot", "strike"]).unwrap();
        let mut results = vec![0.0; 6 * rows];
        batch.start_at(first).replay_into(table, &mut results).unwrap();
        results
    };
    let expected = replay(1, 0, Table::from(&inputs), 30_000);
    assert_eq!(replay(7, 0, Table::from_columns(&by_columns), 30_000), expected);
    assert_eq!(replay(2, 777, Table::from(&inputs[2 * 777..]), 30_000 - 777), expected[6 * 777..]);
}

#[test]
fn rows_that_are_not_finite_are_kept_and_counted() {
    let (tape, mut inputs) = (two_outputs(), table(40_000));
    (inputs[2 * 123], inputs[2 * 39_999]) = (0.0, 0.0);
    for setup in setups() {
        let mut results = vec![0.0; 8 * 40_000];
        let rows = setup
            .simulate(&tape)
            .batch(["y", "x"])
            .unwrap()
            .replay_into(&inputs, &mut results)
            .unwrap()
            .unwrap();
        assert_eq!(
            (rows.count, rows.first, rows.column, results[8 * 123 + 1]),
            (2, 123, 1, f64::INFINITY)
        );
    }
}

#[test]
fn bad_batches_are_refused() -> Result<(), Error> {
    let (tape, results) = (two_outputs(), &mut [0.0; 8]);
    let new = || Simulation::new(&tape);
    refused!(new().batch(["xx"]), UnknownName, "`x`?");
    refused!(new().batch(["x", "x"]), DuplicateName, "`x`");
    refused!(new().batch([""; 0]), InvalidSetting, "at least one column");
    let batch = new().batch(["x", "y"])?;
    refused!(batch.replay_into(&[1.0; 3], results), WrongLength, "expected 4 values, found 3");
    refused!(batch.replay_into(&[1.0; 4], results), WrongLength, "results for 2 rows of 8");
    refused!(
        batch.clone().start_at(5).replay_into(&[1.0, f64::NAN], results),
        NonFiniteInput,
        "`y` in scenario 5"
    );
    refused!(batch.start_at(u64::MAX).replay_into(&[1.0; 2], results), InvalidSetting, "scenario");
    refused!(
        new().vary("k", &[1.0]).batch(["x"])?.replay_into(&[1.0; 2], &mut [0.0; 16]),
        InvalidSetting,
        "past the 1 given"
    );
    Ok(())
}

#[test]
fn the_direction_of_an_array_is_an_array() {
    let tape = record(|rec| {
        rec.output("y", rec.inputs("f", &[2.0, 5.0]).iter().product::<respool::Var>())
    });
    let simulation = Simulation::new(tape.unwrap().jvp(["f"]).unwrap());
    assert_eq!(
        simulation
            .set_array("d_f", &[1.0, 10.0])
            .unwrap()
            .run()
            .unwrap()
            .value("d_y")
            .unwrap()
            .value,
        25.0
    );
}
