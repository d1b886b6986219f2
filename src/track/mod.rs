//! Eager differentiation: values that record inside a window, on a tape that is walked once.

mod freeze;
mod tracked;
mod transcript;
mod window;

pub use tracked::Tracked;
pub use window::{Gradients, Window, fixed_window, window};
