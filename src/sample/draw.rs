//! What a draw node stands for.

use std::{fmt, sync::Arc};

use rand::RngExt;
use rand_distr::{Open01, StandardNormal};

use super::ScenarioRng;

/// The distribution of a draw.
#[derive(Clone)]
pub(crate) enum Law {
    Normal,
    Uniform,
    /// The user's own, sampled one scenario at a time.
    Custom(Arc<dyn Fn(&mut ScenarioRng) -> f64 + Send + Sync>),
}

impl Law {
    /// Laws with different tags count their draws apart, and never share a Philox counter.
    pub(crate) fn tag(&self) -> u32 {
        match self {
            Self::Normal => 0,
            Self::Uniform => 1,
            Self::Custom(_) => Self::CUSTOM_TAG,
        }
    }

    pub(super) const CUSTOM_TAG: u32 = 2;
}

impl fmt::Debug for Law {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Normal => "randn",
            Self::Uniform => "randu",
            Self::Custom(_) => "draw",
        })
    }
}

/// One random number of a scenario.
#[derive(Clone, Debug)]
pub(crate) struct Draw {
    pub(crate) law: Law,
    pub(crate) stream: u32,
    /// How many draws with this law's tag came before it on the stream.
    pub(crate) index: u32,
}

impl Draw {
    /// A value for the recorded run. It is random, since a round one would tie in comparisons that
    /// no scenario ties in.
    pub(crate) fn example(&self) -> f64 {
        let mut rng = ScenarioRng::new(0, self.law.tag().into(), self.stream, self.index);
        match &self.law {
            Law::Normal => rng.sample(StandardNormal),
            Law::Uniform => rng.sample(Open01),
            Law::Custom(sample) => sample(&mut rng),
        }
    }
}

impl fmt::Display for Draw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} of stream {}", self.law, self.index, self.stream)
    }
}
