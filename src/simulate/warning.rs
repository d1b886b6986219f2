//! What a report says beside its numbers.

use std::fmt;

use crate::SourceLine;

/// Something to know about the numbers of a report or a fit.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// An input moves a hard step that reaches an output, and the sensitivities miss its jump.
    #[non_exhaustive]
    Jump {
        /// Where the step was recorded.
        at: SourceLine,
    },
    /// A gamma came from a bump, which took no scenario across a kink.
    #[non_exhaustive]
    FlatGamma {
        /// The output.
        output: String,
        /// The input that was bumped.
        input: String,
    },
    /// A control, or one of its sensitivities, is too far from zero to have that as its mean.
    #[non_exhaustive]
    BiasedControl {
        /// Which number it is.
        what: String,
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
        /// The condition number of the Jacobian, with its columns scaled to one length.
        condition: f64,
        /// The parameter that is the least determined.
        parameter: String,
    },
    /// The tape was made from another, or from a fit, that had this to say.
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
            Self::FlatGamma { output, input } => write!(
                f,
                "bumping `{input}` took no scenario across a kink of `{output}`, so any gamma from \
                 one is missing; use more scenarios or a wider bump"
            ),
            Self::BiasedControl { what } => write!(
                f,
                "{what} is too far from zero for a control, so what it controls may be biased"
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
