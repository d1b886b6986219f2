//! Vectorised PI step-size control. Lanes that reject a step or reach a stop get NaN, and fall back
//! to the scalar controller.

use fearless_simd::Simd;

use crate::{
    engines::unfused::{LANES, LaneColumn},
    lanes::{Pack, Vectorised},
    ode::{integrate::ControllerInputs, problem::LeafSettings},
};

/// Computes [`ControllerInputs::next_step_size`] for every lane.
pub(super) struct NextStepSizes<'a> {
    pub(super) settings: &'a LeafSettings,
    pub(super) inputs: ControllerInputs<&'a LaneColumn>,
}

/// Four vectors at a time, so that their latencies overlap.
type ControllerPack<S> = Pack<S, 4>;

impl Vectorised for NextStepSizes<'_> {
    type Output = LaneColumn;

    fn call<S: Simd>(self, simd: S) -> LaneColumn {
        simd.vectorize(
            #[inline(always)]
            || {
                let (Self { settings, inputs }, mut next_sizes) = (self, LaneColumn::default());
                for first in (0..LANES).step_by(ControllerPack::<S>::LANES) {
                    let part = ControllerInputs {
                        t: ControllerPack::load(simd, &inputs.t.0[first..]),
                        h: ControllerPack::load(simd, &inputs.h.0[first..]),
                        error: ControllerPack::load(simd, &inputs.error.0[first..]),
                        last_error: ControllerPack::load(simd, &inputs.last_error.0[first..]),
                        stop: ControllerPack::load(simd, &inputs.stop.0[first..]),
                        longest: ControllerPack::load(simd, &inputs.longest.0[first..]),
                    };
                    part.next_step_size(settings).store(&mut next_sizes.0[first..]);
                }
                next_sizes
            },
        )
    }
}
