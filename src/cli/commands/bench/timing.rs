//! Timing cases against each other on a noisy machine.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::Result;

/// About how long a timed run takes.
pub const SAMPLE: Duration = Duration::from_millis(200);

/// Something to time.
pub struct Case<'a> {
    pub name: &'static str,
    pub threads: usize,
    /// Runs this many scenarios.
    run: Box<dyn FnMut(u64) -> crate::Result<()> + 'a>,
}

impl<'a> Case<'a> {
    pub fn new<T>(
        name: &'static str,
        threads: usize,
        mut run: impl FnMut(u64) -> crate::Result<T> + 'a,
    ) -> Self {
        Self { name, threads, run: Box::new(move |count| black_box(run(count)).map(drop)) }
    }

    fn time(&mut self, count: u64) -> Result<Duration> {
        let started = Instant::now();
        (self.run)(count)?;
        Ok(started.elapsed())
    }

    /// The count that takes about one [`SAMPLE`].
    fn calibrate(&mut self) -> Result<u64> {
        self.time(1)?;
        let mut count = 1 << 12;
        // A run that is slow enough is timed again, since its time may have gone on compiling: an
        // engine switches to machine code at some count.
        while count < 1 << 40 && (self.time(count)? < SAMPLE / 3 || self.time(count)? < SAMPLE / 3)
        {
            count *= 2;
        }
        Ok(2 * count)
    }
}

/// Each case's fastest time, in nanoseconds per scenario. Cases take turns, so that a slow spell of
/// the machine affects them all. Each runs `count` scenarios, or else a number calibrated for it.
pub fn race(cases: &mut [Case], count: Option<u64>, rounds: u32) -> Result<Vec<f64>> {
    // The first run also compiles the tape and starts the threads.
    let warm_up = |case: &mut Case| match count {
        Some(count) => case.time(count).map(|_| count),
        None => case.calibrate(),
    };
    let counts = cases.iter_mut().map(warm_up).collect::<Result<Vec<_>>>()?;
    let mut fastest = vec![f64::INFINITY; cases.len()];
    for _ in 0..rounds {
        for ((case, &count), fastest) in cases.iter_mut().zip(&counts).zip(&mut fastest) {
            *fastest = fastest.min(case.time(count)?.as_nanos() as f64 / count as f64);
        }
    }
    Ok(fastest)
}
