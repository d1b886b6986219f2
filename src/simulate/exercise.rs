//! The regression of Longstaff and Schwartz (2001).
//!
//! Each date's coefficients need all paths, and the next date back needs those coefficients. So the
//! tape is swept once, a node at a time over all paths, and pauses at each decision.

use super::{Simulation, regression::regress};
use crate::{
    Error, Op, Result, Tape,
    engines::zeros,
    num::{specialised, tables::pick},
    sample::{Design, Scheme, Source},
    tape::Decision,
};

/// Turns a run's seed into that of its regression's paths.
const REGRESSION_SEED: u64 = u64::from_be_bytes(*b"exercise");
/// A value of holding on that no payoff beats, and that `f32` has.
const NEVER: f64 = 1e30;

impl Simulation<'_> {
    /// The number of paths that exercises are regressed on, where nothing else sets it.
    pub const DEFAULT_REGRESSION_PATHS: usize = 100_000;

    /// The number of paths that [exercises](crate::Recorder::exercise) are regressed on. They are
    /// apart from the run's scenarios.
    pub fn regression_paths(self, paths: usize) -> Self {
        Self { regression_paths: paths, ..self }
    }

    /// Regresses every [exercise](crate::Recorder::exercise) at the inputs as they are now, and sets
    /// its coefficients. Later runs hold those, whatever else is set or shocked.
    ///
    /// Without this, each run regresses for itself those whose coefficients are still zero.
    pub fn regress(mut self) -> Result<Self> {
        let mut inputs = self.inputs.clone();
        self.tape.decisions.iter().for_each(|decision| inputs[decision.inputs()].fill(0.0));
        self.regress_open(&self.tape, &mut inputs)?;
        self.inputs = inputs;
        Ok(self)
    }

    /// Sets only the coefficients that the next run would regress for itself, so that it has the
    /// same bits. The shards of [`to_tape`](Self::to_tape) then need not each regress again.
    ///
    /// With [`gamma`](Self::gamma) it sets none, since each bump has a regression of its own.
    pub fn regress_ahead(mut self) -> Result<Self> {
        let (prepared, mut inputs) = (self.prepared()?, self.inputs.clone());
        if prepared.job().fed.is_empty() && self.request.gammas.is_empty() {
            self.regress_open(prepared.tape(), &mut inputs)?;
        }
        self.inputs = inputs;
        Ok(self)
    }

    /// Writes to `inputs` the coefficients of the decisions of `tape` that have none.
    pub(super) fn regress_open(&self, tape: &Tape, inputs: &mut [f64]) -> Result<()> {
        let open =
            Vec::from_iter(tape.decisions.iter().filter(|decision| decision.is_open(inputs)));
        if open.is_empty() {
            return Ok(());
        }
        let paths = self.regression_paths;
        if paths < 100 {
            return Err(Error::setting(format!(
                "a regression needs at least 100 paths, not {paths}"
            )));
        }
        let start = |decision: &Decision| tape.input_node(decision.inputs().start);
        let needed = tape.upstream(open.iter().flat_map(|decision| decision.nodes()), |_| true);
        let mut last_reads = vec![0; tape.num_nodes()];
        for node in (0..tape.num_nodes()).filter(|&node| needed[node]) {
            tape.operands(node).for_each(|operand| last_reads[operand] = node);
        }
        for (decision, node) in open.iter().flat_map(|d| d.nodes().map(move |n| (d, n as usize))) {
            last_reads[node] = last_reads[node].max(start(decision));
        }

        let mut columns = Columns { tape, paths, values: vec![Vec::new(); tape.num_nodes()] };
        let source = Source::new(&tape.draws, self.request.options.instruction_set.target()?);
        columns.sample(&source, self.seed ^ REGRESSION_SEED, &needed)?;
        let mut open = open.into_iter().peekable();
        for (node, needed) in needed.into_iter().enumerate() {
            let mut read = Vec::new();
            if let Some(decision) = open.next_if(|decision| start(decision) == node) {
                inputs[decision.inputs()].copy_from_slice(&columns.coefficients(decision, node)?);
                read.extend(decision.nodes().map(|node| node as usize));
            }
            if needed {
                columns.compute(node, inputs)?;
                read.extend(tape.operands(node));
            }
            // A pick reads entries that are not its operands.
            for dead in
                read.into_iter().filter(|&n| last_reads[n] == node && tape.op(n) != Op::Entry)
            {
                columns.values[dead] = Vec::new();
            }
        }
        Ok(())
    }
}

/// Each live node's value on every path, or one number if all share it.
struct Columns<'a> {
    tape: &'a Tape,
    paths: usize,
    values: Vec<Vec<f64>>,
}

impl Columns<'_> {
    fn new_column(&self, len: usize) -> Result<Vec<f64>> {
        zeros(Some(len), "the regression, on this many paths,")
    }

    fn at(&self, node: usize, path: usize) -> f64 {
        let column = &self.values[node];
        column[path.min(column.len() - 1)]
    }

    fn sample(&mut self, source: &Source, seed: u64, needed: &[bool]) -> Result<()> {
        const LANES: usize = 256;
        let (tape, paths) = (self.tape, self.paths);
        let scheme = Scheme { design: Design::default(), seed, scenarios: paths as u64 };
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

    /// Fits the value of holding on, over the paths where exercise might be best. `start` is the node
    /// of the first coefficient.
    fn coefficients(&self, decision: &Decision, start: usize) -> Result<Vec<f64>> {
        let [payoff, hold] =
            [decision.payoff, decision.hold].map(|n| move |path| self.at(n as usize, path));
        // Those in the money, unless holding on can lose more than a worthless exercise, as in a swap.
        let can_lose = (0..self.paths).any(|path| payoff(path) <= 0.0 && hold(path) < payoff(path));
        let level = if can_lose { -NEVER } else { f64::MIN_POSITIVE };
        let paths = (0..self.paths).filter(|&path| payoff(path) > level || payoff(path).is_nan());
        let paths = Vec::from_iter(paths);
        let column = |node| Vec::from_iter(paths.iter().map(|&path| self.at(node as usize, path)));
        let mut columns = Vec::from_iter(decision.nodes().map(column));
        if let Some(which) = columns.iter().position(|column| !crate::io::all_finite(column)) {
            let what = ["the payoff", "the value of holding on", "the basis"][which.min(2)];
            return Err(Error::setting(format!(
                "{}: {what} is not finite on some paths of the regression",
                self.tape.source(start)
            )));
        }
        let basis = columns.split_off(2);
        let fitted = match paths.len() > basis.len() + 1 {
            true => regress(basis, columns.swap_remove(1)),
            false => [vec![NEVER], vec![0.0; basis.len()]].concat(),
        };
        Ok([fitted, vec![level]].concat())
    }
}
