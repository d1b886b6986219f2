//! The line of the user's Python that is running.

use pyo3::{intern, prelude::*, sync::PyOnceLock, types::PyString};

use crate::error::{Error, Result, type_error};

/// Whether a module's lines say nothing of where a model is wrong: it only works for its caller.
#[pyfunction]
pub fn is_library(module: &str) -> bool {
    let package = module.split_once('.').map_or(module, |(package, _)| package);
    matches!(package, "respool" | "numpy" | "pandas" | "scipy")
}

/// Records `steps` as the work of the user's present line. A mistake in them is raised at once.
pub fn at_users_line<T>(py: Python, steps: impl FnOnce() -> T) -> Result<T> {
    let (file, line) = users_line(py)?;
    Ok(respool::with_source(&file.to_string_lossy(), line, steps)?)
}

/// A `TypeError` that starts with the user's line, as the crate's errors do.
pub fn refuse(py: Python, reason: &str) -> Error {
    match users_line(py) {
        Ok((file, line)) => type_error(format!("{file}:{line}: {reason}")),
        Err(error) => error.into(),
    }
}

fn users_line(py: Python<'_>) -> PyResult<(Bound<'_, PyString>, u32)> {
    static GET_FRAME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let mut frame = GET_FRAME.import(py, "sys", "_getframe")?.call0()?;
    while is_in_library(&frame)? {
        match frame.getattr(intern!(py, "f_back"))? {
            caller if caller.is_none() => break,
            caller => frame = caller,
        }
    }
    let file = frame.getattr(intern!(py, "f_code"))?.getattr(intern!(py, "co_filename"))?;
    let line: Option<u32> = frame.getattr(intern!(py, "f_lineno"))?.extract()?;
    Ok((file.cast_into()?, line.unwrap_or(0)))
}

fn is_in_library(frame: &Bound<PyAny>) -> PyResult<bool> {
    let py = frame.py();
    // Code that `exec` runs may have no module.
    let module = frame.getattr(intern!(py, "f_globals"))?.get_item(intern!(py, "__name__"));
    Ok(module.is_ok_and(|module| module.extract().is_ok_and(is_library)))
}
