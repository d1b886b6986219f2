//! Loop-invariant code motion, where the loop is over scenarios: a tape is cut into a prologue that is
//! the same in all of them, and a body that varies.

use crate::{Op, Tape, tape::Node};

pub(super) struct Split {
    /// From the same inputs to the frontier: first the per-scenario inputs as they are, and then
    /// each node that does not vary but that the body needs.
    pub(super) prologue: Tape,
    /// From the frontier and the draws to the same outputs.
    pub(super) body: Tape,
}

impl Split {
    /// What varies is whatever depends on a draw or on one of the `per_scenario` inputs. `tape` has no
    /// guards, and no table that varies.
    pub(super) fn new(tape: &Tape, per_scenario: &[usize]) -> Self {
        let mut frontier: Vec<Node> =
            per_scenario.iter().map(|&input| tape.input_ids()[input]).collect();
        let varying = tape.varying_with(per_scenario);
        let mut needed = tape.upstream(tape.output_nodes.iter().copied(), |node| varying[node]);
        // Every entry of a table joins the frontier, so in the body a pick reads a run of inputs.
        for node in (0..tape.num_nodes()).filter(|&node| tape.op(node) == Op::Pick && varying[node])
        {
            if needed[node] {
                needed[tape.table(node).0].fill(true);
            }
        }
        // Constants stay in the body, where differentiating can fold them.
        let shared = |&node: &usize| needed[node] && !varying[node] && tape.op(node) != Op::Const;
        frontier.extend((0..tape.num_nodes()).filter(shared).map(|node| node as Node));
        Self {
            prologue: tape.extract(tape.input_ids(), &[], &frontier, &[]),
            body: tape.extract(&frontier, tape.draw_ids(), &tape.output_nodes, &[]),
        }
    }
}
