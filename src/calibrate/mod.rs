//! Fitting parameters to quotes, and differentiating the fit.

mod equations;
mod fit;
mod settle;
mod solve;

pub use fit::Fit;
pub use solve::Calibration;
