//! Writing a batch's rows.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use csv::StringRecord;
use respool::NpyWriter;
use rustc_hash::FxHashSet;

use super::Kind;
use crate::{note, output::cannot_write, staged_file::StagedFile};

/// A file that appears only once it is whole, or standard output.
pub struct ResultFile<'a> {
    path: Option<&'a Path>,
    staged: Option<StagedFile>,
    writer: Box<dyn Writer>,
}

pub trait Writer {
    /// Both are row after row.
    fn write(&mut self, texts: &StringRecord, numbers: &[f64]) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}

impl<'a> ResultFile<'a> {
    /// A row has the `kept` columns of text, and then the `results`.
    pub fn create(
        path: Option<&'a Path>,
        kind: Kind,
        kept: &[String],
        results: &[String],
    ) -> Result<Self> {
        if kind == Kind::Npy {
            let writer =
                NpyWriter::create(path.context("a .npy file needs --out")?, results.len())?;
            if !kept.is_empty() {
                note(format_args!(
                    "warning: a .npy file holds only numbers, so it leaves out: {}",
                    kept.join(", ")
                ));
            }
            return Ok(Self { path: None, staged: None, writer: Box::new(writer) });
        }
        let staged =
            path.map(|path| StagedFile::new(path).with_context(cannot_write(path))).transpose()?;
        let file = staged.as_ref().map(|staged| staged.file().try_clone()).transpose()?;
        let kept = distinct(kept, results);
        let writer: Box<dyn Writer> = match (kind, file) {
            #[cfg(feature = "parquet")]
            (Kind::Parquet, file) => Box::new(super::parquet::Columns::new(
                file.context("a Parquet file needs --out")?,
                &kept,
                results,
            )?),
            #[cfg(not(feature = "parquet"))]
            (Kind::Parquet, _) => anyhow::bail!(super::NO_PARQUET),
            (_, Some(file)) => Box::new(Csv::new(file, &kept, results)),
            (_, None) => Box::new(Csv::new(io::stdout(), &kept, results)),
        };
        Ok(Self { path, staged, writer })
    }

    pub fn write(&mut self, texts: &StringRecord, numbers: &[f64]) -> Result<()> {
        naming(self.path, self.writer.write(texts, numbers))
    }

    pub fn finish(self) -> Result<()> {
        let commit = |()| Ok(self.staged.map_or(Ok(()), StagedFile::commit)?);
        naming(self.path, self.writer.finish().and_then(commit))
    }
}

fn naming(path: Option<&Path>, result: Result<()>) -> Result<()> {
    match path {
        Some(path) => result.with_context(cannot_write(path)),
        None => result,
    }
}

/// The kept columns' names, changed where one would be taken for a result or for another.
fn distinct(kept: &[String], results: &[String]) -> Vec<String> {
    let (mut names, mut taken) = (Vec::new(), FxHashSet::from_iter(results.iter().cloned()));
    for (place, old) in (1_u64..).zip(kept) {
        // With ever more endings, many columns of one name would take room by their square.
        let endings = ["", "_in", "_in_in"].map(String::from).into_iter();
        let numbered = (0..).map(|attempt| format!("_in_{place}{}", "_in".repeat(attempt)));
        let mut candidates = endings.chain(numbered).map(|ending| format!("{old}{ending}"));
        let new = candidates.find(|new| taken.insert(new.clone())).expect("they have no end");
        if new != *old {
            note(format_args!("the column `{old}` passes through as `{new}`"));
        }
        names.push(new);
    }
    names
}

impl Writer for NpyWriter {
    fn write(&mut self, _: &StringRecord, numbers: &[f64]) -> Result<()> {
        Ok(NpyWriter::write(self, numbers)?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(NpyWriter::finish(*self)?)
    }
}

struct Csv<W> {
    out: W,
    /// What is not yet written. The header waits here, so that a bad first chunk leaves no output.
    text: String,
    kept: usize,
    results: usize,
}

impl<W: Write> Csv<W> {
    fn new(out: W, kept: &[String], results: &[String]) -> Self {
        let mut text = String::new();
        kept.iter().chain(results).for_each(|name| push_text(&mut text, name));
        end_row(&mut text);
        Self { out, text, kept: kept.len(), results: results.len() }
    }
}

impl<W: Write> Writer for Csv<W> {
    fn write(&mut self, texts: &StringRecord, numbers: &[f64]) -> Result<()> {
        let (mut texts, mut digits) = (texts.iter(), zmij::Buffer::new());
        for row in numbers.chunks_exact(self.results) {
            texts.by_ref().take(self.kept).for_each(|cell| push_text(&mut self.text, cell));
            row.iter().for_each(|&number| self.text.extend([digits.format(number), ","]));
            end_row(&mut self.text);
        }
        self.out.write_all(self.text.as_bytes())?;
        self.text.clear();
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.write(&StringRecord::new(), &[])?;
        Ok(self.out.flush()?)
    }
}

fn end_row(text: &mut String) {
    text.pop();
    text.push('\n');
}

/// Adds a cell that a spreadsheet will take for text, and a comma. What it would run as a formula
/// gets an apostrophe, and what it would lose digits of, such as `007`, gets quotes.
fn push_text(text: &mut String, cell: &str) {
    let numeric = cell.parse::<f64>().is_ok_and(|_| cell.ends_with(|c: char| c.is_ascii_digit()));
    let formula = !numeric && cell.starts_with(['=', '+', '-', '@']);
    let fragile = numeric
        && (cell.len() > 15
            || cell.contains(['e', 'E', '+'])
            || matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]));
    let apostrophe = if formula { "'" } else { "" };
    if fragile || cell.contains([',', ';', '\t', '"', '\n', '\r']) {
        text.extend(["\"", apostrophe, &cell.replace('"', "\"\""), "\","]);
    } else {
        text.extend([apostrophe, cell, ","]);
    }
}
