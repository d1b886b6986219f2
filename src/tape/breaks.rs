//! Finding the jumps and kinks that a scenario's own derivatives cannot see.
//!
//! A mean over scenarios is smooth even where each is not. Its derivative then has a part from the
//! scenarios that cross a break as an input moves, and almost no scenario lies on one.

use std::cell::LazyCell;

use rustc_hash::FxHashSet;

use super::{Node, Tape};
use crate::{
    Op, SourceLine,
    num::{Break, Edge, Shape},
};

impl Tape {
    /// The breaks that reach `outputs`, that one of `inputs` moves, and whose place differs between
    /// scenarios. Kinks include jumps.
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
        inputs.iter().for_each(|&input| moves[self.input_node(input)] = true);
        // And whether it may rest on a level, as `max` does, where it can equal another.
        let (mut rests, mut found) = (vec![false; self.num_nodes()], Vec::new());
        // Every run looks for jumps, and only a gamma that meets a root needs these.
        let squares = LazyCell::new(|| self.squares(varying));
        let mut decisions = self.decisions.iter().peekable();
        for node in (0..self.num_nodes()).filter(|&node| needed[node]) {
            // Through the regression, what moves a decision's nodes moves its coefficients.
            while let Some(own) =
                decisions.next_if(|own| self.input_node(own.inputs().start) <= node)
            {
                moves[self.input_node(own.inputs().start)] |=
                    own.nodes().any(|n| moves[n as usize]);
            }
            let (op, operands @ [x, y, _]) =
                (self.op(node), self.operand_table()[node].map(|n| n as usize));
            moves[node] |=
                self.operands(node).enumerate().any(|(i, n)| op.has_slope(i) && moves[n]);
            let crosses = |edge: Edge| {
                let [a, b] = edge.operands().map(|which| operands[which]);
                // Two operands that both vary may be in proportion, and then meet the origin.
                let may_vanish = |n: usize| varying[n] || self.constant(n) == Some(0.0);
                let meets = edge != Edge::Origin || may_vanish(a) && may_vanish(b);
                meets && (moves[a] || moves[b]) && (varying[a] || varying[b])
            };
            let shape = op.shape();
            turns[node] = match shape {
                Shape::Inequality => crosses(Edge::Tie(0, 1)),
                Shape::Equality if x != y && (rests[x] || rests[y]) => true,
                Shape::Equality | Shape::Logic => turns[x] || turns[y],
                Shape::Smooth | Shape::Pieces(_) | Shape::Choice(_) => false,
            };
            let has = |wanted: Break| match shape {
                Shape::Pieces(edges) => {
                    edges.iter().any(|&(own, edge)| own == wanted && crosses(edge))
                }
                Shape::Choice(own) => own == wanted && turns[x],
                Shape::Smooth if wanted == Break::Kink && moves[node] => match op {
                    Op::Sqrt | Op::Cbrt => squares[x],
                    Op::Powf => squares[x] && !self.constant(y).is_some_and(|power| power >= 1.0),
                    // It may have no second derivative to give.
                    Op::Custom(partial) => !partial.defines(2),
                    _ => false,
                },
                Shape::Smooth | Shape::Inequality | Shape::Equality | Shape::Logic => false,
            };
            let chooses = matches!(shape, Shape::Choice(_) | Shape::Pieces([(_, Edge::Tie(..))]));
            rests[node] = chooses && moves[node] && has(Break::Kink)
                || self.operands(node).enumerate().any(|(i, n)| op.has_slope(i) && rests[n]);
            if has(Break::Jump) || has(kind) {
                found.push(node as Node);
            }
        }
        found
    }

    /// Which nodes are sums of squares that differ between scenarios. Such a node may touch zero, and
    /// its root then has a kink, as √(z²) does.
    fn squares(&self, varying: &[bool]) -> Vec<bool> {
        let mut squares = vec![false; self.num_nodes()];
        for node in (0..self.num_nodes()).filter(|&node| varying[node]) {
            let [x, y, z] = self.operand_table()[node].map(|n| n as usize);
            let is_term = |n: usize| squares[n] || self.constant(n) == Some(0.0);
            let is_multiple = |n: usize, of| {
                self.op(n) == Op::Mul && self.operands(n).any(|factor| factor == of) && varying[of]
            };
            let is_product = || {
                squares[x]
                    || squares[y]
                    || x == y && varying[x]
                    || is_multiple(x, y)
                    || is_multiple(y, x)
            };
            squares[node] = match self.op(node) {
                Op::Mul => is_product(),
                Op::MulAdd => is_product() && is_term(z),
                Op::Add => is_term(x) && is_term(y),
                Op::Div => squares[x],
                Op::Powf => self.constant(y).is_some_and(|power| power > 0.0 && power % 2.0 == 0.0),
                _ => false,
            };
        }
        squares
    }

    /// Where these nodes were recorded, with each line once.
    pub(crate) fn lines_of(&self, nodes: &[Node]) -> Vec<SourceLine> {
        let (mut seen, lines) =
            (FxHashSet::default(), nodes.iter().map(|&n| self.source(n as usize)));
        lines.filter(|&line| seen.insert(line)).cloned().collect()
    }
}
