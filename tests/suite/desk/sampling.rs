//! Sobol points, antithetic pairs, control variates and target errors.

use respool::{
    Engine, Partial, Precision, Sampler, Shock, Simulation, Tape, Warning, models::Model, record,
};

use super::{
    DESIGNS, assert_coverage, assert_near, closed_form, designed, lognormal, through_a_file,
};
use crate::support::{assert_close, jits, refused, setups};

/// A call on four steps, with the stock less its mean as a control.
fn call_and_stock() -> Tape {
    record(|rec| {
        let (spot, vol) = (rec.input("spot", 100.0), rec.input("vol", 0.2));
        let z: respool::Var = (1..=4).map(|step| rec.randn_at(0, step.into())).sum();
        let end = spot * (0.5 * vol * z - 0.5 * vol * vol).exp();
        rec.output("call", (end - 100.0 * (-0.03_f64).exp()).max(0.0));
        rec.output("stock", end - spot);
    })
    .unwrap()
}

#[test]
fn intervals_cover_about_95_percent_in_every_mode() {
    let (tape, form) = (call_and_stock(), |number| closed_form("european", number));
    let formula = Model::BlackScholes.record().unwrap();
    let gain = formula.forward(&[105.0, 100.0, 0.2, 0.03, 1.0]).unwrap()[0] - form("price");
    let truths = [form("price"), form("delta"), form("vega"), form("gamma"), gain];
    for (design, controlled) in
        DESIGNS.into_iter().flat_map(|design| [(design, false), (design, true)])
    {
        let mut simulation =
            designed(&tape, design).scenarios(6000).outputs(["call"]).gamma(["spot"]);
        if controlled {
            simulation = simulation.control("call", ["stock"]);
        }
        let mut found = vec![Vec::new(); truths.len()];
        for seed in 0..400 {
            simulation = simulation.seed(seed);
            let ladder = simulation.ladder(&[Shock::additive("spot", 5.0)]).unwrap();
            let (base, change) = (ladder.base(), &ladder.rungs()[0].change);
            let (delta, vega) = (base.sensitivity("call", "spot"), base.sensitivity("call", "vol"));
            let all = [
                base.value("call"),
                delta,
                vega,
                base.gamma("call", "spot", "spot"),
                change.value("call"),
            ];
            for (found, estimate) in found.iter_mut().zip(all.map(Result::unwrap)) {
                found.push((estimate.value, estimate.std_error));
            }
        }
        for ((found, truth), name) in
            found.iter().zip(truths).zip(["price", "delta", "vega", "gamma", "change"])
        {
            assert_coverage(found, truth, (design, controlled, name));
        }
    }
}

#[test]
fn sobol_with_the_bridge_has_under_a_tenth_of_the_error_on_asian() {
    let tape = through_a_file(&Model::Asian.record().unwrap());
    let price = |sampler| {
        Simulation::new(&tape)
            .scenarios(1 << 16)
            .sampler(sampler)
            .run()
            .unwrap()
            .value("price")
            .unwrap()
    };
    let (philox, sobol) = (price(Sampler::Philox), price(Sampler::Sobol));
    println!("{philox} and {sobol}");
    assert!(sobol.std_error.unwrap() < 0.1 * philox.std_error.unwrap(), "{philox} and {sobol}");
    assert_near(philox, sobol.value, 0.0);
}

#[test]
fn a_heston_call_on_two_bridged_factors_has_the_closed_form_price() {
    const STEPS: u32 = 200;
    let tape = record(|rec| {
        let (mut x, mut v, dt) =
            (rec.input("spot", 100.0).ln(), rec.input("v0", 0.04), 1.0 / f64::from(STEPS));
        for step in 1..=STEPS {
            let [a, b] = [0, 1].map(|factor| rec.randn_at(factor, f64::from(step) * dt));
            let (variance, deviation) = (v.max(0.0), (v.max(0.0) * dt).sqrt());
            x += (0.03 - variance / 2.0) * dt + deviation * (-0.7 * a + 0.51_f64.sqrt() * b);
            v += 1.5 * (0.04 - variance) * dt + 0.5 * deviation * a;
        }
        rec.output("price", (-0.03_f64).exp() * (x.exp() - 100.0).max(0.0));
    })
    .unwrap();
    let report = Simulation::new(&tape)
        .scenarios(1 << 17)
        .sampler(Sampler::Sobol)
        .prices_only()
        .run()
        .unwrap();
    println!("{report}");
    // The bias is that of Euler's steps.
    assert_near(report.value("price").unwrap(), closed_form("heston", "price"), 0.01);
}

/// Its outputs are its draws.
fn draws(draw: impl Fn(&respool::Recorder, u32) -> respool::Var, count: u32) -> Tape {
    record(|rec| (0..count).for_each(|i| rec.output(i.to_string(), draw(rec, i)))).unwrap()
}

#[test]
fn each_scramble_keeps_its_first_point_and_fills_every_stratum_in_thousands_of_dimensions() {
    let tape = draws(|rec, _| rec.randu(), 3000);
    let simulation = Simulation::new(&tape).sampler(Sampler::Sobol).scenarios(32 * 64);
    let results = simulation.replay(0..128).unwrap();
    for output in tape.output_names() {
        let (first, second) = results.values(output).unwrap().split_at(64);
        for points in [first, second] {
            let cells = points.iter().fold(0_u64, |seen, u| seen | 1 << (u * 64.0) as u32);
            assert!(cells == u64::MAX && points.iter().all(|&u| u > 0.0 && u < 1.0), "{output}");
        }
        assert_ne!(first, second);
    }
}

#[test]
fn bridged_steps_are_independent_standard_normals_at_uneven_times() {
    let times = [0.1, 0.15, 1.0, 1.01, 4.0];
    let tape = draws(|rec, i| rec.stream(i % 2).randn_at(0, times[i as usize / 2]), 10);
    let results = Simulation::new(&tape)
        .sampler(Sampler::Sobol)
        .scenarios(1 << 15)
        .replay(0..1 << 15)
        .unwrap();
    for (a, b) in
        tape.output_names().iter().flat_map(|a| tape.output_names().iter().map(move |b| (a, b)))
    {
        let products =
            results.values(a).unwrap().iter().zip(results.values(b).unwrap()).map(|(x, y)| x * y);
        assert_close(products.sum::<f64>() / 32768.0, f64::from(a == b), 5e-3, 1.0, (a, b));
    }
}

fn mixed_draws() -> Tape {
    record(|rec| {
        let (z, u, gamma) = (rec.randn(), rec.randu(), rec.draw(rand_distr::Exp1));
        let path = rec.randn_at(0, 1.0) + rec.randn_at(0, 3.0);
        rec.output("z", z + path);
        rec.output("u", u);
        rec.output("y", (rec.input("x", 1.0) * z + u * gamma + path).max(0.0));
    })
    .unwrap()
}

#[test]
fn antithetic_scenarios_mirror_each_other_and_count_as_one() {
    let tape = mixed_draws();
    for sampler in [Sampler::Philox, Sampler::Sobol] {
        let simulation = designed(&tape, (sampler, true)).scenarios(1000);
        let results = simulation.replay(0..1000).unwrap();
        for (output, sum) in [("z", 0.0), ("u", 1.0)] {
            assert!(results.values(output).unwrap().chunks(2).all(|pair| pair[0] + pair[1] == sum));
            assert!(simulation.run().unwrap().value(output).unwrap().std_error < Some(1e-15));
        }
    }
}

#[test]
fn no_design_depends_on_engine_threads_shards_or_where_a_replay_starts() {
    let (tape, folder) = (mixed_draws(), tempfile::tempdir().unwrap());
    for (design, count) in
        DESIGNS.into_iter().flat_map(|design| [2, 46, 1234, 70_002].map(|n| (design, n)))
    {
        let simulation =
            || designed(&tape, design).scenarios(count).gamma(["x"]).control("y", ["z"]);
        let report = simulation().threads(1).run().unwrap();
        assert!(simulation().threads(3).run().unwrap().estimates().eq(report.estimates()));
        let shard = |i| {
            let path = folder.path().join("shard");
            simulation().run_shard(i, 5).unwrap().save(&path).unwrap();
            Partial::load(path).unwrap()
        };
        assert!(Partial::merge((1..=5).map(shard)).unwrap().estimates().eq(report.estimates()));

        let all = simulation().replay(0..count).unwrap();
        let values = all.values("y").unwrap();
        assert_close(
            values.iter().sum::<f64>() / count as f64,
            report.value("y").unwrap().value,
            1e-12,
            1.0,
            design,
        );
        let start = (count / 2) | 1;
        assert_eq!(
            simulation().replay(start..count).unwrap().values("y").unwrap(),
            &values[start as usize..]
        );
    }
    for (sampler, antithetic) in DESIGNS {
        let mean = |simulation: Simulation| {
            let simulation = simulation.scenarios(5000).sampler(sampler).antithetic(antithetic);
            simulation.run().unwrap().sensitivity("y", "x").unwrap().value
        };
        let expected = mean(Simulation::new(&tape).engine(Engine::Scalar));
        setups().for_each(|setup| {
            assert_close(mean(setup.simulate(&tape)), expected, 1e-12, 0.0, setup)
        });
        jits().for_each(|setup| {
            assert_close(
                mean(setup.simulate(&tape).precision(Precision::F32)),
                expected,
                1e-5,
                0.0,
                setup,
            )
        });
    }
}

#[test]
fn a_control_cuts_the_error_and_one_with_a_mean_is_reported() {
    let tape = record(|rec| {
        let (end, discount) = lognormal(rec);
        rec.output("call", discount * (end - 100.0).max(0.0));
        rec.output("put", discount * (100.0 - end).max(0.0) - 6.457_956_738_703_84);
        rec.output("nothing", 0.0);
    })
    .unwrap();
    let report = Simulation::new(&tape)
        .control("call", ["put", "put", "nothing"])
        .prices_only()
        .run()
        .unwrap();
    assert_near(report.value("call").unwrap(), closed_form("european", "price"), 0.0);
    assert_eq!(report.warnings(), []);
    // The constant is the put's mean at these inputs only, so its Greeks have a mean.
    let report = Simulation::new(&tape).control("call", ["put"]).run().unwrap();
    assert!(matches!(report.warnings(), [Warning::BiasedControl { .. }]), "{report}");

    let tape = call_and_stock();
    let errors = |simulation: Simulation| {
        let report = simulation.run().unwrap();
        assert_eq!(report.warnings(), []);
        [report.value("call"), report.sensitivity("call", "vol")]
            .map(|e| e.unwrap().std_error.unwrap())
    };
    let (plain, controlled) =
        (errors(Simulation::new(&tape)), errors(Simulation::new(&tape).control("call", ["stock"])));
    assert!(
        controlled[0] < 0.5 * plain[0] && controlled[1] < 0.7 * plain[1],
        "{plain:?} {controlled:?}"
    );
}

#[test]
fn a_control_that_hardly_ever_pays_does_no_harm() {
    let mean = respool::Real::norm_pdf(3.6) - 3.6 * respool::Real::norm_cdf(-3.6);
    let tape = record(|rec| {
        let z = rec.randn();
        rec.output("y", z);
        rec.output("far", (z - 3.6).max(0.0) - mean);
    })
    .unwrap();
    for seed in 0..40 {
        let report = Simulation::new(&tape).seed(seed).control("y", ["far"]).run().unwrap();
        assert!(report.value("y").unwrap().std_error < Some(0.0033), "{report}");
    }
}

#[test]
fn a_run_to_a_target_has_the_bits_of_a_plain_run_of_its_count() {
    let tape = call_and_stock();
    for (design, (name, target)) in DESIGNS.into_iter().zip([
        ("call", 0.02),
        ("d_call/d_vol", 0.1),
        ("call", 5e-4),
        ("call", 1e-3),
    ]) {
        let report = designed(&tape, design).target_error(name, target).run().unwrap();
        let error = report.estimates().find(|(own, _)| own == name).unwrap().1.std_error.unwrap();
        assert!(
            error <= target && error > 0.2 * target && report.scenarios() > 1 << 14,
            "{report}"
        );
        assert!(
            designed(&tape, design)
                .scenarios(report.scenarios())
                .run()
                .unwrap()
                .estimates()
                .eq(report.estimates())
        );
    }
    let capped = Simulation::new(&tape).scenarios(50_000).target_error("call", 1e-9).run().unwrap();
    assert!(
        matches!(capped.warnings(), [Warning::TargetMissed { .. }]) && capped.scenarios() == 50_000
    );

    let rare = record(|rec| rec.output("y", rec.randu().lt(5e-6).select(1e6, 0.0))).unwrap();
    assert_near(
        Simulation::new(&rare).target_error("y", 1.0).run().unwrap().value("y").unwrap(),
        5.0,
        0.0,
    );
}

#[test]
fn impossible_designs_are_refused() {
    let wide =
        record(|rec| rec.output("y", (0..21_202).map(|_| rec.randn()).sum::<respool::Var>()))
            .unwrap();
    refused!(designed(&wide, DESIGNS[2]).scenarios(1).run(), TooLarge, "the limit is 21201");
    let tape = call_and_stock();
    let plain = || Simulation::new(&tape);
    refused!(plain().antithetic(true).scenarios(7).run(), InvalidSetting, "come in pairs");
    refused!(plain().antithetic(true).draws(&[0.0; 8]).run(), InvalidSetting, "given draws");
    refused!(plain().sampler(Sampler::Sobol).scenarios(u64::MAX).run(), TooLarge, "Sobol");
    refused!(
        plain().sampler(Sampler::Sobol).scenarios(5).replay(5..6),
        InvalidSetting,
        "go past the 5"
    );
    refused!(plain().control("call", ["call"]).run(), InvalidSetting, "its own control");
    refused!(plain().control("call", ["stok"]).run(), UnknownName, "`stock`");
    refused!(plain().target_error("d_call/d_spto", 0.1).run(), UnknownName, "`d_call/d_spot`");
    refused!(plain().target_error("call", 0.0).run(), InvalidSetting, "must be positive");
    refused!(
        plain().target_error("call", 1.0).run_shard(1, 2),
        InvalidSetting,
        "not a target error"
    );
    let shards = [(1, false), (2, true)]
        .map(|(i, pairs)| plain().antithetic(pairs).run_shard(i, 2).unwrap());
    refused!(Partial::merge(shards), ShardMismatch, "antithetic");
    for time in [1.0, 0.5, f64::NAN] {
        let steps = record(|rec| rec.output("y", rec.randn_at(0, 1.0) + rec.randn_at(0, time)));
        refused!(steps, InvalidSetting, "times of factor 0 must be finite and increase");
    }
}

#[test]
fn sobol_serves_a_model_without_draws() {
    let tape = record(|rec| rec.output("y", rec.input("x", -1.0).ln())).unwrap();
    let sobol = || Simulation::new(&tape).sampler(Sampler::Sobol).scenarios(4);
    refused!(sobol().run(), NonFiniteScenarios, "ln(-1.0)");
    assert_eq!(sobol().vary("x", &[1.0; 4]).run().unwrap().value("y").unwrap().value, 0.0);
}
