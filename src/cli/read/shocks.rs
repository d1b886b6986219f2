//! A file of shocks.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;

use super::{
    cannot_read,
    header::loose,
    number::{NumberParser, is_number},
    sheet::{Sheet, SheetRow},
};
use crate::{Limit, Shock, Simulation, Tape};

/// An input, and how numbers shock it: `spot` sets, `spot+` adds, and `spot%` adds a percentage.
pub struct ShockColumn {
    input: String,
    kind: Option<char>,
}

impl ShockColumn {
    pub fn new(heading: &str) -> Self {
        let heading = heading.trim();
        let input = heading.strip_suffix(['+', '%']);
        Self {
            input: input.unwrap_or(heading).trim().into(),
            kind: input.and(heading.chars().last()),
        }
    }

    /// As [`new`](Self::new), but with the model's own spelling of the input, matched ignoring case
    /// and spaces.
    fn of_model(heading: &str, tape: &Tape) -> Result<Self> {
        let column = Self::new(heading);
        let Err(unknown) = Simulation::new(tape).get(&column.input).map(drop) else {
            return Ok(column);
        };
        let entries = tape.input_names().iter().map(String::as_str);
        let arrays = entries.clone().filter_map(|name| name.strip_suffix("[0]"));
        match Vec::from_iter(
            entries.chain(arrays).filter(|name| loose(name) == loose(&column.input)),
        )[..]
        {
            [input] => Ok(Self { input: input.into(), ..column }),
            _ => Err(unknown).context("every column but `name` must be an input"),
        }
    }

    pub fn shock(&self, number: f64) -> Shock {
        match self.kind {
            None => Shock::set(&self.input, number),
            Some('+') => Shock::additive(&self.input, number),
            Some(_) => Shock::relative(&self.input, number / 100.0),
        }
    }
}

/// A shock for each row. An empty cell leaves its input alone.
pub fn read_shocks(path: &Path, tape: &Tape) -> Result<Vec<Shock>> {
    read(path, tape).with_context(cannot_read(path))
}

fn read(path: &Path, tape: &Tape) -> Result<Vec<Shock>> {
    let is_comment =
        |row: &SheetRow| row.cell(0).starts_with('#') || row.cell(0).starts_with("sep=");
    let width = |rows: &[SheetRow]| {
        rows.iter().find(|row| !is_comment(row)).map_or(0, |row| row.cells().len())
    };
    let mut sheet = Sheet::open(path, b"\t;|,", |rows| width(rows).max(1))?;
    let comments = sheet.sample.iter().take_while(|row| is_comment(row)).count();
    let header =
        sheet.sample.drain(..comments.saturating_add(1).min(sheet.sample.len())).nth(comments);
    let header = header.context("it is empty")?;
    let (headings, width) = (Vec::from_iter(header.cells()), header.cells().len());
    ensure!(!headings.iter().any(|cell| is_number(cell)), "its first row must name the inputs");
    let mut seen = FxHashSet::default();
    for heading in &headings {
        ensure!(seen.insert(loose(heading)), "it has the column `{heading}` twice");
    }

    // A first column without a heading is the index that pandas writes.
    let names = headings.iter().position(|heading| heading.eq_ignore_ascii_case("name"));
    let is_shock =
        |&column: &usize| Some(column) != names && (column > 0 || !headings[0].is_empty());
    let columns = Vec::from_iter((0..width).filter(is_shock));
    ensure!(!columns.is_empty(), "it names no input");
    let kinds = columns.iter().map(|&column| ShockColumn::of_model(headings[column], tape));
    let kinds = kinds.collect::<Result<Vec<_>>>()?;
    let mut numbers = NumberParser::new(&sheet, &columns, None);
    let (mut row, mut shocks) = (SheetRow::default(), Vec::new());
    while sheet.read(&mut row, width)? {
        let (found, place) = (row.width(width), sheet.place(row.number));
        if is_comment(&row) && found < width.max(2) {
            continue;
        }
        ensure!(found == width, "{place} has {found} cells, but there are {width} columns");
        let limit = Limit::Shocks;
        ensure!((shocks.len() as u64) < limit.most(), "it is too large: the limit is {limit}");
        let mut shock = Shock::default();
        for (&column, own) in
            columns.iter().zip(&kinds).filter(|(column, _)| !row.cell(**column).is_empty())
        {
            let heading = headings[column];
            let read = numbers
                .read(&row, column)
                .with_context(|| format!("{place}, column `{heading}`"))?;
            // The parser has read `10%` as 0.1, but this column is already in percent.
            let percent = own.kind == Some('%') && row.cell(column).contains('%');
            shock = shock.and(own.shock(if percent { 100.0 * read } else { read }));
        }
        let name = names.map(|column| row.cell(column)).filter(|name| !name.is_empty());
        shocks.push(name.into_iter().fold(shock, Shock::named));
    }
    ensure!(!shocks.is_empty(), "it has no shocks");
    Ok(shocks)
}
