//! Run tapes.
#![no_main]

use respool::ode::RunTape;
use respool_fuzz::{
    attempt, file_of,
    problems::{self, P, U0},
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let read = match str::from_utf8(input) {
        Ok(text) => text.parse(),
        Err(_) => RunTape::load(file_of(input)),
    };
    let Some(tape) = attempt(read) else { return };
    problems::prints_and_parses(&tape);
    for solver in &*problems::SOLVERS {
        let replays = [solver.replay(&tape, &U0, &P), solver.replay_at(&tape, &U0, &[0.8])];
        replays.into_iter().filter_map(attempt).for_each(|own| problems::use_in_every_way(&own));
    }
});
