//! A run for each of a set of shocks, on common draws.

use crate::{
    Error, Report, Result, Shock, Simulation, Warning,
    simulate::{
        execute::means::Tally,
        report::assemble::estimates,
        statistics::{
            moments::Moments,
            reduction_tree::{Forest, Subtree},
        },
    },
};

/// A change's error comes from the spread of up to this many parts of the run, and of over half as many.
const PARTS: u64 = 128;

/// What [`Simulation::ladder`] gives. It prints as a table, and serializes as JSON.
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

impl Simulation<'_> {
    /// Runs once as it is, and once under each of `shocks`, on the same draws and one compiled
    /// program. Differences are then far more exact than the means themselves.
    ///
    /// ```
    /// use respool::{Shock, Simulation, models::Model};
    ///
    /// let tape = Model::European.record()?;
    /// let shocks = [-0.01, 0.01].map(|share| Shock::relative("spot", share));
    /// let ladder = Simulation::new(&tape).ladder(&shocks)?;
    /// let gain = ladder.rungs()[1].change.value("price")?;
    /// assert!((gain.value - 0.608).abs() < 0.01 && gain.std_error < Some(0.003));
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn ladder(&self, shocks: &[Shock]) -> Result<Ladder> {
        let asked = self.fixed_count("a ladder")?;
        let blame = |shock: &Shock, error| match error {
            Error::Cancelled | Error::UnknownName { .. } => error,
            _ => Error::InShock { shock: shock.to_string(), error: Box::new(error) },
        };
        // Now, rather than after the runs before it.
        for shock in shocks {
            shock.applied_to(self).map_err(|error| blame(shock, error))?;
        }
        let passes = 1 + shocks.len() as u64;
        let (base, base_parts) = self.run_in_parts(asked, &self.inputs, [0, passes])?;
        let rung = |pass, shock: &Shock| {
            let (report, parts) =
                self.run_in_parts(asked, &shock.applied_to(self)?, [pass, passes])?;
            let mut moments = vec![Moments::default(); report.estimates.len()];
            for (part, base) in parts.iter().zip(&base_parts) {
                for (all, (own, base)) in
                    moments.iter_mut().zip(part.moments.iter().zip(&base.moments))
                {
                    *all = all.merge(Moments { mean: own.mean - base.mean, spread: 0.0, ..*own });
                }
            }
            let exact = self.prepared()?.all_alike();
            let estimates = estimates(&report.layout, &moments, [parts.len() as u64; 2], exact)?;
            let change = Report { estimates, distributions: Vec::new(), ..report.clone() };
            Ok(Rung { shock: shock.clone(), report, change })
        };
        let rungs =
            (1..).zip(shocks).map(|(pass, shock)| rung(pass, shock).map_err(|e| blame(shock, e)));
        Ok(Ladder { rungs: rungs.collect::<Result<_>>()?, base })
    }

    /// The report at these `inputs`, and the independent parts that it is made of.
    fn run_in_parts(
        &self,
        asked: Option<u64>,
        inputs: &[f64],
        passes: [u64; 2],
    ) -> Result<(Report, Vec<Subtree>)> {
        let mut run = self.start_all(asked, inputs)?;
        run.passes = passes;
        let groups = run.statistical_groups();
        let largest =
            groups.per_scramble().unwrap_or(groups.len().div_ceil(PARTS).next_power_of_two());
        let Tally { forest: parts, distributions } =
            self.tally(&run, &groups, 0..groups.len(), largest)?;
        let forest = Forest::default().append(parts.clone(), &groups, u64::MAX);
        Ok((self.report(&run, Tally { forest, distributions })?, parts.0))
    }
}
