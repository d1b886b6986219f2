//! A tape, linearised at a point.
//!
//! The rules run once, and leave lists of weighted edges. After that a Jacobian's or a Hessian's
//! columns are only multiplications and additions, several columns at a time.

use crate::{
    Dual, Op, Tape,
    num::{each_operand, pull_back, specialised},
    sweep::gather,
    tape::Node,
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub(super) node: Node,
    pub(super) operand: Node,
    pub(super) weight: f64,
}

#[derive(Default)]
pub(super) struct Linear {
    /// Each node's slope in each active operand, from the last node to the first.
    pub(super) slopes: Vec<Edge>,
    /// The output's adjoint in some node, times that node's second derivative in two operands. Here
    /// both ends of an edge are operands, and each order of two is listed.
    pub(super) curvatures: Vec<Edge>,
    /// The output's derivative in each node. Like the curvatures, only at second order.
    pub(super) adjoints: Vec<f64>,
    /// Whether every slope is zero or of ordinary size. If not, a slope by itself may be infinite
    /// or lost where a rule's whole product is not, and the edges must not be used.
    pub(super) ordinary: bool,
}

impl Linear {
    /// At these node `values`. With `CURVED`, also the second derivatives of the first output.
    pub(super) fn update<const CURVED: bool>(&mut self, tape: &Tape, values: &[f64]) {
        self.slopes.clear();
        self.curvatures.clear();
        self.adjoints.clear();
        // So that no later point needs more.
        self.slopes.reserve(3 * tape.num_nodes());
        if CURVED {
            self.curvatures.reserve(4 * tape.num_nodes());
            self.adjoints.resize(tape.num_nodes(), 0.0);
            self.adjoints[tape.output_nodes[0] as usize] = 1.0;
        }
        self.ordinary = true;
        for node in (0..tape.num_nodes()).rev() {
            let op = tape.ops[node];
            if tape.active[node] && op != Op::Input {
                specialised!(op => self.add_node::<CURVED>(tape, op, node, values));
            }
        }
    }

    #[inline(always)]
    fn add_node<const CURVED: bool>(&mut self, tape: &Tape, op: Op, node: usize, values: &[f64]) {
        let (operands, result) = (&tape.operands[node], values[node]);
        let (at, adjoint) =
            (gather(op, operands, values), if CURVED { self.adjoints[node] } else { 0.0 });
        let moves = |which: usize| op.has_slope(which) && tape.active[operands[which] as usize];
        let mut slopes = [0.0; 3];
        each_operand!(which in op => {
            if moves(which) {
                let weight = pull_back(op, which, at, result, 1.0).unwrap_or(0.0);
                self.ordinary &= weight == 0.0 || (1e-100..1e100).contains(&weight.abs());
                self.slopes.push(Edge { node: node as Node, operand: operands[which], weight });
                slopes[which] = weight;
                if CURVED {
                    self.adjoints[operands[which] as usize] += adjoint * weight;
                }
            }
        });
        if !CURVED || !op.is_curved() || adjoint == 0.0 {
            return;
        }

        // The rules again, on a dual that moves with one operand.
        each_operand!(second in op => {
            if moves(second) && (op.has_curvature(0, second) || op.has_curvature(1, second)) {
                let dual = |which: usize| Dual::new(at[which], [f64::from(which == second)]);
                let (at, result) = ([dual(0), dual(1), dual(2)], Dual::new(result, [slopes[second]]));
                each_operand!(first in op => {
                    if moves(first) && op.has_curvature(first, second) {
                        let part = pull_back(op, first, at, result, adjoint.into());
                        let weight = part.map_or(0.0, |part| part.tangents[0]);
                        self.curvatures.push(Edge { node: operands[first], operand: operands[second], weight });
                    }
                });
            }
        });
    }
}
