//! Cutting a smaller tape out of a larger one: dead-code elimination, in general form.

use super::{Guard, Names, Node, Tape, relocated};
use crate::{Error, Op, Result};

impl Tape {
    /// This tape without the nodes that no output or guard needs. Inputs and draws all stay, so it
    /// is called just as before. Folding and sharing were done while recording.
    ///
    /// ```
    /// let tape = respool::record(|rec| {
    ///     let x = rec.input("x", 2.0);
    ///     let _unused = x.exp();
    ///     rec.output("square", x * x);
    ///     rec.output("root", x.sqrt());
    /// })?;
    /// assert_eq!(tape.num_nodes(), 4);
    /// assert_eq!(tape.optimize().num_nodes(), 3);
    /// assert_eq!(tape.keep_outputs(["root"])?.num_nodes(), 2);
    /// # Ok::<(), respool::Error>(())
    /// ```
    #[must_use]
    #[doc(alias = "dead_code_elimination", alias = "cse")]
    pub fn optimize(&self) -> Self {
        Self { output_names: self.output_names.clone(), ..self.with_outputs(&self.output_nodes) }
    }

    /// Like [`optimize`](Self::optimize), with these outputs alone and in this order.
    #[doc(alias = "dead_code_elimination_for_outputs")]
    pub fn keep_outputs(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let kept = self.output_names.positions(names)?;
        if kept.is_empty() {
            return Err(Error::NoOutput);
        }
        let nodes: Vec<_> = kept.iter().map(|&output| self.output_nodes[output]).collect();
        let list = Vec::from_iter(kept.iter().map(|&output| &*self.output_names[output]));
        let output_names = Names::with_arrays("output", &list, &self.output_names.arrays())?;
        Ok(Self { output_names, ..self.with_outputs(&nodes) })
    }

    /// The outputs have no names. A decision stays if they depend on it.
    pub(crate) fn with_outputs(&self, outputs: &[Node]) -> Self {
        let needed = match self.decisions.is_empty() {
            true => Vec::new(),
            false => self.upstream(outputs.iter().copied(), |_| true),
        };
        let is_needed = |input: u32| needed[self.input_nodes[input as usize] as usize];
        let decisions = Vec::from_iter(self.decisions.iter().filter(|d| is_needed(d.coefficients)));
        let roots = decisions.iter().flat_map(|decision| decision.nodes());
        let roots = Vec::from_iter(outputs.iter().copied().chain(roots));
        let (mut part, moved) = self.cut(&self.input_nodes, &self.draw_nodes, &roots, &self.guards);
        part.output_nodes.truncate(outputs.len());
        Self {
            input_names: self.input_names.clone(),
            input_values: self.input_values.clone(),
            decisions: decisions.iter().map(|decision| decision.relocated(&moved)).collect(),
            caveats: self.caveats.clone(),
            ..part
        }
    }

    /// The unnamed tape that computes `outputs` from `inputs`, which may be any nodes,
    /// and from `draws`. Together those must cut off every other input and draw.
    pub(crate) fn extract(&self, inputs: &[Node], draws: &[Node], outputs: &[Node]) -> Self {
        self.cut(inputs, draws, outputs, &[]).0
    }

    /// Likewise with `guards`. Also gives where each node that is kept has gone.
    pub(crate) fn cut(
        &self,
        inputs: &[Node],
        draws: &[Node],
        outputs: &[Node],
        guards: &[Guard],
    ) -> (Self, Vec<Node>) {
        let mut leaves = vec![None; self.num_nodes()];
        for (op, nodes) in [(Op::Input, inputs), (Op::Draw, draws)] {
            for (index, &node) in (0..).zip(nodes) {
                leaves[node as usize] = Some((op, index));
            }
        }

        let roots = outputs.iter().copied().chain(guards.iter().map(|guard| guard.mask));
        let needed = self.upstream(roots, |node| leaves[node].is_none());

        let mut part = Self { sources: self.sources.clone(), ..Self::empty() };
        let mut moved = vec![Node::MAX; self.num_nodes()];
        for node in 0..self.num_nodes() {
            let line = self.lines[node];
            moved[node] = match leaves[node] {
                Some((op, index)) => part.push(op, &[index], line),
                None if needed[node] => part.push_copy(self, node, &moved, line),
                None => continue,
            };
        }

        let part = Self {
            input_nodes: relocated(inputs, &moved),
            input_values: vec![0.0; inputs.len()],
            draw_nodes: relocated(draws, &moved),
            draws: draws.iter().map(|&n| self.draws[self.leaf_index(n as usize)].clone()).collect(),
            output_nodes: relocated(outputs, &moved),
            guards: guards.iter().map(|g| g.relocated(&moved)).collect(),
            ..part
        };
        (part, moved)
    }
}
