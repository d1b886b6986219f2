//! A problem with its closures recorded, its settings checked and its nodes numbered.

use std::sync::Arc;

use super::{
    function::Operator,
    leaf::Settings,
    recorded_step::Programs,
    schedule::RootSettings,
    timeline::{Bounds, Timeline},
};
use crate::{
    Result,
    error::{check_finite, check_length},
};

#[derive(Debug)]
pub(super) struct Plan {
    /// Children come before their parents, so the root is last.
    pub(super) nodes: Vec<Node>,
    pub(super) timeline: Timeline,
    pub(super) num_states: usize,
    pub(super) num_parameters: usize,
    pub(super) memory_budget: usize,
    /// Whether anything is observed or integrated.
    pub(super) has_functional: bool,
    /// The nodes' ids, and then the reasons for an interval's length.
    pub(super) words: Arc<[String]>,
    /// A checksum of all that decides the steps and their results.
    pub(super) fingerprint: u32,
    pub(super) programs: Programs,
}

#[derive(Debug)]
pub(super) enum Node {
    Leaf(LeafNode),
    Sequence(Vec<usize>),
    Strang(Vec<usize>),
    Subcycle(u32, usize),
    Limited(Bounds, usize),
    Every { period: f64, phase: f64, child: usize },
    Map(Operator),
    Root(RootSettings, Operator),
}

#[derive(Debug)]
pub(super) struct LeafNode {
    pub(super) settings: Settings,
    /// If the leaf carries the integral, the integrand is one more output.
    pub(super) rhs: Operator,
}

impl Plan {
    pub(super) fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The place of a reason among the words.
    pub(super) fn word(&self, reason: &str) -> usize {
        self.words.iter().rposition(|word| word == reason).unwrap_or(0)
    }

    pub(super) fn leaf(&self, node: usize) -> &LeafNode {
        match &self.nodes[node] {
            Node::Leaf(leaf) => leaf,
            _ => unreachable!("only a leaf takes steps"),
        }
    }

    pub(super) fn check_point(&self, u0: &[f64], p: &[f64]) -> Result<()> {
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
