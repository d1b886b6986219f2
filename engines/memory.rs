//! Getting memory for a block of scenarios.

use std::ops::Range;

use crate::{Error, Result, lanes::Element};

/// The bytes in a cache line, and in the widest vector.
pub(super) const LINE_BYTES: usize = 64;

/// `len` zeros, or an error where the allocator would abort.
pub(crate) fn zeros(len: Option<usize>, what: &str) -> Result<Vec<f64>> {
    let zeros = len.and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok());
    zeros.ok_or_else(|| Error::OutOfMemory { what: what.into() })
}

/// Zeroed memory that starts on a cache line.
pub(super) struct Aligned {
    buffer: Vec<f64>,
    used: Range<usize>,
}

impl Aligned {
    pub(super) fn new(bytes: usize) -> Result<Self> {
        const LINE: usize = LINE_BYTES / size_of::<f64>();
        let len = bytes.div_ceil(size_of::<f64>());
        let buffer = zeros(len.checked_add(LINE), "a block of scenarios")?;
        let start = buffer.as_ptr().align_offset(LINE_BYTES) % LINE;
        Ok(Self { buffer, used: start..start + len })
    }

    pub(super) fn numbers<E: Element>(&mut self) -> &mut [E] {
        bytemuck::cast_slice_mut(&mut self.buffer[self.used.clone()])
    }
}
