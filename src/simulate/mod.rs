//! Runs: many scenarios of one tape, and what comes of them.

mod batch;
mod diagnose;
mod feed;
mod forest;
mod groups;
mod launch;
mod layout;
mod means;
mod moments;
mod partial;
mod progress;
mod report;
mod request;
mod rows;
mod run;
mod scenario_results;
mod simulation;
mod text;

pub use batch::Batch;
pub use partial::Partial;
pub use report::{Estimate, Report, Warning};
pub use rows::NonFiniteRows;
pub use scenario_results::ScenarioResults;
pub use simulation::Simulation;
