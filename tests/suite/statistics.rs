//! Standard errors mean what they say.

use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};
use respool::{Partial, Simulation, Warning, models::Model, record};

use crate::support::{assert_close, closed_form_call, estimates, reference_draws, setups};

/// The sizes have 67, 65 and 313 groups, and the last group of each is short.
#[test]
fn intervals_cover_the_truth_95_times_in_100() {
    const SEEDS: u64 = 2_000;
    let tape = Model::European.record().unwrap();
    for count in [1_000, 2_500, 20_001] {
        let mut simulation = Simulation::new(&tape).threads(1).scenarios(count);
        let mut covered = [0_u32; 6];
        for seed in 0..SEEDS {
            simulation = simulation.seed(seed);
            for ((covered, estimate), truth) in covered
                .iter_mut()
                .zip(estimates(&simulation.run().unwrap()))
                .zip(closed_form_call())
            {
                *covered +=
                    u32::from((estimate.value - truth).abs() <= 1.96 * estimate.std_error.unwrap());
            }
        }
        // The seeds leave a noise of 0.5%, and with 64 groups Student's t gives 94.6%.
        let shares = covered.map(|covered| f64::from(covered) / SEEDS as f64);
        println!("{count} scenarios: {shares:?}");
        assert!(shares.iter().all(|share| (0.93..0.967).contains(share)), "{count}: {shares:?}");
    }
}

#[test]
fn an_outputs_error_is_that_of_the_textbook_formula() {
    let tape = record(|rec| rec.output("z", rec.randn())).unwrap();
    for (setup, count) in setups().flat_map(|setup| [2, 31, 5_003].map(|count| (setup, count))) {
        let draws = reference_draws(count);
        let n = count as f64;
        let mean = draws.iter().sum::<f64>() / n;
        let variance = draws.iter().map(|z| (z - mean).powi(2)).sum::<f64>() / (n - 1.0);
        let found =
            setup.simulate(&tape).draws(setup.given(&draws, 1)).run().unwrap().value("z").unwrap();
        assert_close(found.std_error.unwrap(), (variance / n).sqrt(), 1e-13, 0.0, (setup, count));
    }
}

#[test]
fn errors_keep_their_digits_under_a_large_mean_and_at_any_scale() {
    let errors = |setup: crate::support::Setup, offset: f64, scale: f64| {
        let tape =
            record(|rec| rec.output("f", rec.input("x", 1.0) * (offset + scale * rec.randn())))
                .unwrap();
        let report = setup.simulate(&tape).scenarios(300_000).run().unwrap();
        estimates(&report)
            .iter()
            .map(|estimate| estimate.std_error.unwrap() / scale)
            .collect::<Vec<_>>()
    };
    for setup in setups() {
        let expected = errors(setup, 0.0, 1.0);
        assert_close(expected[0], 300_000_f64.powf(-0.5), 0.01, 0.0, setup);
        assert_close(expected[1], expected[0], 0.15, 0.0, setup);
        for (offset, scale) in [(1e9, 1.0), (0.0, 1e-200), (0.0, 1e200)] {
            for (found, &expected) in errors(setup, offset, scale).into_iter().zip(&expected) {
                assert_close(found, expected, 1e-4, 0.0, (setup, offset, scale));
            }
        }
    }
}

#[test]
fn one_scenario_has_no_error() {
    let report = Simulation::new(Model::European.record().unwrap()).scenarios(1).run().unwrap();
    assert!(estimates(&report).iter().all(|estimate| estimate.std_error.is_none()));
}

#[test]
fn given_rows_in_an_order_that_spoils_the_errors_are_reported() {
    let tape = Model::European.record().unwrap();
    let ordered = |simulation: Simulation| match simulation.run().unwrap().warnings() {
        [] => None,
        [Warning::OrderedRows { column, .. }] => Some(column.clone()),
        other => panic!("{other:?}"),
    };
    let mut rng = SmallRng::seed_from_u64(1);
    for rows in [300, 4096, 50_000] {
        let sorted = Vec::from_iter((0..rows).map(|row| f64::from(row) / f64::from(rows)));
        let tiled = Vec::from_iter((0..rows).map(|row| f64::from(row % 4)));
        for mut column in [sorted, tiled] {
            let plain = || Simulation::new(&tape);
            assert_eq!(ordered(plain().draws(&column)).unwrap(), "draw 0");
            assert_eq!(ordered(plain().draws(&column).prices_only()), None);
            assert_eq!(ordered(plain().vary("strike", &column)).unwrap(), "input `strike`");
            let shards = [1, 2].map(|shard| plain().draws(&column).run_shard(shard, 2).unwrap());
            let stored = shards.map(|shard| Partial::from_bytes(&shard.to_bytes()).unwrap());
            assert_eq!(Partial::merge(stored).unwrap().warnings().len(), 1);
            for _ in 0..20 {
                column.shuffle(&mut rng);
                assert_eq!(ordered(plain().draws(&column)), None);
            }
        }
    }
    assert_eq!(ordered(Simulation::new(&tape).vary("spot", &[101.0; 1000])), None);
}
