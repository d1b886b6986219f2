//! NumPy arrays in and out.

use std::fmt::Display;

use numpy::{
    IntoPyArray, PyArray2, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::{intern, prelude::*, sync::PyOnceLock, types::PyTuple};
use respool::Table;

use crate::{
    error::{Result, about, value_error},
    value::{Kind, Value},
};

pub type Floats<'py> = Bound<'py, PyArrayDyn<f64>>;
pub type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// Anything array-like, as aligned `float64` in C or Fortran order: itself, if it is that.
pub fn floats<'py>(object: &Bound<'py, PyAny>, what: impl Display) -> Result<Floats<'py>> {
    static CONVERT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    let convert =
        || Ok(CONVERT.import(py, "respool._floats", "floats")?.call1((object,))?.cast_into()?);
    match object.cast_exact::<PyArrayDyn<f64>>() {
        Ok(array) if array.is_contiguous() && array.is_aligned() => Ok(array.clone()),
        _ => convert().map_err(|error| about(py, what, error)),
    }
}

/// The entries of an array of any shape, last index fastest.
pub fn flattened(array: &Floats) -> Vec<f64> {
    array.readonly().as_array().iter().copied().collect()
}

/// A list of numbers. One number is a list of one.
pub fn vector(object: &Bound<PyAny>, what: impl Display) -> Result<Vec<f64>> {
    let array = floats(object, &what)?;
    check_vector(array.shape(), what)?;
    Ok(flattened(&array))
}

fn check_vector(shape: &[usize], what: impl Display) -> Result<()> {
    match shape {
        [] | [_] => Ok(()),
        _ => Err(value_error(format!("{what}: expected one dimension, found the shape {shape:?}"))),
    }
}

pub fn matrix(py: Python<'_>, entries: Vec<f64>, shape: (usize, usize)) -> PyResult<Matrix<'_>> {
    entries.into_pyarray(py).reshape(shape)
}

pub fn from_rows<'py>(py: Python<'py>, rows: &[Vec<f64>], width: usize) -> PyResult<Matrix<'py>> {
    matrix(py, rows.concat(), (rows.len(), width))
}

/// Anything array-like whose entries may be recorded: its shape, and its entries.
pub fn values(object: &Bound<PyAny>, what: &str) -> Result<(Vec<usize>, Vec<Value>)> {
    let py = object.py();
    if let Some(value) = Value::of(object)? {
        return Ok((Vec::new(), vec![value]));
    }
    let array = objects(object)?;
    let shape = array.cast::<PyUntypedArray>().map_err(PyErr::from)?.shape().to_vec();
    let entries = array.getattr(intern!(py, "flat"))?.try_iter()?;
    Ok((shape, entries.map(|entry| Value::required(&entry?, what)).collect::<Result<_>>()?))
}

/// Likewise a list of them.
pub fn value_vector(object: &Bound<PyAny>, what: &str) -> Result<Vec<Value>> {
    let (shape, values) = values(object, what)?;
    check_vector(&shape, what).map(|()| values)
}

/// Applies `function` to the entries of `operands`, as they broadcast. `kind` is that of what else
/// it uses.
pub fn broadcast<'py>(
    py: Python<'py>,
    operands: &[Bound<'py, PyAny>],
    kind: Kind,
    function: impl Fn(&[Value]) -> Result<Value>,
) -> Result<Bound<'py, PyAny>> {
    let (mut shape, mut columns) = (Vec::new(), Vec::new());
    if let Some(single) = operands.iter().map(Value::of).collect::<PyResult<Option<Vec<_>>>>()? {
        let kind = kind.max(Kind::of(&single));
        return Ok(of_kind(py, kind, [kind.compute(py, || function(&single))??], &shape)?);
    }
    let arrays = operands.iter().map(objects).collect::<PyResult<Vec<_>>>()?;
    let arrays = py.import("numpy")?.call_method1("broadcast_arrays", PyTuple::new(py, arrays)?)?;
    for array in arrays.try_iter()? {
        let column;
        (shape, column) = values(&array?, "an operand")?;
        columns.push(column);
    }
    let kind = columns.iter().map(|column| Kind::of(column)).fold(kind, Kind::max);
    let entry = |i: usize| function(&Vec::from_iter(columns.iter().map(|column| column[i])));
    let results = kind.compute(py, || (0..columns[0].len()).map(entry).collect::<Result<Vec<_>>>());
    Ok(of_kind(py, kind, results??, &shape)?)
}

fn objects<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    object.py().import("numpy")?.call_method1("asarray", (object, "O"))
}

/// A `respool.Array` of this shape, or the one value if it has no dimensions.
pub fn recorded<'py>(
    py: Python<'py>,
    entries: impl IntoIterator<Item: Into<Value>>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    of_kind(py, Kind::Recorded, entries, shape)
}

/// Likewise, but plain entries make a plain array.
pub fn of_kind<'py>(
    py: Python<'py>,
    kind: Kind,
    entries: impl IntoIterator<Item: Into<Value>>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    let entries = Vec::from_iter(entries.into_iter().map(|entry| kind.settle(entry.into())));
    if let ([], &[value]) = (shape, &*entries) {
        return value.into_pyobject(py);
    }
    let module = py.import(if kind == Kind::Plain { "numpy" } else { "respool._arrays" })?;
    module.call_method1("array", (entries,))?.call_method1("reshape", (shape,))
}

/// Keeps alive the arrays whose memory is read in place.
#[derive(Default)]
pub struct Loans(Vec<Py<PyArrayDyn<f64>>>);

impl Loans {
    /// A table with a row for each scenario, and its number of rows. It is the array's own memory
    /// if that is contiguous `float64`.
    ///
    /// # Safety
    ///
    /// The table must not be used once `self` is dropped.
    pub unsafe fn table(
        &mut self,
        object: &Bound<PyAny>,
        width: usize,
        what: impl Display,
    ) -> Result<(Table<'static>, usize)> {
        let array = floats(object, &what)?;
        // A table is only a slice, so the crate could not tell 6 rows of 2 from 4 rows of 3.
        let rows = match *array.shape() {
            [rows] if width == 1 => rows,
            [rows, columns] if columns == width => rows,
            ref shape => {
                return Err(value_error(format!(
                    "{what}: expected a row of {width} for each scenario, found the shape {shape:?}"
                )));
            }
        };
        // SAFETY: the array is contiguous and aligned, and NumPy neither frees nor moves its memory
        // while `self` refers to it. As with NumPy's own functions that release the GIL, it is the
        // user's part not to write to it meanwhile.
        let cells = unsafe { std::slice::from_raw_parts(array.data(), array.len()) };
        let table = if array.is_c_contiguous() { cells.into() } else { Table::from_columns(cells) };
        self.0.push(array.unbind());
        Ok((table, rows))
    }
}
