//! The methods that a leaf can take its steps with.

use std::{fmt, str::FromStr};

use super::tableaus::{self, Form};
use crate::{Error, Result, error::by_name};

/// A one-step method. The implicit ones are for stiff problems, and factor a dense matrix each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// Explicit, of order 1, with a fixed step.
    Euler,
    /// Explicit, of order 4, with a fixed step.
    Rk4,
    /// Explicit, of order 3: for loose tolerances.
    Bs3,
    /// Explicit, of order 5: the first to try.
    Tsit5,
    /// Explicit, of order 3, with a fixed step. It keeps whatever bounds Euler's method keeps.
    Ssprk33,
    /// Linearly implicit, of order 2: for loose tolerances.
    Rosenbrock23,
    /// Linearly implicit, of order 5: the first to try on a stiff problem.
    Rodas5P,
    /// Implicit, of order 2. Its gradient is as accurate as its Newton iterations.
    TrBdf2,
}

impl Method {
    /// Every method.
    pub const ALL: &[Self] = &[
        Self::Euler,
        Self::Rk4,
        Self::Bs3,
        Self::Tsit5,
        Self::Ssprk33,
        Self::Rosenbrock23,
        Self::Rodas5P,
        Self::TrBdf2,
    ];

    #[inline]
    fn row(self) -> (&'static str, u32, &'static Form) {
        match self {
            Self::Euler => ("euler", 1, &tableaus::EULER),
            Self::Rk4 => ("rk4", 4, &tableaus::RK4),
            Self::Bs3 => ("bs3", 3, &tableaus::BS3),
            Self::Tsit5 => ("tsit5", 5, &tableaus::TSIT5),
            Self::Ssprk33 => ("ssprk33", 3, &tableaus::SSPRK33),
            Self::Rosenbrock23 => ("rosenbrock23", 2, &tableaus::ROSENBROCK23),
            Self::Rodas5P => ("rodas5p", 5, &tableaus::RODAS5P),
            Self::TrBdf2 => ("trbdf2", 2, &tableaus::TRBDF2),
        }
    }

    /// Its name, in lower case.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// The power of the step with which its error shrinks.
    #[inline]
    pub fn order(self) -> u32 {
        self.row().1
    }

    /// Whether it estimates its error, and so can choose its own steps.
    pub fn is_adaptive(self) -> bool {
        match self.form() {
            Form::Explicit(tableau) => !tableau.e.is_empty(),
            form => !matches!(form, Form::ShuOsher { .. }),
        }
    }

    /// Whether it is one for stiff problems.
    #[inline]
    pub fn is_implicit(self) -> bool {
        !matches!(self.form(), Form::Explicit(_) | Form::ShuOsher { .. })
    }

    #[inline]
    pub(super) fn form(self) -> &'static Form {
        self.row().2
    }

    /// Whether a step's last evaluation serves as the next one's first.
    pub(super) fn reuses_last(self) -> bool {
        self.is_adaptive() && matches!(self.form(), Form::Explicit(_) | Form::Rosenbrock23 { .. })
    }

    /// Whether a step's work depends on the numbers.
    pub(super) fn iterates(self) -> bool {
        matches!(self.form(), Form::Esdirk { .. })
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("method", &name.to_lowercase(), Self::ALL, Self::name)
    }
}
