//! Memory maps. All of their `unsafe` is here.
//!
//! A map is sound only while no one else changes or shortens its file. No program can ensure that,
//! so the public functions that map a file pass the condition on.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    ops::{Deref, DerefMut, Range},
    path::Path,
};

use memmap2::{Mmap, MmapMut, MmapOptions};

/// A whole file, for reading.
#[derive(Debug)]
pub(super) struct Mapping(Mmap);

impl Mapping {
    /// A stream that does not start with `magic` is cut off there, since it may have no end.
    pub(super) fn open(path: &Path, magic: &[u8]) -> io::Result<Self> {
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            // A pipe cannot be mapped, but a copy of what it gives can.
            let (mut copy, mut start) = (tempfile::tempfile()?, Vec::new());
            (&file).take(magic.len() as u64).read_to_end(&mut start)?;
            copy.write_all(&start)?;
            if start == magic {
                io::copy(&mut file, &mut copy)?;
            }
            copy.rewind()?;
            file = copy;
        }
        // SAFETY: See the module's condition.
        unsafe { Mmap::map(&file) }.map(Self)
    }

    /// Lets the system drop the pages at these addresses, which a reader has just passed. Reading them
    /// again loads them again.
    #[cfg(unix)]
    pub(super) fn release(&self, addresses: Range<usize>) {
        // One page fault may map this much. Releasing a stretch before the reader has passed its end
        // would only bring it back.
        const STRETCH: usize = 1 << 21;
        let stretch = |address: usize| (address - self.as_ptr().addr()) / STRETCH * STRETCH;
        let (start, end) = (stretch(addresses.start), stretch(addresses.end));
        if start < end && end <= self.len() {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: The range is inside the map, which is shared and read-only: no byte changes.
            // It is only advice, so a refusal does not matter.
            let _ = unsafe { self.0.unchecked_advise_range(advice, start, end - start) };
        }
    }

    #[cfg(not(unix))]
    pub(super) fn release(&self, _: Range<usize>) {}
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// A run of rows of a file, mapped for writing.
pub(crate) struct MappedRows(MmapMut);

impl MappedRows {
    /// `offset` is a multiple of eight, the file has room for `len` numbers there, and no other
    /// map covers them.
    pub(super) fn new(file: &File, offset: u64, len: usize) -> io::Result<Self> {
        // SAFETY: See the module's condition. The file is a temporary one of our own.
        unsafe { MmapOptions::new().offset(offset).len(len * size_of::<f64>()).map_mut(file) }
            .map(Self)
    }
}

impl Deref for MappedRows {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for MappedRows {
    fn deref_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

impl Drop for MappedRows {
    /// On some systems, syncing a file writes a map's pages only if they were flushed first. Any
    /// error is left for that sync to report.
    fn drop(&mut self) {
        let _ = self.0.flush_async();
    }
}
