//! Second derivatives of the means.
//!
//! Where an input moves no kink, they are the sensitivities of its own sensitivity's tape. Where it
//! does, each scenario's curvature misses the kink, so the gradient is bumped on the same draws.

use std::ops::Range;

use super::{Simulation, layout::GammaRow, request::Purpose, run::Run};
use crate::{
    Error, Result, Tape,
    compile::Job,
    tape::{Break, Names},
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
    pub fn gamma(self, inputs: impl IntoIterator<Item: Into<String>>) -> Self {
        self.recompile(|request| request.gammas = inputs.into_iter().map(Into::into).collect())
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

/// How far an input of this `value` is bumped.
pub(super) fn step(value: f64, share: f64) -> f64 {
    share * if value == 0.0 { 0.01 } else { value.abs() }
}

/// The rows for these `inputs`, which the job wants.
pub(super) fn rows(job: &Job, inputs: &[usize], varying: &[bool]) -> Result<Vec<GammaRow>> {
    let Job { tape, wanted, fed, .. } = job;
    let row = |&input: &usize| {
        let outputs = &tape.output_nodes[..job.num_reported];
        let kinks = tape.breaks(Break::Kink, &[input], varying, outputs);
        if let Some(at) = tape.lines_of(&kinks).first().filter(|_| fed.contains(&input)) {
            return Err(Error::setting(format!(
                "{at}: gamma in `{}` needs a bump because of this kink, but that input varies by scenario",
                tape.input_names[input]
            )));
        }
        let input = wanted.iter().position(|&other| other == input).unwrap_or_default();
        let bent = tape.downstream(kinks);
        let kinked = (0..outputs.len()).filter(|&output| bent[outputs[output] as usize]).collect();
        Ok(GammaRow { input, kinked })
    };
    inputs.iter().map(row).collect()
}

/// The job whose outputs are each reported one's slopes in the `rows` that are not bumped.
pub(super) fn curvature(job: &Job, rows: &[GammaRow]) -> Result<Job> {
    let smooth =
        Vec::from_iter(rows.iter().filter(|row| !row.is_bumped()).map(|row| job.wanted[row.input]));
    // Numbers, since the model's own names may be those of derivatives already.
    let numbers = Vec::from_iter((0..job.num_reported).map(|output| output.to_string()));
    let reported = job.tape.with_outputs(&job.tape.output_nodes[..job.num_reported]);
    let slopes =
        Tape { output_names: Names::from_list("output", &numbers)?, ..reported }.slopes(&smooth)?;
    let tape = slopes.with_outputs(&slopes.output_nodes[job.num_reported..]);
    tape.check_differentiable(&tape.moved_by(&job.wanted), 1)?;
    let (fed, wanted) = (job.fed.clone(), job.wanted.clone());
    Ok(Job { num_reported: tape.num_outputs(), tape, fed, wanted, gradients: job.gradients })
}

impl Run<'_> {
    /// The sums of the gammas over a group, in the order of the layout.
    pub(super) fn gamma_sums(&self, group: &Range<u64>) -> Result<Vec<f64>> {
        let (layout, wanted) = (&self.prepared.layout, &self.prepared.job().wanted);
        let num_smooth = layout.gammas.iter().filter(|row| !row.is_bumped()).count();
        let curvature = match num_smooth {
            0 => Vec::new(),
            _ => self.sums_at(Purpose::Curvature, &self.inputs, group)?,
        };
        let (mut sums, mut smooth) = (Vec::new(), 0);
        for row in &layout.gammas {
            if !row.is_bumped() {
                sums.extend(
                    curvature.chunks(wanted.len()).skip(smooth).step_by(num_smooth).flatten(),
                );
                smooth += 1;
                continue;
            }
            let (input, mut inputs) = (wanted[row.input], self.inputs.clone());
            let step = step(inputs[input], self.gamma_bump);
            let [low, high] = [inputs[input] - step, inputs[input] + step];
            let mut at = |value| {
                inputs[input] = value;
                self.sums_at(Purpose::Means, &inputs, group)
            };
            sums.extend(
                at(high)?.iter().zip(at(low)?).map(|(up, down)| (up - down) / (high - low)),
            );
        }
        Ok(sums)
    }

    /// A worker lasts one group, so that memory does not grow with the rows.
    fn sums_at(&self, purpose: Purpose, inputs: &[f64], group: &Range<u64>) -> Result<Vec<f64>> {
        let stage = self.prepared.stage(purpose, self.num_scenarios)?;
        let (mut worker, job) = (stage.kernel.worker(inputs)?, &stage.job);
        let mut finite = true;
        self.over_blocks(job, &mut *worker, group.clone(), 0..0, |block| {
            finite &=
                (0..job.num_reported).all(|output| crate::io::all_finite(block.column(output)));
        })?;
        let mut sums = vec![0.0; job.num_sensitivities()];
        worker.take_sums(&mut sums);
        // An output may be NaN with slopes that a zero has absorbed.
        Ok(if finite { sums } else { vec![f64::NAN; sums.len()] })
    }
}
