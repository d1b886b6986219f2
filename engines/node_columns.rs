//! An evaluator that computes one node at a time over all paths, where the others compute the whole
//! tape for a block of paths at a time.
//!
//! In this order a sweep can pause at a node, and let its caller set later inputs from what every
//! path has computed so far. The regression for early exercise needs that. Each node is evaluated
//! as the tape's own sweep does it, with nothing fused.

use super::zeros;
use crate::{
    Op, Result, Tape,
    num::{specialised, tables::pick},
    sample::{DrawSource, Scheme},
    tape::Node,
};

/// A place where a sweep stops for its caller.
pub(crate) struct Pause {
    /// The first node that is not yet computed.
    pub(crate) before: usize,
    /// The earlier nodes whose values the caller reads there.
    pub(crate) reads: Vec<Node>,
}

/// The values of a tape's live nodes on every path.
pub(crate) struct NodeColumns<'a> {
    tape: &'a Tape,
    paths: usize,
    /// For each node: a value for each path, or one that all paths share, or none if it is not
    /// live.
    values: Vec<Vec<f64>>,
}

impl<'a> NodeColumns<'a> {
    /// Sweeps `tape` over the scenarios of `scheme`, and computes only what the `pauses` read.
    /// Those are in the tape's order. At each it calls `at_pause` with the pause's index, the
    /// values so far, and the `inputs`, which that may change. A column is freed after its last
    /// use.
    pub(crate) fn sweep(
        tape: &'a Tape,
        (source, scheme): (&DrawSource, Scheme),
        inputs: &mut [f64],
        pauses: &[Pause],
        mut at_pause: impl FnMut(usize, &Self, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let needed =
            tape.upstream(pauses.iter().flat_map(|pause| pause.reads.iter().copied()), |_| true);
        let last_reads = last_reads(tape, &needed, pauses);
        let values = vec![Vec::new(); tape.num_nodes()];
        let mut columns = Self { tape, paths: scheme.scenarios as usize, values };
        columns.sample(source, scheme, &needed)?;

        let mut pauses = pauses.iter().enumerate().peekable();
        for (node, needed) in needed.into_iter().enumerate() {
            let mut read = Vec::new();
            if let Some((index, pause)) = pauses.next_if(|(_, pause)| pause.before == node) {
                at_pause(index, &columns, inputs)?;
                read.extend(pause.reads.iter().map(|&node| node as usize));
            }
            if needed {
                columns.compute(node, inputs)?;
                read.extend(tape.operands(node));
            }
            // A table's entries are never freed: a pick reads them though they are not its
            // operands.
            let is_dead = |&other: &usize| last_reads[other] == node && tape.op(other) != Op::Entry;
            read.into_iter().filter(is_dead).for_each(|dead| columns.values[dead] = Vec::new());
        }
        Ok(())
    }

    pub(crate) fn paths(&self) -> usize {
        self.paths
    }

    fn new_column(&self, len: usize) -> Result<Vec<f64>> {
        zeros(Some(len), "the regression, on this many paths,")
    }

    /// The value of a node on one path.
    #[inline]
    pub(crate) fn at(&self, node: usize, path: usize) -> f64 {
        let column = &self.values[node];
        column[path.min(column.len() - 1)]
    }

    fn sample(&mut self, source: &DrawSource, scheme: Scheme, needed: &[bool]) -> Result<()> {
        const LANES: usize = 256;
        let (tape, paths) = (self.tape, self.paths);
        let draws =
            || tape.draw_ids().iter().map(|&n| n as usize).enumerate().filter(|&(_, n)| needed[n]);
        for (_, node) in draws() {
            self.values[node] = self.new_column(paths)?;
        }
        let mut block = self.new_column(tape.num_draws() * LANES)?;
        for first in (0..paths).step_by(LANES) {
            let count = LANES.min(paths - first);
            source.fill(scheme, first as u64, count, LANES, &mut block)?;
            for (draw, node) in draws() {
                self.values[node][first..][..count]
                    .copy_from_slice(&block[draw * LANES..][..count]);
            }
        }
        Ok(())
    }

    fn compute(&mut self, node: usize, inputs: &[f64]) -> Result<()> {
        let (tape, [x, y, z]) = (self.tape, self.tape.operand_table()[node].map(|n| n as usize));
        let len = tape.operands(node).map(|operand| self.values[operand].len()).max().unwrap_or(1);
        self.values[node] = match tape.op(node) {
            Op::Draw => return Ok(()),
            Op::Input | Op::Const => vec![tape.compute(node, inputs, &[], &[])],
            Op::Pick => {
                let (table, position) = tape.table(node);
                let picked = |path| {
                    pick(table.len(), |i| self.at(table.start + i, path), self.at(position, path))
                };
                (0..len).map(picked).collect()
            }
            op => {
                let mut column = self.new_column(len)?;
                specialised!(op => for (path, value) in column.iter_mut().enumerate() {
                    *value = op.evaluate([self.at(x, path), self.at(y, path), self.at(z, path)]);
                }; Add Sub Mul Max Lt Eq Select SelectContinuous);
                column
            }
        };
        Ok(())
    }
}

/// For each node, the last one at which it is read, as an operand or in a pause.
fn last_reads(tape: &Tape, needed: &[bool], pauses: &[Pause]) -> Vec<usize> {
    let mut last = vec![0; tape.num_nodes()];
    for node in (0..tape.num_nodes()).filter(|&node| needed[node]) {
        tape.operands(node).for_each(|operand| last[operand] = node);
    }
    for pause in pauses {
        for &node in &pause.reads {
            last[node as usize] = last[node as usize].max(pause.before);
        }
    }
    last
}
