//! `.npy` files.
#![no_main]

use respool::{MappedArray, Simulation, Var, record};
use respool_fuzz::{attempt, file_of};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = file_of(&framed(input));
    let Some(array) = attempt(MappedArray::open(&file)) else { return };
    let (rows, columns) = (array.num_rows(), array.num_columns());
    let numbers = array.to_vec(0..rows).unwrap();
    assert_eq!(numbers.len(), rows * columns);

    // An array without rows may claim any width.
    let draws = columns.min(8);
    let tape = record(|rec| rec.output("y", (0..draws).map(|_| rec.randn()).sum::<Var>())).unwrap();
    let mean = |simulation: Simulation| simulation.run()?.value("y");
    let mapped = attempt(mean(Simulation::new(&tape).draws(&array)));
    if draws == columns {
        assert_eq!(mapped, attempt(mean(Simulation::new(&tape).draws(&numbers))));
    }
});

/// A loose input gets the magic, and a header's length that keeps the numbers aligned.
fn framed(input: &[u8]) -> Vec<u8> {
    let Some((header, body)) = respool_fuzz::frame::parts(input) else { return input.into() };
    let len = (12 + header.len()).next_multiple_of(8) - 12;
    let padding = vec![b' '; len - header.len()];
    [b"\x93NUMPY\x02\x00", &(len as u32).to_le_bytes()[..], header, &padding, body].concat()
}
