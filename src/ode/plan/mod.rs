//! The plan of a solve: a problem with its closures recorded, its settings checked and its nodes
//! numbered. It never changes, so any number of solves can share it.

mod fingerprint;
mod function_sweeps;
mod planner;
mod recorded_function;
mod timeline;

use std::sync::Arc;

pub(super) use function_sweeps::FunctionSweeps;
pub(super) use recorded_function::{Closure, RecordedFunction};
pub(super) use timeline::{
    MacroStepping, RecordedLimits, StopTime, Timeline, land, next_firing, shortfall,
    time_tolerance, ulp,
};

use crate::{
    Result,
    error::{check_finite, check_length},
    ode::problem::{LeafSettings, RootSettings},
};

#[derive(Debug)]
pub(crate) struct SolvePlan {
    /// The schedule's nodes. Children come before their parents, so the root is last.
    pub(crate) nodes: Vec<ScheduleNode>,
    pub(crate) timeline: Timeline,
    pub(crate) num_states: usize,
    pub(crate) num_parameters: usize,
    pub(crate) memory_budget: usize,
    /// Whether anything is observed or integrated.
    pub(crate) has_functional: bool,
    /// The names that a run tape refers to by index. First come the nodes' ids, such as `root.1`,
    /// and then the *reasons*: the names of what can decide an interval's length.
    pub(crate) labels: Arc<[String]>,
    /// A checksum of all that decides the steps and their results.
    pub(crate) fingerprint: u32,
}

/// A node of the schedule, with its closures recorded. Children are indices into the plan's nodes.
#[derive(Debug)]
pub(crate) enum ScheduleNode {
    Leaf(LeafNode),
    Sequence(Vec<usize>),
    Strang(Vec<usize>),
    Subcycle(u32, usize),
    Limited(RecordedLimits, usize),
    Every { period: f64, phase: f64, child: usize },
    Map(RecordedFunction),
    Root(RootSettings, RecordedFunction),
}

#[derive(Debug)]
pub(crate) struct LeafNode {
    pub(crate) settings: LeafSettings,
    /// The right-hand side. If this leaf computes the problem's integral, the integrand is one more
    /// output.
    pub(crate) rhs: RecordedFunction,
}

impl SolvePlan {
    pub(crate) fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The index in `labels` of a reason for an interval's length.
    pub(crate) fn label(&self, reason: &str) -> usize {
        self.labels.iter().rposition(|label| label == reason).unwrap_or(0)
    }

    pub(crate) fn leaf(&self, node: usize) -> &LeafNode {
        match &self.nodes[node] {
            ScheduleNode::Leaf(leaf) => leaf,
            _ => unreachable!("only a leaf takes steps"),
        }
    }

    /// Fails if a recorded function lacks a derivative that is needed for the solve's derivatives
    /// of this order.
    pub(crate) fn check_order(&self, order: usize) -> Result<()> {
        for node in &self.nodes {
            match node {
                ScheduleNode::Leaf(leaf) => {
                    let method = leaf.settings.method;
                    // A Rosenbrock step's formula contains the Jacobian, so it needs one order
                    // more. Newton's method uses the Jacobian only to converge, so one order is
                    // enough.
                    let own = if method.iterates() {
                        order.max(1)
                    } else {
                        order + usize::from(method.is_implicit())
                    };
                    leaf.rhs.check_order(own)
                }
                ScheduleNode::Map(map) => map.check_order(order),
                ScheduleNode::Root(_, residual) => residual.check_order(order.max(1)),
                _ => Ok(()),
            }?;
        }
        self.timeline
            .stops
            .iter()
            .flat_map(|stop| &stop.terms)
            .try_for_each(|term| term.check_order(order))
    }

    pub(crate) fn check_point(&self, u0: &[f64], p: &[f64]) -> Result<()> {
        check_point(u0, p, [self.num_states, self.num_parameters])
    }
}

/// Checks that the initial state and the parameters have these sizes, and are finite.
pub(super) fn check_point(u0: &[f64], p: &[f64], sizes: [usize; 2]) -> Result<()> {
    for ((name, numbers), size) in [("u0", u0), ("p", p)].into_iter().zip(sizes) {
        check_length(name, size, numbers.len())?;
        (0..size).try_for_each(|i| check_finite(numbers[i], || format!("{name}[{i}]")))?;
    }
    Ok(())
}
