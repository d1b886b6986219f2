//! Kinks: finding them, and the Jacobians on either side.

use rustc_hash::FxHashMap;

use super::{Matrix, matrix::MAX_ENTRIES};
use crate::{
    Error, Op, Result, Tape,
    error::check_index,
    tape::{Guard, Node},
};

/// One side of a [`Kink`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Where its distance is negative.
    Below,
    /// Where its distance is positive.
    Above,
}

/// A node whose slope or value changes abruptly, and how near a point is to that.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Kink {
    /// The node's position.
    pub node: usize,
    /// What it does.
    pub op: Op,
    /// Zero at the kink. It is the operand of `abs`, `signum` or `copysign`; the first operand less
    /// the second, for `min`, `max` and `<` or `<=`; and the offset from the nearest step, for the
    /// roundings.
    #[doc(alias = "switching_value")]
    pub distance: f64,
}

impl Kink {
    /// The side that the point is on. At the kink itself, above.
    #[doc(alias = "branch")]
    pub fn side(&self) -> Side {
        if self.distance < 0.0 { Side::Below } else { Side::Above }
    }

    /// Whether the slope can differ between its sides. That of a step, such as `floor`, is zero on
    /// both.
    pub fn changes_slope(&self) -> bool {
        matches!(self.op, Op::Abs | Op::Copysign | Op::Min | Op::Max | Op::Lt | Op::Le)
    }
}

impl Tape {
    /// The outputs at `x`, and every kink between the inputs and those, in the tape's order.
    pub fn forward_nonsmooth(&self, x: &[impl Copy + Into<f64>]) -> Result<(Vec<f64>, Vec<Kink>)> {
        let mut values = Vec::new();
        self.forward_tangent(&Vec::<f64>::from_iter(x.iter().map(|&x| x.into())), &mut values)?;
        let roots =
            self.output_nodes.iter().copied().chain(self.guards.iter().map(|guard| guard.mask));
        let needed = self.upstream(roots, |_| true);
        let kink = |node: usize| {
            let (op, [x, y]) = (
                self.op(node),
                [0, 1].map(|which| values.get(self.operands[node][which] as usize)),
            );
            let distance = match (op, *x?, *y?) {
                (Op::Abs | Op::Signum | Op::Copysign, x, _) => x,
                (Op::Min | Op::Max | Op::Lt | Op::Le, x, y) => x - y,
                (Op::Trunc, x, _) if x.abs() < 0.5 => x - 1_f64.copysign(x),
                (Op::Floor | Op::Ceil | Op::Trunc, x, _) => x - x.round(),
                (Op::Round, x, _) => x - x.floor() - 0.5,
                _ => return None,
            };
            Some(Kink { node, op, distance })
        };
        let kinks = (0..self.num_nodes())
            .filter(|&node| needed[node] && self.active[node])
            .filter_map(kink);
        Ok((self.output_nodes().map(|node| values[node]).collect(), kinks.collect()))
    }

    /// The Jacobian at `x`, with each of the `forced` nodes on the given side of its kink.
    ///
    /// ```
    /// use respool::Side;
    ///
    /// let tape = respool::record_at(&[1.0], |x| x[0].abs())?;
    /// let (_, kinks) = tape.forward_nonsmooth(&[0.0])?;
    /// assert_eq!(tape.jacobian_limiting(&[0.0], &[(kinks[0].node, Side::Below)])?[0], [-1.0]);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn jacobian_limiting(
        &self,
        x: &[impl Copy + Into<f64>],
        forced: &[(usize, Side)],
    ) -> Result<Matrix> {
        self.with_sides(forced)?.jacobian(x)
    }

    /// The kinks within `tolerance` of `x` that change a slope, and the Jacobian for each choice of
    /// their sides. Clarke's generalised Jacobian lies in the convex hull of those. It is all of the
    /// hull if the kinks are independent, so that each choice can be approached.
    ///
    /// Bit k of a Jacobian's index is set where kink k is [`Side::Above`]. More kinks than
    /// `max_kinks`, which is 20 by default, are an [`Error::TooManyKinks`].
    ///
    /// ```
    /// let tape = respool::record_at(&[1.0, 2.0], |x| x[0].max(x[1]))?;
    /// let (kinks, jacobians) = tape.clarke_jacobian(&[3.0, 3.0], 1e-9, None)?;
    /// assert_eq!(kinks.len(), 1);
    /// assert_eq!([jacobians[0].as_slice(), jacobians[1].as_slice()], [[0.0, 1.0], [1.0, 0.0]]);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn clarke_jacobian(
        &self,
        x: &[impl Copy + Into<f64>],
        tolerance: f64,
        max_kinks: Option<usize>,
    ) -> Result<(Vec<Kink>, Vec<Matrix>)> {
        if tolerance.is_nan() || tolerance < 0.0 {
            return Err(Error::setting(format!(
                "the tolerance is {tolerance}, but must not be negative"
            )));
        }
        let (_, mut kinks) = self.forward_nonsmooth(x)?;
        kinks.retain(|kink| kink.changes_slope() && kink.distance.abs() <= tolerance);
        let (found, limit) = (kinks.len(), max_kinks.unwrap_or(20));
        if found > limit {
            return Err(Error::TooManyKinks { found, limit });
        }
        // A matrix takes the room of a few numbers more than its own.
        let size = self.num_outputs().saturating_mul(self.num_inputs()).saturating_add(8);
        if size > MAX_ENTRIES >> found.min(MAX_ENTRIES.ilog2() as usize) {
            return Err(Error::TooLarge {
                what: format!("a Jacobian for each side of {found} kinks"),
            });
        }
        let limiting = |choice: usize| {
            let side = |(k, kink): (usize, &Kink)| {
                (kink.node, [Side::Below, Side::Above][choice >> k & 1])
            };
            self.jacobian_limiting(x, &Vec::from_iter(kinks.iter().enumerate().map(side)))
        };
        let jacobians = (0..1 << found).map(limiting).collect::<Result<_>>()?;
        Ok((kinks, jacobians))
    }

    /// The tape in which each forced node is what it is on that side, wherever the point is.
    fn with_sides(&self, forced: &[(usize, Side)]) -> Result<Self> {
        let mut sides = FxHashMap::default();
        for &(node, side) in forced {
            check_index("node", node, self.num_nodes())?;
            if sides.insert(node, side).is_some_and(|other| other != side) {
                return Err(Error::setting(format!("node {node} is forced to both sides")));
            }
        }
        let (mut tape, mut moved) =
            (Self { sources: self.sources.clone(), ..Self::empty() }, Vec::new());
        tape.constants.clone_from(&self.constants);
        for node in 0..self.num_nodes() {
            let (op, line) = (self.op(node), self.lines[node]);
            let operands =
                self.operands[node].map(|n| if op.arity() > 0 { moved[n as usize] } else { n });
            let ([x, y, _], above) = (operands, sides.get(&node).map(|&side| side == Side::Above));
            moved.push(match (op, above) {
                (_, None) | (Op::Signum | Op::Floor | Op::Ceil | Op::Round | Op::Trunc, _) => {
                    tape.push(op, &operands, line)
                }
                (Op::Abs | Op::Max, Some(true)) | (Op::Min, Some(false)) => x,
                (Op::Max | Op::Min, _) => y,
                (Op::Abs, _) => tape.push(Op::Neg, &[x], line),
                (Op::Lt | Op::Le, Some(above)) => tape.push_constant(f64::from(!above), line),
                (Op::Copysign, Some(above)) => {
                    let (sign, size) = (
                        tape.push(Op::Signum, &[y], line),
                        if above { x } else { tape.push(Op::Neg, &[x], line) },
                    );
                    tape.push(Op::Mul, &[size, sign], line)
                }
                _ => return Err(Error::setting(format!("node {node} ({op}) has no kink"))),
            });
        }
        let relocate = |nodes: &[Node]| nodes.iter().map(|&node| moved[node as usize]).collect();
        Ok(Self {
            input_nodes: relocate(&self.input_nodes),
            draw_nodes: relocate(&self.draw_nodes),
            output_nodes: relocate(&self.output_nodes),
            guards: self
                .guards
                .iter()
                .map(|g| Guard { mask: moved[g.mask as usize], ..*g })
                .collect(),
            input_names: self.input_names.clone(),
            ..tape
        })
    }
}
