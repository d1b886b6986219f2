//! A file of draws.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use respool::{MappedArray, NpyWriter};

use super::{
    Kind, cannot_read,
    number::{Numbers, is_number},
    sheet::{Row, Sheet},
};
use crate::note;

/// A `.npy` file is mapped. Any other is first copied to a temporary one, so that memory does not
/// grow with it.
pub fn read_draws(path: &Path, width: usize) -> Result<MappedArray> {
    ensure!(width > 0, "this model takes no draws");
    if Kind::of(path) == Kind::Npy {
        let array = MappedArray::open(path)?;
        let found = array.columns();
        ensure!(
            found == width,
            "{} has {found} columns, but the model takes {width} draws in each scenario",
            path.display()
        );
        return Ok(array);
    }
    // The map outlives the file's name.
    let folder = tempfile::tempdir().context("cannot make a temporary copy of the draws")?;
    let copy = folder.path().join("draws.npy");
    convert(path, width, NpyWriter::create(&copy, width)?).with_context(cannot_read(path))?;
    Ok(MappedArray::open(copy)?)
}

fn convert(path: &Path, width: usize, mut copy: NpyWriter) -> Result<()> {
    let mut sheet = Sheet::open(path, b"\t;|, ", |rows| {
        let counts =
            rows.iter().take(20).map(|row| row.cells().filter(|cell| is_number(cell)).count());
        (counts.clone().filter(|&count| count == width).count(), counts.sum::<usize>())
    })?;
    if sheet.delimiter.is_none() {
        sheet.sample.pop_front();
    }
    while sheet.delimiter.is_some()
        && sheet.sample.front().is_some_and(|row| is_comment(row) || is_heading(row, width))
    {
        sheet.sample.pop_front();
    }
    ensure!(!sheet.sample.is_empty(), "it has no row of numbers");

    let mut numbers = Numbers::new(&sheet, &Vec::from_iter(0..width), None);
    let (mut row, mut draws) = (Row::default(), Vec::new());
    while sheet.read(&mut row)? {
        if is_comment(&row) {
            continue;
        }
        let (found, place) =
            (row.cells().len().max(row.record.len().min(width)), || sheet.place(row.number));
        ensure!(
            found == width,
            "{} has {found} values, but the model takes {width} in each scenario",
            place()
        );
        draws.clear();
        for column in 0..width {
            draws.push(
                numbers
                    .read(row.cell(column))
                    .with_context(|| format!("{}, column {}", place(), column + 1))?,
            );
        }
        copy.write(&draws)?;
    }
    Ok(copy.finish()?)
}

/// A spreadsheet's error, such as `#N/A`, is a missing number and no comment.
fn is_comment(row: &Row) -> bool {
    row.cell(0).starts_with('#') && !is_placeholder(row.cell(0))
}

fn is_placeholder(cell: &str) -> bool {
    let word = cell.trim_start_matches('#').to_lowercase();
    ["na", "n/a", "null", "none"].contains(&&*word)
        || cell.starts_with('#') && word.ends_with(['!', '?']) && !word.contains(' ')
}

/// Whether a row above the data is a title or a header. One that may be a damaged row of numbers is
/// not, so that it is reported rather than dropped.
fn is_heading(row: &Row, width: usize) -> bool {
    let is_word = |cell: &str| {
        cell.starts_with(char::is_alphabetic) && !is_number(cell) && !is_placeholder(cell)
    };
    let mut filled = row.cells().filter(|cell| !cell.is_empty());
    if filled.clone().all(is_word)
        || row.cells().len() != width && filled.next().is_some_and(is_word)
    {
        return true;
    }
    // pandas numbers the columns that have no name. In a short row that can be chance.
    let counts_from =
        |first: usize| row.cells().zip(first..).all(|(cell, n)| cell == n.to_string());
    let numbered = counts_from(0) || counts_from(1);
    let heading = numbered && width >= 3;
    if numbered {
        let taken_for = if heading { "a header" } else { "draws" };
        note(format_args!(
            "warning: line {} looks like column numbers; it is read as {taken_for}",
            row.number
        ));
    }
    heading
}
