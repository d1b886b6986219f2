//! Computing values again for the reverse sweep, where storing them all would take too much room.
//!
//! It works on fused instructions, so a value has the same bits the second time, and no result
//! depends on what is stored.

use super::{
    Action, Instruction, Source,
    slots::{SHORT_LIFE, assign_slots},
};
use crate::{Error, Op, Result};

/// Past the first-level cache, a few instructions are cheaper than a store and a load.
const CACHE_BYTES: usize = 1 << 16;
/// Past the last, so is a second forward sweep.
const LAST_CACHE_BYTES: usize = 1 << 24;
/// The most instructions that count as a few.
const FEW: u32 = 3;

/// The memory that a program's slots take, and may take.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    /// In the narrowest block.
    pub(crate) slot_bytes: usize,
    pub(crate) budget: Option<usize>,
}

/// Assigns slots as [`assign_slots`] does, with as much recomputing as the room calls for. The
/// forward sweep is the instructions before the `turn`.
pub(super) fn fit(
    code: Vec<Instruction>,
    turn: usize,
    num_fixed: usize,
    num_values: usize,
    room: Room,
) -> Result<(Vec<Instruction>, usize)> {
    let sweeps = Sweeps::new(&code, turn, num_fixed, num_values);
    let budget = room.budget.unwrap_or(usize::MAX);
    let bytes = |slots: usize| slots.saturating_mul(room.slot_bytes);
    let finish = |(mut code, num_values): (Vec<Instruction>, usize)| {
        let num_slots = assign_slots(&mut code, num_fixed, num_values);
        (code, num_slots)
    };

    let mut best = finish((code.clone(), num_values));
    // Each plan, the size at which it is tried, and the factor of memory that repays its cost.
    type Planner<'a> = fn(&Sweeps<'a>) -> Plan;
    let plans: [(Planner, _, _); 2] = [
        (Sweeps::without_cheap_values, CACHE_BYTES, 1),
        (Sweeps::in_segments, LAST_CACHE_BYTES, 2),
    ];
    for (plan, size, factor) in plans {
        let factor = if bytes(best.1) > budget { 1 } else { factor };
        if bytes(best.1) > size.min(budget)
            && let Some(smaller) = sweeps.rewrite(&plan(&sweeps)).map(finish)
            && smaller.1 * factor < best.1
        {
            best = smaller;
        }
    }
    match bytes(best.1) {
        needed if needed > budget => Err(Error::setting(format!(
            "the memory budget is {budget} bytes, but a block of scenarios needs {needed}"
        ))),
        _ => Ok(best),
    }
}

/// Which values the reverse sweep finds stored.
struct Plan {
    /// By the forward instruction that computes them.
    kept: Vec<bool>,
    /// A recomputed value is dropped once it has gone unread for this many instructions.
    reach: usize,
}

/// Instructions in which each slot from `num_fixed` on is written once.
struct Sweeps<'a> {
    forward: &'a [Instruction],
    reverse: &'a [Instruction],
    num_fixed: usize,
    /// For each such slot, the forward instruction that writes it.
    writers: Vec<u32>,
    /// For each forward instruction, the first and last reverse ones that read its value.
    late_reads: Vec<[u32; 2]>,
}

const NONE: u32 = u32::MAX;

impl<'a> Sweeps<'a> {
    fn new(code: &'a [Instruction], turn: usize, num_fixed: usize, num_values: usize) -> Self {
        let (forward, reverse) = code.split_at(turn);
        let mut writers = vec![NONE; num_values];
        for (at, instruction) in (0..).zip(forward).filter(|(_, step)| step.action.writes_slot()) {
            if let Some(value) = (instruction.target as usize).checked_sub(num_fixed) {
                writers[value] = at;
            }
        }
        let mut sweeps = Self { forward, reverse, num_fixed, writers, late_reads: Vec::new() };
        let mut late_reads = vec![[NONE; 2]; turn];
        for (at, instruction) in (0..).zip(reverse) {
            for writer in sweeps.operands(instruction) {
                late_reads[writer] = [late_reads[writer][0].min(at), at];
            }
        }
        sweeps.late_reads = late_reads;
        sweeps
    }

    fn writer(&self, source: Source) -> Option<usize> {
        let writer = self.writers[source.slot()?.checked_sub(self.num_fixed)?];
        (writer != NONE).then_some(writer as usize)
    }

    /// The forward instructions whose values this one reads.
    fn operands(&self, instruction: &Instruction) -> impl Iterator<Item = usize> {
        let [x, y, z] = instruction.sources;
        let distinct = [Some(x), (y != x).then_some(y), (z != x && z != y).then_some(z)];
        distinct.into_iter().filter_map(|source| self.writer(source?))
    }

    fn is_read_late(&self, at: usize) -> bool {
        self.late_reads[at][0] != NONE
    }

    /// Keeps only what does not follow in a few instructions from values that the reverse sweep
    /// reads at about the same time anyway.
    fn without_cheap_values(&self) -> Plan {
        let mut kept = vec![false; self.forward.len()];
        for at in (0..self.forward.len()).filter(|&at| self.is_read_late(at)) {
            let [first, last] = self.late_reads[at];
            kept[at] =
                last - first > SHORT_LIFE as u32 || self.spend(at, first, &kept, FEW).is_none();
        }
        Plan { kept, reach: usize::MAX }
    }

    /// What is left of `allowance` after recomputing a value for the reverse instruction `when`.
    fn spend(&self, at: usize, when: u32, kept: &[bool], allowance: u32) -> Option<u32> {
        let cost = match self.forward[at].action {
            Action::Fused { .. } | Action::Op(Op::Add | Op::Sub | Op::Mul | Op::Neg) => 1,
            Action::Op(Op::Div | Op::Max | Op::Min | Op::Lt | Op::Le) => 2,
            _ => return None,
        };
        self.operands(&self.forward[at]).try_fold(allowance.checked_sub(cost)?, |left, operand| {
            match self.late_reads[operand] {
                [first, _] if first != NONE && first.abs_diff(when) > SHORT_LIFE as u32 => None,
                _ if kept[operand] => Some(left),
                _ => self.spend(operand, when, kept, left),
            }
        })
    }

    /// Cuts the forward sweep into segments, and keeps only what passes from one to another. Their
    /// length is that for which those values and one segment's own are fewest.
    fn in_segments(&self) -> Plan {
        let len = self.forward.len();
        let mut last_reads: Vec<_> = (0..len).collect();
        for (at, instruction) in self.forward.iter().enumerate() {
            self.operands(instruction).for_each(|writer| last_reads[writer] = at);
        }
        let read_late = (0..len).filter(|&at| self.is_read_late(at)).count() as u64;
        let crosses = |at: usize, shift: u32| at >> shift != last_reads[at] >> shift;
        let slots = |&shift: &u32| {
            let crossing = (0..len).filter(|&at| crosses(at, shift)).count() as u64;
            crossing + (read_late << shift) / len.max(1) as u64
        };
        let bits = len.max(1).ilog2();
        let shift = (bits / 2..=bits).min_by_key(slots).unwrap_or(bits);
        Plan { kept: (0..len).map(|at| crosses(at, shift)).collect(), reach: 8 << shift }
    }

    /// The instructions, with each value that is not kept computed again where it is first needed,
    /// and their number of values. `None` if that would more than triple the work.
    fn rewrite(&self, Plan { kept, reach }: &Plan) -> Option<(Vec<Instruction>, usize)> {
        let most = 3 * (self.forward.len() + self.reverse.len());
        let mut code = Vec::with_capacity(self.forward.len() + self.reverse.len());
        code.extend(self.forward);
        let mut num_values = self.writers.len();
        // For each forward instruction, the slot of its value's latest copy, and when it was read.
        let mut copies = vec![(NONE, 0_u32); self.forward.len()];
        let mut missing = Vec::new();
        for (now, instruction) in (0..).zip(self.reverse) {
            let mut reader = Some(instruction);
            let mut searched = 0;
            while let Some(instruction) = reader {
                for writer in self.operands(instruction).filter(|&writer| !kept[writer]) {
                    let (slot, read) = &mut copies[writer];
                    if *slot == NONE || (now - *read) as usize > *reach {
                        *slot = (self.num_fixed + num_values) as u32;
                        num_values += 1;
                        missing.push(writer);
                    }
                    *read = now;
                }
                reader = missing.get(searched).map(|&writer| &self.forward[writer]);
                searched += 1;
            }

            let renamed = |instruction: &Instruction, target| Instruction {
                target,
                sources: instruction.sources.map(|source| match self.writer(source) {
                    Some(writer) if !kept[writer] => Source::Slot(copies[writer].0),
                    _ => source,
                }),
                ..*instruction
            };
            missing.sort_unstable();
            code.extend(missing.drain(..).map(|at| renamed(&self.forward[at], copies[at].0)));
            code.push(renamed(instruction, instruction.target));
            if code.len() > most {
                return None;
            }
        }
        Some((code, num_values))
    }
}
