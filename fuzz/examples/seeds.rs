//! Writes each target's first inputs to `corpus/`, from real objects.

use std::{error::Error, fs, path::Path};

use respool::{Cholesky, Curve, Grid, Recorder, Sampler, Simulation, Surface, Tape, Var, record};
use respool_fuzz::{
    frame::loose,
    graph::LAWS,
    problems::{P, SOLVERS, U0},
};

type Result<T = Vec<Vec<u8>>> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    for (target, seeds) in [
        ("tape", [both_forms(tapes()?), graphs()].concat()),
        ("partial", both_forms(partials()?)),
        ("checkpoint", both_forms(checkpoints()?)),
        ("run_tape", run_tapes()?),
        ("csv", sheets()),
        ("npy", arrays()),
    ] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
        fs::create_dir_all(&folder)?;
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(folder.join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}

/// Each loose, and the first also as it stands.
fn both_forms(files: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    files.iter().map(|file| loose(file)).chain([files[0].clone()]).collect()
}

fn call(rec: &Recorder) {
    let (spot, vol) = (rec.input("spot", 1.0), rec.input("vol", 0.2));
    let shock = vol * (rec.randn_at(0, 0.5) + rec.randn_at(0, 1.0));
    rec.output("price", (spot * shock.exp() - 1.0).max(0.0));
    rec.output("shock", shock);
}

fn tapes() -> Result {
    let grid = Grid::new([0.0, 0.5, 2.0])?;
    let look_ups = |rec: &Recorder, at: Var| {
        let heights = rec.inputs("h", &[1.0, 2.0, 4.0]);
        rec.output("curve", Curve::new(&grid, &heights).unwrap().at(at));
        rec.output("surface", Surface::new(&grid, &grid, &heights.repeat(3)).unwrap().at(at, 0.7));
    };
    let guarded = |rec: &Recorder| {
        let rho = rec.input("rho", 0.3);
        assert!(rho < 0.9);
        let factor = Cholesky::new(&[[1.0.into(), rho], [rho, 1.0.into()]]).unwrap();
        let draws = factor.correlate(&[rec.randn(), rec.stream(3).randu()]).unwrap();
        rec.output("y", draws[1].gt(rho).select(draws[0], draws[1].abs()));
    };
    let bermudan = |rec: &Recorder| {
        let first = rec.input("spot", 0.1) + rec.randn();
        let later = (first + rec.randn()).max(0.0);
        rec.output("price", rec.exercise(first, later, &[first, first * first]));
    };
    let mut tapes = vec![
        record(call)?,
        record(call)?.hessian_tape(["spot"])?,
        record(|rec| look_ups(rec, rec.randu()))?,
        record(|rec| look_ups(rec, rec.input("x", 0.6)))?,
        record(guarded)?,
        record(bermudan)?,
    ];
    // The first two have methods of their own, which the tapes above call.
    for &(law, arity) in &LAWS[2..] {
        let draw = |rec: &Recorder| rec.draw_named(law, &[2.5, 0.5][..arity]).unwrap();
        tapes.push(record(|rec| rec.output("y", rec.input("x", 1.0) * draw(rec)))?);
    }
    Ok(tapes.iter().map(Tape::to_bytes).collect::<respool::Result<_>>()?)
}

/// Any bytes are a graph, so these need only differ.
fn graphs() -> Vec<Vec<u8>> {
    let byte =
        |seed: u32, at: u32| (crc32fast::hash(&(seed * 997 + at * at).to_le_bytes()) >> 9) as u8;
    (0..200).map(|seed| (0..10 + seed / 2).map(|at| byte(seed, at)).collect()).collect()
}

fn partials() -> Result {
    let (tape, certain) = (record(call)?, record(|rec| rec.output("y", rec.input("x", 1.0)))?);
    let plain = || Simulation::new(&tape).scenarios(1_000);
    let mut files = Vec::new();
    for simulation in [
        plain(),
        plain().sampler(Sampler::Sobol).antithetic(true),
        plain().gamma(["spot", "vol"]),
        plain().control("price", ["shock"]),
        plain().scenarios(3).vary("spot", &[1.0, 2.0, 3.0]),
        Simulation::new(&certain),
    ] {
        for (shard, shards) in [(1, 1), (2, 3)] {
            files.push(simulation.run_shard(shard, shards)?.to_bytes());
        }
    }
    Ok(files)
}

fn checkpoints() -> Result {
    let mut files = Vec::new();
    for solver in &*SOLVERS {
        for time in [0.0, 0.4, 1.0] {
            files.push(solver.start(&U0, &P)?.until(time)?.checkpoint().to_bytes());
        }
    }
    Ok(files)
}

fn run_tapes() -> Result {
    SOLVERS.iter().map(|solver| Ok(solver.solve(&U0, &P)?.run_tape().to_string().into())).collect()
}

fn sheets() -> Vec<Vec<u8>> {
    let texts = [
        "id,spot,vol\nA é,1234.5,0.2\n=B,\"1,000\",12%\n",
        "\u{feff}A title\r\n\r\nSpot;Vol;price;price\r\n1.234,5;0,2;\"a\nb\";007\r\n;;;\r\n(3);5 €;;\r\n",
        "total\t1'234\t2e-1\n",
        "# draws\nz0 z1  z2\n0.1 -0.2 3\n1 2 3\n",
        "0|1\n0.5|1.5\n",
        "z\n1\n\"\"\n",
        "sep=,\n,name,spot%,vol+,w,w[1]\n0,up,10%,0.01,,2\n1,,-5,,1,\n",
    ];
    let wide = texts[0].encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = texts.map(Vec::from).into_iter().chain([wide]);
    files.flat_map(|file| (0..5).map(move |choice| [&[choice], &file[..]].concat())).collect()
}

fn arrays() -> Vec<Vec<u8>> {
    let array = |(kind, order, shape)| {
        let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}");
        [header.as_bytes(), &[0], &[0x3F; 48]].concat()
    };
    let loose = [("<f8", "False", "(3, 2)"), ("<f4", "True", "(4, 3)"), ("<f8", "False", "(6,)")];
    let text = "{'descr': '<f8', 'fortran_order': False, 'shape': (1,), }";
    let whole = [b"\x93NUMPY\x01\x00\x46\x00", format!("{text:<70}").as_bytes(), &[0; 8]].concat();
    loose.map(array).into_iter().chain([whole]).collect()
}
