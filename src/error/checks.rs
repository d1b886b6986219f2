//! The checks that every module makes of its arguments.

use std::{fmt, sync::OnceLock};

use super::{Error, Result};
use crate::Limit;

/// The item of `all` that has this name. Otherwise the error suggests the nearest name.
pub(crate) fn by_name<T: Copy>(
    kind: &'static str,
    name: &str,
    all: &[T],
    name_of: impl Fn(T) -> &'static str,
) -> Result<T> {
    let found = all.iter().copied().find(|&item| name_of(item) == name);
    found.ok_or_else(|| Error::unknown(kind, name, all.iter().map(|&item| name_of(item))))
}

/// Calls `make` on first use, and from then on gives the same value or the same error.
pub(crate) fn cached<T>(
    cache: &OnceLock<Result<T>>,
    make: impl FnOnce() -> Result<T>,
) -> Result<&T> {
    cache.get_or_init(make).as_ref().map_err(Error::clone)
}

pub(crate) fn check_length(what: impl fmt::Display, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Error::WrongLength { what: what.to_string(), expected, found })
}

pub(crate) fn check_index(kind: &'static str, index: usize, len: usize) -> Result<()> {
    if index < len { Ok(()) } else { Err(Error::OutOfRange { kind, index, len }) }
}

pub(crate) fn check_finite(value: f64, what: impl FnOnce() -> String) -> Result<()> {
    if value.is_finite() { Ok(()) } else { Err(Error::NonFiniteInput { what: what(), value }) }
}

impl Limit {
    /// Refuses a `count` that is past this limit. `what` names the thing that would be too large.
    #[inline]
    pub(crate) fn check(self, count: impl TryInto<u64>, what: impl fmt::Display) -> Result<()> {
        match count.try_into() {
            Ok(count) if count <= self.most() => Ok(()),
            _ => Err(Error::TooLarge { what: what.to_string(), limit: self }),
        }
    }
}
