//! Second derivatives of the means.
//!
//! Where an input moves no kink, they are the sensitivities of its own sensitivity's tape. Where it
//! does, each scenario's curvature misses the kink, so the gradient is bumped on the same draws.

use std::ops::Range;

use super::{Simulation, crossings, layout::GammaRow, progress::Meter, request::Purpose, run::Run};
use crate::{
    Error, Result,
    compile::Job,
    engines::{Replayer, Worker},
    io::all_finite,
    num::Break,
    tape::Names,
    tape::owned,
};

impl Simulation<'_> {
    /// The usual share of an input by which [`gamma`](Self::gamma) bumps it.
    pub const DEFAULT_GAMMA_BUMP: f64 = 0.01;

    /// Also computes the derivative of every sensitivity in each of these inputs: their gammas and
    /// cross-gammas. An array's name stands for all its entries.
    ///
    /// It takes second-order adjoints, unless the input moves a kink such as `max`. Then it takes
    /// central differences of the adjoints, on the same draws.
    ///
    /// ```
    /// let tape = respool::models::Model::European.record()?;
    /// let report = respool::Simulation::new(&tape).scenarios(1_000_000).gamma(["spot"]).run()?;
    /// assert!((report.gamma("price", "spot", "spot")?.value - 0.0193).abs() < 0.0005);
    /// assert!((report.gamma("price", "spot", "vol")?.value + 0.097).abs() < 0.02);
    /// # Ok::<(), respool::Error>(())
    /// ```
    pub fn gamma(self, inputs: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.recompile(|request| request.gammas = owned(inputs))
    }

    /// The share of its value by which an input is bumped either way, or of 0.01 if it is zero. The
    /// bias grows with its square, and the standard error with one over its root.
    pub fn gamma_bump(self, share: f64) -> Self {
        Self { gamma_bump: share, ..self }
    }
}

pub(super) fn check_bump(share: f64) -> Result<()> {
    if (1e-10..1.0).contains(&share) {
        return Ok(());
    }
    Err(Error::setting(format!("the bump for gamma is {share}, but must be from 1e-10 to under 1")))
}

/// The rows for these `inputs`, which the job wants. If any is bumped, the job gets one more output,
/// of [`crossings`].
pub(super) fn rows(job: &mut Job, inputs: &[usize], varying: &[bool]) -> Result<Vec<GammaRow>> {
    let Job { tape, wanted, fed, .. } = &*job;
    let kinks = |inputs: &[usize]| {
        tape.breaks(Break::Kink, inputs, varying, &tape.output_nodes[..job.num_reported])
    };
    let row = |&input: &usize| {
        let kinks = kinks(&[input]);
        if let Some(at) = tape.lines_of(&kinks).first().filter(|_| fed.contains(&input)) {
            return Err(Error::setting(format!(
                "{at}: gamma in `{}` needs a bump because of this kink, but that input varies by scenario",
                tape.input_names[input]
            )));
        }
        let input = wanted.iter().position(|&other| other == input).unwrap_or_default();
        Ok(GammaRow { input, bumped: !kinks.is_empty(), kinks: crossings::count(tape, &kinks) })
    };
    let rows: Vec<_> = inputs.iter().map(row).collect::<Result<_>>()?;
    if rows.iter().any(|row| row.bumped) {
        let kinks = kinks(inputs);
        crossings::add_output(&mut job.tape, &kinks);
    }
    Ok(rows)
}

/// The job whose outputs are each reported one's slopes in the `rows` that are not bumped.
pub(super) fn curvature(job: &Job, rows: &[GammaRow]) -> Result<Job> {
    let smooth =
        Vec::from_iter(rows.iter().filter(|row| !row.bumped).map(|row| job.wanted[row.input]));
    // Numbers, since the model's own names may be those of derivatives already.
    let numbers = Vec::from_iter((0..job.num_reported).map(|output| output.to_string()));
    let reported = job.tape.with_outputs(&job.tape.output_nodes[..job.num_reported]);
    let slopes =
        reported.with_output_names(Names::from_list("output", &numbers)?).slopes(&smooth)?;
    let tape = slopes.with_outputs(&slopes.output_nodes[job.num_reported..]);
    tape.check_differentiable(&tape.moved_by(&job.wanted), 1)?;
    let (fed, wanted) = (job.fed.clone(), job.wanted.clone());
    Ok(Job { num_reported: tape.num_outputs(), tape, fed, wanted, gradients: job.gradients })
}

impl Simulation<'_> {
    /// The inputs on either side of each bumped row. Exercises that are open in `inputs` are
    /// regressed again there: a rule that is held would be off by as much as the bump.
    pub(super) fn bumps(&self, run: &Run, inputs: &[f64]) -> Result<Vec<[Vec<f64>; 2]>> {
        let Job { tape, wanted, .. } = run.prepared.job();
        let sides = |row: &GammaRow| {
            let (input, value) = (wanted[row.input], inputs[wanted[row.input]]);
            let step = self.gamma_bump * if value == 0.0 { 0.01 } else { value.abs() };
            let side = |moved: f64| {
                let mut own = [inputs, &run.inputs[inputs.len()..]].concat();
                own[input] = moved;
                self.regress_open(tape, &mut own).map(|()| own)
            };
            Ok([side(value + step)?, side(value - step)?])
        };
        run.prepared.layout.gammas.iter().filter(|row| row.bumped).map(sides).collect()
    }
}

/// A group's sums of the sensitivities, and its last output in each scenario.
type Sums = (Vec<f64>, Vec<f64>);

impl Run<'_> {
    /// For each of `groups`, the sums of the gammas in the order of the layout, and then those of
    /// each row's crossings.
    pub(super) fn gamma_sums(&self, groups: &[Range<u64>], meter: &Meter) -> Result<Vec<Vec<f64>>> {
        let (layout, Job { tape, wanted, .. }) = (&self.prepared.layout, self.prepared.job());
        let num_smooth = layout.gammas.len() - self.bumps.len();
        let curvatures = match num_smooth {
            0 => Vec::new(),
            _ => self.sums_at(Purpose::Curvature, &self.inputs, groups, meter)?,
        };
        let (mut all, mut smooth) = (vec![(Vec::new(), Vec::new()); groups.len()], 0);
        for (number, row) in layout.gammas.iter().enumerate() {
            if !row.bumped {
                for ((sums, crossed), (curvature, _)) in all.iter_mut().zip(&curvatures) {
                    sums.extend(
                        curvature.chunks(wanted.len()).skip(smooth).step_by(num_smooth).flatten(),
                    );
                    crossed.extend([0.0; 2]);
                }
                smooth += 1;
                continue;
            }
            let (input, [high, low]) = (wanted[row.input], &self.bumps[number - smooth]);
            let at = |inputs: &[f64]| {
                self.sums_at(Purpose::Means, inputs, groups, meter).map_err(|error| {
                    let shock =
                        format!("{} = {}, for gamma", tape.input_names[input], inputs[input]);
                    match error {
                        Error::Cancelled => error,
                        _ => Error::InShock { shock, error: Box::new(error) },
                    }
                })
            };
            let sides = at(high)?.into_iter().zip(at(low)?);
            for ((sums, crossed), ((up, up_sides), (down, down_sides))) in all.iter_mut().zip(sides)
            {
                sums.extend(
                    up.iter().zip(down).map(|(up, down)| (up - down) / (high[input] - low[input])),
                );
                crossed.extend(crossings::sums(&up_sides, &down_sides));
            }
        }
        Ok(all.into_iter().map(|(sums, crossed)| [sums, crossed].concat()).collect())
    }

    /// A replayer lasts only for these groups, so that memory does not grow with the rows.
    fn sums_at(
        &self,
        purpose: Purpose,
        inputs: &[f64],
        groups: &[Range<u64>],
        meter: &Meter,
    ) -> Result<Vec<Sums>> {
        let stage = self.prepared.stage(purpose, self.num_scenarios)?;
        let (job, end) = (&stage.job, stage.job.tape.num_outputs());
        match stage.executor.replayer(inputs)? {
            Replayer::Cpu(mut worker) => {
                groups.iter().map(|group| self.cpu_sums(job, &mut *worker, group.clone())).collect()
            }
            Replayer::Gpu(mut pass) => {
                let sides = if matches!(purpose, Purpose::Means) { end - 1..end } else { 0..0 };
                let summaries = pass.summarise(groups, sides, &self.device_feed(meter))?;
                let sums = summaries.into_iter().map(|mut own| {
                    let finite = own.moments.iter().all(|[mean, _]| mean.is_finite());
                    (unless_failed(own.sums, finite), own.kept.pop().unwrap_or_default())
                });
                Ok(sums.collect())
            }
        }
    }

    fn cpu_sums(&self, job: &Job, worker: &mut dyn Worker, group: Range<u64>) -> Result<Sums> {
        let (mut finite, mut last) = (true, Vec::new());
        self.over_cpu_blocks(job, worker, group, 0..0, |block| {
            finite &= (0..job.num_reported).all(|output| all_finite(block.column(output)));
            last.extend_from_slice(block.column(job.tape.num_outputs() - 1));
        })?;
        let mut sums = vec![0.0; job.num_sensitivities()];
        worker.take_sums(&mut sums);
        Ok((unless_failed(sums, finite), last))
    }
}

/// An output may be NaN with slopes that a zero has absorbed, so its sums must fail with it.
fn unless_failed(mut sums: Vec<f64>, outputs_are_finite: bool) -> Vec<f64> {
    if !outputs_are_finite {
        sums.fill(f64::NAN);
    }
    sums
}
