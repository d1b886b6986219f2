//! Writing results to a file or to standard output. A file appears only once it is complete.

mod csv;
pub mod destination;
#[cfg(feature = "parquet")]
mod parquet;
pub mod results;
