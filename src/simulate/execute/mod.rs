//! Execution: passes that drive an engine over groups of scenarios, and keep either the means or
//! every row.

pub(super) mod diagnose;
pub(super) mod means;
pub(super) mod pass;
pub(super) mod progress;
pub(super) mod rows;
pub(super) mod scenario_data;
