//! What the compiler makes of a tape, for `respool inspect`.

use super::Options;
use crate::{
    Limit, Result, Tape,
    compile::{GradientKind, Job, explain},
};

impl Tape {
    /// Each compiler pass's time and size, and then the program's listing, for a run of all outputs
    /// and sensitivities on the default engine. The text is for people, and may change.
    #[doc(hidden)]
    pub fn program_listing(&self) -> Result<String> {
        let (tape, wrt) = (self.optimize(), self.inputs_other_than_coefficients());
        let num_reported = tape.num_outputs();
        let what = format!("a Jacobian of {num_reported} outputs by {} inputs", wrt.len());
        Limit::Sensitivities.check(num_reported.saturating_mul(wrt.len()), what)?;
        tape.check_differentiable(&tape.moved_by(&wrt), 1)?;
        let job = Job {
            tape,
            num_reported,
            per_scenario: Vec::new(),
            wrt,
            gradients: GradientKind::Summed,
        };
        let options = Options::default();
        explain(&job, options.mode(&job), options.budget())
    }
}
