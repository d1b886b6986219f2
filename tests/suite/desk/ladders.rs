//! What-if ladders.

use std::ops::ControlFlow;

use respool::{Shock, Simulation, models::Model};

use super::{DESIGNS, assert_near, designed};
use crate::support::{assert_close, refused, setups};

#[test]
fn each_rung_is_the_run_at_its_inputs_and_its_change_is_far_more_exact() {
    let (tape, formula) =
        (Model::European.record().unwrap(), Model::BlackScholes.record().unwrap());
    let spots = [Shock::set("spot", 99.0), Shock::relative("spot", 0.02)];
    let shocks = Shock::grid(&[spots, [0.0, 0.01].map(|by| Shock::additive("vol", by))]).unwrap();
    let points = [[99.0, 0.2], [99.0, 0.2 + 0.01], [102.0, 0.2], [102.0, 0.2 + 0.01]];
    let exact = |[spot, vol]: [f64; 2]| formula.forward(&[spot, 100.0, vol, 0.03, 1.0]).unwrap()[0];
    for design in DESIGNS {
        let simulation = designed(&tape, design).scenarios(300_000);
        let ladder = simulation.ladder(&shocks).unwrap();
        assert!(ladder.base().estimates().eq(simulation.run().unwrap().estimates()));
        for (rung, point @ [spot, vol]) in ladder.rungs().iter().zip(points) {
            let alone = simulation
                .clone()
                .set("spot", spot)
                .unwrap()
                .set("vol", vol)
                .unwrap()
                .run()
                .unwrap();
            assert!(rung.report.estimates().eq(alone.estimates()));
            let (change, price) =
                (rung.change.value("price").unwrap(), alone.value("price").unwrap());
            assert_near(change, exact(point) - exact([100.0, 0.2]), 0.0);
            assert!(change.std_error.unwrap() < 0.15 * price.std_error.unwrap());
        }
    }
}

#[test]
fn a_shock_to_an_array_moves_every_entry_on_every_engine() {
    let tape = respool::record(|rec| {
        let rates: respool::Var = rec.inputs("rate", &[1.0, 2.0]).into_iter().sum();
        rec.output("y", rates + rec.randn());
    })
    .unwrap();
    let shocks = [
        Shock::additive("rate", 0.5),
        Shock::relative("rate[1]", 1.0).and(Shock::additive("rate[1]", 1.0)),
        Shock::default(),
    ];
    for setup in setups() {
        let ladder = setup.simulate(&tape).scenarios(1000).ladder(&shocks).unwrap();
        for (rung, expected) in ladder.rungs().iter().zip([1.0, 3.0, 0.0]) {
            assert_close(rung.change.value("y").unwrap().value, expected, 1e-14, 1.0, setup);
        }
    }
}

#[test]
fn progress_counts_the_whole_ladder_and_a_bad_shock_is_named_before_any_run() {
    let (tape, mut seen) = (Model::European.record().unwrap(), Vec::new());
    let simulation = Simulation::new(&tape).scenarios(1000).threads(1).progress(|done, total| {
        seen.push((done, total));
        ControlFlow::Continue(())
    });
    let fine = Shock::additive("spot", 1.0);
    refused!(
        simulation.ladder(&[fine.clone(), Shock::additive("spto", 1.0)]),
        UnknownName,
        "did you mean `spot`"
    );
    refused!(simulation.ladder(&[Shock::additive("vol", f64::NAN)]), InShock, "`vol` is NaN");
    simulation.ladder(&[fine.clone(), fine]).unwrap();
    drop(simulation);
    assert!(seen.is_sorted() && seen.last() == Some(&(3000, 3000)), "{seen:?}");

    let past = Shock::set("maturity", -1.0).named("the past");
    refused!(
        Simulation::new(&tape).ladder(&[past]),
        InShock,
        "under the shock `the past`: 100000 of"
    );
    refused!(Shock::grid(&vec![vec![Shock::default(); 1025]; 2]), TooLarge, "a grid");
}
