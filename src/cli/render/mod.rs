//! Turning results into text and charts, and showing progress.

pub mod chart;
pub mod progress;
pub mod rows;

use anyhow::Result;
use serde::Serialize;

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// A header from the fields' names, and then the rows.
pub fn csv(rows: impl IntoIterator<Item: Serialize>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.serialize(row))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}
