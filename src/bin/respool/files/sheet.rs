//! Rows of text cells, whatever file they come from.

use std::{collections::VecDeque, path::Path};

use anyhow::Result;
use csv::StringRecord;

use super::{Kind, delimited::Delimited};

/// The rows that are looked at before reading starts.
pub const SAMPLE_ROWS: usize = 1_000;

#[derive(Clone, Default)]
pub struct Row {
    /// Its line in a text file, or else its row. Both count from one.
    pub number: u64,
    pub record: StringRecord,
}

impl Row {
    /// Trimmed, and empty past the end.
    pub fn cell(&self, column: usize) -> &str {
        self.record.get(column).map_or("", str::trim)
    }

    /// The cells up to the last that is not empty.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        let len = (0..self.record.len())
            .rfind(|&column| !self.cell(column).is_empty())
            .map_or(0, |last| last + 1);
        (0..len).map(|column| self.cell(column))
    }
}

pub trait Rows {
    /// Reads the next row over `row`, and says whether there was one.
    fn read(&mut self, row: &mut Row) -> Result<bool>;
}

pub struct Sheet {
    /// The first rows. They are read again, unless they are taken out.
    pub sample: VecDeque<Row>,
    rest: Box<dyn Rows>,
    /// What separates the cells, if this is a text file.
    pub delimiter: Option<u8>,
}

impl Sheet {
    /// A text file is split by the first of `delimiters` under which its first rows `score` best.
    pub fn open<Score: Ord>(
        path: &Path,
        delimiters: &[u8],
        score: impl Fn(&[Row]) -> Score,
    ) -> Result<Self> {
        let (mut rest, delimiter): (Box<dyn Rows>, _) = match Kind::of(path) {
            #[cfg(feature = "parquet")]
            Kind::Parquet => (Box::new(super::parquet::Reader::open(path)?), None),
            #[cfg(not(feature = "parquet"))]
            Kind::Parquet => anyhow::bail!(super::NO_PARQUET),
            _ => {
                let (rows, delimiter) = Delimited::open(path, delimiters, score)?;
                (Box::new(rows), Some(delimiter))
            }
        };
        let (mut sample, mut row) = (VecDeque::new(), Row::default());
        while sample.len() < SAMPLE_ROWS && rest.read(&mut row)? {
            sample.push_back(row.clone());
        }
        Ok(Self { sample, rest, delimiter })
    }

    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        let Some(first) = self.sample.pop_front() else { return self.rest.read(row) };
        *row = first;
        Ok(true)
    }

    /// Names a row in a message.
    pub fn place(&self, number: u64) -> String {
        format!("{} {number}", if self.delimiter.is_some() { "line" } else { "row" })
    }
}
