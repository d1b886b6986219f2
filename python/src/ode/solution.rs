//! What a solve gives.

use std::{path::PathBuf, sync::Arc};

use numpy::{IntoPyArray, PyArray1, ToPyArray};
use pyo3::{IntoPyObjectExt, prelude::*, types::PyBytes};
use respool::{Var, ode};

use crate::{
    arrays::{self, Matrix},
    background,
    error::Result,
    value::Kind,
};

type Object<'py> = Bound<'py, PyAny>;
type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// What a solve gave, and the choices that it made.
///
/// Its derivatives hold those choices fixed, so they are exact for the numbers that were computed,
/// and approach those of the equation as the steps shorten.
#[pyclass(module = "respool.ode", frozen)]
pub struct Solution(Arc<ode::Solution>);

impl From<ode::Solution> for Solution {
    fn from(solution: ode::Solution) -> Self {
        Self(Arc::new(solution))
    }
}

#[pymethods]
impl Solution {
    /// The state at the span's end.
    #[getter]
    fn u_end<'py>(&self, py: Python<'py>) -> Vector<'py> {
        self.0.u_end().to_pyarray(py)
    }

    /// The observed terms plus the integral.
    #[getter]
    fn functional(&self) -> f64 {
        self.0.functional()
    }

    /// The state at each output time: a row for each, in the order of time.
    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Matrix<'py>> {
        arrays::from_rows(py, self.0.outputs(), self.0.u_end().len())
    }

    /// The choices that the solve made.
    #[getter]
    fn run_tape(&self) -> RunTape {
        RunTape(self.0.run_tape().clone())
    }

    /// The gradients of `weights @ u_end` in the initial state and in the parameters.
    fn gradient<'py>(&self, weights: &Object<'py>) -> Result<(Vector<'py>, Vector<'py>)> {
        let (py, weights) = (weights.py(), arrays::vector(weights, "weights")?);
        self.sweep_back(py, move |solution| solution.gradient(&weights))
    }

    /// The gradients of the functional in the initial state and in the parameters.
    fn functional_gradient<'py>(&self, py: Python<'py>) -> Result<(Vector<'py>, Vector<'py>)> {
        self.sweep_back(py, ode::Solution::functional_gradient)
    }

    /// The derivative of every result along a change of the initial state and the parameters.
    fn tangent(&self, py: Python, du0: &Object, dp: &Object) -> Result<Results> {
        let (du0, dp) = (arrays::vector(du0, "du0")?, arrays::vector(dp, "dp")?);
        let solution = Arc::clone(&self.0);
        let tangents = background::run(py, None, move |_| solution.tangent(&du0, &dp))?;
        Ok(Results {
            outputs: arrays::from_rows(py, &tangents.outputs, tangents.u_end.len())?
                .into_py_any(py)?,
            u_end: tangents.u_end.into_pyarray(py).into_py_any(py)?,
            functional: tangents.functional.into_py_any(py)?,
        })
    }

    fn __repr__(&self, py: Python) -> String {
        format!("<Solution u_end={} functional={:?}>", self.u_end(py), self.0.functional())
    }
}

impl Solution {
    fn sweep_back<'py>(
        &self,
        py: Python<'py>,
        sweep: impl FnOnce(&ode::Solution) -> respool::Result<ode::Gradient> + Send + 'static,
    ) -> Result<(Vector<'py>, Vector<'py>)> {
        let solution = Arc::clone(&self.0);
        let gradient = background::run(py, None, move |_| sweep(&solution))?;
        Ok((gradient.u0.into_pyarray(py), gradient.p.into_pyarray(py)))
    }
}

/// The numbers of a `Solution`: as tangents, or as recorded values.
#[pyclass(module = "respool.ode", frozen, get_all)]
pub struct Results {
    /// The state at the span's end.
    u_end: Py<PyAny>,
    /// The observed terms plus the integral.
    functional: Py<PyAny>,
    /// The state at each output time.
    outputs: Py<PyAny>,
}

impl Results {
    pub(super) fn unrolled(py: Python, kind: Kind, results: &ode::Results<Var>) -> PyResult<Self> {
        let array = |entries: &[Var], shape: &[usize]| {
            arrays::of_kind(py, kind, entries.iter().copied(), shape).map(Bound::unbind)
        };
        let states = results.u_end.len();
        Ok(Self {
            u_end: array(&results.u_end, &[states])?,
            functional: array(&[results.functional], &[])?,
            outputs: array(&results.outputs.concat(), &[results.outputs.len(), states])?,
        })
    }
}

/// The choices that a solve made, from which `Solver.replay` repeats it. `str` gives JSON Lines.
#[pyclass(module = "respool.ode", frozen, eq, str = "{0}")]
#[derive(PartialEq)]
pub struct RunTape(pub ode::RunTape);

#[pymethods]
impl RunTape {
    /// The number of steps that its leaves accepted.
    #[getter]
    fn accepted(&self) -> u64 {
        self.0.accepted()
    }

    /// The number that they rejected.
    #[getter]
    fn rejected(&self) -> u64 {
        self.0.rejected()
    }

    /// The first way in which two runs differ by their paths and counts, if they do.
    fn difference(&self, other: &Self) -> Option<String> {
        self.0.difference(&other.0)
    }

    /// Writes it as JSON Lines.
    fn save(&self, path: PathBuf) -> Result<()> {
        Ok(self.0.save(path)?)
    }

    /// Reads JSON Lines.
    #[staticmethod]
    fn load(path: PathBuf) -> Result<Self> {
        Ok(Self(ode::RunTape::load(path)?))
    }

    /// Takes the text of such a file.
    #[new]
    fn new(text: &str) -> Result<Self> {
        Ok(Self(text.parse()?))
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.0.to_string(),)
    }
}

/// A solve between two macro steps, from which `Solver.resume` goes on.
#[pyclass(module = "respool.ode", frozen)]
pub struct Checkpoint(pub ode::Checkpoint);

#[pymethods]
impl Checkpoint {
    /// The time that the solve had reached.
    #[getter]
    fn time(&self) -> f64 {
        self.0.time()
    }

    /// The state then.
    #[getter]
    fn state<'py>(&self, py: Python<'py>) -> Vector<'py> {
        self.0.state().to_pyarray(py)
    }

    /// Writes a file. An old one is replaced only once the new one is whole.
    fn save(&self, path: PathBuf) -> Result<()> {
        Ok(self.0.save(path)?)
    }

    /// Reads and checks such a file.
    #[staticmethod]
    fn load(path: PathBuf) -> Result<Self> {
        Ok(Self(ode::Checkpoint::load(path)?))
    }

    /// Takes the bytes of such a file.
    #[new]
    fn new(data: &[u8]) -> Result<Self> {
        Ok(Self(ode::Checkpoint::from_bytes(data)?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (PyBytes::new(py, &self.0.to_bytes()),)
    }
}
