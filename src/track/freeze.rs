//! Turning a window into an ordinary tape.

use rustc_hash::FxHashSet;

use super::{Tracked, Window, transcript::Branch};
use crate::{
    Error, Op, Plain, Result, Tape,
    error::check_finite,
    tape::{Builder, Guard, NodeOrConst},
};

impl Window {
    /// The tape from these variables to these results, for the replay engines. Any other variable
    /// becomes a constant.
    ///
    /// It computes in `f64`. Each comparison that the window branched on is a guard, as in
    /// [`record`](crate::record), and so is each [`Tracked::value`] that it read.
    ///
    /// ```
    /// use respool::{Tracked, window};
    ///
    /// let [x, scale] = [3.0, 10.0].map(Tracked::new);
    /// let (y, window) = window(|| scale * x * x)?;
    /// let tape = window.freeze([("x", x)], [("y", y)])?;
    /// assert_eq!(tape.gradient(&[4.0])?, [80.0]);
    /// # Ok::<(), respool::Error>(())
    /// ```
    #[track_caller]
    pub fn freeze<F: Plain, G: Plain>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, Tracked<F>)>,
        outputs: impl IntoIterator<Item = (impl AsRef<str>, Tracked<G>)>,
    ) -> Result<Tape> {
        let (transcript, mut builder) = (&*self.0, Builder::new());
        let here = builder.line(std::panic::Location::caller());

        let mut moved: Vec<_> =
            transcript.values.iter().map(|&value| NodeOrConst::Const(value)).collect();
        let mut seen = FxHashSet::default();
        for (name, input) in inputs {
            let (name, raw) = (name.as_ref(), input.raw());
            let refuse = |reason| Err(Error::setting(format!("input `{name}` {reason}")));
            if transcript.is_constant(raw.id) || transcript.own_node(raw.id).is_some() {
                return refuse("was made inside the window, so it is not a variable");
            } else if !seen.insert(raw.id) {
                return refuse("is a copy of an earlier one");
            }
            check_finite(raw.value, || format!("input `{name}`"))?;
            builder.tape.input_names.push(name)?;
            let input = NodeOrConst::Node(builder.input(raw.value, here));
            transcript.node(raw.id).into_iter().for_each(|node| moved[node as usize] = input);
        }

        for (node, &op) in transcript.list.ops().iter().enumerate() {
            if matches!(op, Op::Input | Op::Const) {
                continue;
            }
            let operands = transcript.list.operands(node).map(|n| moved[n as usize]);
            builder.check_node_limit()?;
            let line = builder.line(transcript.callers[node]);
            moved[node] = builder.op(op, &operands[..op.arity()], line);
        }
        for &Branch { mask, expected, pins, demand, at } in &transcript.branches {
            if let NodeOrConst::Node(mask) = moved[mask as usize] {
                let line = builder.line(at);
                builder.tape.guards.push(Guard { mask, expected, pins, demand, line });
            }
        }

        for (name, output) in outputs {
            let node = self.result(output, format_args!("output `{}`", name.as_ref()))?;
            builder.tape.output_names.push(name.as_ref())?;
            builder.output(
                node.map_or(NodeOrConst::Const(output.raw().value), |node| moved[node as usize]),
                here,
            );
        }
        if builder.tape.num_outputs() == 0 {
            return Err(Error::NoOutput);
        }
        let tape = builder.tape.optimize();
        match tape.forward(tape.input_values()) {
            Err(Error::BranchChanged { at, .. }) => Err(Error::setting(format!(
                "{at}: a tape computes in f64, where this value or branch is not what it was in the window's narrower type"
            ))),
            _ => Ok(tape),
        }
    }
}
