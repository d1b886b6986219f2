//! The flags that choose the format of a report and where it goes.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::{
    Report, Warning,
    cli::{
        file_format::FileFormat,
        note,
        render::{self, chart, rows::report_rows},
        write::destination::OutFlag,
    },
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ReportFormat {
    Table,
    Json,
    Csv,
    /// A chart of a ladder, or a histogram
    Svg,
}

#[derive(clap::Args)]
pub struct ReportFlags {
    /// The format of the report [default: from the extension of --out, or table]
    #[arg(long, value_enum)]
    format: Option<ReportFormat>,
    #[command(flatten)]
    pub destination: OutFlag,
}

pub const NO_HISTOGRAM: &str = "a run's SVG is a histogram, so it needs --distributions";

impl ReportFlags {
    pub fn format(&self) -> ReportFormat {
        let extension = self.destination.path().and_then(|path| path.extension()?.to_str());
        let by_name = extension.and_then(|name| ReportFormat::from_str(name, true).ok());
        self.format.or(by_name).unwrap_or(ReportFormat::Table)
    }

    /// Fails before the run if the file cannot be written, or if its extension is that of a format
    /// that reports do not have.
    pub fn check(&self) -> Result<()> {
        if let (None, Some(path)) = (self.format, self.destination.path()) {
            ensure!(
                FileFormat::by_extension(path) == FileFormat::Csv,
                "a report cannot be a .{} file; it can be .csv, .json or .svg",
                path.extension().unwrap_or_default().display()
            );
        }
        self.destination.check()
    }

    /// Prints the warnings and writes the report. `levels` are those of its quantiles and
    /// shortfalls.
    pub fn write(&self, report: &Report, levels: &[f64]) -> Result<()> {
        warn(report.warnings());
        self.destination.write(&match self.format() {
            ReportFormat::Table => format!("{report:#}\n"),
            ReportFormat::Json => render::json(report)?,
            ReportFormat::Csv => render::csv(report_rows(report, levels)?)?,
            ReportFormat::Svg => {
                report.distributions().next().context(NO_HISTOGRAM)?;
                chart::histograms(report)?
            }
        })
    }
}

pub fn warn<'a>(warnings: impl IntoIterator<Item = &'a Warning>) {
    warnings.into_iter().for_each(|warning| note(format_args!("warning: {warning}")));
}
