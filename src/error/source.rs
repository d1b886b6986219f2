//! Where in a model something happened.

use std::{fmt, panic::Location, sync::Arc};

/// A place in a model's source code. It prints as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    file: Arc<str>,
    line: u32,
}

impl SourceLine {
    pub(crate) fn new(file: &str, line: u32) -> Self {
        Self { file: file.into(), line }
    }

    /// The file, as the compiler named it.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line, counted from one.
    pub fn line(&self) -> u32 {
        self.line
    }
}

impl From<&Location<'_>> for SourceLine {
    fn from(location: &Location) -> Self {
        Self::new(location.file(), location.line())
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The operation at which a scenario stopped being finite.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Origin {
    /// The operation's name, such as `ln`.
    pub operation: &'static str,
    /// Its operands in that scenario.
    pub operands: Vec<f64>,
    /// Whether its derivative is at fault rather than its value.
    pub in_derivative: bool,
    /// Where it was recorded.
    pub at: SourceLine,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operands: Vec<_> = self.operands.iter().map(|x| format!("{x:?}")).collect();
        let part = if self.in_derivative { "the derivative of " } else { "" };
        write!(f, "it comes from {part}{}({}) at {}", self.operation, operands.join(", "), self.at)
    }
}
