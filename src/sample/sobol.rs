//! Sobol's sequence, with the direction numbers of Joe and Kuo, from any point on and scrambled.

use sobol::{Sobol, params::JoeKuoD6};

use super::philox::{Philox, counter};
use crate::{Limit, Result};

/// The even multipliers of a [`Scramble`].
pub(crate) const MIXERS: [u32; 3] = [0x3d20_adea, 0x0552_6c56, 0x53a2_2864];

/// The high half of the Philox counter that gives a dimension's scrambles their keys.
#[inline(always)]
pub(crate) fn scramble_counter(dimension: usize) -> u64 {
    /// Apart from the tags of the laws.
    const TAG: u32 = 3;
    counter(0, TAG, dimension as u32)
}

/// Each dimension's direction numbers, with their bits reversed: the first digit is the lowest.
pub(crate) struct Directions(Vec<[u32; 32]>);

impl Directions {
    pub(super) fn new(dimensions: usize) -> Result<Self> {
        Limit::SobolDimensions.check(dimensions, format_args!("a model of {dimensions} draws"))?;
        let table = match dimensions {
            ..=100 => JoeKuoD6::minimal(),
            101..=1000 => JoeKuoD6::standard(),
            _ => JoeKuoD6::extended(),
        };
        let numbers = Sobol::<u32>::init_direction_vals(dimensions, 32, &table);
        let reversed = |row: &Vec<u32>| std::array::from_fn(|bit| row[bit].reverse_bits());
        Ok(Self(numbers.iter().map(reversed).collect()))
    }

    /// 32 for each dimension.
    pub(crate) fn as_words(&self) -> &[u32] {
        self.0.as_flattened()
    }

    /// One coordinate of the points from `first` on, in Gray-code order, reversed like the
    /// directions.
    #[inline(always)]
    pub(super) fn fill(&self, dimension: usize, first: u32, digits: &mut [u32]) {
        let directions = &self.0[dimension];
        let (mut gray, mut point) = (first ^ first >> 1, 0);
        while gray != 0 {
            point ^= directions[gray.trailing_zeros() as usize];
            gray &= gray - 1;
        }
        let mut index = first;
        for digits in digits {
            *digits = point;
            index = index.wrapping_add(1);
            point ^= directions[index.trailing_zeros() as usize % 32];
        }
    }
}

/// A random nested permutation of one coordinate's digits, as Owen's scramble is.
///
/// Carries run only upward, so sums and products make each digit depend on those before it alone:
/// the idea of Laine and Karras (2011). The multipliers are Vegdahl's.
#[derive(Clone, Copy)]
pub(super) struct Scramble([u32; 4]);

impl Scramble {
    #[inline(always)]
    pub(super) fn new(philox: &Philox, scramble: u64, dimension: usize) -> Self {
        Self(philox.words([scramble, scramble_counter(dimension)]).map(|w| w as u32))
    }

    /// The middle of the cell that the scrambled `digits` name: never 0 or 1.
    #[inline(always)]
    pub(super) fn uniform(self, digits: u32) -> f64 {
        let Self([shift, factor, second_shift, second_factor]) = self;
        let mix = |x: u32, even: u32| x ^ x.wrapping_mul(even);
        let x = mix(digits, MIXERS[0]).wrapping_add(shift).wrapping_mul(factor | 1);
        let x = mix(x, MIXERS[1]).wrapping_add(second_shift).wrapping_mul(second_factor | 1);
        let centred = (mix(x, MIXERS[2]).reverse_bits() ^ 1 << 31).cast_signed();
        (f64::from(centred) + 0.5) * 0.5_f64.powi(32) + 0.5
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_ahead_gives_the_points_of_the_plain_sequence() {
        let (directions, table) = (Directions::new(1200).unwrap(), JoeKuoD6::extended());
        let plain: Vec<Vec<u32>> = Sobol::<u32>::new(1200, &table).take(300).collect();
        for (dimension, first) in [0, 1, 7, 1199].into_iter().zip([0, 1, 77, 255]) {
            let mut digits = [0; 40];
            directions.fill(dimension, first as u32, &mut digits);
            let expected = plain[first..][..40].iter().map(|point| point[dimension]);
            assert!(digits.iter().map(|x| x.reverse_bits()).eq(expected), "{dimension}");
        }
    }
}
