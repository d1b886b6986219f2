//! The passes that keep each scenario's results.

use std::{
    ops::{DerefMut, Range},
    path::Path,
    sync::{Mutex, PoisonError},
};

use super::{
    pass::{Block, Run},
    progress::Meter,
};
use crate::{
    Result,
    compile::{Gradients, Job},
    engines::{Replayer, zeros},
    error::check_length,
    io::{MappedOutput, all_finite},
    simulate::plan::groups::Groups,
};

/// The scenarios in which an output or a sensitivity is NaN or infinite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NonFiniteRows {
    /// How many there are.
    pub count: u64,
    /// The first of them.
    pub first: u64,
    /// The first such column in that one's row.
    pub column: usize,
}

impl NonFiniteRows {
    pub(crate) fn in_block(job: &Job, block: &Block) -> Option<Self> {
        if job.number_columns().all(|column| all_finite(block.column(column))) {
            return None;
        }
        let in_lane = |lane: usize| {
            let column =
                job.number_columns().position(|column| !block.column(column)[lane].is_finite())?;
            Some(Self { count: 1, first: block.first + lane as u64, column })
        };
        (0..block.len()).map(in_lane).fold(None, Self::merge)
    }

    pub(crate) fn merge(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        match (earlier, later) {
            (Some(earlier), Some(later)) => {
                Some(Self { count: earlier.count + later.count, ..earlier })
            }
            _ => earlier.or(later),
        }
    }
}

impl Run<'_> {
    /// A column for each output and then each sensitivity, with an entry for each of `scenarios`.
    pub(crate) fn columns(&self, scenarios: Range<u64>) -> Result<Vec<f64>> {
        let rows = usize::try_from(scenarios.end - scenarios.start).unwrap_or(usize::MAX);
        let table = zeros(
            rows.checked_mul(self.width()),
            &format!("a table of results for {rows} scenarios"),
        )?;
        let table = Mutex::new(table);
        self.each(&self.groups(&scenarios)?, no_window, |job, block| {
            let mut table = table.lock().unwrap_or_else(PoisonError::into_inner);
            let row = (block.first - scenarios.start) as usize;
            for (to, column) in table.chunks_exact_mut(rows).zip(job.number_columns()) {
                to[row..][..block.len()].copy_from_slice(block.column(column));
            }
        })?;
        Ok(table.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn rows_into(
        &self,
        scenarios: Range<u64>,
        results: &mut [f64],
    ) -> Result<Option<NonFiniteRows>> {
        let (rows, width) = ((scenarios.end - scenarios.start) as usize, self.width());
        check_length(
            format_args!("results for {rows} rows of {width} each"),
            rows.saturating_mul(width),
            results.len(),
        )?;
        let groups = self.groups(&scenarios)?;
        let parts: Vec<_> =
            results.chunks_mut(groups.size() as usize * width).map(Mutex::new).collect();
        let window = |group: Range<u64>| {
            let part = &parts[((group.start - scenarios.start) / groups.size()) as usize];
            Ok(std::mem::take(&mut *part.lock().unwrap_or_else(PoisonError::into_inner)))
        };
        self.each(&groups, window, |_, _| {})
    }

    pub(crate) fn rows_to_npy(
        &self,
        scenarios: Range<u64>,
        path: &Path,
    ) -> Result<Option<NonFiniteRows>> {
        let file = MappedOutput::create(path, scenarios.end - scenarios.start, self.width())?;
        let window = |group: Range<u64>| {
            file.window(group.start - scenarios.start..group.end - scenarios.start)
        };
        let not_finite = self.each(&self.groups(&scenarios)?, window, |_, _| {})?;
        file.finish()?;
        Ok(not_finite)
    }

    /// Only looks for what is not finite.
    pub(crate) fn census(&self, scenarios: Range<u64>) -> Result<Option<NonFiniteRows>> {
        self.each(&self.groups(&scenarios)?, no_window, |_, _| {})
    }

    /// Writes each group's rows to the `window` for it, unless that is empty, and shows `visit`
    /// every block.
    fn each<W: DerefMut<Target = [f64]>>(
        &self,
        groups: &Groups,
        window: impl Fn(Range<u64>) -> Result<W> + Sync,
        visit: impl Fn(&Job, &Block) + Sync,
    ) -> Result<Option<NonFiniteRows>> {
        if groups.len() == 0 {
            return Ok(None);
        }
        let stage = self.stage(Gradients::PerScenario)?;
        let task = |replayer: &mut Replayer, Range { start: index, .. }, meter: &Meter| {
            let (mut window, mut not_finite) = (window(groups.get(index))?, None);
            let Range { start, end } = window.as_ptr_range();
            let mut parts = window.chunks_mut(replayer.lanes() * self.width());
            self.over_blocks(
                &stage.job,
                (replayer, meter),
                groups.get(index),
                start.addr()..end.addr(),
                |block| {
                    not_finite = NonFiniteRows::merge(
                        not_finite,
                        NonFiniteRows::in_block(&stage.job, block),
                    );
                    parts.next().into_iter().for_each(|rows| write_rows(&stage.job, block, rows));
                    visit(&stage.job, block);
                },
            )?;
            Ok(vec![not_finite])
        };
        self.over_groups(stage, groups, (0..groups.len(), 1), task, NonFiniteRows::merge)
    }

    fn groups(&self, scenarios: &Range<u64>) -> Result<Groups> {
        let stage = self.stage(Gradients::PerScenario)?;
        Ok(match self.wave_scenarios(stage, stage.job.num_results())? {
            Some(size) => Groups::of_size(scenarios.clone(), size),
            None => Groups::for_rows(scenarios.clone(), self.prepared.work),
        })
    }

    fn width(&self) -> usize {
        self.prepared.layout.len()
    }
}

fn no_window(_: Range<u64>) -> Result<Vec<f64>> {
    Ok(Vec::new())
}

fn write_rows(job: &Job, block: &Block, rows: &mut [f64]) {
    let width = rows.len() / block.len();
    for (place, column) in job.number_columns().enumerate() {
        let (eights, rest) = block.column(column).as_chunks::<8>();
        let mut tiles = rows.chunks_exact_mut(8 * width);
        // In eights, so that the loop is unrolled.
        for (tile, numbers) in tiles.by_ref().zip(eights) {
            (0..8).for_each(|row| tile[row * width + place] = numbers[row]);
        }
        tiles
            .into_remainder()
            .chunks_exact_mut(width)
            .zip(rest)
            .for_each(|(row, &number)| row[place] = number);
    }
}
