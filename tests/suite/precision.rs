//! Replays in `f32`, against those in `f64`.

use respool::{
    Engine, InstructionSet, Partial, Precision, Simulation, Var, Warning, models::Model, record,
};

use crate::{
    operations::operations,
    random_tapes,
    support::{Plain, assert_close, estimates, jits, refused, tape_of},
};

/// `--nocapture` shows the errors, and `F32_SCENARIOS` may ask for a longer run.
#[test]
fn the_workloads_are_far_closer_to_f64_than_to_their_sampling_error() {
    let count = std::env::var("F32_SCENARIOS").map_or(20_001, |count| count.parse().unwrap());
    for model in [Model::European, Model::Asian, Model::Heston, Model::Lmm, Model::Cva] {
        let tape = model.record().unwrap();
        let Some(setup) = jits().next() else { return };
        let run =
            |precision| setup.simulate(&tape).scenarios(count).precision(precision).run().unwrap();
        let (single, double) = (run(Precision::F32), run(Precision::F64));
        assert_eq!((single.precision(), double.precision()), (Precision::F32, Precision::F64));
        let pairs = estimates(&single).into_iter().zip(estimates(&double));
        let errors: Vec<_> = pairs.map(|(a, b)| ((a.value - b.value).abs(), b)).collect();
        let price = errors[0].0 / errors[0].1.value;
        let worst = |scale: fn(respool::Estimate) -> f64| {
            errors[1..].iter().map(|&(error, exact)| error / scale(exact)).fold(0.0, f64::max)
        };
        let (relative, sampling) = (worst(|e| e.value.abs()), worst(|e| e.std_error.unwrap()));
        println!(
            "{model:<9} price {price:.1e}, sensitivities {relative:.1e}, {sampling:.1e} std errors"
        );
        // A long run of heston meets a variance within rounding of zero, where its root is steep.
        let singular = model == Model::Heston && count > 20_001;
        assert!(price > 0.0 && price < 1e-5 && (sampling < 0.1 || singular), "{model}");
    }
}

#[test]
fn every_operation_and_random_tapes_keep_about_six_digits() {
    let operation = |(_, function): (_, fn(Var, Var, Var) -> Var)| {
        record(|rec| {
            let [x, y, z] = [("x", 0.31), ("y", 0.57), ("z", 1.83)]
                .map(|(name, value)| rec.input(name, value) + 0.1 * rec.randu());
            rec.output("f", function(x, y, z));
        })
    };
    let tapes = operations::<Var>().into_iter().map(operation).map(Result::unwrap);
    for tape in tapes.chain((0..40).map(random_tapes::tape)) {
        for setup in jits() {
            let run = |precision| {
                estimates(&setup.simulate(&tape).scenarios(67).precision(precision).run().unwrap())
            };
            for (single, double) in run(Precision::F32).into_iter().zip(run(Precision::F64)) {
                assert_close(single.value, double.value, 1e-4, 1.0, (setup, tape.to_string()));
            }
        }
    }
}

#[test]
fn exp_and_ln_are_within_two_ulps_everywhere() {
    let xs = (0..u32::MAX).step_by(20_011).map(f32::from_bits).filter(|x| x.is_finite());
    let xs: Vec<_> = xs.map(f64::from).collect();
    let cases: [(_, Plain); 2] = [
        (tape_of(1.0, 1.0, |x, _| x.exp()), f64::exp),
        (tape_of(1.0, 1.0, |x, _| x.ln()), f64::ln),
    ];
    for ((tape, function), setup) in
        cases.iter().flat_map(|case| jits().map(move |jit| (case, jit)))
    {
        let simulation =
            setup.simulate(tape).precision(Precision::F32).prices_only().vary("x", &xs);
        let results = simulation.replay(0..xs.len() as u64).unwrap();
        for (&found, &x) in results.values("f").unwrap().iter().zip(&xs) {
            let (exact, nearest) = (function(x), function(x) as f32);
            let ulp = f64::from(nearest.abs().next_up() - nearest.abs());
            let same = found == f64::from(nearest) || found.is_nan() && exact.is_nan();
            assert!(same || (found - exact).abs() < 2.0 * ulp, "{x}: {found} is not {exact}");
        }
    }
}

#[test]
fn sums_lose_nothing_to_the_length_of_the_run() {
    let tape = record(|rec| rec.output("y", rec.input("x", 1.0) * (1.0 + rec.randu()))).unwrap();
    let Some(setup) = jits().next() else { return };
    let run = |precision| {
        estimates(&setup.simulate(&tape).scenarios(1 << 25).precision(precision).run().unwrap())
    };
    for (single, double) in run(Precision::F32).into_iter().zip(run(Precision::F64)) {
        assert_close(single.value, double.value, 1e-9, 0.0, ());
    }
}

#[test]
fn a_uniform_never_rounds_to_one() {
    let tape =
        record(|rec| rec.output("top", rec.randu().ge(1.0 - 0.5_f64.powi(24)).select(1.0, 0.0)))
            .unwrap();
    let quantile = record(|rec| rec.output("y", (1.0 - rec.randu()).ln())).unwrap();
    let Some(setup) = jits().next() else { return };
    let run = |tape| {
        setup.simulate(tape).scenarios(1 << 27).threads(2).precision(Precision::F32).run().unwrap()
    };
    assert!(run(&tape).value("top").unwrap().value > 0.0);
    assert_close(run(&quantile).value("y").unwrap().value, -1.0, 1e-3, 0.0, ());
}

#[test]
fn what_cannot_be_single_says_so() {
    let tape = Model::European.record().unwrap();
    let single = || Simulation::new(&tape).scenarios(100).precision(Precision::F32);
    refused!(single().engine(Engine::Simd).run(), InvalidSetting, "f32 needs jit");
    let report = single().instruction_set(InstructionSet::Portable).run().unwrap();
    assert_eq!(
        (report.precision(), report.warnings()),
        (Precision::F64, &[Warning::SingleUnavailable][..])
    );

    if jits().next().is_some() {
        refused!(single().draws(&[1e300; 100]).run(), NonFiniteInput, "in f32");
        let double = single().precision(Precision::F64).run_shard(2, 2).unwrap();
        refused!(
            Partial::merge([single().run_shard(1, 2).unwrap(), double]),
            ShardMismatch,
            "f32 and f64"
        );
    }
}
