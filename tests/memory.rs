//! What is allocated, counted by the allocator. One test, so that nothing else allocates meanwhile.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use respool::{Simulation, models::Model};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static CALLS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: Every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.fetch_add(1, Relaxed);
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: The caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: The caller's promise is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The most extra bytes held during `work`, and the number of allocations.
fn measure(work: impl FnOnce()) -> (usize, usize) {
    let (live, calls) = (LIVE.load(Relaxed), CALLS.load(Relaxed));
    PEAK.store(live, Relaxed);
    work();
    (PEAK.load(Relaxed) - live, CALLS.load(Relaxed) - calls)
}

#[test]
fn runs_and_sweeps_allocate_only_what_they_must() {
    let tape = Model::European.record().unwrap();
    let run =
        |count| measure(|| _ = Simulation::new(&tape).threads(2).scenarios(count).run().unwrap());
    let ((small, _), (large, calls)) = (run(100_000), run(20_000_000));
    assert!(large < 2 * small && large < 1 << 20, "memory grew from {small} to {large}");
    assert!(calls < 20_000_000 / 1_000, "{calls} allocations");

    // Compiling takes far more memory than a block does, so a recompile would show.
    let tape = Model::Cva.record().unwrap();
    let mut simulation = Simulation::new(&tape).threads(1).scenarios(1);
    let (_, first) = measure(|| _ = simulation.run().unwrap());
    let (_, unchanged) = measure(|| _ = simulation.run().unwrap());
    let (_, changed) = measure(|| _ = simulation.set("sigma", 0.02).unwrap().run().unwrap());
    assert!(changed == unchanged && 2 * changed < first, "{first}, {unchanged}, {changed}");

    let (mut values, mut adjoints, draws) = (Vec::new(), Vec::new(), vec![0.1; tape.num_draws()]);
    let mut sweep = || {
        tape.forward_into(tape.input_values(), &draws, &mut values).unwrap();
        tape.reverse_from(&values, &[1.0], &mut adjoints).unwrap();
    };
    sweep();
    assert_eq!(measure(sweep), (0, 0));
}
