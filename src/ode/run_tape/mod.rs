//! Using a run tape: files, and following one in a replay.
//!
//! The tape itself is in `solve_log`, since the error of a failed solve holds one.

mod files;
mod follower;

pub(super) use follower::TapeFollower;
