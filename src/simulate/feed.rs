//! The data source: filling a block's given columns.

use crate::{
    Result,
    error::{check_finite, check_length},
    sample::Sampler,
};

/// What the caller gave for each scenario.
#[derive(Clone, Debug, Default)]
pub(super) struct Given<'a> {
    /// A row for each scenario.
    pub(super) draws: Option<&'a [f64]>,
    /// A column for each fed input.
    pub(super) inputs: Vec<&'a [f64]>,
}

#[derive(Clone, Copy)]
pub(super) struct Feed<'a> {
    pub(super) given: &'a Given<'a>,
    pub(super) fed_names: &'a [String],
    pub(super) sampler: &'a Sampler,
    pub(super) seed: u64,
    pub(super) num_draws: usize,
}

impl Feed<'_> {
    /// The number of scenarios that the data has, if there is any. It must all agree with `asked`.
    pub(super) fn rows(&self, asked: Option<u64>) -> Result<Option<u64>> {
        let mut rows = asked.map(|rows| usize::try_from(rows).unwrap_or(usize::MAX));
        if let Some(draws) = self.given.draws {
            let rows = *rows.get_or_insert(draws.len().div_ceil(self.num_draws.max(1)));
            let what = format_args!("draws for {rows} scenarios of {} each", self.num_draws);
            check_length(what, rows.saturating_mul(self.num_draws), draws.len())?;
        }
        for (name, column) in self.fed_names.iter().zip(&self.given.inputs) {
            let rows = *rows.get_or_insert(column.len());
            check_length(format_args!("input `{name}` in each scenario"), rows, column.len())?;
        }
        let any = self.given.draws.is_some() || !self.given.inputs.is_empty();
        Ok(rows.filter(|_| any).map(|rows| rows as u64))
    }

    /// Fills the first `count` lanes of `columns`, from scenario `first` on.
    pub(super) fn fill(
        &self,
        first: u64,
        count: usize,
        lanes: usize,
        columns: &mut [f64],
    ) -> Result<()> {
        let (draws, inputs) = columns.split_at_mut(self.num_draws * lanes);
        let (row, width) = (first as usize, self.num_draws);
        if let Some(given) = self.given.draws {
            let rows = &given[row * width..][..count * width];
            check_all_finite(rows, |i| {
                format!("draw {} of scenario {}", i % width, row + i / width)
            })?;
            transpose(rows, width, lanes, draws);
        } else {
            self.sampler.fill(self.seed, first, count, lanes, draws);
        }

        let fed = self.fed_names.iter().zip(&self.given.inputs);
        for (column, (name, given)) in inputs.chunks_exact_mut(lanes).zip(fed) {
            let given = &given[row..][..count];
            check_all_finite(given, |i| format!("input `{name}` in scenario {}", row + i))?;
            column[..count].copy_from_slice(given);
        }
        Ok(())
    }
}

fn check_all_finite(numbers: &[f64], name: impl Fn(usize) -> String) -> Result<()> {
    // Without an early exit, so that it becomes vector code.
    if numbers.iter().fold(true, |all, x| all & x.is_finite()) {
        return Ok(());
    }
    numbers.iter().enumerate().try_for_each(|(i, &x)| check_finite(x, || name(i)))
}

/// Copies rows of `width` numbers into columns of `lanes`, a cache line of each column at a time.
fn transpose(rows: &[f64], width: usize, lanes: usize, columns: &mut [f64]) {
    const TILE: usize = 8;
    if width == 0 {
        return;
    }
    for (first, tile) in (0..).step_by(TILE).zip(rows.chunks(TILE * width)) {
        // A short last tile repeats its first row, into lanes that do not count.
        let tile: [_; TILE] =
            std::array::from_fn(|i| tile.get(i * width..(i + 1) * width).unwrap_or(&tile[..width]));
        for (draw, column) in (0..width).zip(columns.chunks_exact_mut(lanes)) {
            column[first..first + TILE].copy_from_slice(&tile.map(|row| row[draw]));
        }
    }
}
