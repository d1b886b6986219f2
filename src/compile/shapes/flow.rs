//! Reaching definitions: which instruction wrote each operand. A slot's number no longer says, since
//! slots are reused.

use crate::compile::{Instruction, Program, Source};

/// An instruction in which a running sum is one more column, numbered after the slots. Adding to a
/// sum then reads it as the third source, and writes it as the target.
pub(crate) fn on_columns(program: &Program, at: usize) -> Instruction {
    let instruction = program.instructions[at];
    if instruction.action.writes_slot() {
        return instruction;
    }
    let ([x, y, _], target) =
        (instruction.sources, program.slots.len() as u32 + instruction.target);
    Instruction { target, sources: [x, y, Source::Slot(target)], ..instruction }
}

const NONE: u32 = u32::MAX;

pub(super) struct DataFlow<'a> {
    pub(super) program: &'a Program,
    /// For each source of each instruction, the instruction that wrote it.
    writers: Vec<[u32; 3]>,
    /// For each instruction, the last that reads its value. Results and sums are read after the end.
    last_reads: Vec<u32>,
}

impl<'a> DataFlow<'a> {
    pub(super) fn new(program: &'a Program) -> Self {
        let len = program.instructions.len();
        let mut latest = vec![NONE; program.slots.len() + program.num_sums];
        let (mut writers, mut last_reads) = (Vec::with_capacity(len), vec![0; len]);
        for at in 0..len {
            let Instruction { target, sources, .. } = on_columns(program, at);
            let own = sources.map(|source| source.slot().map_or(NONE, |column| latest[column]));
            for writer in own.into_iter().filter(|&writer| writer != NONE) {
                last_reads[writer as usize] = at as u32;
            }
            writers.push(own);
            latest[target as usize] = at as u32;
        }
        let results = &latest[program.slots.results.clone()];
        for &writer in results.iter().chain(&latest[program.slots.len()..]) {
            if writer != NONE {
                last_reads[writer as usize] = len as u32;
            }
        }
        Self { program, writers, last_reads }
    }

    pub(super) fn len(&self) -> usize {
        self.writers.len()
    }

    /// The instruction whose value is source `which` of instruction `at`, if it is not before `start`.
    pub(super) fn writer_since(&self, start: usize, at: usize, which: usize) -> Option<usize> {
        let writer = self.writers[at][which];
        (writer != NONE && writer as usize >= start).then_some(writer as usize)
    }

    /// Whether instruction `end`, or a later one, reads the value of instruction `at`.
    pub(super) fn outlives(&self, at: usize, end: usize) -> bool {
        self.last_reads[at] as usize >= end
    }
}
