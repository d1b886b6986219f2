//! Feeding one tape's outputs to another's inputs.

use super::{Decision, Guard, Node, Tape, relocated};
use crate::{Limit, Op, Result};

impl Tape {
    /// This tape, with each input that `source` has as an output or an input taken from there. The
    /// inputs are those of `source`, which has no draws, and then the rest of this tape's.
    pub(crate) fn after(&self, source: &Self) -> Result<Self> {
        Limit::Nodes
            .check(source.num_nodes() + self.num_nodes(), "the model with its calibration")?;
        let given = Vec::from_iter(self.input_names.iter().map(|name| {
            let output = source.output_names.find(name).map(|i| source.output_nodes[i]);
            output.or_else(|| source.input_names.find(name).map(|i| source.input_nodes[i]))
        }));
        let kept = Vec::from_iter((0..self.num_inputs()).filter(|&input| given[input].is_none()));

        let mut tape = source.clone();
        tape.input_names.extend(&self.input_names, &kept)?;
        let first_line = tape.sources.len() as u32;
        tape.sources.extend_from_slice(&self.sources);
        let mut moved: Vec<Node> = Vec::with_capacity(self.num_nodes());
        for node in 0..self.num_nodes() {
            let (index, line) = (self.leaf_index(node), first_line + self.lines[node]);
            moved.push(match self.op(node) {
                Op::Input => {
                    given[index].unwrap_or_else(|| tape.push_input(self.input_values[index], line))
                }
                _ => tape.push_copy(self, node, &moved, line),
            });
        }

        tape.guards.extend(
            self.guards
                .iter()
                .map(|guard| Guard { line: first_line + guard.line, ..guard.relocated(&moved) }),
        );
        tape.caveats.extend_from_slice(&self.caveats);
        let own =
            self.decisions.iter().filter(|decision| decision.inputs().all(|i| given[i].is_none()));
        let decisions = own.map(|decision| {
            let constant = moved[self.input_nodes[decision.coefficients as usize] as usize];
            let coefficients = tape.leaf_index(constant as usize) as u32;
            Decision { coefficients, ..decision.relocated(&moved) }
        });
        Ok(Self {
            decisions: decisions.collect(),
            draw_nodes: relocated(&self.draw_nodes, &moved),
            draws: self.draws.clone(),
            output_nodes: relocated(&self.output_nodes, &moved),
            output_names: self.output_names.clone(),
            ..tape
        })
    }
}
