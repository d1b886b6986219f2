//! Building a tape node by node.

use std::panic::Location;

use super::{Builder, LineId, Node, NodeOrConst, Tape};
use crate::{
    Error, Op, Result,
    error::{check_index, check_length},
    num::squarings,
};

/// Builds a [`Tape`] without a closure, as a parser or a code generator would.
///
/// A node is known by its position. Pushing folds and shares as recording does, so it may give the
/// position of an earlier node. The inputs are named `x[0]`, `x[1]` and so on, and the outputs `y` or
/// `y[0]`, `y[1]`.
///
/// ```
/// use respool::{Op, TapeBuilder};
///
/// let mut builder = TapeBuilder::new();
/// let (x, two) = (builder.new_input(3.0), builder.push_const(2.0));
/// let cube = builder.push_powi(x, 3)?;
/// let y = builder.push_op(Op::Div, &[cube, two])?;
/// builder.set_output(y)?;
/// assert_eq!(builder.values()[y], 13.5);
/// assert_eq!(builder.finish()?.gradient(&[2.0])?, [6.0]);
/// # Ok::<(), respool::Error>(())
/// ```
pub struct TapeBuilder {
    builder: Builder,
    values: Vec<f64>,
}

impl Default for TapeBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl TapeBuilder {
    /// An empty one.
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    /// An empty one, with room for this many nodes.
    pub fn with_capacity(nodes: usize) -> Self {
        let mut builder = Builder::new();
        // The capacity is only a hint, so failing to reserve it is no error.
        let graph = &mut builder.tape.graph;
        _ = (graph.ops.try_reserve(nodes), graph.operands.try_reserve(nodes));
        Self { builder, values: Vec::new() }
    }

    /// Adds an input.
    #[track_caller]
    pub fn new_input(&mut self, value: impl Into<f64>) -> usize {
        let line = self.builder.line(Location::caller());
        let node = self.builder.input(value.into(), line);
        self.settle(NodeOrConst::Node(node), line)
    }

    /// Adds a constant.
    #[track_caller]
    pub fn push_const(&mut self, value: impl Into<f64>) -> usize {
        let line = self.builder.line(Location::caller());
        self.settle(NodeOrConst::Const(value.into()), line)
    }

    /// Adds an operation, which may be a [`CustomOp`](crate::CustomOp), on these nodes.
    #[track_caller]
    #[doc(alias = "push_custom_unary", alias = "push_custom_binary")]
    pub fn push_op(&mut self, op: impl Into<Op>, operands: &[usize]) -> Result<usize> {
        let op = op.into();
        if op.arity() == 0 {
            return Err(Error::setting(format!(
                "`{op}` is not an operation; see `new_input` and `push_const`"
            )));
        }
        if matches!(op, Op::Entry | Op::Pick) {
            return Err(Error::setting(format!("`{op}` is a part of a look-up; record a `Curve`")));
        }
        check_length(format_args!("the operands of `{op}`"), op.arity(), operands.len())?;
        self.builder.check_node_limit()?;
        let mut resolved = [NodeOrConst::Const(0.0); 3];
        for (resolved, &node) in resolved.iter_mut().zip(operands) {
            self.check_node(node)?;
            *resolved = self
                .builder
                .tape
                .constant(node)
                .map_or(NodeOrConst::Node(node as Node), NodeOrConst::Const);
        }
        let line = self.builder.line(Location::caller());
        let result = self.builder.op(op, &resolved[..op.arity()], line);
        Ok(self.settle(result, line))
    }

    /// Adds an integer power, as [`Real::powi`](crate::Real::powi) records it.
    #[track_caller]
    pub fn push_powi(&mut self, base: usize, exponent: i32) -> Result<usize> {
        self.check_node(base)?;
        let mut power = self.push_const(1.0);
        let base = if exponent < 0 { self.push_op(Op::Div, &[power, base])? } else { base };
        for squares in squarings(exponent) {
            power = self.push_op(Op::Mul, &[power, if squares { power } else { base }])?;
        }
        Ok(power)
    }

    /// Makes this node the only output.
    pub fn set_output(&mut self, node: usize) -> Result<()> {
        self.set_outputs(&[node])
    }

    /// Makes these nodes the outputs.
    pub fn set_outputs(&mut self, nodes: &[usize]) -> Result<()> {
        nodes.iter().try_for_each(|&node| self.check_node(node))?;
        self.builder.tape.output_nodes = nodes.iter().map(|&node| node as Node).collect();
        Ok(())
    }

    /// Each node's value, at the values of the inputs.
    #[doc(alias = "values_slice")]
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The tape. It needs an output, and finite inputs.
    pub fn finish(self) -> Result<Tape> {
        self.builder.check_node_limit()?;
        self.builder.tape.with_plain_names()
    }

    fn check_node(&self, node: usize) -> Result<()> {
        check_index("node", node, self.values.len())
    }

    /// Gives `operand` a node if it has none, evaluates every new node, and returns its position.
    fn settle(&mut self, operand: NodeOrConst, line: LineId) -> usize {
        let (node, tape) = (self.builder.node(operand, line), &self.builder.tape);
        for node in self.values.len()..tape.num_nodes() {
            let operands = tape.operand_table()[node].map(|operand| operand as usize);
            self.values.push(match tape.op(node) {
                Op::Input => tape.input_values[operands[0]],
                Op::Const => tape.constants()[operands[0]],
                op => op.evaluate(operands.map(|operand| self.values[operand])),
            });
        }
        node as usize
    }
}

impl std::fmt::Debug for TapeBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TapeBuilder").field("nodes", &self.values.len()).finish_non_exhaustive()
    }
}
