//! Reading users' files of inputs, draws and shocks: CSV, `.npy` and Parquet, as people and
//! programs really save them.

mod delimited;
pub mod draws;
mod header;
pub mod inputs;
mod number;
#[cfg(feature = "parquet")]
mod parquet;
mod row_limits;
mod sheet;
pub mod shocks;

use std::path::Path;

pub fn cannot_read(path: &Path) -> impl Fn() -> String {
    move || format!("cannot read {}", path.display())
}
