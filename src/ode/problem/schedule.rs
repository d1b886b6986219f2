//! Schedules: trees that say in what order leaves, maps and root solves advance the state.

use super::leaf::Leaf;
use crate::{Var, ode::plan::Closure};

/// A tree of nodes, each of which advances the state over the interval that it is given.
///
/// ```
/// use respool::ode::{Leaf, Method, Problem, Schedule};
///
/// let decay = Leaf::new(Method::Tsit5, |u, p, _| [-p[0] * u[0]]).tolerances(1e-9, 1e-9);
/// let dose = Schedule::map(|u, p, _, _| [u[0] + p[1]]).every(1.0, 0.0);
/// let schedule = Schedule::sequence([dose, decay.into()]);
/// let solution = Problem::new(schedule, &[0.0], (0.0, 2.0), &[0.7, 5.0]).macro_step(0.5).solve()?;
/// let left = (-0.7_f64).exp() + (-1.4_f64).exp();
/// assert!((solution.gradient(&[1.0])?.p[1] - left).abs() < 1e-8);
/// # Ok::<(), respool::Error>(())
/// ```
#[must_use]
pub struct Schedule<'a>(pub(in crate::ode) ScheduleTree<'a>);

pub(crate) enum ScheduleTree<'a> {
    Leaf(Leaf<'a>),
    Sequence(Vec<Schedule<'a>>),
    Strang(Vec<Schedule<'a>>),
    Subcycle(u32, Box<Schedule<'a>>),
    Limited(Limits<'a>, Box<Schedule<'a>>),
    Every { period: f64, phase: f64, child: Box<Schedule<'a>> },
    Map(Closure<'a>),
    Root(Root<'a>),
}

impl<'a> Schedule<'a> {
    /// Runs each child in turn over the whole interval, which is Lie-Trotter splitting.
    pub fn sequence(children: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self(ScheduleTree::Sequence(children.into_iter().map(Into::into).collect()))
    }

    /// Strang's splitting: all but the last child over the first half, the last over the whole, and
    /// the others in reverse over the second half.
    pub fn strang(children: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self(ScheduleTree::Strang(children.into_iter().map(Into::into).collect()))
    }

    /// Replaces the state with `map(u, p, t, dt)`, where the interval is from t to t + dt.
    pub fn map<Y: AsRef<[Var]>>(map: impl FnOnce(&[Var], &[Var], Var, Var) -> Y + 'a) -> Self {
        Self(ScheduleTree::Map(Box::new(|u, p, t, dt| map(u, p, t, dt).as_ref().to_vec())))
    }

    /// Runs this schedule over each of `count` equal parts of the interval.
    pub fn subcycle(self, count: u32) -> Self {
        Self(ScheduleTree::Subcycle(count, Box::new(self)))
    }

    /// Runs this schedule over parts of the interval that are as long as the limits allow.
    pub fn subcycle_within(self, limits: Limits<'a>) -> Self {
        Self(ScheduleTree::Limited(limits, Box::new(self)))
    }

    /// Runs this schedule only in an interval that holds one of the times `phase + k × period` for
    /// k = 0, 1, …, counting the interval's start but not its end. It then *fires*, and covers all
    /// the time since it last fired.
    pub fn every(self, period: f64, phase: f64) -> Self {
        Self(ScheduleTree::Every { period, phase, child: Box::new(self) })
    }
}

impl<'a> From<Leaf<'a>> for Schedule<'a> {
    fn from(leaf: Leaf<'a>) -> Self {
        Self(ScheduleTree::Leaf(leaf))
    }
}

impl<'a> From<Root<'a>> for Schedule<'a> {
    fn from(root: Root<'a>) -> Self {
        Self(ScheduleTree::Root(root))
    }
}

/// The node that solves an equation for some components of the state, by Newton's method from their
/// present values. In a run tape its `node` is `solve`.
#[must_use]
pub struct Root<'a> {
    pub(in crate::ode) residual: Closure<'a>,
    pub(in crate::ode) settings: RootSettings,
}

#[derive(Clone, Debug)]
pub(crate) struct RootSettings {
    pub(crate) unknowns: Vec<usize>,
    pub(crate) tolerance: f64,
    pub(crate) maxiters: u64,
}

impl<'a> Root<'a> {
    /// Makes `residual(u, p, t, dt)` zero. It has an entry for each of the `unknowns`.
    pub fn new<Y: AsRef<[Var]>>(
        unknowns: impl IntoIterator<Item = usize>,
        residual: impl FnOnce(&[Var], &[Var], Var, Var) -> Y + 'a,
    ) -> Self {
        Self {
            residual: Box::new(|u, p, t, dt| residual(u, p, t, dt).as_ref().to_vec()),
            settings: RootSettings {
                unknowns: Vec::from_iter(unknowns),
                tolerance: 1e-10,
                maxiters: 100,
            },
        }
    }

    /// The size that no entry of the residual may exceed. The default is 10⁻¹⁰.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.settings.tolerance = tolerance;
        self
    }

    /// The most iterations. The default is 100.
    pub fn maxiters(mut self, iterations: u64) -> Self {
        self.settings.maxiters = iterations;
        self
    }
}

/// Named upper bounds on an interval's length. The least of them applies, unless the next *stop* is
/// nearer: a time that must be reached exactly, such as an output time. With no bounds, each
/// interval goes from one stop to the next.
#[derive(Default)]
#[must_use]
pub struct Limits<'a> {
    pub(in crate::ode) limits: Vec<(String, Closure<'a>)>,
    pub(in crate::ode) resolution: Option<f64>,
}

impl<'a> Limits<'a> {
    /// No limits yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a constant limit.
    pub fn constant(self, name: &str, dt: f64) -> Self {
        self.of_state(name, move |_, _, _| dt.into())
    }

    /// Adds `limit(u, p, t)`, taken at the interval's start. It is not differentiated.
    pub fn of_state(
        mut self,
        name: &str,
        limit: impl FnOnce(&[Var], &[Var], Var) -> Var + 'a,
    ) -> Self {
        self.limits.push((name.into(), Box::new(|u, p, t, _| vec![limit(u, p, t)])));
        self
    }

    /// Rounds a length down to a multiple of this, but not to zero, unless a stop is nearer.
    pub fn resolution(self, resolution: f64) -> Self {
        Self { resolution: Some(resolution), ..self }
    }
}
