//! The forms of a report.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use respool::{Estimate, Report, Statistic, Warning};
use serde::Serialize;

use crate::{
    chart,
    files::Kind,
    note,
    output::{self, Destination},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
    /// A chart of a ladder, or a histogram
    Svg,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The form of the report [default: by the name of --out, or table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    pub destination: Destination,
}

pub const NO_HISTOGRAM: &str = "a run's SVG is a histogram, so it needs --distributions";

impl ReportArgs {
    pub fn format(&self) -> Format {
        let extension = self.destination.path().and_then(|path| path.extension()?.to_str());
        let by_name = extension.and_then(|name| Format::from_str(name, true).ok());
        self.format.or(by_name).unwrap_or(Format::Table)
    }

    /// Fails now if writing would, or if the file's name promises a form that reports lack.
    pub fn check(&self) -> Result<()> {
        if let (None, Some(path)) = (self.format, self.destination.path()) {
            ensure!(
                Kind::by_extension(path) == Kind::Csv,
                "a report cannot be a .{} file; it can be .csv, .json or .svg",
                path.extension().unwrap_or_default().display()
            );
        }
        self.destination.check()
    }

    /// `levels` are those of its distributions.
    pub fn write(&self, report: &Report, levels: &[f64]) -> Result<()> {
        warn(report.warnings());
        self.destination.write(&match self.format() {
            Format::Table => format!("{report:#}\n"),
            Format::Json => output::json(report)?,
            Format::Csv => output::csv(rows(report, levels)?)?,
            Format::Svg => {
                report.distributions().next().context(NO_HISTOGRAM)?;
                chart::histograms(report)?
            }
        })
    }
}

pub fn warn<'a>(warnings: impl IntoIterator<Item = &'a Warning>) {
    warnings.into_iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

/// A number of a report.
#[derive(Serialize)]
pub struct Row<'a> {
    pub output: &'a str,
    /// Empty in the row of the output itself, `a/b` for a gamma, and else the name of a statistic.
    pub input: String,
    pub value: f64,
    pub std_error: Option<f64>,
}

/// The means, and then the distributions at these `levels`.
pub fn rows<'a>(report: &'a Report, levels: &[f64]) -> Result<Vec<Row<'a>>> {
    let mut rows = Vec::new();
    let mut push =
        |output, input, value, std_error| rows.push(Row { output, input, value, std_error });
    for (output, mean) in report.outputs() {
        let mut estimate = |input, own: Estimate| push(output, input, own.value, own.std_error);
        estimate(String::new(), mean);
        report.gradient(output)?.for_each(|(input, own)| estimate(input.into(), own));
        for (first, _) in report.gamma_inputs() {
            for (second, _) in report.gradient(output)? {
                estimate(format!("{first}/{second}"), report.gamma(output, first, second)?);
            }
        }
    }
    for (output, distribution) in report.distributions() {
        let mean = distribution.mean();
        push(output, "distribution mean".into(), mean.value, mean.std_error);
        for &level in levels {
            let mut statistic = |kind, own: Statistic| {
                push(output, format!("{kind} {level}"), own.value, own.std_error)
            };
            statistic("quantile", distribution.quantile(level)?);
            statistic("shortfall", distribution.shortfall(level)?);
        }
    }
    Ok(rows)
}
