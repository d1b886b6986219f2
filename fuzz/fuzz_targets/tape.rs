//! Tape files: loose, as they stand, or made from any other bytes as a graph.
#![no_main]

use respool::Tape;
use respool_fuzz::{attempt, frame, graph, replay};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = match input {
        [b'{' | b'r', ..] => frame::file(frame::TAPE, input),
        _ => graph::file(input),
    };
    if let Some(tape) = attempt(Tape::from_bytes(&file)) {
        replay::use_in_every_way(&tape, crc32fast::hash(input));
    }
});
