//! From the sums of a whole run, in one piece or in shards, to its report.

use std::sync::Arc;

use crate::{
    Error, Estimate, Report, Result, Simulation, SourceLine, Warning,
    compile::Gradients,
    sample::Design,
    simulate::{
        estimators::crossings,
        execute::{means::Tally, pass::Run},
        plan::layout::Layout,
        shard::{Header, Identity},
        statistics::moments::Moments,
    },
};

impl Simulation<'_> {
    /// That of the only shard of a run, without its checksums.
    pub(crate) fn header(&self, run: &Run) -> Result<Header> {
        let (prepared, executor) = (run.prepared, &run.stage(Gradients::Summed)?.executor);
        let (job, layout) = (prepared.job(), &prepared.layout);
        let pairs = self
            .request
            .controls
            .iter()
            .flat_map(|own| own.controls.iter().map(|c| [&own.output, c]));
        let controls =
            pairs.map(|[output, control]| Ok([layout.value(output)?, layout.value(control)?]));
        let identity = Identity {
            model: 0,
            data: 0,
            outputs: layout.outputs.to_vec(),
            inputs: layout.all_inputs.iter().cloned().zip(self.inputs.iter().copied()).collect(),
            wanted: job.wanted.clone(),
            fed: job.fed.clone(),
            gammas: layout.gammas.clone(),
            gamma_bump: self.gamma_bump,
            controls: controls.collect::<Result<_>>()?,
            regression_paths: self.regression_paths,
            scenarios: run.num_scenarios,
            seed: self.seed,
            design: self.design,
            draws_given: self.given.draws.is_some(),
            precision: executor.precision(),
            all_alike: prepared.all_alike(),
            group_size: run.statistical_groups().size(),
            shards: 1,
        };
        // Only a mean's own error under Philox is the same in any order of the scenarios.
        let order_matters = !(job.wanted.is_empty() && prepared.distributions.is_empty())
            || self.design != Design::default();
        Ok(Header {
            run: identity,
            shard: 1,
            engine: executor.engine(),
            devices: executor.device_names(),
            instruction_set: prepared.options.instruction_set,
            jumps: prepared.jumps.iter().map(|at| (at.file().into(), at.line())).collect(),
            caveats: job.tape.caveats.clone(),
            bumps_hold_exercise: run.bumps_hold_exercise,
            single_unavailable: executor.precision() != prepared.options.precision,
            ordered_column: order_matters.then(|| run.feed.ordered_column()).flatten(),
        })
    }

    /// `tally` is of all the run's groups, as one tree.
    pub(crate) fn report(&self, run: &Run, tally: Tally) -> Result<Report> {
        let layout = Arc::clone(&run.prepared.layout);
        let names = run.prepared.distributions.iter().cloned();
        Ok(Report {
            threads: run.threads.count(),
            distributions: names.zip(tally.distributions).collect(),
            levels: Arc::clone(&self.levels),
            ..self.header(run)?.report(layout, &tally.forest.0[0].moments)?
        })
    }
}

impl Header {
    pub(crate) fn report(&self, layout: Arc<Layout>, moments: &[Moments]) -> Result<Report> {
        let (run, (moments, crossings)) = (&self.run, moments.split_at(layout.len_with_gammas()));
        let estimates = estimates(&layout, moments, run.groups().samples(), run.all_alike)?;
        let jumps = self
            .jumps
            .iter()
            .map(|(file, line)| Warning::Jump { at: SourceLine::new(file, *line) });
        let caveats = self.caveats.iter().map(|text| Warning::Inherited { text: text.clone() });
        let warnings = jumps
            .chain(caveats)
            .chain(run.bad_bumps(&layout, crossings))
            .chain(self.bumps_hold_exercise.then_some(Warning::HeldExercise))
            .chain(run.biased_controls(&layout, &estimates))
            .chain(self.ordered_column.clone().map(|column| Warning::OrderedRows { column }))
            .chain(self.single_unavailable.then_some(Warning::SingleUnavailable))
            .collect();
        Ok(Report {
            scenarios: run.scenarios,
            seed: run.seed,
            design: run.design,
            draws_given: run.draws_given,
            engine: self.engine,
            device: (!self.devices.is_empty()).then(|| self.devices.join(" and ")),
            instruction_set: self.instruction_set,
            precision: run.precision,
            threads: 1,
            gamma_bump: run.gamma_bump,
            distributions: Vec::new(),
            levels: Arc::default(),
            layout,
            estimates,
            warnings,
        })
    }
}

impl Identity {
    /// `crossings` has two means for each row of gammas.
    fn bad_bumps(&self, layout: &Layout, crossings: &[Moments]) -> Vec<Warning> {
        let rows = layout.gammas.iter().zip(crossings.as_chunks::<2>().0);
        let warnings = rows.filter(|(row, _)| row.bumped).filter_map(|(row, own)| {
            let means = own.map(|moments| moments.mean);
            crossings::warning(&layout.inputs[row.input], means, self.scenarios, row.kinks?)
        });
        warnings.collect()
    }

    /// For each control, the first of its numbers that chance and rounding cannot explain.
    fn biased_controls(&self, layout: &Layout, estimates: &[Estimate]) -> Vec<Warning> {
        let numbers = |output| {
            [output].into_iter().chain(layout.gradient(output)..layout.gradient(output + 1))
        };
        let is_off = |&(own, control): &(usize, usize)| {
            let rounding = self.precision.choose(1e-10, 1e-5) * estimates[own].value.abs();
            // One without any spread has had no weight, or has yet to pay.
            let error = estimates[control].std_error.filter(|&error| error > 0.0);
            let chance = error.map_or(f64::INFINITY, |error| 6.0 * error);
            estimates[control].value.abs() > chance + rounding
        };
        let off =
            |&[output, control]: &[usize; 2]| numbers(output).zip(numbers(control)).find(is_off);
        let warning = |(_, number)| Warning::BiasedControl { what: layout.describe(number) };
        self.controls.iter().filter_map(off).map(warning).collect()
    }
}

/// `samples` are those of an output, and of a derivative. If the run is `exact`, there is no error.
pub(crate) fn estimates(
    layout: &Layout,
    moments: &[Moments],
    samples: [u64; 2],
    exact: bool,
) -> Result<Vec<Estimate>> {
    let estimate = |(number, moments): (usize, &Moments)| match moments
        .estimate(samples[usize::from(number >= layout.outputs.len())])
    {
        Estimate { value, .. } if !value.is_finite() => {
            Err(Error::Overflow { what: layout.describe(number) })
        }
        Estimate { value, .. } if exact => Ok(Estimate { value, std_error: Some(0.0) }),
        estimate => Ok(estimate),
    };
    moments.iter().enumerate().map(estimate).collect()
}
