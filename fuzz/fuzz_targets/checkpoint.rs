//! Checkpoints.
#![no_main]

use std::hint::black_box;

use respool::ode::{Checkpoint, Run};
use respool_fuzz::{attempt, frame, problems};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = frame::file(frame::CHECKPOINT, input);
    let Some(checkpoint) = attempt(Checkpoint::from_bytes(&file)) else { return };
    black_box((checkpoint.time(), checkpoint.state()));
    let bytes = checkpoint.to_bytes();
    assert!(Checkpoint::from_bytes(&bytes).unwrap().to_bytes() == bytes);

    for solver in &*problems::SOLVERS {
        let finish = |checkpoint| attempt(solver.resume(checkpoint).and_then(Run::finish));
        let Some(solution) = finish(&checkpoint) else { continue };
        problems::use_in_every_way(&solution);
        // Stopping once more changes nothing.
        let later = solver.resume(&checkpoint).unwrap().step().unwrap().checkpoint();
        let later = Checkpoint::from_bytes(&later.to_bytes()).unwrap();
        assert_eq!(solver.resume(&later).unwrap().finish().unwrap().u_end(), solution.u_end());
    }
});
