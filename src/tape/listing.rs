//! A tape as text.

use std::fmt;

use super::Tape;
use crate::Op;

impl Tape {
    /// The tape as a Graphviz drawing. Active nodes are filled.
    pub fn to_dot(&self) -> String {
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let mut dot = String::from("digraph tape {\n  node [shape=box, style=rounded];\n");
        for node in 0..self.num_nodes() {
            let fill = if self.is_active(node) { ", style=\"rounded,filled\"" } else { "" };
            dot += &format!("  n{node} [label={}{fill}];\n", quoted(&self.label(node)));
            dot.extend(self.operands(node).map(|operand| format!("  n{operand} -> n{node};\n")));
        }
        for (i, (name, node)) in self.output_names.iter().zip(self.output_nodes()).enumerate() {
            dot +=
                &format!("  out{i} [label={}, shape=plain];\n  n{node} -> out{i};\n", quoted(name));
        }
        dot + "}\n"
    }

    fn label(&self, node: usize) -> String {
        let index = self.leaf_index(node);
        match self.op(node) {
            Op::Input => format!("input {}", self.input_names[index]),
            Op::Const => format!("const {:?}", self.constants()[index]),
            Op::Draw => self.draws[index].to_string(),
            op => op.to_string(),
        }
    }
}

/// A listing: a line for each node, guard and output. A star marks the active nodes.
impl fmt::Display for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.num_nodes().to_string().len() + 1;
        for node in 0..self.num_nodes() {
            let mut text = self.label(node);
            text.extend(self.operands(node).map(|operand| format!(" %{operand}")));
            let star = if self.is_active(node) { '*' } else { ' ' };
            writeln!(f, "{:>width$} {star} {text:<32} {}", format!("%{node}"), self.source(node))?;
        }
        for (i, guard) in self.guards.iter().enumerate() {
            writeln!(f, "guard %{} is {} at {}", guard.mask, guard.expected, self.guard_source(i))?;
        }
        let mut outputs = self.output_names.iter().zip(self.output_nodes());
        outputs.try_for_each(|(name, node)| writeln!(f, "output {name} = %{node}"))
    }
}

impl fmt::Debug for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tape")
            .field("nodes", &self.num_nodes())
            .field("inputs", &self.input_names())
            .field("draws", &self.num_draws())
            .field("outputs", &self.output_names())
            .finish_non_exhaustive()
    }
}
