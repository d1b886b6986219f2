//! `respool merge`.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    Partial,
    cli::{flags::report::ReportFlags, write::destination::check_apart},
};

#[derive(clap::Args)]
pub struct MergeArgs {
    /// The partial results of every shard, in any order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn merge(args: &MergeArgs) -> Result<()> {
    let files: Vec<_> = args.files.iter().map(|path| Some(&**path)).collect();
    check_apart(args.report.destination.path(), &files)?;
    args.report.check()?;
    let shards = args.files.iter().map(Partial::load).collect::<Result<Vec<_>, _>>()?;
    args.report.write(&Partial::merge(shards)?, &[])
}
