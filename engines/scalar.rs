//! The reference engine: the tape's own sweeps on `f64`, with no compiler in between.

use std::{ops::Range, sync::Arc};

use super::{Columns, Engine, Kernel, LANE_MULTIPLE as LANES, Worker, zeros};
use crate::{
    Result,
    compile::{GradientKind, Job},
};

pub(super) struct Scalar(pub(super) Arc<Job>);

impl Kernel for Scalar {
    fn engine(&self) -> Engine {
        Engine::Scalar
    }

    fn worker(&self, inputs: &[f64]) -> Result<Box<dyn Worker + '_>> {
        let job = &*self.0;
        let columns = |count: usize| zeros(count.checked_mul(LANES), "a block of scenarios");
        Ok(Box::new(ScalarWorker {
            job,
            given: columns(job.num_given())?,
            results: columns(job.num_results())?,
            sums: vec![0.0; job.num_sensitivities()],
            inputs: inputs.to_vec(),
            scenario: Vec::new(),
            values: Vec::new(),
            adjoints: Vec::new(),
        }))
    }
}

struct ScalarWorker<'a> {
    job: &'a Job,
    given: Vec<f64>,
    results: Vec<f64>,
    sums: Vec<f64>,
    inputs: Vec<f64>,
    /// One lane of `given`.
    scenario: Vec<f64>,
    values: Vec<f64>,
    adjoints: Vec<f64>,
}

impl ScalarWorker<'_> {
    fn forward(&mut self, lane: usize) {
        let tape = &self.job.tape;
        self.scenario.clear();
        self.scenario.extend(self.given.iter().skip(lane).step_by(LANES));
        self.job.sweep_forward(&self.scenario, &mut self.inputs, &mut self.values);
        for (column, node) in tape.output_nodes().enumerate() {
            self.results[column * LANES + lane] = self.values[node];
        }
        if let Some(column) = self.job.guard_column() {
            let broken = tape.first_broken_guard(&self.values);
            self.results[column * LANES + lane] = broken.map_or(Job::NO_BROKEN_GUARD, |i| i as f64);
        }
    }

    fn reverse(&mut self, lane: usize, output: usize) {
        let Job { tape, wrt, gradients, .. } = self.job;
        tape.sweep_back(&self.values, [(output, 1.0)], &mut self.adjoints);
        let first_column = self.job.sensitivity_columns().start;
        for (entry, &input) in (output * wrt.len()..).zip(wrt) {
            let adjoint = self.adjoints[tape.input_node(input)];
            match gradients {
                GradientKind::Summed => self.sums[entry] += adjoint,
                GradientKind::PerScenario => {
                    self.results[(first_column + entry) * LANES + lane] = adjoint
                }
            }
        }
    }
}

impl Worker for ScalarWorker<'_> {
    fn lanes(&self) -> usize {
        LANES
    }

    fn given(&mut self) -> Columns<'_> {
        Columns::F64(&mut self.given)
    }

    fn replay(&mut self, count: usize, _: &[Range<usize>]) -> Result<&[f64]> {
        for lane in 0..count {
            self.forward(lane);
            if !self.job.wrt.is_empty() {
                (0..self.job.num_reported).for_each(|output| self.reverse(lane, output));
            }
        }
        Ok(&self.results)
    }

    fn take_sums(&mut self, sums: &mut [f64]) {
        sums.copy_from_slice(&self.sums);
        self.sums.fill(0.0);
    }
}
