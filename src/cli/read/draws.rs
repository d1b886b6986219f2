//! A file of draws.

use std::{ops::Deref, path::Path};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::{
    cannot_read,
    number::{NumberParser, is_number},
    sheet::{Sheet, SheetRow},
};
use crate::{
    MappedArray, NpyWriter,
    cli::{file_format::FileFormat, note},
};

pub struct DrawFile {
    array: MappedArray,
    /// The folder of the temporary copy, on systems that cannot remove a mapped file. It is the
    /// last field, so that the map is dropped first.
    _folder: Option<TempDir>,
}

impl Deref for DrawFile {
    type Target = MappedArray;

    fn deref(&self) -> &MappedArray {
        &self.array
    }
}

/// A `.npy` file is memory-mapped. Any other is first converted to a temporary `.npy` file, so that
/// memory use does not grow with its size.
pub fn read_draws(path: &Path, width: usize) -> Result<DrawFile> {
    ensure!(width > 0, "this model takes no draws");
    if FileFormat::of(path) == FileFormat::Npy {
        let array = MappedArray::open(path)?;
        let found = array.num_columns();
        ensure!(
            found == width,
            "{} has {found} columns, but the model takes {width} draws in each scenario",
            path.display()
        );
        return Ok(DrawFile { array, _folder: None });
    }
    let folder = tempfile::tempdir().context("cannot make a temporary copy of the draws")?;
    let copy = folder.path().join("draws.npy");
    convert(path, width, NpyWriter::create(&copy, width)?).with_context(cannot_read(path))?;
    // On Unix a map outlives its file, so the copy is removed at once, and is not left behind even
    // if the process is killed.
    Ok(DrawFile { array: MappedArray::open(copy)?, _folder: (!cfg!(unix)).then_some(folder) })
}

fn convert(path: &Path, width: usize, mut copy: NpyWriter) -> Result<()> {
    let mut sheet = Sheet::open(path, b"\t;|, ", |rows| {
        let numbers = |row: &SheetRow| row.cells().filter(|cell| is_number(cell)).count();
        let data = rows.iter().take(20).filter(|row| is_number(row.cell(0)));
        let fits = |row: &&SheetRow| (numbers(row), row.cells().len()) == (width, width);
        (data.clone().filter(fits).count(), data.map(numbers).sum::<usize>())
    })?;
    // A Parquet file has one header row, and a text file any number.
    let headings = match sheet.delimiter {
        None => 1,
        Some(_) => {
            sheet.sample.iter().take_while(|row| is_comment(row) || is_heading(row, width)).count()
        }
    };
    sheet.sample.drain(..headings).try_for_each(|row| check_header(&row))?;
    ensure!(!sheet.sample.is_empty(), "it has no row of numbers");

    let mut numbers = NumberParser::new(&sheet, &Vec::from_iter(0..width), None);
    let (mut row, mut draws) = (SheetRow::default(), Vec::new());
    while sheet.read(&mut row, width)? {
        if is_comment(&row) {
            continue;
        }
        let (found, place) = (row.width(width), || sheet.place(row.number));
        ensure!(
            found == width,
            "{} has {found} values, but the model takes {width} in each scenario",
            place()
        );
        draws.clear();
        for column in 0..width {
            draws.push(
                numbers
                    .read(&row, column)
                    .with_context(|| format!("{}, column {}", place(), column + 1))?,
            );
        }
        copy.write(&draws)?;
    }
    Ok(copy.finish()?)
}

/// Draws are read from left to right, whatever the columns are called. So refuse a header that
/// shows this to be wrong: an index column, or names sorted as text, such as `z0`, `z1`, `z10`,
/// `z2`.
fn check_header(header: &SheetRow) -> Result<()> {
    let unnamed_first =
        header.cell(0).is_empty() && header.cells().filter(|cell| cell.is_empty()).count() == 1;
    let index =
        header.cells().any(|name| name.starts_with("__index_level_") || name == "Unnamed: 0");
    ensure!(!unnamed_first && !index, "it has an index column; save it with `index=False`");
    let split = |name| {
        let (stem, rest) = str::split_at(name, name.find(|c: char| c.is_ascii_digit())?);
        Some((stem, rest.trim_end_matches(']').parse::<u64>().ok()?, name))
    };
    let names: Vec<_> = header.cells().map(split).collect::<Option<_>>().unwrap_or_default();
    let one_series = names.iter().all(|(stem, ..)| *stem == names[0].0);
    match names.windows(2).find(|pair| one_series && pair[0].1 > pair[1].1) {
        Some(pair) => bail!(
            "the column `{}` comes before `{}`; draws are taken from left to right",
            pair[0].2,
            pair[1].2
        ),
        None => Ok(()),
    }
}

/// A comment starts with `#` and has a lower-case letter. That excludes a spreadsheet's `#N/A`,
/// `#NAME?` and `#####`, which are missing numbers.
fn is_comment(row: &SheetRow) -> bool {
    row.cell(0).starts_with('#') && row.cells().any(|cell| cell.contains(char::is_lowercase))
}

/// Whether a row above the data is a title or a header. One that may be a damaged row of numbers is
/// not, so that it is reported rather than dropped.
fn is_heading(row: &SheetRow, width: usize) -> bool {
    const MISSING: [&str; 6] = ["na", "n/a", "nat", "null", "none", "missing"];
    let is_word = |cell: &str| {
        cell.starts_with(char::is_alphabetic)
            && !is_number(cell)
            && !MISSING.contains(&&*cell.to_lowercase())
    };
    let has_decimals = |cell: &str| {
        cell.split(['.', ',']).skip(1).any(|after| after.starts_with(|c: char| c.is_ascii_digit()))
    };
    let mut filled = row.cells().filter(|cell| !cell.is_empty()).peekable();
    let named = match row.width(width) == width {
        true => filled.peek().is_some() && filled.all(|cell| is_word(cell) && !has_decimals(cell)),
        false => filled.next().is_none_or(is_word),
    };
    let counts = |skip: usize, first: usize| {
        row.cells().len() > skip
            && row.cells().skip(skip).zip(first..).all(|(cell, n)| cell == n.to_string())
    };
    if named || row.cell(0).is_empty() && counts(1, 0) {
        return true;
    }
    // pandas heads unnamed columns 0, 1, 2 and so on. With under three columns, such a row could as
    // well be data.
    let numbered = counts(0, 0) || counts(0, 1);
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
