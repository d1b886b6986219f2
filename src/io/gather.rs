//! Turning a table's rows into an engine's columns.

use std::ops::Range;

use fearless_simd::{Simd, f64x4, prelude::*, u64x4};

use super::table::CellOrder;
use crate::lanes::{Element, Vectorised, convert};

/// The side of a square that is transposed in registers.
const TILE: usize = 4;

/// The arguments of [`Table::copy`](super::Table::copy).
pub(super) struct Gather<'a, T, E> {
    pub(super) cells: &'a [T],
    pub(super) order: CellOrder,
    pub(super) rows: Range<usize>,
    pub(super) width: usize,
    pub(super) lanes: usize,
    pub(super) columns: &'a mut [E],
}

impl<T: Element, E: Element> Vectorised for Gather<'_, T, E> {
    type Output = bool;

    fn call<S: Simd>(self, simd: S) -> bool {
        let Self { cells, order, rows, width, lanes, columns } = self;
        simd.vectorize(
            #[inline(always)]
            move || {
                let mut check = MagnitudeCheck::new(simd);
                if order == CellOrder::Rows && width > 1 {
                    let cells = &cells[rows.start * width..rows.end * width];
                    transpose(cells, width, lanes, columns, &mut check);
                } else {
                    let sources = cells.chunks_exact(cells.len() / width);
                    for (from, to) in sources.zip(columns.chunks_exact_mut(lanes)) {
                        let (tiles, rest) = from[rows.clone()].as_chunks::<TILE>();
                        for (tile, to) in tiles.iter().zip(to.as_chunks_mut::<TILE>().0) {
                            store(check.load(tile), to);
                        }
                        check.copy(rest, &mut to[tiles.len() * TILE..]);
                    }
                }
                check.all_fit()
                    || columns.chunks_exact(lanes).all(|column| all_finite(&column[..rows.len()]))
            },
        )
    }
}

/// Copies rows of `width` numbers into columns of `lanes`, a cache line of each column at a time.
#[inline(always)]
fn transpose<S: Simd, T: Element, E: Element>(
    rows: &[T],
    width: usize,
    lanes: usize,
    columns: &mut [E],
    check: &mut MagnitudeCheck<S>,
) {
    const BAND: usize = 2 * TILE;
    let (mut bands, tiled) = (rows.chunks_exact(BAND * width), width - width % TILE);
    let mut first = 0;
    for band in &mut bands {
        for (column, to) in (0..tiled).step_by(TILE).zip(columns.chunks_exact_mut(TILE * lanes)) {
            for row in [0, TILE] {
                let from = &band[row * width + column..][..3 * width + TILE];
                let (a, b) = check.load(from).interleave(check.load(&from[2 * width..]));
                let (c, d) = check.load(&from[width..]).interleave(check.load(&from[3 * width..]));
                let ((a, b), (c, d)) = (a.interleave(c), b.interleave(d));
                let to = &mut to[first + row..][..3 * lanes + TILE];
                for (place, vector) in [a, b, c, d].into_iter().enumerate() {
                    store(vector, &mut to[place * lanes..]);
                }
            }
        }
        for column in tiled..width {
            let line: [_; BAND] = std::array::from_fn(|row| band[row * width + column]);
            let to = &mut columns[column * lanes + first..][..BAND];
            store(check.load(&line), to);
            store(check.load(&line[TILE..]), &mut to[TILE..]);
        }
        first += BAND;
    }
    for (lane, row) in (first..).zip(bands.remainder().chunks_exact(width)) {
        for column in 0..width {
            check.copy(&row[column..=column], &mut columns[column * lanes + lane..]);
        }
    }
}

#[inline(always)]
fn store<S: Simd, E: Element>(vector: f64x4<S>, to: &mut [E]) {
    convert(&vector.to_array(), &mut to[..TILE]);
}

/// Loads numbers, and notices cheaply if any is huge or not finite: it scales each by [`SHRINK`], and
/// ORs all their bits together.
struct MagnitudeCheck<S: Simd>(u64x4<S>, S);

impl<S: Simd> MagnitudeCheck<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self(SimdBase::splat(simd, 0), simd)
    }

    #[inline(always)]
    fn load<T: Element>(&mut self, from: &[T]) -> f64x4<S> {
        let mut numbers = [0.0; TILE];
        convert(&from[..TILE], &mut numbers);
        let vector = f64x4::from_slice(self.1, &numbers);
        self.0 |= (vector * SHRINK).bitcast::<u64x4<S>>();
        vector
    }

    #[inline(always)]
    fn copy<T: Element, E: Element>(&mut self, from: &[T], to: &mut [E]) {
        for (&number, to) in from.iter().zip(to) {
            *to = E::nearest(self.load(&[number; TILE])[0]);
        }
    }

    /// Whether every number was small enough to be finite in any precision.
    #[inline(always)]
    fn all_fit(&self) -> bool {
        self.0.to_array().iter().all(|bits| bits & 2_f64.to_bits() == 0)
    }
}

/// The top bit of a number's exponent is set exactly when its size is at least 2, or it is NaN. After
/// scaling by this, that bit marks the sizes from 2¹²⁷ up, which may overflow `f32`.
const SHRINK: f64 = f32::MIN_POSITIVE as f64;

/// Whether every number is finite. It tests their sum first, which vectorises.
pub(crate) fn all_finite<E: Element>(numbers: &[E]) -> bool {
    let each = |numbers: &[E]| numbers.iter().all(|&x| x.into().is_finite());
    let (chunks, rest) = numbers.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        (0..8).for_each(|i| sums[i] += chunk[i].into());
    }
    // A finite sum proves it. Finite numbers can overflow their sum, so otherwise each is tested.
    sums.iter().sum::<f64>().is_finite() && each(rest) || each(numbers)
}
