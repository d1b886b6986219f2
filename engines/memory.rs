//! Getting memory for a block of scenarios.

use bytemuck::{Pod, Zeroable};

use crate::{Error, Result, lanes::Element};

/// The bytes in a cache line, and in the widest vector.
pub(super) const LINE_BYTES: usize = 64;

/// `len` zeros, or an error where the allocator would abort.
pub(crate) fn zeros(len: Option<usize>, what: &str) -> Result<Vec<f64>> {
    zeroed(len, what)
}

fn zeroed<T: Zeroable>(len: Option<usize>, what: &str) -> Result<Vec<T>> {
    let zeros = len.and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok());
    zeros.ok_or_else(|| Error::OutOfMemory { what: what.into() })
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; LINE_BYTES]);

const _: () = assert!(size_of::<Line>() == LINE_BYTES && align_of::<Line>() == LINE_BYTES);

#[allow(unsafe_code)]
// SAFETY: A line is only bytes.
unsafe impl Zeroable for Line {}

#[allow(unsafe_code)]
// SAFETY: A line is only bytes, and its size leaves no room for padding.
unsafe impl Pod for Line {}

/// Zeroed cache lines. It has no slack at either end, which would hide an overrun from a guard page
/// and from valgrind.
pub(super) struct Aligned(Vec<Line>);

impl Aligned {
    /// `bytes` is a whole number of lines, or `None` if counting them overflowed.
    pub(super) fn new(bytes: Option<usize>) -> Result<Self> {
        assert!(bytes.is_none_or(|bytes| bytes.is_multiple_of(LINE_BYTES)));
        zeroed(bytes.map(|bytes| bytes / LINE_BYTES), "a block of scenarios").map(Self)
    }

    pub(super) fn numbers<E: Element>(&mut self) -> &mut [E] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
