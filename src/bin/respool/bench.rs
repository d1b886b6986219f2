//! `respool bench`.

use std::{
    fmt,
    hint::black_box,
    num::NonZero,
    time::{Duration, Instant},
};

use anyhow::Result;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rand_distr::StandardNormal;
use respool::{Engine, InstructionSet, Simulation, Tape, models::Model};
use serde::Serialize;

use crate::{
    args::{self, Format},
    note,
    output::{self, Destination},
};

/// The given draws take no more numbers than this: 128 MB, which is more than the caches hold.
const MOST_GIVEN: usize = 1 << 24;

#[derive(clap::Args)]
pub struct Args {
    /// The models to time [default: all that have draws]
    models: Vec<Model>,
    /// Scenarios in a timed run [default: what takes about 0.2 s]
    #[arg(long, value_name = "N", value_parser = args::count)]
    scenarios: Option<u64>,
    /// Timed runs of each case, taken in turn. The fastest counts
    #[arg(long, value_name = "N", default_value = "7")]
    rounds: NonZero<u32>,
    /// Threads for the parallel engine [default: every core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// avx512, avx2, neon or portable
    #[arg(long, value_name = "SET", default_value_t = InstructionSet::best())]
    instruction_set: InstructionSet,
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Serialize)]
struct Results {
    instruction_set: &'static str,
    /// Of this process, after 1e8 scenarios of `european`.
    peak_memory_mb: Option<f64>,
    timings: Vec<Timing>,
}

#[derive(Serialize)]
struct Timing {
    model: &'static str,
    /// `made` or `given`.
    draws: &'static str,
    case: &'static str,
    threads: usize,
    ns_per_scenario: f64,
    /// Over the plain loop with the same kind of draws.
    cost_ratio: f64,
}

pub fn bench(args: &Args) -> Result<()> {
    args.destination.check()?;
    if cfg!(debug_assertions) {
        note("warning: this is a debug build, so its times mean little");
    }
    let mut tapes = Vec::new();
    for &model in if args.models.is_empty() { Model::ALL } else { &args.models } {
        let tape = model.record()?;
        anyhow::ensure!(
            tape.num_draws() > 0 || args.models.is_empty(),
            "{model} has no draws, so nothing to time"
        );
        tapes.extend((tape.num_draws() > 0).then_some((model, tape)));
    }

    let mut results = Results {
        instruction_set: args.instruction_set.name(),
        peak_memory_mb: None,
        timings: Vec::new(),
    };
    // First, while the peak is not yet that of the given draws.
    if let Some((_, tape)) =
        tapes.iter().find(|(model, _)| *model == Model::European && args.scenarios.is_none())
    {
        args.simulation(tape, Engine::Parallel).scenarios(100_000_000).run()?;
        results.peak_memory_mb = peak_memory_mb();
    }
    for (model, tape) in &tapes {
        note(format_args!("timing {model}"));
        results.timings.extend(args.time_model(*model, tape)?);
    }
    args.destination.write(&match args.format {
        Format::Table => results.to_string(),
        Format::Json => output::json(&results)?,
        Format::Csv => output::csv(&results.timings)?,
    })
}

/// Runs this many scenarios, and returns the number of threads that it used.
type Case<'a> = Box<dyn FnMut(u64) -> respool::Result<usize> + 'a>;

impl Args {
    fn simulation<'a>(&self, tape: &'a Tape, engine: Engine) -> Simulation<'a> {
        let simulation = Simulation::new(tape).engine(engine).instruction_set(self.instruction_set);
        match self.threads {
            Some(threads) if engine == Engine::Parallel => simulation.threads(threads),
            _ => simulation,
        }
    }

    fn time_model(&self, model: Model, tape: &Tape) -> Result<Vec<Timing>> {
        let plain = |price: respool::Result<f64>| black_box(price).map(|_| 1_usize);
        let engine = |engine| self.simulation(tape, engine);
        let made = vec![
            (
                "plain loop, price alone",
                Box::new(|count| plain(model.plain_loop(count, 1))) as Case,
            ),
            ("scalar", case(engine(Engine::Scalar), Simulation::scenarios)),
            ("simd", case(engine(Engine::Simd), Simulation::scenarios)),
            ("simd, price alone", case(engine(Engine::Simd).prices_only(), Simulation::scenarios)),
            ("parallel", case(engine(Engine::Parallel), Simulation::scenarios)),
        ];
        let mut timings = self.race(model, "made", made, u64::MAX)?;

        let width = tape.num_draws();
        let most_rows = self.scenarios.unwrap_or(u64::MAX).min((MOST_GIVEN / width) as u64);
        let normals = SmallRng::seed_from_u64(1).sample_iter(StandardNormal);
        let draws: Vec<f64> = normals.take(most_rows as usize * width).collect();
        let rows = |count: u64| &draws[..count as usize * width];
        let given = vec![
            (
                "plain loop, price alone",
                Box::new(|count| plain(model.plain_loop_on(count, rows(count)))) as Case,
            ),
            ("simd", case(engine(Engine::Simd), |simulation, count| simulation.draws(rows(count)))),
        ];

        timings.extend(self.race(model, "given", given, most_rows)?);
        Ok(timings)
    }

    /// Times the cases in turn, so that a slow spell of the machine falls on all. The first is the
    /// plain loop.
    fn race(
        &self,
        model: Model,
        draws: &'static str,
        cases: Vec<(&'static str, Case)>,
        most: u64,
    ) -> Result<Vec<Timing>> {
        let mut entries = Vec::new();
        for (case, mut run) in cases {
            // This also compiles, and wakes the threads.
            let threads = run(1)?;
            let count = match self.scenarios {
                Some(count) => count.min(most),
                None => calibrate(&mut run, most)?,
            };
            let timing = Timing {
                model: model.name(),
                draws,
                case,
                threads,
                ns_per_scenario: f64::INFINITY,
                cost_ratio: 0.0,
            };
            entries.push((run, count, timing));
        }
        for _ in 0..self.rounds.get() {
            for (run, count, timing) in &mut entries {
                let ns = time(run, *count)?.as_nanos() as f64 / *count as f64;
                timing.ns_per_scenario = timing.ns_per_scenario.min(ns);
            }
        }
        let plain = entries[0].2.ns_per_scenario;
        Ok(entries
            .into_iter()
            .map(|(_, _, timing)| Timing { cost_ratio: timing.ns_per_scenario / plain, ..timing })
            .collect())
    }
}

/// One simulation, compiled once, that `resize` gives each count.
fn case<'a>(
    simulation: Simulation<'a>,
    resize: impl Fn(Simulation<'a>, u64) -> Simulation<'a> + 'a,
) -> Case<'a> {
    let mut kept = Some(simulation);
    Box::new(move |count| {
        let simulation = resize(kept.take().expect("it is put back"), count);
        Ok(black_box(kept.insert(simulation).run()?).threads())
    })
}

/// The count that takes about 0.2 s.
fn calibrate(run: &mut Case, most: u64) -> Result<u64> {
    let mut count = 64;
    while count < most && time(run, count)? < Duration::from_millis(70) {
        count *= 2;
    }
    Ok(most.min(2 * count))
}

fn time(run: &mut Case, count: u64) -> Result<Duration> {
    let started = Instant::now();
    run(count)?;
    Ok(started.elapsed())
}

/// Known only where there is a `/proc`.
fn peak_memory_mb() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "The price and every sensitivity, unless it says otherwise, on {}.",
            self.instruction_set
        )?;
        for timings in self.timings.chunk_by(|a, b| a.model == b.model) {
            writeln!(f, "\n{:<26} draws  threads  ns/scenario  cost ratio", timings[0].model)?;
            for Timing { draws, case, threads, ns_per_scenario, cost_ratio, .. } in timings {
                writeln!(
                    f,
                    "  {case:<24} {draws:<5}  {threads:>7}  {ns_per_scenario:>11.1}  {cost_ratio:>10.3}"
                )?;
            }
            let find = |case| timings.iter().find(|timing| timing.case == case);
            if let (Some(one), Some(all)) = (find("simd"), find("parallel")) {
                writeln!(
                    f,
                    "  parallel is {:.2} times as fast as simd",
                    one.ns_per_scenario / all.ns_per_scenario
                )?;
            }
        }
        match self.peak_memory_mb {
            Some(megabytes) => {
                writeln!(f, "\nPeak memory for 1e8 european scenarios: {megabytes:.1} MB")
            }
            None => Ok(()),
        }
    }
}
