//! The models behind the pinned files. They share nothing with other tests, which may change.

use std::sync::LazyLock;

use rand::Rng;
use respool::{
    Calibration, Cholesky, Curve, CustomOp, Grid, Sampler, ScenarioRng, Simulation, Surface, Tape,
    Var,
    ode::{Leaf, Limits, Method, Problem, Root, Schedule, Solution, Solver},
    record,
};
use serde_json::{Value, json};

pub const U0: [f64; 2] = [0.3, 0.7];
pub const P: [f64; 2] = [0.9, 1.7];

pub fn custom_op() -> CustomOp<2> {
    static OP: LazyLock<CustomOp<2>> = LazyLock::new(|| {
        let partial =
            |x: f64, y: f64, [_, j]: [usize; 2]| (x + 2.0 * y).exp() * 2_f64.powi(j as i32);
        CustomOp::binary("pinned", 3, partial).and_then(CustomOp::register).unwrap()
    });
    *OP
}

/// Every function, rewrite of the recorder and look-up of format 1, for x and y between 0 and 1.
/// The pinned files hold it, so a new operation is not added here.
fn everything(x: Var, y: Var) -> Var {
    let (uneven, even) = (Grid::new([0.0, 0.4, 1.0]).unwrap(), Grid::even(0.0, 1.0, 2).unwrap());
    let values = [x, y, x * y, 1.0.into(), y - x, x];
    let (below, near) = (x.lt(y), x.le(0.5));
    let terms = [
        [x.abs(), x.signum(), x.floor(), x.ceil(), x.round(), x.trunc(), x.fract(), x.recip()],
        [x.sqrt(), x.cbrt(), x.exp(), x.exp2(), x.exp_m1(), x.ln(), x.log2(), x.log10()],
        [x.ln_1p(), x.sin(), x.cos(), x.tan(), x.asin(), x.acos(), x.atan(), x.sinh()],
        [
            x.cosh(),
            x.tanh(),
            x.asinh(),
            (x + 1.5).acosh(),
            x.atanh(),
            x.erf(),
            x.erfc(),
            x.norm_cdf(),
        ],
        [x.norm_pdf(), x.norm_inv(), x.softplus(), x.exprel(), x.powi(-3), x.log(y), x.powf(y), -x],
        [
            x.min(y),
            x.max(y),
            x.clamp(0.1, y),
            x.copysign(y),
            x.hypot(y),
            x.atan2(y),
            x / y,
            x % 2.0,
        ],
        [
            x.mul_add(y, x),
            x.smooth_step(y),
            x.survival(y, y),
            custom_op().apply([x, y]),
            x * 1.0,
            x - 0.0,
            x / 4.0,
            x * -1.0,
        ],
        [
            (below & near).select(x, y),
            (below | !near).select_continuous(x, y),
            (x.eq(y) ^ x.ne(2.0)).select(y, x),
            -(-x) + -y,
            x.powf(1.0) - -y,
            Curve::new(&uneven, &values[..3]).unwrap().at(y),
            Surface::new(&even, &uneven, &values).unwrap().at(x, y),
            Cholesky::<Var>::new(&[[1.0.into(), x], [x, 1.0.into()]])
                .unwrap()
                .correlate(&[x, y])
                .unwrap()[1],
        ],
    ];
    terms.as_flattened().iter().sum()
}

/// With all that a tape file can hold.
pub fn tape() -> Tape {
    let slopes = respool::record_at(&U0, |x| everything(x[0], x[1])).unwrap();
    let tape = record(|rec| {
        let (x, spot) = (rec.inputs("x", &U0), rec.input("spot", 1.0));
        assert!(spot > 0.0);
        rec.output("everything", everything(x[0], x[1]));
        rec.outputs("slope", slopes.gradient(&x)?);
        let first = spot + rec.input("vol", 0.2) * rec.randn_at(0, 0.5);
        let last = first + 0.2 * rec.randn_at(0, 1.0);
        rec.output("path", x[0].exp() * last.max(1.0));
        rec.output("digital", last.gt(1.0).select(x[1], 0.0));
        rec.output("noise", rec.stream(7).randu() - 0.5);
        rec.output("early", rec.exercise(1.0 - first, (1.0 - last).max(0.0), &[first]));
        let named = [
            ("beta", 2),
            ("cauchy", 2),
            ("chi_squared", 1),
            ("exp", 1),
            ("exp1", 0),
            ("gamma", 2),
            ("gumbel", 2),
            ("inverse_gaussian", 2),
            ("log_normal", 2),
            ("normal", 2),
            ("pareto", 2),
            ("poisson", 1),
            ("standard_normal", 0),
            ("student_t", 1),
            ("weibull", 2),
        ];
        for (name, parameters) in named {
            rec.output(name, rec.draw_named(name, &[2.5, 0.5][..parameters])?);
        }
        Ok(())
    });
    let quote =
        record(|rec| rec.output("error", rec.input("vol", 0.3).sinh() - rec.input("quote", 0.2)));
    let fit = Calibration::new(&quote.unwrap(), ["vol"]).unwrap().root().unwrap();
    let tape = fit.by_quote(&tape.unwrap()).unwrap();
    Simulation::new(tape).set_array("exercise_0", &[0.6, -0.5, 0.0]).unwrap().to_tape()
}

/// What a user can see of such a tape. `rand_distr` may change its values, so its draws are given.
pub fn describe(tape: &Tape, simulation: Simulation) -> Value {
    let draws = Vec::from_iter((0..3 * tape.num_draws()).map(|i| (i * 7 % 11) as f64 / 11.0 - 0.4));
    let given =
        simulation.clone().sensitivities(tape.input_names()).draws(&draws).replay(0..3).unwrap();
    let of_output = |name: &String| {
        let slopes = tape.input_names().iter().map(|input| given.sensitivities(name, input));
        let columns = [given.values(name)].into_iter().chain(slopes).map(Result::unwrap);
        (name.clone(), json!(Vec::from_iter(columns)))
    };
    let bridged =
        simulation.clone().outputs(["path", "noise"]).sampler(Sampler::Sobol).replay(0..3).unwrap();
    let guarded = simulation.set("spot", -1.0).unwrap().replay(0..1);
    json!({
        "inputs": tape.input_names(),
        "values": tape.input_values(),
        "arrays": [tape.input_range("x").unwrap().len(), tape.keep_outputs(["slope"]).unwrap().num_outputs()],
        "scenarios": Value::from_iter(tape.output_names().iter().map(of_output)),
        "bridged": [bridged.values("path").unwrap(), bridged.values("noise").unwrap()],
        "guard": if let Err(respool::Error::BranchChanged { at, .. }) = guarded { at.to_string() } else { "none".into() },
    })
}

/// With every node and every method.
pub fn solver() -> Solver {
    let rhs = |u: &[Var], p: &[Var], t: Var| [p[0] * u[1] * t - u[0], p[1] * (u[0] - u[1])];
    let methods = [
        Method::Euler,
        Method::Rk4,
        Method::Bs3,
        Method::Tsit5,
        Method::Ssprk33,
        Method::Rosenbrock23,
        Method::Rodas5P,
        Method::TrBdf2,
    ];
    let leaves = methods.map(|method| {
        let leaf = Leaf::new(method, rhs).tolerances(1e-3, 1e-3);
        if method.is_adaptive() { leaf } else { leaf.one_step() }
    });
    let clipped = Leaf::new(Method::Euler, |_, _, t| [9.0 * (t - 0.5), 1.0.into()])
        .dt(0.125)
        .clip_negative([0]);
    let kick = Schedule::map(|u, p, _, dt| [u[0] + 1e-3 * everything(0.5 * dt, p[0]), u[1]]);
    let root = Root::new([1], |u, _, _, _| [u[1].powi(3) + u[1] - u[0]]);
    let limits = Limits::new().of_state("speed", |u, _, _| 0.2 / (u[1].abs() + 1.0));
    let schedule = Schedule::strang([
        Schedule::from(clipped).subcycle(2),
        Schedule::sequence([kick.every(0.5, 0.1), Schedule::from(root).every(1.0, 0.7)]),
        Schedule::sequence(leaves).subcycle_within(limits.resolution(0.0625)),
    ]);
    let problem =
        Problem::new(schedule, &U0, (0.0, 1.0), &P).macro_step(0.25).outputs_at([0.25, 0.75]);
    problem.observe(0.25, |u, p, _| u[0] * p[1]).integrate(|u, _, _| u[1]).build().unwrap()
}

pub fn numbers(solution: &Solution) -> Vec<f64> {
    [solution.u_end(), &[solution.functional()], &solution.outputs().concat()].concat()
}

/// The first four scenarios of each sampler, and the first bits that a distribution is given.
pub fn draws(simulate: impl Fn(&Tape) -> Simulation<'_>) -> Value {
    let tape = record(|rec| {
        rec.outputs("normal", [(); 5].map(|()| rec.randn()));
        rec.outputs("uniform", [(); 3].map(|()| rec.randu()));
        rec.outputs("step", [0.25, 0.5, 2.0].map(|time| rec.stream(1).randn_at(0, time)));
    })
    .unwrap();
    let designs =
        [Sampler::Philox, Sampler::Sobol].into_iter().flat_map(|own| [(own, false), (own, true)]);
    let of_design = |(sampler, antithetic)| {
        let simulation = simulate(&tape).seed(42).scenarios(1 << 10).sampler(sampler);
        let results = simulation.antithetic(antithetic).replay(0..4).unwrap();
        let column = |name: &String| (name.clone(), json!(results.values(name).unwrap()));
        let name = format!("{sampler}{}", if antithetic { ", antithetic" } else { "" });
        (name, Value::from_iter(tape.output_names().iter().map(column)))
    };
    let mut rng = ScenarioRng::new(42, 3, 1, 2);
    designs
        .map(of_design)
        .chain([("bits".into(), json!([(); 4].map(|()| rng.next_u64())))])
        .collect()
}
