//! Random draws, each a pure function of the seed, the scenario, the stream and its index.

mod draw;
mod families;
mod philox;
mod sampler;
mod scenario_rng;
mod strip;

pub(crate) use draw::{Draw, Law};
pub(crate) use sampler::Sampler;
pub use scenario_rng::ScenarioRng;
