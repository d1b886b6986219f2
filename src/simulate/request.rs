//! The settings that decide what is compiled, and what compiling them gives.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{controls::Control, gamma, layout::Layout};
use crate::{
    Engine, Error, Limit, Op, Result, SourceLine, Tape,
    compile::{Gradients, Job},
    engines::{Executor, Options, gpu},
    error::{cached, check_finite},
    lanes::Target,
    num::Break,
    sample::Source,
};

/// As the user gave it: names are looked up when a run starts.
#[derive(Clone, Debug, Default)]
pub(super) struct Request {
    /// `None` is all of them, unless there are sums.
    pub(super) outputs: Option<Vec<String>>,
    pub(super) sums: Vec<WeightedSum>,
    /// `None` is all of them.
    pub(super) wanted: Option<Vec<String>>,
    /// The inputs that each table gives.
    pub(super) fed: Vec<Vec<String>>,
    pub(super) controls: Vec<Control>,
    /// The inputs of the rows of gammas.
    pub(super) gammas: Vec<String>,
    /// The outputs whose distributions are kept.
    pub(super) distributions: Vec<String>,
    pub(super) options: Options,
}

#[derive(Clone, Debug)]
pub(super) struct WeightedSum {
    pub(super) name: String,
    pub(super) terms: Vec<(String, f64)>,
}

/// Everything about a run that does not depend on the inputs' values, the seed or the count.
pub(super) struct Prepared {
    pub(super) source: Source,
    pub(super) options: Options,
    pub(super) target: Target,
    pub(super) layout: Arc<Layout>,
    /// The names of the job's outputs past the reported ones.
    pub(super) distributions: Vec<String>,
    /// Those that the sensitivities miss.
    pub(super) jumps: Vec<SourceLine>,
    /// The given columns that each table of inputs fills.
    pub(super) fed_columns: Vec<Range<usize>>,
    /// The nodes that each scenario computes.
    pub(super) work: u64,
    job: Arc<Job>,
    /// By [`Purpose`], and then by whether machine code is wanted.
    stages: [[OnceLock<Result<Stage>>; 2]; 3],
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Means,
    Rows,
    /// The rows of gammas that are not bumped.
    Curvature,
}

impl From<Gradients> for Purpose {
    fn from(gradients: Gradients) -> Self {
        if gradients == Gradients::Summed { Self::Means } else { Self::Rows }
    }
}

/// A job, and what runs it.
pub(super) struct Stage {
    pub(super) job: Arc<Job>,
    pub(super) executor: Executor,
}

impl Request {
    pub(super) fn prepare(&self, tape: &Tape) -> Result<Prepared> {
        let target = self.options.instruction_set.target()?;
        let names = &tape.input_names;
        let (mut fed, mut fed_columns, mut is_fed) =
            (Vec::new(), Vec::new(), vec![false; names.len()]);
        for table in &self.fed {
            let start = tape.num_draws() + fed.len();
            for name in table {
                fed.extend(names.span(name)?);
            }
            fed_columns.push(start..tape.num_draws() + fed.len());
        }
        if fed_columns.iter().any(Range::is_empty) {
            return Err(Error::setting("a table of inputs needs at least one column"));
        }
        if let Some(&twice) = fed.iter().find(|&&input| std::mem::replace(&mut is_fed[input], true))
        {
            return Err(Error::DuplicateName { kind: "input", name: names[twice].clone() });
        }
        let rows = names.positions(&self.gammas)?;
        let wanted = self.wanted_inputs(tape, &rows)?;
        let (tape, distributions) = self.chosen_outputs(tape)?;
        let num_reported = tape.output_names.len();
        let numbers = num_reported.saturating_mul(wanted.len()).saturating_mul(1 + rows.len());
        let gammas = if rows.is_empty() { "" } else { ", with its gammas," };
        let what =
            format!("a Jacobian of {num_reported} outputs by {} inputs{gammas}", wanted.len());
        Limit::Sensitivities.check(numbers, what)?;

        tape.check_differentiable(&tape.moved_by(&wanted), 1)?;
        let varying = tape.varying_with(&fed);
        let jumps = tape.breaks(Break::Jump, &wanted, &varying, &tape.output_nodes[..num_reported]);
        let mut job = Job { tape, num_reported, fed, wanted, gradients: Gradients::Summed };
        let gammas = gamma::rows(&mut job, &rows, &varying)?;
        let Job { tape, wanted, .. } = &job;
        Ok(Prepared {
            source: Source::new(&tape.draws, target),
            options: self.options.clone(),
            target,
            layout: Arc::new(Layout {
                outputs: tape.output_names.clone(),
                inputs: names.subset(wanted)?,
                all_inputs: names.clone(),
                gammas,
            }),
            distributions,
            jumps: tape.lines_of(&jumps),
            fed_columns,
            work: varying.iter().filter(|&&varies| varies).count().max(1) as u64,
            job: Arc::new(job),
            stages: Default::default(),
        })
    }

    /// Those that have sensitivities, which the `rows` of gammas must.
    fn wanted_inputs(&self, tape: &Tape, rows: &[usize]) -> Result<Vec<usize>> {
        let mut wanted = match &self.wanted {
            Some(wanted) => tape.input_names.positions(wanted)?,
            None => {
                let mut own = vec![true; tape.num_inputs()];
                tape.decisions.iter().for_each(|decision| own[decision.inputs()].fill(false));
                (0..own.len()).filter(|&input| own[input]).collect()
            }
        };
        let missing = Vec::from_iter(rows.iter().filter(|input| !wanted.contains(input)));
        wanted.extend(missing);
        Ok(wanted)
    }

    /// The tape with the outputs to report, and then those whose distributions are kept. Only the
    /// former have their names on it, so it gives the others' too.
    fn chosen_outputs(&self, tape: &Tape) -> Result<(Tape, Vec<String>)> {
        let all = || if self.sums.is_empty() { tape.output_names.to_vec() } else { Vec::new() };
        let (mut tape, mut chosen) =
            (Cow::Borrowed(tape), self.outputs.clone().unwrap_or_else(all));
        for sum in &self.sums {
            sum.append_to(tape.to_mut())?;
            chosen.push(sum.name.clone());
        }
        let kept = tape.output_names.positions(&self.distributions)?;
        let raw = tape.output_nodes.clone();
        for control in &self.controls {
            control.apply_to(tape.to_mut(), &raw)?;
            chosen.extend(control.names().cloned());
        }
        let chosen = tape.output_names.positions(&chosen)?;
        if chosen.is_empty() {
            return Err(Error::NoOutput);
        }
        let reported = chosen.iter().map(|&output| tape.output_nodes[output]);
        let nodes = Vec::from_iter(reported.chain(kept.iter().map(|&output| raw[output])));
        let output_names = tape.output_names.subset(&chosen)?;
        let distributions = kept.iter().map(|&output| tape.output_names[output].clone()).collect();
        Ok((tape.with_outputs(&nodes).with_output_names(output_names), distributions))
    }
}

impl WeightedSum {
    fn append_to(&self, tape: &mut Tape) -> Result<()> {
        let mut total = None;
        for (output, weight) in &self.terms {
            check_finite(*weight, || format!("the weight of `{output}`"))?;
            let node = tape.output_nodes[tape.output_names.position(output)?];
            let line = tape.line(node as usize);
            let weight = tape.push_constant(*weight, line);
            let term = tape.push(Op::Mul, &[weight, node], line);
            total = Some(total.map_or(term, |total| tape.push(Op::Add, &[total, term], line)));
        }
        let empty = || Error::setting(format!("the weighted sum `{}` has no terms", self.name));
        tape.output_nodes.push(total.ok_or_else(empty)?);
        tape.output_names.push(&self.name)
    }
}

impl Prepared {
    /// The tape, with the chosen outputs alone.
    pub(super) fn tape(&self) -> &Tape {
        &self.job.tape
    }

    pub(super) fn job(&self) -> &Job {
        &self.job
    }

    pub(super) fn all_alike(&self) -> bool {
        self.job.num_given() == 0
    }

    /// What a whole run of this many scenarios takes. Compiles on first use.
    pub(super) fn stage(&self, purpose: Purpose, scenarios: u64) -> Result<&Stage> {
        if self.options.engine == Engine::Gpu {
            gpu::check_not_forked()?;
        }
        let jit = self.options.wants_jit(if self.all_alike() { 1 } else { scenarios }, self.work);
        cached(&self.stages[purpose as usize][usize::from(jit)], || {
            let gradients = Gradients::PerScenario;
            let job = match purpose {
                Purpose::Means => Arc::clone(&self.job),
                Purpose::Rows => Arc::new(Job { gradients, ..Job::clone(&self.job) }),
                Purpose::Curvature => Arc::new(gamma::curvature(&self.job, &self.layout.gammas)?),
            };
            Ok(Stage { executor: self.options.executor(&job, self.work, jit)?, job })
        })
    }
}
