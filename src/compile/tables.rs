//! Look-ups in a program, which picks only from tables that all scenarios share.
//!
//! A pick's adjoint belongs to one entry, and which differs by scenario. So the program gives the
//! position and the adjoint as two more results, and they are added up here once it has run.

use crate::{
    Op, Result, Tape,
    num::tables::{nearest, pick_by_selects},
    record::record_function,
};

/// Neighbouring scenarios add to different copies of a sum, or each would wait for the one before.
const COPIES: usize = 2;

/// Adds a column of adjoints to the entries at a column of positions.
pub(super) struct Scatter {
    /// Counted from the first result that is not the job's.
    pub(super) positions: usize,
    pub(super) adjoints: usize,
    /// The bin of the table's first entry, and its length.
    pub(super) first: usize,
    pub(super) len: usize,
}

/// One thread's sums for the entries of tables.
pub(super) struct Bins(Vec<[f64; COPIES]>);

impl Bins {
    pub(super) fn new(len: usize) -> Self {
        Self(vec![[0.0; COPIES]; len])
    }

    /// Adds the first `count` of the `lanes` in each of `columns`.
    pub(super) fn add(
        &mut self,
        scatters: &[Scatter],
        columns: &[f64],
        lanes: usize,
        count: usize,
    ) {
        let column = |column: usize| &columns[column * lanes..][..count];
        for scatter in scatters {
            let bins = &mut self.0[scatter.first..][..scatter.len];
            let pairs = column(scatter.positions).iter().zip(column(scatter.adjoints));
            for (lane, (&position, adjoint)) in pairs.enumerate() {
                bins[nearest(position, bins.len() - 1)][lane % COPIES] += adjoint;
            }
        }
    }

    /// Each sum, which starts again.
    pub(super) fn take(&mut self) -> impl Iterator<Item = f64> {
        self.0.iter_mut().map(|copies| std::mem::take(copies).iter().sum())
    }
}

/// `model`, with selects in place of each pick from a table that varies.
pub(super) fn without_varying_tables(model: Tape, fed: &[usize]) -> Result<Tape> {
    if !model.ops.contains(&Op::Entry) {
        return Ok(model);
    }
    let varying = model.varying_with(fed);
    if !(0..model.num_nodes()).any(|node| model.op(node) == Op::Entry && varying[node]) {
        return Ok(model);
    }
    record_function(&model, 0, |inputs, draws| {
        let mut values = Vec::with_capacity(model.num_nodes());
        for node in 0..model.num_nodes() {
            let (table, position) = model.table(node);
            values.push(if model.op(node) == Op::Pick && varying[table.end - 1] {
                pick_by_selects(table.len(), &|i| values[table.start + i], values[position])
            } else {
                model.compute(node, inputs, draws, &values)
            });
        }
        model.output_nodes().map(|node| values[node]).collect()
    })
}
