//! The controller's usual case, for all of a batch's lanes at once.

use fearless_simd::Simd;

use crate::{
    engines::unfused::{Column, LANES},
    lanes::{Pack, Vectorised},
    ode::{integrate::Course, problem::Settings},
};

/// Gives each lane's [`Course::sequel`].
pub(super) struct Sequels<'a> {
    pub(super) settings: &'a Settings,
    pub(super) course: Course<&'a Column>,
}

/// Enough vectors that their latencies overlap.
type Part<S> = Pack<S, 4>;

impl Vectorised for Sequels<'_> {
    type Output = Column;

    fn call<S: Simd>(self, simd: S) -> Column {
        simd.vectorize(
            #[inline(always)]
            || {
                let (Self { settings, course }, mut sequels) = (self, Column::default());
                for first in (0..LANES).step_by(Part::<S>::LANES) {
                    let part = Course {
                        t: Part::load(simd, &course.t.0[first..]),
                        h: Part::load(simd, &course.h.0[first..]),
                        error: Part::load(simd, &course.error.0[first..]),
                        last_error: Part::load(simd, &course.last_error.0[first..]),
                        stop: Part::load(simd, &course.stop.0[first..]),
                        longest: Part::load(simd, &course.longest.0[first..]),
                    };
                    part.sequel(settings).store(&mut sequels.0[first..]);
                }
                sequels
            },
        )
    }
}
