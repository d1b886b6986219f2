//! The `respool` command, run as a user runs it.

mod batch;
mod check;
mod run;
mod support;
