//! Opening a window, walking it back, and reading the gradients.

use std::fmt;

use super::{
    Tracked,
    transcript::{Lease, Transcript},
};
use crate::{Error, Limit, Plain, Result, tape::Node};

/// Runs `body`, and records what it and the functions that it calls do with [`Tracked`] values.
///
/// It takes over the storage of the last window that the thread was done with. Each thread may have
/// one window open, and a second is an [`Error::NestedWindow`].
///
/// ```
/// use respool::{Tracked, window};
///
/// let [x, y, unused] = [3.0, 2.0, 9.0].map(Tracked::new);
/// let (loss, window) = window(|| x * y + x)?;
/// let gradients = window.backward(loss)?;
/// assert_eq!([x, y, unused].map(|variable| gradients.of(variable)), [3.0, 3.0, 0.0]);
/// # Ok::<(), respool::Error>(())
/// ```
#[track_caller]
pub fn window<R>(body: impl FnOnce() -> R) -> Result<(R, Window)> {
    Transcript::capture(Limit::Nodes.len(), false, body)
        .map(|(result, lease)| (result, Window(lease)))
}

/// A [`window`] in a fixed arena. The room for `nodes` is set aside first, and recording more is an
/// [`Error::WindowFull`]. [`Window::num_nodes`] tells how many a window took.
#[track_caller]
pub fn fixed_window<R>(nodes: usize, body: impl FnOnce() -> R) -> Result<(R, Window)> {
    Limit::Nodes.check(nodes, format_args!("a window of {nodes} nodes"))?;
    Transcript::capture(nodes, true, body).map(|(result, lease)| (result, Window(lease)))
}

/// A closed window. It has no gradients until it is walked:
///
/// ```compile_fail,E0599
/// let x = respool::Tracked::new(3.0);
/// let (loss, window) = respool::window(|| x * x).unwrap();
/// window.of(x);
/// ```
///
/// And it is walked once:
///
/// ```compile_fail,E0382
/// let x = respool::Tracked::new(3.0);
/// let (loss, window) = respool::window(|| x * x).unwrap();
/// window.backward(loss);
/// window.backward(loss);
/// ```
pub struct Window(pub(super) Lease);

impl Window {
    /// The number of variables, constants and operations that it recorded.
    pub fn num_nodes(&self) -> usize {
        self.0.values.len()
    }

    /// Walks back from `loss`, which the window must have computed or used.
    pub fn backward<F: Plain>(mut self, loss: Tracked<F>) -> Result<Gradients> {
        let loss = self.result(loss, "the loss")?;
        self.0.walk(loss)?;
        Ok(Gradients(self.0))
    }

    /// The node of a value that the window gave as a result. A constant has none.
    pub(super) fn result<F: Plain>(
        &self,
        result: Tracked<F>,
        what: impl fmt::Display,
    ) -> Result<Option<Node>> {
        match (self.0.is_constant(result.raw().id), self.0.node(result.raw().id)) {
            (true, node) | (_, node @ Some(_)) => Ok(node),
            _ => Err(Error::setting(format!(
                "{what} was not computed in this window, but before or after it"
            ))),
        }
    }
}

/// What [`Window::backward`] found.
pub struct Gradients(Lease);

impl Gradients {
    /// The derivative of the loss in a variable, or in a value that the window computed. It is zero
    /// for one that the window did not use. Adjoints are summed in `f64`, and rounded here.
    pub fn of<F: Plain>(&self, variable: Tracked<F>) -> F {
        F::narrow(self.0.node(variable.raw().id).map_or(0.0, |node| self.0.adjoints[node as usize]))
    }
}

impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("nodes", &self.num_nodes()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Gradients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gradients").finish_non_exhaustive()
    }
}
