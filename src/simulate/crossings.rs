//! Whether a gamma's bump is of a good size, by the scenarios that it takes across kinks.
//!
//! Those scenarios are all that it knows of a kink's gamma. With too few that part is missing, and
//! so is its spread. With too many it is blurred.

use super::Warning;
use crate::{
    Op, Tape,
    num::{Edge, Shape},
    tape::{LineId, Node},
};

const FEWEST_SCENARIOS: f64 = 30.0;
/// Where a normal crosses this often, the bias is about 2%.
const MOST_SHARE: f64 = 0.25;

/// Whether a break has sides to tell apart. A norm has none, and nor has a custom operation.
fn has_sides(op: Op) -> bool {
    !matches!(op.shape(), Shape::Smooth | Shape::Pieces([(_, Edge::Origin)]))
}

/// Whether it counts towards too many crossings. A look-up has so many cells that any bump crosses
/// them.
fn is_counted(op: Op) -> bool {
    op != Op::Cell
}

/// How many of `kinks` there are to cross, or `None` if none has sides.
pub(super) fn count(tape: &Tape, kinks: &[Node]) -> Option<usize> {
    let ops = kinks.iter().map(|&kink| tape.op(kink as usize)).filter(|&op| has_sides(op));
    ops.clone().next().map(|_| ops.filter(|&op| is_counted(op)).count())
}

/// Adds an output that changes by about 1 for each of `kinks` that a scenario crosses.
pub(super) fn add_output(tape: &mut Tape, kinks: &[Node]) {
    let zero = tape.push_constant(0.0, LineId::FIRST);
    let mut sum = zero;
    for (number, &kink) in kinks.iter().enumerate() {
        let (op, operands) = (tape.op(kink as usize), tape.operand_table()[kink as usize]);
        let sides = match op.shape() {
            Shape::Choice(_) => vec![operands[0]],
            _ => op.edges().iter().map(|&(_, edge)| side(tape, edge, operands, zero)).collect(),
        };
        // Unequal, so that two crossings never cancel. Shards compare these bits between systems.
        let weight = 1.0 + 0.25 * libm::sin(number as f64);
        let weight =
            tape.push_constant(if is_counted(op) { weight } else { 1e-3 * weight }, LineId::FIRST);
        for side in sides {
            let term = tape.push(Op::Mul, &[side, weight], LineId::FIRST);
            sum = tape.push(Op::Add, &[sum, term], LineId::FIRST);
        }
    }
    tape.output_nodes.push(sum);
}

/// Adds a node that changes by 1 across an edge.
fn side(tape: &mut Tape, edge: Edge, operands: [Node; 3], zero: Node) -> Node {
    let [x, y] = edge.operands().map(|which| operands[which]);
    let mut push = |op, operands: &[Node]| tape.push(op, operands, LineId::FIRST);
    match edge {
        Edge::Zero(_) => push(Op::Lt, &[x, zero]),
        Edge::Tie(..) => push(Op::Lt, &[x, y]),
        Edge::Steps(rounding) => push(rounding, &[x]),
        Edge::Multiples => {
            let ratio = push(Op::Div, &[x, y]);
            push(Op::Trunc, &[ratio])
        }
        Edge::Origin => zero,
    }
}

/// From that output on either side of a bump: the scenarios that cross, and their crossings.
pub(super) fn sums(up: &[f64], down: &[f64]) -> [f64; 2] {
    let changes = up.iter().zip(down).map(|(up, down)| (up - down).abs());
    let changes = changes.filter(|change| change.is_normal());
    changes.fold([0.0; 2], |[scenarios, all], change| [scenarios + 1.0, all + change.min(1e9)])
}

/// From the `means` of those [`sums`], over this many `scenarios` and `kinks`.
pub(super) fn warning(
    input: &str,
    means: [f64; 2],
    scenarios: u64,
    kinks: usize,
) -> Option<Warning> {
    let (input, crossed) = (input.into(), (means[0] * scenarios as f64).round());
    if crossed < FEWEST_SCENARIOS {
        return Some(Warning::NarrowBump { input, scenarios: crossed as u64 });
    }
    (kinks > 0 && means[1] > MOST_SHARE * kinks as f64).then_some(Warning::WideBump { input })
}
