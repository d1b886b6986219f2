//! Progress on standard error, and Ctrl-C.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{Error, cli::note};

/// The exit status after Ctrl-C: 128 + SIGINT, as shells report it.
pub const INTERRUPTED_STATUS: u8 = 130;
/// Work that is shorter than this shows neither progress nor its elapsed time.
pub const LONG: Duration = Duration::from_millis(500);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on, Ctrl-C cancels the work cleanly. A second Ctrl-C exits at once.
pub fn catch_interrupts() -> Result<()> {
    Ok(ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(INTERRUPTED_STATUS.into());
        }
        note("stopping; interrupt again to stop at once");
    })?)
}

/// A bar on a terminal, and a line now and then in a log.
pub struct ProgressDisplay {
    bar: ProgressBar,
    unit: &'static str,
    started: Instant,
    next_update: Duration,
    /// The first progress that was reported, and when. The rate is measured from there, so that
    /// the time spent compiling does not count towards it.
    first_report: Option<(u64, Duration)>,
}

impl ProgressDisplay {
    pub fn new(unit: &'static str) -> Result<Self> {
        let style = ProgressStyle::with_template("{msg} {wide_bar}")?;
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Ok(Self { bar, unit, started: Instant::now(), next_update: LONG, first_report: None })
    }

    /// Shows the progress if an update is due. Returns `Break` after Ctrl-C.
    pub fn show(&mut self, done: u64, total: Option<u64>) -> ControlFlow<()> {
        let elapsed = self.started.elapsed();
        if done > 0 {
            self.first_report.get_or_insert((done, elapsed));
        }
        if elapsed > self.next_update {
            let mut text = format!("{done} {}", self.unit);
            if let Some(total) = total {
                text = format!("{done} of {total} {}", self.unit);
                if let Some((before, since)) = self.first_report.filter(|first| first.0 < done) {
                    let each = (elapsed - since).as_secs_f64() / (done - before) as f64;
                    let left = each * (total - done) as f64;
                    text = format!("{text}, {left:.0} s left");
                }
                self.bar.set_length(total);
            }
            if self.bar.is_hidden() {
                note(text);
                self.next_update = elapsed + Duration::from_secs(10);
            } else {
                self.bar.set_position(done);
                self.bar.set_message(text);
                self.next_update = elapsed + Duration::from_millis(100);
            }
        }
        if INTERRUPTED.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// A callback for [`Simulation::progress`](crate::Simulation::progress).
    pub fn callback(mut self) -> impl FnMut(u64, u64) -> ControlFlow<()> {
        move |done, total| self.show(done, Some(total))
    }

    /// Shows the progress of work whose total is not known.
    pub fn advance(&mut self, done: u64) -> crate::Result<()> {
        self.show(done, None).continue_value().ok_or(Error::Cancelled)
    }
}
