//! Reading draws from CSV, as people and programs save it.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::note;

/// The file's rows, one after another. Each must have `width` numbers.
pub fn read(path: &Path, width: usize) -> Result<Vec<f64>> {
    ensure!(width > 0, "this model takes no draws");
    let read = || {
        let mut bytes = Vec::new();
        // A byte-order mark is dropped, and UTF-16 decoded.
        DecodeReaderBytesBuilder::new()
            .strip_bom(true)
            .build(File::open(path)?)
            .read_to_end(&mut bytes)?;
        ensure!(!bytes.contains(&0), "it is not text; save it as CSV");
        parse(&String::from_utf8_lossy(&bytes), width)
    };
    read().with_context(|| format!("cannot read draws from {}", path.display()))
}

fn parse(text: &str, width: usize) -> Result<Vec<f64>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let delimiter = delimiter(&text);
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());

    let (mut draws, mut decimal_mark, mut record) = (Vec::new(), None, csv::StringRecord::new());
    while reader.read_record(&mut record)? {
        // The reader's position is from before any empty lines that it skipped.
        let line = record.position().map_or(0, |at| {
            at.line()
                + text.bytes().skip(at.byte() as usize).take_while(|&byte| byte == b'\n').count()
                    as u64
        });
        let mut cells: Vec<_> = record
            .iter()
            .map(str::trim)
            .filter(|cell| delimiter != b' ' || !cell.is_empty())
            .collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if cells.is_empty()
            || is_comment(cells[0])
            || draws.is_empty() && is_heading(&cells, width, line)
        {
            continue;
        }
        let found = cells.len();
        ensure!(
            found == width,
            "line {line} has {found} values, but the model takes {width} in each scenario"
        );
        for (column, cell) in (1..).zip(cells) {
            draws.push(
                number(cell, &mut decimal_mark)
                    .with_context(|| format!("line {line}, column {column}"))?,
            );
        }
    }
    ensure!(!draws.is_empty(), "it has no row of numbers");
    Ok(draws)
}

/// Judged by the last line of data, since a title may hold anything. Commas come late because they
/// may be decimal marks.
fn delimiter(text: &str) -> u8 {
    let data = text
        .lines()
        .rev()
        .find(|line| line.contains(|c: char| c.is_ascii_digit()) && !is_comment(line));
    let unquoted: String = data.unwrap_or("").split('"').step_by(2).collect();
    b"\t;|, ".iter().copied().find(|&mark| unquoted.contains(char::from(mark))).unwrap_or(b',')
}

/// A spreadsheet's error, such as `#N/A`, is a missing number and no comment.
fn is_comment(text: &str) -> bool {
    text.starts_with('#') && !is_placeholder(text.split([',', ';', '\t']).next().unwrap_or(text))
}

fn is_placeholder(cell: &str) -> bool {
    let word = cell.trim().trim_start_matches('#').to_lowercase();
    ["na", "n/a", "null", "none"].contains(&&*word)
        || cell.starts_with('#') && word.ends_with(['!', '?']) && !word.contains(' ')
}

/// Whether a row above the data is a title or a header. One that may be a damaged row of numbers is
/// not, so that it is reported rather than dropped.
fn is_heading(cells: &[&str], width: usize, line: u64) -> bool {
    let is_word = |cell: &&str| {
        cell.starts_with(char::is_alphabetic)
            && cell.parse::<f64>().is_err()
            && !is_placeholder(cell)
    };
    let mut filled = cells.iter().filter(|cell| !cell.is_empty());
    if filled.clone().all(is_word) || cells.len() != width && filled.next().is_some_and(is_word) {
        return true;
    }
    // pandas numbers the columns that have no name. In a short row that can be chance.
    let counts_from =
        |first: usize| cells.iter().zip(first..).all(|(cell, n)| *cell == n.to_string());
    let numbered = counts_from(0) || counts_from(1);
    let heading = numbered && width >= 3;
    if numbered {
        let taken_for = if heading { "a header" } else { "draws" };
        note(format_args!(
            "warning: line {line} looks like column numbers; it is read as {taken_for}"
        ));
    }
    heading
}

/// A file keeps to one `decimal_mark`: with both, either might separate thousands.
fn number(cell: &str, decimal_mark: &mut Option<char>) -> Result<f64> {
    ensure!(!cell.is_empty(), "the cell is empty");
    let Ok(value) =
        cell.parse::<f64>().or_else(|_| cell.replace(',', ".").replace('−', "-").parse())
    else {
        bail!("`{cell}` is not a number");
    };
    ensure!(value.is_finite(), "`{cell}` is not finite");
    if let Some(mark) = cell.chars().find(|c| matches!(c, '.' | ',')) {
        let usual = *decimal_mark.get_or_insert(mark);
        ensure!(
            mark == usual,
            "`{cell}` is ambiguous, since earlier numbers have `{usual}` as their decimal mark"
        );
    }
    Ok(value)
}
