//! One number of a model, recorded or plain, on its way between the languages.

use num_traits::ToPrimitive;
use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBool, PyFloat, PyInt, PyType},
};
use respool::{Mask, Var};

use crate::{
    error::Result,
    source::{at_users_line, refuse},
    var,
};

#[derive(Clone, Copy)]
pub enum Value {
    Float(f64),
    Bool(bool),
    Var(Var),
    Mask(Mask<Var>),
}

impl Value {
    /// `None` if it is no single real number. An array of one is not, though `float` takes it.
    pub fn of(object: &Bound<PyAny>) -> PyResult<Option<Self>> {
        static REAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        static NUMPY_BOOL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = object.py();
        Ok(if let Ok(var) = object.cast::<var::Var>() {
            Some(var.get().0)
        } else if let Ok(float) = object.cast::<PyFloat>() {
            Some(Self::Float(float.value()))
        } else if object.is_instance_of::<PyBool>()
            || object.get_type().is(NUMPY_BOOL.import(py, "numpy", "bool_")?)
        {
            Some(Self::Bool(object.is_truthy()?))
        } else if object.is_instance_of::<PyInt>()
            || object.is_instance(REAL.import(py, "numbers", "Real")?)?
        {
            Some(Self::Float(object.extract()?))
        } else {
            None
        })
    }

    /// Likewise where nothing else will do.
    pub fn required(object: &Bound<PyAny>, what: &str) -> Result<Self> {
        Self::of(object)?.ok_or_else(|| {
            let found = object.get_type();
            refuse(object.py(), &format!("{what} must be a real number, not of {found}"))
        })
    }

    pub fn is_recorded(self) -> bool {
        matches!(self, Self::Var(_) | Self::Mask(_))
    }

    /// As in Python, a truth is 1 or 0.
    pub fn number(self) -> Var {
        match self {
            Self::Float(float) => float.into(),
            Self::Var(var) => var,
            truth => truth.mask().select(1.0, 0.0),
        }
    }

    /// As in Python, a number is true unless it is zero.
    pub fn mask(self) -> Mask<Var> {
        match self {
            Self::Bool(truth) => truth.into(),
            Self::Mask(mask) => mask,
            number => number.number().ne(0.0),
        }
    }

    /// The result of `steps` on these operands: recorded if any is, and plain otherwise.
    pub fn computed(
        py: Python,
        operands: &[Self],
        steps: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        if operands.iter().any(|operand| operand.is_recorded()) {
            return at_users_line(py, steps)?;
        }
        // Arithmetic on constants is folded, and reading one leaves no guard.
        let read = |constant: Self| constant.number().to_f64().unwrap_or(f64::NAN);
        Ok(match steps()? {
            mask @ Self::Mask(_) => Self::Bool(read(mask) != 0.0),
            number => Self::Float(read(number)),
        })
    }
}

impl From<Var> for Value {
    fn from(var: Var) -> Self {
        Self::Var(var)
    }
}

impl From<Mask<Var>> for Value {
    fn from(mask: Mask<Var>) -> Self {
        Self::Mask(mask)
    }
}

impl<'py> IntoPyObject<'py> for Value {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Float(float) => float.into_bound_py_any(py),
            Self::Bool(truth) => truth.into_bound_py_any(py),
            Self::Var(_) => var::Var(self).into_bound_py_any(py),
            Self::Mask(_) => {
                let mask = PyClassInitializer::from(var::Var(self)).add_subclass(var::Mask);
                Ok(Bound::new(py, mask)?.into_any())
            }
        }
    }
}
