//! A run in parts.

use std::fs;

use respool::{Engine, Error, Partial, Simulation, Warning, models::Model, record};

use crate::{
    support::{estimates, reference_draws, refused, setups},
    tape_files::{header_and_body, sealed},
};

fn through_a_file(partial: &Partial) -> Partial {
    let file = tempfile::NamedTempFile::new().unwrap();
    partial.save(&file).unwrap();
    Partial::load(file).unwrap()
}

#[test]
fn merged_shards_have_the_bits_of_one_run() {
    for (model, count) in
        [(Model::European, 70_001), (Model::European, 3), (Model::BlackScholes, 50)]
    {
        let tape = model.record().unwrap();
        for (setup, shards) in setups().flat_map(|setup| [1, 2, 7].map(|shards| (setup, shards))) {
            let simulation = || setup.simulate(&tape).scenarios(count).seed(8);
            let part = |shard| {
                simulation().threads(shard as usize % 3 + 1).run_shard(shard, shards).unwrap()
            };
            let merged =
                Partial::merge((1..=shards).rev().map(|shard| through_a_file(&part(shard))))
                    .unwrap();
            let [merged, whole] = [merged, simulation().run().unwrap()]
                .map(|report| serde_json::to_string(&report).unwrap());
            assert_eq!(merged, whole, "{model} {setup:?} {shards}");
        }
    }
}

#[test]
fn any_number_of_shards_tiles_the_run() {
    let simulation = Simulation::new(Model::European.record().unwrap()).scenarios(1_300);
    let whole = estimates(&simulation.run().unwrap());
    for shards in (1..20).chain([64, 65, 66, 200]) {
        let parts = (1..=shards).map(|shard| simulation.run_shard(shard, shards).unwrap());
        assert_eq!(estimates(&Partial::merge(parts).unwrap()), whole, "{shards}");
    }
}

#[test]
fn missing_repeated_and_mismatched_shards_are_refused() {
    let tape = Model::European.record().unwrap();
    let new = || Simulation::new(&tape).scenarios(1_000);
    let part = |shard| new().run_shard(shard, 4).unwrap();
    refused!(Partial::merge([]), ShardMismatch, "none");
    refused!(Partial::merge([1, 2, 4].map(part)), ShardMismatch, "shard 3 of 4 is missing");
    refused!(Partial::merge([2].map(part)), ShardMismatch, "3 of 4 shards are missing: 1, 3, 4");
    refused!(
        Partial::merge([1, 2, 2, 3, 4].map(part)),
        ShardMismatch,
        "shard 2 of 4 is given twice"
    );
    refused!(new().run_shard(5, 4), InvalidSetting, "no shard 5 of 4");

    let draws = reference_draws(1_001);
    for (other, cause) in [
        (new().run_shard(2, 5), "number of shards: 4 and 5"),
        (new().seed(1).run_shard(2, 4), "seed: 0 and 1"),
        (new().scenarios(1_001).run_shard(2, 4), "scenarios: 1000 and 1001"),
        (new().set("vol", 0.3).unwrap().run_shard(2, 4), "input `vol`: 0.2 and 0.3"),
        (new().prices_only().run_shard(2, 4), "sensitivities"),
        (new().draws(&draws[1..]).run_shard(2, 4), "given draws"),
        (Simulation::new(Model::Asian.record().unwrap()).scenarios(1_000).run_shard(2, 4), "model"),
    ] {
        refused!(Partial::merge([part(1), other.unwrap(), part(3), part(4)]), ShardMismatch, cause);
    }
    let on = |draws: &[f64], shard| new().draws(draws).run_shard(shard, 2).unwrap();
    refused!(
        Partial::merge([on(&draws[1..], 1), on(&draws[..1_000], 2)]),
        ShardMismatch,
        "given draws"
    );
    let mut one_changed = draws[1..].to_vec();
    one_changed[901] = 0.0;
    refused!(
        Partial::merge([on(&draws[1..], 1), on(&one_changed, 2)]),
        ShardMismatch,
        "given draws"
    );
    let default = |chance, shard| {
        let law = rand_distr::Bernoulli::new(chance).unwrap();
        let tape =
            record(|rec| rec.output("n", rec.draw(rand_distr::Distribution::map(law, f64::from))));
        Simulation::new(tape.unwrap()).run_shard(shard, 2).unwrap()
    };
    assert!(Partial::merge([default(0.01, 1), default(0.01, 2)]).is_ok());
    refused!(Partial::merge([default(0.01, 1), default(0.02, 2)]), ShardMismatch, "model");
    let poisson = |mean, shard| {
        let tape = record(|rec| rec.output("n", rec.draw(rand_distr::Poisson::new(mean).unwrap())));
        Simulation::new(tape.unwrap()).run_shard(shard, 2).unwrap()
    };
    refused!(Partial::merge([poisson(3.0, 1), poisson(3.001, 2)]), ShardMismatch, "model");
}

#[test]
fn shards_of_different_kernels_merge_with_a_warning() {
    let tape = Model::European.record().unwrap();
    let part = |shard, engine| Simulation::new(&tape).engine(engine).run_shard(shard, 2).unwrap();
    assert!(
        Partial::merge([part(1, Engine::Simd), part(2, Engine::Parallel)])
            .unwrap()
            .warnings()
            .is_empty()
    );
    let mixed = Partial::merge([part(1, Engine::Simd), part(2, Engine::Scalar)]).unwrap();
    assert!(
        matches!(mixed.warnings(), [Warning::MixedKernels { kernels, .. }] if kernels.len() == 2)
    );
    let whole = Simulation::new(&tape).run().unwrap();
    assert!(
        (mixed.value("price").unwrap().value / whole.value("price").unwrap().value - 1.0).abs()
            < 1e-13
    );
}

#[test]
fn a_shard_counts_its_own_scenarios_that_are_not_finite() {
    let tape = record(|rec| rec.output("y", rec.randn().ln())).unwrap();
    let mut draws = vec![1.0; 1_280];
    (draws[5], draws[700], draws[1_000]) = (-1.0, -1.0, -1.0);
    let error = Simulation::new(&tape).draws(&draws).run_shard(2, 2).unwrap_err();
    assert!(
        matches!(error, Error::NonFiniteScenarios { count: 2, scenarios: 640, first: 700, .. }),
        "{error}"
    );
}

#[test]
fn a_partial_result_whose_header_lies_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("part");
    Simulation::new(Model::European.record().unwrap())
        .run_shard(2, 3)
        .unwrap()
        .save(&path)
        .unwrap();
    let file = fs::read(&path).unwrap();
    for (field, lie) in [
        ("/shard", serde_json::json!(0)),
        ("/shard", 4.into()),
        ("/run/group_size", 0.into()),
        ("/run/scenarios", 0.into()),
        ("/run/scenarios", u64::MAX.into()),
        ("/run/wanted/0", 5.into()),
        ("/run/wanted/0", 1.into()),
        ("/run/outputs", serde_json::json!([])),
        ("/engine", "abacus".into()),
    ] {
        let (mut header, body) = header_and_body(&file);
        *header.pointer_mut(field).unwrap() = lie;
        fs::write(&path, sealed(&file, &header, &body)).unwrap();
        refused!(Partial::load(&path), InvalidFile, "");
    }
}
