//! Making a tape's draws for a block of scenarios at a time.

use std::f64::consts::FRAC_PI_2;

use fearless_simd::Simd;
use rustc_hash::FxHashMap;

use super::{
    Draw, Law, ScenarioRng,
    philox::{Philox, counter},
};
use crate::lanes::{Bits, Pack, Target, Vectorised};

/// Vectors made at once, to overlap their latencies.
const PACK: usize = 4;
/// The most scenarios that go through each stage together.
const STRIP: usize = 64;

/// The draws of a tape, arranged by the Philox block that each comes from.
pub(crate) struct Sampler {
    target: Target,
    normals: Vec<Block<4>>,
    uniforms: Vec<Block<2>>,
    /// Each with its column.
    custom: Vec<(usize, Draw)>,
}

/// The `N` consecutive draws that one call of Philox gives.
struct Block<const N: usize> {
    counter: u64,
    columns: [Option<usize>; N],
}

impl Sampler {
    pub(crate) fn new(draws: &[Draw], target: Target) -> Self {
        let custom = draws.iter().cloned().enumerate();
        Self {
            target,
            normals: blocks(draws, &Law::Normal),
            uniforms: blocks(draws, &Law::Uniform),
            custom: custom.filter(|(_, draw)| matches!(draw.law, Law::Custom(_))).collect(),
        }
    }

    /// Writes draw `d` of scenario `first + i` to `columns[d * lanes + i]`, for `i` below `count`.
    /// `lanes` is a whole number of packs, and those from `count` on may be written too.
    pub(crate) fn fill(
        &self,
        seed: u64,
        first: u64,
        count: usize,
        lanes: usize,
        columns: &mut [f64],
    ) {
        self.target.call(Fill { sampler: self, seed, first, count, lanes, columns });
        for (column, Draw { law, stream, index }) in &self.custom {
            let Law::Custom(law) = law else { continue };
            let mut rng = ScenarioRng::new(seed, first, *stream, *index);
            for (lane, value) in columns[column * lanes..][..count].iter_mut().enumerate() {
                *value = law.draw(rng.restart(first + lane as u64));
            }
        }
    }
}

fn blocks<const N: usize>(draws: &[Draw], law: &Law) -> Vec<Block<N>> {
    let mut blocks = Vec::new();
    let mut positions = FxHashMap::default();
    for (column, draw) in draws.iter().enumerate().filter(|(_, draw)| draw.law.tag() == law.tag()) {
        let counter = counter(draw.stream, law.tag(), draw.index / N as u32);
        let position = *positions.entry(counter).or_insert_with(|| {
            blocks.push(Block { counter, columns: [None; N] });
            blocks.len() - 1
        });
        blocks[position].columns[draw.index as usize % N] = Some(column);
    }
    blocks
}

struct Fill<'a> {
    sampler: &'a Sampler,
    seed: u64,
    first: u64,
    count: usize,
    lanes: usize,
    columns: &'a mut [f64],
}

impl Vectorised for Fill<'_> {
    type Output = ();

    fn call<S: Simd>(self, simd: S) {
        let Self { sampler, seed, first, count, lanes, columns } = self;
        let philox = &Philox::new(seed);
        simd.vectorize(
            #[inline(always)]
            || {
                let mut words = [[0.0; STRIP]; 2];
                for start in (0..count).step_by(STRIP) {
                    let len = STRIP.min(count - start).next_multiple_of(Pack::<S, PACK>::LANES);
                    let strip = Strip { simd, philox, first: first + start as u64, len };
                    let keep = |column: Option<usize>| column.map(|column| column * lanes + start);
                    for Block { counter, columns: [a, b, c, d] } in &sampler.normals {
                        strip.words(*counter, &mut words);
                        strip.normals(&words[0], [keep(*a), keep(*b)], columns);
                        if c.is_some() {
                            strip.normals(&words[1], [keep(*c), keep(*d)], columns);
                        }
                    }
                    for Block { counter, columns: [a, b] } in &sampler.uniforms {
                        strip.words(*counter, &mut words);
                        strip.uniforms(&words[0], keep(*a), columns);
                        strip.uniforms(&words[1], keep(*b), columns);
                    }
                }
            },
        );
    }
}

/// Up to [`STRIP`] consecutive scenarios. Each stage is a short loop over all of them: one long
/// loop would be a single chain of latencies, more than the processor can look past.
struct Strip<'a, S> {
    simd: S,
    philox: &'a Philox,
    first: u64,
    /// A whole number of packs.
    len: usize,
}

/// Random words, held as the bits of floats.
type Words = [f64; STRIP];

impl<S: Simd> Strip<'_, S> {
    #[inline(always)]
    fn words(&self, counter: u64, [lows, highs]: &mut [Words; 2]) {
        for lane in self.packs() {
            let scenarios = Bits::<S, PACK>::lane_numbers(self.simd) + (self.first + lane as u64);
            let [low, high] = self.philox.bits([scenarios, Bits::splat(self.simd, counter)]);
            low.to_float().store(&mut lows[lane..]);
            high.to_float().store(&mut highs[lane..]);
        }
    }

    #[inline(always)]
    fn uniforms(&self, words: &Words, start: Option<usize>, columns: &mut [f64]) {
        let Some(start) = start else { return };
        for lane in self.packs() {
            midpoint(self.load(words, lane).to_bits(), 52).store(&mut columns[start + lane..]);
        }
    }

    /// Two independent standard normals from each word, by Box and Muller. From the top, 40 bits
    /// give the radius, 22 an angle in the first quadrant, and one each the signs.
    #[inline(always)]
    fn normals(&self, words: &Words, starts: [Option<usize>; 2], columns: &mut [f64]) {
        let mut logs = [0.0; STRIP];
        for lane in self.packs() {
            midpoint(self.load(words, lane).to_bits(), 40).ln_in_range().store(&mut logs[lane..]);
        }
        for lane in self.packs() {
            // The angle is measured from the diagonal. Turning it back takes a factor √½, which
            // cancels the 2 under the root.
            let radius = (-self.load(&logs, lane)).sqrt();
            let word = self.load(words, lane).to_bits();
            let (sin, cos) = ((midpoint(word << 40, 22) - 0.5) * FRAC_PI_2).sin_cos_in_octant();
            for (start, size, sign) in
                [(starts[0], cos - sin, word >> 1), (starts[1], cos + sin, word)]
            {
                if let Some(start) = start {
                    ((radius * size).to_bits() ^ (sign << 63))
                        .to_float()
                        .store(&mut columns[start + lane..]);
                }
            }
        }
    }

    #[inline(always)]
    fn packs(&self) -> impl Iterator<Item = usize> + use<S> {
        (0..self.len).step_by(Pack::<S, PACK>::LANES)
    }

    #[inline(always)]
    fn load(&self, from: &[f64; STRIP], lane: usize) -> Pack<S, PACK> {
        Pack::load(self.simd, &from[lane..])
    }
}

/// The middle of the cell of (0, 1) that the top `bits` bits of `word` name: never 0 or 1.
#[inline(always)]
fn midpoint<S: Simd, const N: usize>(word: Bits<S, N>, bits: u32) -> Pack<S, N> {
    let fraction = (word >> (64 - bits)) << (52 - bits);
    (fraction | 1_f64.to_bits()).to_float() - (1.0 - 0.5 / (1_u64 << bits) as f64)
}
