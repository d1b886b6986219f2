//! Flags that several subcommands share, and the parsers of their values.

pub mod device;
pub mod estimates;
pub mod model;
pub mod report;
pub mod settings;
pub mod values;
