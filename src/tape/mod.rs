//! The frozen tape: parallel arrays with an entry for each node, in recording order.

mod breaks;
mod builder;
mod by_hand;
#[cfg(feature = "calibration")]
mod compose;
mod decision;
mod extract;
mod interleave;
mod listing;
mod names;
mod reach;
mod validate;

pub(crate) use builder::{Builder, Operand};
pub use by_hand::TapeBuilder;
pub(crate) use decision::Decision;
pub(crate) use names::{Arrays, Names, owned};

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Error, Op, SourceLine, num::Demand, sample::Draw};

/// The position of a node.
pub(crate) type Node = u32;

/// A recorded model. It never changes, and threads may share it.
///
/// A node is known by its position, and its operands come before it.
///
/// ```
/// use respool::Op;
///
/// let tape = respool::record(|rec| {
///     let x = rec.input("x", 3.0);
///     rec.output("y", (x + 2.0) * x);
/// })?;
/// let walk: Vec<_> = (0..tape.num_nodes()).map(|n| (tape.op(n), tape.is_active(n))).collect();
/// assert_eq!(walk, [(Op::Input, true), (Op::Const, false), (Op::Add, true), (Op::Mul, true)]);
/// assert_eq!(tape.gradient(&[3.0])?, [8.0]);
/// # Ok::<(), respool::Error>(())
/// ```
#[derive(Clone)]
pub struct Tape {
    pub(crate) ops: Vec<Op>,
    /// Earlier nodes. Entries past the arity repeat the first, so that a sweep may load all three.
    /// A leaf holds instead its index among the inputs, the constants or the draws.
    pub(crate) operands: Vec<[Node; 3]>,
    /// Whether the node depends on an input.
    pub(crate) active: Vec<bool>,
    /// Indices into `sources`.
    pub(crate) lines: Vec<u32>,

    pub(crate) sources: Vec<SourceLine>,
    pub(crate) constants: Vec<f64>,
    pub(crate) input_nodes: Vec<Node>,
    pub(crate) input_values: Vec<f64>,
    pub(crate) draw_nodes: Vec<Node>,
    pub(crate) draws: Vec<Draw>,
    pub(crate) output_nodes: Vec<Node>,
    /// Those whose operation is custom.
    pub(crate) custom_nodes: Vec<Node>,
    /// In the order in which the model branched.
    pub(crate) guards: Vec<Guard>,
    /// In the order of recording.
    pub(crate) decisions: Vec<Decision>,
    /// What every report of it must say, because of how it was made.
    pub(crate) caveats: Vec<String>,
    /// Both are empty on the tapes that the compiler makes for itself.
    pub(crate) input_names: Names,
    pub(crate) output_names: Names,
}

/// A branch that the recording took, and that every replay must take too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Guard {
    pub(crate) mask: Node,
    pub(crate) expected: bool,
    /// The mask compares a node with the plain number that the model read from it.
    pub(crate) pins: bool,
    /// What it stands for, if library code asked for it and no branch did.
    pub(crate) demand: Option<Demand>,
    /// An index into `sources`.
    pub(crate) line: u32,
}

impl Guard {
    /// Whether it is there for the steps of an adaptive solve, rather than for the model itself.
    pub(crate) fn holds_steps(&self) -> bool {
        self.demand == Some(Demand::SameSteps)
    }

    pub(crate) fn relocated(self, moved: &[Node]) -> Self {
        Self { mask: moved[self.mask as usize], ..self }
    }
}

/// Where `nodes` are in a new tape. `moved` has the new position of each old one.
pub(crate) fn relocated(nodes: &[Node], moved: &[Node]) -> Vec<Node> {
    nodes.iter().map(|&node| moved[node as usize]).collect()
}

impl Tape {
    /// The number of nodes: inputs, constants, draws and operations.
    #[doc(alias = "num_ops", alias = "num_variables_count")]
    pub fn num_nodes(&self) -> usize {
        self.ops.len()
    }

    /// The number of inputs, with each entry of an array counted.
    pub fn num_inputs(&self) -> usize {
        self.input_nodes.len()
    }

    /// The number of draws in a scenario.
    pub fn num_draws(&self) -> usize {
        self.draw_nodes.len()
    }

    /// The number of outputs.
    pub fn num_outputs(&self) -> usize {
        self.output_nodes.len()
    }

    /// The number of branches that a replay must take as the recording did.
    pub fn num_guards(&self) -> usize {
        self.guards.len()
    }

    /// The inputs' names, in order. An array's entries are `name[0]`, `name[1]` and so on.
    pub fn input_names(&self) -> &[String] {
        &self.input_names
    }

    /// The inputs' values at recording.
    pub fn input_values(&self) -> &[f64] {
        &self.input_values
    }

    /// The outputs' names, in order.
    pub fn output_names(&self) -> &[String] {
        &self.output_names
    }

    /// The position of each input.
    pub fn input_nodes(&self) -> impl ExactSizeIterator<Item = usize> {
        positions(&self.input_nodes)
    }

    /// The position of each output.
    #[doc(alias = "output_index", alias = "all_output_indices")]
    pub fn output_nodes(&self) -> impl ExactSizeIterator<Item = usize> {
        positions(&self.output_nodes)
    }

    /// What a node does.
    ///
    /// # Panics
    ///
    /// Like indexing a slice, this and the other methods that take a position panic past the end.
    pub fn op(&self, node: usize) -> Op {
        self.ops[node]
    }

    /// What each node does.
    #[doc(alias = "opcodes_slice")]
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    /// Each node's operands. Entries past the arity repeat the first, and an input, constant or draw
    /// has instead its index among those.
    #[doc(alias = "arg_indices_slice")]
    pub fn operand_table(&self) -> &[[u32; 3]] {
        &self.operands
    }

    /// Whether any node is a [`CustomOp`](crate::CustomOp).
    pub fn has_custom_ops(&self) -> bool {
        !self.custom_nodes.is_empty()
    }

    /// The positions of a node's operands.
    pub fn operands(&self, node: usize) -> impl ExactSizeIterator<Item = usize> {
        positions(&self.operands[node][..self.ops[node].arity()])
    }

    /// A node's value, if it is a constant.
    pub fn constant(&self, node: usize) -> Option<f64> {
        (self.ops[node] == Op::Const).then(|| self.constants[self.leaf_index(node)])
    }

    /// Whether a node depends on an input. A reverse sweep skips the others.
    pub fn is_active(&self, node: usize) -> bool {
        self.active[node]
    }

    /// Where a node was recorded.
    pub fn source(&self, node: usize) -> &SourceLine {
        &self.sources[self.lines[node] as usize]
    }

    /// The bytes that the nodes and constants take.
    pub fn memory(&self) -> usize {
        size_of_val(&*self.ops)
            + size_of_val(&*self.operands)
            + size_of_val(&*self.active)
            + size_of_val(&*self.lines)
            + size_of_val(&*self.constants)
    }

    /// A checksum of what the tape computes. Names, lines and the inputs' values have no part in
    /// it.
    pub(crate) fn fingerprint(&self) -> u32 {
        let mut checksum = crc32fast::Hasher::new();
        for (op, operands) in self.ops.iter().zip(&self.operands) {
            match op {
                Op::Custom(partial) => checksum.update(partial.to_string().as_bytes()),
                _ => checksum.update(op.name().as_bytes()),
            }
            checksum.update(operands.map(u32::to_le_bytes).as_flattened());
        }
        let outputs = self.output_nodes.iter().map(|&node| u64::from(node));
        let guards =
            self.guards.iter().map(|guard| u64::from(guard.mask) << 1 | u64::from(guard.expected));
        let draws = self.draws.iter().flat_map(Draw::fingerprint);
        let words =
            self.constants.iter().map(|x| x.to_bits()).chain(outputs).chain(guards).chain(draws);
        words.for_each(|word| checksum.update(&word.to_le_bytes()));
        checksum.finalize()
    }

    /// A leaf's index among the inputs, the constants or the draws.
    pub(crate) fn leaf_index(&self, node: usize) -> usize {
        self.operands[node][0] as usize
    }

    pub(crate) fn guard_source(&self, guard: usize) -> SourceLine {
        self.sources[self.guards[guard].line as usize].clone()
    }

    /// The error of a replay that breaks this guard.
    pub(crate) fn guard_error(&self, guard: usize, scenario: Option<u64>) -> Error {
        let at = self.guard_source(guard);
        match self.guards[guard].demand {
            Some(demand) => Error::OutOfDomain { at, reason: demand.complaint(), scenario },
            None => Error::BranchChanged { at, scenario },
        }
    }

    /// The entries that an [`Op::Pick`] chooses from, and the node of its position.
    pub(crate) fn table(&self, pick: usize) -> (Range<usize>, usize) {
        let [first, last, position] = self.operands[pick].map(|node| node as usize);
        (first..last + 1, position)
    }
}

fn positions(nodes: &[Node]) -> impl ExactSizeIterator<Item = usize> {
    nodes.iter().map(|&node| node as usize)
}

/// Appending, for the code that makes tapes.
impl Tape {
    pub(crate) fn empty() -> Self {
        Self {
            ops: Vec::new(),
            operands: Vec::new(),
            active: Vec::new(),
            lines: Vec::new(),
            sources: Vec::new(),
            constants: Vec::new(),
            input_nodes: Vec::new(),
            input_values: Vec::new(),
            draw_nodes: Vec::new(),
            draws: Vec::new(),
            output_nodes: Vec::new(),
            custom_nodes: Vec::new(),
            guards: Vec::new(),
            decisions: Vec::new(),
            caveats: Vec::new(),
            input_names: Names::new("input"),
            output_names: Names::new("output"),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, op: Op, operands: &[Node], line: u32) -> Node {
        let active = op == Op::Input || positions(&operands[..op.arity()]).any(|n| self.active[n]);
        if matches!(op, Op::Custom(_)) {
            self.custom_nodes.push(self.num_nodes() as Node);
        }
        self.ops.push(op);
        self.operands.push(padded(operands));
        self.active.push(active);
        self.lines.push(line);
        (self.ops.len() - 1) as Node
    }

    /// A node of `other`, whose operands have `moved` here. An input or a draw keeps its index.
    pub(crate) fn push_copy(
        &mut self,
        other: &Self,
        node: usize,
        moved: &[Node],
        line: u32,
    ) -> Node {
        match (other.op(node), other.operands[node]) {
            (Op::Const, [index, ..]) => self.push_constant(other.constants[index as usize], line),
            (op @ (Op::Input | Op::Draw), index) => self.push(op, &index, line),
            (op, operands) => self.push(op, &operands.map(|n| moved[n as usize]), line),
        }
    }

    /// An input, which still needs its name.
    pub(crate) fn push_input(&mut self, value: f64, line: u32) -> Node {
        let node = self.push(Op::Input, &[self.num_inputs() as u32], line);
        self.input_nodes.push(node);
        self.input_values.push(value);
        node
    }

    #[inline]
    pub(crate) fn push_constant(&mut self, value: f64, line: u32) -> Node {
        self.constants.push(value);
        self.push(Op::Const, &[self.constants.len() as u32 - 1], line)
    }
}

/// One to three operands, in the form that a tape stores.
#[inline]
fn padded(operands: &[Node]) -> [Node; 3] {
    std::array::from_fn(|i| *operands.get(i).unwrap_or(&operands[0]))
}
