//! Recording the right to exercise early.

use super::{Recorder, Var, recording::Recording};
use crate::{
    Tape,
    tape::{Decision, InputId},
};

impl Recorder {
    /// The value of a right to take `payoff` now, or else to `hold` on to what the scenario pays
    /// later. Both are discounted to the same date. Call it from the last date back to the first.
    ///
    /// The payoff is taken if it beats a linear estimate of `hold` from a constant and the `basis`,
    /// which like the payoff must use no later draw. The coefficients are the inputs
    /// `exercise_0`, `exercise_1` and so on, and a run [regresses](crate::Simulation::regress) them.
    ///
    /// ```
    /// let tape = respool::record(|rec| {
    ///     let first = rec.input("spot", 0.0) + rec.randn();
    ///     let second = first - 0.5 + rec.randn();
    ///     let basis = [first, first * first];
    ///     rec.output("price", rec.exercise(first, second.max(0.0), &basis));
    /// })?;
    /// let price = respool::Simulation::new(&tape).run()?.value("price")?;
    /// assert!((price.value - 0.446).abs() < 0.02);
    /// # Ok::<(), respool::Error>(())
    /// ```
    #[track_caller]
    pub fn exercise(&self, payoff: Var, hold: impl Into<Var>, basis: &[Var]) -> Var {
        let hold = hold.into();
        let own = [self.recording];
        let counts = Recording::step(&own, |recording, _| {
            let tape = &recording.builder.tape;
            Ok((tape.decisions.len(), tape.num_inputs() as u32))
        });
        let (number, coefficients) = counts.unwrap_or_default();
        // The nodes that the regression reads must come before the coefficients on the tape.
        let terms = [&[payoff, hold], basis].concat();
        let owners = Vec::from_iter(terms.iter().map(|term| term.recording));
        let nodes = Recording::step(&owners, |recording, line| {
            Tape::check_basis(basis.len())?;
            recording.builder.check_node_limit_for(terms.len())?;
            Ok(Vec::from_iter(terms.iter().map(|x| recording.builder.node(x.operand(), line))))
        });

        let weights = self.inputs(format!("exercise_{number}"), &vec![0.0; basis.len() + 2]);
        let mut estimate = weights[0];
        for (&weight, &term) in weights[1..].iter().zip(basis) {
            estimate += weight * term;
        }
        // At the optimal boundary the payoff equals the continuation value, so moving the boundary
        // changes no price to first order, and the select counts as continuous.
        let value =
            payoff.gt(estimate.max(weights[basis.len() + 1])).select_continuous(payoff, hold);
        // A comparison with NaN is only false, so a NaN payoff or estimate would pass as a choice to
        // continue. This makes the value NaN instead.
        let both = payoff + estimate;
        let value = both.eq(both).select(value, f64::NAN);

        if let Some([payoff, hold, basis @ ..]) = nodes.as_deref() {
            let decision = Decision {
                coefficients: InputId(coefficients),
                payoff: *payoff,
                hold: *hold,
                basis: basis.to_vec(),
            };
            Recording::step(&own, |recording, _| {
                recording.builder.tape.decisions.push(decision);
                Ok(())
            });
        }
        value
    }
}
