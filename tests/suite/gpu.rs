//! What the GPU engine must do beyond what every engine must.

use std::{
    io::Write,
    ops::ControlFlow::{Break, Continue},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use respool::{
    Curve, Engine, Error, Grid, InstructionSet, Partial, Precision, Recorder, Sampler, Simulation,
    Tape, Var, models::Model, rand_distr::Exp1, record,
};

use crate::{
    operations::{operations, special_rows},
    random_tapes,
    support::{assert_close, bits, estimates, jits, reference_draws, refused, tape_of},
};

/// The budgets of a kernel with no shape, with a few beside the interpreter, and with as many as a
/// long run has.
const BUDGETS: [usize; 3] = [0, 150, 1600];

/// Whether there is a device, and a processor that fuses multiply-adds to compare it with.
fn can_run() -> bool {
    let set = InstructionSet::best();
    Engine::Gpu.is_available(set) && set != InstructionSet::Portable
}

fn gpu(tape: &Tape) -> Simulation<'_> {
    Simulation::new(tape).engine(Engine::Gpu)
}

#[test]
fn the_engine_is_tested_or_said_to_be_skipped() {
    let message =
        format!("skipped: every test of the gpu engine.\n{}", respool::devices().unwrap());
    if !can_run() {
        assert!(std::env::var_os("RESPOOL_REQUIRE_GPU").is_none(), "{message}");
        // Not `eprintln!`, which the harness hides when a test passes.
        _ = writeln!(std::io::stderr(), "{message}");
        return;
    }
    let report = gpu(&Model::European.record().unwrap()).scenarios(10).run().unwrap();
    let devices = respool::devices().unwrap().devices;
    let first = devices.iter().find(|device| device.unusable.is_none()).unwrap();
    assert_eq!((report.engine(), report.device()), (Engine::Gpu, Some(&*first.to_string())));
    assert!(report.to_string().contains(&first.name));
}

/// `adjust` is applied to the GPU's simulation and to the processor's.
#[track_caller]
fn assert_same_bits<'a>(
    tape: &'a Tape,
    (budget, scenarios): (usize, std::ops::Range<u64>),
    adjust: impl Fn(Simulation<'a>) -> Simulation<'a>,
) {
    let replay = |simulation| bits(tape, &adjust(simulation).replay(scenarios.clone()).unwrap());
    let (found, expected) = (replay(gpu(tape).shape_budget(budget)), replay(Simulation::new(tape)));
    let first = found.iter().zip(&expected).position(|(found, expected)| found != expected);
    let shown = first.map(|i| (i, f64::from_bits(found[i]), f64::from_bits(expected[i])));
    assert_eq!(shown, None, "with a budget of {budget}\n{tape}");
}

#[test]
fn random_tapes_have_the_processors_bits() {
    for seed in (0..300).filter(|_| can_run()) {
        // Each kernel of its own takes a second or two to compile.
        let budget = if seed % 28 == 0 { BUDGETS[1 + seed as usize / 28 % 2] } else { 0 };
        assert_same_bits(&random_tapes::tape(seed), (budget, 5..75), |simulation| simulation);
    }
}

#[test]
fn the_workloads_have_the_processors_bits() {
    for model in Model::ALL.iter().filter(|_| can_run()) {
        // Each scenario's own slopes in a thousand entries of a table are a very long program.
        let budget = if *model == Model::LocalVol { 0 } else { BUDGETS[2] };
        assert_same_bits(&model.record().unwrap(), (budget, 0..40), |simulation| simulation);
    }
}

/// The common suite's runs are short, and so they are interpreted.
#[test]
fn the_workloads_own_kernels_match_the_reference() {
    let reference: serde_json::Value =
        serde_json::from_str(include_str!("../data/workloads.json")).unwrap();
    for (name, expected) in reference.as_object().unwrap().iter().filter(|_| can_run()) {
        let tape = name.parse::<Model>().unwrap().record().unwrap();
        // The same 100 rows, often enough for the run to count as long.
        let draws = reference_draws(100 * tape.num_draws());
        let varying = tape.varying().into_iter().filter(|&varies| varies).count();
        let draws = draws.repeat((1_usize << 26).div_ceil(100 * varying));
        let report = gpu(&tape).draws(&draws).run().unwrap();

        let gradient = expected["gradient"].as_object().unwrap();
        let floor = 1e-6 * gradient.values().map(|x| x.as_f64().unwrap().abs()).fold(0.0, f64::max);
        let price = report.value("price").unwrap().value;
        assert_close(price, expected["price"].as_f64().unwrap(), 1e-10, 0.0, name);
        for (input, slope) in gradient {
            let found = report.sensitivity("price", input).unwrap().value;
            assert_close(found, slope.as_f64().unwrap(), 1e-10, floor, (name, input));
        }
    }
}

#[test]
fn every_operation_has_the_processors_bits_at_any_argument() {
    let table = include_str!("../data/functions.tsv").lines().map(|line| {
        let mut numbers = line.split('\t').skip(1).map(|cell| cell.parse::<f64>().unwrap());
        [numbers.next().unwrap(), 1.0, numbers.next().unwrap() + 0.75, 1.0, -0.3, 1.0]
    });
    let cells = [special_rows().concat(), table.flatten().collect()].concat();
    for (_, function) in operations::<Var>().into_iter().filter(|_| can_run()) {
        let tape = record(|rec| {
            let x = rec.inputs("x", &[1.0; 6]);
            rec.output("f", function(x[0] / x[1], x[2] / x[3], x[4] / x[5]));
        });
        let rows = 0..cells.len() as u64 / 6;
        assert_same_bits(&tape.unwrap(), (0, rows), |simulation| simulation.vary("x", &cells));
    }
}

/// Each draw is an output: of every law, on two streams, and on two Brownian paths.
fn every_kind_of_draw(rec: &Recorder) {
    let other = rec.stream(7);
    let mut draws = vec![rec.randn(), rec.randu(), other.randn(), rec.draw(Exp1), other.randu()];
    for step in 1..12 {
        let time = f64::from(step * step) / 50.0;
        draws.extend([rec.randn_at(0, time), rec.randu()]);
        draws.extend((step < 6).then(|| rec.randn_at(1, time)));
    }
    rec.outputs("draw", &draws);
}

#[test]
fn draws_have_the_processors_bits_under_every_design() {
    let tape = record(every_kind_of_draw).unwrap();
    let precisions = [Precision::F64].into_iter().chain(jits().next().map(|_| Precision::F32));
    for precision in precisions.filter(|_| can_run()) {
        for (sampler, antithetic) in
            [Sampler::Philox, Sampler::Sobol].map(|s| [(s, false), (s, true)]).concat()
        {
            // These cross from one scramble to the next, and past 32 bits.
            let far = (1 << 36) - 1001;
            for (count, some) in [(3_002, 1..3_002), (1 << 37, far..far + 2_000)] {
                assert_same_bits(&tape, (0, some), |simulation| {
                    let simulation = simulation.sampler(sampler).antithetic(antithetic);
                    simulation.precision(precision).scenarios(count).seed(u64::MAX - 5)
                });
            }
        }
    }
}

#[test]
fn single_precision_has_the_bits_of_the_jit() {
    let tapes = (0..40).map(|seed| (random_tapes::tape(seed), 0));
    let tapes = tapes.chain([(Model::Heston.record().unwrap(), BUDGETS[2]), (smiles(40), 0)]);
    for (tape, budget) in tapes.filter(|_| can_run() && jits().next().is_some()) {
        assert_same_bits(&tape, (budget, 0..70), |simulation| simulation.precision(Precision::F32));
        let run =
            |simulation: Simulation| simulation.scenarios(700).precision(Precision::F32).run();
        let (found, expected) = (run(gpu(&tape)).unwrap(), run(Simulation::new(&tape)).unwrap());
        assert_eq!(found.precision(), Precision::F32);
        let floor = estimates(&expected).iter().map(|own| own.value.abs()).fold(1.0, f64::max);
        for (found, expected) in estimates(&found).into_iter().zip(estimates(&expected)) {
            assert_close(found.value, expected.value, 1e-4, floor, &tape);
        }
    }
}

/// A path that reads a curve of this many points at each step.
fn smiles(points: usize) -> Tape {
    let model = |rec: &Recorder| {
        let values = Vec::from_iter((0..points).map(|i| 0.2 + 0.05 * (i as f64).sin()));
        let curve = Curve::new(&Grid::even(-1.0, 1.0, points)?, &rec.inputs("vol", &values))?;
        let end = (0..3).fold(rec.input("start", 0.1), |x, _| x + curve.at(x) * rec.randn());
        rec.output("call", end.max(0.0));
        rec.output("square", end * end);
        Ok(())
    };
    record(model).unwrap()
}

#[test]
fn a_run_has_the_same_bits_however_it_is_launched_or_sharded() {
    // The second table is so long that several tiles share a row of its bins.
    for (tape, count) in [(smiles(9), 50_002), (smiles(3_000), 30_000)].iter().filter(|_| can_run())
    {
        for (sampler, antithetic) in [(Sampler::Philox, false), (Sampler::Sobol, true)] {
            let design = |simulation: Simulation<'static>| {
                simulation.scenarios(*count).sampler(sampler).antithetic(antithetic)
            };
            let simulation = design(Simulation::new(tape.clone()).engine(Engine::Gpu));
            let report = simulation.run().unwrap();
            let expected = estimates(&report);
            let cpu = estimates(&design(Simulation::new(tape.clone())).run().unwrap());
            for (found, cpu) in expected.iter().zip(cpu) {
                assert_close(found.value, cpu.value, 1e-11, 1e-3, sampler);
                assert_close(found.std_error.unwrap(), cpu.std_error.unwrap(), 1e-8, 1e-5, sampler);
            }

            // The first budget leaves a wave one tile, so that each group takes several waves.
            let ways = [
                simulation.clone().memory_budget(20_000),
                simulation.clone().memory_budget(400_000).threads(3),
                simulation.clone().shape_budget(BUDGETS[1]).threads(1),
                simulation.clone().instruction_set(InstructionSet::Portable),
            ];
            ways.iter()
                .for_each(|way| assert_eq!(estimates(&way.run().unwrap()), expected, "{way:?}"));
            let shards = (1..=7).map(|shard| ways[shard as usize % 4].run_shard(shard, 7).unwrap());
            let shards = shards.map(|shard| Partial::from_bytes(&shard.to_bytes()).unwrap());
            let merged = Partial::merge(shards).unwrap();
            assert_eq!((estimates(&merged), merged.device()), (expected, report.device()));
            assert_eq!(merged.warnings(), report.warnings());
        }
    }
}

#[test]
fn a_distribution_has_the_same_bits_whatever_the_waves() {
    let tape = smiles(9);
    let json = |simulation: Simulation| {
        let report = simulation.scenarios(70_001).distributions(["square"]).gamma(["start"]).run();
        serde_json::to_string(&report.unwrap()).unwrap()
    };
    assert!(!can_run() || json(gpu(&tape)) == json(gpu(&tape).memory_budget(50_000).threads(3)));
}

#[test]
fn the_earliest_failure_is_the_one_reported() {
    let tape = record(|rec| {
        let (x, z) = (rec.input("x", 1.0), rec.randn());
        let y = if z < 50.0 { (x * (z + 10.0)).sqrt() } else { x };
        rec.output("y", y);
    })
    .unwrap();
    // A NaN, a broken guard and a draw that is refused, in each order, and all in one wave.
    let faults = [-20.0, 60.0, f64::INFINITY];
    for order in
        [[0, 1, 2], [1, 2, 0], [2, 0, 1], [1, 0, 1], [0, 0, 0]].into_iter().filter(|_| can_run())
    {
        let mut draws = reference_draws(2_000);
        [777, 1_203, 1_900].into_iter().zip(order).for_each(|(row, i)| draws[row] = faults[i]);
        let error = |simulation: Simulation| simulation.draws(&draws).run().unwrap_err();
        assert_eq!(error(gpu(&tape)), error(Simulation::new(&tape)), "{order:?}");
    }
}

/// A long run with few inputs sums tangents, and here those are ∞ − ∞.
#[test]
fn a_singular_point_that_only_reverse_mode_survives_is_survived() {
    let tape = record(|rec| {
        let path = (0..100).map(|_| rec.randn()).sum::<Var>();
        let x = rec.input("x", 0.0);
        let (root, z) = ((x * path * path).sqrt(), rec.randn());
        rec.output("y", (root + z).max(z + root - 1.0) - root + x * path * path);
    })
    .unwrap();
    let run = |engine| Simulation::new(&tape).engine(engine).scenarios(400_000).run();
    if can_run() {
        refused!(run(Engine::Dual), NonFiniteScenarios, "sensitivity");
        let slope = |engine| run(engine).unwrap().sensitivity("y", "x").unwrap().value;
        assert_close(slope(Engine::Gpu), slope(Engine::Simd), 1e-12, 0.0, ());
    }
}

#[test]
fn a_long_program_stops_between_its_launches() {
    let tape = record(|rec| {
        let end = (0..150_000).fold(rec.randn(), |x, _| (x * x + 0.1).min(0.9));
        rec.output("end", end);
    })
    .unwrap();
    if can_run() {
        let simulation = gpu(&tape).shape_budget(0).scenarios(64);
        assert_same_bits(&tape, (0, 0..64), |simulation| simulation);
        let done = AtomicU64::new(u64::MAX);
        let stop = |count, _| {
            done.store(count, Relaxed);
            Break(())
        };
        assert_eq!(simulation.progress(stop).run().unwrap_err(), Error::Cancelled);
        assert_eq!(done.into_inner(), 0);

        // The callback runs while its thread has a stream, and here each of the two wants another.
        let small = tape_of(1.0, 1.0, |x, y| x * y);
        let nested = |_, _| gpu(&small).run().map_or(Break(()), |_| Continue(()));
        let long = || gpu(&tape).shape_budget(0).scenarios(64).progress(nested).run().unwrap();
        let (first, second) = rayon::join(long, long);
        assert_eq!(estimates(&first), estimates(&second));
    }
}

#[test]
fn a_wrong_choice_of_device_is_refused() {
    let tape = tape_of(1.0, 1.0, |x, y| x * y);
    refused!(Simulation::new(&tape).device(0).run(), InvalidSetting, "choose the gpu engine too");
    if can_run() {
        refused!(gpu(&tape).device(99).run(), InvalidSetting, "there is no device 99: 0 is ");
        refused!(gpu(&tape).devices([]).run(), InvalidSetting, "empty");
    }
}

#[test]
fn a_kernel_does_not_grow_with_the_tape() {
    let source = |steps| {
        let tape = record(|rec| {
            let x = rec.inputs("x", &[1.0; 20]);
            let step = |y, i: u64| {
                random_tapes::model(i % 97, &x[i as usize % 9..][..4], &[y, rec.randn(), y])[2]
            };
            rec.output("y", (0..steps).fold(rec.randn(), step));
        });
        let kernel = gpu(&tape.unwrap()).gpu_kernel().unwrap();
        (kernel.num_instructions, kernel.source.len())
    };
    let (short, long) = (source(100), source(2_000));
    assert!(long.0 > 15 * short.0 && long.1 < short.1 * 3 / 2, "{short:?} {long:?}");
}
