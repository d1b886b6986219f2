//! The result of a run.

use std::fmt;

use serde::{Serialize, Serializer};

use super::layout::Layout;
use crate::{Engine, InstructionSet, Precision, Result};

/// A mean over scenarios.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean.
    pub value: f64,
    /// Its standard error. One random scenario has none.
    pub std_error: Option<f64>,
}

/// Something to know about a report, whose numbers stand all the same.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// Its shards came from different engines or instruction sets.
    #[non_exhaustive]
    MixedKernels {
        /// Each, such as `simd on avx2`.
        kernels: Vec<String>,
    },
    /// [`Precision::F32`] was asked for, but the JIT cannot run here, so the run was in `f64`.
    SingleUnavailable,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MixedKernels { kernels } => write!(
                f,
                "the shards come from different kernels ({}), \
                 so the last bits may differ from those of one run",
                kernels.join(", ")
            ),
            Self::SingleUnavailable => {
                f.write_str("f32 needs the jit engine, which cannot run here, so this is in f64")
            }
        }
    }
}

/// The means of a run's outputs and sensitivities.
///
/// It prints as a table, and serializes as the JSON report of the command line.
///
/// ```
/// let tape = respool::record(|rec| rec.output("y", rec.input("x", 2.0) * rec.randu()))?;
/// let report = respool::Simulation::new(&tape).draws(&[0.25, 0.75]).run()?;
/// assert_eq!(report.value("y")?.to_string(), "1.00000 ± 0.50");
/// assert_eq!(report.sensitivity("y", "x")?.value, 0.5);
/// # Ok::<(), respool::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Report {
    pub(super) scenarios: u64,
    pub(super) seed: u64,
    pub(super) draws_given: bool,
    pub(super) engine: Engine,
    pub(super) instruction_set: InstructionSet,
    pub(super) precision: Precision,
    pub(super) threads: usize,
    pub(super) layout: Layout,
    pub(super) estimates: Vec<Estimate>,
    pub(super) warnings: Vec<Warning>,
}

impl Report {
    /// An output's mean.
    pub fn value(&self, output: &str) -> Result<Estimate> {
        Ok(self.estimates[self.layout.value(output)?])
    }

    /// The derivative of an output's mean in an input, such as `spot` or `forward[3]`.
    pub fn sensitivity(&self, output: &str, input: &str) -> Result<Estimate> {
        Ok(self.estimates[self.layout.sensitivity(output, input)?])
    }

    /// Each output's name and mean.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (&str, Estimate)> {
        self.layout.outputs.iter().map(String::as_str).zip(self.estimates.iter().copied())
    }

    /// Each of an output's sensitivities, with the input's name.
    pub fn gradient(
        &self,
        output: &str,
    ) -> Result<impl ExactSizeIterator<Item = (&str, Estimate)> + use<'_>> {
        Ok(self.gradient_of(self.layout.value(output)?))
    }

    /// The number of scenarios.
    pub fn scenarios(&self) -> u64 {
        self.scenarios
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The engine that did the arithmetic. So it is not one of those that choose another.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// The instruction set. With the engine, it decides the last bits.
    pub fn instruction_set(&self) -> InstructionSet {
        self.instruction_set
    }

    /// The format that each scenario was computed in.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The number of threads. It changes no bit, so the table and the JSON leave it out.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// What to know about these numbers.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub(super) fn gradient_of(
        &self,
        output: usize,
    ) -> impl ExactSizeIterator<Item = (&str, Estimate)> {
        let estimates = &self.estimates[self.layout.gradient(output)..];
        self.layout.inputs.iter().map(String::as_str).zip(estimates.iter().copied())
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Document<'a> {
            scenarios: u64,
            seed: u64,
            sampler: &'a str,
            engine: &'a str,
            instruction_set: &'a str,
            precision: Precision,
            outputs: InOrder<'a, Output<'a>>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            warnings: Vec<String>,
        }

        #[derive(Serialize)]
        struct Output<'a> {
            value: f64,
            std_error: Option<f64>,
            gradient: InOrder<'a, Estimate>,
        }

        let outputs =
            self.outputs().enumerate().map(|(i, (name, Estimate { value, std_error }))| {
                (
                    name,
                    Output { value, std_error, gradient: InOrder(self.gradient_of(i).collect()) },
                )
            });
        Document {
            scenarios: self.scenarios,
            seed: self.seed,
            sampler: if self.draws_given { "given" } else { "philox" },
            engine: self.engine.name(),
            instruction_set: self.instruction_set.name(),
            precision: self.precision,
            outputs: InOrder(outputs.collect()),
            warnings: self.warnings.iter().map(Warning::to_string).collect(),
        }
        .serialize(serializer)
    }
}

/// A map that keeps its order.
struct InOrder<'a, T>(Vec<(&'a str, T)>);

impl<T: Serialize> Serialize for InOrder<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}
