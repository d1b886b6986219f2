//! The vector engine: an interpreter that spends each instruction of a `Program` on a whole block
//! of scenarios. It is `simd` on a program of adjoints, and `dual` on one of tangents.

mod machine;

pub(super) use machine::{Code, Machine};

use super::{Engine, LANE_MULTIPLE, Options, Worker, compiled::Evaluator};
use crate::{
    Result,
    compile::{DerivativeMode, Program},
};

impl Evaluator for Code {
    fn engine(mode: DerivativeMode) -> Engine {
        match mode {
            DerivativeMode::Reverse | DerivativeMode::ReverseToInputs => Engine::Simd,
            DerivativeMode::Forward => Engine::Dual,
        }
    }

    fn new(program: Program, most_lanes: usize, options: &Options) -> Result<Self> {
        // Wider blocks spread an instruction's cost further, and narrower ones stay in the cache.
        let multiples = match program.slots.len() {
            ..=16 => 8,
            17..=48 => 4,
            49..=65_536 => 2,
            _ => 1,
        };
        let lanes = most_lanes.min(multiples * LANE_MULTIPLE);
        Self::lay_out(&program, lanes, options.instruction_set.target()?)
    }

    fn machine(&self, uniforms: &[f64]) -> Result<Box<dyn Worker + '_>> {
        Ok(Box::new(Machine::new(self, uniforms)?))
    }
}
