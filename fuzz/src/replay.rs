//! Using a tape in every way, and holding the engines to one another.

use std::hint::black_box;

use respool::{
    Engine, InstructionSet, Op, Partial, Precision, Sampler, ScenarioResults, Shock, Simulation,
    Tape,
};

use crate::{attempt, print};

const SCENARIOS: u64 = 4;

/// `choice` picks among the settings that are too many to try on each tape.
pub fn use_in_every_way(tape: &Tape, choice: u32) {
    black_box((tape.to_string(), tape.to_dot()));
    saves_and_loads(tape);
    engines_agree(tape);
    let setups = Vec::from_iter(InstructionSet::available().flat_map(setups));
    let (engine, set) = setups[choice as usize % setups.len()];
    run_with_settings(tape, || simulation(tape, engine, set), choice >> 8);
    derive(tape, choice >> 16);
    if tape.num_draws() == 0 {
        differentiate(tape);
    }
}

fn setups(set: InstructionSet) -> impl Iterator<Item = (Engine, InstructionSet)> {
    // A driver's compiler would take nearly all of the time.
    let engines = Engine::ALL.iter().filter(|&&engine| engine != Engine::Gpu);
    engines.filter(move |engine| engine.is_available(set)).map(move |&e| (e, set))
}

fn simulation(tape: &Tape, engine: Engine, set: InstructionSet) -> Simulation<'_> {
    Simulation::new(tape)
        .engine(engine)
        .instruction_set(set)
        .scenarios(SCENARIOS)
        .regression_paths(100)
}

fn saves_and_loads(tape: &Tape) {
    tape.validate().unwrap();
    let bytes = tape.to_bytes().unwrap();
    let copy = Tape::from_bytes(&bytes).unwrap();
    assert_eq!(copy.to_string(), tape.to_string());
    assert!(copy.to_bytes().unwrap() == bytes, "a second save differs\n{tape}");
}

/// For each output, its values and then its sensitivities.
type Numbers = Vec<[Vec<f64>; 2]>;

fn numbers(tape: &Tape, results: &ScenarioResults) -> Numbers {
    let of_output = |output: &String| {
        // The coefficients of an exercise have none.
        let slopes = tape.input_names().iter().flat_map(|x| results.sensitivities(output, x));
        [results.values(output).unwrap().into(), slopes.flatten().copied().collect()]
    };
    tape.output_names().iter().map(of_output).collect()
}

/// With one NaN standing for all.
fn bits(numbers: &Option<Numbers>) -> Option<Vec<u64>> {
    let all = numbers.as_ref()?.iter().flatten().flatten();
    Some(all.map(|&x| if x.is_nan() { f64::NAN } else { x }.to_bits()).collect())
}

fn engines_agree(tape: &Tape) {
    let roundings = roundings(tape);
    for set in InstructionSet::available() {
        let use_once = |simulation: Simulation| {
            attempt(simulation.run());
            attempt(simulation.replay(0..SCENARIOS)).map(|results| numbers(tape, &results))
        };
        let all =
            Vec::from_iter(setups(set).map(|(e, set)| (e, use_once(simulation(tape, e, set)))));
        let of = |engine| all.iter().find(|(own, _)| *own == engine).map(|(_, numbers)| numbers);

        if let Some(jit) = of(Engine::Jit) {
            // It takes the program of one or the other.
            let interpreted = [Engine::Simd, Engine::Dual].map(|engine| of(engine).unwrap());
            let spilling = use_once(simulation(tape, Engine::Jit, set).registers(3));
            assert!(
                interpreted.map(bits).contains(&bits(jit)) && bits(jit) == bits(&spilling),
                "on {set}, jit gives {jit:?} and {spilling:?}, not one of {interpreted:?}\n{tape}"
            );
        }
        let Some(expected) = of(Engine::Scalar).unwrap() else { continue };
        for (engine, found) in all.iter().filter_map(|(e, found)| Some((e, found.as_ref()?))) {
            for ((found, expected), node) in found.iter().zip(expected).zip(tape.output_nodes()) {
                let comparable = match roundings[node] {
                    // The slope of a NaN means nothing, and goes by the mode.
                    Rounding::Linear if !expected[0].iter().any(|x| x.is_nan()) => 2,
                    Rounding::Linear | Rounding::Exact | Rounding::Product => 1,
                    Rounding::Free => 0,
                };
                let [a, b] = [found, expected].map(|numbers| numbers[..comparable].concat());
                assert!(
                    a.iter().zip(b).all(|(&a, b)| a == b || a.is_nan() && b.is_nan()),
                    "{engine} on {set} gives {found:?} at node {node}, not {expected:?}\n{tape}"
                );
            }
        }
    }
}

/// How far a node's value may depend on the engine. One ulp can turn a comparison or survive a
/// cancellation, so no tolerance is sound, and only what must be equal is compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rounding {
    /// Not at all, and neither may its slopes, which are sums of ones and halves.
    Linear,
    /// Not at all.
    Exact,
    /// Not at all, but a sum that takes it may be fused.
    Product,
    Free,
}

fn roundings(tape: &Tape) -> Vec<Rounding> {
    use Op::*;
    let mut all = Vec::<Rounding>::new();
    for node in 0..tape.num_nodes() {
        let worst = tape.operands(node).map(|operand| all[operand]).max();
        let own = match tape.op(node) {
            Add | Sub if worst == Some(Rounding::Product) => Rounding::Free,
            Input | Const | Draw | Add | Sub | Neg | Abs | Min | Max | Floor | Ceil | Round
            | Trunc | Cell | Lt | Le | Eq | Ne | And | Or | Not | Select | SelectContinuous
            | Entry | Pick => Rounding::Linear,
            Sqrt | Rem => Rounding::Exact,
            Mul | ChainMul | Share => Rounding::Product,
            _ => Rounding::Free,
        };
        all.push(worst.map_or(own, |worst| worst.max(own)));
    }
    all
}

fn run_with_settings<'a>(tape: &'a Tape, plain: impl Fn() -> Simulation<'a>, choice: u32) {
    static VARIED: [f64; SCENARIOS as usize] = [0.0, -1.5, 2.0, 1e300];
    let run = |simulation: Simulation| attempt(simulation.run()).inspect(print);
    let (inputs, outputs) = (tape.input_names(), tape.output_names());
    run(plain().precision(Precision::F32));
    run(plain().sampler(Sampler::Sobol).antithetic(choice % 2 == 1));
    run(plain().prices_only().distributions(&outputs[..1]));
    run(plain().control(&outputs[0], &outputs[1..]).scenarios(40));
    run(plain().memory_budget(600 << (choice % 5)));
    let shards = [1, 2].map(|shard| attempt(plain().run_shard(shard, 2)));
    if let [Some(first), Some(second)] = shards {
        let read = |shard: Partial| Partial::from_bytes(&shard.to_bytes()).unwrap();
        attempt(Partial::merge([first, second].map(read)));
    }
    let Some(input) = inputs.get(choice as usize % inputs.len().max(1)) else { return };
    run(plain().gamma([input]));
    run(plain().sensitivities([input]));
    run(plain().vary(input, &VARIED));
    attempt(plain().vary(input, &VARIED).replay(0..SCENARIOS));
    attempt(plain().ladder(&[Shock::additive(input, 0.5)]));
}

/// The tapes that are made from it are as sound as any.
fn derive(tape: &Tape, choice: u32) {
    let inputs = &tape.input_names()[..tape.num_inputs().min(2)];
    let derived = match choice % 6 {
        0 => Ok(tape.optimize()),
        1 => Ok(tape.clone().interleaved()),
        2 => tape.keep_outputs(&tape.output_names()[..1]),
        3 => tape.jvp(inputs),
        4 => tape.jacobian_tape(inputs),
        _ => tape.hessian_tape(inputs),
    };
    if let Some(derived) = attempt(derived) {
        saves_and_loads(&derived);
        attempt(simulation(&derived, Engine::Simd, InstructionSet::best()).prices_only().run());
    }
}

fn differentiate(tape: &Tape) {
    let x = tape.input_values();
    attempt(tape.jacobian(x));
    attempt(tape.jacobian_forward(x));
    attempt(tape.jacobian_cross_country(x));
    attempt(tape.sparse_jacobian(x));
    attempt(tape.clarke_jacobian(x, 1e-9, Some(3)));
    attempt(tape.detect_sparsity());
    attempt(tape.ode_taylor_step::<3>(x));
    let Some(one) = attempt(tape.keep_outputs(tape.output_names().last())) else { return };
    attempt(one.hessian(x));
    attempt(one.sparse_hessian(x));
    attempt(one.third_order_hvvp(x, x, x));
    attempt(one.taylor_grad::<3>(x, x));
}
