//! Early exercise, by the regression of Longstaff and Schwartz, "Valuing American Options by
//! Simulation: A Simple Least-Squares Approach" (2001).
//!
//! Each date's coefficients need all paths, and the date before it needs those coefficients. So the
//! tape is swept once, a node at a time over all paths, and pauses at each decision.

use crate::{
    Error, Result, SourceLine, Tape,
    engines::{NodeColumns, Pause},
    io::all_finite,
    sample::{Design, DrawSource, Scheme},
    simulate::{settings::SimulationSettings, statistics::regression::regress},
    tape::Decision,
};

/// XORed with a run's seed to give that of its regression's paths.
const REGRESSION_SEED: u64 = u64::from_be_bytes(*b"exercise");
/// A continuation value that no payoff exceeds, and that is finite in `f32`.
const NEVER: f64 = 1e30;

/// Regresses each decision of `tape` that is open, which means that its coefficients are still
/// zero, and writes those to `inputs`.
pub(crate) fn regress_open(
    settings: &SimulationSettings,
    tape: &Tape,
    inputs: &mut [f64],
) -> Result<()> {
    let open = Vec::from_iter(tape.decisions.iter().filter(|decision| decision.is_open(inputs)));
    if open.is_empty() {
        return Ok(());
    }
    let paths = settings.regression_paths;
    if paths < 100 {
        return Err(Error::setting(format!("a regression needs at least 100 paths, not {paths}")));
    }
    let first_coefficient = |decision: &Decision| tape.input_node(decision.inputs().start);
    let pause = |decision: &&Decision| Pause {
        before: first_coefficient(decision),
        reads: decision.nodes().collect(),
    };
    let pauses = Vec::from_iter(open.iter().map(pause));
    let source = DrawSource::new(&tape.draws, settings.request().options.instruction_set.target()?);
    let scheme = Scheme {
        design: Design::default(),
        seed: settings.seed ^ REGRESSION_SEED,
        scenarios: paths as u64,
    };
    NodeColumns::sweep(tape, (&source, scheme), inputs, &pauses, |which, values, inputs| {
        let (decision, at) = (open[which], tape.source(pauses[which].before));
        inputs[decision.inputs()].copy_from_slice(&coefficients(decision, values, at)?);
        Ok(())
    })
}

/// The coefficients of one decision, which was recorded `at` this line: the constant and the
/// weights of the basis that estimate its continuation value, and then the level that a payoff must
/// exceed to be considered.
fn coefficients(decision: &Decision, values: &NodeColumns, at: &SourceLine) -> Result<Vec<f64>> {
    let [payoff, continuation] =
        [decision.payoff, decision.hold].map(|node| move |path| values.at(node as usize, path));
    // As a rule only paths in the money are fitted. All are if continuing can be worse than
    // exercising for nothing, as in a swap.
    let can_lose =
        (0..values.paths()).any(|path| payoff(path) <= 0.0 && continuation(path) < payoff(path));
    let level = if can_lose { -NEVER } else { f64::MIN_POSITIVE };
    let paths = (0..values.paths()).filter(|&path| payoff(path) > level || payoff(path).is_nan());
    let paths = Vec::from_iter(paths);
    let column = |node| Vec::from_iter(paths.iter().map(|&path| values.at(node as usize, path)));
    let (payoffs, continuations) = (column(decision.payoff), column(decision.hold));
    let basis = Vec::from_iter(decision.basis.iter().copied().map(column));

    let check = |what: &str, column: &[f64]| match all_finite(column) {
        true => Ok(()),
        false => Err(Error::setting(format!(
            "{at}: {what} is not finite on some paths of the regression"
        ))),
    };
    check("the payoff", &payoffs)?;
    check("the continuation value", &continuations)?;
    basis.iter().try_for_each(|column| check("the basis", column))?;

    // With too few paths to fit, the option is never exercised at this date.
    let fitted = match paths.len() > basis.len() + 1 {
        true => regress(basis, continuations),
        false => [vec![NEVER], vec![0.0; basis.len()]].concat(),
    };
    Ok([fitted, vec![level]].concat())
}
