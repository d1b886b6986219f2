//! The settings that decide what is compiled, and what compiling them gives.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::layout::Layout;
use crate::{
    Error, Op, Result, Tape,
    compile::{Gradients, Job},
    engines::{Kernel, Options},
    error::{cached, check_finite},
    lanes::Target,
    sample::Sampler,
};

/// Each has its statistics in every group, so more would take many gigabytes.
const MAX_SENSITIVITIES: usize = 1 << 24;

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
    pub(super) options: Options,
}

#[derive(Clone, Debug)]
pub(super) struct WeightedSum {
    pub(super) name: String,
    pub(super) terms: Vec<(String, f64)>,
}

/// Everything about a run that does not depend on the inputs' values, the seed or the count.
pub(super) struct Prepared {
    pub(super) sampler: Sampler,
    pub(super) options: Options,
    pub(super) target: Target,
    pub(super) layout: Layout,
    /// The given columns that each table of inputs fills.
    pub(super) fed_columns: Vec<Range<usize>>,
    /// The nodes that each scenario computes.
    pub(super) work: u64,
    job: Arc<Job>,
    /// By [`Gradients`], and then by whether machine code is wanted.
    stages: [[OnceLock<Result<Stage>>; 2]; 2],
}

/// A job, and its kernel.
pub(super) struct Stage {
    pub(super) job: Arc<Job>,
    pub(super) kernel: Box<dyn Kernel>,
}

impl Request {
    pub(super) fn prepare(&self, tape: &Tape) -> Result<Prepared> {
        let target = self.options.instruction_set.target()?;
        let tape = self.chosen_outputs(tape)?;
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
        let wanted = match &self.wanted {
            Some(wanted) => names.positions(wanted)?,
            None => (0..tape.num_inputs()).collect(),
        };
        if tape.num_outputs().saturating_mul(wanted.len()) > MAX_SENSITIVITIES {
            let what =
                format!("a Jacobian of {} outputs by {} inputs", tape.num_outputs(), wanted.len());
            return Err(Error::TooLarge { what });
        }

        tape.check_differentiable(&tape.moved_by(&wanted), 1)?;
        let varying = tape
            .downstream(fed.iter().map(|&i| tape.input_nodes[i]).chain(tape.draw_nodes.clone()));

        Ok(Prepared {
            sampler: Sampler::new(&tape.draws, target),
            options: self.options,
            target,
            layout: Layout {
                outputs: tape.output_names.clone(),
                inputs: names.subset(&wanted)?,
                all_inputs: names.clone(),
            },
            fed_columns,
            work: varying.iter().filter(|&&varies| varies).count().max(1) as u64,

            job: Arc::new(Job { tape, fed, wanted, gradients: Gradients::Summed }),
            stages: Default::default(),
        })
    }

    fn chosen_outputs(&self, tape: &Tape) -> Result<Tape> {
        if self.sums.is_empty() {
            return tape.keep_outputs(self.outputs.as_deref().unwrap_or(tape.output_names()));
        }
        let mut tape = tape.clone();
        let mut chosen = self.outputs.clone().unwrap_or_default();
        for sum in &self.sums {
            sum.append_to(&mut tape)?;
            chosen.push(sum.name.clone());
        }
        tape.keep_outputs(&chosen)
    }
}

impl WeightedSum {
    fn append_to(&self, tape: &mut Tape) -> Result<()> {
        let mut total = None;
        for (output, weight) in &self.terms {
            check_finite(*weight, || format!("the weight of `{output}`"))?;
            let node = tape.output_nodes[tape.output_names.position(output)?];
            let line = tape.lines[node as usize];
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
    pub(super) fn stage(&self, gradients: Gradients, scenarios: u64) -> Result<&Stage> {
        let jit = self.options.wants_jit(if self.all_alike() { 1 } else { scenarios }, self.work);
        cached(&self.stages[gradients as usize][usize::from(jit)], || {
            let job = match gradients {
                Gradients::Summed => Arc::clone(&self.job),
                Gradients::PerScenario => Arc::new(Job { gradients, ..Job::clone(&self.job) }),
            };
            Ok(Stage { kernel: self.options.kernel(&job, jit)?, job })
        })
    }
}
