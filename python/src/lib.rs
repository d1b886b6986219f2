//! The native half of the Python package. It converts and forwards: what a user sees of it is in
//! `respool/_respool.pyi`, and the doc comments of the exported items are their docstrings.

mod arrays;
mod background;
mod calibration;
mod devices;
mod error;
mod functions;
mod market;
mod ode;
mod recorder;
mod report;
mod settings;
mod shock;
mod simulation;
mod source;
mod tape;
mod value;
mod var;

#[pyo3::pymodule]
mod _respool {
    #[pymodule_export]
    use crate::{
        calibration::{Calibration, Fit, least_squares},
        devices::{devices, look_for_nvrtc_in},
        functions::apply,
        market::{Cholesky, Curve, Grid, Surface},
        ode::{Checkpoint, Ensemble, Results, RunTape, Solution, Solver},
        recorder::{Recorder, record, record_at},
        report::Distribution,
        shock::Shock,
        simulation::{Batch, Partial, ScenarioResults, Simulation, merge},
        source::is_library,
        tape::{Tape, built_in},
        var::{Mask, Var},
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init() {
        crate::background::note_process();
    }
}
