//! A scenario that is not finite stops the run, and is explained.

use respool::{Error, Origin, Simulation, Tape, Var, record};

use crate::support::{setups, tape_of};

/// The count, the first scenario, what is not finite, and why.
fn failure(simulation: &Simulation) -> (u64, u64, String, Origin) {
    match simulation.run() {
        Err(Error::NonFiniteScenarios { count, first, what, origin, .. }) => {
            (count, first, what, *origin.unwrap())
        }
        other => panic!("{other:?}"),
    }
}

fn origin(tape: &Tape, x: f64, y: f64) -> (&'static str, Vec<f64>, bool) {
    let (_, _, _, origin) = failure(&Simulation::new(tape).vary("x", &[x]).vary("y", &[y]));
    (origin.operation, origin.operands, origin.in_derivative)
}

#[test]
fn the_error_counts_them_and_takes_the_first_apart() {
    let line = line!() + 2;
    let tape = record(|rec| {
        let log = (rec.input("shift", 3.0) + rec.randn()).ln();
        rec.output("price", 2.0 * log.max(0.0));
    })
    .unwrap();
    let mut draws = vec![1.0; 10_000];
    (draws[777], draws[778], draws[9_999]) = (-4.5, -9.0, -5.0);
    for (setup, threads) in setups().flat_map(|setup| [(setup, 1), (setup, 3)]) {
        let error =
            setup.simulate(&tape).draws(setup.given(&draws, 1)).threads(threads).run().unwrap_err();
        let expected = format!(
            "3 of 10000 scenarios are not finite; the first is scenario 777, in output `price`: \
             it comes from ln(-1.5) at {}:{line}",
            file!()
        );
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn the_count_is_that_of_the_raw_results() {
    let tape =
        record(|rec| rec.output("f", (rec.input("shift", 3.0) + rec.randn()).sqrt())).unwrap();
    for setup in setups() {
        let simulation = setup.simulate(&tape).scenarios(50_000);
        let results = simulation.replay(0..50_000).unwrap();
        let bad: Vec<_> =
            (0..).zip(results.values("f").unwrap()).filter(|(_, x)| x.is_nan()).collect();
        let (count, first, ..) = failure(&simulation);
        assert_eq!((count, first), (bad.len() as u64, bad[0].0));
    }
}

#[test]
fn a_finite_price_with_an_infinite_sensitivity_is_refused_unless_that_is_left_out() {
    let (tape, line) = (tape_of(1.0, 1.0, |x, y| 3.0 * (2.0 * x).sqrt() + y), line!());
    for setup in setups() {
        let simulation = setup.simulate(&tape).vary("x", &[2.0, 0.0, 2.0, 0.0]);
        let (count, first, what, origin) = failure(&simulation);
        assert_eq!((count, first, &*what), (2, 1, "the sensitivity of `f` to `x`"));
        assert_eq!(
            origin.to_string(),
            format!("it comes from the derivative of sqrt(0.0) at {}:{line}", file!())
        );
        assert_eq!(simulation.sensitivities(["y"]).run().unwrap().value("f").unwrap().value, 4.0);
    }
}

#[test]
fn a_fault_in_what_scenarios_share_is_found_too() {
    let tape =
        record(|rec| rec.output("f", rec.input("variance", 1.0).sqrt() * rec.randn())).unwrap();
    for (setup, variance) in setups().flat_map(|setup| [(setup, -1.0), (setup, 0.0)]) {
        let (count, first, _, origin) =
            failure(&setup.simulate(&tape).scenarios(500).set("variance", variance).unwrap());
        assert_eq!(
            (count, first, origin.operation, origin.in_derivative),
            (500, 0, "sqrt", variance == 0.0)
        );
    }
}

#[test]
fn a_harmless_nan_or_infinity_is_not_blamed() {
    let selected = tape_of(1.0, 1.0, |x, y| x.gt(0.0).select(x.ln(), 1.0 / y));
    assert_eq!(origin(&selected, -1.0, 0.0), ("div", vec![1.0, 0.0], false));
    let larger = tape_of(1.0, 1.0, |x, y| x.ln().max(y.exp()));
    assert_eq!(origin(&larger, 0.0, 800.0), ("exp", vec![800.0], false));
    let absorbed = tape_of(1.0, 1.0, |x, y| x.max(0.0).sqrt() + (x + y).cbrt());
    assert_eq!(origin(&absorbed, -1.0, 1.0), ("cbrt", vec![0.0], true));
    let cancelled = tape_of(1.0, 1.0, |x, y| x.exp() - y.exp());
    assert_eq!(origin(&cancelled, 800.0, 900.0), ("exp", vec![800.0], false));
    let constant = tape_of(1.0, 1.0, |x, _| x * Var::from(f64::INFINITY));
    assert_eq!(origin(&constant, 2.0, 0.0), ("mul", vec![2.0, f64::INFINITY], false));
}

#[test]
fn a_sum_that_overflows_says_so() {
    let tape =
        record(|rec| rec.output("f", rec.input("x", 1e-300) * (1e308 + rec.randu()))).unwrap();
    for setup in setups() {
        let error = setup.simulate(&tape).run().unwrap_err();
        assert!(
            matches!(&error, Error::Overflow { what, .. } if what.contains("sensitivity")),
            "{error}"
        );
    }
}

#[test]
fn infinite_slopes_that_cancel_in_a_sum_are_still_refused() {
    let mirrored: Vec<_> = [0.5, -0.5].repeat(4_096);
    let tape = record(|rec| {
        let shock = rec.input("variance", 0.0).sqrt() * rec.randn();
        rec.output("grown", shock.exp());
        rec.output("floored", (shock - 1.0).max(rec.input("floor", 0.0)));
    })
    .unwrap();
    for setup in setups() {
        let simulation = setup.simulate(&tape).draws(&mirrored);
        assert_eq!(failure(&simulation).0, 8_192, "{setup:?}");
        // Where each scenario absorbs it, the run stands.
        let report = simulation.outputs(["floored"]).run().unwrap();
        assert!(
            report.gradient("floored").unwrap().map(|(_, e)| e.value).eq([0.0, 1.0]),
            "{setup:?}"
        );
    }
}
