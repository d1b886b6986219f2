//! Runs: many scenarios of one tape, and what comes of them.

mod diagnose;
mod feed;
mod groups;
mod layout;
mod moments;
mod report;
mod request;
mod run;
mod scenario_results;
mod simulation;
mod table;

pub use report::{Estimate, Report};
pub use scenario_results::ScenarioResults;
pub use simulation::Simulation;
