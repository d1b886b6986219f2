//! Differential equations. `respool/ode.py` describes a schedule, and these classes run it.

mod ensemble;
mod problem;
mod solution;
mod solver;

pub use ensemble::Ensemble;
pub use solution::{Checkpoint, Results, RunTape, Solution};
pub use solver::Solver;
