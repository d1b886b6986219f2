//! A run for each of a set of shocks, on common draws.

use crate::{
    Error, Report, Result, Shock, Warning,
    simulate::{
        execute::{
            means::{MeansPass, Tally},
            pass::PassPosition,
        },
        plan::groups::SampleCounts,
        report::assemble::to_estimates,
        settings::SimulationSettings,
        statistics::{
            moments::Moments,
            reduction_tree::{ReductionTree, Subtree},
        },
    },
};

/// A change's error comes from the spread of up to this many parts of the run, and of over half as many.
const MOST_SECTIONS: u64 = 128;

/// What [`Simulation::ladder`](crate::Simulation::ladder) gives. It prints as a table, and serializes as JSON.
#[derive(Clone, Debug)]
pub struct Ladder {
    base: Report,
    rungs: Vec<Rung>,
}

/// One shock of a [`Ladder`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rung {
    /// The shock.
    pub shock: Shock,
    /// What a run at the shocked inputs gives, to the bit.
    pub report: Report,
    /// Each of its means less that without a shock, with the standard error of the difference.
    pub change: Report,
}

impl Ladder {
    pub(crate) fn run(settings: &SimulationSettings, shocks: &[Shock]) -> Result<Self> {
        let asked = settings.fixed_count("a ladder")?;
        let blame = |shock: &Shock, error| match error {
            Error::Cancelled | Error::UnknownName { .. } => error,
            _ => Error::InShock { shock: shock.to_string(), error: Box::new(error) },
        };
        // Now, rather than after the runs before it.
        for shock in shocks {
            shock.applied_to(settings).map_err(|error| blame(shock, error))?;
        }
        let total = 1 + shocks.len() as u64;
        let (base, base_sections) =
            run_in_sections(settings, asked, &settings.inputs, PassPosition { before: 0, total })?;
        let rung = |before, shock: &Shock| {
            let (report, sections) = run_in_sections(
                settings,
                asked,
                &shock.applied_to(settings)?,
                PassPosition { before, total },
            )?;
            let mut moments = vec![Moments::default(); report.estimates.len()];
            for (section, base) in sections.iter().zip(&base_sections) {
                for (all, (own, base)) in
                    moments.iter_mut().zip(section.moments.iter().zip(&base.moments))
                {
                    *all = all.merge(Moments {
                        mean: own.mean - base.mean,
                        root_sum_squares: 0.0,
                        ..*own
                    });
                }
            }
            let exact = settings.plan()?.all_alike();
            let estimates = to_estimates(
                &report.layout,
                &moments,
                SampleCounts::both(sections.len() as u64),
                exact,
            )?;
            let change = report.with_estimates(estimates);
            Ok(Rung { shock: shock.clone(), report, change })
        };
        let rungs = (1..)
            .zip(shocks)
            .map(|(before, shock)| rung(before, shock).map_err(|e| blame(shock, e)));
        Ok(Self { rungs: rungs.collect::<Result<_>>()?, base })
    }

    /// The report without a shock.
    pub fn base(&self) -> &Report {
        &self.base
    }

    /// Each shock's, in order.
    pub fn rungs(&self) -> &[Rung] {
        &self.rungs
    }

    /// The warnings of all its reports, each once.
    pub fn warnings(&self) -> Vec<&Warning> {
        let mut distinct = Vec::new();
        for report in [&self.base].into_iter().chain(self.rungs.iter().map(|rung| &rung.report)) {
            distinct.extend(Vec::from_iter(
                report.warnings.iter().filter(|new| !distinct.contains(new)),
            ));
        }
        distinct
    }
}

/// The report at these `inputs`, and the independent parts that it is made of.
fn run_in_sections(
    settings: &SimulationSettings,
    asked: Option<u64>,
    inputs: &[f64],
    position: PassPosition,
) -> Result<(Report, Vec<Subtree>)> {
    let mut means = MeansPass::new(settings, asked, inputs)?;
    means.pass.position = position;
    let groups = &means.groups;
    let largest =
        groups.per_scramble().unwrap_or(groups.len().div_ceil(MOST_SECTIONS).next_power_of_two());
    let Tally { tree: sections, distributions } = means.tally(0..groups.len(), largest)?;
    let tree = ReductionTree::default().append(sections.clone(), groups, u64::MAX);
    Ok((Report::of_run(&means, Tally { tree, distributions })?, sections.subtrees))
}
