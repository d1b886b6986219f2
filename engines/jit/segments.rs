//! Cutting a program into segments, each of which becomes one loop over a block.
//!
//! Straight-line code would be decoded anew for every vector. A segment is decoded once a block,
//! and what does not outlive it never leaves the registers.

use std::ops::Range;

use crate::{
    Op,
    compile::{Action, Program},
    engines::formulas::has_single_form,
};

/// The longest segment. Shorter ones keep less in registers, and in longer ones the processor
/// cannot look past one iteration to the next.
pub(super) const MOST_INSTRUCTIONS: usize = 40;

pub(super) enum Segment {
    /// These instructions.
    Loop(Range<usize>),
    /// This instruction, whose operation is left to the interpreter's vector kernel.
    Call(usize, Op),
}

/// What the rest of the program does with an instruction's value.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    /// It is a result, or another segment reads it.
    pub(super) escapes: bool,
    /// A NaN in it could change a result without showing there, as in a comparison.
    pub(super) hides_nan: bool,
}

pub(super) fn cut(program: &Program) -> Vec<Segment> {
    let (mut segments, mut size) = (Vec::new(), 0);

    for (at, instruction) in program.instructions.iter().enumerate() {
        let own = match instruction.action {
            Action::Op(op) if !has_single_form(op) => {
                segments.push(Segment::Call(at, op));
                continue;
            }
            Action::Op(Op::Exp | Op::Ln) => 16,
            Action::Op(Op::Pick) => 4,
            _ => 1,
        };
        match segments.last_mut() {
            Some(Segment::Loop(range)) if size + own <= MOST_INSTRUCTIONS => range.end += 1,
            _ => {
                segments.push(Segment::Loop(at..at + 1));
                size = 0;
            }
        }
        size += own;
    }
    segments
}

/// An entry for each instruction.
pub(super) fn uses(program: &Program, segments: &[Segment]) -> Vec<Use> {
    let results = &program.slots.results;
    let mut uses = vec![Use::default(); program.instructions.len()];
    // For the value now in each slot: the last segment to read it, and whether a reader hides NaN.
    let mut readers = vec![(None, false); program.slots.len()];
    for (number, segment) in segments.iter().enumerate().rev() {
        let range = match *segment {
            Segment::Loop(ref range) => range.clone(),
            Segment::Call(at, _) => at..at + 1,
        };
        for at in range.rev() {
            let (instruction, own) = (&program.instructions[at], &mut uses[at]);
            if instruction.action.writes_slot() {
                let slot = instruction.target as usize;
                let (last, hides_nan) = std::mem::take(&mut readers[slot]);
                let escapes = results.contains(&slot) || last.is_some_and(|last| last > number);
                *own = Use { escapes, hides_nan };
            }
            for (which, source) in instruction.sources.iter().enumerate() {
                let Some(slot) = source.slot() else { continue };
                let (last, hides_nan) = &mut readers[slot];
                last.get_or_insert(number);
                *hides_nan |= own.hides_nan || !passes_nan(instruction.action, which);
            }
        }
    }
    uses
}

/// Whether a NaN in this source either makes the value NaN, or has no bearing on it.
fn passes_nan(action: Action, source: usize) -> bool {
    let Action::Op(op) = action else { return true };
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Neg | Op::MulAdd | Op::Sqrt | Op::Abs => true,
        Op::ChainMul | Op::ChainDiv => true,
        Op::Floor | Op::Pick => true,
        Op::Select => source > 0,
        Op::Share => source == 0,
        _ => false,
    }
}
