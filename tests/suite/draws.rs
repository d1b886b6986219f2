//! The draws: their definition, their distribution and their independence.

use std::f64::consts::FRAC_PI_2;

use rand::Rng;
use rand_distr::{Gamma, Poisson, StudentT};
use respool::{Real, Recorder, ScenarioRng, Simulation, Var, record};

use crate::support::{assert_close, assert_covers, setups};

/// Philox4x32-10 as the paper states it.
fn philox(seed: u64, scenario: u64, stream: u32, tag: u32, block: u32) -> [u64; 2] {
    let mut c = [scenario as u32, (scenario >> 32) as u32, tag << 30 | block, stream];
    let mut k = [seed as u32, (seed >> 32) as u32];
    for _ in 0..10 {
        let (p, q) = (u64::from(c[0]) * 0xD2511F53, u64::from(c[2]) * 0xCD9E8D57);
        c = [(q >> 32) as u32 ^ c[1] ^ k[0], q as u32, (p >> 32) as u32 ^ c[3] ^ k[1], p as u32];
        k = [k[0].wrapping_add(0x9E3779B9), k[1].wrapping_add(0xBB67AE85)];
    }
    [0, 2].map(|i| u64::from(c[i]) | u64::from(c[i + 1]) << 32)
}

fn midpoint(cell: u64, bits: i32) -> f64 {
    (cell as f64 + 0.5) / 2_f64.powi(bits)
}

#[test]
fn draws_are_what_the_manual_defines() {
    assert_eq!(philox(0, 0, 0, 0, 0), [0xe169c58d_6627e8d5, 0x9b00dbd8_bc57ac4c]);
    const SEED: u64 = 0x0123_4567_89AB_CDEF;
    let keys = || (0..7).flat_map(|index| [(index, 0), (index, u32::MAX)]);
    let tape = record(|rec| {
        for (index, stream) in keys() {
            rec.output(format!("n{index} {stream}"), rec.stream(stream).randn());
            rec.output(format!("u{index} {stream}"), rec.stream(stream).randu());
        }
    })
    .unwrap();
    // The second range carries into the counter's second word.
    for (setup, first) in
        setups().flat_map(|setup| [0, (1 << 32) - 21, u64::MAX - 75].map(|first| (setup, first)))
    {
        let results = setup.simulate(&tape).seed(SEED).replay(first..first + 75).unwrap();
        for ((index, stream), row) in keys().flat_map(|key| (0..75).map(move |row| (key, row))) {
            let found = |law| results.values(&format!("{law}{index} {stream}")).unwrap()[row];
            let bits = |tag, block| philox(SEED, first + row as u64, stream, tag, block);
            assert_eq!(found('u'), midpoint(bits(1, index / 2)[index as usize % 2] >> 12, 52));

            let word = bits(0, index / 4)[index as usize / 2 % 2];
            let (a, b) = (word & 0xFFFF_FFFF, word >> 32);
            let square = -2.0 * midpoint((a & 0x7FFF_FFFF) << 9 | b & 0x1FF, 40).ln();
            let angle = FRAC_PI_2 * midpoint(b >> 9 & 0x3F_FFFF, 22);
            let (size, sign) = if index % 2 == 0 { (angle.cos(), a) } else { (angle.sin(), b) };
            assert_close((found('n') / size).powi(2), square, 1e-6, 1.0, (setup, index));
            assert_eq!(found('n') < 0.0, sign >> 31 == 1);
        }
    }
}

#[test]
fn every_instruction_set_makes_the_same_draws() {
    let tape = record(|rec| (0..7).for_each(|i| rec.output(format!("z{i}"), rec.randn()))).unwrap();
    let expected = Simulation::new(&tape).replay(5..3_000).unwrap();
    for setup in setups() {
        assert!(setup.simulate(&tape).replay(5..3_000).unwrap() == expected, "{setup:?}");
    }
}

#[test]
fn normals_and_uniforms_fit_their_distributions() {
    const COUNT: usize = 400_000;
    let tape = record(|rec| {
        (0..4).for_each(|i| rec.output(format!("n{i}"), rec.randn().norm_cdf()));
        (0..2).for_each(|i| rec.output(format!("u{i}"), rec.randu()));
    })
    .unwrap();
    let results = Simulation::new(&tape).replay(0..COUNT as u64).unwrap();
    for name in tape.output_names() {
        let mut sorted = results.values(name).unwrap().to_vec();
        sorted.sort_by(f64::total_cmp);
        let gap = (0..)
            .zip(sorted)
            .map(|(i, u)| (u - f64::from(i) / COUNT as f64).abs())
            .fold(0.0, f64::max);
        // Kolmogorov's bound at one in 10,000.
        assert!(gap * (COUNT as f64).sqrt() < 2.23, "{name}: {gap}");
    }
}

#[test]
fn draws_are_uncorrelated_and_have_the_right_tails() {
    let tape = record(|rec| {
        let mut z: Vec<_> = (0..5).map(|_| rec.randn()).collect();
        z.extend([
            rec.stream(1).randn(),
            rec.randu().norm_inv(),
            rec.draw(rand_distr::StandardNormal),
        ]);
        for (i, &a) in z.iter().enumerate() {
            rec.output(format!("kurtosis {i}"), a.powi(4) - 3.0);
            rec.output(format!("tail {i}"), a.gt(3.5).select(1.0, 0.0) - (-3.5).norm_cdf());
            for (j, b) in z[..i].iter().enumerate() {
                rec.output(format!("product {i} {j}"), a * b);
                rec.output(format!("squares {i} {j}"), (a * b).powi(2) - 1.0);
            }
        }
    })
    .unwrap();
    for (name, estimate) in Simulation::new(&tape).scenarios(2_000_000).run().unwrap().outputs() {
        assert_covers(estimate, 0.0, name);
    }
}

#[test]
fn a_stream_keeps_its_draws_when_another_takes_more() {
    let replay = |seed, extra: usize| {
        let all = |rec: &Recorder| rec.randn() + rec.randu() + rec.draw(Poisson::new(4.0).unwrap());
        let tape = record(|rec| {
            let _unused: Var = (0..extra).map(|_| all(rec)).sum();
            rec.output("f", all(&rec.stream(3)));
        });
        Simulation::new(tape.unwrap()).seed(seed).replay(0..20).unwrap()
    };
    assert_eq!(replay(1, 0), replay(1, 3));
    assert_ne!(replay(1, 0), replay(2, 0));
}

#[test]
fn distributions_of_rand_distr_have_their_moments_on_every_engine() {
    let tape = record(|rec| {
        let gamma = rec.draw(Gamma::new(2.0, 1.5).unwrap());
        rec.output("gamma", rec.input("scale", 2.0) * gamma);
        rec.output("poisson", (rec.draw(Poisson::new(4.0).unwrap()) - 4.0).powi(2));
        rec.output("student", rec.draw(StudentT::new(10.0).unwrap()).powi(2));
    })
    .unwrap();
    for setup in setups() {
        let report = setup.simulate(&tape).scenarios(50_000).run().unwrap();
        for ((name, estimate), truth) in report.outputs().zip([6.0, 4.0, 1.25]) {
            assert_covers(estimate, truth, (name, setup));
        }
        assert_covers(report.sensitivity("gamma", "scale").unwrap(), 3.0, setup);
    }
}

#[test]
fn a_scenarios_generator_is_philox_under_a_key_of_its_own() {
    let [key, _] = philox(7, 2, 5, 2, 0);
    let words = [philox(key, 11, 0, 0, 0), philox(key, 11, 0, 0, 1)].concat();
    let mut rng = ScenarioRng::new(7, 11, 5, 2);
    assert_eq!((rng.next_u64(), rng.next_u32()), (words[0], words[1] as u32));
    let mut bytes = [0; 11];
    rng.fill_bytes(&mut bytes);
    assert_eq!(bytes, [words[2].to_le_bytes(), words[3].to_le_bytes()].concat()[..11]);
}
