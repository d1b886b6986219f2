//! Fitting parameters to quotes, and differentiating the fit.

mod equations;
mod fit;
mod search;
mod settle;
mod solve;

pub use fit::Fit;
pub use search::least_squares;
pub use solve::Calibration;
