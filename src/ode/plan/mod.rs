//! A problem with its closures recorded, its settings checked and its nodes numbered.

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
    /// Children come before their parents, so the root is last.
    pub(crate) nodes: Vec<ScheduleNode>,
    pub(crate) timeline: Timeline,
    pub(crate) num_states: usize,
    pub(crate) num_parameters: usize,
    pub(crate) memory_budget: usize,
    /// Whether anything is observed or integrated.
    pub(crate) has_functional: bool,
    /// The nodes' ids, and then the reasons for an interval's length.
    pub(crate) labels: Arc<[String]>,
    /// A checksum of all that decides the steps and their results.
    pub(crate) fingerprint: u32,
}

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
    /// If the leaf carries the integral, the integrand is one more output.
    pub(crate) rhs: RecordedFunction,
}

impl SolvePlan {
    pub(crate) fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The place of a reason among the words.
    pub(crate) fn label(&self, reason: &str) -> usize {
        self.labels.iter().rposition(|label| label == reason).unwrap_or(0)
    }

    pub(crate) fn leaf(&self, node: usize) -> &LeafNode {
        match &self.nodes[node] {
            ScheduleNode::Leaf(leaf) => leaf,
            _ => unreachable!("only a leaf takes steps"),
        }
    }

    /// Refuses derivatives of this order, if some recorded function lacks them.
    pub(crate) fn check_order(&self, order: usize) -> Result<()> {
        for node in &self.nodes {
            match node {
                ScheduleNode::Leaf(leaf) => {
                    let method = leaf.settings.method;
                    // A Rosenbrock step has the Jacobian in it, and an iteration only converges by it.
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

pub(super) fn check_point(u0: &[f64], p: &[f64], sizes: [usize; 2]) -> Result<()> {
    for ((name, numbers), size) in [("u0", u0), ("p", p)].into_iter().zip(sizes) {
        check_length(name, size, numbers.len())?;
        (0..size).try_for_each(|i| check_finite(numbers[i], || format!("{name}[{i}]")))?;
    }
    Ok(())
}
