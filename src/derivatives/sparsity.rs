//! Finding which derivatives can be other than zero, from a tape's structure alone.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::Pattern;
use crate::{Limit, Op, Result, Tape};

impl Tape {
    /// The Jacobian's pattern. It holds at every point: both sides of a `select` or `max` count.
    pub fn detect_jacobian_sparsity(&self) -> Result<Pattern> {
        self.check_differentiable(&self.active, 1)?;
        let sets = InputSets::new(self, self.output_nodes())?;
        check_size(self.output_nodes().map(|node| sets.of(node).len()).sum())?;
        let row = |(output, node)| sets.of(node).iter().map(move |&input| (output, input as usize));
        let entries = || self.output_nodes().enumerate().flat_map(row);
        Ok(Pattern::of((self.num_outputs(), self.num_inputs()), entries))
    }

    /// The Hessian's pattern, with both triangles. With several outputs it covers them all.
    #[doc(alias = "detect_hessian_sparsity")]
    pub fn detect_sparsity(&self) -> Result<Pattern> {
        self.check_differentiable(&self.active, 1)?;
        let pairs = self.curved_pairs();
        let sets = InputSets::new(self, pairs.iter().flatten().copied())?;

        // Nodes with the same inputs share one set, so most repeats show here.
        let (mut seen, mut entries, mut limit) = (FxHashSet::default(), Vec::new(), 1 << 22);
        for [a, b] in pairs {
            let (rows, columns) = (sets.of(a), sets.of(b));
            let size = rows.len().saturating_mul(columns.len());
            if size > 16 && !seen.insert([sets.spans[a].clone(), sets.spans[b].clone()]) {
                continue;
            }
            check_size(size)?;
            for &row in rows {
                entries.extend(columns.iter().map(|&column| (row.max(column), row.min(column))));
            }
            if entries.len() > limit {
                entries.sort_unstable();
                entries.dedup();
                check_size(2 * entries.len())?;
                limit = limit.max(2 * entries.len());
            }
        }
        let both = |&(i, j): &(u32, u32)| [(i as usize, j as usize), (j as usize, i as usize)];
        Ok(Pattern::of((self.num_inputs(), self.num_inputs()), || entries.iter().flat_map(both)))
    }

    /// The active operands in which a node can have a slope.
    pub(super) fn sloped_operands(&self, node: usize) -> impl Iterator<Item = usize> {
        let sloped = move |&(which, operand): &(_, usize)| {
            self.ops[node].has_slope(which) && self.active[operand]
        };
        self.operands(node).enumerate().filter(sloped).map(|(_, operand)| operand)
    }

    /// The pairs of nodes in which an operation that reaches an output has curvature.
    fn curved_pairs(&self) -> Vec<[usize; 2]> {
        let mut reached = vec![false; self.num_nodes()];
        self.output_nodes().for_each(|node| reached[node] = true);
        // Every two inputs of such a node make an entry already, so nothing under it adds one.
        let mut covered = vec![false; self.num_nodes()];
        let mut pairs = Vec::new();
        for node in (0..self.num_nodes()).rev() {
            if !reached[node] {
                continue;
            }
            for operand in self.sloped_operands(node) {
                reached[operand] = true;
                covered[operand] |= covered[node];
            }
            for (first, second) in [(0, 0), (1, 1), (0, 1)] {
                let [a, b] = [first, second].map(|which| self.operands[node][which] as usize);
                if !covered[node]
                    && self.ops[node].has_curvature(first, second)
                    && self.active[a]
                    && self.active[b]
                    && !(a == b && std::mem::replace(&mut covered[a], true))
                {
                    pairs.push([a, b]);
                }
            }
        }
        pairs
    }
}

fn check_size(entries: usize) -> Result<()> {
    Limit::MatrixEntries.check(entries, "the sparsity pattern")
}

/// The inputs in which some nodes can have a slope.
///
/// A set for every node would take quadratic room on a long sum. So only the nodes asked for have
/// one, and those where the paths from two of these meet. Any other is visited once, for its owner.
struct InputSets {
    inputs: Vec<u32>,
    /// Into `inputs`, by node.
    spans: Vec<Range<u32>>,
}

impl InputSets {
    fn new(tape: &Tape, roots: impl Iterator<Item = usize>) -> Result<Self> {
        const NOBODY: usize = usize::MAX;
        let nodes = tape.num_nodes();
        let mut owners = vec![NOBODY; nodes];
        let roots = Vec::from_iter(roots);
        roots.iter().copied().chain(tape.input_nodes()).for_each(|node| owners[node] = node);
        let mut edges = Vec::new();
        for node in (0..nodes).rev() {
            let owner = owners[node];
            for operand in tape.sloped_operands(node).filter(|_| owner != NOBODY) {
                owners[operand] =
                    if [NOBODY, owner].contains(&owners[operand]) { owner } else { operand };
                edges.push((owner, operand));
            }
        }
        edges.retain(|&(_, operand)| owners[operand] == operand);
        let parts = Pattern::of((nodes, nodes), || edges.iter().copied());

        let (mut sets, mut union) =
            (Self { inputs: Vec::new(), spans: vec![0..0; nodes] }, Vec::new());
        let mut work = 0;
        for (node, row) in parts.rows().enumerate() {
            // Where many paths meet under a few roots, it is cheaper to search from each of those.
            if work > roots.len().saturating_mul(edges.len()).min(Limit::MatrixEntries.len() / 2) {
                return Self::by_search(tape, &roots, &parts);
            }
            let parts = row;
            union.clear();
            union.extend((tape.op(node) == Op::Input).then(|| tape.leaf_index(node) as u32));
            parts.iter().for_each(|&part| union.extend(sets.of(part)));
            work += union.len().saturating_sub(parts.len());
            // A stable sort merges the runs.
            union.sort();
            union.dedup();
            let whole = parts.iter().find(|&&part| sets.of(part).len() == union.len());
            sets.spans[node] = match whole {
                Some(&part) => sets.spans[part].clone(),
                None => {
                    let start = sets.inputs.len();
                    check_size(start + union.len())?;
                    sets.inputs.extend(&union);
                    start as u32..sets.inputs.len() as u32
                }
            };
        }
        Ok(sets)
    }

    fn by_search(tape: &Tape, roots: &[usize], parts: &Pattern) -> Result<Self> {
        let mut sets = Self { inputs: Vec::new(), spans: vec![0..0; tape.num_nodes()] };
        let mut visitors = vec![usize::MAX; tape.num_nodes()];
        for &root in roots {
            if !sets.spans[root].is_empty() {
                continue;
            }
            let (start, mut pending) = (sets.inputs.len(), vec![root]);
            while let Some(node) = pending.pop() {
                sets.inputs
                    .extend((tape.op(node) == Op::Input).then(|| tape.leaf_index(node) as u32));
                pending.extend(
                    parts
                        .row(node)
                        .iter()
                        .filter(|&&part| std::mem::replace(&mut visitors[part], root) != root),
                );
            }
            check_size(sets.inputs.len())?;
            sets.spans[root] = start as u32..sets.inputs.len() as u32;
        }
        Ok(sets)
    }

    fn of(&self, node: usize) -> &[u32] {
        &self.inputs[self.spans[node].start as usize..self.spans[node].end as usize]
    }
}
