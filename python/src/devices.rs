//! The GPU engine's devices, for `respool/_devices.py` to hold.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::error::{Result, value_error};

/// The command line's JSON. Starting the drivers can take seconds, so it lets go of the GIL.
#[pyfunction]
pub fn devices(py: Python) -> Result<String> {
    serde_json::to_string(&py.detach(respool::devices)?).map_err(value_error)
}

#[pyfunction]
pub fn look_for_nvrtc_in(folder: PathBuf) {
    respool::look_for_nvrtc_in(folder);
}
