//! What a report says beside its numbers.

use std::fmt;

use crate::SourceLine;

/// Something to know about the numbers of a report or a fit.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// An input moves a discontinuity that reaches an output, and the pathwise sensitivities miss
    /// its jump.
    #[non_exhaustive]
    Jump {
        /// Where the step was recorded.
        at: SourceLine,
    },
    /// A gamma's bump took so few scenarios across a kink that the kink's part may be missing.
    #[non_exhaustive]
    NarrowBump {
        /// The input that was bumped.
        input: String,
        /// How many it took across.
        scenarios: u64,
    },
    /// A gamma's bump took so many scenarios across kinks that the gamma is biased.
    #[non_exhaustive]
    WideBump {
        /// The input that was bumped.
        input: String,
    },
    /// The coefficients of early exercise were fixed, though a gamma's bump should have moved them.
    HeldExercise,
    /// The mean of a control, or of one of its sensitivities, is too far from zero for its true
    /// mean to be zero.
    #[non_exhaustive]
    BiasedControl {
        /// Which number it is.
        what: String,
    },
    /// The given rows are sorted or repeat a pattern, but standard errors take them as independent.
    #[non_exhaustive]
    OrderedRows {
        /// The first input or draw that shows it.
        column: String,
    },
    /// The most scenarios allowed did not reach the target error.
    #[non_exhaustive]
    TargetMissed {
        /// The standard error asked for.
        target: f64,
    },
    /// The quotes barely determine the parameters of a fit.
    #[non_exhaustive]
    NearlySingular {
        /// About how many times larger a relative error is in the parameters than in the residuals.
        condition: f64,
        /// The parameter that is the least determined.
        parameter: String,
    },
    /// A warning carried over from the tape or the fit that this tape was made from.
    #[non_exhaustive]
    Inherited {
        /// The message.
        text: String,
    },
    /// The shards came from different engines or instruction sets.
    #[non_exhaustive]
    MixedKernels {
        /// Each, such as `simd on avx2`.
        kernels: Vec<String>,
    },
    /// [`Precision::F32`](crate::Precision::F32) was asked for, but the JIT cannot run here, so the
    /// run was in `f64`.
    SingleUnavailable,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Jump { at } => write!(
                f,
                "{at}: a hard step here depends on an input, and the sensitivities miss its jump; \
                 use `smooth_step`, or `select_continuous` if its sides meet"
            ),
            Self::NarrowBump { input, scenarios } => write!(
                f,
                "the bump of `{input}` took {scenarios} scenarios across a kink, so its gamma may \
                 miss the kink; use more scenarios or a wider bump"
            ),
            Self::WideBump { input } => write!(
                f,
                "the bump of `{input}` took over a quarter of the scenarios across a kink, so its \
                 gamma is blurred; use a narrower bump"
            ),
            Self::HeldExercise => f.write_str(
                "the coefficients of exercise are held, so gamma is wrong in any input that moves \
                 the best boundary; let the run regress them",
            ),
            Self::BiasedControl { what } => write!(
                f,
                "{what} is too far from zero for a control, so what it controls may be biased"
            ),
            Self::OrderedRows { column } => write!(
                f,
                "the given values of {column} are not in random order, so the standard errors may \
                 be wrong, though the means are right; shuffle the rows"
            ),
            Self::TargetMissed { target } => {
                write!(f, "the most scenarios allowed did not reach a standard error of {target}")
            }
            Self::NearlySingular { condition, parameter } => write!(
                f,
                "the fit is nearly singular, with a condition number of {condition:.1e}: the quotes \
                 barely determine `{parameter}`, so sensitivities to them are unstable"
            ),
            Self::Inherited { text } => f.write_str(text),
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
