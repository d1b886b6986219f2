//! Runs: many scenarios of one tape, and what comes of them.

mod batch;
mod estimators;
mod execute;
mod plan;
mod report;
mod settings;
mod shard;
mod simulation;
mod statistics;

pub use batch::Batch;
pub use estimators::{
    ladder::{Ladder, Rung},
    shock::Shock,
};
pub use execute::rows::NonFiniteRows;
#[cfg(feature = "calibration")]
pub(crate) use report::text::{row, write_table, write_warnings};
pub use report::{Estimate, Report, scenario_results::ScenarioResults, warning::Warning};
pub use shard::Partial;
pub use simulation::Simulation;
pub use statistics::distribution::{Bin, Distribution, Statistic};
