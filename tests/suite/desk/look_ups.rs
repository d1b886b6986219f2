//! Curves and surfaces.

use respool::{
    Curve, Dual, Engine, Grid, Op, Precision, Simulation, Surface, Tape, Tracked, record, window,
};

use super::through_a_file;
use crate::support::{assert_all_close, assert_close, estimates, jits, refused, setups, slope};

fn grids() -> [Grid; 4] {
    [
        Grid::even(-1.0, 1.5, 6),
        Grid::new([-1.2, -0.9, 0.0, 0.1, 0.7, 1.3, 2.0]),
        Grid::even(0.0, 1.0, 2),
        Grid::new([0.3]),
    ]
    .map(Result::unwrap)
}

/// Each point's weight at `x`, by a plain scan.
fn weights(grid: &Grid, x: f64) -> Vec<f64> {
    let points = grid.points();
    let x = x.clamp(points[0], points[points.len() - 1]);
    let hat = |(i, &point): (usize, &f64)| match x - point {
        0.0 => 1.0,
        gap @ ..0.0 => (1.0 + gap / (point - points[i - 1])).max(0.0),
        gap => (1.0 - gap / (points[i + 1] - point)).max(0.0),
    };
    points.iter().enumerate().map(hat).collect()
}

fn values(len: usize) -> Vec<f64> {
    (0..len).map(|i| 2.0 + (1.7 * i as f64).sin()).collect()
}

/// Its inputs are the values and then the point.
fn surface_tape(rows: &Grid, columns: &Grid) -> Tape {
    record(|rec| {
        let nodes = rec.inputs("v", &values(rows.points().len() * columns.points().len()));
        let surface = Surface::new(rows, columns, &nodes)?;
        let (x, y) = (rec.input("x", 0.0), rec.input("y", 0.0));
        rec.output("at", surface.at(x, y));
        rec.output("sliced", surface.slice(x).at(y));
        Ok(())
    })
    .unwrap()
}

#[test]
fn a_surface_is_bilinear_inside_and_flat_outside_with_every_slope() {
    for (rows, columns) in grids().iter().flat_map(|a| grids().map(|b| (a, b))) {
        let tape = through_a_file(&surface_tape(rows, &columns));
        let by_hand = |inputs: &[f64]| {
            let [nodes @ .., x, y] = inputs else { unreachable!() };
            let (across, down) = (weights(&columns, *y), weights(rows, *x));
            let each = down.iter().flat_map(|a| across.iter().map(move |b| a * b));
            vec![each.zip(nodes).map(|(weight, node)| weight * node).sum::<f64>(); 2]
        };
        for point in [[-3.0, 0.05], [0.33, 0.41], [1.21, 9.0], [-0.95, -1.1], [1e300, -1e300]] {
            let inputs = [&tape.input_values()[..tape.num_inputs() - 2], &point].concat();
            assert_all_close(&tape.forward(&inputs).unwrap(), &by_hand(&inputs), 1e-14, point);
            for jacobian in [
                tape.jacobian(&inputs),
                tape.jacobian_forward(&inputs),
                tape.sparse_jacobian(&inputs).unwrap().to_dense(),
            ] {
                let jacobian = jacobian.unwrap();
                for input in 0..inputs.len() {
                    let unit = Vec::from_iter((0..inputs.len()).map(|i| f64::from(i == input)));
                    let found = [jacobian[0][input], jacobian[1][input]];
                    assert_all_close(&found, &slope(by_hand, &inputs, &unit), 1e-8, (point, input));
                }
            }
        }
    }
}

#[test]
fn second_derivatives_and_derivative_tapes_see_through_a_look_up() {
    let [rows, columns, ..] = grids();
    let tape = surface_tape(&rows, &columns).keep_outputs(["at"]).unwrap();
    let inputs = [&tape.input_values()[..42], &[0.33, 0.41]].concat();
    let (dense, sparse) = (tape.hessian(&inputs).unwrap(), tape.sparse_hessian(&inputs).unwrap());
    assert_all_close(
        sparse.matrix.to_dense().unwrap().as_slice(),
        dense.matrix.as_slice(),
        1e-14,
        "sparse",
    );
    let unit = Vec::from_iter((0..44).map(|i| f64::from(i == 43)));
    assert_all_close(
        &dense.matrix[43],
        &slope(|x| tape.gradient(x).unwrap(), &inputs, &unit),
        1e-8,
        "dense",
    );
    assert!(dense.matrix[43][42] != 0.0);
    let slopes = tape.jacobian_tape(tape.input_names()).unwrap().forward(&inputs).unwrap();
    assert_all_close(&slopes[1..], &dense.gradient, 1e-14, "tape");
}

#[test]
fn every_number_type_looks_up_alike_even_at_infinity_and_nan() {
    for grid in grids() {
        let nodes = values(grid.points().len());
        let tape = record(|rec| {
            let x = rec.input("x", 1.0) / rec.input("y", 1.0);
            let nodes = rec.inputs("v", &nodes);
            rec.output("curve", Curve::new(&grid, &nodes)?.at(x));
            rec.output("surface", Surface::new(&grid, &Grid::new([0.0])?, &nodes)?.at(x, x));
            Ok(())
        })
        .unwrap();
        let mut rows = vec![[0.45, 1.0], [1.0, 0.0], [-1.0, 0.0], [0.0, 0.0]];
        rows.extend(grid.points().iter().map(|&point| [point, 1.0]));
        let plain =
            Vec::from_iter(rows.iter().map(|[x, y]| Curve::new(&grid, &nodes).unwrap().at(x / y)));
        assert_eq!(plain[1..3], [nodes[nodes.len() - 1], nodes[0]]);
        assert!(plain[3].is_nan());
        assert_all_close(&plain[4..], &nodes, 1e-15, "the points");

        for setup in setups() {
            let simulation = setup.simulate(&tape).vary_together(["x", "y"], rows.as_flattened());
            let results = simulation.replay(0..rows.len() as u64).unwrap();
            for output in ["curve", "surface"] {
                assert_all_close(results.values(output).unwrap(), &plain, 1e-14, (setup, output));
            }
        }
        let dual =
            Curve::new(&grid, &Vec::from_iter(nodes.iter().map(|&v| Dual::from(v)))).unwrap();
        let dual = dual.at(Dual::new(0.45, [1.0]));
        let (x, tracked) =
            (Tracked::new(0.45), Vec::from_iter(nodes.iter().map(|&v| Tracked::new(v))));
        let (y, window) = window(|| Curve::new(&grid, &tracked).unwrap().at(x)).unwrap();
        assert_eq!((y.value(), dual.value), (plain[0], plain[0]));
        assert_close(window.backward(y).unwrap().of(x), dual.tangents[0], 1e-15, 1.0, "tracked");
    }
}

/// Look-ups at random points, in tables that are shared, constant and themselves random.
fn random_look_ups() -> Tape {
    let [even, uneven, ..] = grids();
    record(|rec| {
        let (nodes, shift) = (rec.inputs("v", &values(42)), rec.input("shift", 0.1));
        let surface = Surface::new(&even, &uneven, &nodes)?;
        let (x, y) = (rec.randn() + shift, rec.randn() * shift.exp());
        let shared = surface.at(x, y) * surface.slice(shift).at(y);
        let fixed =
            Curve::new(&even, &Vec::from_iter(values(6).into_iter().map(respool::Var::from)))?;
        rec.output("shared", shared + fixed.at(shared - 4.0) + surface.at(shift, 0.5));
        rec.output("random", surface.slice(x).at(y + shift).powi(2) + surface.at(y, x));
        Ok(())
    })
    .unwrap()
}

#[test]
fn every_engine_sums_the_adjoints_of_every_node() {
    let tape = through_a_file(&random_look_ups());
    let means = |simulation: Simulation| {
        Vec::from_iter(
            estimates(&simulation.scenarios(20_011).run().unwrap()).iter().map(|e| e.value),
        )
    };
    let expected = means(Simulation::new(&tape).engine(Engine::Scalar));
    assert!(expected.iter().filter(|&&mean| mean != 0.0).count() > 80);
    for setup in setups() {
        assert_all_close(&means(setup.simulate(&tape)), &expected, 1e-12, setup);
        let few = setup.simulate(&tape).sensitivities(["v[20]"]).scenarios(20_011).run().unwrap();
        assert_close(
            few.sensitivity("shared", "v[20]").unwrap().value,
            expected[21],
            1e-12,
            0.0,
            setup,
        );
    }
    for setup in jits() {
        assert_all_close(
            &means(setup.simulate(&tape).precision(Precision::F32)),
            &expected,
            1e-3,
            setup,
        );
    }
    assert_eq!(Simulation::new(&tape).run().unwrap().warnings(), []);
}

#[test]
fn a_scenario_does_no_more_work_in_a_longer_table() {
    let varying = |grid: Grid| {
        let tape = record(|rec| {
            let curve = Curve::new(&grid, &rec.inputs("v", &values(grid.points().len())))?;
            rec.output("y", curve.at(rec.randn()));
            Ok(())
        });
        tape.unwrap().varying().into_iter().filter(|&varies| varies).count()
    };
    let even = |len| Grid::even(-3.0, 3.0, len).unwrap();
    assert_eq!(varying(even(10)), varying(even(10_000)));
    let uneven = |len| Grid::new(even(len).points().to_vec()).unwrap();
    assert!(varying(uneven(10_000)) < 2 * varying(uneven(100)));
}

#[test]
fn bad_grids_and_tables_are_refused() {
    refused!(Grid::new([1.0, 3.0, 2.0]), InvalidSetting, "point 2 is 2.0 after 3.0");
    refused!(Grid::new([1.0, 1.0]), InvalidSetting, "must increase");
    refused!(Grid::new([1.0, f64::NAN]), NonFiniteInput, "point 1 of the grid");
    refused!(Grid::new([]), InvalidSetting, "at least one point");
    refused!(Grid::even(2.0, 1.0, 5), InvalidSetting, "must increase");
    refused!(Grid::even(0.0, 1.0, usize::MAX), TooLarge, "the grid");
    let [grid, ..] = grids();
    refused!(Curve::new(&grid, &[1.0; 5]), WrongLength, "expected 6 values, found 5");
    refused!(Surface::new(&grid, &grid, &[1.0; 6]), WrongLength, "6 by 6");
    refused!(record(|rec| Curve::new(&grid, &[rec.randn()]).map(drop)), WrongLength, "a curve");

    let tape = random_look_ups();
    let pick = tape.ops().iter().position(|&op| op == Op::Pick).unwrap();
    for operand in [0, 1] {
        let mut stored = serde_json::to_value(&tape).unwrap();
        stored["nodes"]["operands"][pick][operand] = 0.into();
        let error = serde_json::from_value::<Tape>(stored).unwrap_err().to_string();
        assert!(error.contains("has no table"), "{error}");
    }
}
