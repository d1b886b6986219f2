//! Partial results.
#![no_main]

use respool::Partial;
use respool_fuzz::{attempt, frame, print};
use serde_json::Value;

/// The most nodes of the merging tree that a shard is tried with.
const MOST_NODES: usize = 16;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(partial) = attempt(Partial::from_bytes(&frame::file(frame::PARTIAL, input))) {
        let bytes = partial.to_bytes();
        assert!(Partial::from_bytes(&bytes).unwrap().to_bytes() == bytes);
        attempt(Partial::merge([partial])).inspect(print);
    }
    if let Some(shards) = whole_run(input) {
        attempt(Partial::merge(shards)).inspect(print);
    }
});

/// All the shards of the input's run, each with its body repeated to the length that it needs. So a
/// change to the header's counts reaches a merge.
fn whole_run(input: &[u8]) -> Option<Vec<Partial>> {
    let (header, body) = frame::parts(input)?;
    let mut header: Value = serde_json::from_slice(header).ok()?;
    let run = header.get("run")?;
    let len = |field| Some(run.get(field)?.as_array()?.len());
    let (outputs, wanted, gammas) = (len("outputs")?, len("wanted")?, len("gammas")?);
    let node_bytes = 16 * (outputs * (1 + wanted * (1 + gammas)) + 2 * gammas);
    let count = run.get("shards")?.as_u64().filter(|&count| count <= 5 && node_bytes < 1 << 12)?;
    let body = Vec::from_iter(body.iter().copied().cycle().take(MOST_NODES * node_bytes));
    let shard = |shard: u64| {
        header["shard"] = shard.into();
        let text = header.to_string();
        (0..=MOST_NODES).find_map(|nodes| {
            let body = body.get(..nodes * node_bytes)?;
            Partial::from_bytes(&frame::sealed(frame::PARTIAL, text.as_bytes(), body)).ok()
        })
    };
    (1..=count).map(shard).collect()
}
