//! Recording code that sweeps an existing tape, and needs the values as it goes.

use super::{Recorder, Var, recording::Recording};
use crate::{
    Result, Tape,
    tape::{Builder, LineId},
};

/// Records a function of the inputs of `like`, at their recorded values.
///
/// The new tape has no names, and shares the source lines of `like`. It claims no continuity, since
/// the function may take derivatives, which can jump where their original does not.
pub(crate) fn record_function(
    like: &Tape,
    function: impl FnOnce(&[Var]) -> Vec<Var>,
) -> Result<Tape> {
    debug_assert_eq!(like.num_draws(), 0);
    let mut tape = Recording::capture(|recording| {
        Recording::attribute_to(LineId::FIRST);
        Recording::step(&[], |recording, _| {
            recording.builder = Builder::with_sources_of(like);
            Ok(())
        });
        let rec = Recorder::new(recording);
        let inputs =
            Vec::from_iter(like.input_nodes().zip(like.input_values()).map(|(node, &value)| {
                Recording::attribute_to(like.line(node));
                rec.unnamed_input(value)
            }));
        function(&inputs).into_iter().for_each(|output| rec.unnamed_output(output));
    })?;
    tape.forget_continuity();
    Ok(tape)
}

impl Tape {
    /// Adds this tape's guards to the recording. `value` finds a mask by its position on this tape.
    pub(crate) fn record_guards(&self, value: impl Fn(usize) -> Var) {
        for guard in &self.guards {
            Recording::attribute_to(guard.line);
            Var::guard(value(guard.mask as usize), guard.expected, guard.pins, guard.demand);
        }
    }
}
