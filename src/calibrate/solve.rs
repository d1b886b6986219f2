//! Finding the parameters, and checking that the quotes determine them.

use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt, TerminationReason};
use nalgebra::{DMatrix, DVector};

use super::{
    Fit,
    equations::{Equations, Goal},
};
use crate::{Error, Result, Tape, Warning};

/// Condition numbers from which a fit has a warning, and from which it fails.
const NEARLY_SINGULAR: f64 = 1e5;
const SINGULAR: f64 = 1e12;

/// Fits some inputs of a tape, the parameters, so that its outputs are zero or as small as can be.
///
/// The outputs are residuals, such as a model's price less a quote, and the other inputs are the
/// quotes. The search starts from the parameters' values, and uses the tape's own Jacobian.
///
/// ```
/// use respool::{Calibration, record};
///
/// let bond = record(|rec| {
///     let (rate, quote) = (rec.input("rate", 0.0), rec.input("bond", 0.95));
///     rec.output("error", (-2.0 * rate).exp() - quote);
/// })?;
/// let fit = Calibration::new(&bond, &["rate"])?.root()?;
/// assert!((fit.get("rate")?[0] + 0.95_f64.ln() / 2.0).abs() < 1e-15);
///
/// // Any model of `rate`, as one of `bond`.
/// let longer = record(|rec| rec.output("price", (-4.0 * rec.input("rate", 0.0)).exp()))?;
/// let by_quote = fit.by_quote(&longer)?;
/// assert_eq!(by_quote.input_names(), ["bond"]);
/// assert!((by_quote.gradient(&[0.95_f64])?[0] - 2.0 * 0.95).abs() < 1e-14);
/// # Ok::<(), respool::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Calibration(Equations);

impl Calibration {
    /// For a tape without draws. An array's name stands for all its entries.
    pub fn new(residuals: &Tape, parameters: &[impl AsRef<str>]) -> Result<Self> {
        if residuals.num_draws() > 0 {
            return Err(Error::setting("a calibration's residuals cannot have draws"));
        }
        let parameters = residuals.input_names.positions(parameters)?;
        let (unknowns, equations) = (parameters.len(), residuals.num_outputs());
        if !(1..=equations).contains(&unknowns) {
            return Err(Error::setting(format!(
                "{equations} residuals determine from 1 to {equations} parameters, not {unknowns}"
            )));
        }
        let (tape, inputs) = (residuals.optimize(), residuals.input_values.clone());
        Ok(Self(Equations { tape, goal: Goal::Root, parameters, inputs }))
    }

    /// Changes a quote, or the start of a parameter.
    pub fn set(&mut self, input: &str, value: f64) -> Result<&mut Self> {
        self.set_array(input, &[value])
    }

    /// Changes every entry of an array. On an error, none changes.
    pub fn set_array(&mut self, input: &str, values: &[f64]) -> Result<&mut Self> {
        let span = self.0.tape.check_assignment(input, values)?;
        self.0.inputs[span].copy_from_slice(values);
        Ok(self)
    }

    /// The parameters at which every residual is zero. There must be as many of each.
    pub fn root(&self) -> Result<Fit> {
        let (unknowns, equations) = (self.0.parameters.len(), self.0.tape.num_outputs());
        if unknowns != equations {
            return Err(Error::setting(format!(
                "a root needs as many parameters as residuals, not {unknowns} for {equations}; \
                 use `least_squares`"
            )));
        }
        self.solve(Goal::Root)
    }

    /// The parameters at which the sum of the squared residuals is least, near the start.
    pub fn least_squares(&self) -> Result<Fit> {
        self.solve(Goal::LeastSquares)
    }

    fn solve(&self, goal: Goal) -> Result<Fit> {
        let start = Equations { goal, ..self.0.clone() };
        start
            .tape
            .check_differentiable(&start.tape.active, if goal == Goal::Root { 1 } else { 2 })?;
        start.finite_residuals()?;
        let (mut found, report) = LevenbergMarquardt::new().with_patience(200).minimize(start);
        let (residuals, jacobian) = (found.finite_residuals()?, found.finite_jacobian()?);
        let stuck = |found: &Equations, why: &str| {
            let worst = residuals.iamax();
            let (name, size) = (&found.tape.output_names[worst], residuals[worst]);
            found.failure(format!("{why}; the largest residual is `{name}`, which is {size:.3e}"))
        };
        if report.termination == TerminationReason::LostPatience {
            return Err(stuck(&found, "it did not converge"));
        }

        let scales =
            DVector::from_iterator(jacobian.ncols(), jacobian.column_iter().map(|c| c.norm()));
        let (condition, weakest) = conditioning(&jacobian, &scales);
        if condition.is_nan() || condition > SINGULAR {
            let why = format!("the residuals do not determine `{}` here", found.name(weakest));
            return Err(stuck(&found, &why));
        }
        let Some(inverse) = polish(&mut found, &scales, condition) else {
            let why = if goal == Goal::Root {
                "it found no root"
            } else {
                "it stopped short of a minimum"
            };
            return Err(stuck(&found, why));
        };
        let parameter = found.name(weakest).into();
        let warning = (condition > NEARLY_SINGULAR)
            .then_some(Warning::NearlySingular { condition, parameter });
        Fit::new(found, inverse, scales, Vec::from_iter(warning))
    }
}

/// The condition number of the Jacobian with its columns divided by their `scales`, and the
/// parameter with the most weight in its weakest direction.
fn conditioning(jacobian: &DMatrix<f64>, scales: &DVector<f64>) -> (f64, usize) {
    if let Some(idle) = scales.iter().position(|scale| !scale.is_normal()) {
        return (f64::INFINITY, idle);
    }
    let scaled = jacobian.map_with_location(|_, j, slope| slope / scales[j]);
    let Some(svd) = scaled.try_svd(false, true, f64::EPSILON, 100_000) else {
        return (f64::NAN, 0);
    };
    let (weakest, least) = svd.singular_values.argmin();
    let parameter = svd.v_t.map_or(0, |directions| directions.row(weakest).transpose().iamax());
    (svd.singular_values.max() / least, parameter)
}

/// Newton's steps on the conditions, since the search stops when the sum of squares does, at half
/// the digits. If they settle at a root or a minimum, gives the inverse of the conditions' slopes.
fn polish(found: &mut Equations, scales: &DVector<f64>, condition: f64) -> Option<DMatrix<f64>> {
    let size = |step: &DVector<f64>| step.component_mul(scales).norm();
    // What the residuals are made of, and so the size of their rounding.
    let all = found.tape.jacobian(&found.inputs).ok()?;
    let parts = all
        .rows()
        .flat_map(|row| row.iter().zip(&found.inputs).map(|(slope, x)| (slope * x).abs()));
    let scale = parts
        .filter(|part| part.is_finite())
        .fold(found.finite_residuals().ok()?.norm(), f64::hypot);
    let power = if found.goal == Goal::Root { 1 } else { 2 };
    let tolerance = scale * (1e-12 * condition.powi(power)).clamp(1e-10, 1e-3);

    let mut last = 1e-2 * scale;
    for _ in 0..10 {
        let slopes = found.slopes(&found.parameters);
        let inverse = match found.goal {
            Goal::Root => slopes.try_inverse()?,
            Goal::LeastSquares => slopes.cholesky()?.inverse(),
        };
        let step = &inverse * DVector::from_vec(found.conditions(&found.inputs, &mut Vec::new()));
        if size(&step) < 0.5 * last && size(&step) > 0.0 {
            last = size(&step);
            found.set_params(&(found.params() - step));
        } else {
            return (size(&step) <= tolerance).then_some(inverse);
        }
    }
    None
}
