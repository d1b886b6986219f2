//! Reports and ladders as the command line's JSON.

use serde::{Serialize, Serializer, ser::Error};

use crate::{
    Bin, Distribution, Estimate, Ladder, Precision, Report, Result, Sampler, Statistic, Warning,
};

const BINS: usize = 50;

#[derive(Serialize)]
struct Document<'a> {
    scenarios: u64,
    seed: u64,
    sampler: &'a str,
    antithetic: bool,
    engine: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<&'a str>,
    instruction_set: &'a str,
    precision: Precision,
    #[serde(skip_serializing_if = "InOrder::is_empty")]
    gamma_bumps: InOrder<'a, Option<f64>>,
    #[serde(flatten)]
    numbers: Numbers<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rungs: Option<Vec<Shocked<'a>>>,
}

#[derive(Serialize)]
struct Numbers<'a> {
    outputs: InOrder<'a, Output<'a>>,
    #[serde(skip_serializing_if = "InOrder::is_empty")]
    distributions: InOrder<'a, Shape>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    mean: Estimate,
    gradient: InOrder<'a, Estimate>,
    #[serde(skip_serializing_if = "InOrder::is_empty")]
    gamma: InOrder<'a, InOrder<'a, Estimate>>,
}

#[derive(Serialize)]
struct Shape {
    mean: Estimate,
    levels: Vec<Level>,
    histogram: Vec<Bin>,
}

#[derive(Serialize)]
struct Level {
    level: f64,
    quantile: Statistic,
    shortfall: Statistic,
}

#[derive(Serialize)]
struct Shocked<'a> {
    shock: String,
    #[serde(flatten)]
    numbers: Numbers<'a>,
    change: InOrder<'a, Output<'a>>,
}

impl Report {
    fn document(&self) -> crate::Result<Document<'_>> {
        Ok(Document {
            scenarios: self.scenarios,
            seed: self.seed,
            sampler: self.sampler().map_or("given", Sampler::name),
            antithetic: self.antithetic(),
            engine: self.engine.name(),
            device: self.device(),
            instruction_set: self.instruction_set.name(),
            precision: self.precision,
            gamma_bumps: InOrder(self.gamma_inputs().collect()),
            numbers: self.numbers()?,
            rungs: None,
        })
    }

    fn numbers(&self) -> crate::Result<Numbers<'_>> {
        let output = |(output, (name, mean))| {
            let row = |(row, (input, _))| {
                (input, InOrder(self.by_input(self.layout.gamma_row(row, output)).collect()))
            };
            let gamma = InOrder(self.gamma_inputs().enumerate().map(row).collect());
            (name, Output { mean, gradient: InOrder(self.gradient_of(output).collect()), gamma })
        };
        let shapes = self.distributions().map(|(name, own)| Ok((name, self.shape(own)?)));
        Ok(Numbers {
            outputs: InOrder(self.outputs().enumerate().map(output).collect()),
            distributions: InOrder(shapes.collect::<crate::Result<_>>()?),
            warnings: self.warnings.iter().map(Warning::to_string).collect(),
        })
    }

    fn shape(&self, own: &Distribution) -> crate::Result<Shape> {
        let level = |&level| {
            Ok(Level { level, quantile: own.quantile(level)?, shortfall: own.shortfall(level)? })
        };
        let levels = self.levels.iter().map(level).collect::<crate::Result<_>>()?;
        Ok(Shape { mean: own.mean(), levels, histogram: own.histogram(&own.edges(BINS))? })
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document().map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// The report without a shock, and in `rungs` each `shock`, its numbers and their `change`.
impl Serialize for Ladder {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rungs = self.rungs().iter().map(|rung| {
            let (numbers, change) = (rung.report.numbers()?, rung.change.numbers()?.outputs);
            Ok(Shocked { shock: rung.shock.to_string(), numbers, change })
        });
        let rungs = Some(rungs.collect::<crate::Result<_>>().map_err(S::Error::custom)?);
        Document { rungs, ..self.base().document().map_err(S::Error::custom)? }
            .serialize(serializer)
    }
}

/// A map that keeps its order.
struct InOrder<'a, T>(Vec<(&'a str, T)>);

impl<T> InOrder<'_, T> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Serialize> Serialize for InOrder<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}
