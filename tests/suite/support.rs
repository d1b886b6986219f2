//! What the tests share.

use std::{f64::consts::TAU, fmt::Debug};

use respool::{
    Engine, Estimate, InstructionSet, MappedArray, Report, ScenarioResults, Simulation, Table,
    Tape, Var, record,
};

pub type Plain = fn(f64) -> f64;

/// An engine with its settings.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub engine: Engine,
    pub set: InstructionSet,
    /// For machine code.
    pub registers: usize,
}

impl Setup {
    pub fn new(engine: Engine, set: InstructionSet) -> Self {
        Self { engine, set, registers: usize::MAX }
    }

    pub fn simulate(self, tape: &Tape) -> Simulation<'_> {
        Simulation::new(tape)
            .engine(self.engine)
            .instruction_set(self.set)
            .registers(self.registers)
    }

    /// Rows of `width` numbers. The mapped engine gets them from a file, in one order or the other.
    pub fn given(self, rows: &[f64], width: usize) -> Table<'_> {
        if self.engine != Engine::Mapped {
            return rows.into();
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, npy(rows, width, self.set == InstructionSet::Portable, false))
            .unwrap();
        Table::from(&*Box::leak(Box::new(MappedArray::open(&file).unwrap())))
    }
}

/// The `.npy` file of these rows.
pub fn npy(rows: &[f64], width: usize, fortran: bool, single: bool) -> Vec<u8> {
    let height = rows.len() / width;
    let (size, order) = (if single { 4 } else { 8 }, if fortran { "True" } else { "False" });
    let mut file = npy_header(&format!(
        "{{'descr': '<f{size}', 'fortran_order': {order}, 'shape': ({height}, {width}), }}"
    ));
    for i in 0..rows.len() {
        let cell = rows[if fortran { i % height * width + i / height } else { i }];
        if single {
            file.extend((cell as f32).to_le_bytes())
        } else {
            file.extend(cell.to_le_bytes())
        }
    }
    file
}

pub fn npy_header(text: &str) -> Vec<u8> {
    [&b"\x93NUMPY\x01\x00\xb6\x00"[..], format!("{text:<181}\n").as_bytes()].concat()
}

/// Checks an error's variant, and a part of its message.
macro_rules! refused {
    ($result:expr, $variant:ident, $text:expr) => {
        match $result.map(drop) {
            Err(error @ respool::Error::$variant { .. }) => {
                assert!(error.to_string().contains($text), "{error}")
            }
            other => panic!("{other:?}"),
        }
    };
}
pub(crate) use refused;

/// Every engine, at every instruction set that this machine has, and the JIT also with so few
/// registers that it must spill. A new engine joins the whole suite by being in `Engine::ALL`.
pub fn setups() -> impl Iterator<Item = Setup> {
    let on = |set| {
        let spilling = Setup { registers: 3, ..Setup::new(Engine::Jit, set) };
        Engine::ALL.iter().map(move |&engine| Setup::new(engine, set)).chain([spilling])
    };
    // The host's instruction set is nothing to a GPU.
    let is_distinct = |own: &Setup| own.engine != Engine::Gpu || own.set == InstructionSet::best();
    let all = InstructionSet::available().flat_map(on).filter(is_distinct);
    all.filter(|setup| setup.engine.is_available(setup.set))
}

/// Those that can run a custom operation.
pub fn cpu_setups() -> impl Iterator<Item = Setup> {
    setups().filter(|setup| setup.engine != Engine::Gpu)
}

/// Those of the JIT.
pub fn jits() -> impl Iterator<Item = Setup> {
    setups().filter(|setup| setup.engine == Engine::Jit)
}

/// The tape of `f`, a function of inputs `x` and `y` with the output `f`.
pub fn tape_of(x: f64, y: f64, f: impl FnOnce(Var, Var) -> Var) -> Tape {
    record(|rec| rec.output("f", f(rec.input("x", x), rec.input("y", y)))).unwrap()
}

/// The draws behind `workloads.json`: SplitMix64, then Box and Muller.
pub fn reference_draws(count: usize) -> Vec<f64> {
    let uniform = |i: u64| {
        let x = (i + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        (((x ^ x >> 31) >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
    };
    (0..count as u64)
        .map(|j| (-2.0 * uniform(2 * j).ln()).sqrt() * (TAU * uniform(2 * j + 1)).cos())
        .collect()
}

/// Within `tolerance` of the larger of `expected` and `floor`. NaN and infinities match themselves.
pub fn close(found: f64, expected: f64, tolerance: f64, floor: f64) -> bool {
    if !expected.is_finite() {
        return found == expected || found.is_nan() && expected.is_nan();
    }
    (found - expected).abs() <= tolerance * expected.abs().max(floor)
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64, floor: f64, context: impl Debug) {
    assert!(close(found, expected, tolerance, floor), "{found:?} is not {expected:?}: {context:?}");
}

#[track_caller]
pub fn assert_all_close(found: &[f64], expected: &[f64], tolerance: f64, context: impl Debug) {
    assert_eq!(found.len(), expected.len(), "{context:?}");
    let floor = expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
    for (i, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        assert_close(found, expected, tolerance, floor, (i, &context));
    }
}

/// Central differences of `f` along `v`.
pub fn slope(f: impl Fn(&[f64]) -> Vec<f64>, x: &[f64], v: &[f64]) -> Vec<f64> {
    let at = |step: f64| f(&Vec::from_iter(x.iter().zip(v).map(|(x, v)| x + step * v)));
    at(1e-6).iter().zip(at(-1e-6)).map(|(up, down)| (up - down) / 2e-6).collect()
}

/// Within 4.5 standard errors, which a right answer misses once in 150,000 seeds.
#[track_caller]
pub fn assert_covers(estimate: Estimate, truth: f64, context: impl Debug) {
    let allowed = 4.5 * estimate.std_error.unwrap();
    assert!((estimate.value - truth).abs() <= allowed, "{estimate} is not {truth}: {context:?}");
}

/// Every number of a report, in order.
pub fn estimates(report: &Report) -> Vec<Estimate> {
    let of_output =
        |(name, mean)| [mean].into_iter().chain(report.gradient(name).unwrap().map(|(_, e)| e));
    report.outputs().flat_map(of_output).collect()
}

/// The bits of every number of some scenarios, with one NaN standing for all.
pub fn bits(tape: &Tape, results: &ScenarioResults) -> Vec<u64> {
    let of_output = |output| {
        let slopes =
            tape.input_names().iter().map(move |input| results.sensitivities(output, input));
        [results.values(output)].into_iter().chain(slopes).flat_map(Result::unwrap)
    };
    let numbers = tape.output_names().iter().map(String::as_str).flat_map(of_output);
    numbers.map(|&x| if x.is_nan() { f64::NAN } else { x }.to_bits()).collect()
}

/// The call's price and its sensitivities in the order of the inputs, from QuantLib.
pub fn closed_form_call() -> [f64; 6] {
    let forms: serde_json::Value =
        serde_json::from_str(include_str!("../data/closed-forms.json")).unwrap();
    let get = |key: &str| forms["european_call"][key].as_f64().unwrap();
    [get("price"), get("delta"), get("strikeSensitivity"), get("vega"), get("rho"), -get("theta")]
}
