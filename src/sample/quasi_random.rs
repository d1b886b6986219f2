//! A tape's normals and uniforms from Sobol points.

use fearless_simd::Simd;
use rustc_hash::FxHashMap;

use super::{
    Draw, Law, Scheme,
    bridge::{Leg, legs},
    philox::Philox,
    sobol::{Directions, Scramble},
    strip::{STRIP, uniform},
};
use crate::{
    Result,
    lanes::{Element, Pack, Target, Vectorised, convert, functions::norm_inv},
};

/// A number for each of some consecutive points.
type Row = [f64; STRIP];

pub(crate) struct QuasiRandom {
    target: Target,
    pub(crate) directions: Directions,
    pub(crate) singles: Vec<Single>,
    pub(crate) paths: Vec<Path>,
}

/// A draw that is no part of a path.
pub(crate) struct Single {
    pub(crate) column: usize,
    pub(crate) normal: bool,
    pub(crate) dimension: usize,
}

/// The draws of one Brownian factor.
pub(crate) struct Path {
    /// Each with its dimension.
    pub(crate) legs: Vec<(Leg, usize)>,
    /// In the order of time, each step's column and the inverse of its deviation.
    pub(crate) steps: Vec<(usize, f64)>,
}

impl QuasiRandom {
    pub(super) fn new(draws: &[Draw], target: Target) -> Result<Self> {
        let (mut singles, mut factors) = (Vec::new(), Vec::<(Vec<f64>, Vec<usize>)>::new());
        let mut places = FxHashMap::default();
        for (column, Draw { law, stream, step, .. }) in draws.iter().enumerate() {
            if let Some(step) = step {
                let place = *places.entry((stream, step.factor)).or_insert_with(|| {
                    factors.push((vec![0.0], Vec::new()));
                    factors.len() - 1
                });
                factors[place].0.push(step.time);
                factors[place].1.push(column);
            } else if !matches!(law, Law::Custom(_)) {
                singles.push(Single { column, normal: matches!(law, Law::Normal), dimension: 0 });
            }
        }
        let path = |(times, columns): (Vec<f64>, Vec<usize>)| Path {
            legs: legs(&times).into_iter().map(|leg| (leg, 0)).collect(),
            steps: columns
                .into_iter()
                .zip(times.windows(2).map(|t| (t[1] - t[0]).sqrt().recip()))
                .collect(),
        };
        let mut paths = Vec::from_iter(factors.into_iter().map(path));

        // The best dimensions go round: each path's first leg and the first single, then the seconds.
        let legs = paths
            .iter_mut()
            .flat_map(|path| path.legs.iter_mut().map(|leg| &mut leg.1).enumerate());
        let mut ranked =
            Vec::from_iter(legs.chain(singles.iter_mut().map(|s| &mut s.dimension).enumerate()));
        ranked.sort_by_key(|&(rank, _)| rank);
        let directions = Directions::new(ranked.len())?;
        ranked.into_iter().enumerate().for_each(|(dimension, (_, own))| *own = dimension);
        Ok(Self { target, directions, singles, paths })
    }

    /// Writes draw `d` of point `first + i` to `columns[d * lanes + i]`, for `i` below `count`.
    pub(super) fn fill<E: Element>(
        &self,
        scheme: Scheme,
        first: u64,
        count: usize,
        lanes: usize,
        columns: &mut [E],
    ) {
        if columns.is_empty() {
            return;
        }
        let longest = self.paths.iter().map(|path| path.steps.len() + 1).max().unwrap_or(0);
        let (philox, path) = (&Philox::new(scheme.seed), &mut vec![[0.0; STRIP]; longest]);
        let mut done = 0;
        while done < count {
            let point = first + done as u64;
            let (scramble, own) = scheme.scramble_of(point);
            let len = (own.end - point).min(STRIP.min(count - done) as u64) as usize;
            let (first, columns) = ((point - own.start) as u32, &mut columns[done..]);
            let points = Points { directions: &self.directions, philox, scramble, first };
            self.target.call(SobolFill { draws: self, points, len, lanes, path, columns });
            done += len;
        }
    }
}

/// A strip of one scramble's points.
struct Points<'a> {
    directions: &'a Directions,
    philox: &'a Philox,
    scramble: u64,
    first: u32,
}

impl Points<'_> {
    #[inline(always)]
    fn uniforms(&self, dimension: usize) -> Row {
        let (mut digits, mut row) = ([0; STRIP], [0.0; STRIP]);
        self.directions.fill(dimension, self.first, &mut digits);
        let scramble = Scramble::new(self.philox, self.scramble, dimension);
        for lane in 0..STRIP {
            row[lane] = scramble.uniform(digits[lane]);
        }
        row
    }

    /// Not inlined, so that the long formula is compiled once for each instruction set.
    #[inline(never)]
    fn normals<S: Simd>(&self, simd: S, dimension: usize) -> Row {
        simd.vectorize(
            #[inline(always)]
            || {
                let mut row = self.uniforms(dimension);
                for pack in row.chunks_exact_mut(Pack::<S, 4>::LANES) {
                    norm_inv(Pack::<S, 4>::load(simd, pack)).store(pack);
                }
                row
            },
        )
    }
}

struct SobolFill<'a, E> {
    draws: &'a QuasiRandom,
    points: Points<'a>,
    len: usize,
    lanes: usize,
    /// Room for the longest, whose first row stays zero.
    path: &'a mut [Row],
    columns: &'a mut [E],
}

impl<E: Element> Vectorised for SobolFill<'_, E> {
    type Output = ();

    fn call<S: Simd>(self, simd: S) {
        let Self { draws, points, len, lanes, path, columns } = self;
        simd.vectorize(
            #[inline(always)]
            || {
                for &Single { column, normal, dimension } in &draws.singles {
                    let column = &mut columns[column * lanes..][..len];
                    if normal {
                        convert(&points.normals(simd, dimension), column);
                    } else {
                        convert(&points.uniforms(dimension).map(uniform::<E>), column);
                    }
                }
                for Path { legs, steps } in &draws.paths {
                    for (Leg { point, ends, weights, deviation }, dimension) in legs {
                        let (mut row, left, right) =
                            (points.normals(simd, *dimension), &path[ends[0]], &path[ends[1]]);
                        for i in 0..STRIP {
                            row[i] =
                                weights[0] * left[i] + weights[1] * right[i] + deviation * row[i];
                        }
                        path[*point] = row;
                    }
                    for (&(column, scale), ends) in steps.iter().zip(path.windows(2)) {
                        for (i, draw) in
                            columns[column * lanes..][..len].iter_mut().enumerate().take(STRIP)
                        {
                            *draw = E::nearest((ends[1][i] - ends[0][i]) * scale);
                        }
                    }
                }
            },
        );
    }
}
