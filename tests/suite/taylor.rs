//! Series of high order, against closed forms.

use respool::{Taylor, Var, record_at};

use crate::support::{assert_all_close, assert_close, refused};

type Series = Taylor<12>;

#[test]
fn each_function_undoes_its_inverse_at_every_order() {
    let x =
        Series::new(std::array::from_fn(|k| 0.4 * 0.5_f64.powi(k as i32) * (1.0 + k as f64).cos()));
    let round_trips: [fn(Series) -> Series; 16] = [
        |x| x.exp().ln(),
        |x| x.exp_m1().ln_1p(),
        |x| x.exp2().log2(),
        |x| Series::from(10.0).powf(x).log10(),
        |x| x.sin().asin(),
        |x| x.cos().acos(),
        |x| x.tan().atan(),
        |x| x.sinh().asinh(),
        |x| x.cosh().acosh(),
        |x| x.tanh().atanh(),
        |x| x.sqrt().powi(2),
        |x| x.cbrt().powf(3.0),
        |x| x.norm_cdf().norm_inv(),
        |x| (x.erf() + x.erfc()) * x,
        |x| x.sin().atan2(x.cos()) * x.sin().hypot(x.cos()),
        |x| x.powf(x).ln() / x.ln(),
    ];
    for (case, round_trip) in round_trips.iter().enumerate() {
        assert_all_close(&round_trip(x).coefficients, &x.coefficients, 1e-12, case);
    }
}

#[test]
fn powers_at_zero_have_their_limits() {
    let t = Taylor::<5>::variable(0.0, 1.0);
    assert_eq!(t.powf(3.0).coefficients, [0.0, 0.0, 0.0, 1.0, 0.0]);
    assert_eq!(t.powf(2.5).coefficients, [0.0, 0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY]);
    assert_eq!(Taylor::<5>::from(0.0).sqrt().coefficients, [0.0; 5]);
}

#[test]
fn whole_powers_of_a_small_base_keep_their_zeros() {
    let x = Series::variable(1e-9, 1.0);
    for power in 0..5 {
        assert_all_close(
            &x.powf(f64::from(power)).coefficients,
            &x.powi(power).coefficients,
            1e-15,
            power,
        );
    }
}

#[test]
fn an_ode_that_starts_on_a_kink_has_the_series_of_the_side_that_it_moves_to() {
    let drag = record_at(&[1.0], |v| 1.0 - v[0] * v[0].abs()).unwrap();
    assert_close(
        drag.ode_taylor_step::<30>(&[0.0]).unwrap()[0].eval_at(0.5),
        0.5_f64.tanh(),
        1e-14,
        0.0,
        (),
    );
    let ramps = |y: &[Var]| {
        let t = y[0];
        [
            1.0.into(),
            t.max(0.0),
            t.gt(0.0).select(t, 0.0),
            -(-t).min(0.0),
            t * -(-t).signum(),
            t * t.ceil(),
        ]
    };
    let series = record_at(&[1.0; 6], ramps).unwrap().ode_taylor_step::<4>(&[0.0; 6]).unwrap();
    assert!(series[1..].iter().all(|y| y.coefficients == [0.0, 0.0, 0.5, 0.0]), "{series:?}");

    let friction = record_at(&[1.0], |v| -v[0].signum()).unwrap();
    refused!(friction.ode_taylor_step::<4>(&[0.0]), InvalidSetting, "starts on a jump");
}

#[test]
fn an_ode_has_the_series_of_its_solution() {
    // y = 1/(1 − t), and z = ln(1 + t).
    let tape = record_at(&[1.0, 0.0], |y| [y[0] * y[0], (-y[1]).exp()]).unwrap();
    let series = tape.ode_taylor_step::<20>(&[1.0, 0.0]).unwrap();
    assert_all_close(&series[0].coefficients, &[1.0; 20], 1e-15, ());
    for k in 1..20 {
        assert_close(series[1].coefficients[k], -(-1_f64).powi(k as i32) / k as f64, 1e-14, 0.0, k);
    }
    assert_eq!(tape.ode_taylor_step::<1>(&[3.0, 0.0]).unwrap()[0].coefficients, [3.0]);
}
