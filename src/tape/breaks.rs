//! Finding the jumps and kinks that a scenario's own derivatives cannot see.
//!
//! A mean over scenarios is smooth even where each is not. Its derivative then has a part from the
//! scenarios that cross a break as an input moves, and almost no scenario lies on one.

use rustc_hash::FxHashSet;

use super::{Node, Tape};
use crate::{Op, SourceLine};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Break {
    /// In a value, so that first derivatives miss it.
    Jump,
    /// In a value or in a slope, so that second derivatives do.
    Kink,
}

impl Tape {
    /// The breaks that reach `outputs`, that one of `inputs` moves, and whose place
    /// differs between scenarios.
    pub(crate) fn breaks(
        &self,
        kind: Break,
        inputs: &[usize],
        varying: &[bool],
        outputs: &[Node],
    ) -> Vec<Node> {
        let needed = self.upstream(outputs.iter().copied(), |_| true);
        // Whether an input moves a node steadily, and whether it can turn a mask.
        let (mut moves, mut turns) = (vec![false; self.num_nodes()], vec![false; self.num_nodes()]);
        inputs.iter().for_each(|&input| moves[self.input_nodes[input] as usize] = true);
        // And whether it may rest on a level, as `max` does, where it can equal another.
        let (mut rests, mut found) = (vec![false; self.num_nodes()], Vec::new());
        let mut decisions = self.decisions.iter().peekable();
        for node in (0..self.num_nodes()).filter(|&node| needed[node]) {
            // Through the regression, what moves a decision's nodes moves its coefficients.
            while let Some(own) =
                decisions.next_if(|own| self.input_nodes[own.inputs().start] as usize <= node)
            {
                moves[self.input_nodes[own.inputs().start] as usize] |=
                    own.nodes().any(|n| moves[n as usize]);
            }
            let (op, [x, y, z]) = (self.op(node), self.operands[node].map(|n| n as usize));
            moves[node] |=
                self.operands(node).enumerate().any(|(i, n)| op.has_slope(i) && moves[n]);
            let crosses = |a: usize, b: usize| (moves[a] || moves[b]) && (varying[a] || varying[b]);
            turns[node] = match op {
                Op::Lt | Op::Le => crosses(x, y),
                Op::Eq | Op::Ne if x != y && (rests[x] || rests[y]) => true,
                Op::And | Op::Or | Op::Not | Op::Eq | Op::Ne => turns[x] || turns[y],
                _ => false,
            };
            let jumps = match op {
                Op::Select => turns[x],
                Op::Signum | Op::Floor | Op::Ceil | Op::Round | Op::Trunc | Op::Rem => {
                    crosses(x, y)
                }
                Op::Copysign => crosses(y, y),
                Op::Share => crosses(y, z),
                _ => false,
            };
            let bends = match op {
                Op::SelectContinuous => turns[x],
                Op::Abs | Op::Min | Op::Max | Op::Cell => crosses(x, y),
                Op::Copysign => crosses(x, x),
                // It has no second derivative to give.
                Op::Custom(partial) => moves[node] && !partial.defines(2),
                _ => false,
            };
            rests[node] =
                bends && moves[node] && matches!(op, Op::Min | Op::Max | Op::SelectContinuous)
                    || self.operands(node).enumerate().any(|(i, n)| op.has_slope(i) && rests[n]);
            if jumps || bends && kind == Break::Kink {
                found.push(node as Node);
            }
        }
        found
    }

    /// Where these nodes were recorded, with each line once.
    pub(crate) fn lines_of(&self, nodes: &[Node]) -> Vec<SourceLine> {
        let (mut seen, lines) =
            (FxHashSet::default(), nodes.iter().map(|&n| self.source(n as usize)));
        lines.filter(|&line| seen.insert(line)).cloned().collect()
    }
}
