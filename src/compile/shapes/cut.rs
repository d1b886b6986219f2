//! Cutting a program where its content says, so that equal stretches give equal segments.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{LONGEST_CALL, flow::Flow};

/// The most instructions in the body of a loop. A longer one would not fit in registers.
const LONGEST_PERIOD: usize = 256;
/// A loop that covers fewer instructions is not worth a shape.
const SHORTEST_LOOP: usize = 16;
/// The periods tried at one instruction, which keeps the search linear in the program's length.
const CANDIDATES: usize = 32;
/// The least and the greatest length of a segment between loops.
const STRAIGHT: [usize; 2] = [16, 48];

/// Iterations that have the same actions, and the same wiring within each.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) start: usize,
    pub(super) period: usize,
    pub(super) iterations: usize,
}

impl Segment {
    pub(super) fn len(self) -> usize {
        self.period * self.iterations
    }

    pub(super) fn end(self) -> usize {
        self.start + self.len()
    }
}

/// Segments that cover the program, in order.
pub(super) fn segments(flow: &Flow) -> Vec<Segment> {
    let (text, mut segments) = (Text::new(flow), Vec::new());
    let (mut covered, mut at) = (0, 0);
    while at < flow.len() {
        match text.longest_loop(at) {
            None => at += 1,
            Some(found) => {
                text.cut_straight(covered, at, &mut segments);
                segments.push(found);
                (covered, at) = (found.end(), found.end());
            }
        }
    }
    text.cut_straight(covered, at, &mut segments);
    segments
}

/// The program as a string, in which repeats can be looked for.
struct Text<'a> {
    flow: &'a Flow<'a>,
    /// A number for each instruction's action, together with which of its sources are uniforms.
    letters: Vec<u16>,
    /// How far on the same [`word`](Self::word) starts again, or 0 if that is too far.
    recurrences: Vec<u16>,
}

impl<'a> Text<'a> {
    fn new(flow: &'a Flow) -> Self {
        let mut alphabet = FxHashMap::default();
        let letters = flow.program.instructions.iter().map(|instruction| {
            let (uniform, next) = (instruction.sources.map(|s| s.slot().is_none()), alphabet.len());
            *alphabet.entry((instruction.action, uniform)).or_insert(next as u16)
        });
        let mut text = Self { flow, letters: letters.collect(), recurrences: vec![0; flow.len()] };
        let mut latest = FxHashMap::default();
        for at in 0..flow.len() {
            if let Some(before) = latest.insert(text.word(at), at)
                && at - before <= LONGEST_PERIOD
            {
                text.recurrences[before] = (at - before) as u16;
            }
        }
        text
    }

    /// The four letters from `at` on.
    fn word(&self, at: usize) -> u64 {
        self.letters[at..].iter().take(4).fold(1, |word, &letter| word << 15 ^ u64::from(letter))
    }

    /// The loop from `start` that covers the most, and of equal ones that with the shortest body.
    fn longest_loop(&self, start: usize) -> Option<Segment> {
        let next = |&period: &usize| match self.recurrences[start + period] {
            0 => None,
            gap => Some(period + usize::from(gap)).filter(|&next| next <= LONGEST_PERIOD),
        };
        let mut best: Option<Segment> = None;
        for period in std::iter::successors(Some(0), next).skip(1).take(CANDIDATES) {
            // Within a loop, a multiple of its period would only find it again.
            if best.is_some_and(|best| period % best.period == 0 && 2 * period <= best.len()) {
                continue;
            }
            let most = LONGEST_CALL.min(self.letters.len() - start) / period;
            let repeats =
                (1..most).take_while(|n| self.is_repeat(start, start + n * period, period));
            let found = Segment { start, period, iterations: 1 + repeats.count() };
            if found.iterations > 1 && found.len() > best.map_or(SHORTEST_LOOP - 1, Segment::len) {
                best = Some(found);
            }
        }
        best
    }

    /// Whether the `len` instructions from `first` and from `second` are iterations of one loop.
    fn is_repeat(&self, first: usize, second: usize, len: usize) -> bool {
        let wiring = |start: usize, step: usize| {
            [0, 1, 2].map(|which| Some(self.flow.writer_since(start, start + step, which)? - start))
        };
        self.letters[first..][..len] == self.letters[second..][..len]
            && (0..len).all(|step| wiring(first, step) == wiring(second, step))
    }

    /// Cuts where the hash of a word is least, as content-defined chunking does. A stretch that comes
    /// back is then cut at the same places, whatever went before it.
    fn cut_straight(&self, mut start: usize, end: usize, segments: &mut Vec<Segment>) {
        while start < end {
            let lengths = (end - start > STRAIGHT[1]).then_some(STRAIGHT[0]..=STRAIGHT[1]);
            let hash = |len: &usize| FxBuildHasher.hash_one(self.word(start + len));
            let period =
                lengths.and_then(|lengths| lengths.min_by_key(hash)).unwrap_or(end - start);
            segments.push(Segment { start, period, iterations: 1 });
            start += period;
        }
    }
}
