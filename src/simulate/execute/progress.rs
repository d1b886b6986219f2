//! Telling the caller how far a pass is, and letting them stop it.

use std::{
    ops::ControlFlow,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use crate::{Error, Result};

/// Takes the number of scenarios done and the total, and breaks to cancel the run.
pub(crate) type ProgressCallback<'a> = dyn Fn(u64, u64) -> ControlFlow<()> + Send + Sync + 'a;

pub(crate) struct ProgressMeter<'a> {
    report: Option<&'a ProgressCallback<'a>>,
    total: u64,
    done: AtomicU64,
    /// The count last reported. It is only ever taken with `try_lock`: a callback that uses rayon
    /// may be given a group to run on its own thread, and would deadlock waiting for this lock.
    reported: Mutex<u64>,
    cancelled: AtomicBool,
}

impl<'a> ProgressMeter<'a> {
    pub(crate) fn new(report: Option<&'a ProgressCallback<'a>>, done: u64, total: u64) -> Self {
        Self { report, total, done: done.into(), reported: done.into(), cancelled: false.into() }
    }

    pub(crate) fn advance(&self, count: u64) -> Result<()> {
        self.update(count, false)
    }

    /// Reports even though no more is done, so that the caller can stop a long wait for a device.
    pub(crate) fn poll(&self) -> Result<()> {
        self.update(0, true)
    }

    fn update(&self, count: u64, even_if_unchanged: bool) -> Result<()> {
        let Some(report) = self.report else { return Ok(()) };
        self.done.fetch_add(count, Relaxed);
        if let Ok(mut reported) = self.reported.try_lock() {
            let done = self.done.load(Relaxed);
            let advanced = std::mem::replace(&mut *reported, done) < done;
            if (advanced || even_if_unchanged) && !self.cancelled.load(Relaxed) {
                self.cancelled.store(report(done, self.total).is_break(), Relaxed);
            }
        }
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
