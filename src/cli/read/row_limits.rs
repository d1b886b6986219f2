//! Enforcing the limits on a row's size while the row is still being read.

use std::io::{self, Read};

use crate::Limit;

/// The size of the parser's buffer, and so the most that it reads past the end of a row.
pub const BUFFER: usize = 1 << 13;

/// The CSV parser would allocate without bound for one huge row. This reader sits beneath it, and
/// signals the end of the file as soon as a row is certain to exceed a limit.
pub struct RowLimiter {
    text: Box<dyn Read>,
    delimiter: u8,
    /// The bytes and the delimiters read since the row began.
    bytes: usize,
    delimiters: usize,
}

impl RowLimiter {
    pub fn new(text: impl Read + 'static, delimiter: u8) -> Self {
        Self { text: Box::new(text), delimiter, bytes: 0, delimiters: 0 }
    }

    pub fn start_row(&mut self) {
        (self.bytes, self.delimiters) = (0, 0);
    }

    /// The limit that made it cut the file short, if any.
    pub fn tripped(&self) -> Option<Limit> {
        limit_passed(self.bytes.saturating_sub(BUFFER + 1), self.delimiters.saturating_sub(BUFFER))
    }
}

impl Read for RowLimiter {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.tripped().is_some() {
            return Ok(0);
        }
        let len = self.text.read(buffer)?;
        self.bytes += len;
        self.delimiters += buffer[..len].iter().filter(|&&byte| byte == self.delimiter).count();
        Ok(len)
    }
}

/// The limit that a row of this size is past, if any.
pub fn limit_passed(bytes: usize, cells: usize) -> Option<Limit> {
    let counts = [(Limit::RowBytes, bytes), (Limit::RowCells, cells)];
    counts.into_iter().find(|&(limit, count)| count as u64 > limit.most()).map(|(limit, _)| limit)
}
