//! The classes of recorded values, with Python's operators.

use pyo3::{IntoPyObjectExt, basic::CompareOp, prelude::*, types::PyFloat};

use crate::{
    error::Result,
    functions,
    source::refuse,
    value::{Value, sendable},
};

/// A number in a model that is being recorded.
///
/// It has Python's arithmetic, the functions of `respool` as methods, and NumPy's element-wise
/// functions. Comparisons give a `Mask`. It stands for a value that changes between replays, so
/// `if`, `float` and `int` refuse it.
#[pyclass(module = "respool", frozen, subclass)]
pub struct Var(pub Value);

sendable!(Var);

/// The result of a comparison, which can differ between scenarios.
///
/// `select` takes the place of `if`. Masks combine with `&`, `|`, `^` and `~`, and in arithmetic
/// one is 1 or 0.
#[pyclass(module = "respool", frozen, extends = Var)]
pub struct Mask;

type Object<'py> = Bound<'py, PyAny>;

#[pymethods]
impl Var {
    fn __add__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("add", other, |other| [self.0, other])
    }

    fn __radd__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("add", other, |other| [other, self.0])
    }

    fn __sub__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("sub", other, |other| [self.0, other])
    }

    fn __rsub__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("sub", other, |other| [other, self.0])
    }

    fn __mul__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("mul", other, |other| [self.0, other])
    }

    fn __rmul__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("mul", other, |other| [other, self.0])
    }

    fn __truediv__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("div", other, |other| [self.0, other])
    }

    fn __rtruediv__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("div", other, |other| [other, self.0])
    }

    fn __floordiv__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("floor_div", other, |other| [self.0, other])
    }

    fn __rfloordiv__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("floor_div", other, |other| [other, self.0])
    }

    fn __mod__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("modulo", other, |other| [self.0, other])
    }

    fn __rmod__(&self, other: &Object) -> Result<Py<PyAny>> {
        operator("modulo", other, |other| [other, self.0])
    }

    fn __pow__(&self, other: &Object, modulus: Option<&Object>) -> Result<Py<PyAny>> {
        power(other, modulus, |other| [self.0, other])
    }

    fn __rpow__(&self, other: &Object, modulus: Option<&Object>) -> Result<Py<PyAny>> {
        power(other, modulus, |other| [other, self.0])
    }

    fn __richcmp__(&self, other: &Object, comparison: CompareOp) -> Result<Py<PyAny>> {
        let name = match comparison {
            CompareOp::Lt => "lt",
            CompareOp::Le => "le",
            CompareOp::Eq => "eq",
            CompareOp::Ne => "ne",
            CompareOp::Gt => "gt",
            CompareOp::Ge => "ge",
        };
        operator(name, other, |other| [self.0, other])
    }

    fn __neg__(&self, py: Python) -> Result<Value> {
        functions::call(py, "neg", &[self.0])
    }

    fn __pos__(&self, py: Python) -> Result<Value> {
        functions::call(py, "pos", &[self.0])
    }

    fn __abs__(&self, py: Python) -> Result<Value> {
        functions::call(py, "abs", &[self.0])
    }

    fn __floor__(&self, py: Python) -> Result<Value> {
        functions::call(py, "floor", &[self.0])
    }

    fn __ceil__(&self, py: Python) -> Result<Value> {
        functions::call(py, "ceil", &[self.0])
    }

    fn __trunc__(&self, py: Python) -> Result<Value> {
        functions::call(py, "trunc", &[self.0])
    }

    fn __round__(&self, py: Python) -> Result<Value> {
        functions::call(py, "rint", &[self.0])
    }

    fn __bool__(&self, py: Python) -> Result<bool> {
        Err(refuse(py, NO_TRUTH))
    }

    fn __float__(&self, py: Python) -> Result<f64> {
        Err(refuse(py, NO_NUMBER))
    }

    fn __int__(&self, py: Python) -> Result<i64> {
        Err(refuse(py, NO_NUMBER))
    }

    fn __copy__(&self) -> Value {
        self.0
    }

    fn __deepcopy__(&self, _memo: &Object) -> Value {
        self.0
    }

    /// Like `repr`, it shows the value in the recorded run.
    fn __format__<'py>(&self, py: Python<'py>, spec: &str) -> PyResult<Object<'py>> {
        let value = py.get_type::<PyFloat>().call1((self.0.number().to_string(),))?;
        value.call_method1("__format__", (spec,))
    }

    fn __repr__(&self) -> String {
        match self.0 {
            Value::Mask(mask) => format!("{mask:?}"),
            number => format!("{:?}", number.number()),
        }
    }
}

const NO_TRUTH: &str = "a recorded value has no truth, since it changes between replays; \
    use `respool.select(condition, a, b)` in place of `if`, `&` and `|` in place of `and` and \
    `or`, `respool.array` in place of `np.array`, and functions such as `respool.max` and \
    `respool.norm_cdf` in place of those that branch";

const NO_NUMBER: &str = "a recorded value cannot become a plain number, since it changes between \
    replays; use the functions of `respool` or NumPy in place of `math`'s, `respool.select` to \
    branch, and a `respool.array` to hold it";

#[pymethods]
impl Mask {
    fn __and__(this: &Bound<Self>, other: &Object) -> Result<Py<PyAny>> {
        operator("and", other, |other| [this.as_super().get().0, other])
    }

    fn __rand__(this: &Bound<Self>, other: &Object) -> Result<Py<PyAny>> {
        Self::__and__(this, other)
    }

    fn __or__(this: &Bound<Self>, other: &Object) -> Result<Py<PyAny>> {
        operator("or", other, |other| [this.as_super().get().0, other])
    }

    fn __ror__(this: &Bound<Self>, other: &Object) -> Result<Py<PyAny>> {
        Self::__or__(this, other)
    }

    fn __xor__(this: &Bound<Self>, other: &Object) -> Result<Py<PyAny>> {
        operator("xor", other, |other| [this.as_super().get().0, other])
    }

    fn __rxor__(this: &Bound<Self>, other: &Object) -> Result<Py<PyAny>> {
        Self::__xor__(this, other)
    }

    fn __invert__(this: &Bound<Self>) -> Result<Value> {
        functions::call(this.py(), "not", &[this.as_super().get().0])
    }
}

/// Leaves what is not a single number, such as an array, to its own operator.
fn operator(
    name: &str,
    other: &Object,
    operands: impl FnOnce(Value) -> [Value; 2],
) -> Result<Py<PyAny>> {
    let py = other.py();
    let Some(other) = Value::of(other)? else { return Ok(py.NotImplemented()) };
    Ok(functions::call(py, name, &operands(other))?.into_py_any(py)?)
}

fn power(
    other: &Object,
    modulus: Option<&Object>,
    operands: impl FnOnce(Value) -> [Value; 2],
) -> Result<Py<PyAny>> {
    match modulus {
        None => operator("pow", other, operands),
        Some(_) => Ok(other.py().NotImplemented()),
    }
}
