//! Fitting parameters to quotes.

use numpy::ToPyArray;
use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    types::{IntoPyDict, PyDict},
};

use crate::{
    background,
    error::{Result, about},
    tape::{Tape, changes, names},
};

type Object<'py> = Bound<'py, PyAny>;

/// Fits some inputs of a tape, the parameters, so that its outputs are zero or as small as can be.
///
/// The outputs are residuals, such as a model's price less a quote, and the other inputs are the
/// quotes. A search starts from the parameters' values. Its `inputs` change those, or the quotes.
#[pyclass(module = "respool", frozen)]
pub struct Calibration {
    calibration: respool::Calibration,
    residuals: Py<Tape>,
}

#[pymethods]
impl Calibration {
    #[new]
    fn new(py: Python, residuals: Py<Tape>, parameters: &Object) -> Result<Self> {
        let parameters = names(parameters).map_err(|error| about(py, "parameters", error))?;
        let calibration = respool::Calibration::new(residuals.get().tape(), &parameters)?;
        Ok(Self { calibration, residuals })
    }

    /// The parameters at which every residual is zero. There must be as many of each.
    #[pyo3(signature = (inputs = None))]
    fn root(&self, py: Python, inputs: Option<&Object>) -> Result<Fit> {
        self.solve(py, inputs, respool::Calibration::root)
    }

    /// The parameters at which the sum of the squared residuals is least, near the start.
    #[pyo3(signature = (inputs = None))]
    fn least_squares(&self, py: Python, inputs: Option<&Object>) -> Result<Fit> {
        self.solve(py, inputs, respool::Calibration::least_squares)
    }
}

impl Calibration {
    fn solve(
        &self,
        py: Python,
        inputs: Option<&Object>,
        solve: fn(&respool::Calibration) -> respool::Result<respool::Fit>,
    ) -> Result<Fit> {
        let mut calibration = self.calibration.clone();
        for (name, values) in inputs.map(changes).transpose()?.unwrap_or_default() {
            calibration.set_array(&name, &values)?;
        }
        let fit = background::run(py, None, move |_| solve(&calibration))?;
        let fit = Fit { fit, residuals: self.residuals.clone_ref(py) };
        for warning in fit.warnings() {
            py.import("respool._errors")?.call_method1("warn", (warning,))?;
        }
        Ok(fit)
    }
}

/// The parameters that a `Calibration` found.
#[pyclass(module = "respool", frozen)]
pub struct Fit {
    fit: respool::Fit,
    residuals: Py<Tape>,
}

#[pymethods]
impl Fit {
    /// The value of a parameter or a quote, or those of an array's entries.
    fn get<'py>(&self, py: Python<'py>, input: &str) -> Result<Object<'py>> {
        let names = self.residuals.get().tape().input_names();
        Ok(match *self.fit.get(input)? {
            [value] if names.iter().any(|name| name == input) => value.into_bound_py_any(py)?,
            ref entries => entries.to_pyarray(py).into_any(),
        })
    }

    /// Each parameter's value, by name.
    #[getter]
    fn parameters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.fit.parameters().into_py_dict(py)
    }

    /// What is left of each residual, by name.
    #[getter]
    fn residuals<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.fit.residuals().into_py_dict(py)
    }

    /// What to know about it. Each was also issued as a `RespoolWarning`.
    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.fit.warnings().iter().map(ToString::to_string).collect()
    }

    /// The derivative of a fitted parameter in a quote.
    fn sensitivity(&self, parameter: &str, quote: &str) -> Result<f64> {
        Ok(self.fit.sensitivity(parameter, quote)?)
    }

    /// `model`, with the fit in place of each input that has a parameter's name.
    ///
    /// The quotes become its first inputs, so its runs give Greeks by quote. It follows a small
    /// change of the quotes as a new fit would, and refuses a larger one.
    fn by_quote(&self, py: Python, model: &Tape) -> Result<Tape> {
        Ok(py.detach(|| self.fit.by_quote(model.tape()))?.into())
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("<Fit {}>", self.parameters(py)?))
    }
}
