//! A program's machine code, in executable memory. All of the JIT's `unsafe` is here.
#![allow(unsafe_code)]

use memmap2::{Mmap, MmapMut};

use super::{
    Care, Jit,
    layout::{INTERLEAVE, Layout},
    registers::Allocator,
    segments::Segment,
    select::Selector,
    trace::LoopBody,
    unavailable,
    x86::Assembler,
};
use crate::{
    Op, Result,
    engines::memory::{Aligned, LINE_BYTES},
};

/// The most lines that one iteration of a loop prefetches, unless the program is too short for that.
/// More would have to queue for memory.
const PREFETCHES: usize = 4;

pub(super) struct MachineCode {
    parts: Vec<Part>,
    pages: Mmap,
    /// Boxed, since spare capacity would hide a read past its end.
    pool: Box<[u64]>,
    layout: Layout,
    /// Over all the loops, in one iteration of each.
    prefetches: usize,
}

/// One after another, these run the program.
enum Part {
    Function(Entry),
    /// As in [`Segment::Call`].
    Call(usize, Op),
}

struct Entry {
    /// Where the function starts in its code's pages.
    start: usize,
    /// The prefetches of one iteration of each loop before it.
    prefetched: usize,
}

impl MachineCode {
    pub(super) fn new(jit: &Jit, care: Care) -> Result<Self> {
        let Jit { program, segments, uses, layout, registers, .. } = jit;
        let trace = LoopBody::new(*layout);
        let mut selector = Selector::new(program, &trace, care);
        let mut allocator = Allocator::new(*layout, *registers);
        let mut code = Assembler { vectors: layout.vectors, bytes: Vec::new() };
        let mut parts = Vec::new();

        let joins =
            |a: &Segment, b: &Segment| matches!((a, b), (Segment::Loop(_), Segment::Loop(_)));
        let (mut loops_left, mut prefetched) = (segments.iter().filter(|s| joins(s, s)).count(), 0);
        // Enough for a line of each given and each result, in f64.
        let wanted =
            program.slots.results.end * layout.iteration_lanes() * size_of::<f64>() / LINE_BYTES;
        let share = wanted.div_ceil(loops_left.max(1)).max(PREFETCHES);
        for function in segments.chunk_by(joins) {
            if let [Segment::Call(at, op)] = *function {
                parts.push(Part::Call(at, op));
                continue;
            }
            parts.push(Part::Function(Entry { start: code.bytes.len(), prefetched }));
            for segment in function {
                let Segment::Loop(range) = segment else { continue };
                // As late as they can be: earlier, the lines would be evicted again.
                loops_left -= 1;
                let prefetches = wanted.saturating_sub(prefetched + loops_left * share);
                prefetched += prefetches;
                selector.trace(&program.instructions[range.clone()], &uses[range.clone()]);
                let body = code.start_loop();
                allocator.write(&trace.steps.borrow(), prefetches, &mut code);
                code.end_loop(body, INTERLEAVE * layout.vectors.bytes());
            }
            code.end_function();
        }
        Ok(Self {
            parts,
            pages: executable(&code.bytes)?,
            pool: trace.into_pool(),
            layout: *layout,
            prefetches: prefetched,
        })
    }

    /// How many addresses a whole block prefetches.
    pub(super) fn num_prefetches(&self) -> usize {
        self.prefetches * self.layout.lanes / self.layout.iteration_lanes()
    }

    /// Runs the program on the first `count` lanes, and on those that share an iteration with them. It
    /// prefetches the addresses `ahead`, and leaves each [`Segment::Call`] to `call`.
    pub(super) fn run(
        &self,
        memory: &mut Aligned,
        count: usize,
        ahead: &[usize],
        mut call: impl FnMut(&mut Aligned, usize, Op),
    ) {
        for part in &self.parts {
            match *part {
                Part::Function(ref entry) => self.enter(entry, memory, count, ahead),
                Part::Call(at, op) => call(memory, at, op),
            }
        }
    }

    /// Private, because the entry must be one of this code's own.
    fn enter(&self, entry: &Entry, memory: &mut Aligned, count: usize, ahead: &[usize]) {
        let memory = memory.numbers::<f64>();
        assert!(self.layout.bytes <= size_of_val(memory));
        assert!(count <= self.layout.lanes && self.num_prefetches() <= ahead.len());
        let ahead =
            ahead[entry.prefetched * count.div_ceil(self.layout.iteration_lanes())..].as_ptr();
        let start = memory.as_mut_ptr().cast::<u8>();
        let end = start.wrapping_add(count * self.layout.vectors.precision.bytes());
        let address = self.pages[entry.start..].as_ptr();
        #[cfg(target_arch = "x86_64")]
        // SAFETY: The entry starts a whole function of this type, for instructions that `probe`
        // found. Its addresses are entries of the pool, or come from the layout, which keeps them
        // inside the memory in every iteration that starts before the end of a column. A gather's
        // indices are clamped to its table, which the layout checked. It reads no more of the list
        // than was counted, and a prefetch cannot fault.
        unsafe {
            type Function = extern "sysv64" fn(*mut u8, *mut u8, *const u64, *const usize);
            std::mem::transmute::<*const u8, Function>(address)(
                start,
                end,
                self.pool.as_ptr(),
                ahead,
            );
        }
        #[cfg(not(target_arch = "x86_64"))]
        unreachable!("`probe` refuses other processors: {:?}", (address, end, &self.pool, ahead));
    }
}

/// Pages that hold `bytes`. They stop being writable before they become executable.
pub(super) fn executable(bytes: &[u8]) -> Result<Mmap> {
    let map = || {
        let mut pages = MmapMut::map_anon(bytes.len().max(1))?;
        pages[..bytes.len()].copy_from_slice(bytes);
        pages.make_exec()
    };
    map().map_err(|error| unavailable(format!("the system refuses executable memory: {error}")))
}
