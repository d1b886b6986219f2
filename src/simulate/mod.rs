//! Runs: many scenarios of one tape, and what comes of them.

mod batch;
mod conclude;
mod controls;
mod crossings;
mod diagnose;
mod distribution;
mod exercise;
mod feed;
mod forest;
mod gamma;
mod groups;
mod json;
mod ladder;
mod launch;
mod layout;
mod means;
mod moments;
mod order;
mod partial;
mod partial_file;
mod progress;
mod regression;
mod report;
mod request;
mod rows;
mod run;
mod scenario_results;
mod shock;
mod simulation;
mod sketch;
mod target;
mod text;
mod warning;

pub use batch::Batch;
pub use distribution::{Bin, Distribution, Statistic};
pub use ladder::{Ladder, Rung};
pub use partial::Partial;
pub use report::{Estimate, Report};
pub use rows::NonFiniteRows;
pub use scenario_results::ScenarioResults;
pub use shock::Shock;
pub use simulation::Simulation;
#[cfg(feature = "calibration")]
pub(crate) use text::{row, write_table, write_warnings};
pub use warning::Warning;
