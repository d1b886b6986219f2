//! The names of inputs or outputs, and finding them.

use std::ops::{Deref, Range};

use rustc_hash::FxHashMap;

use crate::{Error, Result};

/// Distinct names in order. An array's own name stands for the run of its entries.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Names {
    /// What they name, for messages.
    kind: &'static str,
    list: Vec<String>,
    spans: FxHashMap<String, Range<usize>>,
    /// The arrays' own names.
    arrays: Vec<String>,
}

impl Names {
    pub(crate) fn new(kind: &'static str) -> Self {
        Self { kind, list: Vec::new(), spans: FxHashMap::default(), arrays: Vec::new() }
    }

    pub(crate) fn push(&mut self, name: &str) -> Result<()> {
        self.claim(name, 1)?;
        self.list.push(name.into());
        Ok(())
    }

    pub(crate) fn push_array(&mut self, name: &str, len: usize) -> Result<()> {
        self.claim(name, len)?;
        self.arrays.push(name.into());
        (0..len).try_for_each(|i| self.push(&format!("{name}[{i}]")))
    }

    fn claim(&mut self, name: &str, len: usize) -> Result<()> {
        if name.is_empty() {
            return Err(Error::setting(format!("an {} needs a name", self.kind)));
        }
        let start = self.list.len();
        match self.spans.insert(name.into(), start..start + len) {
            None => Ok(()),
            Some(_) => Err(Error::DuplicateName { kind: self.kind, name: name.into() }),
        }
    }

    /// The positions that a name stands for.
    pub(crate) fn span(&self, name: &str) -> Result<Range<usize>> {
        let known = self.arrays.iter().chain(&self.list).map(String::as_str);
        self.spans.get(name).cloned().ok_or_else(|| Error::unknown(self.kind, name, known))
    }

    /// The position of a name that stands for one number.
    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        match self.span(name)? {
            span if span.len() == 1 => Ok(span.start),
            span => Err(Error::setting(format!(
                "the {} `{name}` is an array of {}; name one entry, such as `{name}[0]`",
                self.kind,
                span.len()
            ))),
        }
    }

    /// The positions of several names, in the order given and each once.
    pub(crate) fn positions(&self, names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
        let mut seen = vec![false; self.len()];
        let mut positions = Vec::new();
        for name in names {
            let span = self.span(name.as_ref())?;
            positions.extend(span.filter(|&i| !std::mem::replace(&mut seen[i], true)));
        }
        Ok(positions)
    }

    /// The names at these positions.
    pub(crate) fn subset(&self, positions: &[usize]) -> Result<Self> {
        let mut subset = Self::new(self.kind);
        positions.iter().try_for_each(|&i| subset.push(&self.list[i]))?;
        Ok(subset)
    }
}

impl Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.list
    }
}
