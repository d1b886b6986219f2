//! Why a file's content is refused, before it is known which file that is.

use std::path::Path;

use crate::{Error, Limit};

pub(crate) enum Refusal {
    Invalid(String),
    TooLarge { what: String, limit: Limit },
}

impl Refusal {
    pub(super) fn of_file(self, path: &Path) -> Error {
        match self {
            Self::Invalid(reason) => Error::invalid_file(path)(reason),
            Self::TooLarge { what, limit } => {
                Error::TooLarge { what: format!("in {}, {what}", path.display()), limit }
            }
        }
    }
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self::Invalid(reason)
    }
}

impl From<&str> for Refusal {
    fn from(reason: &str) -> Self {
        Self::Invalid(reason.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::TooLarge { what, limit } => Self::TooLarge { what, limit },
            other => Self::Invalid(other.to_string()),
        }
    }
}
