//! Text files: their encoding, line ends and delimiter.

use std::{
    cmp::Reverse,
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read},
    path::Path,
};

use anyhow::{Result, bail, ensure};
use csv::{ByteRecord, StringRecord};
use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    row_limits::{BUFFER, RowLimiter, limit_passed},
    sheet::{RowReader, SAMPLE_ROWS, SheetRow},
};

/// How many bytes from the start of a file are used to guess its delimiter.
const SAMPLE_BYTES: u64 = 1 << 20;
/// A sentinel that is appended as a last line. The CSV parser silently closes a quote that is still
/// open at the end of the file, and the sentinel is then found inside that cell.
const END: &str = "\u{1a}end\u{1a}";

pub struct Delimited {
    reader: csv::Reader<RowLimiter>,
    /// Whether the delimiter is a space, in which case a run of spaces counts as one.
    spaced: bool,
}

impl Delimited {
    /// Opens a file, or standard input for the path `-`. Also returns the first of `delimiters`
    /// under which its first rows `score` highest.
    pub fn open<Score: Ord>(
        path: &Path,
        delimiters: &[u8],
        score: impl Fn(&[SheetRow]) -> Score,
    ) -> Result<(Self, u8)> {
        let bytes: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let mut text = LineFeeds { inner: decoded(bytes)?, after_return: false };
        let mut start = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut start)?;
        ensure!(
            !start.contains(&0),
            "it is not plain text; only a file on disk can be .npy or Parquet, and none can be zipped"
        );

        let sample = |delimiter| {
            let (mut rows, mut row) =
                (Self::new(Cursor::new(start.clone()), delimiter), SheetRow::default());
            let read = || rows.read(&mut row).unwrap_or(false).then(|| std::mem::take(&mut row));
            std::iter::from_fn(read).take(SAMPLE_ROWS).collect::<Vec<_>>()
        };
        let delimiter = delimiters
            .iter()
            .copied()
            .min_by_key(|&delimiter| Reverse(score(&sample(delimiter))))
            .unwrap_or(b',');
        Ok((Self::new(Cursor::new(start).chain(text), delimiter), delimiter))
    }

    fn new(text: impl Read + 'static, delimiter: u8) -> Self {
        let ended = text.chain(Cursor::new(format!("\n{END}\n")));
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .buffer_capacity(BUFFER)
            .from_reader(RowLimiter::new(ended, delimiter));
        Self { reader, spaced: delimiter == b' ' }
    }

    /// Reads the next row into `bytes`, and returns whether there was one.
    fn read_bytes(&mut self, bytes: &mut ByteRecord) -> Result<bool> {
        let start = self.reader.position().clone();
        self.reader.get_mut().start_row();
        let found = self.reader.read_byte_record(bytes)?;
        // The row's length, without its line feed.
        let len = (self.reader.position().byte() - start.byte()).saturating_sub(1) as usize;
        let (line, cells) = (start.line(), bytes.as_slice());
        if let Some(limit) = self.reader.get_ref().tripped().or(limit_passed(len, bytes.len())) {
            let cause = if cells.contains(&b'\n') { "; is a quote never closed?" } else { "" };
            bail!("the row from line {line} is too large: the limit is {limit}{cause}");
        }
        let unclosed = cells.strip_suffix(b"\n").is_some_and(|all| all.ends_with(END.as_bytes()));
        ensure!(!unclosed, "a quote in the row from line {line} is never closed");
        let is_end = cells == END.as_bytes();
        // If the file itself contained the sentinel, the rows after it would be silently lost.
        ensure!(
            !is_end || !self.reader.read_byte_record(&mut ByteRecord::new())?,
            "the row from line {line} is not plain text"
        );
        Ok(found && !is_end)
    }
}

impl RowReader for Delimited {
    /// Skips empty rows, except a lone `""`, which is a missing number in a file of one column.
    fn read(&mut self, row: &mut SheetRow) -> Result<bool> {
        row.after_empty_cells = false;
        loop {
            let mut bytes = std::mem::take(&mut row.record).into_byte_record();
            if !self.read_bytes(&mut bytes)? {
                return Ok(false);
            }
            row.number = self.reader.position().line() - 1;
            // What is not UTF-8 is most likely from a spreadsheet on Windows.
            row.record = StringRecord::from_byte_record(bytes).unwrap_or_else(|error| {
                error.into_byte_record().iter().map(|cell| WINDOWS_1252.decode(cell).0).collect()
            });
            if self.spaced {
                row.record = row.record.iter().filter(|cell| !cell.is_empty()).collect();
            }
            if row.cells().len() > 0 || row.is_one_empty_cell() {
                return Ok(true);
            }
            row.after_empty_cells |= row.record.len() > 1;
        }
    }
}

/// Drops a byte-order mark, and converts UTF-16, with or without such a mark, to UTF-8.
fn decoded(bytes: impl Read) -> io::Result<impl Read> {
    let mut bytes = BufReader::new(bytes);
    let unmarked = match bytes.fill_buf()? {
        [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    };
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(unmarked)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes))
}

/// Converts CR and CRLF line ends to LF, so that line numbers are right for all three.
struct LineFeeds<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.inner.read(buffer)?;
            if !self.after_return && !buffer[..len].contains(&b'\r') {
                return Ok(len);
            }
            let mut kept = 0;
            for at in 0..len {
                let byte = buffer[at];
                if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 || len == 0 {
                return Ok(kept);
            }
        }
    }
}
