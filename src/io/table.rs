//! A borrowed table of numbers, and turning its rows into an engine's columns.

use std::{fmt::Display, ops::Range};

use super::mapping::Mapping;
use crate::{Error, Result, error::check_length};

/// Numbers with a row for each scenario: given draws, or inputs.
///
/// A slice, array or `Vec` of `f64` converts into one, as row after row. So does a
/// [`MappedArray`](crate::MappedArray). The number of columns is what the table is used for.
///
/// ```
/// use respool::{Simulation, Table};
///
/// let tape = respool::record(|rec| rec.output("y", rec.randn() - rec.randn()))?;
/// let by_rows = Simulation::new(&tape).draws(&[5.0, 1.0, 7.0, 2.0]).replay(0..2)?;
/// let by_columns = Simulation::new(&tape).draws(Table::columns(&[5.0, 7.0, 1.0, 2.0])).replay(0..2)?;
/// assert_eq!(by_rows, by_columns);
/// # Ok::<(), respool::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    cells: Cells<'a>,
    order: Order,
    /// A file's own number of columns, its map, and where in that the cells start.
    file: Option<(usize, &'a Mapping, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cells<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
}

/// What is contiguous.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    Rows,
    Columns,
}

impl<'a, T: AsRef<[f64]> + ?Sized> From<&'a T> for Table<'a> {
    fn from(rows: &'a T) -> Self {
        Self { cells: Cells::F64(rows.as_ref()), order: Order::Rows, file: None }
    }
}

impl<'a> Table<'a> {
    /// A table that is stored column after column.
    pub fn columns(cells: &'a [f64]) -> Self {
        Self { order: Order::Columns, ..cells.into() }
    }

    pub(super) fn mapped(
        cells: Cells<'a>,
        order: Order,
        columns: usize,
        mapping: &'a Mapping,
        start: usize,
    ) -> Self {
        Self { cells, order, file: Some((columns, mapping, start)) }
    }

    fn len(&self) -> usize {
        match self.cells {
            Cells::F64(cells) => cells.len(),
            Cells::F32(cells) => cells.len(),
        }
    }

    pub(super) fn cell(&self, row: usize, column: usize, width: usize) -> f64 {
        let at = if self.order == Order::Rows {
            row * width + column
        } else {
            column * (self.len() / width) + row
        };
        match self.cells {
            Cells::F64(cells) => cells[at],
            Cells::F32(cells) => cells[at].into(),
        }
    }

    /// The number of rows, if they have `width` columns. Where `expected` is given, it must be that.
    pub(crate) fn rows(
        &self,
        what: impl Display,
        width: usize,
        expected: Option<usize>,
    ) -> Result<usize> {
        if let Some((columns, ..)) = self.file.filter(|&(columns, ..)| columns != width) {
            return Err(Error::WrongLength {
                what: format!("{what} in a row of the array"),
                expected: width,
                found: columns,
            });
        }
        let rows = expected.unwrap_or(self.len().div_ceil(width.max(1)));
        check_length(
            format_args!("{what} for {rows} scenarios of {width} each"),
            rows.saturating_mul(width),
            self.len(),
        )?;
        Ok(rows)
    }

    /// Copies `rows` into the first lanes of `width` columns, each `lanes` long and a multiple of
    /// eight. Says whether every number is finite.
    pub(crate) fn copy(
        &self,
        rows: Range<usize>,
        width: usize,
        lanes: usize,
        columns: &mut [f64],
    ) -> bool {
        match self.cells {
            _ if width == 0 => true,
            Cells::F64(cells) => self.order.copy(cells, rows, width, lanes, columns),
            Cells::F32(cells) => self.order.copy(cells, rows, width, lanes, columns),
        }
    }

    /// Says that `rows` will not be read again soon, so that a file's pages can go.
    pub(crate) fn release(&self, rows: Range<usize>) {
        let Some((width, mapping, start)) = self.file else { return };
        let size = if matches!(self.cells, Cells::F32(_)) { 4 } else { 8 };
        let release = |cells: Range<usize>| {
            mapping.release(start + cells.start * size..start + cells.end * size)
        };
        match self.order {
            Order::Rows => release(rows.start * width..rows.end * width),
            Order::Columns => {
                let height = self.len() / width;
                (0..width).for_each(|column| {
                    release(column * height + rows.start..column * height + rows.end)
                });
            }
        }
    }
}

impl Order {
    fn copy<T: Copy + Into<f64>>(
        self,
        cells: &[T],
        rows: Range<usize>,
        width: usize,
        lanes: usize,
        columns: &mut [f64],
    ) -> bool {
        if self == Self::Rows && width > 1 {
            let cells = &cells[rows.start * width..rows.end * width];
            // First, since reading in order is what brings them into the cache fastest.
            let finite = all_finite(cells);
            transpose(cells, width, lanes, columns);
            return finite;
        }
        let mut finite = true;
        for (from, to) in
            cells.chunks_exact(cells.len() / width).zip(columns.chunks_exact_mut(lanes))
        {
            to.iter_mut().zip(&from[rows.clone()]).for_each(|(to, &from)| *to = from.into());
            finite &= all_finite(&to[..rows.len()]);
        }
        finite
    }
}

/// Without an early exit or a comparison, so that it becomes vector code: x·0 is NaN unless x is
/// finite.
pub(crate) fn all_finite<T: Copy + Into<f64>>(numbers: &[T]) -> bool {
    let bits = numbers.iter().fold(0, |bits, &x| bits | (x.into() * 0.0).to_bits());
    f64::from_bits(bits) == 0.0
}

/// Copies rows of `width` numbers into columns of `lanes`, a cache line of each column at a time.
fn transpose<T: Copy + Into<f64>>(rows: &[T], width: usize, lanes: usize, columns: &mut [f64]) {
    const TILE: usize = 8;
    for (first, tile) in (0..).step_by(TILE).zip(rows.chunks(TILE * width)) {
        // A short last tile repeats its first row, into lanes that do not count.
        let tile: [_; TILE] =
            std::array::from_fn(|i| tile.get(i * width..(i + 1) * width).unwrap_or(&tile[..width]));
        for column in 0..width {
            columns[column * lanes + first..][..TILE]
                .copy_from_slice(&tile.map(|row| row[column].into()));
        }
    }
}
