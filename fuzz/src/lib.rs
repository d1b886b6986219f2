//! What the fuzz targets and the writer of their seeds share.

pub mod frame;
pub mod graph;
pub mod problems;
pub mod replay;

use std::{fmt::Display, hint::black_box};

/// Only a panic or a hang is a fault here. An error's message must print too.
pub fn attempt<T, E: Display>(result: Result<T, E>) -> Option<T> {
    result.map_err(|error| black_box(format!("{error:#}"))).ok()
}

/// Formats a report in each way that the command does.
pub fn print(report: &respool::Report) {
    black_box((report.to_string(), serde_json::to_string(report).unwrap()));
    black_box(Vec::from_iter(report.estimates()));
}

/// A file with these bytes, for the readers that take only a path.
pub fn file_of(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}
