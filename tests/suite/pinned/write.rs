//! How the pinned files were made.

use std::{fs, path::Path};

use respool::{Engine, InstructionSet, Partial, Sampler, Simulation};

use super::models;

/// A release that changes a format adds these as a folder of their own, beside the old ones.
#[test]
#[ignore = "writes files, to target/tmp/pinned"]
fn write_a_new_set() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pinned");
    fs::create_dir_all(&folder).unwrap();
    let write = |name, value: serde_json::Value| {
        fs::write(folder.join(name), format!("{value}\n")).unwrap()
    };
    fn reference(tape: &respool::Tape) -> Simulation<'_> {
        Simulation::new(tape).engine(Engine::Scalar).instruction_set(InstructionSet::Portable)
    }

    let tape = models::tape();
    tape.save(folder.join("model.tape")).unwrap();
    write("model.serde.json", serde_json::to_value(&tape).unwrap());
    write("model.results.json", models::describe(&tape, reference(&tape)));
    write("draws.json", models::draws(reference));

    let run = reference(&tape).scenarios(3000).seed(5).sampler(Sampler::Sobol).antithetic(true);
    let run = run.outputs(["path", "digital"]).control("path", ["noise"]).gamma(["spot", "x[0]"]);
    let shards = [1, 2, 3].map(|shard| run.run_shard(shard, 3).unwrap());
    for (number, shard) in (1..).zip(&shards) {
        shard.save(folder.join(format!("shard-{number}.partial"))).unwrap();
    }
    write("shards.report.json", serde_json::to_value(Partial::merge(shards).unwrap()).unwrap());

    let solver = models::solver();
    let halfway = solver.start(&models::U0, &models::P).unwrap().until(0.5).unwrap();
    halfway.checkpoint().save(folder.join("ode.checkpoint")).unwrap();
    let solution = halfway.finish().unwrap();
    solution.run_tape().save(folder.join("ode.run.jsonl")).unwrap();
    write("ode.results.json", models::numbers(&solution).into());
}
