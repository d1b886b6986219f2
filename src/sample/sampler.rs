//! Making a tape's draws for a block of scenarios at a time.

use std::f64::consts::FRAC_PI_2;

use fearless_simd::Simd;
use rustc_hash::FxHashMap;

use super::{
    Draw, Law, ScenarioRng,
    philox::{counter, philox},
};
use crate::lanes::{Bits, Pack, Target, Vectorised};

/// Vectors made at once, to overlap their latencies.
const PACK: usize = 2;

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
            let Law::Custom(sample) = law else { continue };
            let rng = ScenarioRng::new(seed, first, *stream, *index);
            for (lane, value) in columns[column * lanes..][..count].iter_mut().enumerate() {
                *value = sample(&mut rng.in_scenario(first + lane as u64));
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

    fn call<S: Simd>(mut self, simd: S) {
        let packs = (0..self.count).step_by(Pack::<S, PACK>::LANES);
        simd.vectorize(
            #[inline(always)]
            || {
                for Block { counter, columns: [a, b, c, d] } in &self.sampler.normals {
                    for lane in packs.clone() {
                        let [low, high] = self.bits(simd, *counter, lane);
                        self.store(lane, [*a, *b], normal_pair(low));
                        if c.is_some() {
                            self.store(lane, [*c, *d], normal_pair(high));
                        }
                    }
                }
                for Block { counter, columns } in &self.sampler.uniforms {
                    for lane in packs.clone() {
                        let [low, high] = self.bits(simd, *counter, lane);
                        self.store(lane, *columns, [midpoint(low, 52), midpoint(high, 52)]);
                    }
                }
            },
        );
    }
}

impl Fill<'_> {
    #[inline(always)]
    fn bits<S: Simd>(&self, simd: S, counter: u64, lane: usize) -> [Bits<S, PACK>; 2] {
        let scenarios = Bits::lane_numbers(simd) + (self.first + lane as u64);
        philox(self.seed, [scenarios, Bits::splat(simd, counter)])
    }

    #[inline(always)]
    fn store<S: Simd>(
        &mut self,
        lane: usize,
        columns: [Option<usize>; 2],
        draws: [Pack<S, PACK>; 2],
    ) {
        for (column, draw) in columns.into_iter().zip(draws) {
            if let Some(column) = column {
                draw.store(&mut self.columns[column * self.lanes + lane..]);
            }
        }
    }
}

/// The middle of the cell of (0, 1) that the top `bits` bits of `word` name: never 0 or 1.
#[inline(always)]
fn midpoint<S: Simd, const N: usize>(word: Bits<S, N>, bits: u32) -> Pack<S, N> {
    let fraction = (word >> (64 - bits)) << (52 - bits);
    (fraction | 1_f64.to_bits()).to_float() - (1.0 - 0.5 / (1_u64 << bits) as f64)
}

/// Two independent standard normals, by Box and Muller. From the top, 40 bits of `word` give the
/// radius, 22 an angle in the first quadrant, and one each the signs.
#[inline(always)]
fn normal_pair<S: Simd, const N: usize>(word: Bits<S, N>) -> [Pack<S, N>; 2] {
    // The angle is measured from the diagonal. Turning it back takes a factor √½, which cancels
    // the 2 under the root.
    let radius = (-midpoint(word, 40).ln_in_range()).sqrt();
    let (sin, cos) = ((midpoint(word << 40, 22) - 0.5) * FRAC_PI_2).sin_cos_in_octant();
    [
        ((radius * (cos - sin)).to_bits() ^ (word >> 1 << 63)).to_float(),
        ((radius * (cos + sin)).to_bits() ^ (word << 63)).to_float(),
    ]
}
