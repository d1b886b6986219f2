//! A bare list of operations, for eager differentiation.

use std::collections::TryReserveError;

use super::{Node, Tape};
use crate::Op;

/// A Wengert list: only the operations and operands, which is all that one reverse sweep reads.
///
/// Nothing is folded or shared, which would cost more than that one sweep could gain. The caller
/// keeps each node's value, so a leaf has no index. An operation on constants alone must not be
/// pushed.
pub(crate) struct WengertList(Tape);

impl WengertList {
    pub(crate) fn new() -> Self {
        Self(Tape::empty())
    }

    /// Empties it but keeps its storage, and makes sure that there is room for this many `nodes`.
    pub(crate) fn reset(&mut self, nodes: usize) -> Result<(), TryReserveError> {
        let graph = &mut self.0.graph;
        graph.ops.clear();
        graph.operands.clear();
        graph.active.clear();
        graph.ops.try_reserve(nodes)?;
        graph.operands.try_reserve(nodes)?;
        graph.active.try_reserve(nodes)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, op: Op, operands: [Node; 3]) {
        self.0.graph.ops.push(op);
        self.0.graph.operands.push(operands);
    }

    pub(crate) fn ops(&self) -> &[Op] {
        self.0.ops()
    }

    pub(crate) fn operands(&self, node: usize) -> [Node; 3] {
        self.0.graph.operands[node]
    }

    /// The list as a tape to sweep back, on which every node but a constant is active.
    pub(crate) fn activate(&mut self) -> &Tape {
        let graph = &mut self.0.graph;
        graph.active.clear();
        graph.active.extend(graph.ops.iter().map(|op| !matches!(op, Op::Const)));
        &self.0
    }
}
