//! How time and memory grow with the tape: the CVA of a swap book, with a sensitivity to each
//! trade's rate. Each size runs in a process of its own, so that it has its own peak of memory.
//!
//! `cargo bench --bench book`, or with `-- --kernel` for the time to make the gpu engine's kernel,
//! which needs NVRTC but no card.

use std::{env, error::Error, process::Command, time::Instant};

use respool::{Engine, Recorder, Simulation, Var};

const SIZES: [usize; 3] = [100, 1_000, 10_000];
const ROUNDS: usize = 3;
const SCENARIOS: u64 = 1 << 12;

/// Exposure is measured every month, and coupons are paid every third.
const MONTHS: usize = 360;
const COUNTERPARTIES: usize = 20;

/// Hull-White in its linear Gauss-Markov form, on a flat curve.
fn book(rec: &Recorder, trades: usize) {
    let (zero, a, sigma) =
        (rec.input("zero", 0.03), rec.input("a", 0.05), rec.input("sigma", 0.01));
    let hazard = rec.input("hazard", 0.02);
    let rates: Vec<_> = (0..trades).map(|j| 0.02 + 0.02 * (0.618 * j as f64).fract()).collect();
    let rates = rec.inputs("rate", &rates);

    let years = |month: usize| month as f64 / 12.0;
    let zeta = |month| sigma * sigma * (2.0 * a * years(month)).exp_m1() / (2.0 * a);
    let survival = |month| (-hazard * years(month)).exp();
    let (mut x, mut loss) = (Var::from(0.0), Var::from(0.0));
    for now in 1..MONTHS {
        x += (zeta(now) - zeta(now - 1)).sqrt() * rec.randn();
        let bond = |month| {
            let h = -(-a * years(month)).exp_m1() / a;
            (-zero * years(month) - h * h * zeta(now) / 2.0 - h * x).exp()
        };
        // By the quarter in which a swap ends: its floating leg, and its annuity.
        let (first, mut annuity) = (bond(now), Var::from(0.0));
        let mut legs = vec![None; MONTHS / 3 + 1];
        for (quarter, legs) in legs.iter_mut().enumerate().skip(now / 3 + 1) {
            let last = bond(3 * quarter);
            annuity += 0.25 * last;
            *legs = Some((first - last, annuity));
        }

        let mut values = [Var::from(0.0); COUNTERPARTIES];
        for (j, rate) in rates.iter().enumerate() {
            if let Some((floating, annuity)) = legs[MONTHS / 3 - j * 37 % 71] {
                let notional = if j % 3 == 0 { -2e6 } else { 1e6 } + 1e3 * j as f64;
                values[j % COUNTERPARTIES] += notional * (floating - rate * annuity);
            }
        }
        let exposure: Var = values.iter().map(|value| value.max(0.0)).sum();
        loss += exposure * (survival(now - 1) - survival(now));
    }
    rec.output("cva", 0.6 * loss);
}

const COLUMNS: &str = "Trades | Nodes | Record, ms | Compile, ms | Scenario, µs | Peak memory, MB";

/// The numbers under [`COLUMNS`].
fn measure(trades: usize, engine: Engine) -> Result<[f64; 6], Box<dyn Error>> {
    let mut clock = Instant::now();
    let mut lap = || std::mem::replace(&mut clock, Instant::now()).elapsed().as_secs_f64();
    let tape = respool::record(|rec| book(rec, trades))?;
    let recording = lap();
    let simulation = Simulation::new(&tape).engine(engine).threads(1).scenarios(1);
    simulation.run()?;
    let compiling = lap();
    let report = simulation.scenarios(SCENARIOS).run()?;
    let scenario = lap() / SCENARIOS as f64;
    assert_eq!(report.gradient("cva")?.len(), trades + 4);

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    let megabytes = peak.map_or(Ok(f64::NAN), str::parse)? * 1024e-6;
    let nodes = tape.num_nodes() as f64;
    Ok([trades as f64, nodes, 1e3 * recording, 1e3 * compiling, 1e6 * scenario, megabytes])
}

/// The least of each number over a few processes.
fn best(trades: usize, engine: Engine) -> Result<[f64; 6], Box<dyn Error>> {
    let mut best = [f64::NAN; 6];
    for _ in 0..ROUNDS {
        let mut child = Command::new(env::current_exe()?);
        let output = child.args(["--one", &trades.to_string(), engine.name()]).output()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        for (best, number) in best.iter_mut().zip(str::from_utf8(&output.stdout)?.lines()) {
            *best = best.min(number.parse()?);
        }
    }
    Ok(best)
}

fn kernels() -> Result<(), Box<dyn Error>> {
    for trades in SIZES {
        let tape = respool::record(|rec| book(rec, trades))?;
        let started = Instant::now();
        let kernel = Simulation::new(&tape).engine(Engine::Gpu).gpu_kernel()?;
        println!(
            "\n{trades} trades took {:.1?} from the tape to this:\n{kernel}",
            started.elapsed()
        );
        println!("{}", kernel.compile_with_nvrtc(90)?);
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    if let [_, flag, trades, engine] = &*Vec::from_iter(env::args())
        && flag == "--one"
    {
        measure(trades.parse()?, engine.parse()?)?.iter().for_each(|number| println!("{number}"));
        return Ok(());
    }
    if env::args().any(|flag| flag == "--kernel") {
        return kernels();
    }
    println!("| Engine | {COLUMNS} |\n|---|{}", "--:|".repeat(6));
    let set = respool::InstructionSet::best();
    for engine in [Engine::Simd, Engine::Jit].into_iter().filter(|engine| engine.is_available(set))
    {
        let mut before = None;
        for trades in SIZES {
            let row = best(trades, engine)?;
            let cells = row.iter().enumerate().map(|(i, number)| match before {
                Some::<[f64; 6]>(before) if i > 0 => {
                    format!("{number:.0} (×{:.1})", number / before[i])
                }
                _ => format!("{number:.0}"),
            });
            println!("| `{engine}` | {} |", Vec::from_iter(cells).join(" | "));
            before = Some(row);
        }
    }
    Ok(())
}
