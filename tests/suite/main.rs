//! The library, tested through its public API. One binary, so that it links once.

mod accuracy;
mod bad_input;
mod batches;
mod branches;
mod by_hand;
mod custom_ops;
mod derivatives;
mod draws;
mod edge_cases;
mod engines;
mod jit;
mod mapped;
mod non_finite;
mod nonsmooth;
mod operations;
mod precision;
mod random_tapes;
mod recomputing;
mod recording;
mod runs;
mod shards;
mod sparse;
mod statistics;
mod support;
mod tape_files;
mod taylor;
